//! `dotnet test`: for each assembly, from `Test run for` to one of its several forms of summary.

use crate::evidence::counts::lines::{labelled_tallies, number, strip_any, total};
use crate::evidence::counts::runs::{Mark, Reader, Recorder, push_bounded};
use crate::evidence::counts::{Case, Counted, Status};

pub const CUES: &[&str] = &[
    "^Test run ",
    "^Test Run ",
    "Failed: ",
    "^Test summary",
    "^Total tests",
    "^No test ",
    "  Passed ",
    "  Failed ",
    "  Skipped ",
    "Tests are available",
    "Tests succeeded",
];
const NOTHING_RAN: [&str; 2] = [
    "No test is available in ",
    "No test matches the given testcase filter ",
];
const RESULTS: [(&str, Status); 3] = [
    ("  Passed ", Status::Passed),
    ("  Failed ", Status::Failed),
    ("  Skipped ", Status::Skipped),
];

#[derive(Default)]
pub struct Dotnet {
    /// A solution's assemblies are tested side by side.
    open: Vec<Mark>,
    /// A summary that has one number to a line, as far as it has come.
    block: Option<Counted>,
}

impl Reader for Dotnet {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if self.block.is_some() && self.read_block(line, out) {
            return;
        }
        if line.starts_with("Test run for ") && line.contains(".dll") {
            push_bounded(&mut self.open, out.begin());
        } else if let Some(counted) = summary(line) {
            self.close(counted, out);
        } else if NOTHING_RAN.iter().any(|start| line.starts_with(start)) {
            self.close(Counted::default(), out);
        } else if line.trim_start().starts_with("Tests succeeded: '") {
            // Microsoft.Testing.Platform, when MSBuild keeps its output.
            self.close(
                Counted {
                    is_partial: true,
                    ..Counted::default()
                },
                out,
            );
        } else if line.starts_with("Total tests: ") && !self.open.is_empty()
            || is_platform_summary(line)
        {
            self.block = Some(Counted::default());
        } else if line.starts_with("Test Run Aborted") {
            out.crashed();
        } else if line == "The following Tests are available:" {
            self.open
                .pop()
                .into_iter()
                .for_each(|mark| out.cancel(mark));
        } else if !self.open.is_empty() {
            read_result(line, out);
        }
    }

    fn end(&mut self, out: &mut Recorder) {
        self.block
            .take()
            .into_iter()
            .for_each(|counted| self.close(counted, out));
    }
}

impl Dotnet {
    fn close(&mut self, counted: Counted, out: &mut Recorder) {
        self.open.retain(|&mark| out.is_open(mark));
        let cases = out.take_mentions(None);
        out.settle(self.open.pop(), counted.with_cases(cases));
    }

    fn read_block(&mut self, line: &str, out: &mut Recorder) -> bool {
        let (label, value) = line.trim_start().split_once(": ").unwrap_or_default();
        let status = match label {
            "Passed" | "succeeded" => Status::Passed,
            "Failed" | "failed" => Status::Failed,
            "Skipped" | "skipped" => Status::Skipped,
            "Total time" | "duration" => {
                self.end(out);
                return true;
            }
            _ => return false,
        };
        self.block
            .iter_mut()
            .for_each(|block| block.count(status, number(value).unwrap_or(0)));
        true
    }
}

fn read_result(line: &str, out: &mut Recorder) {
    if let Some((name, status)) = RESULTS
        .iter()
        .find_map(|(word, status)| Some((line.strip_prefix(word)?, *status)))
    {
        let timed = name.rsplit_once(" [").filter(|_| name.ends_with("s]"));
        out.note(Case::new(timed.map_or(name, |(name, _)| name), status));
    } else if line == "  Stack Trace:" || !line.starts_with(' ') {
        out.stop_explaining();
    } else if line != "  Error Message:" {
        out.explain(line);
    }
}

/// The heading of Microsoft.Testing.Platform's summary.
fn is_platform_summary(line: &str) -> bool {
    let verdict = line.strip_prefix("Test run summary: ").unwrap_or_default();
    strip_any(verdict, &["Passed!", "Failed!", "Zero tests ran"]).is_some()
}

/// Reads `Passed!  - Failed: 0, Passed: 2, Skipped: 1, …`, or from MSBuild `Test summary: total: 3, failed: 0, …`.
fn summary(line: &str) -> Option<Counted> {
    let starts = [
        "Passed!  - ",
        "Failed!  - ",
        "Skipped! - ",
        "Passed! - ",
        "Failed! - ",
        "Test summary: ",
    ];
    let tallies = labelled_tallies(strip_any(line.trim_start(), &starts)?);
    let passed = total(&tallies, &["Passed", "succeeded"]);
    let counted = Counted::of(
        passed,
        total(&tallies, &["Failed", "failed"]),
        total(&tallies, &["Skipped", "skipped"]),
    );
    (tallies.len() >= 4).then_some(counted)
}
