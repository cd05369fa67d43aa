//! Reads a check's output as it comes, before any of it is dropped from the log.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::Counted;
use super::lines::without_escapes;
use super::readers::{self, Registered};
use super::runs::Runs;
use crate::model::Stream;

/// Of a longer line, this much of each end is read.
const LINE_END_BYTES: usize = 4 << 10;
/// After this much, only a line with one of the readers' cues is read, and the few that follow it.
const SKIM_AFTER_BYTES: u64 = 1 << 20;
const LINES_AFTER_A_CUE: usize = 32;

/// An escape or a carriage return may hide a cue, so those find lines for a closer look.
static CUES: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let cues = readers::all()
        .into_iter()
        .flat_map(|reader| reader.cues)
        .map(|cue| cue.replacen('^', "\n", 1));
    let patterns = cues.chain(["\x1b", "\r"].map(str::to_owned));
    AhoCorasick::builder()
        .kind(Some(AhoCorasickKind::DFA))
        .build(patterns)
        .ok()
});

/// One stream's line in the making.
#[derive(Default)]
struct Partial {
    bytes: Vec<u8>,
    follows_blank: bool,
    follows_carriage_return: bool,
}

impl Partial {
    fn extend(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > 2 * LINE_END_BYTES {
            self.bytes
                .drain(LINE_END_BYTES..self.bytes.len() - LINE_END_BYTES);
        }
    }
}

pub struct Scanner {
    readers: Vec<Registered>,
    runs: Runs,
    /// The streams share no line, however their writes are interleaved.
    partials: [Partial; 2],
    bytes_before_skimming: u64,
    lines_to_read: usize,
    /// The current line, after a line end.
    anchored: Vec<u8>,
}

impl Default for Scanner {
    fn default() -> Self {
        Self::skimming_after(SKIM_AFTER_BYTES)
    }
}

impl Scanner {
    pub(super) fn skimming_after(bytes: u64) -> Self {
        Self {
            readers: readers::all(),
            runs: Runs::default(),
            partials: Default::default(),
            bytes_before_skimming: bytes,
            lines_to_read: 0,
            anchored: Vec::new(),
        }
    }

    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        let stream = usize::from(stream == Stream::Stderr);
        let mut start = 0;
        while let Some(length) = bytes[start..].iter().position(is_line_end) {
            self.partials[stream].extend(&bytes[start..start + length]);
            let end = start + length;
            let partial = &mut self.partials[stream];
            let follows_carriage_return =
                std::mem::replace(&mut partial.follows_carriage_return, bytes[end] == b'\r');
            // CRLF ends one line.
            if !follows_carriage_return || !partial.bytes.is_empty() {
                self.end_line(stream);
            }
            let skipped = if bytes[end] == b'\n' {
                self.noise_in(&bytes[end..])
            } else {
                0
            };
            start = end + skipped + 1;
            if skipped > 0 {
                self.partials[stream].follows_blank = bytes[..start].ends_with(b"\n\n");
            }
        }
        self.partials[stream].extend(&bytes[start..]);
    }

    /// `None` if no known runner showed itself.
    pub fn finish(mut self) -> Option<Counted> {
        (0..self.partials.len()).for_each(|stream| self.end_line(stream));
        for Registered { runner, reader, .. } in &mut self.readers {
            reader.end(&mut self.runs.recorder(*runner, false));
        }
        self.runs.total()
    }

    fn cues(&self) -> Option<&'static AhoCorasick> {
        if self.bytes_before_skimming == 0 {
            CUES.as_ref()
        } else {
            None
        }
    }

    /// How far it is from the line end that begins `bytes` to the one before the next line that needs reading.
    fn noise_in(&self, bytes: &[u8]) -> usize {
        let Some(cues) = self.cues().filter(|_| self.lines_to_read == 0) else {
            return 0;
        };
        let last_noise = cues.find(bytes).map_or(bytes.len(), |cue| cue.end() - 1);
        bytes[..last_noise]
            .iter()
            .rposition(is_line_end)
            .unwrap_or(0)
    }

    fn end_line(&mut self, stream: usize) {
        let mut bytes = std::mem::take(&mut self.partials[stream].bytes);
        let text = String::from_utf8_lossy(&bytes);
        let text = without_escapes(&text);
        let line = text.trim_end();
        let follows_blank =
            std::mem::replace(&mut self.partials[stream].follows_blank, line.is_empty());
        if self.is_worth_reading(line) && !line.is_empty() {
            for Registered { runner, reader, .. } in &mut self.readers {
                reader.read(line, &mut self.runs.recorder(*runner, follows_blank));
            }
        }
        self.bytes_before_skimming = self
            .bytes_before_skimming
            .saturating_sub(bytes.len() as u64 + 1);
        bytes.clear();
        self.partials[stream].bytes = bytes;
    }

    fn is_worth_reading(&mut self, line: &str) -> bool {
        let Some(cues) = self.cues() else {
            self.lines_to_read = LINES_AFTER_A_CUE;
            return true;
        };
        self.anchored.clear();
        self.anchored.push(b'\n');
        self.anchored.extend_from_slice(line.as_bytes());
        if cues.is_match(&self.anchored) {
            self.lines_to_read = LINES_AFTER_A_CUE + 1;
        }
        let is_worth_reading = self.lines_to_read > 0;
        self.lines_to_read = self.lines_to_read.saturating_sub(1);
        is_worth_reading
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
