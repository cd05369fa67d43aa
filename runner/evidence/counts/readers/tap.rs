//! The Test Anything Protocol. A stream needs a header or a plan, as `ok` alone is ordinary output.

use super::node;
use crate::evidence::counts::lines::{MAX_SUITE_DEPTH, indent, number, strip_any};
use crate::evidence::counts::runs::{Mark, Reader, Recorder};
use crate::evidence::counts::{Case, Counted, Status};

pub const CUES: &[&str] = &[
    "^ok",
    "^not ok",
    "    ok",
    "    not ok",
    "^1..",
    "^TAP version",
    "^# ",
    "Bail out!",
    "  ---",
    "  ...",
];

struct Point<'a> {
    number: Option<u64>,
    title: &'a str,
    status: Status,
}

#[derive(Default)]
pub struct Tap {
    stream: Option<Stream>,
    summary: node::Summary,
    /// The indent of the last point, while the lines may still be about it.
    last_point: Option<usize>,
    follows_point: bool,
    yaml_depth: Option<usize>,
    /// The indent of a key such as `error: |-`, while its text goes on.
    error_depth: Option<usize>,
    has_error: bool,
}

#[derive(Default)]
struct Stream {
    mark: Mark,
    has_header: bool,
    planned: Option<u64>,
    /// The outermost ones.
    points: u64,
    is_numbered: bool,
    /// Subtests come before the point that sums them up, so each depth waits for one that is less deep.
    levels: Vec<Level>,
}

struct Level {
    depth: usize,
    first_case: usize,
    counted: Counted,
}

impl Reader for Tap {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        let depth = indent(line);
        let text = line.trim_start();
        if self.is_yaml(depth, text) {
            self.read_diagnosis(line, out);
        } else if line.strip_prefix("TAP version ").and_then(number).is_some() {
            self.end(out);
            self.open(out).has_header = true;
        } else if let Some(planned) = plan(line) {
            self.read_plan(planned, line, out);
        } else if let Some(point) =
            point(text).filter(|_| depth.is_multiple_of(4) && depth / 4 < MAX_SUITE_DEPTH)
        {
            self.read_point(&point, depth, out);
        } else if let Some(reason) = line.strip_prefix("Bail out!") {
            if let Some(stream) = self.stream.take() {
                stream.close(Some(Case::failed("Bail out!", reason)), out);
            }
        } else if line.starts_with("# Subtest") {
            self.last_point = None;
            self.open(out);
        } else if let Some(numbers) = line
            .strip_prefix("# ")
            .and_then(|text| self.summary.read(text))
        {
            if let Some(latest) = out.latest() {
                latest.passed = numbers.passed;
                // A suite whose hook fails is in none of node's numbers.
                latest.failed = latest.failed.max(numbers.failed);
                latest.skipped = numbers.skipped;
            }
        } else if self
            .last_point
            .is_some_and(|point| depth > point || text.starts_with('#'))
        {
            self.read_diagnosis(line, out);
        } else {
            self.last_point = None;
        }
    }

    /// Gives up a stream that has not met its plan.
    fn end(&mut self, out: &mut Recorder) {
        let Some(stream) = self.stream.take() else {
            return;
        };
        let cause = match stream.planned {
            Some(planned) => format!("only {} of {planned} tests ran", stream.points),
            None if stream.has_header => "the tests ended without a plan".to_owned(),
            None => return out.cancel(stream.mark),
        };
        let mark = stream.mark;
        let counted = stream.sum(Some(Case::failed("the plan", &cause)), out);
        out.abandon(mark, counted);
    }
}

impl Tap {
    fn open(&mut self, out: &mut Recorder) -> &mut Stream {
        self.stream.take_if(|stream| !out.is_open(stream.mark));
        self.stream.get_or_insert_with(|| Stream {
            mark: out.begin(),
            ..Stream::default()
        })
    }

    fn is_yaml(&mut self, depth: usize, text: &str) -> bool {
        let is_opening = std::mem::take(&mut self.follows_point) && text == "---" && depth > 0;
        let is_within = self.yaml_depth.is_some_and(|yaml| depth >= yaml);
        if is_opening {
            self.yaml_depth = Some(depth);
        } else if !is_within || self.yaml_depth == Some(depth) && text == "..." {
            self.yaml_depth = None;
        }
        is_opening || is_within
    }

    fn read_plan(&mut self, planned: u64, line: &str, out: &mut Recorder) {
        if self
            .stream
            .as_ref()
            .is_some_and(|stream| stream.planned.is_some())
        {
            self.end(out);
        }
        if planned == 0 && self.stream.is_none() && !line.contains('#') {
            return;
        }
        self.last_point = None;
        self.open(out).planned = Some(planned);
        self.close_if_met(out);
    }

    fn read_point(&mut self, point: &Point, depth: usize, out: &mut Recorder) {
        if depth == 0 && point.number == Some(1) {
            if self
                .stream
                .as_ref()
                .is_some_and(|stream| stream.is_numbered && !stream.has_header)
            {
                self.end(out);
            }
            self.open(out).is_numbered = true;
        }
        let Some(stream) = self.stream.as_mut() else {
            return;
        };
        if depth == 0 && !point.is_within(stream.planned, stream.is_numbered) {
            return;
        }
        stream.add(point, depth, out);
        self.last_point = Some(depth);
        self.follows_point = true;
        self.error_depth = None;
        self.has_error = false;
        self.close_if_met(out);
    }

