//! Refusals that several steps share.

use crate::credentials::Secrets;
use crate::model::{Check, EnvironmentSpec, Error, InputCode, RepoPath, Result, text};

pub(super) fn check_number(count: usize, number: usize) -> Result<()> {
    if (1..=count).contains(&number) {
        return Ok(());
    }
    let message = format!(
        "There is no check {number}: the request has {}.",
        text::count(count, "check")
    );
    Err(Error::invalid(
        InputCode::Usage,
        message,
        format!("Give --check a number from 1 to {count}."),
    ))
}

pub(super) fn refuse_credential(text: &str, place: &str, secrets: &Secrets) -> Result<()> {
    match secrets.find(text.as_bytes()) {
        Some(source) => Err(source
            .refusal(place, "A made-up token belongs in a tracked test fixture.")
            .into()),
        None => Ok(()),
    }
}

pub(super) fn refuse_credentials<'a>(
    texts: impl IntoIterator<Item = &'a String>,
    place: &str,
    secrets: &Secrets,
) -> Result<()> {
    texts
        .into_iter()
        .try_for_each(|text| refuse_credential(text, place, secrets))
}

pub(super) fn refuse_credentials_in_checks(checks: &[Check], secrets: &Secrets) -> Result<()> {
    for (number, check) in (1..).zip(checks) {
        // Quoting can hide a value in one form of the command, and not in the other.
        let command = format!("{}\n{}", check.command, check.command.words().join("\n"));
        let paths = check
            .outputs
            .iter()
            .chain([&check.cwd])
            .chain(&check.junit)
            .map(RepoPath::to_string)
            .chain(check.inputs.iter().cloned())
            .collect::<Vec<_>>()
            .join("\n");
        for (field, text) in [
            ("command", Some(&command)),
            ("purpose", check.purpose.as_ref()),
            ("name", check.name.as_ref()),
            ("folder or output", Some(&paths)),
        ] {
            refuse_credentials(text, &format!("The {field} of check {number}"), secrets)?;
        }
    }
    Ok(())
}

pub(super) fn refuse_credentials_in_environment(
    env_spec: &EnvironmentSpec,
    secrets: &Secrets,
) -> Result<()> {
    for (name, value) in &env_spec.variables {
        refuse_credential(name, "The name of a variable", secrets)?;
        refuse_credential(value, &format!("The variable {name}"), secrets)?;
    }
    let tools = env_spec.require.iter().map(|requirement| &requirement.tool);
    refuse_credentials(tools, "A requirement", secrets)?;
    let commands = env_spec.setup.iter().map(|step| &step.command);
    refuse_credentials(commands, "The setup command", secrets)?;
    refuse_credentials(&env_spec.image, "The image's name", secrets)
}
