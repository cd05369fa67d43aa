//! Gradle, which names its test tasks and its failures. It gives numbers only after a failure.

use crate::evidence::counts::lines::{all_tallies, indent, starts_with_digit, total};
use crate::evidence::counts::runs::{Reader, Recorder};
use crate::evidence::counts::{Case, Counted, Status, list_once};

pub const CUES: &[&str] = &[
    "> Task ",
    "^:",
    "^BUILD ",
    " completed, ",
    " PASSED",
    " FAILED",
    " SKIPPED",
];

/// Tasks such as `checkstyleTest` work on the tests, and run none.
const OTHER_TASKS: [&str; 16] = [
    "assemble",
    "bundle",
    "checkstyle",
    "clean",
    "compile",
    "detekt",
    "generate",
    "javaPre",
    "kapt",
    "ksp",
    "link",
    "lint",
    "package",
    "pmd",
    "process",
    "spotbugs",
];

#[derive(Default)]
pub struct Gradle {
    has_test_task: bool,
    /// The tasks that had tests. A task's heading may be printed several times.
    tasks_with_tests: Vec<String>,
    /// From the tasks that had failures.
    summaries: u64,
    summed: Counted,
    /// From the lines that `testLogging` prints for each test.
    events: Counted,
}

impl Reader for Gradle {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if let Some((task, outcome)) = test_task(line) {
            self.has_test_task = true;
            if !matches!(outcome, "NO-SOURCE" | "SKIPPED") {
                list_once(&mut self.tasks_with_tests, task);
            }
        } else if let Some(counted) = summary(line) {
            self.summaries += 1;
            self.summed.add(counted);
        } else if line.starts_with("BUILD SUCCESSFUL") || line.starts_with("BUILD FAILED") {
            self.close(out);
        } else if let Some(case) = self.has_test_task.then(|| event(line)).flatten() {
            self.events.count(case.status, 1);
            out.note(case);
        } else if indent(line) >= 4 {
            out.explain(line);
        } else {
            out.stop_explaining();
        }
    }

    /// With -q, a failing task's numbers are all that it prints.
    fn end(&mut self, out: &mut Recorder) {
        if self.summaries > 0 {
            self.close(out);
        }
    }
}

impl Gradle {
    fn close(&mut self, out: &mut Recorder) {
        let Self {
            has_test_task,
            tasks_with_tests,
            summaries,
            summed,
            events,
        } = std::mem::take(self);
        if !has_test_task && summaries == 0 {
            return;
        }
        let is_partial = tasks_with_tests.len() as u64 > summaries && events.passed == 0;
        let failed = summed.failed.max(events.failed);
        let counted = Counted::of(
            summed.passed.max(events.passed),
            failed,
            summed.skipped.max(events.skipped),
        );
        let cases = out.take_cases(None);
        out.finish(
            None,
            Counted {
                cases,
                is_partial,
                ..counted
            },
        );
    }
}

/// Splits `> Task :app:test NO-SOURCE`. Before Gradle 4.7 the line began at the colon.
fn test_task(line: &str) -> Option<(&str, &str)> {
    let rest =
        Some(line.strip_prefix("> Task ").unwrap_or(line)).filter(|rest| rest.starts_with(':'))?;
    let (path, outcome) = rest.split_once(' ').unwrap_or((rest, ""));
    let name = path.rsplit(':').next()?;
    let is_test = name == "test"
        || name.ends_with("Test") && !OTHER_TASKS.iter().any(|other| name.starts_with(other));
    is_test.then_some((path, outcome))
}

/// Reads `4 tests completed, 1 failed, 1 skipped`.
fn summary(line: &str) -> Option<Counted> {
    let tallies = starts_with_digit(line).then(|| all_tallies(line))??;
    let [
        (all, "test completed" | "tests completed"),
        (failed, "failed"),
        ..,
    ] = tallies.as_slice()
    else {
        return None;
    };
    Some(Counted::out_of(
        *all,
        *failed,
        total(&tallies, &["skipped"]),
    ))
}

/// Reads `CartTest > adds PASSED`.
fn event(line: &str) -> Option<Case> {
    let (name, word) = line
        .rsplit_once(' ')
        .filter(|(name, _)| indent(line) == 0 && name.contains(" > "))?;
    match word {
        "PASSED" => Some(Case::new(name, Status::Passed)),
        "FAILED" => Some(Case::new(name, Status::Failed)),
        "SKIPPED" => Some(Case::new(name, Status::Skipped)),
        _ => None,
    }
}
