//! Proves that checks have no network. A cluster accepts a NetworkPolicy even if nothing in it enforces one.
//!
//! Three pods listen: a listener and a control, which the policies leave open, and one that is labelled as
//! a check. The control must reach the listener. The third must neither reach it nor be reached.

use serde_json::json;

use super::context::ClusterContext;
use super::names::KEEPER;
use super::network_policy::Policies;
use super::pod::Pod;
use super::pod_exec::PodExec;
use super::spec::{self, Network};
use super::{cache, image};
use crate::model::cluster::Placement;
use crate::model::{BlockerCode, Error, Image, Result};
use crate::sandbox::{guest, launcher};

const SCRIPT: &str = include_str!("canary.sh");
/// A listener may take a moment to start, and a plugin to learn that a new pod is allowed.
const MANY_TRIES: &str = "10";
const ONE_TRY: &str = "1";

/// Returns false, instead of blocking, only where the policy allows checks a network that is not enforced.
pub fn confirm_isolation(cluster: &ClusterContext, image: &Image) -> Result<bool> {
    let placement = cluster.placement;
    let policies = Policies::of(cluster)?;
    let is_excused = placement.settings.allow_unenforced_network;
    let refuse = |gap: &str| {
        let message = format!(
            "network: checks would not be isolated in the namespace {}: {gap}.",
            placement.namespace.as_str()
        );
        let remedy = "Apply images/kubernetes/checks.yaml, on a cluster whose network plugin enforces NetworkPolicy. To run without isolation, set `kubernetes.allow_unenforced_network` in the policy.";
        Error::refused(BlockerCode::EnvironmentMismatch, message, remedy)
    };
    let labels = spec::labels(cluster, Network::None).map(|(name, value)| (name.to_owned(), value));
    if let Some(gap) = policies.gap(&labels.into()) {
        return if is_excused {
            Ok(false)
        } else {
            Err(refuse(&gap))
        };
    }

    // An image could lie about its own canary, so it never vouches for another.
    let own = placement.settings.canary_image.as_ref();
    let question = json!([
        image::question(placement, "canary", own.unwrap_or(&image.digest)),
        policies.version(),
        is_excused
    ]);
    let placement = &Placement {
        image: own.unwrap_or(&placement.image).clone(),
        ..placement.clone()
    };
    cache::get_or_ask(cluster, &question, || {
        match find_gap(&ClusterContext {
            placement,
            ..*cluster
        })? {
            Some(gap) if !is_excused => Err(refuse(gap)),
            gap => Ok(gap.is_none()),
        }
    })
}

fn find_gap(cluster: &ClusterContext) -> Result<Option<&'static str>> {
    let listen = format!(
        "PATH={}; set -- listen\n{}",
        guest::PATH,
        launcher::without_comments(SCRIPT)
    );
    let create = |network| {
        Pod::create(
            cluster,
            spec::helper(cluster, "canary", network, Some(&listen)),
        )
    };
    let listener = &create(Network::Canary)?;
    let control = &create(Network::Canary)?;
    let sandboxed = &create(Network::None)?;
    let address = |pod: &Pod| {
        pod.wait_until_running(cluster)
            .map(|running| running.address)
    };
    let open = &address(listener)?;
    let _ = address(control)?;
    let closed = &address(sandboxed)?;

    let no_control = "the canary's control pod cannot reach its listener, so nothing can be proved";
    let no_loopback = "the canary cannot reach itself, so nothing can be proved";
    let got_out = "a canary reached another pod, so the cluster does not enforce NetworkPolicy";
    let got_in = "another pod reached a canary, so the cluster does not enforce NetworkPolicy";
    let steps = [
        (control, open.as_str(), MANY_TRIES, "reached", no_control),
        (sandboxed, "127.0.0.1", MANY_TRIES, "reached", no_loopback),
        (sandboxed, open, ONE_TRY, "cut-off", got_out),
        (control, closed, ONE_TRY, "cut-off", got_in),
        (control, open, MANY_TRIES, "reached", no_control),
    ];
    for (from, to, tries, expected, gap) in steps {
        match PodExec::new(from, KEEPER, Some(cluster.cancelled))
            .ask(SCRIPT, &["reach", to, tries])?
            .trim_end()
        {
            "no-tool" => {
                return Ok(Some(
                    "the image has no perl, python3 or busybox for the canary, and `kubernetes.canary_image` names none that has",
                ));
            }
            answer if answer != expected => return Ok(Some(gap)),
            _ => {}
        }
    }
    Ok(None)
}
