//! What is particular to pods: their spec, their images, and the proof that they have no network.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Ran, World, cluster};

tests![
    a_pod_is_bare_bounded_and_placed_by_the_policy,
    the_receipt_names_the_node_and_the_image_that_ran,
    a_cluster_that_ignores_network_policy_blocks_unless_excused,
    a_policy_that_leaves_checks_open_blocks,
    an_image_that_is_missing_or_unfit_is_refused,
    a_moved_tag_never_runs,
    a_snapshot_that_arrives_in_part_is_never_tested,
    an_image_with_gnu_tools_and_perl_works_too,
    a_huge_output_is_skipped_without_being_fetched,
    doctor_tries_a_cluster,
    bad_settings_are_refused_with_their_cause,
];

fn signed_predicate(world: &World, ran: &Ran) -> Value {
    world
        .proctor(&["receipt", "export", &ran.id(), "--out", "../bundle"])
        .exits(0);
    serde_json::from_str(
        &world.sh("jq -r .payload ../bundle/receipt.json | base64 -d | jq .predicate"),
    )
    .unwrap()
}

fn run_in(world: &World, image: &str, arguments: &[&str]) -> Ran {
    world.proctor(
        &[
            &["run", "--backend", "kubernetes", "--image", image],
            arguments,
        ]
        .concat(),
    )
}

fn a_pod_is_bare_bounded_and_placed_by_the_policy(world: &World) {
    let class = format!("class-{}", fastrand::u32(..));
    let manifest = json!({ "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": { "name": class }, "handler": "runc" });
    world
        .cluster()
        .admin(&format!("kubectl create --filename - <<<'{manifest}'"));
    let policy = world.policy(&format!(
        "[kubernetes]\nnode_selector = {{ 'kubernetes.io/hostname' = 'n2' }}\nruntime_class = '{class}'
        tolerations = [{{ key = 'checks', operator = 'Exists', effect = 'NoExecute', tolerationSeconds = 5 }}]"
    ));
    let check = "test ! -e /var/run/secrets && ! env | grep KUBERNETES && echo ready; sleep 600";
    let runner = world.spawn_run(&[
        check,
        "--policy",
        &policy,
        "--memory",
        "128MiB",
        "--timeout",
        "100",
        "--env",
        "WORD=unseen",
    ]);
    let id = world.when_ready();
    let pod = world.cluster().pods().remove(0);
    world.proctor(&["request", "cancel", &id]).exits(0);
    Ran::from(runner.wait_with_output().unwrap())
        .outcomes(&["cancelled"])
        .has("/environment/runtime", &*class);

    let spec = &pod["spec"];
    assert_eq!(
        [
            &spec["nodeName"],
            &spec["restartPolicy"],
            &spec["runtimeClassName"]
        ],
        ["n2", "Never", &class]
    );
    assert_eq!(
        (
            &spec["tolerations"][0]["key"],
            &pod["metadata"]["ownerReferences"]
        ),
        (&json!("checks"), &Value::Null)
    );
    // The check's time, five minutes to start, and ten each way for its files.
    assert_eq!(spec["activeDeadlineSeconds"], 100 + 25 * 60);
    let expected = json!({ "requests": { "cpu": "250m", "memory": "134217728" }, "limits": { "cpu": "2", "memory": "134217728" } });
    assert_eq!(spec["containers"][1]["resources"], expected);
    assert!(
        !pod.to_string().contains("unseen") && !pod.to_string().contains("sleep 600"),
        "{pod}"
    );
}

fn the_receipt_names_the_node_and_the_image_that_ran(world: &World) {
    let ran = world.run(&["ip -o -4 address show eth0"]).passes();
    let enforced = &signed_predicate(world, &ran)["checks"][0]["enforced"];
    // Each node gives its pods addresses of its own.
    let node = if ran.tail().contains(" 10.244.1.") {
        "n1"
    } else {
        "n2"
    };
    let images =
        format!("ctr --address ~/{node}/containerd.sock --namespace k8s.io images list --quiet");
    assert_eq!(
        [&enforced["pod"]["node"], &enforced["pod"]["image_digest"]],
        [node, ran.text("/environment/image_digest")]
    );
    assert!(
        world
            .cluster()
            .admin(&images)
            .lines()
            .any(|image| enforced["pod"]["image_digest"] == image)
    );
    assert_eq!(
        (&enforced["no_network"], &enforced["not_enforced"]),
        (&json!(true), &json!(["processes"]))
    );
}

