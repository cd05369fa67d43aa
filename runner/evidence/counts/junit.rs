//! JUnit XML, in the many dialects that runners write.

use std::collections::HashMap;
use std::io::Read;

use quick_xml::errors::Error;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::lines::without_escapes;
use super::xml_source::XmlSource;
use super::{
    Case, Counted, MAX_CASES, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, Runner, Status, list_once,
    shortened,
};

const MAX_ELEMENT_DEPTH: usize = 100;
const MAX_ELEMENT_NAME_BYTES: usize = 200;
/// Leaves room for the indentation, colours and entities that do not reach a message.
const MAX_RAW_TEXT_BYTES: usize = 8 * MAX_MESSAGE_BYTES;

struct Element {
    tag: String,
    line: usize,
    role: Role,
}

enum Role {
    Suite {
        name: String,
        declared_failures: u64,
        failures_before: u64,
    },
    Test(Test),
    Failure {
        message: String,
        text: String,
    },
    Other,
}

struct Test {
    name: String,
    status: Status,
    message: String,
    is_todo: bool,
    is_load_failure: bool,
    failures: u64,
    /// The failures before the try that passed.
    flaky_failures: u64,
}

/// How a report shows that a test was run again. In any other, two cases of one name are two tests.
#[derive(Clone, Copy, PartialEq)]
enum Reruns {
    /// Each try is a case, and those before the last look like passes.
    Pytest,
    /// Each try is a case, with the failures first.
    Gotestsum,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ReportError {
    /// It is XML of another kind, with this root element.
    NotAReport(String),
    /// One clause, with the line and the cause.
    Unreadable(String),
}

impl std::fmt::Display for ReportError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotAReport(root) => {
                write!(f, "the root element is {root}, not testsuites or testsuite")
            }
            Self::Unreadable(cause) => f.write_str(cause),
        }
    }
}

#[derive(Default)]
struct Report {
    counted: Counted,
    open: Vec<Element>,
    /// The failures that a suite's own numbers may include: several for one test, and those of tests still to do.
    failures_seen: u64,
    has_root: bool,
    reruns: Option<Reruns>,
    /// The tests of a suite that may have reruns, held until it ends.
    tries: Vec<Case>,
}

/// Streams, in bounded memory.
pub fn read_junit(source: impl Read) -> Result<Counted, ReportError> {
    let source = XmlSource::new(source)
        .map_err(|cause| ReportError::Unreadable(format!("line 1: {cause}")))?;
    let mut parser = quick_xml::Reader::from_reader(source);
    let config = parser.config_mut();
    config.expand_empty_elements = true;
    config.allow_dangling_amp = true;
    // These are checked here, where the line of the start tag is known.
    config.check_end_names = false;
    config.allow_unmatched_ends = true;

    let mut report = Report::default();
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        let line = parser.get_mut().start_piece();
        let step = match parser.read_event_into(&mut buffer) {
            Ok(Event::Start(tag)) if !report.has_root && !is_suite(tag.local_name().as_ref()) => {
                return Err(ReportError::NotAReport(
                    shortened(tag.local_name().as_ref(), MAX_ELEMENT_NAME_BYTES).to_owned(),
                ));
            }
            Ok(Event::Start(tag)) => report.start(&tag, line),
            Ok(Event::End(tag)) => report.end(tag.local_name().as_ref()),
            Ok(Event::Text(text)) => report.text(&text),
            Ok(Event::CData(text)) => report.text(&text),
            Ok(Event::GeneralRef(name)) => report.text(&resolved(&format!("&{};", &*name))),
            Ok(Event::Eof) => return report.finish().map_err(ReportError::Unreadable),
            Ok(_) => Ok(()),
            Err(Error::Io(cause)) => Err(cause.to_string()),
            Err(Error::Syntax(cause)) => {
                Err(format!("the report is cut off or is not XML ({cause})"))
            }
            Err(cause) => Err(shortened(&cause.to_string(), MAX_NAME_BYTES).to_owned()),
        };
        step.map_err(|cause| ReportError::Unreadable(format!("line {line}: {cause}")))?;
    }
}

