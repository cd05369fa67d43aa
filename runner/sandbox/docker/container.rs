//! What the engine is asked to create.

use std::collections::BTreeMap;

use bollard::models::{ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::CreateContainerOptions;

use super::cleanup::CleanupGuard;
use super::engine::Engine;
use super::workspace::{CARRIED, Volume, Workspace};
use crate::model::{BlockerCode, Error, Result};
use crate::sandbox::supervisor::{self, CPU_PERIOD_US, Quotas};
use crate::sandbox::{Plan, guest, launcher, repository};

/// Where a check's container has the whole overlay, read-only.
const LAYERS: &str = "/.proctor/layers";
/// Where a container has each cached volume, read-only and under its name.
pub const HELD: &str = "/.proctor/held";
const SUPERVISOR: &str = include_str!("supervisor.sh");

/// What all of a run's containers are made from. The helpers run the image's programs too, so they get the check's runtime.
pub struct Template {
    pub engine: Engine,
    /// The engine's own id, so that a tag which moves now changes nothing.
    pub image: String,
    pub runtime: Option<String>,
    /// The names of the image's variables that no container may get.
    pub blanked: Vec<String>,
}

fn locked_down(image: &Template, host: HostConfig) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(image.image.clone()),
        // Of the image's settings, only its ordinary variables count.
        env: Some(environment(image, &BTreeMap::new())),
        working_dir: Some("/".to_owned()),
        stop_signal: Some("SIGKILL".to_owned()),
        entrypoint: Some(vec![launcher::SHELL.to_owned()]),
        healthcheck: Some(HealthConfig {
            test: Some(vec!["NONE".to_owned()]),
            ..Default::default()
        }),
        // This halves Docker's start. Podman ignores it, and needs the mode as well.
        network_disabled: Some(true),
        host_config: Some(HostConfig {
            network_mode: Some("none".to_owned()),
            runtime: image.runtime.clone(),
            init: Some(false),
            readonly_rootfs: Some(true),
            cap_drop: Some(vec!["ALL".to_owned()]),
            security_opt: Some(vec!["no-new-privileges".to_owned()]),
            // The engine must keep no copy of the output, which is not redacted yet.
            log_config: Some(HostConfigLogConfig {
                typ: Some("none".to_owned()),
                config: None,
            }),
            ..host
        }),
        ..Default::default()
    }
}

/// For a container that holds none of a check's code.
fn as_root(image: &Template, host: HostConfig, cmd: Option<Vec<String>>) -> ContainerCreateBody {
    ContainerCreateBody {
        user: Some("0:0".to_owned()),
        cmd,
        ..locked_down(image, host)
    }
}

/// The engine adds the image's variables, except those that are named here.
fn environment(image: &Template, variables: &BTreeMap<String, String>) -> Vec<String> {
    let blanked = image
        .blanked
        .iter()
        .filter(|&name| !variables.contains_key(name));
    let variables = variables
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    variables
        .chain(blanked.map(|name| format!("{name}=")))
        .collect()
}

fn held(volume: &Volume) -> String {
    format!("{0}:{HELD}/{0}:ro,nocopy", volume.name)
}

fn submit(
    image: &Template,
    role: &str,
    body: ContainerCreateBody,
    cleanup: &mut CleanupGuard,
) -> Result<String> {
    let name = cleanup.name_container(role)?;
    let body = ContainerCreateBody {
        labels: Some(cleanup.labels()),
        ..body
    };
    let options = CreateContainerOptions {
        name: Some(name.clone()),
        ..Default::default()
    };
    let creation = image.engine.api.create_container(Some(options), body);
    image.engine.call("creating a container", creation)?;
    Ok(name)
}

pub fn create_carrier(
    image: &Template,
    volume: &str,
    cleanup: &mut CleanupGuard,
) -> Result<String> {
    let host = HostConfig {
        binds: Some(vec![format!("{volume}:{CARRIED}:nocopy")]),
        ..Default::default()
    };
    submit(image, "carrier", as_root(image, host, None), cleanup)
}

