//! Which checks a request runs, and within what limits.

use std::collections::BTreeSet;

use crate::model::{Blocker, Check, CheckDraft, Criterion, Error, InputCode, RepoPath, Result};
use crate::policy::{CriterionDraft, PROJECT_FILE, Policy, Project, RunSpec, criteria};

impl Policy {
    /// `here` is the folder that the requester stands in. Checks from `proctor.toml` start from the root.
    pub fn admit_checks(
        &self,
        spec: &RunSpec,
        project: &Project,
        here: &RepoPath,
    ) -> Result<(Vec<Check>, Vec<Criterion>)> {
        let is_declared = |name: &&String| {
            project
                .checks
                .iter()
                .any(|check| check.name.as_ref() == Some(name))
        };
        let for_criteria = spec
            .criteria
            .iter()
            .flat_map(CriterionDraft::named_checks)
            .filter(is_declared);
        let chosen: Vec<_> = spec.only.iter().chain(for_criteria).cloned().collect();
        let named = match (
            spec.checks.is_empty() && spec.only.is_empty(),
            chosen.is_empty(),
        ) {
            (true, _) => project.select(&[])?,
            (false, true) => Vec::new(),
            (false, false) => project.select(&chosen)?,
        };
        let own: Vec<_> = spec
            .criteria
            .iter()
            .filter_map(CriterionDraft::own_check)
            .collect();
        let drafts: Vec<_> = named.iter().chain(&spec.checks).chain(&own).collect();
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
            let message = format!(
                "The request has {} checks, and the limit is {most}.",
                drafts.len()
            );
            return Err(Blocker::over_limit(message, "Split the request", "limits.checks").into());
        }
        let root = RepoPath::root();
        let number_of = |name: &String| {
            drafts
                .iter()
                .position(|draft| draft.name.as_ref() == Some(name))
                .map(|at| at + 1)
        };
        let mut checks = (1..)
            .zip(&drafts)
            .map(|(number, draft)| {
                let check = self.admit_check(
                    number,
                    draft,
                    spec,
                    if draft.name.is_some() { &root } else { here },
                )?;
                Ok(Check {
                    needs: draft.needs.iter().filter_map(number_of).collect(),
                    ..check
                })
            })
            .collect::<Result<Vec<_>>>()?;
        let criteria = criteria::admit(&spec.criteria, &mut checks)?;
        Ok((checks, criteria))
    }

    fn admit_check(
        &self,
        number: usize,
        draft: &CheckDraft,
        spec: &RunSpec,
        from: &RepoPath,
    ) -> Result<Check> {
        let limits = &self.settings.limits;
        let label = draft.name.as_ref().map_or_else(
            || format!("check {number}"),
            |name| format!("the check `{name}`"),
        );
        let command = draft.command.to_string();
        if draft.command.is_empty() || command.contains('\0') {
            let message = format!("The command of {label} is empty or holds a NUL byte.");
            return Err(Error::invalid(
                InputCode::Check,
                message,
                "Give it a command to run.",
            ));
        }
        for (what, length) in [
            ("command", command.len()),
            ("purpose", draft.purpose.as_ref().map_or(0, String::len)),
        ] {
            if length as u64 > limits.command.0 {
                let message = format!(
                    "The {what} of {label} has {length} bytes, and the limit is {}.",
                    limits.command
                );
                return Err(
                    Blocker::over_limit(message, "Move it into a file", "limits.command").into(),
                );
            }
        }
        // A flag overrides the project's file, and a check typed beside the flag overrides both.
        let stated = if draft.name.is_some() {
            spec.timeout.or(draft.timeout)
        } else {
            draft.timeout.or(spec.timeout)
        };
        let timeout = stated.unwrap_or(limits.timeout.min(limits.max_timeout));
        if timeout > limits.max_timeout {
            let message = format!(
                "The timeout of {label} is {timeout}, and the limit is {}.",
                limits.max_timeout
            );
            return Err(Blocker::over_limit(message, "Ask for less", "limits.max_timeout").into());
        }
        let inside = |from: &RepoPath, path: &String, what: &str| {
            from.resolve(path.as_bytes()).ok_or_else(|| {
                let message = format!("The {what} `{path}` of {label} is not inside the tree.");
                Error::invalid(
                    InputCode::Path,
                    message,
                    "Give a relative path that stays inside the captured tree.",
                )
            })
        };
        let cwd = draft
            .cwd
            .as_ref()
            .map_or_else(|| Ok(from.clone()), |cwd| inside(from, cwd, "folder"))?;
        let outputs = draft
            .outputs
            .iter()
            .chain(&spec.outputs)
            .map(|output| inside(&cwd, output, "output"));
        let junit = if draft.name.is_some() {
            spec.junit.as_ref().or(draft.junit.as_ref())
        } else {
            draft.junit.as_ref().or(spec.junit.as_ref())
        };
        Ok(Check {
            name: draft.name.clone(),
            junit: junit
                .map(|junit| inside(&cwd, junit, "report"))
                .transpose()?,
            min_tests: spec.min_tests.or(draft.min_tests),
            fails_on_base: spec.fails_on_base || draft.fails_on_base,
            command: draft.command.clone(),
            purpose: draft.purpose.clone(),
            outputs: outputs
                .collect::<Result<BTreeSet<_>>>()?
                .into_iter()
                .collect(),
            cwd,
            timeout_ms: timeout.0,
            expected_exit: spec.expect_exit.or(draft.expect_exit).unwrap_or(0),
            needs: Vec::new(),
            inputs: draft.inputs.clone(),
            inputs_id: None,
        })
    }
}
