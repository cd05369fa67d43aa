//! Files of a layer that are unpacked as one, with two names. A stored tree has no hard links.

use std::collections::{BTreeMap, HashMap};

use crate::model::RepoPath;
use crate::snapshot::{Item, ItemKind, Mode};

/// Cargo gives each build script both names, and in every check would copy up those that it found apart. Other equal
/// files stay apart, since `cp` refuses to copy a file onto itself.
const NAMES: [&[u8]; 2] = [b"build-script-", b"build_script_"];

/// Each second name, with the first.
pub type Twins = BTreeMap<RepoPath, RepoPath>;

pub fn twins_among(items: &[Item]) -> Twins {
    let mut first_names = HashMap::new();
    let twin = |item: &Item| {
        let ItemKind::File(entry) = item.kind else {
            return None;
        };
        let is_script = NAMES
            .iter()
            .any(|start| item.path.name().starts_with(start));
        let key = (is_script && entry.mode == Mode::Executable)
            .then(|| (item.path.parent(), entry.id, item.modified))?;
        let first = first_names.entry(key).or_insert_with(|| item.path.clone());
        (*first != item.path).then(|| (item.path.clone(), first.clone()))
    };
    items.iter().filter_map(twin).collect()
}
