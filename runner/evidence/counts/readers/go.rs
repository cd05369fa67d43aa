//! `go test`: one closing line for each package, and one line for each test that fails or runs under -v.

use std::collections::HashMap;

use crate::evidence::counts::lines::{before_duration, indent, is_duration, strip_any};
use crate::evidence::counts::runs::{Mark, Reader, Recorder};
use crate::evidence::counts::{
    Case, Counted, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, Status, append, list_once, shortened,
};

pub const CUES: &[&str] = &[
    "=== ",
    "--- ",
    "PASS",
    "^FAIL",
    "^ok",
    "^?   ",
    "coverage: ",
    "^# ",
    "^panic: ",
    "^testing: ",
];
const MAX_RUNNING_TESTS: usize = 500;

#[derive(Default)]
pub struct Go {
    start: Option<Mark>,
    package: Package,
    /// Under -v a test's output follows the line that names it as running, and otherwise its result.
    running: Option<String>,
    outputs: Outputs,
    /// The compiler's latest complaint.
    build_errors: String,
    is_in_build_errors: bool,
}

/// What a package's test binary has said.
#[derive(Default)]
pub struct Package {
    pub counted: Counted,
    pub is_verbose: bool,
    /// Its own last word, `PASS` or `FAIL`. The `ok` after it only says that the binary exited with 0.
    verdict: Option<Status>,
    has_no_tests: bool,
    panic: Option<String>,
}

/// The start of what each running test has printed.
#[derive(Default)]
pub struct Outputs(HashMap<String, String>);

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Passed,
    Failed,
    NotBuilt,
    NoTests,
}

impl Reader for Go {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if let Some((name, ending)) = package_line(line) {
            let start = self.start.take().filter(|&mark| out.is_open(mark));
            out.qualify(0, &format!("{}.", shortened(name, MAX_NAME_BYTES)));
            let cases = out.take_mentions(None);
            let counted =
                std::mem::take(&mut self.package).close(name, ending, cases, &self.build_errors);
            self.running = None;
            self.outputs = Outputs::default();
            out.finish(start, counted);
        } else if let Some(name) = running_test(line) {
            self.begin(out);
            self.package.is_verbose = true;
            self.package.verdict = None;
            self.running = Some(shortened(name, MAX_NAME_BYTES).to_owned());
        } else if let Some((name, status)) = result_line(line) {
            self.begin(out);
            self.package.counted.count(status, 1);
            self.running = None;
            out.note(Case::new(name, status).explained(&self.outputs.take(name)));
        } else {
            self.read_output(line, out);
        }
    }

    /// A test binary that is run by itself has no closing line for its package.
    fn end(&mut self, out: &mut Recorder) {
        let Some(mark) = self.start else { return };
        let package = std::mem::take(&mut self.package);
        let counted = Counted {
            cases: out.take_mentions(None),
            is_partial: !package.is_verbose,
            ..package.counted
        };
        match package.verdict {
            Some(_) => out.settle(Some(mark), counted),
            None if package.is_verbose => out.abandon(mark, counted),
            None => out.cancel(mark),
        }
    }
}

impl Go {
    fn begin(&mut self, out: &mut Recorder) {
        if !self.start.is_some_and(|mark| out.is_open(mark)) {
            self.start = Some(out.begin());
            self.package = Package::default();
        }
    }

    fn read_output(&mut self, line: &str, out: &mut Recorder) {
        self.package.read_output(line);
        if indent(line) < 4 && !line.starts_with("panic: ") {
            out.stop_explaining();
        } else if let Some(test) = &self.running {
            self.outputs.add(test, line);
        } else {
            out.explain(line);
        }
        if line.starts_with("# ") {
            self.build_errors.clear();
            self.is_in_build_errors = true;
        } else if self.is_in_build_errors {
            self.is_in_build_errors = line.contains(".go:");
            if self.is_in_build_errors {
                append(&mut self.build_errors, line);
            }
        }
    }
}

