//! An image gives a check its files and its ordinary variables. Nothing else in it changes what runs, or on what.

use super::{derive_image, load_onto_nodes, run_in};
use crate::support::{Target, World};

tests![
    no_volume_hides_a_captured_file,
    a_volume_elsewhere_is_read_only_and_keeps_the_images_files,
    a_link_that_would_mount_scratch_over_captured_files_blocks,
    an_images_shell_settings_cannot_make_a_failure_pass,
    an_images_user_folder_command_and_signal_are_ignored,
];

fn no_volume_hides_a_captured_file(world: &World) {
    world.sh(
        "mkdir tests lib 'odd one' && for folder in tests lib 'odd one'; do echo 'exit 1' > \"$folder/t.sh\"; done",
    );
    let edit = "mkdir -p workspace/tests && echo 'exit 0' > workspace/tests/t.sh && touch workspace/stray && ln -s /workspace app";
    let volumes = r#"VOLUME ["/workspace/tests", "/app/lib", "//workspace/./src/../odd one/", "/workspace/node_modules"]"#;
    let image = derive_image(world, edit, &[volumes]);
    let listing = "find . -type f | sort | xargs echo; ls -d */ | xargs echo";
    let ran = run_in(
        world,
        &image,
        &[listing, "for t in tests/*.sh; do sh $t || exit; done"],
    );
    let ran = ran.outcomes(&["succeeded", "failed"]);
    assert_eq!(
        ran.tail(),
        "./lib/t.sh ./odd one/t.sh ./src/a.txt ./tests/t.sh ./top.txt\nlib/ odd one/ src/ tests/\n"
    );
    run_in(world, &image, &["rm -r tests", "--workspace", "overlay"]).finds("source_modified");
}

fn a_volume_elsewhere_is_read_only_and_keeps_the_images_files(world: &World) {
    let edit =
        "mkdir -p data/inner home && chmod 777 data data/inner && echo kept > data/inner/file";
    let image = derive_image(
        world,
        edit,
        &[
            r#"VOLUME ["/data", "/data/inner", "/home", "/tmp/cache"]"#,
            "ENV ENV=too",
        ],
    );
    let script = "! touch /data/new 2>/dev/null && ! touch /data/inner/new 2>/dev/null && touch ~/new && mkdir /tmp/cache && echo $(cat /data/inner/file) $ENV";
    assert_eq!(
        run_in(world, &image, &[script]).passes().tail(),
        "kept too\n"
    );
}

fn a_link_that_would_mount_scratch_over_captured_files_blocks(world: &World) {
    let image = derive_image(
        world,
        "mkdir var && ln -s /workspace/src var/tmp",
        &["ENV PATH=/bin"],
    );
    let ran = run_in(world, &image, &["! grep -r one src"]).outcomes(&["blocked"]);
    // In a pod, the snapshot cannot even be unpacked.
    if !world.is_on_cluster() {
        ran.blocked("image_unavailable")
            .says("mounted over the workspace");
    }
}

fn an_images_shell_settings_cannot_make_a_failure_pass(world: &World) {
    world.sh(r"printf '#!/bin/bash\nfalse\n' > test.sh && chmod +x test.sh");
    let edit =
        "take bash && echo 'exit 0' > leave && mkdir -p decoy/src && echo two > decoy/src/a.txt";
    let variables = [
        "ENV BASH_ENV=/leave",
        "ENV ENV=/leave",
        "ENV SHELLOPTS=noexec",
        "ENV CDPATH=/decoy",
        r#"ENV BASH_FUNC_false%%="() { :; }""#,
        "ENV KEPT=yes",
    ];
    let checks = [
        "env | grep -E '^(BASH_ENV|ENV|SHELLOPTS|CDPATH|KEPT)'",
        "false; exit",
        "./test.sh",
        "cd src && grep two a.txt",
    ];
    for shell in ["busybox", "bash"] {
        // A cluster remembers what a name led to.
        let image = derive_image(
            world,
            &format!("{edit} && ln -sf {shell} bin/sh"),
            &variables,
        );
        let name = format!("{image}:{shell}");
        world.sh(&format!("docker tag {image} {name}"));
        load_onto_nodes(world, &name);
        let ran =
            run_in(world, &name, &checks).outcomes(&["succeeded", "failed", "failed", "failed"]);
        assert_eq!(ran.tail(), "KEPT=yes\n");
    }
}

fn an_images_user_folder_command_and_signal_are_ignored(world: &World) {
    let changes = [
        "USER 4242",
        "WORKDIR /workspace/made",
        r#"ENTRYPOINT ["true"]"#,
        r#"CMD ["true"]"#,
    ];
    let parent = derive_image(world, ":", &changes);
    // `docker import` cannot set these.
    let flags =
        "--stop-signal SIGCONT --health-cmd 'touch /workspace/health' --health-interval 100ms";
    let commit = if world.target == Target::Podman {
        "podman --url $DOCKER_HOST commit --format docker"
    } else {
        "docker commit"
    };
    world.sh(&format!(
        "from=$(docker create {flags} {parent}) && {commit} $from {parent}:more && docker rm $from"
    ));
    let image = format!("{parent}:more");
    load_onto_nodes(world, &image);
    let ran = run_in(
        world,
        &image,
        &[
            "sleep 0.5; echo $(id -u) $PWD $(ls); exit 3",
            "sleep 600 :: :: :: 1s",
        ],
    );
    world.sh(&format!("docker rmi {image}"));
    assert_eq!(
        ran.outcomes(&["failed", "timed_out"]).tail(),
        "61000 /workspace src top.txt\n"
    );
}
