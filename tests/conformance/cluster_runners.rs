//! Runners that live in the cluster.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::cluster::OWN_ADDRESS;
use crate::support::{Ran, World, eventually};

tests![
    a_runner_inside_the_cluster_uses_its_own_account,
    the_shipped_server_settings_run_checks_in_pods
];

/// The Deployment's own arguments and policy, with the server as a plain process in the cluster's network.
fn the_shipped_server_settings_run_checks_in_pods(world: &World) {
    let shipped = |what: &str| {
        world
            .cluster()
            .admin(&format!("kubectl get --namespace proctor {what}"))
    };
    let policy = world.policy(&shipped(
        "configmap proctor-policy --output 'jsonpath={.data.*}'",
    ));
    let arguments = shipped(
        "deployment proctor --output 'jsonpath={.spec.template.spec.containers[0].args[*]}'",
    );
    let arguments = arguments
        .replace("/etc/proctor/team.toml", &policy)
        .replace("proctor/base", "proctor/test");
    let token = world
        .plain(&[
            "token",
            "create",
            "--team",
            "core",
            "--name",
            "ada",
            "--role",
            "requester",
        ])
        .exits(0)
        .stdout;
    let host = format!("127.0.{}.{}", fastrand::u8(1..255), fastrand::u8(1..255));
    let url = format!("http://{host}:7878");
    let mut server = world.command(&world.binary);
    let server = server
        .arg("serve")
        .args(arguments.replace("0.0.0.0", &host).split(' '))
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let health =
        &format!("curl --silent --fail --header 'Host: proctor.proctor.svc' {url}/healthz");
    eventually("the server", || {
        world
            .command("sh")
            .args(["-c", health])
            .output()
            .unwrap()
            .status
            .success()
            .then_some(())
    });

    let mut client = world.command(&world.binary);
    client
        .env_remove("KUBECONFIG")
        .env("PROCTOR_HOME", world.path("client"))
        .env("PROCTOR_TOKEN", token.trim());
    let ran = Ran::from(
        client
            .args(["--json", "--server", &url, "run", "cat top.txt"])
            .output()
            .unwrap(),
    );
    kill(Pid::from_raw(server.id().cast_signed()), Signal::SIGTERM).unwrap();
    Ran::from(server.wait_with_output().unwrap()).exits(0);
    assert_eq!(
        ran.passes()
            .has("/environment/backend", "kubernetes")
            .tail(),
        "top\n"
    );
}

fn a_runner_inside_the_cluster_uses_its_own_account(world: &World) {
    // The shipped account, in a pod that borrows the binary and its libraries from the node.
    let namespace = world.cluster().namespace("inside");
    world.policy(&format!("[kubernetes]\nnamespace = '{namespace}'"));
    let borrowed = [&world.path("")[..], "/lib", "/lib64", "/usr/lib"];
    let volumes = (0..)
        .zip(borrowed)
        .map(|(at, path)| json!({ "name": format!("v{at}"), "hostPath": { "path": path } }));
    let mounts = (0..)
        .zip(borrowed)
        .map(|(at, path)| json!({ "name": format!("v{at}"), "mountPath": path }));
    let variables = [
        ("KUBERNETES_SERVICE_HOST", OWN_ADDRESS),
        ("KUBERNETES_SERVICE_PORT", "6443"),
        ("PROCTOR_HOME", "/tmp/store"),
    ];
    let command = [
        "run",
        "cat top.txt",
        "--json",
        "--backend=kubernetes",
        "--image=proctor/test",
        "--policy=../../policy.toml",
    ];
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": { "name": namespace, "namespace": "default" },
        "spec": { "restartPolicy": "Never", "volumes": Value::from_iter(volumes), "containers": [{
            "name": "runner", "image": "proctor/test", "imagePullPolicy": "Never", "volumeMounts": Value::from_iter(mounts),
            "command": [world.binary], "args": command, "workingDir": world.tree,
            "env": variables.map(|(name, value)| json!({ "name": name, "value": value })),
        }]},
    });
    let said = world.cluster().admin(&format!(
        "kubectl create rolebinding inside --namespace {namespace} --role proctor-runner --serviceaccount default:default >&2
        kubectl create --filename - <<<'{pod}' >&2
        kubectl wait --namespace default pod/{namespace} --for 'jsonpath={{.status.containerStatuses[0].state.terminated.reason}}' --timeout 180s >&2
        kubectl logs --namespace default {namespace}
        kubectl delete --namespace default pod {namespace} --force >&2"
    ));
    let result: Value = serde_json::from_str(&said).unwrap_or_default();
    assert_eq!(
        [&result["verdict"], &result["checks"][0]["output"]["tail"]],
        ["pass", "top\n"],
        "{said}"
    );
}
