//! The names of images.

use crate::model::{Error, InputCode, Result};

/// Built by `images/build`. A registry's image of the same name would be a stranger's.
pub const LOCAL_ONLY: &str = "proctor/";

pub fn check(reference: &str) -> Result<()> {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c != '.' && c != '-')
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if reference.len() <= 512 && reference.split(['/', ':', '@']).all(is_part) {
        return Ok(());
    }
    Err(Error::invalid(
        InputCode::Usage,
        format!("`{reference}` is not an image reference."),
        "Write NAME, NAME:TAG or NAME@sha256:DIGEST.",
    ))
}
