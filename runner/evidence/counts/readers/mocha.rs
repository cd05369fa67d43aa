//! mocha, which closes with `3 passing (57ms)` and then explains its failures.

use crate::evidence::counts::lines::{
    MAX_SUITE_DEPTH, Outline, before_duration, indent, numbered, tally, without_duration,
};
use crate::evidence::counts::runs::{Reader, Recorder};
use crate::evidence::counts::{Case, Counted, MAX_NAME_BYTES, Status, shortened};

pub const CUES: &[&str] = &[
    " passing (",
    " pending",
    " failing",
    "✔",
    "✓",
    "√",
    "  undefined ",
];

/// Debian's build prints `undefined` for the tick.
const TICKS: [&str; 4] = ["✔ ", "✓ ", "√ ", "undefined "];

#[derive(Default)]
pub struct Mocha {
    outline: Outline,
    is_in_logged_value: bool,
    /// How many more lines may belong to the summary.
    summary_lines: usize,
    /// The numbers of the failures that are still to be explained.
    unexplained: std::ops::Range<u64>,
    /// Each failure is headed by its titles, one a line, with a colon after the last.
    titles: Vec<String>,
}

impl Reader for Mocha {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if let Some((passed, "passing")) = summary_line(line)
            .and(before_duration(line))
            .and_then(summary_line)
        {
            *self = Self {
                summary_lines: 2,
                ..Self::default()
            };
            let cases = out.take_mentions(None);
            return out.finish(None, Counted::of(passed, 0, 0).with_cases(cases));
        }
        if self.summary_lines > 0 && self.read_summary(line, out) || self.read_failure(line, out) {
            return;
        }
        let depth = indent(line);
        let text = line.trim_start();
        if depth == 0 {
            self.is_in_logged_value = line.ends_with(['{', '[']);
        } else if let Some(title) = TICKS.iter().find_map(|tick| text.strip_prefix(tick)) {
            self.is_in_logged_value = false;
            out.note(Case::new(
                &self.outline.full_name(depth, without_duration(title)),
                Status::Passed,
            ));
        } else if !self.is_in_logged_value && depth.is_multiple_of(2) && may_be_suite(text) {
            self.outline.enter(depth, text);
        }
    }
}

impl Mocha {
    fn read_summary(&mut self, line: &str, out: &mut Recorder) -> bool {
        // A line of the other stream may come between those of the summary.
        self.summary_lines -= usize::from(indent(line) == 2);
        let (Some((count, word)), Some(latest)) = (summary_line(line), out.latest()) else {
            return false;
        };
        match word {
            "pending" => latest.count(Status::Skipped, count),
            "failing" => {
                latest.count(Status::Failed, count);
                self.unexplained = 1..count.saturating_add(1);
                self.summary_lines = 0;
            }
            _ => return false,
        }
        true
    }

    fn read_failure(&mut self, line: &str, out: &mut Recorder) -> bool {
        let heading = line.strip_prefix("  ").and_then(numbered);
        let title = match heading
            .filter(|(position, _)| self.unexplained.clone().next() == Some(*position))
        {
            Some((_, title)) => {
                self.unexplained.next();
                self.titles.clear();
                title
            }
            // Titles are indented by 7, 9 and so on, and the error by 5 or 6.
            None if (1..MAX_SUITE_DEPTH).contains(&self.titles.len())
                && indent(line) == 5 + 2 * self.titles.len() =>
            {
                line.trim()
            }
            None => {
                if indent(line) > 2 {
                    out.explain(line)
                } else {
                    out.stop_explaining()
                }
                return out.is_explaining();
            }
        };
        self.titles
            .push(shortened(title, MAX_NAME_BYTES).to_owned());
        if title.ends_with(':') {
            let name = std::mem::take(&mut self.titles).join(" > ");
            out.noted().clear();
            out.note(Case::new(
                name.strip_suffix(':').unwrap_or(&name),
                Status::Failed,
            ));
            out.attach_notes();
        }
        true
    }
}

fn summary_line(line: &str) -> Option<(u64, &str)> {
    (indent(line) == 2).then(|| tally(line)).flatten()
}

/// Not a failed or pending test, nor a frame of a stack.
fn may_be_suite(text: &str) -> bool {
    let is_frame = text.starts_with("at ") && text.contains(':');
    numbered(text).is_none() && !text.starts_with("- ") && !is_frame
}
