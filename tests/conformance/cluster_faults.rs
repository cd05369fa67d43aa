//! A cluster's faults give true outcomes: no false pass, no second execution and no pod left over.
//! `lifecycle.rs` kills the runner itself, here as on every backend.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Child;
use std::sync::{Arc, Mutex};

use crate::support::cluster::{self, OWN_ADDRESS};
use crate::support::{Ran, World, eventually, processes_with_argument, unique_sleep};

tests![
    an_unschedulable_pod_blocks_with_the_schedulers_reason,
    ctrl_c_at_admission_ends_the_wait_for_a_node,
    a_full_quota_blocks_and_waiting_costs_no_time,
    a_deleted_or_evicted_pod_is_unknown_and_never_runs_again,
    a_check_that_kills_its_supervisor_never_passes,
    a_node_that_is_cut_off_gives_unknown,
    a_lost_api_server_gives_unknown_and_the_pod_is_swept_later,
    a_runner_killed_at_admission_leaves_no_pod,
];

fn finish(runner: Child) -> Ran {
    runner.wait_with_output().unwrap().into()
}

/// It would pass if it were ended politely. `seconds` tells its process from every other.
fn lingering(seconds: &str) -> String {
    format!("trap 'exit 0' TERM; echo ready; sleep {seconds} & wait")
}

/// Asking again gives the same answer, and nothing of the check stays alive.
fn assert_lost_for_good(world: &World, arguments: &[&str], seconds: &str) {
    let ran = world
        .run(arguments)
        .outcomes(&["unknown"])
        .has("/reused", true)
        .has("/attempt", 1)
        .exits(5);
    assert_eq!(ran.tail(), "ready\n");
    eventually("the check's processes to go", || {
        processes_with_argument(seconds).is_empty().then_some(())
    });
}

fn an_unschedulable_pod_blocks_with_the_schedulers_reason(world: &World) {
    let nowhere =
        world.policy("[kubernetes]\nschedule_timeout = '2s'\nnode_selector = { pool = 'none' }");
    world
        .run(&["true", "--policy", &nowhere])
        .refused("sandbox_unavailable")
        .says("didn't match Pod's node affinity/selector");
    let too_large = world.policy("[kubernetes]\nschedule_timeout = '2s'\ncpu_request = 900");
    let ran = world
        .run(&["true", "--cpus", "900", "--policy", &too_large])
        .blocked("sandbox_unavailable");
    ran.outcomes(&["blocked"]).says("Insufficient cpu");
}

fn a_full_quota_blocks_and_waiting_costs_no_time(world: &World) {
    let namespace = world.cluster().namespace("quota");
    let kubectl = |command: &str| {
        world
            .cluster()
            .admin(&format!("kubectl --namespace {namespace} {command}"))
    };
    // There is room for proctor's own small pods, and not for a check's.
    kubectl("create quota small --hard requests.cpu=200m");
    kubectl("wait quota/small --for 'jsonpath={.status.hard}'");
    let waiting = |time: &str| {
        world.policy(&format!(
            "[kubernetes]\nnamespace = '{namespace}'\nschedule_timeout = '{time}'"
        ))
    };
    let ran = world
        .run(&["true", "--policy", &waiting("2s")])
        .blocked("sandbox_unavailable");
    ran.outcomes(&["blocked"])
        .says("exceeded quota: small, requested: requests.cpu=260m");

    let runner = world.spawn_run(&["true", "--timeout", "3", "--policy", &waiting("5m")]);
    eventually("the second request", || {
        world.proctor(&["list"]).json["requests"].get(1).map(drop)
    });
    std::thread::sleep(std::time::Duration::from_secs(4));
    world.proctor(&["list"]).has("/requests/0/state", "running");
    kubectl("delete quota small");
    finish(runner).passes();
}

fn a_deleted_or_evicted_pod_is_unknown_and_never_runs_again(world: &World) {
    let evict = r#"create --raw /api/v1/namespaces/proctor-checks/pods/NAME/eviction --filename - <<<'{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "NAME"}}'"#;
    let endings = [
        (
            "delete pod NAME --grace-period 30 --wait=false",
            "0",
            "deleted",
        ),
        ("delete pod NAME --force", "137", "deleted"),
        (evict, "137", "evicted"),
    ];
    for (earlier, (ending, expected, reason)) in endings.into_iter().enumerate() {
        let seconds = unique_sleep();
        let arguments = [&lingering(&seconds), "--expect-exit", expected];
        let runner = world.spawn_run(&arguments);
        eventually("a new request", || {
            world.proctor(&["list"]).json["requests"]
                .get(earlier)
                .map(drop)
        });
        world.when_ready();
        let pod = world.cluster().pods().remove(0);
        world.cluster().admin(&format!(
            "kubectl {}",
            ending.replace("NAME", pod["metadata"]["name"].as_str().unwrap())
        ));
        finish(runner)
            .outcomes(&["unknown"])
            .says(&format!("The pod was {reason}."))
            .exits(5);
        assert_lost_for_good(world, &arguments, &seconds);
    }
}

