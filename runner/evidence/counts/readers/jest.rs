//! jest, which closes with `Test Suites:` and `Tests:`.

use crate::evidence::counts::lines::{
    Outline, all_tallies, indent, number, strip_any, total, without_duration,
};
use crate::evidence::counts::runs::{Reader, Recorder};
use crate::evidence::counts::{Case, Counted, MAX_NAME_BYTES, Status, shortened};

pub const CUES: &[&str] = &[
    "Test Suites:",
    "^Tests:",
    "No tests found",
    "PASS",
    "FAIL ",
    "●",
    "✓",
    "√",
    "✕",
    "×",
    "○",
    "✎",
];
const MARKS: [(&str, Status); 6] = [
    ("✓ ", Status::Passed),
    ("√ ", Status::Passed),
    ("✕ ", Status::Failed),
    ("× ", Status::Failed),
    ("○ skipped ", Status::Skipped),
    ("✎ todo ", Status::Skipped),
];

#[derive(Default)]
pub struct Jest {
    outline: Outline,
    file: String,
    has_file_failed: bool,
    is_in_tree: bool,
    /// Set between the two lines of the summary.
    failed_files: Option<u64>,
}

impl Reader for Jest {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if let Some(files) = tallies(line, "Test Suites:") {
            self.failed_files = Some(total(&files, &["failed"]));
        } else if let (Some(failed_files), Some(tests)) =
            (self.failed_files, tallies(line, "Tests:"))
        {
            *self = Self::default();
            let skipped = total(&tests, &["skipped", "todo"]);
            let cases = out.take_cases(None);
            // A file that cannot be loaded has no failed test.
            let unloadable = cases.iter().filter(|case| case.is_load_failure).count() as u64;
            let failed = total(&tests, &["failed"])
                .saturating_add(unloadable)
                .max(failed_files);
            out.finish(
                None,
                Counted::of(total(&tests, &["passed"]), failed, skipped).with_cases(cases),
            );
        } else if line
            .strip_prefix("No tests found, exiting with code ")
            .and_then(number)
            .is_some()
        {
            out.finish(None, Counted::default());
        } else if line.starts_with("  ●  process.exit called with ") {
            out.crashed();
        } else {
            self.read_results(line, out);
        }
    }
}

impl Jest {
    fn read_results(&mut self, line: &str, out: &mut Recorder) {
        let depth = indent(line);
        let text = line.trim_start();
        if out.is_explaining() {
            if depth >= 4 && !is_source(line) {
                out.explain(line)
            } else {
                out.stop_explaining()
            }
        }
        if let Some(path) = strip_any(text, &["PASS ", "FAIL "]).filter(|_| depth < 2) {
            let path = shortened(path.trim(), MAX_NAME_BYTES);
            path.split_once(" (")
                .filter(|_| path.ends_with(')'))
                .map_or(path, |(path, _)| path)
                .clone_into(&mut self.file);
            self.has_file_failed = text.starts_with("FAIL");
            self.is_in_tree = true;
            self.outline.enter(0, &self.file);
        } else if let Some(title) = line.strip_prefix("  ● ") {
            self.is_in_tree = false;
            match title {
                _ if !self.has_file_failed => {}
                "Console" => {}
                "Test suite failed to run" => out.note(Case::unloadable(&self.file)),
                _ => out.note(Case::new(
                    &format!("{} > {}", self.file, title.replace(" › ", " > ")),
                    Status::Failed,
                )),
            }
        } else if line.starts_with("  console.") {
            self.is_in_tree = false;
        } else if self.is_in_tree && depth >= 2 {
            match MARKS
                .iter()
                .find_map(|(mark, status)| Some((text.strip_prefix(mark)?, *status)))
            {
                Some((title, status)) => {
                    out.note(Case::new(
                        &self.outline.full_name(depth, without_duration(title)),
                        status,
                    ));
                    out.stop_explaining();
                }
                None => self.outline.enter(depth, text),
            }
        }
    }
}

fn tallies<'a>(line: &'a str, title: &str) -> Option<Vec<(u64, &'a str)>> {
    all_tallies(
        line.strip_prefix(title)
            .filter(|rest| rest.ends_with(" total"))?,
    )
}

/// Whether the line is from an excerpt of the test, as in `> 3 | expect(…)`.
fn is_source(line: &str) -> bool {
    line.trim_start_matches([' ', '>'])
        .split_once(" |")
        .and_then(|(place, _)| number(place))
        .is_some()
}
