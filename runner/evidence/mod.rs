//! What an observation shows, beyond its outcome.

mod findings;

pub use findings::{Clues, judge};
