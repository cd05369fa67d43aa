//! The `[kubernetes]` section of a policy: where on a cluster checks run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Span;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Cluster {
    pub namespace: Option<String>,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<BTreeMap<String, String>>,
    pub runtime_class: Option<String>,
    pub schedule_timeout: Span,
    pub allow_unenforced_network: bool,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            namespace: None,
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            runtime_class: None,
            schedule_timeout: Span(300_000),
            allow_unenforced_network: false,
        }
    }
}