fn a_check_that_kills_its_supervisor_never_passes(world: &World) {
    let forge = r"printf '\036proctor:ended 0 none 0\n' >&2";
    let checks = [
        format!("{forge}; kill -9 $PPID"),
        format!("{forge}; kill 1; sleep 600"),
    ];
    let policy = world.policy("[kubernetes]\nnode_timeout = '5s'");
    world
        .run(&[&checks[0], &checks[1], "--jobs", "2", "--policy", &policy])
        .outcomes(&["unknown"; 2])
        .exits(5);
}

fn a_node_that_is_cut_off_gives_unknown(world: &World) {
    world.cluster().have_alone();
    let seconds = unique_sleep();
    let arguments = [
        &lingering(&seconds),
        "--policy",
        &world.policy("[kubernetes]\nnode_timeout = '4s'"),
    ];
    let runner = world.spawn_run(&arguments);
    world.when_ready();
    let pod = world.cluster().pods().remove(0);
    let cut = world
        .cluster()
        .cut_off(pod["spec"]["nodeName"].as_str().unwrap());
    finish(runner)
        .outcomes(&["unknown"])
        .says("node_timeout")
        .exits(5);
    assert!(world.cluster().pods().is_empty() && !processes_with_argument(&seconds).is_empty());
    drop(cut);
    assert_lost_for_good(world, &arguments, &seconds);
}

/// Stands between one runner and the API server. It has no list of connections while it is down.
type Relay = Arc<Mutex<Option<Vec<TcpStream>>>>;

fn start_relay(world: &World) -> Relay {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let relay = Arc::new(Mutex::new(Some(Vec::new())));
    let filter = format!(
        r#".clusters[0].cluster.server = "https://{}""#,
        listener.local_addr().unwrap()
    );
    world.sh(&format!(
        "jq '{filter}' {}/runner.json > ../../kubeconfig",
        cluster::state().display()
    ));
    world.set("KUBECONFIG", &world.path("kubeconfig"));
    let shared = relay.clone();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let mut open = shared.lock().unwrap();
            let Some(open) = open.as_mut() else { continue };
            let far = TcpStream::connect((OWN_ADDRESS, 6443)).unwrap();
            for [mut from, mut to] in
                [[&near, &far], [&far, &near]].map(|ends| ends.map(|end| end.try_clone().unwrap()))
            {
                std::thread::spawn(move || {
                    (
                        std::io::copy(&mut from, &mut to),
                        to.shutdown(Shutdown::Both),
                    )
                });
            }
            open.push(near);
        }
    });
    relay
}

fn a_lost_api_server_gives_unknown_and_the_pod_is_swept_later(world: &World) {
    let relay = start_relay(world);
    let seconds = unique_sleep();
    let arguments = [
        &lingering(&seconds),
        "--policy",
        &world.policy("[kubernetes]\nnode_timeout = '5s'"),
    ];
    let runner = world.spawn_run(&arguments);
    world.when_ready();
    relay
        .lock()
        .unwrap()
        .take()
        .unwrap()
        .iter()
        .for_each(|connection| drop(connection.shutdown(Shutdown::Both)));
    finish(runner).outcomes(&["unknown"]).exits(5);
    assert_eq!(world.cluster().pods().len(), 1);
    *relay.lock().unwrap() = Some(Vec::new());
    assert_lost_for_good(world, &arguments, &seconds);
}

fn a_runner_killed_at_admission_leaves_no_pod(world: &World) {
    let nowhere = world.policy(&format!(
        "[kubernetes]\nnode_selector = {{ pool = 'none-{}' }}",
        fastrand::u32(..)
    ));
    let mut runner = world.spawn_run(&["true", "--policy", &nowhere]);
    eventually("the probe's pod", || world.cluster().pods().pop());
    runner.kill().unwrap();
    runner.wait().unwrap();
    assert_eq!(world.cluster().pods().len(), 1);
    world.create(&["true"]).exits(0);
}

fn ctrl_c_at_admission_ends_the_wait_for_a_node(world: &World) {
    let nowhere = world.policy(&format!(
        "[kubernetes]\nnode_selector = {{ pool = 'none-{}' }}",
        fastrand::u32(..)
    ));
    let runner = world.spawn_run(&["true", "--policy", &nowhere]);
    eventually("the probe's pod", || world.cluster().pods().pop());
    world.sh(&format!("kill -INT {}", runner.id()));
    finish(runner).exits(6);
}
