//! What reading a source needs.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{Limits, Objects, Staging};
use crate::credentials::Secrets;
use crate::model::{Error, PathPatterns, Result};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub limits: &'a Limits,
    pub secrets: &'a Secrets,
    /// The policy's `credentials.allow_paths`.
    pub allowed: &'a PathPatterns,
    /// The files are dependencies or an image's, and not the user's own.
    pub is_package: bool,
    /// Gives the stat cache.
    pub objects: Option<&'a Objects>,
    /// Without it the source is only hashed: nothing is stored, so no credential is a reason to refuse.
    pub staging: Option<&'a Staging>,
    pub interrupted: &'a AtomicBool,
}

impl Context<'_> {
    pub(super) fn check_interrupt(&self) -> Result<()> {
        if self.interrupted.load(Ordering::Relaxed) {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }
}
