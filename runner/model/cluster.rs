//! Where on a cluster checks run.

use serde::{Deserialize, Serialize};

use super::Cluster;
pub use super::settings::Namespace;

/// The part of an environment that only a cluster has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Placement {
    /// The API server's address.
    pub server: String,
    pub namespace: Namespace,
    pub settings: Cluster,
    pub may_pull: bool,
    /// The image as pods name it: by its digest, wherever a node could pull that.
    pub image: String,
}

/// Where one check really ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PodRecord {
    pub name: String,
    pub node: String,
    /// As the node reported it.
    pub image_digest: String,
}
