//! Finds the runs of test runners in a check's output, and adds them up.

use std::cmp::Reverse;
use std::ops::Range;

use super::lines::without_escapes;
use super::{Counted, cargo, go, jest, mocha, nextest, node, pytest, tap, vitest};

/// One run of one runner, as lines without colours or trailing spaces. Blank lines are left out.
pub struct Run<'a> {
    /// Since the previous run. A runner that does not mark its start has its results here.
    pub before: &'a [&'a str],
    pub own: &'a [&'a str],
    /// Up to the next run.
    pub after: &'a [&'a str],
}

struct Reader {
    /// The lines that certainly belong to each run. A run inside another is a test's output, and is dropped.
    find: fn(&[&str]) -> Vec<Range<usize>>,
    read: fn(&Run) -> Option<Counted>,
}

const READERS: [Reader; 9] = [
    Reader { find: cargo::find, read: cargo::read },
    Reader { find: nextest::find, read: nextest::read },
    Reader { find: pytest::find, read: pytest::read },
    Reader { find: jest::find, read: jest::read },
    Reader { find: vitest::find, read: vitest::read },
    Reader { find: mocha::find, read: mocha::read },
    Reader { find: go::find, read: go::read },
    Reader { find: tap::find, read: tap::read },
    Reader { find: node::find, read: node::read },
];

/// `log` is a check's whole stored output. None if no known runner's summary is in it.
pub fn read_summaries(log: &[u8]) -> Option<Counted> {
    let text = String::from_utf8_lossy(log);
    let text = without_escapes(&text);
    let lines: Vec<&str> = text.split(['\n', '\r']).map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let runs = outermost_runs(&lines);

    let mut counted = Counted::default();
    let mut previous_end = 0;
    for (position, (span, reader)) in runs.iter().enumerate() {
        let next_start = runs.get(position + 1).map_or(lines.len(), |(next, _)| next.start);
        let part = |range: Range<usize>| lines.get(range).unwrap_or_default();
        let run =
            Run { before: part(previous_end..span.start), own: part(span.clone()), after: part(span.end..next_start) };
        counted.absorb((reader.read)(&run).unwrap_or_default());
        // Whole runs may have been lost there.
        counted.is_partial |= has_cut(run.before) || has_cut(run.after);
        previous_end = span.end;
    }
    counted.trim();
    (!counted.runners.is_empty()).then_some(counted)
}

/// Whether the note that stands for the dropped middle of a long log is among the lines.
pub fn has_cut(lines: &[&str]) -> bool {
    lines.iter().any(|line| line.starts_with("[proctor: ") && line.ends_with(" bytes dropped]"))
}

fn outermost_runs(lines: &[&str]) -> Vec<(Range<usize>, &'static Reader)> {
    let found = |reader: &'static Reader| (reader.find)(lines).into_iter().map(move |span| (span, reader));
    let mut runs: Vec<_> = READERS.iter().flat_map(found).collect();
    runs.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
    let mut covered = 0;
    runs.retain(|(span, _)| {
        let is_outermost = span.end > covered;
        covered = covered.max(span.end);
        is_outermost
    });
    runs
}
