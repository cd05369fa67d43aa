//! Archives as skopeo and Docker write them.

use super::TAKE;
use crate::support::{Ran, Target, World};

tests![
    the_named_image_of_several_is_imported,
    zstd_layers_are_read,
    an_imported_images_shell_settings_are_ignored
];

/// Writes `../NAME.tar`, as `docker save` does, with the test image's files and a file `/name`.
fn save(world: &World, name: &str, edit: &str, change: &str) {
    let script = format!(
        r#"export DOCKER_HOST={}; {TAKE}; rm -rf ../root; mkdir ../root; cd ../root
        from=$(docker create proctor/test true); docker export $from | tar -x; docker rm $from
        echo {name} > name; echo $RANDOM$RANDOM > unique; {edit}
        id=$(tar -c . | docker import --change '{change}' -); docker save $id > ../{name}.tar; docker rmi $id"#,
        Target::Docker.engine().unwrap()
    );
    world.sh(&script);
}

fn import(world: &World, archive: &str, name: &str) -> Ran {
    world.proctor(&["image", "import", archive, "--name", name])
}

fn run_natively(world: &World, image: &str, check: &str) -> Ran {
    world.proctor(&["run", "--backend", "native", "--image", image, check])
}

fn the_named_image_of_several_is_imported(world: &World) {
    for name in ["v1", "v2"] {
        save(world, name, ":", "ENV PATH=/bin");
        world.sh(&format!(
            "cd .. && skopeo --insecure-policy copy -q docker-archive:{name}.tar oci:layout:{name}"
        ));
    }
    world.sh("tar -C ../layout -cf ../both.tar .");
    for (name, expected) in [("v2", "v2\n"), ("v1", "v1\n"), ("shop:v2", "v2\n")] {
        import(world, "../both.tar", name)
            .has("/reference", name)
            .exits(0);
        assert_eq!(
            run_natively(world, name, "cat /name").passes().tail(),
            expected
        );
    }
    import(world, "../both.tar", "v3")
        .invalid("invalid_image")
        .says("(v1, v2)");
    world
        .proctor(&["image", "import", "../both.tar"])
        .invalid("invalid_image")
        .says("--name");
}

fn zstd_layers_are_read(world: &World) {
    save(world, "plain", ":", "ENV PATH=/bin");
    let plain = import(world, "../plain.tar", "plain").exits(0);
    for format in ["zstd", "zstd:chunked"] {
        world.sh(&format!(
            "cd .. && rm -rf layout && skopeo --insecure-policy copy -q --dest-compress-format {format} docker-archive:plain.tar oci:layout:packed
             grep -rq 'tar+zstd' layout && tar -C layout -c . | zstd -qf -o packed.tar.zst"
        ));
        import(world, "../packed.tar.zst", "packed")
            .has("/tree", plain.text("/tree"))
            .exits(0);
    }
    assert_eq!(
        run_natively(world, "packed", "cat /name").passes().tail(),
        "plain\n"
    );
    world.sh("truncate -s -100 ../packed.tar.zst");
    import(world, "../packed.tar.zst", "cut").invalid("invalid_image");
}

fn an_imported_images_shell_settings_are_ignored(world: &World) {
    save(
        world,
        "shell",
        "take bash; echo 'exit 0' > leave",
        "ENV BASH_ENV=/leave SHELLOPTS=noexec KEPT=yes",
    );
    import(world, "../shell.tar", "shell").exits(0);
    assert_eq!(
        run_natively(world, "shell", "echo $KEPT; false")
            .outcomes(&["failed"])
            .tail(),
        "yes\n"
    );
}
