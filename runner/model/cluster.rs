//! Where on a cluster checks run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Cpus, Size, Span};

/// The `[kubernetes]` section of a policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Cluster {
    pub namespace: Option<Namespace>,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    pub runtime_class: Option<String>,
    pub memory_request: Size,
    pub cpu_request: Cpus,
    pub disk: Size,
    pub schedule_timeout: Span,
    pub node_timeout: Span,
    pub canary_image: Option<String>,
    pub allow_unenforced_network: bool,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            namespace: None,
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            runtime_class: None,
            memory_request: Size(256 << 20),
            cpu_request: Cpus(250),
            disk: Size(32 << 30),
            schedule_timeout: Span(300_000),
            node_timeout: Span(60_000),
            canary_image: None,
            allow_unenforced_network: false,
        }
    }
}

/// A name that Kubernetes allows, and that is therefore safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Namespace(String);

impl Namespace {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Namespace {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if (1..64).contains(&name.len()) && name.chars().all(is_allowed) && name.trim_matches('-') == name {
            return Ok(Self(name));
        }
        Err(format!("`{name}` is not a namespace, which has up to 63 lower-case letters, digits and inner hyphens"))
    }
}

/// As in a pod's spec. The API server would drop a misspelt key, and so tolerate more than was meant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Toleration {
    key: Option<String>,
    operator: Option<String>,
    value: Option<String>,
    effect: Option<String>,
    toleration_seconds: Option<i64>,
}

/// The part of an environment that only a cluster has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
pub struct PodRecord {
    pub name: String,
    pub node: String,
    /// As the node reported it.
    pub image_digest: String,
}