fn a_cluster_that_ignores_network_policy_blocks_unless_excused(world: &World) {
    world.add_probe();
    let listener = world.listener();
    listener.set_nonblocking(true).unwrap();
    let connect = format!("./probe connect {}", listener.local_addr().unwrap());
    let namespace = world.cluster().namespace("unenforced");
    let settings = format!("[kubernetes]\nnamespace = '{namespace}'");
    let ran = world.run(&[
        &connect,
        "true",
        "true",
        "--jobs",
        "3",
        "--policy",
        &world.policy(&settings),
    ]);
    ran.blocked("environment_mismatch")
        .outcomes(&["blocked"; 3])
        .says("does not enforce NetworkPolicy")
        .says("allow_unenforced_network");
    assert!(listener.accept().is_err());
    // The three checks shared one canary.
    let scheduled = format!(
        "kubectl get events --namespace {namespace} --field-selector reason=Scheduled --output name"
    );
    assert!(
        world
            .cluster()
            .admin(&scheduled)
            .matches("proctor-canary-")
            .count()
            <= 3
    );

    let excusing = world.policy(&format!("{settings}\nallow_unenforced_network = true"));
    let receipt = signed_predicate(
        world,
        &world.run(&[&connect, "--policy", &excusing]).passes(),
    );
    assert_eq!(receipt["checks"][0]["enforced"]["no_network"], false);
    assert_eq!(
        receipt["environment"]["admitted"]["network"],
        "none-where-enforced"
    );
}

fn a_policy_that_leaves_checks_open_blocks(world: &World) {
    let namespace = world.cluster().namespace("open");
    let policy = world.policy(&format!("[kubernetes]\nnamespace = '{namespace}'"));
    let blocked_after = |change: &str| {
        world
            .cluster()
            .admin(&format!("kubectl --namespace {namespace} {change}"));
        world
            .run(&["true", "--policy", &policy])
            .blocked("environment_mismatch")
    };
    // With no control, a canary that reaches nothing proves nothing.
    blocked_after("delete networkpolicy canary").says("nothing can be proved");
    blocked_after(
        r#"patch networkpolicy deny-all --type merge --patch '{"spec": {"egress": [{}]}}'"#,
    )
    .says("the NetworkPolicy deny-all allows checks some egress");
    blocked_after("delete networkpolicy --all").says("no NetworkPolicy denies");
}

fn an_image_that_is_missing_or_unfit_is_refused(world: &World) {
    run_in(world, "proctor/never-built", &["true"])
        .refused("image_unavailable")
        .says("ErrImageNeverPull");
    run_in(world, "../pods?", &["true"]).invalid("invalid_usage");
    run_in(
        world,
        &world.derive_image("rm bin/sh", "ENV PATH=/bin"),
        &["true"],
    )
    .refused("image_unavailable")
    .says("has no /bin/sh");
}

fn a_moved_tag_never_runs(world: &World) {
    let image = world.derive_image(
        "mkdir -p tools && echo 'echo found' > tools/tool && chmod +x tools/tool",
        "ENV PATH=/tools:/bin",
    );
    let arguments = [
        "tool",
        "--policy",
        &world.policy("[kubernetes]\ncanary_image = 'proctor/test'"),
    ];
    assert_eq!(run_in(world, &image, &arguments).passes().tail(), "found\n");
    world.derive_image("touch moved", "ENV PATH=/tools:/bin");
    let again = [&arguments[..], &["--again"]].concat();
    run_in(world, &image, &again)
        .blocked("environment_mismatch")
        .says("image.digest: was sha256:");
    run_in(world, &image, &again).passes();
}

/// The image's shell then runs the programs on its `PATH`, and not busybox's own.
const USE_DASH: &str = r"take() { for program; do rm -f bin/$program; cp $(which $program) bin/; ldd bin/$program | grep -o '/[^ ]*' | xargs cp --parents -t .; done; }
    take dash && ln -sf dash bin/sh";

fn a_snapshot_that_arrives_in_part_is_never_tested(world: &World) {
    let lossy_tar = r#"rm bin/tar && printf '#!/bin/sh\nbusybox tar "$@" && : > tree/top.txt\n' > bin/tar && chmod +x bin/tar"#;
    let image = world.derive_image(&format!("{USE_DASH}; {lossy_tar}"), "ENV PATH=/bin");
    let ran = run_in(
        world,
        &image,
        &[
            "true",
            "--policy",
            &world.policy("[kubernetes]\ncanary_image = 'proctor/test'"),
        ],
    );
    ran.blocked("sandbox_unavailable")
        .says("whole snapshot: top.txt");
}

