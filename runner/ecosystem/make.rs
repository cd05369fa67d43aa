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
    protection: Protection {
        readers: &[(
            "Makefile makefile GNUmakefile Makefile.am Makefile.in *.mk",
            recipes,
        )],
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

const HAS_TEST: Condition = Condition::Holds(|folder, file| has_target(folder, file, "test"));
const HAS_CHECK: Condition = Condition::Holds(|folder, file| has_target(folder, file, "check"));

fn has_target(folder: &dyn Folder, file: &str, target: &str) -> Result<bool> {
    let text = folder.text(file)?.unwrap_or_default();
    let mut rules = text
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']))
        .filter_map(|line| line.split_once(':'));
    Ok(rules.any(|(targets, rest)| {
        !rest.starts_with('=')
            && !targets.contains('=')
            && targets.split_whitespace().any(|word| word == target)
    }))
}
