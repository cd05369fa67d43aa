//! What a pod's status means. A pod that no longer exists is `null`.

use serde_json::Value;

use super::names::{CHECK, KEEPER};
use crate::model::cluster::PodRecord;
use crate::model::{Blocker, BlockerCode};
use crate::sandbox::launcher::SHELL;

/// After these, the node tries again by itself.
const PULL_FAULTS: [&str; 3] = ["ErrImagePull", "ImagePullBackOff", "RegistryUnavailable"];
const FINAL_IMAGE_FAULTS: [&str; 3] = [
    "ErrImageNeverPull",
    "InvalidImageName",
    "SignatureValidationFailed",
];
/// How runtimes word a registry's answer that it has no such image for us.
const REGISTRY_REFUSALS: [&str; 5] = [
    "not found",
    "manifest unknown",
    "access denied",
    "unauthorized",
    "forbidden",
];

pub struct Running {
    pub record: PodRecord,
    /// The image as the node names it, which for one that was pulled is `REPOSITORY@DIGEST`.
    pub image_id: String,
    pub address: String,
}

/// How far a pod has got. Each text is the cluster's own reason.
pub enum Progress {
    /// No scheduler has looked at it yet.
    Unseen,
    Unscheduled(String),
    Starting(String),
    PullFailed(PullFault),
    Running(Running),
    Stuck(Blocker),
}

pub struct PullFault {
    /// What to report if no later pull succeeds.
    pub blocker: Blocker,
    /// The registry answered no, which another try seldom changes.
    pub was_refused: bool,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Our own. A cluster may add sidecars, whose images and ends say nothing about the check.
fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let is_ours = |container: &&Value| [KEEPER, CHECK].contains(&text(&container["name"]));
    each(&pod["status"]["containerStatuses"]).filter(is_ours)
}

/// The cluster's own, which ours wait for.
fn init_containers(pod: &Value) -> impl Iterator<Item = &Value> {
    each(&pod["status"]["initContainerStatuses"])
}

fn condition<'a>(pod: &'a Value, kind: &str) -> Option<&'a Value> {
    each(&pod["status"]["conditions"]).find(|condition| condition["type"] == kind)
}

fn explain(state: &Value) -> String {
    let parts: Vec<_> = [text(&state["reason"]), text(&state["message"])]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() {
        "no reason was given".to_owned()
    } else {
        parts
            .join(": ")
            .trim_end_matches([' ', '.', '\n'])
            .to_owned()
    }
}

pub fn progress(pod: &Value) -> Progress {
    let status = &pod["status"];
    let node = text(&pod["spec"]["nodeName"]);
    let waiting = containers(pod).find(|container| container["state"]["waiting"].is_object());
    let image_fault = init_containers(pod)
        .chain(containers(pod))
        .find_map(|container| image_fault(container, node));
    if let Some(Progress::Stuck(blocker)) = image_fault {
        return Progress::Stuck(blocker);
    }
    if let Some(loss) = loss(pod) {
        let remedy = "See `kubectl get events` in the namespace, then run the check again.";
        return Progress::Stuck(Blocker::new(
            BlockerCode::SandboxUnavailable,
            format!("{loss} The check had not started."),
            remedy,
        ));
    }
    if node.is_empty() {
        return condition(pod, "PodScheduled").map_or(Progress::Unseen, |refusal| {
            Progress::Unscheduled(explain(refusal))
        });
    }
    if let Some(pull_failed) = image_fault {
        return pull_failed;
    }
    let is_up = |container: &Value| {
        container["state"]["running"].is_object() && !text(&container["imageID"]).is_empty()
    };
    let named = |name: &str| containers(pod).find(|container| container["name"] == name);
    let address = text(&status["podIP"]);
    match named(CHECK)
        .or_else(|| named(KEEPER))
        .map(|container| text(&container["imageID"]))
    {
        Some(id) if containers(pod).all(is_up) && !address.is_empty() => {
            Progress::Running(Running {
                record: PodRecord {
                    name: text(&pod["metadata"]["name"]).to_owned(),
                    node: node.to_owned(),
                    image_digest: id.rsplit(['@', '/']).next().unwrap_or_default().to_owned(),
                },
                image_id: id.rsplit("://").next().unwrap_or_default().to_owned(),
                address: address.to_owned(),
            })
        }
        _ => Progress::Starting(format!(
            "the node {node}: {}",
            explain(waiting.map_or(status, |container| &container["state"]["waiting"]))
        )),
    }
}

