//! How errors are shown.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde_json::json;

use super::console::{Console, Tone};
use crate::model::plain::{plain_line, plain_text};
use crate::model::{Error, InputCode, Problem, exit_status};
use crate::service::redact;

pub fn report(console: Console, error: Error, variables: &BTreeMap<String, OsString>) -> u8 {
    let Problem {
        code,
        message,
        remedy,
    } = error.problem();
    show(
        console,
        error.exit_status(),
        &code,
        &redact(&message, variables),
        &redact(&remedy, variables),
    )
}

fn show(console: Console, status: u8, code: &str, message: &str, remedy: &str) -> u8 {
    let is_refusal = status == exit_status::REFUSED;
    if console.json {
        let problem = json!({ "code": code, "message": message, "remedy": remedy });
        console.print_json(&if is_refusal {
            json!({ "error": problem, "blocker": problem })
        } else {
            json!({ "error": problem })
        });
    } else {
        let (label, tone) = if is_refusal {
            ("blocked  ", Tone::Warning)
        } else {
            ("error    ", Tone::Bad)
        };
        let label = console.err.paint(label, tone);
        let remedy = console.out.placed(remedy);
        console.eprint(&format!(
            "{label} {code}\n  {}\n  Remedy: {}\n",
            plain_line(message),
            plain_line(remedy)
        ));
    }
    status
}

pub fn report_usage(
    console: Console,
    usage: &clap::Error,
    variables: &BTreeMap<String, OsString>,
) -> u8 {
    let text = redact(&usage.render().to_string(), variables);
    if !console.json {
        console.eprint(&plain_text(&text));
        return exit_status::INVALID;
    }
    let problem = text
        .split("\n\n")
        .next()
        .unwrap_or_default()
        .trim_start_matches("error: ");
    let tip = text
        .lines()
        .find_map(|line| line.trim().strip_prefix("tip: "));
    show(
        console,
        exit_status::INVALID,
        InputCode::Usage.name(),
        &problem.split_whitespace().collect::<Vec<_>>().join(" "),
        tip.unwrap_or("Add --help to see what the command takes."),
    )
}

/// A panic is a fault of proctor's own. Leaving at once makes the checks in flight `unknown`.
pub fn report_panics(console: Console, status: u8) {
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        show(
            console,
            exit_status::FAULT,
            "internal",
            &format!("proctor panicked at {place}."),
            "This is a bug: please report it.",
        );
        std::process::exit(status.into());
    }));
}

/// For a process that answers many calls, of which a panic ends only one.
pub fn survive_panics(console: Console) {
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        console.eprint(&format!(
            "proctor panicked at {place}. This is a bug: please report it.\n"
        ));
    }));
}
