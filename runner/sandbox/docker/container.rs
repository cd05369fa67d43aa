//! What the engine is asked to create.

use bollard::models::{ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::CreateContainerOptions;

use super::engine::Engine;
use super::remains::Remains;
use super::volumes::{CARRIED, Workspace};
use crate::model::{BlockerCode, Error, Result};
use crate::sandbox::supervisor::{self, CPU_PERIOD_US, Quotas};
use crate::sandbox::{Plan, guest, launcher};

/// Where a check's container has the whole overlay, read-only.
const LAYERS: &str = "/.proctor/layers";
const SUPERVISOR: &str = include_str!("supervisor.sh");

fn locked_down(image: &str, host: HostConfig) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(image.to_owned()),
        // The image's own entrypoint and health check never run.
        entrypoint: Some(vec![launcher::SHELL.to_owned()]),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".to_owned()]), ..Default::default() }),
        // This halves Docker's start. Podman ignores it, and needs the mode as well.
        network_disabled: Some(host.network_mode.is_none()),
        host_config: Some(HostConfig {
            network_mode: host.network_mode.clone().or_else(|| Some("none".to_owned())),
            readonly_rootfs: Some(true),
            cap_drop: Some(vec!["ALL".to_owned()]),
            security_opt: Some(vec!["no-new-privileges".to_owned()]),
            // The engine must keep no copy of the output, which is not redacted yet.
            log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
            ..host
        }),
        ..Default::default()
    }
}

fn submit(engine: &Engine, role: &str, body: ContainerCreateBody, remains: &mut Remains) -> Result<String> {
    let (name, body) = (remains.name_container(role)?, ContainerCreateBody { labels: Some(remains.labels()), ..body });
    let options = CreateContainerOptions { name: Some(name.clone()), ..Default::default() };
    engine.call("creating a container", engine.api.create_container(Some(options), body)).map(|_| name)
}

pub fn create_carrier(engine: &Engine, image: &str, volume: &str, remains: &mut Remains) -> Result<String> {
    let host = HostConfig { binds: Some(vec![format!("{volume}:{CARRIED}:nocopy")]), ..Default::default() };
    let body = ContainerCreateBody { user: Some("0:0".to_owned()), ..locked_down(image, host) };
    submit(engine, "carrier", body, remains)
}

/// A container that runs one of our own scripts on the overlay, and can read what a check has locked.
pub fn create_inspector(
    engine: &Engine,
    image: &str,
    workspace: &Workspace,
    script: &str,
    arguments: Vec<String>,
    remains: &mut Remains,
) -> Result<String> {
    let host = HostConfig {
        binds: Some(vec![format!("{}:{LAYERS}:ro,nocopy", workspace.overlay.name)]),
        cap_add: Some(vec!["DAC_OVERRIDE".to_owned()]),
        ..Default::default()
    };
    let command = ["-c", script, "proctor"].map(str::to_owned).into_iter().chain(arguments);
    let body =
        ContainerCreateBody { user: Some("0:0".to_owned()), cmd: Some(command.collect()), ..locked_down(image, host) };
    submit(engine, "inspector", body, remains)
}

pub fn create(
    engine: &Engine,
    image: &str,
    plan: &Plan,
    workspace: &Workspace,
    remains: &mut Remains,
) -> Result<String> {
    let (run, overlay) = (&workspace.run.mountpoint, &workspace.overlay);
    let mut binds = vec![
        format!("{}:{LAYERS}:ro,nocopy", overlay.name),
        format!("{}/tree:{}", overlay.mountpoint, guest::WORKSPACE),
        format!("{run}/upper:/.proctor/upper:ro"),
        format!("{run}/tmp:/tmp"),
        format!("{run}/tmp:/var/tmp"),
        format!("{run}/home:{}", guest::HOME),
    ];
    // With the host's network, the engine provides the host's names.
    let files =
        guest::etc_files(guest::HOME.as_ref()).into_iter().filter(|(name, _)| *name != "hosts" || !plan.has_network());
    binds.extend(files.map(|(name, _)| format!("{run}/etc/{name}:/etc/{name}:ro")));
    // The engine lets a volume be deleted from under an overlay, unless a container mounts it too.
    binds.extend(workspace.lower.iter().map(|volume| format!("{0}:/.proctor/held/{0}:ro,nocopy", volume.name)));

    let quotas = Quotas::of(plan);
    let host = HostConfig {
        binds: Some(binds),
        init: Some(false),
        runtime: plan.environment.runtime.clone(),
        network_mode: plan.has_network().then(|| "host".to_owned()),
        memory: quotas.memory,
        memory_swap: quotas.memory,
        pids_limit: quotas.processes,
        cpu_quota: quotas.cpu,
        cpu_period: quotas.cpu.map(|_| CPU_PERIOD_US),
        shm_size: Some(1 << 30),
        ..Default::default()
    };

    let mut arguments =
        vec!["-c".to_owned(), supervisor::script(SUPERVISOR), "proctor".to_owned(), workspace.markers.join(" ")];
    arguments.extend(quotas.arguments(plan));
    for argument in launcher::arguments(plan) {
        arguments.push(argument.into_string().map_err(|_| {
            Error::refused(
                BlockerCode::CommandNotStarted,
                format!("The name of the folder {} is not UTF-8, which an engine cannot be told.", plan.check.cwd),
                "Run the check from the root, and `cd` to the folder in its command.",
            )
        })?);
    }
    let body = ContainerCreateBody {
        cmd: Some(arguments),
        env: Some(plan.environment.variables.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        user: Some(format!("{0}:{0}", guest::ID)),
        hostname: (!plan.has_network()).then(|| guest::HOSTNAME.to_owned()),
        tty: Some(plan.terminal().is_some()),
        open_stdin: Some(plan.terminal().is_some()),
        attach_stdin: Some(plan.terminal().is_some()),
        working_dir: Some("/".to_owned()),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        ..locked_down(image, host)
    };
    submit(engine, "check", body, remains)
}
