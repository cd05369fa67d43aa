//! Capturing trees as content-addressed objects, and reading them back.

mod archive;
mod attributes;
mod capture;
mod checkout;
mod children;
pub mod committed;
mod context;
mod diff;
mod edits;
mod files;
mod filters;
mod forms;
mod git;
mod git_config;
mod history;
mod intake;
mod layer;
mod limits;
mod listing_cache;
mod live;
mod local_clone;
mod objects;
mod pack;
mod reflog;
mod refs;
mod reftable;
mod revision;
mod sealed;
mod staged;
mod staging;
mod stamp;
mod stat_cache;
mod status;
mod tree;
mod view;
mod walk;
mod watch;
mod worktree;

pub use archive::{capture_tar, decompressed};
pub use capture::Capture;
pub use context::Context;
pub use diff::{
    Difference, changed_absent_submodules, compare, compare_listing, differences_from,
    moved_submodules,
};
pub use edits::{CommittedEdits, add_edits_since};
pub use files::Files;
pub use git::{KeptOpen, Location, has_repository, open as open_repository, open_git_dir};
pub use history::{
    authors, fork_point, is_ancestor, is_revision, is_shallow, latest_release, local_start,
    position, read_committed, repository_names, trunk_tips,
};
pub use layer::{Item, ItemKind, all_items, layer_between};
pub use limits::Limits;
pub use live::read_live_file;
pub use local_clone::LocalClone;
pub use objects::Objects;
pub use pack::{Pack, write_packed};
pub use refs::commit_of;
pub use revision::{Layout, capture_revision};
pub use sealed::{TreeBuilder, sealed_items};
pub use staging::Staging;
pub use tree::{
    Entry, MODIFIED, Mode, Tree, blob_hasher, blob_id, empty_tree, id_of_blob, tree_id,
};
pub use view::TextAsStored;
pub use worktree::Survey;
