//! Hands each command to the service, and prints what comes back.

use std::sync::Arc;

use clap::CommandFactory as _;
use serde_json::json;

use super::args::{Cli, Command, Format, ImageCommand, RequestCommand};
use super::console::Console;
use super::{audit, hosting, judging, login, manual, progress, summary, terminal, views};
use crate::formats;
use crate::model::plain::plain_line;
use crate::model::{IdPrefix, Result, TeamName, exit_status};
use crate::service::{self, Api, Creation, ImageSource, Observer, Offer, Report, Service, Source};

pub fn dispatch(
    command: Command,
    service: &Arc<Service>,
    shared_api: Arc<dyn Api>,
    team: Option<&TeamName>,
    console: Console,
) -> Result<u8> {
    let api = &*shared_api.clone();
    let print_report = |report: Report| {
        console.print(&report, summary::of_report);
        report.exit_status
    };
    let watch = |watching, execute: &dyn Fn(&dyn Observer) -> Result<Report>| {
        progress::show_during(console, watching, execute).map(print_report)
    };
    match command {
        Command::Run {
            options,
            rev,
            again,
            watching,
        } => {
            let spec = options.to_spec(&service.context.folder)?;
            let source = rev.map_or(Source::Tree, Source::Revision);
            return watch(watching, &|observer| {
                api.run(
                    &source,
                    options.policy.policy.as_deref(),
                    &spec,
                    again,
                    observer,
                )
            });
        }
        Command::Request(RequestCommand::Run {
            id,
            check,
            backend,
            image,
            watching,
        }) => {
            let id = IdPrefix::parse(&id)?;
            let offer = Offer {
                backend,
                image,
                is_cold: false,
            };
            return watch(watching, &|observer| {
                api.run_request(&id, check, &offer, observer)
            });
        }
        Command::Request(RequestCommand::Create {
            snapshot,
            options,
            agent,
            allow_changed,
        }) => {
            let creation = Creation {
                snapshot: IdPrefix::parse(&snapshot)?,
                agent,
                allow_changed,
            };
            return api
                .create_request(
                    &creation,
                    options.policy.policy.as_deref(),
                    &options.to_spec(&service.context.folder)?,
                )
                .map(print_report);
        }
        Command::Request(RequestCommand::Cancel { id }) => {
            return api.cancel(&IdPrefix::parse(&id)?).map(print_report);
        }
        Command::Request(RequestCommand::Approve { id }) => {
            return api.approve(&IdPrefix::parse(&id)?).map(print_report);
        }
        Command::Show { id, format } => console.print(
            &api.show(&IdPrefix::parse(&id)?)?,
            |report, page| match format {
                Format::Text => summary::of_report(report, page),
                Format::Markdown => page.text = formats::markdown(report),
                Format::Report => page.text = formats::block(report),
                Format::Sarif => summary::sarif(Some(report), &[], page),
                Format::Junit => page.text = formats::junit(report),
            },
        ),
        Command::Judging(command) => return judging::dispatch(command, service, api, console),
        Command::Audit(command) => return audit::dispatch(command, service, api, console),
        Command::Range(command) => return command.run(service, api, console),
        Command::Capture {
            rev,
            tar,
            include,
            policy,
        } => {
            let source = rev
                .map(Source::Revision)
                .or(tar.map(Source::Tar))
                .unwrap_or(Source::Tree);
            console.print(
                &api.capture(&source, &include, policy.policy.as_deref())?,
                views::capture,
            );
        }
        Command::Diff { id, live } => {
            console.print(&api.diff(&IdPrefix::parse(&id)?, live)?, views::diff)
        }
        Command::Explain { id } => {
            let id = id.as_deref().map(IdPrefix::parse).transpose()?;
            console.print(&service::explain(service, api, id)?, views::explanation)
        }
        Command::Logs(logs) => logs.print(service, api, console)?,
        Command::Hosting(command) => {
            return hosting::dispatch(command, service, shared_api, team, console);
        }
        Command::Artifacts { id, out, check } => console.print(
            &api.fetch_artifacts(&IdPrefix::parse(&id)?, check, &out)?,
            views::fetched,
        ),
        Command::Init(init) => init.run(service, console)?,
        Command::Hook(hook) => return hook.run(service, api, console),
        Command::Login { url } => login::log_in(service.clone(), &url, console)?,
        Command::Logout { url } => login::log_out(service, url.as_deref(), console)?,
        Command::Manual { out } => {
            manual::write_pages(Cli::command(), &service.context.folder.join(out))?
        }
        Command::Doctor(doctor) => return doctor.run(service, console),
        Command::Shell { id } => {
            return terminal::shell(
                service,
                id.as_deref().map(IdPrefix::parse).transpose()?.as_ref(),
                console,
            );
        }
        Command::Image(ImageCommand::Import {
            archive,
            from_engine,
            name,
            policy,
        }) => {
            let source = from_engine.map_or_else(
                || ImageSource::Archive(archive.unwrap_or_default()),
                ImageSource::Engine,
            );
            let stored =
                service::import_image(service, &source, name.as_deref(), policy.policy.as_deref())?;
            console.print(&stored, |stored, page| {
                let name = plain_line(&stored.image.reference);
                page.line(format!(
                    "Imported {name}. Run it with `--backend native --image`."
                ));
            });
        }
        Command::Image(ImageCommand::List) => {
            console.print(&service::list_images(service)?, views::images)
        }
        Command::Image(ImageCommand::Remove { name }) => {
            console.print(&service::remove_image(service, &name)?, |stored, page| {
                page.line(format!("Removed {}.", plain_line(&stored.image.reference)));
            });
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "proctor", &mut script);
            let script = String::from_utf8_lossy(&script);
            console.print(&json!({ "script": script }), |_, page| page.text += &script);
        }
    }
    Ok(exit_status::PASS)
}
