//! A result in the forms that other programs and places take. Every front end shares them.

mod block;
mod junit;
mod markdown;
mod wording;

pub use block::block;
pub use junit::junit;
pub use markdown::markdown;
pub use wording::*;
