//! Finding where a change started, in a repository's history.

use super::git::{self, Location};
use crate::model::Result;

fn commit_of(repository: &gix::Repository, revision: &str) -> Option<gix::ObjectId> {
    Some(repository.rev_parse_single(revision).ok()?.object().ok()?.peel_to_commit().ok()?.id)
}

pub fn is_revision(location: &Location, text: &str) -> bool {
    location.is_git && git::open(&location.root).is_ok_and(|repository| commit_of(&repository, text).is_some())
}

/// The merge base of `revision` with `trusted`, which by default is the remote's default branch. The inner
/// error says in a sentence why there is none.
pub fn merge_base(location: &Location, revision: &str, trusted: Option<&str>) -> Result<Result<String, String>> {
    if !location.is_git {
        return Ok(Err("This is not a git repository.".to_owned()));
    }
    let repository = git::open(&location.root)?;
    let remote = repository
        .remote_default_name(gix::remote::Direction::Fetch)
        .map_or("origin".to_owned(), |name| name.to_string());
    // Only a clone records the remote's HEAD.
    let usual = ["HEAD", "main", "master"].map(|branch| format!("refs/remotes/{remote}/{branch}"));
    let candidates = trusted.map_or_else(|| usual.to_vec(), |trusted| vec![trusted.to_owned()]);
    let Some((name, tip)) = candidates.iter().find_map(|name| Some((name, commit_of(&repository, name)?))) else {
        return Ok(Err(trusted.map_or_else(
            || "The repository has no remote with a default branch.".to_owned(),
            |trusted| format!("The trusted ref {trusted} is not in the repository."),
        )));
    };
    let found = commit_of(&repository, revision)
        .and_then(|own| repository.merge_bases_many(own, &[tip]).ok()?.first().map(ToString::to_string));
    Ok(found.ok_or_else(|| format!("{revision} shares no history with {name}. Is the clone shallow?")))
}
