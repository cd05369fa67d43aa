//! ctest: from its first `Start 1: name` to `75% tests passed, 1 tests failed out of 4`.

use crate::evidence::counts::lines::{number, tally};
use crate::evidence::counts::runs::{Mark, Reader, Recorder};
use crate::evidence::counts::{Case, Counted, Status, list_once};

pub const CUES: &[&str] = &[
    "Test project ",
    " Start ",
    " Test ",
    "% tests passed",
    "No tests were found",
];

#[derive(Default)]
pub struct Ctest {
    has_seen_project: bool,
    start: Option<Mark>,
    /// The summary counts a skipped test as passed, and leaves out a disabled one.
    skipped: u64,
    disabled: u64,
    failed_once: Vec<String>,
    flaky: Vec<String>,
}

impl Reader for Ctest {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if line.starts_with("Test project ") {
            *self = Self {
                has_seen_project: true,
                ..Self::default()
            };
        } else if line == "No tests were found!!!" {
            out.finish(None, Counted::default());
        } else if let Some((failed, all)) = summary(line) {
            let Self {
                start,
                skipped,
                disabled,
                flaky,
                ..
            } = std::mem::take(self);
            let mut counted =
                Counted::out_of(all, failed, skipped).with_cases(out.take_cases(start));
            counted.count(Status::Skipped, disabled);
            for case in counted
                .cases
                .iter_mut()
                .filter(|case| flaky.contains(&case.name))
            {
                *case = Case::new(&case.name, Status::Passed);
            }
            out.finish(start, Counted { flaky, ..counted });
        } else if self.has_seen_project {
            self.read_progress(line, out);
        }
    }
}

impl Ctest {
    fn read_progress(&mut self, line: &str, out: &mut Recorder) {
        if line.starts_with(' ') && line.trim_start().starts_with("Start ") {
            self.start.get_or_insert_with(|| out.begin());
            out.stop_explaining();
        } else if let Some((name, ending)) = result_line(line) {
            self.read_result(name, ending, out);
        } else {
            out.explain(line);
        }
    }

    fn read_result(&mut self, name: &str, ending: &str, out: &mut Recorder) {
        let status = if ending.starts_with("Passed") {
            if self.failed_once.iter().any(|failed| failed == name) {
                list_once(&mut self.flaky, name);
            }
            Status::Passed
        } else if ending.starts_with("Skipped") {
            self.skipped += 1;
            Status::Skipped
        } else if ending.starts_with("Not Run (Disabled)") {
            self.disabled += 1;
            Status::Skipped
        } else {
            list_once(&mut self.failed_once, name);
            Status::Failed
        };
        out.note(Case::new(name, status));
    }
}

/// Splits `2/5 Test #2: name ......***Failed    0.00 sec`.
fn result_line(line: &str) -> Option<(&str, &str)> {
    let (_, rest) = line.strip_suffix(" sec")?.split_once("Test ")?;
    let (name, ending) = rest
        .trim_start()
        .strip_prefix('#')?
        .split_once(": ")?
        .1
        .rsplit_once(" ..")?;
    Some((name, ending.trim_start_matches(['.', '*', ' '])))
}

/// The failures and the total. Newer versions leave out `0 tests failed`.
fn summary(line: &str) -> Option<(u64, u64)> {
    let (share, rest) =
        line.split_at_checked(line.bytes().take_while(u8::is_ascii_digit).count())?;
    let (failed, all) = rest
        .strip_prefix("% tests passed")?
        .split_once(" out of ")?;
    let failed = if failed.is_empty() {
        0
    } else {
        tally(failed.strip_prefix(',')?)?.0
    };
    number(share).and(number(all)).map(|all| (failed, all))
}
