//! Finds out whether an environment meets `--require`. The tools are asked inside a sandbox, with an
//! empty workspace, because `proctor.toml` may name any program.

use std::collections::BTreeMap;

use crate::model::{BlockerCode, Ending, Environment, Error, Exit, Requirement, Result};
use crate::service::executing::Invoker;

/// Takes pairs of a tool and whether to ask its version. Prints one NUL-ended record for each.
const SCRIPT: &str = r#"while [ $# -gt 0 ]; do
    if command -v "$1" >/dev/null; then
        said=
        [ "$2" = false ] || said=$("$1" --version 2>&1) || said=$("$1" version 2>&1) || said=$("$1" -version 2>&1) || said=
        printf 'found %s' "$said"
    fi
    printf '\000'
    shift 2
done"#;

/// Each requirement with the version that met it.
pub(super) fn probe(
    invoker: Invoker,
    environment: &Environment,
    requirements: &[Requirement],
) -> Result<BTreeMap<String, Option<String>>> {
    let said = ask_tools(invoker, environment, requirements)?;
    let mut records = said.split('\0');
    let mut met = BTreeMap::new();
    for requirement in requirements {
        let banner = records
            .next()
            .and_then(|record| record.strip_prefix("found "));
        let version = banner.and_then(Requirement::version_in);
        if banner.is_none() || !requirement.is_met_by(version) {
            let tool = &requirement.tool;
            let found = match (banner, version) {
                (None, _) => format!("no {tool}"),
                (_, None) => format!("a {tool} that reports no version"),
                (_, Some(version)) => format!("{tool} {version}"),
            };
            return Err(Error::refused(
                BlockerCode::EnvironmentMismatch,
                format!(
                    "require: the request needs {requirement}, and the environment has {found}."
                ),
                "Install it and put it on PATH, or choose an image that has it.",
            ));
        }
        met.insert(requirement.to_string(), version.map(str::to_owned));
    }
    Ok(met)
}

fn ask_tools(
    invoker: Invoker,
    environment: &Environment,
    requirements: &[Requirement],
) -> Result<String> {
    let pairs = requirements.iter().flat_map(|requirement| {
        [
            requirement.tool.clone(),
            requirement.needs_version().to_string(),
        ]
    });
    let argv = ["/bin/sh", "-c", SCRIPT, "probe"]
        .map(str::to_owned)
        .into_iter()
        .chain(pairs)
        .collect();
    let (observation, said) = invoker.invoke_on_nothing(environment, argv);
    match observation.ending {
        Ending::Exited(Exit::Code(0)) => Ok(said),
        Ending::NotStarted(blocker) => Err(blocker.into()),
        Ending::Cancelled => Err(Error::Interrupted),
        _ => Err(Error::refused(
            BlockerCode::SandboxUnavailable,
            "The sandbox that asks the required tools for their versions did not finish.",
            "Check that each tool answers `--version`, then try again.",
        )),
    }
}
