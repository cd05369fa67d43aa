//! What an ecosystem's file is written with.

mod builds;
mod definition;
mod dependencies;
mod folders;
mod manifest;
mod protection;
mod script;
mod selection;
pub mod xml;

pub use builds::*;
pub use definition::*;
pub use dependencies::*;
pub use folders::*;
pub use manifest::{Manifest, strings};
pub use protection::{Edit, Protection, Trees, is_named};
pub use script::{code, pattern, recipes, without_versions};
pub use selection::{Reader, Selection};
