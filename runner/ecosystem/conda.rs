//! conda's environments. Python's setup step makes one where a project describes it.

use super::support::{
    Dependencies, Ecosystem, Folder, Host, HostFolder, Installed, Registries, folder, settings,
};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "conda",
    tools: &["conda", "mamba", "micromamba"],
    host: Host {
        toolchains: &ENVIRONMENTS,
        installation_markers: &["conda-meta"],
        package_folders: &["conda-meta"],
        location_variables: &["CONDA_PREFIX"],
        ..Host::NONE
    },
    dependencies: Dependencies {
        installed: Some(Installed::Environment {
            marker: "conda-meta",
            variable: "CONDA_PREFIX",
            usual_names: &[".conda", ".venv", "env"],
            kept_outside: |project, _| named_environment(project),
        }),
        ..Dependencies::NONE
    },
    registries: Registries {
        variables: &["conda_channel_alias", "mamba_channel_alias"],
        settings: &[
            settings(folder("", ".condarc", "")),
            settings(folder("", ".mambarc", "")),
        ],
        survey: "micromamba info || mamba info || conda config --show channel_alias default_channels",
        authority_variables: &["CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY"],
    },
    ..Ecosystem::NONE
};

const ENVIRONMENTS: [HostFolder; 6] = [
    folder("MAMBA_ROOT_PREFIX", ".local/share/mamba", "envs"),
    folder("", "micromamba", "envs"),
    folder("", ".conda", "envs"),
    folder("", "miniforge3", "envs"),
    folder("", "miniconda3", "envs"),
    folder("", "anaconda3", "envs"),
];

fn named_environment(project: &dyn Folder) -> Vec<(HostFolder, String)> {
    let text = project.hint("environment.yml") + &project.hint("environment.yaml");
    let name = text.lines().find_map(|line| line.strip_prefix("name:"));
    let name = name.map(|name| name.trim().trim_matches(['"', '\'']));
    let name = name.filter(|name| !name.contains(['*', '?', '[']));
    let places = name.map(|name| ENVIRONMENTS.map(|home| (home, name.to_owned())));
    places.into_iter().flatten().collect()
}
