//! Finding where a change started, in a repository's history.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::git::{self, Location};
use super::refs::{commit_of, default_remote};
use crate::model::plain::shortened;
use crate::model::{Error, InputCode, MAX_SERIES, Position, RepoPath, Result, Size};

const MAX_NAME_CHARS: usize = 254;
pub(super) const LOCAL_DEFAULT_BRANCHES: [&str; 2] = ["refs/heads/main", "refs/heads/master"];

/// Where a revision left the trusted ref.
pub struct Fork {
    pub base: String,
    /// The trusted ref's own commit.
    pub tip: String,
    pub trusted_ref: String,
}

pub fn is_revision(location: &Location, text: &str) -> bool {
    location.is_git
        && git::open(&location.root).is_ok_and(|repository| commit_of(&repository, text).is_some())
}

/// The merge base of `revision` with `trusted`, which by default is the remote's default branch. The inner
/// error says in a sentence why there is none.
pub fn fork_point(
    location: &Location,
    revision: &str,
    trusted: Option<&str>,
) -> Result<Result<Fork, String>> {
    if !location.is_git {
        return Ok(Err("This is not a git repository.".to_owned()));
    }
    Ok(fork_in(&git::open(&location.root)?, revision, trusted))
}

/// The trusted ref's name, and its commit.
pub(super) fn trusted_tip(
    repository: &gix::Repository,
    trusted: Option<&str>,
) -> Option<(String, gix::ObjectId)> {
    let remote = default_remote(repository);
    // Only a clone records the remote's HEAD.
    let usual = ["HEAD", "main", "master"].map(|branch| format!("refs/remotes/{remote}/{branch}"));
    let candidates = trusted.map_or_else(|| usual.to_vec(), |trusted| vec![trusted.to_owned()]);
    candidates.into_iter().find_map(|name| {
        let tip = commit_of(repository, &name)?.id;
        Some((name, tip))
    })
}

pub(super) fn fork_in(
    repository: &gix::Repository,
    revision: &str,
    trusted: Option<&str>,
) -> Result<Fork, String> {
    let Some((name, tip)) = trusted_tip(repository, trusted) else {
        return Err(trusted.map_or_else(
            || "The repository has no remote with a default branch.".to_owned(),
            |trusted| format!("The trusted ref {trusted} is not in the repository."),
        ));
    };
    let bases = commit_of(repository, revision)
        .and_then(|own| repository.merge_bases_many(own.id, &[tip]).ok());
    let bases = Vec::from_iter(bases.into_iter().flatten());
    // git would merge against all of them, and could take back what no one of them shows as changed.
    if bases.len() > 1 {
        return Err(format!(
            "{revision} has several merge bases with {name}. Merge that into it, or rebase."
        ));
    }
    let base = bases.first().map(ToString::to_string);
    let fork = base.map(|base| Fork {
        base,
        tip: tip.to_string(),
        trusted_ref: name.clone(),
    });
    fork.ok_or_else(|| format!("{revision} shares no history with {name}. Is the clone shallow?"))
}

/// Where the revision left the local default branch, or else the revision itself.
pub fn local_start(location: &Location, revision: &str) -> Option<String> {
    let repository = git::open(&location.root).ok()?;
    let mut branches = LOCAL_DEFAULT_BRANCHES.into_iter();
    let fork = branches.find_map(|branch| fork_in(&repository, revision, Some(branch)).ok());
    let own = || Some(commit_of(&repository, revision)?.id.to_string());
    fork.map(|fork| fork.base).or_else(own)
}

/// Where there is no trusted ref, the local default branch stands for it.
pub fn position(
    location: &Location,
    revision: &str,
    base: &str,
    trusted: Option<&str>,
) -> Position {
    let Some(repository) = location
        .is_git
        .then(|| git::open(&location.root).ok())
        .flatten()
    else {
        return Position::default();
    };
    let find = |name: &str| Some(commit_of(&repository, name)?.id);
    let tip = trusted_tip(&repository, trusted).map(|(_, tip)| tip);
    let tip = tip.or_else(|| LOCAL_DEFAULT_BRANCHES.into_iter().find_map(find));
    let base = find(base);
    let mut commits = Vec::new();
    let mut trees = Vec::new();
    let mut next = commit_of(&repository, revision);
    while let Some(commit) =
        next.take_if(|commit| Some(commit.id) != base && trees.len() < MAX_SERIES)
    {
        commits.push(commit.id.to_string());
        trees.extend(commit.tree_id().ok().map(|tree| tree.to_string()));
        let parents = Vec::from_iter(commit.parent_ids());
        // No rebase keeps a merge, and its first parent may never lead to the base.
        next = match parents[..] {
            [parent] => repository.find_commit(parent).ok(),
            _ => None,
        };
    }
    commits.reverse();
    trees.reverse();
    Position {
        tip: tip.map(|tip| tip.to_string()),
        commits,
        trees,
        committing: date_given_to_hooks(),
    }
}

fn date_given_to_hooks() -> Option<i64> {
    let date = std::env::var("GIT_AUTHOR_DATE").ok()?;
    date.strip_prefix('@')?.split(' ').next()?.parse().ok()
}

