//! A result as JUnit XML. A check that could not run is an error, and never a failure or a pass.

use quick_xml::escape::escape;

use super::label;
use crate::model::plain::plain_text;
use crate::model::{Effect, Outcome};
use crate::service::{CheckReport, Report};

struct Case {
    name: String,
    milliseconds: u64,
    /// The element, its type and its message.
    trouble: Option<(&'static str, String, String)>,
    output: String,
}

/// XML 1.0 cannot hold most control characters, even escaped.
fn text(text: &str) -> String {
    escape(plain_text(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).replace('\n', "&#10;")
}

fn cases(check: &CheckReport, report: &Report) -> Vec<Case> {
    let lowering = report.findings.iter().find(|finding| {
        finding.effect == Effect::Lowers && finding.check.is_none_or(|number| number == check.index)
    });
    let cause = match (&check.blocker, &check.reason, check.exit_code) {
        (Some(blocker), ..) => blocker.message.clone(),
        (_, Some(reason), _) => reason.clone(),
        (.., Some(code)) => format!("It exited with {code}."),
        _ => check.outcome.to_string(),
    };
    let element = |element| Some((element, check.outcome.to_string(), cause.clone()));
    let trouble = match check.outcome {
        Outcome::Succeeded => {
            lowering.map(|finding| ("error", finding.code.to_string(), finding.message.clone()))
        }
        Outcome::Failed => element("failure"),
        Outcome::Skipped => element("skipped"),
        _ => element("error"),
    };
    let failures = check
        .tests
        .iter()
        .flat_map(|tests| &tests.failures)
        .map(|failure| Case {
            name: failure.name.clone(),
            milliseconds: 0,
            trouble: Some((
                "failure",
                "test".to_owned(),
                failure.message.clone().unwrap_or_default(),
            )),
            output: String::new(),
        });
    let own = Case {
        name: check.command.clone(),
        milliseconds: check.duration_ms.unwrap_or(0),
        trouble,
        output: check.output.tail.clone(),
    };
    [own].into_iter().chain(failures).collect()
}

fn totals<'a>(cases: impl Iterator<Item = &'a Case> + Clone) -> String {
    let count = |element| {
        cases
            .clone()
            .filter(|case| {
                case.trouble
                    .as_ref()
                    .is_some_and(|trouble| trouble.0 == element)
            })
            .count()
    };
    let time = seconds(cases.clone().map(|case| case.milliseconds).sum());
    format!(
        r#"tests="{}" failures="{}" errors="{}" skipped="{}" time="{time}""#,
        cases.clone().count(),
        count("failure"),
        count("error"),
        count("skipped")
    )
}

fn seconds(milliseconds: u64) -> String {
    format!("{}.{:03}", milliseconds / 1000, milliseconds % 1000)
}

pub fn junit(report: &Report) -> String {
    let suites: Vec<_> = report
        .checks
        .iter()
        .map(|check| (text(label(check)), cases(check, report)))
        .collect();
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"proctor\" {}>\n",
        totals(suites.iter().flat_map(|suite| &suite.1))
    );
    for (name, cases) in &suites {
        xml += &format!("  <testsuite name=\"{name}\" {}>\n", totals(cases.iter()));
        for case in cases {
            xml += &format!(
                r#"    <testcase classname="{name}" name="{}" time="{}">"#,
                text(&case.name),
                seconds(case.milliseconds)
            );
            if let Some((element, kind, message)) = &case.trouble {
                xml += &format!(r#"<{element} type="{kind}" message="{}"/>"#, text(message));
            }
            if !case.output.is_empty() {
                xml += &format!("<system-out>{}</system-out>", text(&case.output));
            }
            xml += "</testcase>\n";
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}
