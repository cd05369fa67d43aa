//! What real clusters do to pods: slow registries, injected containers and small volumes.

use std::io::{BufRead as _, BufReader};
use std::process::Stdio;

use serde_json::json;

use super::{derive_image, finish, load_onto_nodes};
use crate::support::cluster::OWN_ADDRESS;
use crate::support::{World, eventually};

tests![
    a_failed_pull_is_waited_for_within_a_bound,
    injected_containers_are_not_taken_for_the_check,
    a_check_that_outgrows_its_disk_is_stopped,
];

fn a_failed_pull_is_waited_for_within_a_bound(world: &World) {
    // A registry that hangs up on everyone.
    let registry = world.listener();
    let name = format!("{}/late:1", registry.local_addr().unwrap());
    std::thread::spawn(move || registry.incoming().for_each(drop));
    let start = |timeout: &str| {
        let policy = world.policy(&format!(
            "[kubernetes]\ncanary_image = 'proctor/test'\nschedule_timeout = '{timeout}'"
        ));
        world.spawn(&[
            "run",
            "true",
            "--backend",
            "kubernetes",
            "--image",
            &name,
            "--policy",
            &policy,
        ])
    };
    finish(start("1s"))
        .refused("image_unavailable")
        .says("ErrImagePull");

    let image = derive_image(world, ":", &["ENV PATH=/bin"]);
    world.sh(&format!("docker tag {image} {name}"));
    let mut runner = start("5m");
    eventually("the first pull to fail", || {
        let has_failed = world
            .cluster()
            .pods()
            .iter()
            .any(|pod| pod.to_string().contains("ImagePull"));
        (has_failed || runner.try_wait().unwrap().is_some()).then_some(())
    });
    load_onto_nodes(world, &name);
    finish(runner).passes();
}

fn injected_containers_are_not_taken_for_the_check(world: &World) {
    let plain = world.run(&["true"]).passes();
    let namespace = world.cluster().namespace("mesh");
    let authority = world.sh(&format!(
        "cd .. && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate \
         -subj /CN=webhook -addext subjectAltName=IP:{OWN_ADDRESS} && base64 -w0 certificate"
    ));
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/engines/sidecar_webhook.py"
    );
    let mut command = world.command("python3");
    command
        .args([script, OWN_ADDRESS, "../certificate", "../key"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut webhook = command.stderr(Stdio::null()).spawn().unwrap();
    let port = BufReader::new(webhook.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": { "name": namespace },
        "webhooks": [{
            "name": "inject.mesh.test",
            "clientConfig": { "url": format!("https://{OWN_ADDRESS}:{port}/"), "caBundle": authority },
            "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": namespace } },
            "rules": [{ "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"] }],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }],
    });
    world
        .cluster()
        .admin(&format!("kubectl create --filename - <<<'{configuration}'"));
    let runner = world.spawn_run(&[
        "echo ready; sleep 1",
        "--policy",
        &world.policy(&format!("[kubernetes]\nnamespace = '{namespace}'")),
    ]);
    eventually("a pod with a sidecar", || {
        world
            .cluster()
            .pods()
            .iter()
            .any(|pod| pod.to_string().contains("a-proxy"))
            .then_some(())
    });
    let ran = finish(runner);
    world.cluster().admin(&format!(
        "kubectl delete mutatingwebhookconfiguration {namespace}"
    ));
    webhook.wait().unwrap();
    ran.passes().has(
        "/environment/image_digest",
        plain.text("/environment/image_digest"),
    );
}

/// The writes are bounded, since the test cluster's disk is the machine's. A node does not count a file without a name.
fn a_check_that_outgrows_its_disk_is_stopped(world: &World) {
    let filler = "exec 3> /tmp/fill; rm /tmp/fill; for n in $(seq 100); do head -c 1048576 /dev/zero >&3; sleep 0.05; done";
    let policy = world.policy("[kubernetes]\ndisk = '16MiB'");
    let ran = world.run(&[
        filler,
        "head -c 9000000 /dev/zero > /tmp/own; sleep 2",
        "--jobs=2",
        "--policy",
        &policy,
    ]);
    ran.outcomes(&["failed", "succeeded"]).finds("out_of_disk");
}
