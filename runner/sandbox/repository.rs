//! The made-up repository that a git tree has by default. Only an empty one is laid out: `repository.sh` fills it
//! when git first opens it, so a check that never uses git does not pay for it.

use super::Plan;
use crate::model::PathPatterns;

/// Holds the snapshot's own layers, read-only, under names that sort from the lowest to the highest.
pub const SOURCES: &str = "/.proctor/source";
/// Git opens both as it reads its configuration. The first starts the filling, and the second waits for its end.
pub const PIPES: [&str; 2] = [
    "/dev/shm/.proctor-git-wanted",
    "/dev/shm/.proctor-git-filled",
];

const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\
    [include]\n\tpath = proctor-wait\n";

/// Whether the workspace gets it. `--git` supplies a full one, as a layer.
pub fn is_wanted(plan: &Plan) -> bool {
    let mut provided = plan.layers.iter().flat_map(|layer| &layer.paths);
    plan.history.has_repository && !provided.any(|path| path.as_bytes() == b".git")
}

/// Its folders, each before its contents, and its files with their text. Paths start at the workspace.
#[derive(Default)]
pub struct Skeleton {
    pub folders: Vec<&'static str>,
    pub files: Vec<(&'static str, String)>,
}

impl Skeleton {
    /// Empty unless the repository is wanted.
    pub fn of(plan: &Plan) -> Self {
        if !is_wanted(plan) {
            return Self::default();
        }
        let [wanted, filled] = PIPES;
        let mut folders = vec![".git", ".git/objects", ".git/refs"];
        let mut files = vec![
            (".git/HEAD", "ref: refs/heads/main\n".to_owned()),
            (".git/config", CONFIG.to_owned()),
            (
                ".git/proctor-wait",
                format!("[include]\n\tpath = {wanted}\n\tpath = {filled}\n"),
            ),
        ];
        // On the host, a rule outside the tree may be what ignores a dependency folder.
        let provided = plan.layers.iter().flat_map(|layer| &layer.paths);
        let excluded: String = provided
            .map(|path| PathPatterns::exactly(path) + "\n")
            .collect();
        if !excluded.is_empty() {
            folders.push(".git/info");
            files.push((".git/info/exclude", excluded));
        }
        Self { folders, files }
    }
}
