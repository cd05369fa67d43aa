//! Memory and disk under the default policy, cgroups and systemd.

use crate::Suite;

pub const SUITES: &[Suite] = &[];
