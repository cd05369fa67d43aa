//! A setup step's way to the registries: its proxy, and the machine's settings for them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use super::execution::Execution;
use crate::credentials::{Rules, Source};
use crate::ecosystem::every;
use crate::model::{
    BlockerCode, Environment, Error, HostPattern, RepoPath, Request, Result, SetupStep, Size,
    matches_name,
};
use crate::project::MachineSettings;
use crate::sandbox::{Access, Client, Learnt, Proxy};
use crate::service::context::Terms;
use crate::text_file::read_bounded;

const PROXY_VARIABLES: [&str; 6] = [
    "http_proxy",
    "https_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];
const SYSTEM_AUTHORITIES: [&str; 2] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
];
const AUTHORITIES_FILE: &[u8] = b".proctor-authorities.pem";
const MAX_AUTHORITIES: Size = Size(16 << 20);
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

pub(super) struct Network {
    pub proxy: Proxy,
    pub settings: MachineSettings,
    /// With the logins of the settings files protected too, if the step has any.
    pub terms: Option<Terms>,
    pub learnt: Arc<Learnt>,
    /// Without what is learnt.
    access: Access,
    authorities: Option<(RepoPath, Vec<u8>)>,
}

impl Network {
    pub fn open(step: &SetupStep, request: &Request, execution: &Execution) -> Result<Self> {
        let host = &execution.invoker.context.variables;
        let policy = &execution.terms.policy.settings.setup;
        let manifests = &request.snapshot.manifests;
        let settings = MachineSettings::read(step, manifests, host, &policy.credentials);
        refuse_ungranted_logins(&settings, execution.terms)?;
        let named = settings.registries.iter().cloned().map(HostPattern::from);
        let access = Access {
            named: named.chain(policy.hosts.iter().cloned()).collect(),
            public: Vec::new(),
            denied: policy.deny_hosts.clone(),
        };
        // A tree can choose its image, and so what the tools in it say.
        let learnt = Arc::new(Learnt::new(request.environment.image.is_none()));
        Ok(Self {
            proxy: Proxy::new(access.clone(), Client::Step(learnt.clone()), host),
            terms: with_logins(&settings, execution)?,
            settings,
            authorities: authorities(host),
            access,
            learnt,
        })
    }

    /// The one for a survey: with no login, and with a way to every public host.
    pub fn for_survey(&self, step: &SetupStep, request: &Request, execution: &Execution) -> Self {
        let host = &execution.invoker.context.variables;
        let access = Access {
            public: vec![HostPattern::any_host()],
            ..self.access.clone()
        };
        Self {
            proxy: Proxy::new(access.clone(), Client::Survey(self.learnt.clone()), host),
            settings: MachineSettings::read(step, &request.snapshot.manifests, host, &[]),
            terms: None,
            authorities: self.authorities.clone(),
            access,
            learnt: self.learnt.clone(),
        }
    }

    /// The file to put in the step's workspace.
    pub fn authorities(&self) -> Option<&(RepoPath, Vec<u8>)> {
        self.authorities.as_ref()
    }

    /// Sets the variables, and returns the script with a start that writes the settings files. Those travel in
    /// variables, since whatever is in a workspace has been in the store.
    pub fn join(&self, environment: &mut Environment, script: &str) -> String {
        let variables = &mut environment.variables;
        for (name, value) in every(|known| known.offline) {
            if variables.get(name).is_some_and(|found| found == value) {
                variables.remove(name);
            }
        }
        variables.retain(|name, _| !name.eq_ignore_ascii_case("no_proxy"));
        variables.extend(self.settings.variables.clone());
        variables.extend(PROXY_VARIABLES.map(|name| (name.to_owned(), self.proxy.url())));
        if let Some((file, _)) = &self.authorities {
            let inside = environment
                .workspace_path
                .join(file.as_path())
                .display()
                .to_string();
            let names = every(|known| known.registries.authority_variables);
            variables.extend(names.map(|name| (name.to_owned(), inside.clone())));
        }
        let mut start = String::new();
        for (number, (place, text)) in self.settings.files.iter().enumerate() {
            let name = format!("PROCTOR_FILE_{number}");
            let usual = format!("$HOME/{}", place.usual);
            let top = match place.variable {
                "" => usual,
                variable => format!("${{{variable}:-{usual}}}"),
            };
            let file = format!("{top}/{}", place.inside);
            let file = file.trim_end_matches('/');
            // The host's own may be there, read-only.
            start += &format!(
                r#"(file="{file}"; mkdir -p "${{file%/*}}" && printf %s "${name}" >"$file") 2>/dev/null; unset {name}"#
            );
            start += "\n";
            variables.insert(name, text.clone());
        }
        start + script
    }
}

fn refuse_ungranted_logins(settings: &MachineSettings, terms: &Terms) -> Result<()> {
    let granted = &terms.policy.settings.setup.credentials;
    let has_login = |(name, value): &(&String, &String)| {
        !matches_name(granted, name) && terms.secrets.find(value.as_bytes()).is_some()
    };
    let Some((name, _)) = settings.variables.iter().find(has_login) else {
        return Ok(());
    };
    Err(Error::refused(
        BlockerCode::ProtectedCredential,
        Source::Variable(name.clone())
            .refusal("The setup step's way to its registry", "")
            .message,
        format!(
            "List {name} under `setup.credentials` in a policy file, to let setup steps have it."
        ),
    ))
}

fn with_logins(settings: &MachineSettings, execution: &Execution) -> Result<Option<Terms>> {
    if settings.logins.is_empty() {
        return Ok(None);
    }
    let policy = execution.terms.policy.clone();
    let rules = &policy.settings.credentials;
    let values = [&rules.values[..], &settings.logins].concat();
    let secrets = execution.invoker.context.secrets(&Rules {
        values,
        ..rules.clone()
    })?;
    Ok(Some(Terms { policy, secrets }))
}

/// The authorities of the system, and of each variable that names a file of them, in one file.
fn authorities(host: &BTreeMap<String, OsString>) -> Option<(RepoPath, Vec<u8>)> {
    let named = every(|known| known.registries.authority_variables)
        .filter_map(|name| host.get(name).map(PathBuf::from));
    let files = named.chain(SYSTEM_AUTHORITIES.map(PathBuf::from));
    let files: BTreeSet<_> = files.filter(|file| file.is_file()).collect();
    // The files mostly repeat each other, and a tool parses them all for each connection.
    let mut certificates = BTreeSet::new();
    for text in files
        .iter()
        .filter_map(|file| read_bounded(file, MAX_AUTHORITIES).ok())
    {
        // Certificates alone: such a file may also hold a private key.
        let text = String::from_utf8_lossy(&text);
        for (body, _) in text
            .split(BEGIN)
            .skip(1)
            .filter_map(|rest| rest.split_once(END))
        {
            certificates.insert(format!("{BEGIN}{body}{END}\n"));
        }
    }
    let authorities = String::from_iter(certificates);
    (!authorities.is_empty()).then(|| {
        (
            RepoPath::root().join(AUTHORITIES_FILE),
            authorities.into_bytes(),
        )
    })
}
