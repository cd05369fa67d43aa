//! A setup step's way to the registries: which they are, its proxy, and the machine's settings for them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use super::execution::Execution;
use super::setup_files::inputs_of;
use crate::credentials::{Rules, Source};
use crate::ecosystem::every;
use crate::model::{
    Address, BlockerCode, Check, Command, Digest, Ending, Environment, Error, Exit, HostPattern,
    RepoPath, Request, Result, SetupStep, Size, WorkspaceMode, matches_name,
};
use crate::project::{MachineSettings, ecosystems_of};
use crate::sandbox::{Access, Proxy};
use crate::service::context::Terms;
use crate::snapshot::{Files, empty_tree};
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
const SURVEY_TIMEOUT_MS: u64 = 60_000;

pub(super) struct Network {
    pub proxy: Proxy,
    pub settings: MachineSettings,
    /// With the logins of the settings files protected too, if the step has any.
    pub terms: Option<Terms>,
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
        let mut access = Access {
            named: named.chain(policy.hosts.iter().cloned()).collect(),
            public: Vec::new(),
            denied: policy.deny_hosts.clone(),
        };

        let any_host = HostPattern::any_host();
        let mut survey = Self {
            proxy: Proxy::new(access.clone(), host),
            settings: MachineSettings::read(step, manifests, host, &[]),
            terms: None,
            authorities: authorities(host),
        };
        // A tree can choose its image, and so what the tools in it say.
        let has_image = request.environment.image.is_some();
        let has_logins = !settings.logins.is_empty()
            || host
                .keys()
                .any(|name| matches_name(&policy.credentials, name));
        let may_ask = !(has_image && has_logins);
        let surveys = ecosystems_of(step, manifests)
            .into_iter()
            .map(|known| known.registries.survey);
        let mut learnt = BTreeSet::new();
        for script in surveys.filter(|script| !script.is_empty() && may_ask) {
            let public = vec![any_host.clone()];
            survey.proxy = Proxy::new(
                Access {
                    public,
                    ..access.clone()
                },
                host,
            );
            learnt.extend(survey.learn(script, step, request, execution)?);
        }
        // Only the machine's settings and the policy open an address of its own.
        learnt.retain(|address| !address.is_literal());
        let trusted_as = if has_image {
            &mut access.public
        } else {
            &mut access.named
        };
        trusted_as.extend(learnt.into_iter().map(HostPattern::from));

        Ok(Self {
            proxy: Proxy::new(access, host),
            terms: with_logins(&settings, execution)?,
            settings,
            authorities: survey.authorities,
        })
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

    /// Asks the tools for their own registries, in a sandbox that has nothing of the tree's or the request's.
    fn learn(
        &self,
        script: &str,
        step: &SetupStep,
        request: &Request,
        execution: &Execution,
    ) -> Result<Vec<Address>> {
        let invoker = execution.invoker;
        let mut environment = Environment {
            workspace: WorkspaceMode::Overlay,
            layers: Vec::new(),
            ..request.environment.clone()
        };
        for asked in &request.judging.asked.env {
            environment
                .variables
                .remove(asked.split('=').next().unwrap_or_default());
        }
        let survey = SetupStep {
            command: script.to_owned(),
            cwd: RepoPath::root(),
            inputs: Vec::new(),
            inputs_digest: empty_tree(),
            stubs: Vec::new(),
            outputs: Vec::new(),
            by_hand: None,
            ..step.clone()
        };
        let key = Digest::of_json(&("survey", environment.setup_key(&survey, &[])));
        let learnt = invoker.store.recall::<Vec<String>>(key);
        if let Some(learnt) = learnt {
            return Ok(learnt
                .iter()
                .filter_map(|text| Address::parse(text))
                .collect());
        }

        let script = self.join(&mut environment, script);
        // A variable that holds a login is not needed to name a host.
        environment
            .variables
            .retain(|_, value| execution.terms.secrets.find(value.as_bytes()).is_none());
        let nothing = Files::Stored(&invoker.store.objects, empty_tree());
        let snapshot = inputs_of(
            &survey,
            nothing,
            self.authorities(),
            invoker,
            execution.terms,
        )?;
        let timeout = execution
            .terms
            .policy
            .settings
            .setup
            .timeout
            .0
            .min(SURVEY_TIMEOUT_MS);
        let check = Check::internal(Command::Shell(script), RepoPath::root(), timeout);
        let (observation, said) = invoker.ask(&environment, snapshot, &check, Some(&self.proxy));
        let traffic = self.proxy.finish();
        let is_whole = observation.ending == Ending::Exited(Exit::Code(0))
            && traffic.outages().next().is_none();
        let tried = traffic
            .reached
            .into_iter()
            .chain(traffic.unreachable.into_keys())
            .chain(traffic.refused.into_keys());
        let learnt: Vec<_> = Address::all_in(&said).chain(tried).collect();
        if is_whole {
            invoker
                .store
                .remember(key, &Vec::from_iter(learnt.iter().map(Address::to_string)))?;
        }
        Ok(learnt)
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
    let mut authorities = String::new();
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
            authorities += &format!("{BEGIN}{body}{END}\n");
        }
    }
    (!authorities.is_empty()).then(|| {
        (
            RepoPath::root().join(AUTHORITIES_FILE),
            authorities.into_bytes(),
        )
    })
}
