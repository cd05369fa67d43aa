//! Turning what was asked into what the policy allows, or refusing it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::num::NonZeroU32;

use super::{Ask, CriterionDraft, PROJECT_FILE, Policy, Project, criteria};
use crate::credentials::{Secrets, Source};
use crate::model::{
    Asked, BackendKind, Blocker, BlockerCode, Check, CheckDraft, Criterion, Digest, Error, InputCode, Limit, Limits,
    RepoPath, Result, Wishes, matches_name, text,
};

/// These make a shell skip or replace the command that it was given.
const SHELL_CONTROLS: [&str; 3] = ["BASH_ENV", "BASHOPTS", "SHELLOPTS"];

fn denied(message: String, remedy: impl Into<String>) -> Error {
    Error::refused(BlockerCode::PolicyDenied, message, remedy)
}

impl Policy {
    /// `here` is the folder that the requester stands in. Checks from `proctor.toml` start from the root.
    pub fn admit_checks(&self, ask: &Ask, project: &Project, here: &RepoPath) -> Result<(Vec<Check>, Vec<Criterion>)> {
        let is_declared = |name: &&String| project.checks.iter().any(|check| check.name.as_ref() == Some(name));
        let for_criteria = ask.criteria.iter().flat_map(CriterionDraft::named_checks).filter(is_declared);
        let chosen: Vec<_> = ask.only.iter().chain(for_criteria).cloned().collect();
        let named = match (ask.checks.is_empty() && ask.only.is_empty(), chosen.is_empty()) {
            (true, _) => project.select(&[])?,
            (false, true) => Vec::new(),
            (false, false) => project.select(&chosen)?,
        };
        let own: Vec<_> = ask.criteria.iter().filter_map(CriterionDraft::own_check).collect();
        let drafts: Vec<_> = named.iter().chain(&ask.checks).chain(&own).collect();
        if drafts.is_empty() {
            return Err(Error::invalid(
                InputCode::Check,
                "There is no check to run: none was given, declared or detected.",
                format!(
                    "Give one, as in `proctor run 'make test'`, or declare some in {PROJECT_FILE}; `proctor init` starts one."
                ),
            ));
        }
        let most = self.settings.limits.checks;
        if drafts.len() > most {
            let message = format!("The request has {} checks, and the limit is {most}.", drafts.len());
            return Err(Blocker::over_limit(message, "Split the request", "limits.checks").into());
        }
        let root = RepoPath::root();
        let number_of =
            |name: &String| drafts.iter().position(|draft| draft.name.as_ref() == Some(name)).map(|at| at + 1);
        let mut checks = (1..)
            .zip(&drafts)
            .map(|(number, draft)| {
                let check = self.admit_check(number, draft, ask, if draft.name.is_some() { &root } else { here })?;
                Ok(Check { needs: draft.needs.iter().filter_map(number_of).collect(), ..check })
            })
            .collect::<Result<Vec<_>>>()?;
        let criteria = criteria::admit(&ask.criteria, &mut checks)?;
        Ok((checks, criteria))
    }

