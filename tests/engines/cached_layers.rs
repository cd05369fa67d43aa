//! Whoever can reach an engine can write to its volumes.

use super::{derive_image, finish, run_in};
use crate::support::{Ran, World};

tests![
    a_changed_volume_gives_neither_a_pass_nor_a_failure,
    a_volume_that_is_changed_during_the_check_voids_its_result,
    an_image_without_tools_has_its_layers_confirmed_by_their_bytes,
    a_dependency_folder_is_renamed_in_place_and_its_layer_stays_whole,
];

const CHECK: [&str; 2] = [
    "read -r word < src/a.txt && echo $word && [ $word = two ]",
    "--again",
];
/// It keeps the file's size and date.
const EDIT: &str = "echo two > src/a.txt && touch -r top.txt src/a.txt";

/// Enough files for a cached layer.
fn grow(world: &World) {
    world.sh("mkdir many && cd many && touch $(seq 100) && ln -s 1 link");
}

fn change_volumes(world: &World, edit: &str) {
    for volume in world
        .on_engine("volume")
        .iter()
        .filter(|name| name.starts_with("proctor-base-"))
    {
        world.sh(&format!("docker run --rm --network none -v {volume}:/v proctor/test sh -c 'cd /v/tree && {edit}'"));
    }
}

/// The layer is either made again before the start, or the result is void.
fn assert_not_misled(ran: Ran) {
    if ran.text("/checks/0/outcome") == "unknown" {
        ran.says("was changed on the engine").exits(5);
    } else {
        assert_eq!(ran.outcomes(&["failed"]).tail(), "one\n");
    }
}

fn a_changed_volume_gives_neither_a_pass_nor_a_failure(world: &World) {
    grow(world);
    world.run(&CHECK).outcomes(&["failed"]);
    for (upload, edit) in [("", EDIT), ("1", EDIT), ("1", "rm src/a.txt")] {
        let layers = world.on_engine("volume");
        world.set("PROCTOR_ENGINE_UPLOAD", upload);
        assert_eq!(world.run(&CHECK).outcomes(&["failed"]).tail(), "one\n");
        assert_eq!(
            world.on_engine("volume"),
            layers,
            "an intact layer is kept, whichever way it is looked at"
        );
        change_volumes(world, edit);
        assert_not_misled(world.run(&CHECK));
        assert_eq!(world.run(&CHECK).outcomes(&["failed"]).tail(), "one\n");
    }
}

fn a_volume_that_is_changed_during_the_check_voids_its_result(world: &World) {
    grow(world);
    let runner = world
        .spawn_run(&["sleep 1; echo ready; until grep two src/a.txt; do sleep 0.1; done; sleep 1"]);
    world.when_ready();
    change_volumes(world, EDIT);
    finish(runner)
        .outcomes(&["unknown"])
        .says("was changed on the engine");
}

fn an_image_without_tools_has_its_layers_confirmed_by_their_bytes(world: &World) {
    grow(world);
    world.set("PROCTOR_ENGINE_UPLOAD", "1");
    let image = derive_image(
        world,
        "rm bin/* && take dash && ln -s dash bin/sh",
        &["ENV PATH=/bin"],
    );
    assert_eq!(
        run_in(world, &image, &CHECK).outcomes(&["failed"]).tail(),
        "one\n"
    );
    change_volumes(world, EDIT);
    run_in(world, &image, &CHECK)
        .outcomes(&["unknown"])
        .says("was changed on the engine");
}

fn a_dependency_folder_is_renamed_in_place_and_its_layer_stays_whole(world: &World) {
    world.sh(
        "echo node_modules > .gitignore && echo {} > package.json && mkdir -p node_modules/p && touch node_modules/p/f",
    );
    world.commit();
    // `mv` falls back on a copy, which would have another inode.
    let rename = "cd node_modules && was=$(stat -c %i p/f) && mv p q && [ $was = $(stat -c %i q/f) ] && ! mv ../src moved";
    world
        .run(&[rename])
        .passes()
        .does_not_find("source_modified");
    world.run(&[rename, "--again"]).passes();
}