/// A container that runs one of our own scripts on the overlay, and can read what a check has locked.
pub fn create_inspector(
    image: &Template,
    workspace: &Workspace,
    script: &str,
    arguments: Vec<String>,
    cleanup: &mut CleanupGuard,
) -> Result<String> {
    let host = HostConfig {
        binds: Some(vec![format!(
            "{}:{LAYERS}:ro,nocopy",
            workspace.overlay.name
        )]),
        cap_add: Some(vec!["DAC_OVERRIDE".to_owned()]),
        ..Default::default()
    };
    let command = ["-c", script, "proctor"]
        .map(str::to_owned)
        .into_iter()
        .chain(arguments);
    let body = as_root(image, host, Some(command.collect()));
    submit(image, "inspector", body, cleanup)
}

/// A container that runs one of our own scripts on cached volumes, and talks with it.
pub fn create_reader(
    image: &Template,
    volumes: &[Volume],
    script: &str,
    cleanup: &mut CleanupGuard,
) -> Result<String> {
    let host = HostConfig {
        binds: Some(volumes.iter().map(held).collect()),
        ..Default::default()
    };
    let body = ContainerCreateBody {
        open_stdin: Some(true),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        ..as_root(image, host, Some(vec!["-c".to_owned(), script.to_owned()]))
    };
    submit(image, "reader", body, cleanup)
}

pub fn create(
    image: &Template,
    plan: &Plan,
    workspace: &Workspace,
    cleanup: &mut CleanupGuard,
) -> Result<String> {
    let run = &workspace.run.mountpoint;
    let overlay = &workspace.overlay;
    let mut binds = vec![
        format!("{}:{LAYERS}:ro,nocopy", overlay.name),
        format!("{}/tree:{}", overlay.mountpoint, guest::WORKSPACE),
        format!("{run}/upper:/.proctor/upper:ro"),
        format!("{run}/tmp:/tmp"),
        format!("{run}/tmp:/var/tmp"),
        format!("{run}/home:{}", guest::HOME),
    ];
    let files = guest::etc_files(guest::HOME.as_ref());
    binds.extend(files.map(|(name, _)| format!("{run}/etc/{name}:/etc/{name}:ro")));
    // The engine lets a volume be deleted from under an overlay, unless a container mounts it too.
    binds.extend(workspace.lower.iter().map(|layer| held(&layer.volume)));
    if repository::is_wanted(plan) {
        let layer = workspace
            .lower
            .first()
            .filter(|_| workspace.has_snapshot_layer);
        binds.extend(layer.map(|layer| {
            format!(
                "{}/tree:{}/0:ro",
                layer.volume.mountpoint,
                repository::SOURCES
            )
        }));
        binds.push(format!("{run}/changes/tree:{}/1:ro", repository::SOURCES));
    }

    let quotas = Quotas::of(plan);
    let host = HostConfig {
        binds: Some(binds),
        memory: quotas.memory,
        memory_swap: quotas.memory,
        pids_limit: quotas.processes,
        cpu_quota: quotas.cpu,
        cpu_period: quotas.cpu.map(|_| CPU_PERIOD_US),
        shm_size: Some(1 << 30),
        ..Default::default()
    };

    let mut arguments = vec![
        "-c".to_owned(),
        supervisor::script(SUPERVISOR),
        "proctor".to_owned(),
        workspace.markers.join(" "),
    ];
    arguments.extend(quotas.arguments(plan));
    for argument in launcher::arguments(plan) {
        arguments.push(argument.into_string().map_err(|_| {
            Error::refused(
                BlockerCode::CommandNotStarted,
                format!(
                    "The name of the folder {} is not UTF-8, which an engine cannot be told.",
                    plan.check.cwd
                ),
                "Run the check from the root, and `cd` to the folder in its command.",
            )
        })?);
    }
    let body = ContainerCreateBody {
        cmd: Some(arguments),
        env: Some(environment(image, &plan.environment.variables)),
        user: Some(format!("{0}:{0}", guest::ID)),
        hostname: Some(guest::HOSTNAME.to_owned()),
        tty: Some(plan.terminal().is_some()),
        open_stdin: Some(true),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        ..locked_down(image, host)
    };
    submit(image, "check", body, cleanup)
}
