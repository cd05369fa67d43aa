//! Make, in any language.

use super::support::{Condition, Ecosystem, Folder, Protection, recipes, rule};
use crate::model::Result;

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "make",
    manifests: &["Makefile", "makefile", "GNUmakefile"],
    commands: &[
        rule("Makefile", HAS_TEST, "make test"),
        rule("Makefile", HAS_CHECK, "make check"),
        rule("makefile", HAS_TEST, "make test"),
        rule("makefile", HAS_CHECK, "make check"),
        rule("GNUmakefile", HAS_TEST, "make test"),
        rule("GNUmakefile", HAS_CHECK, "make check"),
    ],
    is_task_runner: true,
    protection: Protection {
        readers: &[(
            "Makefile makefile GNUmakefile Makefile.am Makefile.in *.mk",
            recipes,
        )],
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

/// Where `check` needs `test` alone, that is often just the program which `check` then runs.
const HAS_TEST: Condition = Condition::Holds(|folder, file| {
    let is_run_by_check = prerequisites(folder, file, "check")?.is_some_and(|all| all == "test");
    Ok(!is_run_by_check && prerequisites(folder, file, "test")?.is_some())
});
const HAS_CHECK: Condition =
    Condition::Holds(|folder, file| Ok(prerequisites(folder, file, "check")?.is_some()));

/// `None` if the makefile has no such target.
fn prerequisites(folder: &dyn Folder, file: &str, target: &str) -> Result<Option<String>> {
    let text = folder.text(file)?.unwrap_or_default();
    let mut rules = text
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']))
        .filter_map(|line| line.split_once(':'));
    let rule = rules.find(|(targets, rest)| {
        !rest.starts_with('=')
            && !targets.contains('=')
            && targets.split_whitespace().any(|word| word == target)
    });
    Ok(rule.map(|(_, rest)| rest.trim().to_owned()))
}