/// The commits of a trusted ref, and of the local branch that it would be pushed from.
pub fn trunk_tips(location: &Location, trusted: Option<&str>) -> Vec<String> {
    let Ok(repository) = git::open(&location.root) else {
        return Vec::new();
    };
    let remote = format!("{}/", default_remote(&repository));
    let branch = trusted.map(|name| {
        name.trim_start_matches("refs/remotes/")
            .trim_start_matches(&remote)
    });
    let local = branch.map_or(LOCAL_DEFAULT_BRANCHES.to_vec(), |branch| vec![branch]);
    let local = local
        .into_iter()
        .find_map(|name| Some(commit_of(&repository, name)?.id));
    let tip = trusted_tip(&repository, trusted).map(|(_, tip)| tip);
    tip.iter().chain(&local).map(ToString::to_string).collect()
}

/// A commit is its own ancestor.
pub fn is_ancestor(location: &Location, earlier: &str, later: &str) -> bool {
    let fork = fork_point(location, later, Some(earlier));
    matches!(fork, Ok(Ok(fork)) if fork.base == fork.tip)
}

/// The names and addresses of the authors, co-authors and committers of what `commit` has and `base` lacks. With no
/// base, they are the commit's own.
pub fn authors(location: &Location, commit: &str, base: Option<&str>) -> Result<Vec<String>> {
    let repository = git::open(&location.root)?;
    let unreadable = |cause: &dyn std::fmt::Display| git::unreadable(&location.root, cause);
    let find =
        |revision| git::find_commit(&repository, &location.root, revision).map(|found| found.id);
    let hidden = base.map(find).transpose()?;
    let walk = repository
        .rev_walk([find(commit)?])
        .with_hidden(hidden)
        .all();
    let most = if base.is_some() { usize::MAX } else { 1 };
    let mut names = BTreeSet::new();
    for step in walk.map_err(|cause| unreadable(&cause))?.take(most) {
        let found = step.map_err(|cause| unreadable(&cause))?.object();
        let found = found.map_err(|cause| unreadable(&cause))?;
        let text = String::from_utf8_lossy(&found.data);
        let (headers, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        let signed = headers.lines().filter_map(|line| {
            line.strip_prefix("author ")
                .or(line.strip_prefix("committer "))
        });
        let trailers = message.lines().filter_map(|line| line.split_once(':'));
        let credited = trailers.filter(|(key, _)| key.eq_ignore_ascii_case("co-authored-by"));
        let people = signed.chain(credited.map(|(_, person)| person));
        let parts = people.flat_map(|person| person.split(['<', '>']).take(2));
        names.extend(parts.map(|part| shortened(part.trim(), MAX_NAME_CHARS)));
    }
    names.remove("");
    Ok(names.into_iter().collect())
}

pub fn is_shallow(location: &Location) -> bool {
    git::open(&location.root)
        .is_ok_and(|repository| repository.shallow_file().is_ok_and(|file| file.exists()))
}

/// The highest version among tags such as `v1.2.3`.
pub fn latest_release(location: &Location) -> Option<String> {
    let repository = git::open(&location.root).ok()?;
    let references = repository.references().ok()?;
    let versions = references.tags().ok()?.flatten().filter_map(|tag| {
        let name = tag.name().shorten().to_string();
        let numbers = name
            .trim_start_matches('v')
            .split('.')
            .map(|number| number.parse().ok());
        numbers.collect::<Option<Vec<u32>>>()
    });
    let numbers: Vec<_> = versions.max()?.iter().map(u32::to_string).collect();
    Some(numbers.join("."))
}

/// One file of a commit, as git stores it. `None` if the commit has no such file.
pub fn read_committed(
    location: &Location,
    commit: &str,
    path: &RepoPath,
    limit: Size,
) -> Result<Option<Vec<u8>>> {
    let repository = git::open(&location.root)?;
    let found = git::find_commit(&repository, &location.root, commit)?;
    let absent = |cause: &dyn std::fmt::Display| {
        git::absent_object(&repository, &location.root, found.id, cause)
    };
    let tree = found.tree().map_err(|cause| absent(&cause))?;
    let entry = tree
        .lookup_entry(path.components())
        .map_err(|cause| absent(&cause))?;
    let Some(entry) = entry.filter(|entry| entry.mode().is_blob_or_symlink()) else {
        return Ok(None);
    };
    let size = repository
        .find_header(entry.object_id())
        .map_err(|cause| absent(&cause))?
        .size();
    if entry.mode().is_link() || size > limit.0 {
        let message = format!(
            "In the commit {commit:.12}, {path} is a symbolic link or is larger than {limit}."
        );
        let remedy =
            "Commit the file itself, and shorten it or raise `limits.config` in a policy file.";
        return Err(Error::invalid(InputCode::Config, message, remedy));
    }
    Ok(Some(
        repository
            .find_blob(entry.object_id())
            .map_err(|cause| absent(&cause))?
            .take_data(),
    ))
}

/// The URL of the remote that `git fetch` would use, and the git directory that all work trees share.
pub fn repository_names(location: &Location) -> Result<(Option<String>, PathBuf)> {
    if !location.is_git {
        return Ok((None, location.root.clone()));
    }
    let repository = git::open(&location.root)?;
    let url = repository
        .config_snapshot()
        .string(format!("remote.{}.url", default_remote(&repository)).as_str());
    let git_dir = repository
        .common_dir()
        .canonicalize()
        .map_err(|cause| git::unreadable(&location.root, &cause))?;
    // A remote may be a path, relative to the work tree.
    let url = url.map(|url| url.to_string());
    let url = url.map(|url| {
        location
            .root
            .join(&url)
            .canonicalize()
            .map_or(url, |path| path.display().to_string())
    });
    Ok((url, git_dir))
}
