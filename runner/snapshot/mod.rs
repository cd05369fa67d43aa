//! Capturing trees as content-addressed objects, and reading them back.

mod archive;
mod capture;
mod children;
mod diff;
mod files;
mod git;
mod history;
mod intake;
mod layer;
mod limits;
mod objects;
mod pack;
mod revision;
mod sealed;
mod staging;
mod stat_cache;
mod tree;
mod walk;
mod watch;
mod worktree;

pub use archive::{capture_tar, decompressed};
pub use capture::{Capture, Context};
pub use diff::{Difference, compare, compare_listing};
pub use files::Files;
pub use git::Location;
pub use history::{is_revision, merge_base};
pub use layer::{Item, ItemKind, MODIFIED, layer_between};
pub use limits::Limits;
pub use objects::Objects;
pub use pack::{Pack, write_packed};
pub use revision::capture_revision;
pub use sealed::{TreeBuilder, sealed_items};
pub use staging::Staging;
pub use tree::{Entry, Mode, Tree, blob_hasher, blob_id, empty_tree};
pub use worktree::{Survey, read_live_file};
