//! Hands each command to the service, and prints what comes back.

use clap::CommandFactory as _;
use serde_json::json;

use super::args::{Cli, Command, Format, ImageCommand, RequestCommand, Watching};
use super::console::{Console, Tone, plain_line, plain_text};
use super::{progress, summary, terminal, views};
use crate::formats;
use crate::model::{IdPrefix, Result, exit_status};
use crate::service::{Creation, ImageSource, LogQuery, Observer, Offer, Report, Service, Source};

pub fn dispatch(command: Command, service: &Service, console: Console) -> Result<u8> {
    let print_report = |report: Report| {
        console.print(&report, summary::of_report);
        report.exit_status
    };
    let watch = |watching: Watching, execute: &dyn Fn(&dyn Observer) -> Result<Report>| {
        progress::show_during(console, watching, execute).map(print_report)
    };
    match command {
        Command::Run { options, rev, again, watching } => {
            let (ask, source) = (options.to_ask(service.folder())?, rev.map_or(Source::Tree, Source::Revision));
            return watch(watching, &|observer| {
                service.run(&source, options.policy.policy.as_deref(), &ask, again, observer)
            });
        }
        Command::Request(RequestCommand::Run { id, check, backend, image, watching }) => {
            let (id, offer) = (IdPrefix::parse(&id)?, Offer { backend, image });
            return watch(watching, &|observer| service.run_request(&id, check, &offer, observer));
        }
        Command::Request(RequestCommand::Create { snapshot, options, agent, allow_changed }) => {
            let creation = Creation { snapshot: IdPrefix::parse(&snapshot)?, agent, allow_changed };
            return service
                .create_request(&creation, options.policy.policy.as_deref(), &options.to_ask(service.folder())?)
                .map(print_report);
        }
        Command::Request(RequestCommand::Cancel { id }) => {
            return service.cancel(&IdPrefix::parse(&id)?).map(print_report);
        }
        Command::Request(RequestCommand::Approve { id }) => {
            return service.approve(&IdPrefix::parse(&id)?).map(print_report);
        }
        Command::Show { id, format } => {
            console.print(&service.show(&IdPrefix::parse(&id)?)?, |report, style| match format {
                Format::Text => summary::of_report(report, style),
                Format::Markdown => formats::markdown(report),
                Format::Report => formats::block(report),
                Format::Junit => formats::junit(report),
            })
        }
        Command::Judging(command) => return super::judging::dispatch(command, service, console),
        Command::Audit(command) => return super::audit::dispatch(command, service, console),
        Command::Capture { rev, tar, include, policy } => {
            let source = rev.map(Source::Revision).or(tar.map(Source::Tar)).unwrap_or(Source::Tree);
            console.print(&service.capture(&source, &include, policy.policy.as_deref())?, views::capture);
        }
        Command::Diff { id, live } => console.print(&service.diff(&IdPrefix::parse(&id)?, live)?, views::diff),
        Command::Logs { id, check, setup, stream, grep, tail, follow } => {
            logs(service, &IdPrefix::parse(&id)?, &LogQuery { check, setup, stream, grep, tail, follow }, console)?;
        }
        Command::Artifacts { id, out, check } => {
            console.print(&service.fetch_artifacts(&IdPrefix::parse(&id)?, check, &out)?, views::fetched)
        }
        Command::Init => console.print(&service.init()?, |made, _| {
            format!("Wrote {}:\n\n{}", plain_line(&made.path), plain_text(&made.text))
        }),
        Command::Doctor(doctor) => return doctor.run(service, console),
        Command::Shell { id } => {
            return terminal::shell(service, id.as_deref().map(IdPrefix::parse).transpose()?.as_ref(), console);
        }
        Command::Image(ImageCommand::Import { archive, from_engine, name, policy }) => {
            let source =
                from_engine.map_or_else(|| ImageSource::Archive(archive.unwrap_or_default()), ImageSource::Engine);
            let stored = service.import_image(&source, name.as_deref(), policy.policy.as_deref())?;
            console.print(&stored, |stored, _| {
                format!("Imported {}. Run it with `--backend native --image`.\n", plain_line(&stored.image.reference))
            });
        }
        Command::Image(ImageCommand::List) => console.print(&service.list_images()?, views::images),
        Command::Image(ImageCommand::Remove { name }) => {
            console.print(&service.remove_image(&name)?, |stored, _| {
                format!("Removed {}.\n", plain_line(&stored.image.reference))
            });
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "proctor", &mut script);
            console.print(&json!({ "script": String::from_utf8_lossy(&script) }), |_, _| {
                String::from_utf8_lossy(&script).into_owned()
            });
        }
    }
    Ok(exit_status::PASS)
}

/// In a pipe, one check's log is its exact bytes.
fn logs(service: &Service, id: &IdPrefix, query: &LogQuery, console: Console) -> Result<()> {
    if console.json {
        let mut logs: std::collections::BTreeMap<usize, Vec<u8>> = Default::default();
        service.logs(id, query, &mut |_, number, bytes| {
            logs.entry(number).or_default().extend_from_slice(bytes);
            true
        })?;
        let logs: Vec<_> = logs
            .iter()
            .map(|(number, bytes)| json!({ "check": number, "text": String::from_utf8_lossy(bytes) }))
            .collect();
        console.print_json(&json!({ "schema": "proctor.logs/1", "logs": logs }));
        return Ok(());
    }
    let (mut current, mut is_mid_line) = (0, false);
    service.logs(id, query, &mut |record, number, bytes| {
        if std::mem::replace(&mut current, number) != number
            && query.check.is_none()
            && !query.setup
            && record.results.len() > 1
        {
            let command =
                record.checks().find(|row| row.0 == number).map(|row| plain_line(&row.1.command)).unwrap_or_default();
            let heading = console.out.paint(format!("==> check {number}: {command} <=="), Tone::Faint);
            console
                .write(format!("{}{heading}\n", if std::mem::take(&mut is_mid_line) { "\n" } else { "" }).as_bytes());
        }
        is_mid_line = bytes.last().map_or(is_mid_line, |&last| last != b'\n');
        if console.out.is_terminal {
            console.write(plain_text(&String::from_utf8_lossy(bytes)).as_bytes())
        } else {
            console.write(bytes)
        }
    })
}
