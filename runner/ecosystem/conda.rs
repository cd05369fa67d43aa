//! conda's environments on the host.

use super::support::{Ecosystem, Host};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "conda",
    host: Host {
        installation_markers: &["conda-meta"],
        package_folders: &["conda-meta"],
        location_variables: &["CONDA_PREFIX"],
        ..Host::NONE
    },
    ..Ecosystem::NONE
};