impl Report {
    fn start(&mut self, element: &BytesStart, line: usize) -> Result<(), String> {
        if element.name().0.len() > MAX_ELEMENT_NAME_BYTES {
            return Err(format!(
                "an element's name is longer than {MAX_ELEMENT_NAME_BYTES} bytes"
            ));
        }
        if self.open.len() == MAX_ELEMENT_DEPTH {
            return Err(format!(
                "elements are nested more than {MAX_ELEMENT_DEPTH} deep"
            ));
        }
        let tag = element.local_name().as_ref().to_owned();
        let attribute = |key| attribute(element, key);
        let role = match (
            tag.as_str(),
            self.open.last_mut().map(|parent| &mut parent.role),
        ) {
            (tag, _) if is_suite(tag) => {
                let name = attribute("name")?;
                if matches!(name.as_str(), "pytest" | "pytest tests") {
                    self.reruns = Some(Reruns::Pytest);
                }
                // Some runners count one failure under both.
                let declared_failures =
                    declared(element, "failures")?.max(declared(element, "errors")?);
                Role::Suite {
                    name,
                    declared_failures,
                    failures_before: self.failures_seen,
                }
            }
            (_, None) => {
                return Err(format!(
                    "the root element is {tag}, not testsuites or testsuite"
                ));
            }
            ("testcase", _) => Role::Test(self.test(element)?),
            ("property", _) if attribute("name")? == "go.version" => {
                self.reruns = Some(Reruns::Gotestsum);
                Role::Other
            }
            ("flakyFailure" | "flakyError", Some(Role::Test(test))) => {
                test.flaky_failures += 1;
                Role::Other
            }
            (
                "failure" | "error" | "rerunFailure" | "rerunError",
                Some(Role::Test(_) | Role::Suite { .. }),
            ) => Role::Failure {
                message: attribute("message")?,
                text: String::new(),
            },
            ("skipped", Some(Role::Test(test))) => {
                test.is_todo |= attribute("type")? == "todo";
                if test.status == Status::Passed {
                    test.status = Status::Skipped;
                }
                Role::Other
            }
            _ => Role::Other,
        };
        self.has_root = true;
        self.open.push(Element { tag, line, role });
        Ok(())
    }

    fn test(&self, element: &BytesStart) -> Result<Test, String> {
        let class = attribute(element, "classname")?;
        let title = attribute(element, "name")?;
        let name = match class.as_str() {
            // node gives every test the same class.
            "" | "test" => {
                let suites = self.open.iter().filter_map(|open| match &open.role {
                    Role::Suite { name, .. } if open.tag == "testsuite" && !name.is_empty() => {
                        Some(name.as_str())
                    }
                    _ => None,
                });
                let titles = suites
                    .chain([title.as_str()])
                    .map(|title| shortened(title, MAX_NAME_BYTES));
                titles.collect::<Vec<_>>().join(" > ")
            }
            _ if class == title => title,
            _ => format!("{class}.{title}"),
        };
        let status = match attribute(element, "status")?.to_ascii_lowercase().as_str() {
            "fail" | "failed" | "failure" | "error" => Status::Failed,
            "notrun" | "disabled" | "skipped" => Status::Skipped,
            _ => Status::Passed,
        };
        let is_load_failure = class.starts_with("unittest.loader._FailedTest");
        Ok(Test {
            name,
            status,
            message: String::new(),
            is_todo: false,
            is_load_failure,
            failures: 0,
            flaky_failures: 0,
        })
    }

