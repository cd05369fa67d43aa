//! just, in any language.

use super::support::{Condition, Ecosystem, Folder, Protection, recipes, rule};
use crate::model::Result;

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "just",
    manifests: &["justfile", "Justfile"],
    commands: &[
        rule("justfile", Condition::Holds(has_test), "just test"),
        rule("Justfile", Condition::Holds(has_test), "just test"),
        rule(".justfile", Condition::Holds(has_test), "just test"),
    ],
    is_task_runner: true,
    protection: Protection {
        readers: &[("justfile Justfile .justfile *.just", recipes)],
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

/// One that needs no argument.
fn has_test(folder: &dyn Folder, file: &str) -> Result<bool> {
    let text = folder.text(file)?.unwrap_or_default();
    let mut headings = text.lines().filter_map(|line| line.split_once(':'));
    Ok(headings.any(|(heading, rest)| {
        let mut words = heading.trim_start_matches('@').split(' ');
        words.next() == Some("test")
            && !rest.starts_with('=')
            && words
                .next()
                .is_none_or(|first| first.is_empty() || first.contains(['=', '*']))
    }))
}
