//! What a namespace's NetworkPolicies say about checks. Policies add up, so one that lets every pod reach
//! DNS or the internet opens a way that the canary, which only tries its own listener, would never find.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt as _;
use kube::api::{DynamicObject, ListParams};
use kube::core::{Selector, SelectorExt as _};
use serde_json::Value;

use super::context::ClusterContext;
use crate::model::Result;

pub struct Policies(Vec<DynamicObject>);

impl Policies {
    pub fn of(cluster: &ClusterContext) -> Result<Self> {
        let server = cluster.server;
        let policies = server.objects::<NetworkPolicy>(&cluster.placement.namespace);
        let listed = server.call(policies.list(&ListParams::default()));
        Ok(Self(
            listed
                .map_err(|fault| server.failed("list the NetworkPolicies", &fault))?
                .items,
        ))
    }

    /// Changes whenever a policy does.
    pub fn version(&self) -> Value {
        self.0
            .iter()
            .map(|policy| serde_json::json!([policy.metadata.uid, policy.metadata.generation]))
            .collect()
    }

    /// How they would leave a pod with these labels open, even on a cluster that enforces them.
    pub fn gap(&self, labels: &BTreeMap<String, String>) -> Option<String> {
        let selects = |policy: &&DynamicObject| {
            let selector = serde_json::from_value(policy.data["spec"]["podSelector"].clone())
                .unwrap_or_default();
            <Selector as TryFrom<LabelSelector>>::try_from(selector)
                .map_or(true, |selector| selector.matches(labels))
        };
        [("Egress", "egress"), ("Ingress", "ingress")]
            .into_iter()
            .find_map(|(kind, rules)| {
                let governs = |policy: &&DynamicObject| {
                    policy.data["spec"]["policyTypes"]
                        .as_array()
                        .is_some_and(|kinds| kinds.iter().any(|found| found == kind))
                };
                let governing: Vec<_> = self.0.iter().filter(selects).filter(governs).collect();
                match governing
                    .iter()
                    .find(|policy| !policy.data["spec"][rules][0].is_null())
                {
                    Some(open) => Some(format!(
                        "the NetworkPolicy {} allows checks some {rules}",
                        open.name_any()
                    )),
                    None => governing
                        .is_empty()
                        .then(|| format!("no NetworkPolicy denies checks {rules}")),
                }
            })
    }
}