    fn admit_check(&self, number: usize, draft: &CheckDraft, ask: &Ask, from: &RepoPath) -> Result<Check> {
        let limits = &self.settings.limits;
        let label = draft.name.as_ref().map_or_else(|| format!("check {number}"), |name| format!("the check `{name}`"));
        let command = draft.command.to_string();
        if draft.command.is_empty() || command.contains('\0') {
            let message = format!("The command of {label} is empty or holds a NUL byte.");
            return Err(Error::invalid(InputCode::Check, message, "Give it a command to run."));
        }
        for (what, length) in [("command", command.len()), ("purpose", draft.purpose.as_ref().map_or(0, String::len))] {
            if length as u64 > limits.command.0 {
                let message = format!("The {what} of {label} has {length} bytes, and the limit is {}.", limits.command);
                return Err(Blocker::over_limit(message, "Move it into a file", "limits.command").into());
            }
        }
        // A flag overrides the project's file, and a check typed beside the flag overrides both.
        let stated = if draft.name.is_some() { ask.timeout.or(draft.timeout) } else { draft.timeout.or(ask.timeout) };
        let timeout = stated.unwrap_or(limits.timeout.min(limits.max_timeout));
        if timeout > limits.max_timeout {
            let message = format!("The timeout of {label} is {timeout}, and the limit is {}.", limits.max_timeout);
            return Err(Blocker::over_limit(message, "Ask for less", "limits.max_timeout").into());
        }
        let inside = |from: &RepoPath, path: &String, what: &str| {
            from.resolve(path.as_bytes()).ok_or_else(|| {
                let message = format!("The {what} `{path}` of {label} is not inside the tree.");
                Error::invalid(InputCode::Path, message, "Give a relative path that stays inside the captured tree.")
            })
        };
        let cwd = draft.cwd.as_ref().map_or_else(|| Ok(from.clone()), |cwd| inside(from, cwd, "folder"))?;
        let outputs = draft.outputs.iter().chain(&ask.outputs).map(|output| inside(&cwd, output, "output"));
        let junit = if draft.name.is_some() {
            ask.junit.as_ref().or(draft.junit.as_ref())
        } else {
            draft.junit.as_ref().or(ask.junit.as_ref())
        };
        Ok(Check {
            name: draft.name.clone(),
            junit: junit.map(|junit| inside(&cwd, junit, "report")).transpose()?,
            min_tests: ask.min_tests.or(draft.min_tests),
            fails_on_base: ask.fails_on_base || draft.fails_on_base,
            command: draft.command.clone(),
            purpose: draft.purpose.clone(),
            outputs: outputs.collect::<Result<BTreeSet<_>>>()?.into_iter().collect(),
            cwd,
            timeout_ms: timeout.0,
            expected_exit: ask.expect_exit.or(draft.expect_exit).unwrap_or(0),
            needs: Vec::new(),
        })
    }

    pub fn admit_environment(
        &self,
        ask: &Ask,
        project: &Project,
        host_variables: &BTreeMap<String, OsString>,
        secrets: &Secrets,
    ) -> Result<Wishes> {
        let (rules, name) = (&self.settings.admission, &self.name);
        let (backend, image) = ask.backend_and_image(project);
        let workspace = ask.workspace_mode(project);
        if !rules.backends.contains(&backend) {
            let remedy = format!("Use one that `admission.backends` lists: {}.", text::some_of(&rules.backends));
            return Err(denied(format!("The policy {name} does not allow the {backend} backend."), remedy));
        }
        if !rules.workspaces.contains(&workspace) {
            let remedy = format!("Use one that `admission.workspaces` lists: {}.", text::some_of(&rules.workspaces));
            return Err(denied(format!("The policy {name} does not allow the {workspace} workspace."), remedy));
        }
        match &image {
            None if rules.require_image => {
                let message = format!("The policy {name} requires a pinned image (`admission.require_image`).");
                return Err(denied(message, "Name one with --image."));
            }
            Some(image) if !matches_name(&rules.images, image) => {
                let remedy = format!("Use one that `admission.images` matches: {}.", text::some_of(&rules.images));
                return Err(denied(format!("The policy {name} does not allow the image {image}."), remedy));
            }
            _ => {}
        }
        if let Some(runtime) = rules.runtime.as_ref().filter(|_| backend == BackendKind::Native) {
            let message = format!(
                "The policy {name} requires the runtime {runtime} (`admission.runtime`), which only an engine has."
            );
            return Err(denied(message, "Use `--backend docker`."));
        }
        Ok(Wishes {
            may_pull: rules.pull,
            cluster: self.settings.kubernetes.clone(),
            runtime: rules.runtime.clone(),
            workspace,
            variables: self.admit_variables(ask, project, host_variables, secrets)?,
            limits: self.admit_limits(ask, project)?,
            require: project.environment.require.iter().chain(&ask.require).cloned().collect(),
            ..Wishes::plain(backend, image)
        })
    }