    fn text(&mut self, more: &str) -> Result<(), String> {
        match self.open.last_mut().map(|element| &mut element.role) {
            Some(Role::Failure { text, .. }) => {
                text.push_str(shortened(more, MAX_RAW_TEXT_BYTES - text.len()))
            }
            None if !more.trim_start_matches('\u{feff}').trim().is_empty() => {
                return Err(
                    "there is text outside any element, so this is not an XML report".to_owned(),
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, tag: &str) -> Result<(), String> {
        let tag = shortened(tag, MAX_ELEMENT_NAME_BYTES);
        let element = self
            .open
            .pop()
            .ok_or_else(|| format!("the element {tag} is closed but was never opened"))?;
        if element.tag != tag {
            return Err(format!(
                "{tag} is closed while the element {} from line {} is open",
                element.tag, element.line
            ));
        }
        match element.role {
            Role::Failure { message, text } => {
                let is_load_failure =
                    message == "collection failure" || text.contains("[build failed]");
                self.end_failure(&explanation(&message, &text), is_load_failure);
            }
            Role::Test(test) => self.end_test(&test),
            Role::Suite {
                declared_failures,
                failures_before,
                ..
            } => {
                self.count_tries();
                let unnamed =
                    declared_failures.saturating_sub(self.failures_seen - failures_before);
                self.failures_seen = self.failures_seen.saturating_add(unnamed);
                self.counted.claimed_failures =
                    self.counted.claimed_failures.saturating_add(unnamed);
            }
            Role::Other => {}
        }
        Ok(())
    }

    fn end_test(&mut self, test: &Test) {
        let failures = if test.status == Status::Failed {
            test.failures.max(1)
        } else {
            0
        };
        self.failures_seen = self
            .failures_seen
            .saturating_add(failures + test.flaky_failures);
        let status = if test.is_todo {
            Status::Skipped
        } else {
            test.status
        };
        if status == Status::Passed && test.flaky_failures > 0 {
            list_once(&mut self.counted.flaky, &test.name);
        }
        let case = Case {
            is_load_failure: test.is_load_failure,
            ..Case::new(&test.name, status)
        };
        self.tries.push(case.explained(&test.message));
        if self.reruns.is_none() || self.tries.len() == MAX_CASES {
            self.count_tries();
        }
    }

    /// Counts each test once, however often it was tried.
    fn count_tries(&mut self) {
        let mut tests: Vec<(Case, bool)> = Vec::new();
        let mut positions = HashMap::new();
        for case in std::mem::take(&mut self.tries) {
            let Some((known, is_flaky)) = positions
                .get(&case.name)
                .and_then(|&at: &usize| tests.get_mut(at))
            else {
                positions.insert(case.name.clone(), tests.len());
                tests.push((case, false));
                continue;
            };
            let is_rerun = match self.reruns {
                Some(Reruns::Gotestsum) => known.status == Status::Failed,
                Some(Reruns::Pytest) | None => known.status == Status::Passed,
            };
            if is_rerun || case.status == Status::Failed {
                *is_flaky = case.status == Status::Passed;
                *known = case;
            }
        }
        for (case, is_flaky) in tests {
            if is_flaky {
                list_once(&mut self.counted.flaky, &case.name);
            }
            self.counted.record(case);
        }
    }

    fn end_failure(&mut self, message: &str, is_load_failure: bool) {
        let Some(parent) = self.open.last_mut() else {
            return;
        };
        match &mut parent.role {
            Role::Test(test) => {
                test.status = Status::Failed;
                test.failures += 1;
                test.is_load_failure |= is_load_failure;
                if test.message.is_empty() {
                    message.clone_into(&mut test.message);
                }
            }
            Role::Suite { name, .. } => {
                self.failures_seen = self.failures_seen.saturating_add(1);
                self.counted.record(Case::failed(
                    if name.is_empty() { &parent.tag } else { name },
                    message,
                ));
            }
            Role::Failure { .. } | Role::Other => {}
        }
    }

    fn finish(mut self) -> Result<Counted, String> {
        if let Some(element) = self.open.last() {
            return Err(format!(
                "line {}: the element {} is never closed",
                element.line, element.tag
            ));
        }
        if !self.has_root {
            return Err("line 1: the report is empty".to_owned());
        }
        self.counted.trim();
        Ok(Counted {
            runners: vec![(Runner::Junit, 1)],
            ..self.counted
        })
    }
}

fn is_suite(tag: &str) -> bool {
    matches!(tag, "testsuites" | "testsuite")
}

/// Empty if the attribute is absent.
fn attribute(element: &BytesStart, key: &str) -> Result<String, String> {
    // The check for repeated attributes would cost more than the rest of the parsing.
    for attribute in element.attributes().with_checks(false) {
        let attribute = attribute
            .map_err(|_| format!("the element {} has a malformed attribute", element.name().0))?;
        if attribute.key.0 == key {
            return Ok(printable(&resolved(shortened(
                &attribute.value,
                MAX_RAW_TEXT_BYTES,
            ))));
        }
    }
    Ok(String::new())
}

fn declared(suite: &BytesStart, key: &str) -> Result<u64, String> {
    match attribute(suite, key)?.trim() {
        "" => Ok(0),
        value => value
            .parse()
            .map_err(|_| format!("{key}=\"{}\" is not a count", shortened(value, 40))),
    }
}

/// Resolves XML's own entities and character references. Any other stays as it is written.
fn resolved(raw: &str) -> String {
    let resolve = |piece: &str| {
        let reference = piece
            .rfind('&')
            .and_then(|start| piece.split_at_checked(start));
        let resolved = reference
            .and_then(|(plain, reference)| Some(plain.to_owned() + &unescape(reference).ok()?));
        resolved.unwrap_or_else(|| piece.to_owned())
    };
    raw.split_inclusive(';').map(resolve).collect()
}

fn printable(text: &str) -> String {
    let text = without_escapes(text)
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    text.chars()
        .filter(|letter| !letter.is_control() || matches!(letter, '\n' | '\t'))
        .collect()
}

/// Some runners put the cause in the attribute, some in the text, and some only its first words in the attribute.
fn explanation(message: &str, text: &str) -> String {
    let text = printable(text);
    let is_vague = matches!(message, "Failed" | "collection failure");
    if !text.trim().is_empty() && (is_vague || text.trim_start().starts_with(message)) {
        text
    } else {
        message.to_owned()
    }
}