impl Package {
    pub fn read_output(&mut self, line: &str) {
        // Output without a line end may come first.
        if line.ends_with("PASS") {
            self.verdict = Some(Status::Passed);
        } else if line.ends_with("FAIL") && self.counted.failed > 0 {
            self.verdict = Some(Status::Failed);
        } else if line == "testing: warning: no tests to run" {
            self.has_no_tests = true;
        } else if line.starts_with("panic: ") && self.panic.is_none() {
            self.panic = Some(shortened(line, MAX_MESSAGE_BYTES).to_owned());
        }
    }

    pub fn close(
        self,
        name: &str,
        ending: Ending,
        cases: Vec<Case>,
        build_errors: &str,
    ) -> Counted {
        let mut counted = self.counted.with_cases(cases);
        match (ending, self.verdict) {
            (Ending::NoTests, _) => {}
            (Ending::NotBuilt, _) => {
                counted.record(
                    Case::unloadable(name).explained(&format!("the build failed\n{build_errors}")),
                );
            }
            (Ending::Failed, _) if counted.failed == 0 => {
                let cause = self
                    .panic
                    .as_deref()
                    .unwrap_or("the package failed, though no test reported it");
                counted.record(Case::failed(name, cause));
            }
            // A `TestMain` can exit with 0 after its tests have failed.
            (Ending::Failed, _) | (Ending::Passed, Some(Status::Failed)) => {}
            // In a package that passed, a failure is one that a test printed.
            (Ending::Passed, Some(_)) => {
                counted.failed = 0;
                counted.cases.retain(|case| case.status != Status::Failed);
            }
            (Ending::Passed, None) if self.is_verbose => {
                list_once(&mut counted.unfinished, &stopped_package(name))
            }
            (Ending::Passed, None) => list_once(&mut counted.silent_packages, name),
        }
        let has_run = matches!(ending, Ending::Passed | Ending::Failed) && !self.has_no_tests;
        Counted {
            is_partial: has_run && !self.is_verbose,
            ..counted
        }
    }
}

impl Outputs {
    pub fn add(&mut self, test: &str, line: &str) {
        if let Some(output) = self.0.get_mut(test) {
            append(output, line);
        } else if self.0.len() < MAX_RUNNING_TESTS && test.len() <= MAX_NAME_BYTES {
            append(self.0.entry(test.to_owned()).or_default(), line);
        }
    }

    pub fn take(&mut self, test: &str) -> String {
        self.0.remove(test).unwrap_or_default()
    }
}

pub fn stopped_package(name: &str) -> String {
    format!("go test of {name}")
}

fn running_test(line: &str) -> Option<&str> {
    strip_any(line.strip_prefix("=== ")?, &["RUN   ", "CONT  ", "NAME  "])
}

pub fn package_line(line: &str) -> Option<(&str, Ending)> {
    if !line.starts_with(['o', 'F', '?', '\t']) {
        return None;
    }
    let (verdict, rest) = line.split_once('\t')?;
    let (package, rest) = rest.split_once(['\t', ' '])?;
    let is_timed = rest
        .split(['\t', ' '])
        .next()
        .is_some_and(|time| time == "(cached)" || is_duration(time));
    let ending = match verdict {
        "ok  " if is_timed && rest.ends_with("[no tests to run]") => Ending::NoTests,
        "ok  " if is_timed => Ending::Passed,
        "FAIL" if is_timed => Ending::Failed,
        "FAIL" if matches!(rest, "[build failed]" | "[setup failed]") => Ending::NotBuilt,
        "?   " if rest == "[no test files]" => Ending::NoTests,
        "" if rest == "\tcoverage: 0.0% of statements" => Ending::NoTests,
        _ => return None,
    };
    Some((package, ending))
}

fn result_line(line: &str) -> Option<(&str, Status)> {
    // Output without a line end may come first.
    let (word, name) = before_duration(line)?
        .rsplit_once("--- ")?
        .1
        .split_once(": ")?;
    let status = match word {
        "PASS" => Status::Passed,
        "FAIL" => Status::Failed,
        "SKIP" => Status::Skipped,
        _ => return None,
    };
    // Only a subtest's result is indented. Any other is one that a test logged.
    (indent(line) == 0 || name.contains('/')).then_some((name, status))
}
