//! The Test Anything Protocol. A stream needs a header or a plan, as `ok` alone is ordinary output.

use std::ops::Range;

use super::lines::{DEEPEST_SUITE, indent, message, number, with_following};
use super::summaries::{Run, has_cut};
use super::{Case, Counted, Status, node};

struct Point<'a> {
    number: Option<u64>,
    title: &'a str,
    status: Status,
}

#[derive(Default)]
struct Stream {
    span: Range<usize>,
    has_header: bool,
    planned: Option<u64>,
    points: u64,
    is_numbered: bool,
    has_ended: bool,
}

impl Stream {
    fn at(line: usize) -> Self {
        Self { span: line..line + 1, ..Self::default() }
    }

    fn is_certain(&self) -> bool {
        let is_whole = self.planned == Some(self.points) && (self.points > 0 || self.has_ended);
        is_whole
            || (self.has_header || self.is_numbered) && (self.planned.is_some() || self.has_ended)
            || self.has_header && self.points > 0
    }

    fn is_complete(&self) -> bool {
        self.has_ended || self.planned.is_some_and(|planned| self.points >= planned)
    }
}

pub fn find(lines: &[&str]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut open: Option<Stream> = None;
    let mut close = |stream: Option<Stream>| spans.extend(stream.filter(Stream::is_certain).map(|stream| stream.span));
    for (at, line) in lines.iter().enumerate() {
        let is_subtest = line.starts_with("# Subtest");
        if let Some(stream) = open.as_mut().filter(|stream| stream.is_complete()) {
            if !is_subtest
                && line.starts_with(['#', ' '])
                && belongs_to_last_point(line, lines.get(stream.span.end - 1))
            {
                stream.span.end = at + 1;
                continue;
            }
            close(open.take());
        }
        if line.strip_prefix("TAP version ").and_then(number).is_some() {
            close(open.replace(Stream { has_header: true, ..Stream::at(at) }));
        } else if let Some(planned) = plan(line) {
            close(open.take_if(|stream| stream.planned.is_some()));
            let stream = open.get_or_insert_with(|| Stream::at(at));
            stream.has_ended = stream.points > 0 || planned == 0 && line.contains('#');
            (stream.planned, stream.span.end) = (Some(planned), at + 1);
        } else if let Some(point) = point(line) {
            if point.number == Some(1) {
                close(open.take_if(|stream| stream.is_numbered && !stream.has_header));
                open.get_or_insert_with(|| Stream::at(at)).is_numbered = true;
            }
            if let Some(stream) = open.as_mut().filter(|stream| point.is_within(stream.planned, stream.is_numbered)) {
                (stream.points, stream.span.end) = (stream.points + 1, at + 1);
            }
        } else if let Some(stream) = open.as_mut().filter(|_| line.starts_with("Bail out!")) {
            (stream.has_ended, stream.span.end) = (true, at + 1);
        } else if is_subtest {
            open.get_or_insert_with(|| Stream::at(at));
        }
    }
    close(open);
    spans
}

/// Comments and a block of YAML may follow the last point or the plan. Other indented lines are another program's.
fn belongs_to_last_point(line: &str, previous: Option<&&str>) -> bool {
    line.starts_with('#') || line == "  ---" || previous.is_some_and(|line| line.starts_with(' ') && *line != "  ...")
}

pub fn read(run: &Run) -> Option<Counted> {
    let planned = run.own.iter().find_map(|line| plan(line));
    let (cases, points) = cases(run.own, planned);
    let mut counted = Counted::by("tap");
    cases.into_iter().for_each(|case| counted.record(case));

    let closing = with_following(run.own).filter_map(|(_, following)| node::summary(following)).last();
    if let Some(closing) = closing {
        // A suite whose hook fails is in none of node's numbers.
        return Some(Counted { failed: closing.failed.max(counted.failed), cases: counted.cases, ..closing });
    }
    let is_cut = has_cut(run.own) || has_cut(run.after) && planned != Some(points);
    counted.is_partial = is_cut;
    if let Some(reason) = run.own.iter().find_map(|line| line.strip_prefix("Bail out!")) {
        counted.record(Case::failed("Bail out!", reason));
    } else if !is_cut {
        match planned {
            Some(planned) if points >= planned => {}
            Some(planned) => counted.record(Case::failed("the plan", &format!("only {points} of {planned} tests ran"))),
            None => counted.record(Case::failed("the plan", "the tests ended without a plan")),
        }
    }
    Some(counted)
}

