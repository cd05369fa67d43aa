//! The host's variables that a check lacks, and that its source or its output names. No value is ever shown.

use std::collections::BTreeMap;
use std::ffi::OsString;

use aho_corasick::AhoCorasick;
use anyhow::Context as _;

use super::{Difference, DifferenceKind};
use crate::credentials::Secrets;
use crate::model::{Result, Size, matches_name, text};
use crate::service::capturing::Staged;

/// They describe the session, and no test should depend on them.
const OF_THE_SESSION: &str = "_ PWD OLDPWD SHLVL SHELL HOSTNAME LS_COLORS PROCTOR_* DOCKER_*";
const MAX_FILE_SIZE: Size = Size(256 << 10);
const MAX_FILES: usize = 20_000;
const PROSE_ENDINGS: [&str; 5] = [".md", ".rst", ".txt", ".yml", ".yaml"];
/// What comes before a name that a program reads.
const OPENINGS: [&str; 5] = ["\"", "'", "$", "${", "env."];

pub fn missing(
    host: &BTreeMap<String, OsString>,
    given: &BTreeMap<String, String>,
    staged: &Staged,
    output: &str,
    secrets: &Secrets,
) -> Result<Vec<Difference>> {
    let of_the_session: Vec<_> = OF_THE_SESSION.split(' ').map(str::to_owned).collect();
    let is_missing = |name: &&String| {
        !name.is_empty()
            && text::is_variable_name(name)
            && !given.contains_key(*name)
            && !matches_name(&of_the_session, name)
    };
    let mut names: Vec<_> = host.keys().filter(is_missing).map(String::as_str).collect();
    // Suites skip or add tests by it, and the sandbox sets it.
    names.extend((!host.contains_key("CI")).then_some("CI"));
    let finder = AhoCorasick::new(&names).context("indexing the variables' names")?;
    let mut places = BTreeMap::new();
    let mut search = |text: &[u8], place: &dyn ToString, needs_opening: bool| {
        for found in finder.find_overlapping_iter(text) {
            let before = &text[..found.start()];
            let continues = |letter: Option<&u8>| {
                letter.is_some_and(|&letter| letter.is_ascii_alphanumeric() || letter == b'_')
            };
            let is_read = OPENINGS
                .iter()
                .any(|opening| before.ends_with(opening.as_bytes()));
            let name = names[found.pattern()];
            if !continues(before.last())
                && !continues(text.get(found.end()))
                && (is_read || !needs_opening && name != "CI")
            {
                places.entry(name).or_insert_with(|| place.to_string());
            }
        }
    };
    search(output.as_bytes(), &"the output", false);
    let is_code = |name: &[u8]| {
        !PROSE_ENDINGS
            .iter()
            .any(|ending| name.ends_with(ending.as_bytes()))
    };
    for (path, _) in staged
        .capture
        .listing()
        .filter(|(path, _)| is_code(path.name()))
        .take(MAX_FILES)
    {
        search(
            &staged
                .files()
                .small_file(path, MAX_FILE_SIZE)?
                .unwrap_or_default(),
            path,
            true,
        );
    }
    let describe = |(name, place): (&str, String)| {
        let (state, remedy) = match name {
            "CI" => (
                "is set in a check and not on the host",
                "`--env CI=` empties it.".to_owned(),
            ),
            _ if secrets.protects_variable(name) => (
                "is protected, so no check gets it",
                format!("Give the test a made-up value, with `--env {name}=…`."),
            ),
            _ => (
                "is set on the host and not in a check",
                format!("Add `--env {name}`."),
            ),
        };
        Difference::new(
            DifferenceKind::VariableMissing,
            format!("{name} {state}, and {place} names it."),
            remedy,
        )
    };
    Ok(places.into_iter().map(describe).collect())
}
