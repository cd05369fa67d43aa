//! What is particular to Docker, Podman, Kubernetes and image formats.

mod archives;
mod cached_layers;
mod containerd_store;
mod fillers;
mod image_settings;
mod pods;
mod protocol;

use crate::Suite;
use crate::support::{Ran, Target, World, cluster};

pub const SUITES: &[Suite] = &[
    (
        &[Target::Docker, Target::Podman, Target::Kubernetes],
        image_settings::TESTS,
    ),
    (Target::ENGINES, cached_layers::TESTS),
    (Target::ENGINES, protocol::TESTS),
    (Target::OWN_ENGINES, fillers::TESTS),
    (&[Target::Kubernetes], pods::TESTS),
    (&[Target::Tools("engines")], archives::TESTS),
    (&[Target::Tools("engines")], containerd_store::TESTS),
];

/// Puts the host's programs, with their libraries, into an image that is being derived.
const TAKE: &str = r"take() { for program; do rm -f bin/$program; cp $(which $program) bin/; ldd bin/$program | grep -o '/[^ ]*' | xargs cp --parents -t .; done; }";

/// `changes` are lines of a Dockerfile.
pub fn derive_image(world: &World, edit: &str, changes: &[&str]) -> String {
    world.derive_image(&format!("{TAKE}; {edit}"), &changes.join("' --change '"))
}

fn load_onto_nodes(world: &World, image: &str) {
    if world.is_on_cluster() {
        world.sh(&format!("{} load {image}", cluster::SCRIPT));
    }
}

fn run_in(world: &World, image: &str, arguments: &[&str]) -> Ran {
    let policy = world.policy("[kubernetes]\ncanary_image = 'proctor/test'");
    let backend = if world.is_on_cluster() {
        "kubernetes"
    } else {
        "docker"
    };
    world.proctor(
        &[
            &[
                "run",
                "--backend",
                backend,
                "--image",
                image,
                "--policy",
                &policy,
            ],
            arguments,
        ]
        .concat(),
    )
}

fn finish(runner: std::process::Child) -> Ran {
    runner.wait_with_output().unwrap().into()
}