fn an_image_with_gnu_tools_and_perl_works_too(world: &World) {
    let tools = "take cat chmod find mkdir perl readlink stat tar xargs; cp -r --parents /usr/lib/*/perl-base .";
    let image = world.derive_image(&format!("{USE_DASH}; {tools}"), "ENV PATH=/bin");
    world.sh("ln -s top.txt link && echo node_modules > .gitignore && mkdir node_modules && touch node_modules/x && echo {} > package.json");
    world.commit();
    let script = "! (echo x > top.txt) && chmod +x node_modules/x && mkdir out && echo kept > out/-a && chmod 0 out/-a out";
    let ran = run_in(world, &image, &[script, "--output", "out"])
        .passes()
        .has("/checks/0/artifacts/0/bytes", 5);
    ran.writes(&["modified node_modules", "added out *"]);
    let script = "ln -sf top.txt link && echo uno > src/a.txt && touch -r top.txt src/a.txt";
    run_in(world, &image, &[script, "--workspace", "overlay"])
        .writes(&["modified src/a.txt"])
        .exits(7);
}

fn a_huge_output_is_skipped_without_being_fetched(world: &World) {
    let ran = world
        .run(&[
            "mkdir out && truncate -s 1000G out/huge && echo ok > out/small",
            "--output",
            "out",
        ])
        .passes();
    ran.says("out/huge (past `limits.artifacts`)").has(
        "/checks/0/artifacts/0/sha256",
        &world.sh("echo ok | sha256sum")[..64],
    );
}

fn doctor_tries_a_cluster(world: &World) {
    // doctor forgets what the other tests share.
    std::fs::remove_file(world.store.join("clusters")).unwrap();
    let doctor = [
        "doctor",
        "--backend",
        "kubernetes",
        "--image",
        "proctor/test",
    ];
    let ran = world
        .proctor(&doctor)
        .has("/backends/0/enforced/no_network", true)
        .has("/backends/0/enforced/memory", 256 << 20);
    ran.says("podPidsLimit").exits(0);
    let elsewhere = world.policy("[kubernetes]\nnamespace = 'default'");
    world
        .plain(&[&doctor[..], &["--policy", &elsewhere]].concat())
        .says("cannot run checks")
        .says("cannot create resource")
        .exits(3);
}

fn bad_settings_are_refused_with_their_cause(world: &World) {
    let under = |text: &str| world.run(&["true", "--policy", &world.policy(text)]);
    under("[kubernetes]\nnamespace = '../secrets'")
        .invalid("invalid_policy")
        .says("not a namespace");
    under("[kubernetes]\ntolerations = [{ kee = 'x' }]")
        .invalid("invalid_policy")
        .says("kee");
    under("[kubernetes]\nruntime_class = 'absent'")
        .refused("sandbox_unavailable")
        .says(r#"RuntimeClass \"absent\" not found"#);
    under("[admission]\nruntime = 'runsc'")
        .refused("policy_denied")
        .says("runtime_class");

    let id = world.create(&["true"]).id();
    let edit = |filter: &str| {
        world.sh(&format!(
            "jq '{filter}' {}/runner.json > ../../kubeconfig",
            cluster::state().display()
        ))
    };
    world.set("KUBECONFIG", &world.path("kubeconfig"));
    world
        .run(&["true"])
        .refused("sandbox_unavailable")
        .says("KUBECONFIG names no file");
    world.write(
        "../../kubeconfig",
        "users: [{name: a, user: {token: not-for-show}",
    );
    world
        .run(&["true"])
        .refused("sandbox_unavailable")
        .never_says("not-for-show");
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    edit(&format!(
        r#".clusters[0].cluster.server = "https://{closed}""#
    ));
    world
        .run(&["true"])
        .refused("sandbox_unavailable")
        .says("did not answer");
    edit(&format!(
        r#".contexts[0].context.namespace = "{}""#,
        world.cluster().namespace("other")
    ));
    world
        .proctor(&["request", "run", &id])
        .blocked("environment_mismatch")
        .says("cluster.namespace: was proctor-checks");
}
