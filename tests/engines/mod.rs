//! What is particular to Docker, Podman, Kubernetes and image formats.

use crate::Suite;

pub const SUITES: &[Suite] = &[];
