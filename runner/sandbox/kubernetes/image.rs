//! Pins an image to a digest. The runner never speaks to a registry, so it starts a pod and asks its node.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::context::ClusterContext;
use super::names::KEEPER;
use super::pod::Pod;
use super::pod_exec::PodExec;
use super::spec::{self, Network};
use super::{cache, image_volumes};
use crate::model::cluster::{Placement, PodRecord};
use crate::model::{BlockerCode, Error, Image, Result};

const PROBE: &str = r#"for tool in cat chmod find ln mkdir readlink sleep stat tar uname xargs; do
    command -v $tool >/dev/null || printf '%s ' $tool
done
printf '\0%s\0PATH=%s\0%s\0%s\0end' "$(uname -m)" "$image_path" "${LANG:+LANG=$LANG}" "$(cat /proc/self/mountinfo)""#;

#[derive(Serialize, Deserialize)]
pub struct Found {
    pub digest: String,
    /// What a pod should name to get this image.
    pub source: String,
    pub platform: String,
    /// `NAME=value`.
    pub variables: Vec<String>,
    /// Where a node mounts something because the image asks for it.
    pub volumes: Vec<String>,
}

/// Only what decides the nodes that are asked, and what they may do.
pub fn question(placement: &Placement, about: &str, image: &str) -> Value {
    let Placement {
        server,
        namespace,
        settings,
        may_pull,
        ..
    } = placement;
    let nodes = json!([
        settings.node_selector,
        settings.tolerations,
        settings.runtime_class
    ]);
    json!([about, server, namespace, nodes, may_pull, image])
}

pub fn find(cluster: &ClusterContext) -> Result<Found> {
    let reference = &cluster.placement.image;
    cache::get_or_ask(
        cluster,
        &question(cluster.placement, "image", reference),
        || {
            let pod = Pod::create(cluster, spec::helper(cluster, "probe", Network::None, None))?;
            let running = pod.wait_until_running(cluster)?;
            let pod_exec = PodExec::new(&pod, KEEPER, Some(cluster.cancelled));
            let answer = pod_exec.ask(PROBE, &[])?;
            let [missing, processor, path, language, mounts, "end"] =
                answer.split('\0').collect::<Vec<_>>()[..]
            else {
                return Err(pod_exec.blocked("examined", &"its answer was cut short"));
            };
            if !missing.is_empty() {
                return Err(Error::refused(
                    BlockerCode::ImageUnavailable,
                    format!(
                        "The image {reference} lacks tools that bring files into a pod and out: {}.",
                        missing.trim_end()
                    ),
                    "Use an image with coreutils, findutils and tar; busybox is enough.",
                ));
            }
            let (digest, source) = match reference.split_once('@') {
                Some((_, digest)) => (digest.to_owned(), reference.clone()),
                None if spec::may_pull(cluster)
                    && is_of_repository(&running.image_id, reference) =>
                {
                    (running.record.image_digest, running.image_id)
                }
                None => (running.record.image_digest, reference.clone()),
            };
            let architecture = match processor {
                "x86_64" => "amd64",
                "aarch64" => "arm64",
                other if other.starts_with("arm") => "arm",
                other => other,
            };
            let variables = vec![path.to_owned(), language.to_owned()];
            let volumes = image_volumes::find(mounts, reference)?;
            Ok(Found {
                digest,
                source,
                platform: format!("linux/{architecture}"),
                variables,
                volumes,
            })
        },
    )
}

/// The admitted image's volumes. Admission has usually just asked, by the image's reference.
pub fn volumes(cluster: &ClusterContext, admitted: &Image) -> Result<Vec<String>> {
    let placement = &Placement {
        image: admitted.reference.clone(),
        ..cluster.placement.clone()
    };
    let found = find(&ClusterContext {
        placement,
        ..*cluster
    })?;
    Ok(if found.digest == admitted.digest {
        found.volumes
    } else {
        find(cluster)?.volumes
    })
}

/// An image that was loaded onto a node has no repository, or a made-up one from which none could pull.
fn is_of_repository(image_id: &str, reference: &str) -> bool {
    let name = reference
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or(reference, |(name, _)| name);
    image_id
        .split_once('@')
        .is_some_and(|(repository, _)| format!("/{repository}").ends_with(&format!("/{name}")))
}

/// Blocks unless the pod has the image that was admitted. One that was named by its digest has.
pub fn confirm(cluster: &ClusterContext, admitted: &Image, pod: &PodRecord) -> Result<()> {
    if pod.image_digest == admitted.digest
        || cluster
            .placement
            .image
            .ends_with(&format!("@{}", admitted.digest))
    {
        return Ok(());
    }
    cache::forget(
        cluster.home,
        &question(cluster.placement, "image", &admitted.reference),
    );
    Err(Error::refused(
        BlockerCode::EnvironmentMismatch,
        format!(
            "The node {} has another image named {}. image.digest: was {:.19}…, now {:.19}….",
            pod.node, admitted.reference, admitted.digest, pod.image_digest
        ),
        "Give every node the same image, or name it by its digest. Then make a new request.",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_images_own_repository_is_trusted_to_have_its_digest() {
        assert!(is_of_repository(
            "host.test/library/rust@sha256:ab",
            "rust:1.95"
        ));
        assert!(is_of_repository(
            "host.test:5000/ci@sha256:ab",
            "host.test:5000/ci"
        ));
        assert!(!is_of_repository(
            "host.test/library/import-2020-01-01@sha256:ab",
            "rust:1.95"
        ));
        assert!(
            !is_of_repository("host.test/trust@sha256:ab", "rust")
                && !is_of_repository("sha256:ab", "rust")
        );
    }
}
