//! PHPUnit: from its banner to `OK (4 tests, 4 assertions)` or `Tests: 4, Assertions: 2, Failures: 1.`

use crate::evidence::counts::lines::{
    is_marks, labelled_tallies, numbered, strip_any, tally, total,
};
use crate::evidence::counts::runs::{Mark, Reader, Recorder};
use crate::evidence::counts::{Case, Counted, Status};

pub const CUES: &[&str] = &[
    "Sebastian Bergmann",
    "^OK (",
    "^Tests: ",
    "^No tests executed",
    "^There w",
];

#[derive(Default)]
pub struct Phpunit {
    /// The banner alone is also what --version prints.
    follows_banner: bool,
    start: Option<Mark>,
    is_in_failures: bool,
}

impl Reader for Phpunit {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if line.ends_with(" by Sebastian Bergmann and contributors.") && line.contains("PHPUnit ") {
            *self = Self {
                follows_banner: true,
                ..Self::default()
            };
        } else if let Some(counted) = summary(line) {
            let start = std::mem::take(self).start;
            let cases = out.take_mentions(None);
            out.finish(start, Counted { cases, ..counted });
        } else if std::mem::take(&mut self.follows_banner) {
            let marks = line.split(' ').next().unwrap_or_default();
            if line.starts_with("Runtime: ") || is_marks(marks, ".FEWRSIDN") {
                self.start = Some(out.begin());
            }
        } else if let Some(list) = strip_any(line, &["There was ", "There were "]) {
            self.is_in_failures = matches!(
                tally(list),
                Some((_, "error:" | "errors:" | "failure:" | "failures:"))
            );
            out.stop_explaining();
        } else if let Some((_, name)) = numbered(line).filter(|_| self.is_in_failures) {
            out.note(Case::new(name, Status::Failed));
        } else if out.follows_blank {
            out.stop_explaining();
        } else {
            out.explain(line);
        }
    }
}

fn summary(line: &str) -> Option<Counted> {
    if line == "No tests executed!" {
        return Some(Counted::default());
    }
    if let Some(rest) = line.strip_prefix("OK (") {
        let (tests, assertions) = rest.strip_suffix(')')?.split_once(", ")?;
        return tally(tests)
            .filter(|_| assertions.contains(" assertion"))
            .map(|(tests, _)| Counted::of(tests, 0, 0));
    }
    let tallies = labelled_tallies(
        line.strip_suffix('.')
            .filter(|_| line.starts_with("Tests: "))?,
    );
    let skipped = total(&tallies, &["Skipped", "Incomplete"]);
    let counted = Counted::out_of(
        total(&tallies, &["Tests"]),
        total(&tallies, &["Errors", "Failures"]),
        skipped,
    );
    matches!(tallies.as_slice(), [(_, "Tests"), (_, "Assertions"), ..]).then_some(counted)
}
