//! What a pod's status means. A pod that no longer exists is `null`.

use serde_json::Value;

use crate::model::cluster::PodRecord;
use crate::model::{Blocker, BlockerCode};
use crate::sandbox::launcher::SHELL;

const IMAGE_FAULTS: [&str; 5] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "SignatureValidationFailed"];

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
    Running(Running),
    Stuck(Blocker),
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    each(&pod["status"]["containerStatuses"])
}

fn condition<'a>(pod: &'a Value, kind: &str) -> Option<&'a Value> {
    each(&pod["status"]["conditions"]).find(|condition| condition["type"] == kind)
}

fn explain(state: &Value) -> String {
    let parts: Vec<_> =
        [text(&state["reason"]), text(&state["message"])].into_iter().filter(|part| !part.is_empty()).collect();
    if parts.is_empty() {
        "no reason was given".to_owned()
    } else {
        parts.join(": ").trim_end_matches([' ', '.', '\n']).to_owned()
    }
}

pub fn progress(pod: &Value) -> Progress {
    let (status, node) = (&pod["status"], text(&pod["spec"]["nodeName"]));
    let waiting = containers(pod).find(|container| container["state"]["waiting"].is_object());
    if let Some(blocker) = containers(pod).find_map(|container| image_fault(container, node)) {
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
        return condition(pod, "PodScheduled")
            .map_or(Progress::Unseen, |refusal| Progress::Unscheduled(explain(refusal)));
    }
    let ids: Vec<_> = containers(pod).map(|container| text(&container["imageID"])).collect();
    let address = text(&status["podIP"]);
    match ids.first() {
        Some(id) if waiting.is_none() && status["phase"] == "Running" && !ids.contains(&"") && !address.is_empty() => {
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

fn image_fault(container: &Value, node: &str) -> Option<Blocker> {
    let (image, waiting, ended) =
        (text(&container["image"]), &container["state"]["waiting"], &container["state"]["terminated"]);
    // A node that has met its own limit on pulls tries again by itself.
    if IMAGE_FAULTS.contains(&text(&waiting["reason"])) && !text(&waiting["message"]).contains("QPS") {
        return Some(Blocker::new(
            BlockerCode::ImageUnavailable,
            format!("The node {node} cannot get the image {image}. {}.", explain(waiting)),
            "Check its name, and push it to a registry that the nodes can pull from. A name under proctor/ is never pulled, nor is any if `admission.pull` is false.",
        ));
    }
    [waiting, ended].iter().any(|state| text(&state["message"]).contains(&format!("stat {SHELL}"))).then(|| {
        let message = format!("The image {image} has no {SHELL}, which proctor needs to see a check start and end.");
        Blocker::new(BlockerCode::ImageUnavailable, message, "Use an image with a POSIX shell; busybox is enough.")
    })
}

/// Why the pod can no longer be relied on.
pub fn loss(pod: &Value) -> Option<String> {
    removal(pod).or_else(|| {
        let ended = containers(pod).find(|container| container["state"]["terminated"].is_object())?;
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
    if let Some(disruption) = condition(pod, "DisruptionTarget").filter(|condition| condition["status"] == "True") {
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
    let is_killed = |found: &Value| found["name"] == container && found["state"]["terminated"]["reason"] == "OOMKilled";
    removal(pod).is_none() && containers(pod).any(is_killed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod_with(container: Value) -> Value {
        let status = json!({ "phase": "Running", "podIP": "10.0.0.2", "containerStatuses": [container] });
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
            let pod = pod_with(json!({ "imageID": reported, "state": { "running": {} } }));
            let Progress::Running(running) = progress(&pod) else { panic!("{reported} is not running") };
            assert_eq!((running.record.image_digest.as_str(), running.image_id.as_str()), ("sha256:ab", named));
        }
    }

    #[test]
    fn a_failed_pull_blocks_and_a_throttled_one_waits() {
        let pulling = |message: &str| {
            progress(&pod_with(json!({ "state": { "waiting": { "reason": "ErrImagePull", "message": message } } })))
        };
        assert!(
            matches!(pulling("429 Too Many Requests"), Progress::Stuck(blocker) if blocker.message.contains("429"))
        );
        assert!(matches!(pulling("pull QPS exceeded"), Progress::Starting(_)));
    }

    #[test]
    fn a_kill_for_memory_counts_only_in_a_pod_that_nobody_removed() {
        let mut pod = pod_with(json!({ "name": "check", "state": { "terminated": { "reason": "OOMKilled" } } }));
        assert!(ran_out_of_memory(&pod, "check") && !ran_out_of_memory(&pod, "keeper"));
        pod["metadata"]["deletionTimestamp"] = json!("2020-01-01T00:00:00Z");
        assert!(!ran_out_of_memory(&pod, "check"));
    }
}
