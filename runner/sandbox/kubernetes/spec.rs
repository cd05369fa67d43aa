//! What the cluster is asked to create. No text of a request is in it: not the command, nor a variable.

use std::time::Duration;

use serde_json::{Value, json};

use super::api::TRANSFER_TIMEOUT;
use super::context::ClusterContext;
use super::image_volumes::{self, Part};
use super::names::{CHECK, KEEPER, VOLUME};
use crate::image::SHELL_STARTUP_VARIABLES;
use crate::model::{Cpus, Digest, Size, WorkspaceMode, named_enum};
use crate::sandbox::launcher::SHELL;
use crate::sandbox::reference::LOCAL_ONLY;
use crate::sandbox::tar_layer::Owner;
use crate::sandbox::{Plan, guest};

/// PID 1, which only reaps. It lets go of the node's log, which a check could otherwise reach through it.
const IDLE: &str = "exec >/dev/null 2>&1; trap exit TERM; while :; do sleep 86400 & wait; done";
/// How long a pod of our own may live once it has started.
const MAX_HELPER_LIFETIME: Duration = Duration::from_secs(300);

named_enum! {
    /// The label by which the shipped NetworkPolicies know a pod.
    Network {
        None = "none",
        Canary = "canary",
    }
}

pub fn labels(cluster: &ClusterContext, network: Network) -> [(&'static str, String); 3] {
    [
        ("app.kubernetes.io/managed-by", "proctor".to_owned()),
        ("proctor/network", network.to_string()),
        // A path does not fit in a label.
        (
            "proctor/store",
            format!(
                "{:.16}",
                Digest::of(cluster.home.as_os_str().as_encoded_bytes())
            ),
        ),
    ]
}

/// A pod with a keeper alone. `background` is a script that it starts.
pub fn helper(
    cluster: &ClusterContext,
    role: &str,
    network: Network,
    background: Option<&str>,
) -> Value {
    let main = background.map_or_else(|| IDLE.to_owned(), |script| format!("({script}) & {IDLE}"));
    pod(
        cluster,
        role,
        network,
        MAX_HELPER_LIFETIME,
        vec![keeper(cluster, guest::ID, &main)],
    )
}

pub fn check(cluster: &ClusterContext, plan: &Plan, image_volumes: &[String]) -> Value {
    let environment = plan.environment;
    let settings = &cluster.placement.settings;
    // In a sticky folder, a check cannot touch another user's files.
    let owner = if environment.workspace == WorkspaceMode::ReadOnly {
        guest::ID + 1
    } else {
        guest::ID
    };
    let mut keeper = keeper(cluster, owner, IDLE);
    keeper["volumeMounts"] = json!([{ "name": "work", "mountPath": VOLUME }]);
    // The kubelet finishes this before it starts the next container. A folder that the kubelet had to make
    // itself would belong to root, and could never be made sticky.
    let files = guest::etc_files(guest::HOME.as_ref())
        .into_iter()
        .filter(|(name, _)| *name != "hosts");
    let mode = Owner::of_captured_folder(environment.workspace).mode;
    let mut prepare = vec![format!(
        "PATH={} && cd {VOLUME} && mkdir -m 1777 tmp && mkdir -m 770 home && mkdir -m {mode:o} tree",
        guest::PATH
    )];
    prepare.extend(files.map(|(name, text)| format!("printf '{text}' > {name}")));
    let parts = [
        ("tree", guest::WORKSPACE),
        ("tmp", "/tmp"),
        ("tmp", "/var/tmp"),
        ("home", guest::HOME),
        ("passwd", "/etc/passwd"),
        ("group", "/etc/group"),
        ("gitconfig", "/etc/gitconfig"),
    ];
    let parts = parts.map(|(name, path)| Part {
        name: name.to_owned(),
        path: path.to_owned(),
        is_read_only: path.starts_with("/etc"),
    });
    let mut mounts = vec![
        json!({ "name": "work", "mountPath": VOLUME, "readOnly": true }),
        json!({ "name": "shm", "mountPath": "/dev/shm" }),
    ];
    if image_volumes.is_empty() {
        mounts.extend(parts.iter().map(|part| part.mount_at(&part.path)));
    } else {
        let (covering, commands) = image_volumes::cover(image_volumes, &parts);
        mounts.extend(covering);
        prepare.extend(commands);
    }
    keeper["lifecycle"] =
        json!({ "postStart": { "exec": { "command": [SHELL, "-c", prepare.join(" && ")] } } });

    let memory = environment.limits.memory.unwrap_or(DEFAULT_MEMORY);
    let cpus = environment.limits.cpus.unwrap_or(DEFAULT_CPUS);
    let requests = (
        settings.memory_request.min(memory),
        settings.cpu_request.min(cpus),
    );
    let mut check = container(cluster, CHECK, guest::ID, IDLE, requests, (memory, cpus));
    check["volumeMounts"] = json!(mounts);

    let life = Duration::from_millis(plan.check.timeout_ms) + TRANSFER_TIMEOUT * 2;
    let mut pod = pod(cluster, "check", Network::None, life, vec![keeper, check]);
    pod["spec"]["volumes"] = json!([
        { "name": "work", "emptyDir": { "sizeLimit": settings.disk.0.to_string() } },
        { "name": "shm", "emptyDir": { "medium": "Memory", "sizeLimit": "1Gi" } },
    ]);
    // One digest can name an image for several platforms.
    pod["spec"]["nodeSelector"]["kubernetes.io/arch"] =
        json!(environment.platform.rsplit('/').next());
    pod
}

fn keeper(cluster: &ClusterContext, user: u32, main: &str) -> Value {
    container(
        cluster,
        KEEPER,
        user,
        main,
        (Size(16 << 20), Cpus(10)),
        (Size(512 << 20), Cpus(1000)),
    )
}

fn container(
    cluster: &ClusterContext,
    name: &str,
    user: u32,
    main: &str,
    requests: (Size, Cpus),
    limits: (Size, Cpus),
) -> Value {
    let amounts = |(memory, cpus): (Size, Cpus)| json!({ "memory": memory.0.to_string(), "cpu": format!("{}m", cpus.0) });
    json!({
        "name": name,
        "image": cluster.placement.image,
        "imagePullPolicy": if may_pull(cluster) { "IfNotPresent" } else { "Never" },
        "command": [SHELL, "-c", main],
        "workingDir": "/",
        "env": SHELL_STARTUP_VARIABLES.map(|name| json!({ "name": name, "value": "" })),
        "resources": { "requests": amounts(requests), "limits": amounts(limits) },
        "securityContext": {
            "runAsUser": user,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        },
    })
}

pub fn may_pull(cluster: &ClusterContext) -> bool {
    cluster.placement.may_pull && !cluster.placement.image.starts_with(LOCAL_ONLY)
}

fn pod(
    cluster: &ClusterContext,
    role: &str,
    network: Network,
    life: Duration,
    containers: Vec<Value>,
) -> Value {
    let settings = &cluster.placement.settings;
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "name": format!("proctor-{role}"), "labels": Value::from_iter(labels(cluster, network)) },
        "spec": {
            "containers": containers,
            "restartPolicy": "Never",
            // It counts from when a node takes the pod, so it has to cover the image's pull as well.
            "activeDeadlineSeconds": (cluster.start_timeout() + life).as_secs().min(i32::MAX.unsigned_abs().into()),
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostname": guest::HOSTNAME,
            // A look-up then fails at once, instead of waiting for a server that it may not reach.
            "dnsPolicy": "None",
            "dnsConfig": { "nameservers": ["127.0.0.1"] },
            "nodeSelector": settings.node_selector,
            "tolerations": settings.tolerations,
            "runtimeClassName": settings.runtime_class,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": guest::ID,
                "runAsGroup": guest::ID,
                "seccompProfile": { "type": "RuntimeDefault" },
            },
        },
    });
    pod["spec"]["nodeSelector"]["kubernetes.io/os"] = json!("linux");
    pod
}

/// A pod always has limits. These stand in for those that neither the policy nor the request sets.
pub const DEFAULT_MEMORY: Size = Size(4 << 30);

pub const DEFAULT_CPUS: Cpus = Cpus(2000);