/// The tests that have no subtests or fail by themselves, and the number of outermost points.
fn cases(lines: &[&str], planned: Option<u64>) -> (Vec<Case>, u64) {
    let mut cases: Vec<(usize, Case)> = Vec::new();
    let (mut points, mut is_numbered) = (0, false);
    let mut yaml_depth = None;
    let mut follows_point = false;
    for (line, following) in with_following(lines) {
        let (depth, text) = (indent(line), line.trim_start());
        yaml_depth = yaml_depth.filter(|&yaml| depth > yaml || depth == yaml && text != "...");
        if std::mem::take(&mut follows_point) && text == "---" {
            yaml_depth = Some(depth);
        }
        let may_be_point = yaml_depth.is_none() && depth % 4 == 0 && depth / 4 < DEEPEST_SUITE;
        let Some(point) = point(text).filter(|_| may_be_point) else { continue };
        if depth == 0 {
            is_numbered |= point.number == Some(1);
            if !point.is_within(planned, is_numbered) {
                continue;
            }
            points += 1;
        }
        follows_point = true;
        let title = match point.title {
            "" => format!("test {}", point.number.unwrap_or(points)),
            title => title.replace("\\#", "#").replace("\\\\", "\\"),
        };
        let case = Case::new(&title, point.status);
        // Subtests come before the point that sums them up.
        let (mut has_subtests, mut is_explained) = (false, false);
        for (subtest_depth, subtest) in cases.iter_mut().rev().take_while(|(subtest, _)| *subtest > depth) {
            let is_excused = point.status == Status::Skipped && subtest.status == Status::Failed;
            let status = if is_excused { Status::Skipped } else { subtest.status };
            let message = subtest.message.take().unwrap_or_default();
            *subtest = Case::new(&format!("{} > {}", case.name, subtest.name), status).explained(&message);
            *subtest_depth = depth;
            has_subtests = true;
            is_explained |= status == Status::Failed;
        }
        if !has_subtests || point.status == Status::Failed && !is_explained {
            let message = if point.status == Status::Failed { diagnosis(following, depth) } else { String::new() };
            cases.push((depth, case.explained(&message)));
        }
    }
    (cases.into_iter().map(|(_, case)| case).collect(), points)
}

/// The error in the YAML after a point, or else the comments or indented lines there.
fn diagnosis(following: &[&str], depth: usize) -> String {
    let belongs = |line: &str| {
        let text = line.trim_start();
        (indent(line) > depth || text.starts_with('#')) && !text.starts_with("# Subtest") && point(text).is_none()
    };
    let block = following.split(|line| !belongs(line)).next().unwrap_or_default();
    let error = with_following(block).find_map(|(line, following)| {
        let value = ["error: ", "message: "].iter().find_map(|key| line.trim_start().strip_prefix(key))?;
        Some(match value.starts_with(['|', '>']) {
            true => message(following, |inner| indent(inner) > indent(line)),
            false => value.trim_matches(['\'', '"']).to_owned(),
        })
    });
    error.unwrap_or_else(|| {
        let texts = block.iter().map(|line| line.trim_start_matches([' ', '#']));
        message(&texts.filter(|text| !matches!(*text, "---" | "...")).collect::<Vec<_>>(), |text| {
            !text.starts_with("at /")
        })
    })
}

fn plan(line: &str) -> Option<u64> {
    number(line.strip_prefix("1..")?.split('#').next()?.trim_end())
}

fn point(text: &str) -> Option<Point<'_>> {
    let (rest, status) = match text.strip_prefix("not ") {
        Some(rest) => (rest.strip_prefix("ok")?, Status::Failed),
        None => (text.strip_prefix("ok")?, Status::Passed),
    };
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix(' ').filter(|rest| !rest.starts_with(" \t"))? };
    let (first, after) = rest.split_once(' ').unwrap_or((rest, ""));
    let number = number(first);
    let rest = if number.is_some() { after } else { rest };
    let rest = rest.strip_prefix("- ").unwrap_or(rest);
    for (at, _) in rest.match_indices('#') {
        let (title, comment) = rest.split_at_checked(at)?;
        let word = comment.get(1..)?.trim_start().get(..4).unwrap_or_default().to_ascii_lowercase();
        if title.is_empty() || title.ends_with(' ') {
            match word.as_str() {
                "todo" => return Some(Point { number, title: title.trim(), status: Status::Skipped }),
                // A test that failed was not skipped, whatever its title says.
                "skip" if status == Status::Passed => {
                    return Some(Point { number, title: title.trim(), status: Status::Skipped });
                }
                "time" if comment.starts_with("# time=") => return Some(Point { number, title: title.trim(), status }),
                _ => {}
            }
        }
    }
    Some(Point { number, title: rest, status })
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
