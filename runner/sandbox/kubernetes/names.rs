//! The names of a pod's parts.

/// The container that every pod has. In a check's pod it owns the captured files, and runs none of their code.
pub const KEEPER: &str = "keeper";

pub const CHECK: &str = "check";

/// Where both have the pod's volume. Only the keeper can write to it there.
pub const VOLUME: &str = "/.proctor";
