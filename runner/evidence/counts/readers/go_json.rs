//! `go test -json`: one event to a line, with the packages interleaved.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::go::{Ending, Outputs, Package, package_line, stopped_package};
use crate::evidence::counts::runs::{Mark, Reader, Recorder};
use crate::evidence::counts::{Case, MAX_NAME_BYTES, Status, append, list_once};

pub const CUES: &[&str] = &["\"Action\":"];
const MAX_OPEN_PACKAGES: usize = 1_000;

#[derive(Default)]
pub struct GoJson {
    open: BTreeMap<String, OpenPackage>,
    outputs: Outputs,
    build_errors: String,
}

struct OpenPackage {
    mark: Mark,
    package: Package,
    ending: Option<Ending>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    package: Option<String>,
    test: Option<String>,
    output: Option<String>,
}

impl Reader for GoJson {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if !line.starts_with("{\"") || !line.contains("\"Action\":") {
            return;
        }
        let Ok(event) = serde_json::from_str::<Event>(line) else {
            return;
        };
        let output = event.output.as_deref().unwrap_or_default().trim_end();
        let status = match event.action.as_str() {
            "pass" => Some(Status::Passed),
            "fail" => Some(Status::Failed),
            "skip" => Some(Status::Skipped),
            "start" | "run" | "output" => None,
            "build-output" => return append(&mut self.build_errors, output),
            _ => return,
        };
        let Some(name) = event.package.filter(|name| name.len() <= MAX_NAME_BYTES) else {
            return;
        };
        if self.open.len() == MAX_OPEN_PACKAGES && !self.open.contains_key(&name) {
            self.open.pop_first();
        }
        let open = self
            .open
            .entry(name.clone())
            .or_insert_with(|| OpenPackage {
                mark: out.begin(),
                package: Package::default(),
                ending: None,
            });
        open.package.is_verbose = true;
        match (event.test.map(|test| format!("{name}.{test}")), status) {
            (Some(test), Some(status)) => {
                open.package.counted.count(status, 1);
                out.note(Case::new(&test, status).explained(&self.outputs.take(&test)));
            }
            (None, Some(status)) => self.close(&name, status, out),
            (test, None) => {
                open.package.read_output(output);
                open.ending = package_line(output)
                    .map(|(_, ending)| ending)
                    .or(open.ending);
                if let Some(test) =
                    test.filter(|_| !output.is_empty() && !output.starts_with(['=', '-']))
                {
                    self.outputs.add(&test, output);
                }
            }
        }
    }

    fn end(&mut self, out: &mut Recorder) {
        for (name, OpenPackage { mark, package, .. }) in std::mem::take(&mut self.open) {
            let mut counted = package.counted.with_cases(out.take_mentions(None));
            list_once(&mut counted.unfinished, &stopped_package(&name));
            out.abandon(mark, counted);
        }
    }
}

impl GoJson {
    fn close(&mut self, name: &str, status: Status, out: &mut Recorder) {
        let Some(open) = self.open.remove(name) else {
            return;
        };
        let ending = match (status, open.ending) {
            (Status::Skipped, _) | (Status::Passed, Some(Ending::NoTests)) => Ending::NoTests,
            (Status::Passed, _) => Ending::Passed,
            (Status::Failed, Some(Ending::NotBuilt)) => Ending::NotBuilt,
            (Status::Failed, _) => Ending::Failed,
        };
        let prefix = format!("{name}.");
        let cases = out
            .noted()
            .extract_if(.., |case| case.name.starts_with(&prefix))
            .collect();
        let counted = open.package.close(name, ending, cases, &self.build_errors);
        // A package that was given up for lack of room still counts.
        out.settle(Some(open.mark).filter(|&mark| out.is_open(mark)), counted);
    }
}
