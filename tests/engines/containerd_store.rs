//! Docker's containerd image store, where an image's id is not the digest of its config.

use super::run_in;
use crate::support::private_engine::PrivateEngine;
use crate::support::{Target, World};

tests![an_image_has_one_identity_on_every_store];

fn an_image_has_one_identity_on_every_store(world: &World) {
    let engine = PrivateEngine::start_with_containerd_store(&world.root);
    let classic = Target::Docker.engine().unwrap();
    world.set("DOCKER_HOST", &classic);
    let digest = world
        .run(&["true", "--image", "proctor/test"])
        .passes()
        .text("/environment/image_digest")
        .to_owned();
    let pending = world
        .create(&["cat top.txt", "--image", "proctor/test"])
        .exits(0)
        .id();

    world.set("DOCKER_HOST", &engine.address());
    world.sh(&format!(
        "docker -H {classic} save proctor/test | docker load"
    ));
    let id = world.sh("docker image inspect -f '{{.Id}}' proctor/test");
    assert_ne!(id, digest);
    world.proctor(&["request", "run", &pending]).passes();
    for name in ["proctor/test", &digest, &id] {
        run_in(world, name, &["touch new", "--again"])
            .passes()
            .has("/environment/image_digest", digest.as_str());
    }
    world
        .proctor(&["image", "import", "--from-engine", "proctor/test"])
        .has("/digest", digest.as_str())
        .exits(0);

    // A moved tag still blocks, and an image's volumes are still ignored.
    let pending = world
        .create(&["cat src/a.txt", "--image", "proctor/test"])
        .exits(0)
        .id();
    world.sh("from=$(docker create proctor/test true) && docker export $from | docker import --change 'VOLUME /workspace/src' - proctor/test");
    world
        .proctor(&["request", "run", &pending])
        .blocked("environment_mismatch")
        .says("image.digest");
    assert_eq!(
        run_in(world, "proctor/test", &["cat src/a.txt", "--again"])
            .passes()
            .tail(),
        "one\n"
    );
}
