//! Checks on Kubernetes, in the cluster that `tests/test-cluster` starts.

use std::collections::BTreeMap;
use std::fs;
use std::time::Instant;

use serde_json::{Value, json};

use crate::bench::{Bench, IMAGE, PROCTOR, append_line, median, yes_or_no};

const CLUSTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/test-cluster");
const ROUNDS: usize = 11;
const CHECKS: usize = 100;

pub const CASES: &[crate::Case] = &[("pod", one_check), ("cluster", many_checks)];

fn proctor<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    [
        &[
            CLUSTER,
            "run",
            PROCTOR,
            "run",
            "--again",
            "--backend",
            "kubernetes",
            "--image",
            IMAGE,
        ],
        arguments,
    ]
    .concat()
}

/// From its creation to its final phase. It is timed inside one shell, and by curl, so that neither kubectl's
/// start nor the pod's deletion counts against the peer.
fn bare_pod(bench: &Bench, name: &str) -> f64 {
    let security = json!({
        "runAsNonRoot": true, "runAsUser": 61000, "allowPrivilegeEscalation": false,
        "capabilities": { "drop": ["ALL"] }, "seccompProfile": { "type": "RuntimeDefault" },
    });
    let container = json!({ "name": "bare", "image": IMAGE, "imagePullPolicy": "Never", "command": ["true"], "securityContext": security });
    let spec = json!({ "restartPolicy": "Never", "automountServiceAccountToken": false, "containers": [container] });
    let pod =
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name }, "spec": spec });
    let script = format!(
        r#"pods=$CLUSTER_API/api/v1/namespaces/proctor-checks/pods
        call() {{ curl --silent --fail --config "$CLUSTER/curlrc" "$@"; }}
        exec 3< <(exec curl --silent --no-buffer --config "$CLUSTER/curlrc" "$pods?watch=1&timeoutSeconds=60&fieldSelector=metadata.name={name},status.phase=Succeeded")
        began=$(date +%s%N)
        call --json '{pod}' "$pods" >/dev/null
        read -r _ <&3
        echo $(($(date +%s%N) - began)) > ../nanoseconds
        call --request DELETE "$pods/{name}" >/dev/null
        kill $!"#
    );
    bench.time(&[CLUSTER, "admin", "bash", "-ec", &script]);
    fs::read_to_string(bench.folder.path().join("nanoseconds"))
        .unwrap()
        .trim()
        .parse::<f64>()
        .unwrap()
        / 1e6
}

fn one_check(bench: &Bench) -> bool {
    bench.time(&[CLUSTER, "up"]);
    let edited = bench.small_repository();
    let first = bench.time(&proctor(&["true"]));
    let (mut ours, mut theirs): (Vec<_>, Vec<_>) = (0..ROUNDS)
        .map(|round| {
            append_line(&edited, round);
            (
                bench.time(&proctor(&["true"])),
                bare_pod(bench, &format!("bare-{}", fastrand::u32(..))),
            )
        })
        .unzip();
    let ours = median(&mut ours);
    let theirs = median(&mut theirs);
    let ratio = ours / theirs;
    let target = 2.0;
    println!(
        "| 1,000 files, Kubernetes | {ours:.1} ms | {theirs:.1} ms | {ratio:.2} times | {target} | {} |",
        yes_or_no(ratio <= target)
    );
    println!(
        "| The same, with the image's probe and the canary | {first:.1} ms | {theirs:.1} ms | {:.2} times | | |",
        first / theirs
    );
    ratio <= target
}

fn many_checks(bench: &Bench) -> bool {
    bench.time(&[CLUSTER, "up"]);
    bench.small_repository();
    fs::write(
        bench.folder.path().join("many.toml"),
        format!("[limits]\nchecks = {CHECKS}"),
    )
    .unwrap();
    let jobs = CHECKS.to_string();
    let checks = (1..=CHECKS)
        .map(|number| format!("echo {number}"))
        .collect::<Vec<_>>();
    let options = ["--json", "--policy", "../many.toml", "--jobs", &jobs];
    let run = proctor(
        &options
            .into_iter()
            .chain(checks.iter().map(String::as_str))
            .collect::<Vec<_>>(),
    );
    let started = Instant::now();
    bench.time(
        &[
            &["sh", "-c", r#""$@" > ../result.json; true"#, "sh"],
            &run[..],
        ]
        .concat(),
    );
    let seconds = started.elapsed().as_secs_f64();
    bench.sh(&format!(
        "cd .. && {PROCTOR} receipt export $(jq -r .id result.json) --out bundle && jq -r .payload bundle/receipt.json | base64 -d > statement.json"
    ));
    let read = |name: &str| {
        serde_json::from_slice::<Value>(&fs::read(bench.folder.path().join(name)).unwrap()).unwrap()
    };
    let result = read("result.json");
    let statement = read("statement.json");
    let mut nodes = BTreeMap::new();
    for at in 0..CHECKS {
        let check = &result["checks"][at];
        if check["outcome"] == "succeeded" && check["output"]["tail"] == format!("{}\n", at + 1) {
            *nodes
                .entry(
                    statement["predicate"]["checks"][at]["enforced"]["pod"]["node"]
                        .as_str()
                        .unwrap(),
                )
                .or_insert(0) += 1;
        }
    }
    let lost = CHECKS - nodes.values().sum::<usize>();
    let spread = nodes.values().map(usize::to_string).collect::<Vec<_>>();
    let met = lost == 0 && nodes.len() == 2;
    println!(
        "| {CHECKS} checks at once, Kubernetes | {seconds:.1} s | | {} by node, {lost} lost | both nodes, none lost | {} |",
        spread.join(" and "),
        yes_or_no(met)
    );
    met
}
