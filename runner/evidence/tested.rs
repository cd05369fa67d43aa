//! What a check's test counts show. They can lower a verdict, and never raise it.

use super::counts::{Counted, Status, read_summaries};
use crate::model::{Check, CheckResult, Finding, FindingCode, Outcome, TestCounts, TestFailure, text};

const MOST_FAILURES: usize = 200;

/// All that a check said about its tests.
#[derive(Default)]
pub struct Tested {
    /// From the declared report if there is one, and otherwise from the output.
    pub counted: Option<Counted>,
    /// Failures in the output's own summaries, which count even beside a clean report.
    failed_in_output: u64,
    /// Completes the sentence "The declared report …".
    report_fault: Option<String>,
}

/// `report` is the declared report, or what is wrong with it.
pub fn count_tests(report: Option<Result<Counted, String>>, log: &[u8]) -> Tested {
    let summaries = read_summaries(log);
    let failed_in_output = summaries.as_ref().map_or(0, |counted| counted.failed);
    match report {
        Some(Ok(counted)) => Tested { counted: Some(counted), failed_in_output, report_fault: None },
        Some(Err(fault)) => Tested { counted: summaries, failed_in_output, report_fault: Some(fault) },
        None => Tested { counted: summaries, failed_in_output, report_fault: None },
    }
}

impl Tested {
    pub fn redact(&mut self, redact: impl Fn(&str) -> String) {
        for case in self.counted.iter_mut().flat_map(|counted| &mut counted.cases) {
            case.name = redact(&case.name);
            case.message = case.message.as_deref().map(&redact);
        }
        self.report_fault = self.report_fault.as_deref().map(redact);
    }

    pub(super) fn names(&self, status: Status) -> impl Iterator<Item = &str> {
        let cases = self.counted.iter().flat_map(|counted| &counted.cases);
        cases.filter(move |case| case.status == status).map(|case| case.name.as_str())
    }

    pub fn counts(&self) -> Option<TestCounts> {
        let counted = self.counted.as_ref()?;
        let failures = counted.cases.iter().filter(|case| case.status == Status::Failed).take(MOST_FAILURES);
        Some(TestCounts {
            passed: counted.passed,
            failed: counted.failed,
            skipped: counted.skipped,
            failures: failures
                .map(|case| TestFailure { name: case.name.clone(), message: case.message.clone() })
                .collect(),
            sources: counted.runners.iter().map(|&runner| runner.to_owned()).collect(),
            partial: counted.is_partial,
        })
    }

    /// Puts the counts and their findings in the result of a check that has started.
    pub fn add_to(&self, result: &mut CheckResult, number: usize, check: &Check) {
        result.tests = self.counts();
        if !matches!(result.outcome, Outcome::Succeeded | Outcome::Failed) {
            return;
        }
        let shortfall = match (&self.report_fault, &check.junit) {
            (Some(fault), Some(path)) => Some(format!("The declared report {path} {fault}.")),
            _ if result.outcome == Outcome::Succeeded => shortfall(result.tests.as_ref(), check.min_tests),
            _ => None,
        };
        result.findings.extend(shortfall.map(|message| Finding::new(FindingCode::TooFewTests, number, message)));
        let failed = result.tests.as_ref().map_or(0, |tests| tests.failed).max(self.failed_in_output);
        if failed > 0 && result.exit_code == Some(0) {
            let message = format!("The check exited with 0, and reported {}.", text::count(failed, "failed test"));
            result.findings.push(Finding::new(FindingCode::ReportDisagrees, number, message));
        }
    }
}

fn shortfall(tests: Option<&TestCounts>, minimum: Option<u64>) -> Option<String> {
    let least = minimum.unwrap_or(1);
    match tests {
        None => minimum.filter(|&least| least > 0).map(|least| {
            format!(
                "At least {} must run, and the check reported no counts. Declare a report with --junit.",
                text::count(least, "test")
            )
        }),
        Some(tests) if tests.ran() >= least => None,
        Some(tests) if tests.partial && minimum.is_none() => None,
        Some(tests) if tests.partial => Some(format!(
            "The output does not show that {least} ran. Declare a report with --junit, or use `go test -v`."
        )),
        Some(tests) if tests.ran() == 0 && tests.skipped > 0 => {
            Some(format!("No test ran: all {} were skipped.", tests.skipped))
        }
        Some(tests) if tests.ran() == 0 => Some("No test ran.".to_owned()),
        Some(tests) => Some(format!("{} ran, and at least {least} must.", text::count(tests.ran(), "test"))),
    }
}
