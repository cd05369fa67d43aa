//! What a check's tests showed, on the change and on its base.

use serde::{Deserialize, Serialize};

use super::{Digest, KeptOutput, Outcome, named_enum};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TestCounts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    /// A bounded number of them.
    pub failures: Vec<TestFailure>,
    /// `junit`, or the runners whose summaries were read.
    pub sources: Vec<String>,
    /// The runner gave no number of tests, so the counts are lower bounds.
    pub partial: bool,
    /// The tests that passed only when the runner tried them again. Each is counted once, as passed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TestFailure {
    pub name: String,
    pub message: Option<String>,
}

impl TestCounts {
    pub fn ran(&self) -> u64 {
        self.passed.saturating_add(self.failed)
    }
}

impl std::fmt::Display for TestCounts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bound = if self.partial { "at least " } else { "" };
        write!(
            f,
            "{bound}{} passed, {} failed, {} skipped",
            self.passed, self.failed, self.skipped
        )?;
        if self.flaky.is_empty() {
            Ok(())
        } else {
            write!(f, "; flaky: {}", super::text::some_of(&self.flaky))
        }
    }
}

named_enum! {
    #[derive(Default)]
    BaseResult {
        Demonstrated = "demonstrated",
        AlreadyPassing = "already_passing",
        #[default]
        NotMeasured = "not_measured",
    }
}

named_enum! {
    RestsOn {
        NamedTests = "named_tests",
        ExitCode = "exit_code",
    }
}

/// The check, run on the base with the change's test files laid over it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BaseRun {
    pub result: BaseResult,
    /// Set when the result is `demonstrated`.
    pub rests_on: Option<RestsOn>,
    /// Why it was not measured, or needed no run.
    pub reason: Option<String>,
    pub snapshot: Option<Digest>,
    pub outcome: Option<Outcome>,
    pub exit_code: Option<i32>,
    pub output: Option<KeptOutput>,
    pub tests: Option<TestCounts>,
    /// Tests that went from failing to passing, and the reverse.
    pub fixed: Vec<String>,
    pub broken: Vec<String>,
}

impl BaseRun {
    pub fn without_run(result: BaseResult, reason: impl Into<String>) -> Self {
        Self {
            result,
            reason: Some(reason.into()),
            ..Self::default()
        }
    }
}

impl std::fmt::Display for BaseRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.result)?;
        match (self.rests_on, &self.reason) {
            (Some(RestsOn::NamedTests), _) => {
                write!(f, " by {}", super::text::some_of(&self.fixed))?
            }
            (Some(RestsOn::ExitCode), _) => f.write_str(", resting on the exit code alone")?,
            (None, Some(reason)) => write!(f, ": {}", reason.trim_end_matches('.'))?,
            (None, None) => {}
        }
        if self.broken.is_empty() {
            Ok(())
        } else {
            write!(f, "; it breaks {}", super::text::some_of(&self.broken))
        }
    }
}
