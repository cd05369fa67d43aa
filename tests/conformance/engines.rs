//! Images, and the ways in which an engine misleads.

use super::workspace;
use crate::support::{Ran, Target, World, eventually, is_root};

tests![
    each_edit_reaches_the_sandbox_by_the_other_route,
    no_captured_file_can_be_changed_by_the_other_route,
    a_volume_is_filled_in_place_unless_an_upload_is_asked_for,
    an_images_entrypoint_is_ignored_and_its_path_is_kept,
    a_pipeline_is_blocked_where_no_shell_has_pipefail,
    an_image_without_a_shell_is_blocked,
    a_moved_tag_blocks,
    a_missing_image_refuses,
    a_container_ended_from_outside_is_unknown,
    a_deleted_base_volume_is_made_again,
    the_strict_policy_enforces_every_limit,
    a_docker_context_chooses_the_engine,
    an_engines_image_can_be_imported_and_run_natively,
    doctor_tries_each_backend,
];

fn run_in(world: &World, image: &str, checks: &[&str]) -> Ran {
    world.proctor(&[&["run", "--image", image], checks].concat())
}

fn an_images_entrypoint_is_ignored_and_its_path_is_kept(world: &World) {
    let image = world.derive_image(":", r#"ENTRYPOINT ["true"]"#);
    run_in(world, &image, &["false"]).outcomes(&["failed"]);
    let image = world.derive_image(
        "mkdir -p tools && echo 'echo found' > tools/tool && chmod +x tools/tool",
        "ENV PATH=/tools:/bin",
    );
    assert_eq!(run_in(world, &image, &["tool"]).passes().tail(), "found\n");
}

fn a_pipeline_is_blocked_where_no_shell_has_pipefail(world: &World) {
    let use_dash = "rm bin/sh && cp /bin/dash bin/sh && ldd /bin/dash | grep -o '/[^ ]*' | xargs cp --parents -t .";
    let ran = run_in(
        world,
        &world.derive_image(use_dash, "ENV PATH=/bin"),
        &["false | tail -1", "false || echo 'a|b'"],
    );
    // dash gained pipefail in 0.5.13.
    let has_pipefail =
        world.sh("dash -c 'set -o pipefail' 2>/dev/null && echo yes || echo no") == "yes";
    if has_pipefail {
        ran.outcomes(&["failed", "succeeded"])
    } else {
        ran.outcomes(&["blocked", "succeeded"])
            .says("pipefail")
            .exits(3)
    };
}

fn an_image_without_a_shell_is_blocked(world: &World) {
    run_in(
        world,
        &world.derive_image("rm bin/sh", "ENV PATH=/bin"),
        &["true"],
    )
    .blocked("image_unavailable")
    .says("/bin/sh");
}

fn a_moved_tag_blocks(world: &World) {
    let image = world.derive_image(":", "ENV PATH=/bin");
    let id = world
        .proctor(&[
            "request",
            "create",
            "--snapshot",
            &world.capture(),
            "--image",
            &image,
            "true",
        ])
        .exits(0)
        .id();
    world.derive_image("touch moved", "ENV PATH=/bin");
    world
        .proctor(&["request", "run", &id])
        .blocked("environment_mismatch")
        .outcomes(&["blocked"])
        .says("image.digest: was sha256:");
}

fn a_missing_image_refuses(world: &World) {
    run_in(world, "proctor/never-built", &["true"])
        .refused("image_unavailable")
        .says("images/build");
    run_in(world, "../containers/json?", &["true"]).invalid("invalid_usage");
}

fn a_container_ended_from_outside_is_unknown(world: &World) {
    for (attempt, (ending, expected)) in [("rm --force", "0"), ("kill", "137"), ("stop -t 1", "0")]
        .into_iter()
        .enumerate()
    {
        let runner = world.spawn_run(&[
            "trap 'exit 0' TERM; echo ready; sleep 600 & wait",
            "--again",
            "--expect-exit",
            expected,
        ]);
        crate::support::eventually("a new request", || {
            world.proctor(&["list"]).json["requests"]
                .get(attempt)
                .map(drop)
        });
        world.when_ready();
        let container = world
            .on_engine("container")
            .into_iter()
            .find(|name| name.starts_with("proctor-check-"))
            .unwrap();
        // The runner may remove the container before this command has finished with it.
        world.sh(&format!("docker {ending} {container} || true"));
        Ran::from(runner.wait_with_output().unwrap())
            .outcomes(&["unknown"])
            .exits(5);
    }
}

fn a_deleted_base_volume_is_made_again(world: &World) {
    world.sh("mkdir many && cd many && touch $(seq 100)");
    let count = ["ls many | wc -l", "--again"];
    world.run(&count).passes();
    let base = world.on_engine("volume").pop().unwrap();
    world.sh(&format!("docker volume rm {base}"));
    assert_eq!(world.run(&count).passes().tail().trim(), "100");

    // One that was emptied behind the engine's back is noticed from inside.
    let base = world.on_engine("volume").pop().unwrap();
    world.sh(&format!(
        "docker run --rm --network none -v {base}:/v proctor/test sh -c 'rm -r /v/*'"
    ));
    world
        .run(&count)
        .blocked("sandbox_unavailable")
        .says("whole snapshot");
    assert_eq!(world.run(&count).passes().tail().trim(), "100");
}

fn the_strict_policy_enforces_every_limit(world: &World) {
    let ran = world
        .run(&["true", "--policy", "strict"])
        .passes()
        .has("/policy/name", "strict");
    ran.has("/environment/enforced/memory", 4u64 << 30)
        .has("/environment/enforced/cpus", 2.0)
        .has("/environment/enforced/processes", 1024);
}

fn a_docker_context_chooses_the_engine(world: &World) {
    let address = world.target.engine().unwrap();
    world.unset("DOCKER_HOST");
    world.sh(&format!("docker context create real --docker host={address} && docker context create dead --docker host=unix://$HOME/dead.sock"));
    world.sh("docker context use dead");
    world
        .run(&["true"])
        .refused("sandbox_unavailable")
        .says("dead.sock");
    world.set("DOCKER_CONTEXT", "real");
    world.run(&["true"]).passes();
}

fn an_engines_image_can_be_imported_and_run_natively(world: &World) {
    let on_engine = world.run(&["sha256sum /bin/busybox"]).passes();
    world
        .proctor(&["image", "import", "--from-engine", "proctor/test"])
        .has("/digest", on_engine.text("/environment/image_digest"))
        .exits(0);
    let native = world
        .run(&["sha256sum /bin/busybox", "--backend", "native"])
        .passes()
        .has("/environment/backend", "native");
    assert_eq!(native.tail(), on_engine.tail());
}

fn doctor_tries_each_backend(world: &World) {
    let ran = world
        .proctor(&["doctor", "--image", "proctor/test"])
        .has("/backends/0/usable", true)
        .has("/backends/1/usable", true);
    ran.has("/backends/1/enforced/memory", 256 << 20).exits(0);
    world
        .plain(&["doctor", "--image", "proctor/never-built"])
        .says("cannot run checks")
        .says("images/build");
}

fn take_the_other_route(world: &World) {
    world.set(
        "PROCTOR_ENGINE_UPLOAD",
        if world.target == Target::Podman {
            ""
        } else {
            "1"
        },
    );
}

fn each_edit_reaches_the_sandbox_by_the_other_route(world: &World) {
    take_the_other_route(world);
    workspace::each_edit_of_a_large_tree_reaches_the_sandbox(world);
}

fn no_captured_file_can_be_changed_by_the_other_route(world: &World) {
    take_the_other_route(world);
    workspace::no_captured_file_can_be_changed_replaced_or_removed(world);
}

fn a_volume_is_filled_in_place_unless_an_upload_is_asked_for(world: &World) {
    for (upload, carriers) in [("", usize::from(!is_root())), ("1", 1)] {
        world.set("PROCTOR_ENGINE_UPLOAD", upload);
        let runner = world.spawn_run(&["sleep 60"]);
        let containers = eventually("the check's container", || {
            Some(world.on_engine("container"))
                .filter(|names| names.iter().any(|name| name.contains("check")))
        });
        world.sh(&format!("kill {}", runner.id()));
        Ran::from(runner.wait_with_output().unwrap()).outcomes(&["cancelled"]);
        assert_eq!(
            containers
                .iter()
                .filter(|name| name.contains("carrier"))
                .count(),
            carriers
        );
    }
}
