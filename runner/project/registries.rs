//! What this machine's own settings say about registries. The tree has no say in it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::sync::LazyLock;

use regex::Regex;

use crate::credentials::{logins_in, without_logins};
use crate::ecosystem;
use crate::ecosystem::support::{Ecosystem, HostFolder, SettingsFile, pattern};
use crate::model::settings::Setup;
use crate::model::{Address, Digest, SetupStep, Size, matches_name};
use crate::text_file;

const MAX_FILE_SIZE: Size = Size(64 << 10);

/// Comments and schemas hold URLs that are no registries. A step has its own proxy, and the machine's must never
/// count as a registry, since it leads everywhere.
static NO_REGISTRY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?i)(?s:<!--.*?-->|<proxies>.*?</proxies>)|\s(xmlns(:\w+)?|xsi:schemaLocation)="[^"]*"|"#,
        r#"(?m:^[ \t]*([#;]|proxy\b|https?[ \t]*:\s|[\w.:]*(https?|all|no)[-_.]?proxy|<add key="https?_proxy).*$)"#
    ))
});

/// The settings that one setup step gets.
#[derive(Default)]
pub struct MachineSettings {
    pub variables: BTreeMap<String, String>,
    /// Each file's place in the step, with its text.
    pub files: Vec<(HostFolder, String)>,
    pub registries: BTreeSet<Address>,
    /// The passwords and tokens in those files.
    pub logins: Vec<String>,
    /// The files whose logins the policy does not grant.
    pub withheld: Vec<String>,
}

/// Those whose registries the step may need. A project's own command may use any that the tree has.
pub fn ecosystems_of(step: &SetupStep, manifests: &[String]) -> Vec<&'static Ecosystem> {
    let words = step.command.split(|letter: char| !letter.is_alphanumeric());
    let words: BTreeSet<_> = words.collect();
    let is_used = |ecosystem: &&Ecosystem| {
        let has_manifest = |name: &String| ecosystem.manifests.contains(&name.as_str());
        [step.name.as_str(), "common"].contains(&ecosystem.name)
            || ecosystem.tools.iter().any(|tool| words.contains(tool))
            || !step.is_built_in() && manifests.iter().any(has_manifest)
    };
    ecosystem::ALL.iter().filter(is_used).collect()
}

/// As `setup.credentials` names it.
fn name_of(file: &SettingsFile) -> String {
    let HostFolder { usual, inside, .. } = file.on_host;
    let home = if usual.starts_with('/') { "" } else { "~/" };
    format!("{home}{usual}/{inside}")
        .trim_end_matches('/')
        .to_owned()
}

impl MachineSettings {
    /// `granted` are patterns for the variables and files whose logins the step may have.
    pub fn read(
        step: &SetupStep,
        manifests: &[String],
        host: &BTreeMap<String, OsString>,
        granted: &[String],
    ) -> Self {
        let ecosystems = match step.is_built_in() {
            true => ecosystems_of(step, manifests),
            false => ecosystem::ALL.iter().collect(),
        };
        let mut settings = Self::default();
        let patterns = ecosystems
            .iter()
            .flat_map(|known| known.registries.variables);
        let patterns: Vec<_> = patterns.map(|&pattern| pattern.to_owned()).collect();
        for (name, value) in host {
            let is_about_registries = matches_name(&patterns, &name.to_lowercase());
            let Some(value) = value.to_str() else {
                continue;
            };
            if is_about_registries {
                settings.registries.extend(Address::all_in(value));
            }
            if is_about_registries || matches_name(granted, name) {
                settings.variables.insert(name.clone(), value.to_owned());
            }
        }
        for file in ecosystems
            .iter()
            .flat_map(|known| known.registries.settings)
        {
            let path = file.on_host.on(host).filter(|path| path.is_file());
            if let Some(bytes) =
                path.and_then(|path| text_file::read_bounded(&path, MAX_FILE_SIZE).ok())
            {
                settings.add(file, &text_file::decode_lossy(&bytes), granted);
            }
        }
        settings
    }

    fn add(&mut self, file: &SettingsFile, text: &str, granted: &[String]) {
        let whole = NO_REGISTRY
            .replace_all(&(file.part)(text), "")
            .replace('\0', "");
        let mut text = without_logins(&whole);
        self.registries.extend(Address::all_in(&text));
        if matches_name(granted, &name_of(file)) {
            self.logins.extend(logins_in(&whole));
            text = whole;
        } else if text != whole {
            self.withheld.push(name_of(file));
        }
        self.files.push((file.in_step, text));
    }

    /// Changes with the places that a step may fetch from, and never with a login.
    pub fn digest(&self, policy: &Setup) -> Digest {
        let files: Vec<_> = self
            .files
            .iter()
            .map(|(_, text)| without_logins(text))
            .collect();
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| without_logins(&format!("{name}={value}")));
        let variables: Vec<_> = variables.filter(|line| !line.is_empty()).collect();
        Digest::of_json(&serde_json::json!([
            files,
            variables,
            policy.hosts,
            policy.deny_hosts
        ]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ecosystem::support::{folder, settings};

    #[test]
    fn no_proxy_comment_or_schema_is_taken_for_a_registry() {
        let mut found = MachineSettings::default();
        for text in [
            "proxy=http://p.example:3128\nhttps-proxy = http://p.example\n; http://c.example\nregistry=https://a.example/npm-proxy/",
            "httpsProxy: http://p.example\nproxy_servers:\n  https: http://p.example\nGOPROXY=https://a.example,direct",
            "<settings xmlns=\"http://s.example\"><!-- \n http://c.example --><proxies>http://p.example</proxies></settings>",
            "<add key=\"http_proxy\" value=\"http://p.example\" />\nBUNDLE_HTTP_PROXY: http://p.example",
        ] {
            found.add(&settings(folder("", "", "")), text, &[]);
        }
        assert_eq!(
            Vec::from_iter(found.registries),
            [Address::parse("a.example:443").unwrap()]
        );
    }
}
