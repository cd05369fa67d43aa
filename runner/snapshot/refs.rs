//! Resolving a revision, however the repository keeps its refs.

use super::reftable::{self, Refs, Target};

/// Git's own bound on a chain of symbolic refs.
const MAX_SYMBOLIC_DEPTH: usize = 5;
/// In a linked work tree these are its own, as are names such as `HEAD`.
const PRIVATE_PREFIXES: [&str; 3] = ["refs/bisect/", "refs/worktree/", "refs/rewritten/"];

fn has_reftables(repository: &gix::Repository) -> bool {
    let storage = repository.config_snapshot().string("extensions.refStorage");
    storage.is_some_and(|storage| storage == "reftable")
}

/// The local ones, by their short names.
pub fn branches(repository: &gix::Repository) -> Vec<(String, gix::ObjectId)> {
    let named = |name: &[u8], id| {
        let name = name.strip_prefix(b"refs/heads/")?;
        Some((String::from_utf8_lossy(name).into_owned(), id))
    };
    if has_reftables(repository) {
        let refs = reftable::read(repository.common_dir()).unwrap_or_default();
        let branch = |(name, target): (Vec<u8>, Target)| match target {
            Target::Object(id) => named(&name, id),
            Target::Symbolic(_) => None,
        };
        return refs.into_iter().filter_map(branch).collect();
    }
    let Ok(references) = repository.references() else {
        return Vec::new();
    };
    let branches = references.local_branches().into_iter().flatten().flatten();
    branches
        .filter_map(|branch| named(branch.name().as_bstr(), branch.try_id()?.detach()))
        .collect()
}

pub fn commit_of<'a>(repository: &'a gix::Repository, revision: &str) -> Option<gix::Commit<'a>> {
    let resolved = has_reftables(repository)
        .then(|| Reftables::of(repository)?.with_id(revision))
        .flatten();
    let revision = resolved.as_deref().unwrap_or(revision);
    // To parse an id, gix would look through every object folder for others that begin like it.
    let id = match gix::ObjectId::from_hex(revision.as_bytes()) {
        Ok(id) if id.kind() == repository.object_hash() => id,
        _ => repository.rev_parse_single(revision).ok()?.detach(),
    };
    repository.find_object(id).ok()?.peel_to_commit().ok()
}

/// The remote that `git fetch` would use.
pub fn default_remote(repository: &gix::Repository) -> String {
    let name = repository.remote_default_name(gix::remote::Direction::Fetch);
    name.map_or("origin".to_owned(), |name| name.to_string())
}

struct Reftables<'a> {
    repository: &'a gix::Repository,
    refs: Refs,
}

impl<'a> Reftables<'a> {
    fn of(repository: &'a gix::Repository) -> Option<Self> {
        let mut refs = reftable::read(repository.common_dir()).ok()?;
        if repository.git_dir() != repository.common_dir() {
            let is_private = |name: &[u8]| {
                PRIVATE_PREFIXES
                    .iter()
                    .any(|prefix| name.starts_with(prefix.as_bytes()))
            };
            refs.retain(|name, _| name.starts_with(b"refs/") && !is_private(name));
            refs.extend(reftable::read(repository.git_dir()).ok()?);
        }
        Some(Self { repository, refs })
    }

    /// The revision with its leading name replaced by an id, which leaves gix only the objects to follow.
    fn with_id(&self, revision: &str) -> Option<String> {
        let (name, steps) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let name = match name.split_once("@{") {
            Some((branch, "u}" | "upstream}")) => self.upstream_of(branch)?,
            Some(_) => return None,
            None if name == "@" => "HEAD".to_owned(),
            None => name.to_owned(),
        };
        let in_order_of_precedence = [
            name.clone(),
            format!("refs/{name}"),
            format!("refs/tags/{name}"),
            format!("refs/heads/{name}"),
            format!("refs/remotes/{name}"),
            format!("refs/remotes/{name}/HEAD"),
        ];
        let id = in_order_of_precedence
            .iter()
            .find_map(|name| self.follow(name.as_bytes()))?;
        Some(format!("{id}{steps}"))
    }

    fn follow<'b>(&'b self, mut name: &'b [u8]) -> Option<gix::ObjectId> {
        for _ in 0..MAX_SYMBOLIC_DEPTH {
            match self.refs.get(name)? {
                Target::Object(id) => return Some(*id),
                Target::Symbolic(next) => name = next,
            }
        }
        None
    }

    fn upstream_of(&self, branch: &str) -> Option<String> {
        let branch = match (branch, self.refs.get(&b"HEAD"[..])?) {
            ("" | "HEAD", Target::Symbolic(name)) => name.clone(),
            _ => format!("refs/heads/{branch}").into_bytes(),
        };
        let branch = gix::refs::FullName::try_from(gix::bstr::BString::from(branch)).ok()?;
        let upstream = self
            .repository
            .branch_remote_tracking_ref_name(branch.as_ref(), gix::remote::Direction::Fetch);
        Some(upstream?.ok()?.as_bstr().to_string())
    }
}
