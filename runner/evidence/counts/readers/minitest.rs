//! minitest: from `# Running:` to `4 runs, 1 assertions, 0 failures, 0 errors, 1 skips`.
//!
//! minitest-reporters and test-unit close in nearly the same words.

use crate::evidence::counts::lines::{all_tallies, indent, numbered, starts_with_digit, total};
use crate::evidence::counts::runs::{Mark, Reader, Recorder};
use crate::evidence::counts::{Case, Counted, Status};

pub const CUES: &[&str] = &[
    "^# Running",
    "Started with run options",
    "^Loaded suite ",
    " assertions, ",
    " s = ",
    "Failure:",
    "Error:",
];

#[derive(Default)]
pub struct Minitest {
    start: Option<Mark>,
    follows_heading: bool,
}

impl Reader for Minitest {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if matches!(line, "# Running:" | "# Running tests:")
            || line.starts_with("Started with run options ")
            || line.starts_with("Loaded suite ")
        {
            self.start = Some(out.begin());
        } else if let Some(tallies) = summary(line) {
            let skipped = total(&tallies, &["skips", "pendings", "omissions"]);
            let counted = Counted::out_of(
                total(&tallies, &["runs", "tests"]),
                total(&tallies, &["failures", "errors"]),
                skipped,
            );
            let start = self.start.take();
            let cases = out.take_cases(start);
            out.finish(start, Counted { cases, ..counted });
        } else if self.start.is_some() {
            self.read_results(line, out);
        }
    }
}

impl Minitest {
    fn read_results(&mut self, line: &str, out: &mut Recorder) {
        let text = line.trim_start();
        // Rails leaves out the number.
        let heading = numbered(text).map_or(text, |(_, heading)| heading);
        if matches!(heading, "Failure:" | "Error:" | "Skipped:") {
            self.follows_heading = heading != "Skipped:";
            out.stop_explaining();
        } else if std::mem::take(&mut self.follows_heading) {
            let name = line.trim_end_matches(':');
            out.note(Case::new(
                name.rsplit_once(" [").map_or(name, |(name, _)| name),
                Status::Failed,
            ));
        } else if let Some(case) = verbose_line(line).or_else(|| test_unit_failure(line)) {
            out.note(case);
        } else if indent(line) < 4 {
            out.explain(line);
        }
    }
}

fn summary(line: &str) -> Option<Vec<(u64, &str)>> {
    let tallies = starts_with_digit(line).then(|| all_tallies(line))??;
    matches!(
        tallies.as_slice(),
        [
            (_, "runs" | "tests"),
            (_, "assertions"),
            (_, "failures"),
            ..
        ]
    )
    .then_some(tallies)
}

/// Reads `Failure: test_adds(CartTest)` and `Error: test_adds(CartTest): RuntimeError: boom`.
fn test_unit_failure(line: &str) -> Option<Case> {
    let rest = line
        .strip_prefix("Failure: ")
        .or(line.strip_prefix("Error: "))?;
    let end = rest.find("): ").map_or(rest.len(), |at| at + 1);
    let (test, class) = rest[..end].strip_suffix(')')?.rsplit_once('(')?;
    Some(Case::new(&format!("{class}#{test}"), Status::Failed))
}

/// Reads `CartTest#test_adds = 0.00 s = .`. A failure is named in the report.
fn verbose_line(line: &str) -> Option<Case> {
    let (before, mark) = line.rsplit_once(" s = ")?;
    let status = match mark {
        "." => Status::Passed,
        "S" => Status::Skipped,
        _ => return None,
    };
    Some(Case::new(before.rsplit_once(" = ")?.0, status))
}