fn image_fault(container: &Value, node: &str) -> Option<Progress> {
    let image = text(&container["image"]);
    let waiting = &container["state"]["waiting"];
    let ended = &container["state"]["terminated"];
    let reason = text(&waiting["reason"]);
    let cause = text(&waiting["message"]).to_lowercase();
    let is_final = FINAL_IMAGE_FAULTS.contains(&reason);
    // A node that has met its own limit on pulls has not tried yet.
    if is_final || PULL_FAULTS.contains(&reason) && !cause.contains("qps") {
        let blocker = Blocker::new(
            BlockerCode::ImageUnavailable,
            format!(
                "The node {node} cannot get the image {image}. {}.",
                explain(waiting)
            ),
            "Check its name, and push it to a registry that the nodes can pull from. A name under proctor/ is never pulled, nor is any if `admission.pull` is false.",
        );
        let was_refused = REGISTRY_REFUSALS
            .iter()
            .any(|refusal| cause.contains(refusal));
        return Some(if is_final {
            Progress::Stuck(blocker)
        } else {
            Progress::PullFailed(PullFault {
                blocker,
                was_refused,
            })
        });
    }
    [waiting, ended].iter().any(|state| text(&state["message"]).contains(&format!("stat {SHELL}"))).then(|| {
        let message = format!("The image {image} has no {SHELL}, which proctor needs to see a check start and end.");
        let remedy = "Use an image with a POSIX shell; busybox is enough.";
        Progress::Stuck(Blocker::new(BlockerCode::ImageUnavailable, message, remedy))
    })
}

/// Why the pod can no longer be relied on.
pub fn loss(pod: &Value) -> Option<String> {
    removal(pod).or_else(|| {
        let has_failed = |container: &&Value| {
            container["state"]["terminated"]["exitCode"]
                .as_i64()
                .is_some_and(|code| code != 0)
        };
        let failed_init = || {
            init_containers(pod)
                .find(has_failed)
                .filter(|_| pod["status"]["phase"] == "Failed")
        };
        let ended = containers(pod)
            .find(|container| container["state"]["terminated"].is_object())
            .or_else(failed_init)?;
        // Its message is left out, because a check can write that.
        Some(format!(
            "The pod's {} container ended: {}.",
            text(&ended["name"]),
            text(&ended["state"]["terminated"]["reason"])
        ))
    })
}

/// The same, where the cause lies outside the pod.
pub fn removal(pod: &Value) -> Option<String> {
    if let Some(disruption) =
        condition(pod, "DisruptionTarget").filter(|condition| condition["status"] == "True")
    {
        return Some(format!("The pod was evicted. {}.", explain(disruption)));
    }
    if pod.is_null() || !pod["metadata"]["deletionTimestamp"].is_null() {
        return Some("The pod was deleted.".to_owned());
    }
    let status = &pod["status"];
    (status["phase"] == "Failed" && status["reason"].is_string())
        .then(|| format!("The node ended the pod. {}.", explain(status)))
}

/// Under cgroup v2, running out of memory kills every process of the container, and so its supervisor.
pub fn ran_out_of_memory(pod: &Value, container: &str) -> bool {
    let is_killed = |found: &Value| {
        found["name"] == container && found["state"]["terminated"]["reason"] == "OOMKilled"
    };
    removal(pod).is_none() && containers(pod).any(is_killed)
}

/// The node evicts a pod whose volume has outgrown its limit.
pub fn ran_out_of_disk(pod: &Value) -> bool {
    pod["status"]["reason"] == "Evicted"
        && text(&pod["status"]["message"]).contains("Usage of EmptyDir volume \"work\"")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod_with(container: Value) -> Value {
        let status =
            json!({ "phase": "Running", "podIP": "10.0.0.2", "containerStatuses": [container] });
        json!({ "metadata": { "name": "p" }, "spec": { "nodeName": "n" }, "status": status })
    }

    #[test]
    fn each_runtimes_image_id_gives_the_digest() {
        let ids = [
            ("sha256:ab", "sha256:ab"),
            ("host/a@sha256:ab", "host/a@sha256:ab"),
            ("docker-pullable://a@sha256:ab", "a@sha256:ab"),
        ];
        for (reported, named) in ids {
            let pod = pod_with(
                json!({ "name": "keeper", "imageID": reported, "state": { "running": {} } }),
            );
            let Progress::Running(running) = progress(&pod) else {
                panic!("{reported} is not running")
            };
            assert_eq!(
                (
                    running.record.image_digest.as_str(),
                    running.image_id.as_str()
                ),
                ("sha256:ab", named)
            );
        }
    }

    #[test]
    fn a_failed_pull_is_told_from_a_refused_and_a_throttled_one() {
        let pulling = |message: &str| {
            progress(&pod_with(
                json!({ "name": "keeper", "state": { "waiting": { "reason": "ErrImagePull", "message": message } } }),
            ))
        };
        assert!(
            matches!(pulling("429 Too Many Requests"), Progress::PullFailed(fault) if !fault.was_refused)
        );
        assert!(
            matches!(pulling("a:1: not found"), Progress::PullFailed(fault) if fault.was_refused)
        );
        assert!(matches!(
            pulling("pull QPS exceeded"),
            Progress::Starting(_)
        ));
    }

    #[test]
    fn a_kill_for_memory_counts_only_in_a_pod_that_nobody_removed() {
        let mut pod = pod_with(
            json!({ "name": "check", "state": { "terminated": { "reason": "OOMKilled" } } }),
        );
        assert!(ran_out_of_memory(&pod, "check") && !ran_out_of_memory(&pod, "keeper"));
        pod["metadata"]["deletionTimestamp"] = json!("2020-01-01T00:00:00Z");
        assert!(!ran_out_of_memory(&pod, "check"));
    }
}
