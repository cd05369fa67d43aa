//! What Python's two setup steps share.

use crate::model::Command;

pub const MANIFESTS: &str = "pyproject.toml setup.cfg *requirements*.txt **/requirements/*.txt *constraints*.txt *.whl \
    .python-version uv.lock uv.toml poetry.lock poetry.toml environment.y*ml";
/// A manifest names these, and tools stop if they are absent.
pub const PROSE: &str =
    "README* readme* Readme* LICEN[CS]E* COPYING* NOTICE* AUTHORS* CHANGE* HISTORY* NEWS* py.typed";

pub fn line(program: &str, words: impl IntoIterator<Item = String>) -> String {
    format!("{program} {}", Command::Argv(words.into_iter().collect()))
}