    pub fn asked(&self, ask: &Ask, project: &Project) -> Result<Asked> {
        let wanted = &project.environment;
        Ok(Asked {
            image: ask.backend_and_image(project).1,
            workspace: Some(ask.workspace_mode(project)),
            env: wanted.env.iter().chain(&ask.env).cloned().collect(),
            limits: self.admit_limits(ask, project)?,
            require: wanted.require.iter().chain(&ask.require).cloned().collect(),
            git: ask.git || wanted.git,
            setup: project.setup.as_ref().map(Digest::of_json),
        })
    }

    pub fn admit_variables(
        &self,
        ask: &Ask,
        project: &Project,
        host_variables: &BTreeMap<String, OsString>,
        secrets: &Secrets,
    ) -> Result<BTreeMap<String, String>> {
        let mut variables = BTreeMap::new();
        let from_project = project.environment.env.iter().map(|entry| (entry, PROJECT_FILE));
        for (entry, place) in from_project.chain(ask.env.iter().map(|entry| (entry, "--env"))) {
            let (name, value) =
                entry.split_once('=').map_or((entry.as_str(), None), |(name, value)| (name, Some(value)));
            let invalid = |problem: &str, remedy: &str| {
                Error::invalid(InputCode::Usage, format!("The variable `{name}` in {place} {problem}."), remedy)
            };
            if !text::is_variable_name(name) || entry.contains('\0') {
                return Err(invalid(
                    "is malformed",
                    "Write NAME or NAME=value, with letters, digits and underscores in the name.",
                ));
            }
            if SHELL_CONTROLS.contains(&name) || name.starts_with("_proctor") {
                return Err(invalid(
                    "would change what the check's command means",
                    "Set it inside the command instead.",
                ));
            }
            let value = match value {
                Some(value) => value,
                None if secrets.protects_variable(name) => {
                    return Err(Source::Variable(name.to_owned())
                        .refusal(&format!("What {place} passes on"), "")
                        .into());
                }
                None if place == PROJECT_FILE && !matches_name(&self.settings.variables.pass, name) => {
                    return Err(denied(
                        format!("{PROJECT_FILE} asks for the host's variable {name}, which the policy does not list."),
                        format!(
                            "List it under `variables.pass` in a policy file, or pass it with `--env {name}` instead."
                        ),
                    ));
                }
                None => match host_variables.get(name) {
                    Some(value) => {
                        value.to_str().ok_or_else(|| invalid("is not UTF-8", "Give it a value in UTF-8."))?
                    }
                    None if place == PROJECT_FILE => continue,
                    None => return Err(invalid("is not set", "Export it first, or write NAME=value.")),
                },
            };
            variables.insert(name.to_owned(), value.to_owned());
        }
        Ok(variables)
    }

    fn admit_limits(&self, ask: &Ask, project: &Project) -> Result<Limits> {
        let (policy, project) = (&self.settings.limits, &project.environment);
        let mut demanded = BTreeSet::new();
        let memory = self.admit_limit(Limit::Memory, ask.memory.or(project.memory), policy.memory, &mut demanded)?;
        let processes =
            self.admit_limit(Limit::Processes, ask.processes.or(project.processes), policy.processes, &mut demanded)?;
        let cpus = self.admit_limit(Limit::Cpus, ask.cpus.or(project.cpus), policy.cpus, &mut demanded)?;
        Ok(Limits { memory, processes: processes.map(NonZeroU32::get), cpus, demanded })
    }

    fn admit_limit<T: Ord + Copy + std::fmt::Display>(
        &self,
        limit: Limit,
        asked: Option<T>,
        most: Option<T>,
        demanded: &mut BTreeSet<Limit>,
    ) -> Result<Option<T>> {
        if let Some((asked, most)) = asked.zip(most).filter(|(asked, most)| asked > most) {
            let message = format!("The request asks for a {limit} limit of {asked}, and the policy allows {most}.");
            return Err(Blocker::over_limit(message, "Ask for less", &format!("limits.{limit}")).into());
        }
        if asked.is_some() || most.is_some() && self.settings.limits.enforce {
            demanded.insert(limit);
        }
        Ok(asked.or(most))
    }
}
