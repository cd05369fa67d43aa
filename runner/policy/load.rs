//! A policy: one that is built in or read from a file, or the one that a request was admitted under.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::toml_file;
use crate::model::settings::{Approval, Settings};
use crate::model::{
    AdmittedPolicy, BlockerCode, Digest, Error, HostPath, InputCode, Result, Size, differences,
    text,
};
use crate::text_file;

const BUILT_IN: [(&str, &str); 3] = [
    ("default", include_str!("../../policies/default.toml")),
    ("strict", include_str!("../../policies/strict.toml")),
    (
        "online-setup",
        include_str!("../../policies/online-setup.toml"),
    ),
];
const MAX_POLICY_SIZE: Size = Size(1 << 20);

#[derive(Clone, Debug)]
pub struct Policy {
    pub name: String,
    file: Option<HostPath>,
    pub settings: Settings,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            name: "default".to_owned(),
            file: None,
            settings: Settings::default(),
        }
    }
}

impl Policy {
    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN
            .iter()
            .filter_map(|(name, text)| Self::parse(name, None, text.as_bytes()).ok())
    }

    /// A built-in policy by name, or else a file relative to `folder`.
    pub fn load(choice: Option<&Path>, folder: &Path) -> Result<Self> {
        let choice = choice.unwrap_or(Path::new("default"));
        match BUILT_IN.iter().find(|(name, _)| choice == Path::new(name)) {
            Some(("default", _)) => Ok(Self::default()),
            Some((name, text)) => Self::parse(name, None, text.as_bytes()),
            None => Self::read(folder.join(choice), choice),
        }
    }

    /// As `load`, but `None` for a file that states no setting, which is more likely cut off than meant.
    pub fn load_unless_empty(choice: &Path, folder: &Path) -> Result<Option<Self>> {
        let policy = Self::load(Some(choice), folder)?;
        let Some(file) = &policy.file else {
            return Ok(Some(policy));
        };
        // The file may be rewritten meanwhile, so the settings come from the very bytes that were found to state some.
        let bytes = text_file::read_bounded(file, MAX_POLICY_SIZE).map_err(|cause| {
            Error::invalid(
                InputCode::Policy,
                format!("The policy {file} cannot be read: {cause}."),
                "Restore it.",
            )
        })?;
        let stated: BTreeMap<String, toml::Table> =
            toml_file::parse(&bytes, &file.to_string(), InputCode::Policy)?;
        if stated.values().all(toml::Table::is_empty) {
            return Ok(None);
        }
        Self::parse(&policy.name, policy.file.clone(), &bytes).map(Some)
    }

    /// The policy that a request was admitted under, as it reads now.
    pub fn reload(admitted: &AdmittedPolicy) -> Result<Self> {
        Self::load(
            Some(
                admitted
                    .file
                    .as_deref()
                    .unwrap_or(Path::new(&admitted.name)),
            ),
            Path::new("/"),
        )
    }

    fn read(path: PathBuf, typed: &Path) -> Result<Self> {
        let bytes = text_file::read_bounded(&path, MAX_POLICY_SIZE).map_err(|cause| {
            let names = BUILT_IN.map(|(name, _)| name);
            let hint = text::nearest(&typed.to_string_lossy(), names)
                .map(|name| format!(" Did you mean `{name}`?"));
            Error::invalid(
                InputCode::Policy,
                format!("The policy {} cannot be read: {cause}.", typed.display()),
                format!(
                    "Name a policy file, or one of {}.{}",
                    names.join(", "),
                    hint.unwrap_or_default()
                ),
            )
        })?;
        let name = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        // A file must not pass for a built-in policy in a receipt.
        let name = if BUILT_IN.iter().any(|(known, _)| *known == name) {
            format!("{name}.toml")
        } else {
            name
        };
        Self::parse(
            &name,
            Some(std::path::absolute(&path).unwrap_or(path).into()),
            &bytes,
        )
    }

    fn parse(name: &str, file: Option<HostPath>, bytes: &[u8]) -> Result<Self> {
        let place = file
            .as_ref()
            .map_or_else(|| name.to_owned(), HostPath::to_string);
        Ok(Self {
            name: name.to_owned(),
            file,
            settings: toml_file::parse(bytes, &place, InputCode::Policy)?,
        })
    }

    /// Refuses a policy that the author of the change could have written as part of it.
    pub fn refuse_if_within(&self, tree: &Path) -> Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let mut routes = file
            .ancestors()
            .take(2)
            .filter_map(|path| path.canonicalize().ok());
        if !routes.any(|route| route.starts_with(tree)) {
            return Ok(());
        }
        Err(Error::refused(
            BlockerCode::PolicyDenied,
            format!("The policy {file} lies in the tree that it would govern."),
            "Keep the policy outside the tree, where a change cannot edit it.",
        ))
    }

    /// This policy, with each setting at least as strict as the floor's.
    pub fn above(self, floor: &Self) -> Self {
        Self {
            settings: self.settings.above(&floor.settings),
            ..self
        }
    }

    /// Where a run under this policy would fall below the floor. The other settings are applied afresh, or are
    /// compared with the admitted ones in any case.
    pub fn falls_below(&self, floor: &Self) -> Vec<String> {
        let others = [
            "hosting.",
            "retention.",
            "gate.",
            "credentials.",
            "judging.protected_paths",
        ];
        let mut lines = differences(&self.settings, &self.settings.above(&floor.settings));
        lines.retain(|line| !others.iter().any(|start| line.starts_with(start)));
        lines
    }

    pub fn needs_approval(&self) -> bool {
        self.settings.admission.approval == Approval::Always
    }

    /// The settings that a request was admitted under, so that editing the file cannot help it.
    pub fn as_admitted(admitted: &AdmittedPolicy) -> Self {
        let mut settings = admitted.settings.clone();
        // Only the number of protected values was recorded.
        if let Some(values) = settings.pointer_mut("/credentials/values") {
            *values = serde_json::json!([]);
        }
        let settings = serde_json::from_value(settings).unwrap_or_else(|_| Settings::wary());
        Self {
            name: admitted.name.clone(),
            file: admitted.file.clone(),
            settings,
        }
    }

    /// A request runs under the quotas that its receipt will name, whatever they have become since.
    pub fn with_settings_of(self, admitted: &AdmittedPolicy) -> Self {
        let settings = Settings {
            credentials: self.settings.credentials,
            ..Self::as_admitted(admitted).settings
        };
        Self { settings, ..self }
    }

    pub fn admitted(&self) -> AdmittedPolicy {
        let settings = serde_json::json!(self.settings);
        AdmittedPolicy {
            name: self.name.clone(),
            file: self.file.clone(),
            digest: Digest::of_json(&settings),
            settings,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(text: &str) -> Policy {
        Policy::parse("p", None, text.as_bytes()).unwrap()
    }

    #[test]
    fn a_policy_falls_below_a_floor_until_it_is_held_above_it() {
        let floor = policy("admission.require_image = true\nlimits.checks = 1");
        assert_eq!(policy("").falls_below(&floor).len(), 2);
        assert_eq!(policy("").above(&floor).falls_below(&floor), [""; 0]);
    }

    #[test]
    fn the_default_file_states_the_real_defaults() {
        let from_file = Policy::parse("default", None, BUILT_IN[0].1.as_bytes())
            .unwrap()
            .admitted();
        let compiled = Policy::load(None, Path::new("/")).unwrap().admitted();
        assert_eq!(from_file.settings, compiled.settings);
        let stated: toml::Table = BUILT_IN[0].1.parse().unwrap();
        for (section, keys) in compiled.settings.as_object().unwrap() {
            for (key, value) in keys.as_object().unwrap() {
                assert!(
                    value.is_null() || stated[section].get(key).is_some(),
                    "{section}.{key} is not explained"
                );
            }
        }
    }

    #[test]
    fn a_policy_keeps_the_defaults_that_it_does_not_state() {
        let strict = Policy::load(Some(Path::new("strict")), Path::new("/"))
            .unwrap()
            .settings;
        assert_eq!(
            (strict.limits.checks, strict.limits.command),
            (8, Size(8192))
        );
    }

    #[test]
    fn listed_values_are_not_recorded() {
        let policy =
            Policy::parse("p", None, b"[credentials]\nvalues = ['very-secret-1']").unwrap();
        assert!(
            !policy
                .admitted()
                .settings
                .to_string()
                .contains("very-secret-1")
        );
    }
}
