//! The login for an image's registry, from where `docker login` or `podman login` left it. Only the engine gets it.

use std::fs::File;

use bollard::auth::DockerCredentials;
use docker_credential::{DockerCredential, get_credential_from_reader};

use super::engine::Engine;

pub fn for_image(engine: &Engine, reference: &str) -> Option<DockerCredentials> {
    let first = reference.split_once('/').map(|(first, _)| first);
    let named = first.filter(|first| first.contains(['.', ':']) || *first == "localhost");
    let registry = named
        .map(str::to_owned)
        .or_else(|| engine.default_registry())?;
    let in_file = |file| get_credential_from_reader(File::open(file).ok()?, &registry).ok();
    let mut login = DockerCredentials::default();
    match engine.endpoint.login_files.iter().find_map(in_file)? {
        DockerCredential::IdentityToken(token) => login.identitytoken = Some(token),
        DockerCredential::UsernamePassword(user, password) => {
            login.username = Some(user);
            login.password = Some(password);
        }
    }
    login.serveraddress = Some(registry);
    Some(login)
}
