//! What a policy can set.

mod kubernetes;
mod stricter;
mod table;

pub use kubernetes::Namespace;
pub use table::*;
