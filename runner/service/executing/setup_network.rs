//! What a setup step needs to reach a registry from behind a proxy or a private certificate authority.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::execution::Execution;
use crate::credentials::Source;
use crate::ecosystem::every;
use crate::model::{BlockerCode, Environment, Error, RepoPath, Result, Size, matches_name};
use crate::text_file::read_bounded;

/// Compared without regard to case.
const ROUTES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];
/// Each names a file of authorities on the host. In the sandbox, all name one file that holds them all.
const AUTHORITY_VARIABLES: [&str; 3] = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"];
const SYSTEM_AUTHORITIES: [&str; 2] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
];
const AUTHORITIES_FILE: &[u8] = b".proctor-authorities.pem";
const MAX_AUTHORITIES: Size = Size(16 << 20);
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// Sets the variables, and returns the file of authorities to put in the workspace.
pub(super) fn connect(
    environment: &mut Environment,
    execution: &Execution,
) -> Result<Option<(RepoPath, Vec<u8>)>> {
    let host = &execution.invoker.context.variables;
    let granted = &execution.terms.policy.settings.setup.credentials;
    // A step that has the network goes without the variables that say there is none.
    every(|known| known.offline).for_each(|(name, _)| drop(environment.variables.remove(name)));
    for (name, value) in host
        .iter()
        .filter_map(|(name, value)| Some((name, value.to_str()?)))
    {
        let mut routes = every(|known| known.dependencies.registry_variables).chain(ROUTES);
        let is_route = routes.any(|route| route == name.to_lowercase());
        let is_granted = matches_name(granted, name);
        if is_route && !is_granted && execution.terms.secrets.find(value.as_bytes()).is_some() {
            let message = Source::Variable(name.clone())
                .refusal("The setup step's route to the network", "")
                .message;
            let remedy = format!(
                "List {name} under `setup.credentials` in a policy file, to let setup steps have it."
            );
            return Err(Error::refused(
                BlockerCode::ProtectedCredential,
                message,
                remedy,
            ));
        }
        if is_route || is_granted {
            environment.variables.insert(name.clone(), value.to_owned());
        }
    }

    let authority_variables =
        || every(|known| known.dependencies.authority_variables).chain(AUTHORITY_VARIABLES);
    let named = authority_variables().filter_map(|name| host.get(name).map(PathBuf::from));
    let files: BTreeSet<_> = named
        .chain(SYSTEM_AUTHORITIES.map(PathBuf::from))
        .filter(|file| file.is_file())
        .collect();
    let mut authorities = String::new();
    for text in files
        .iter()
        .filter_map(|file| read_bounded(file, MAX_AUTHORITIES).ok())
    {
        // Certificates alone: such a file may also hold a private key.
        for (body, _) in String::from_utf8_lossy(&text)
            .split(BEGIN)
            .skip(1)
            .filter_map(|rest| rest.split_once(END))
        {
            authorities += &format!("{BEGIN}{body}{END}\n");
        }
    }
    if authorities.is_empty() {
        return Ok(None);
    }
    let file = RepoPath::root().join(AUTHORITIES_FILE);
    let inside = environment
        .workspace_path
        .join(file.as_path())
        .to_string_lossy()
        .into_owned();
    environment
        .variables
        .extend(authority_variables().map(|name| (name.to_owned(), inside.clone())));
    Ok(Some((file, authorities.into_bytes())))
}
