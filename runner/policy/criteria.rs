//! Acceptance criteria as they are written, and how each is tied to a request's checks.

use serde::{Deserialize, Serialize};

use super::toml_file::Named;
use crate::model::{
    Check, CheckDraft, Command, Criterion, Digest, Error, InputCode, Result, Span, text,
};

const MAX_CRITERIA: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CriterionDraft {
    /// In a file, the table's name.
    #[serde(default)]
    pub id: String,
    pub text: String,
    /// The checks that bear on it: names from proctor.toml, or numbers in the request.
    #[serde(default)]
    pub checks: Vec<CheckReference>,
    /// A check of its own, which the next five fields describe.
    pub command: Option<Command>,
    pub cwd: Option<String>,
    pub timeout: Option<Span>,
    pub junit: Option<String>,
    pub min_tests: Option<u64>,
    /// Its checks must fail on the base.
    #[serde(default)]
    pub fails_on_base: bool,
    /// A reviewer must judge it.
    #[serde(default)]
    pub review: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a check's name in quotes, or its number")]
pub enum CheckReference {
    Number(usize),
    Name(String),
}

impl Named for CriterionDraft {
    const EXAMPLE: &str = "tables such as [criteria.applies-once]";

    fn named(self, id: String) -> Self {
        Self { id, ..self }
    }
}

impl CriterionDraft {
    fn own_check_name(&self) -> String {
        format!("criterion {}", self.id)
    }

    pub(super) fn own_check(&self) -> Option<CheckDraft> {
        Some(CheckDraft {
            name: Some(self.own_check_name()),
            cwd: self.cwd.clone(),
            timeout: self.timeout,
            junit: self.junit.clone(),
            min_tests: self.min_tests,
            ..CheckDraft::new(self.command.clone()?)
        })
    }

    pub(super) fn named_checks(&self) -> impl Iterator<Item = &String> {
        self.checks.iter().filter_map(|check| {
            if let CheckReference::Name(name) = check {
                Some(name)
            } else {
                None
            }
        })
    }

    fn invalid(&self, problem: &str, remedy: &str) -> Error {
        Error::invalid(
            InputCode::Criteria,
            format!("The criterion `{}` {problem}.", self.id),
            remedy,
        )
    }

    fn numbers_in(&self, checks: &[Check]) -> Result<Vec<usize>> {
        let own = self
            .command
            .as_ref()
            .map(|_| CheckReference::Name(self.own_check_name()));
        let number_of = |reference: &CheckReference| match reference {
            CheckReference::Number(number) if (1..=checks.len()).contains(number) => Ok(*number),
            CheckReference::Number(number) => Err(self.invalid(
                &format!(
                    "names check {number}, and the request has {}",
                    text::count(checks.len(), "check")
                ),
                "Checks are numbered from 1.",
            )),
            CheckReference::Name(name) => checks
                .iter()
                .position(|check| check.name.as_ref() == Some(name))
                .map(|at| at + 1)
                .ok_or_else(|| {
                    self.invalid(
                        &format!("names the check `{name}`, which proctor.toml does not declare"),
                        "Declare it there, or give the criterion a `command` of its own.",
                    )
                }),
        };
        let numbers = self.checks.iter().chain(&own).map(number_of);
        Ok(numbers
            .collect::<Result<std::collections::BTreeSet<_>>>()?
            .into_iter()
            .collect())
    }
}

/// Ties each criterion to its checks, and marks those that must fail on the base.
pub(super) fn admit(drafts: &[CriterionDraft], checks: &mut [Check]) -> Result<Vec<Criterion>> {
    if drafts.len() > MAX_CRITERIA {
        let message = format!(
            "There are {} criteria, and the limit is {MAX_CRITERIA}.",
            drafts.len()
        );
        return Err(Error::invalid(
            InputCode::Criteria,
            message,
            "Split the task.",
        ));
    }
    let mut tied = Vec::new();
    for (at, draft) in drafts.iter().enumerate() {
        let describes_a_command = draft.cwd.is_some()
            || draft.timeout.is_some()
            || draft.junit.is_some()
            || draft.min_tests.is_some();
        if draft.id.trim().is_empty() || drafts[..at].iter().any(|earlier| earlier.id == draft.id) {
            return Err(draft.invalid(
                "has an empty id, or another's",
                "Give each criterion an id of its own.",
            ));
        } else if draft.text.trim().is_empty() {
            return Err(draft.invalid("has no text", "Say in `text` what must hold."));
        } else if describes_a_command && draft.command.is_none() {
            return Err(draft.invalid(
                "describes a command that it does not have",
                "Add `command`, or move those keys to the check in proctor.toml.",
            ));
        }
        let numbers = draft.numbers_in(checks)?;
        numbers
            .iter()
            .for_each(|number| checks[number - 1].fails_on_base |= draft.fails_on_base);
        tied.push(numbers);
    }
    let criteria = drafts.iter().zip(tied).map(|(draft, numbers)| {
        let definitions: Vec<_> = numbers
            .iter()
            .map(|number| checks[number - 1].definition())
            .collect();
        Criterion {
            digest: Digest::of_json(&(&draft.id, &draft.text, draft.review, definitions)),
            id: draft.id.clone(),
            text: draft.text.clone(),
            checks: numbers,
            needs_reviewer: draft.review,
        }
    });
    Ok(criteria.collect())
}