    fn close_if_met(&mut self, out: &mut Recorder) {
        if let Some(stream) = self.stream.take_if(|stream| {
            stream
                .planned
                .is_some_and(|planned| stream.points >= planned)
        }) {
            stream.close(None, out);
        }
    }

    /// A failure's message is the error in the YAML after it, or else the comments or indented lines there.
    fn read_diagnosis(&mut self, line: &str, out: &mut Recorder) {
        let text = line.trim_start_matches([' ', '#']);
        let error = strip_any(text, &["error: ", "message: "]);
        if self.error_depth.is_some_and(|key| indent(line) > key) {
            out.explain(line);
        } else if self.has_error || text.starts_with("at /") {
            self.error_depth = None;
            out.stop_explaining();
        } else if let Some(value) = error.filter(|_| out.is_explaining()) {
            self.has_error = true;
            out.explain_anew();
            if value.starts_with(['|', '>']) {
                self.error_depth = Some(indent(line));
            } else {
                out.explain(value.trim_matches(['\'', '"']));
            }
        } else if !matches!(text, "---" | "..." | "") {
            out.explain(text);
        }
    }
}

impl Stream {
    /// The tests are the points that have no subtests, or that fail by themselves.
    fn add(&mut self, point: &Point, depth: usize, out: &mut Recorder) {
        self.points += u64::from(depth == 0);
        let title = match point.title {
            "" => format!("test {}", point.number.unwrap_or(self.points)),
            title => title.replace("\\#", "#").replace("\\\\", "\\"),
        };
        let deeper = self
            .levels
            .split_off(self.levels.partition_point(|level| level.depth <= depth));
        let first_case = deeper
            .first()
            .map_or(out.noted().len(), |level| level.first_case);
        let mut counted = Counted::default();
        if !deeper.is_empty() {
            deeper
                .into_iter()
                .for_each(|level| counted.add(level.counted));
            out.qualify(first_case, &format!("{title} > "));
        }
        if point.status == Status::Skipped && counted.failed > 0 {
            let excused = std::mem::take(&mut counted.failed);
            counted.count(Status::Skipped, excused);
            for case in out
                .noted()
                .iter_mut()
                .skip(first_case)
                .filter(|case| case.status == Status::Failed)
            {
                *case = Case::new(&case.name, Status::Skipped);
            }
        }
        out.stop_explaining();
        if counted.total() == 0 || point.status == Status::Failed && counted.failed == 0 {
            counted.count(point.status, 1);
            out.note(Case::new(&title, point.status));
        }
        match self.levels.last_mut().filter(|level| level.depth == depth) {
            Some(level) => level.counted.add(counted),
            None => self.levels.push(Level {
                depth,
                first_case,
                counted,
            }),
        }
    }

    fn sum(self, failure: Option<Case>, out: &mut Recorder) -> Counted {
        let mut counted = Counted::of(0, u64::from(failure.is_some()), 0);
        failure.into_iter().for_each(|case| out.note(case));
        self.levels
            .into_iter()
            .for_each(|level| counted.add(level.counted));
        counted.with_cases(out.take_mentions(Some(self.mark)))
    }

    fn close(self, failure: Option<Case>, out: &mut Recorder) {
        // Without either, what began the stream may have been ordinary output.
        let is_span_certain = self.has_header || self.is_numbered;
        let mark = Some(self.mark);
        let counted = self.sum(failure, out);
        if is_span_certain {
            out.finish(mark, counted)
        } else {
            out.settle(mark, counted)
        }
    }
}

fn plan(line: &str) -> Option<u64> {
    number(line.strip_prefix("1..")?.split('#').next()?.trim_end())
}

fn point(text: &str) -> Option<Point<'_>> {
    let (rest, status) = match text.strip_prefix("not ") {
        Some(rest) => (rest.strip_prefix("ok")?, Status::Failed),
        None => (text.strip_prefix("ok")?, Status::Passed),
    };
    let rest = if rest.is_empty() {
        rest
    } else {
        rest.strip_prefix(' ')
            .filter(|rest| !rest.starts_with(" \t"))?
    };
    let (first, after) = rest.split_once(' ').unwrap_or((rest, ""));
    let number = number(first);
    let rest = if number.is_some() { after } else { rest };
    let rest = rest.strip_prefix("- ").unwrap_or(rest);
    for (at, _) in rest.match_indices('#') {
        let (title, comment) = rest.split_at_checked(at)?;
        let word = comment
            .get(1..)?
            .trim_start()
            .get(..4)
            .unwrap_or_default()
            .to_ascii_lowercase();
        let status = match word.as_str() {
            _ if !title.is_empty() && !title.ends_with(' ') => continue,
            "todo" => Status::Skipped,
            // A test that failed was not skipped, whatever its title says.
            "skip" if status == Status::Passed => Status::Skipped,
            "time" if comment.starts_with("# time=") => status,
            _ => continue,
        };
        return Some(Point {
            number,
            title: title.trim(),
            status,
        });
    }
    Some(Point {
        number,
        title: rest,
        status,
    })
}

impl Point<'_> {
    /// Tells a point from output such as `ok 200`, or a bare `ok` among numbered points.
    fn is_within(&self, planned: Option<u64>, is_numbered: bool) -> bool {
        match self.number {
            _ if self.status == Status::Failed => true,
            Some(number) => planned.is_none_or(|planned| number <= planned),
            None => !is_numbered,
        }
    }
}
