//! A PIN or a token, and where it comes from.

use std::io;
use std::path::{Path, PathBuf};

use crate::model::Size;
use crate::text_file;

const MAX_SIZE: Size = Size(64 << 10);

#[derive(Clone)]
pub enum Login {
    Given(String),
    /// Read at each use, since an agent may renew it.
    File(PathBuf),
}

impl Login {
    pub fn read(&self) -> io::Result<String> {
        match self {
            Self::Given(secret) => Ok(secret.clone()),
            Self::File(file) => {
                let bytes = text_file::read_bounded(file, MAX_SIZE)?;
                Ok(text_file::decode_lossy(&bytes).trim().to_owned())
            }
        }
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Given(_) => None,
            Self::File(file) => Some(file),
        }
    }
}
