//! Warm builds: a check starts from what its build made on the base. Only that build writes the layer, and a check
//! gets it only if its tool is sure to notice all that has changed since. Any fault leaves the check cold.

use super::attempt::Attempt;
use super::execution::Execution;
use super::sight::Sight;
use super::warm_layer::LayerMaker;
use crate::ecosystem::support::{Changed, Notice, Started};
use crate::evidence::{started_by, unwrap};
use crate::model::{
    BackendKind, Check, Digest, Environment, Layer, PROJECT_FILE, RepoPath, Result, Size,
};
use crate::project::{Sources, WarmBuild};
use crate::sandbox::History;
use crate::service::judging::project_in;
use crate::snapshot::{Difference, Files, MODIFIED, Mode, Objects, compare};

const MAX_SOURCE_SIZE: Size = Size(1 << 20);

pub struct WarmBase {
    pub id: Digest,
    pub commit: String,
    /// The ref with which it is the merge base.
    pub trusted_ref: Option<String>,
}

pub trait WarmBases: Sync {
    fn base(&self) -> Option<&WarmBase>;

    fn is_ancestor(&self, earlier: &str, later: &str) -> bool;
}

/// What a check's sandbox is given.
pub(super) struct Warmed {
    pub environment: Environment,
    pub history: History,
    /// Only those of warm builds.
    pub layers: Vec<Layer>,
}

/// `snapshot` is whole, and `sight` is the part that the check sees. `None` leaves the check cold.
pub(super) fn warm(
    execution: &Execution,
    attempt: &Attempt,
    (snapshot, sight): (Digest, &Sight),
    history: &History,
    beneath: &[Layer],
) -> Option<Warmed> {
    let environment = &attempt.request.environment;
    // A cluster would be sent the whole layer for each check.
    let is_allowed = execution.terms.policy.settings.setup.warm_caches
        && environment.backend != BackendKind::Kubernetes;
    let bases = execution.warm_bases.filter(|_| is_allowed)?;
    let objects = &execution.invoker.store.objects;
    let declared = declared_build(execution, attempt.check, snapshot);
    let is_declared = declared.is_some();
    let builds = declared.map_or_else(
        || {
            built_in(
                attempt.check,
                execution
                    .terms
                    .sources(Files::Stored(objects, sight.snapshot)),
            )
        },
        |build| vec![build],
    );
    let base = (!builds.is_empty()).then(|| bases.base())??;
    let project_file = |tree| objects.entry(tree, &RepoPath::root().join(PROJECT_FILE.as_bytes()));
    if is_declared && project_file(base.id).ok()? != project_file(snapshot).ok()? {
        return None;
    }

    let base_sight = Sight::of(execution, attempt.check, base.id).ok()?;
    let mut warmed = Warmed {
        environment: environment.clone(),
        history: history.clone(),
        layers: Vec::new(),
    };
    let mut all_stale = Vec::new();
    for build in &builds {
        let Ok(Some(stale)) = to_date_later(build, objects, base_sight.snapshot, sight.snapshot)
        else {
            continue;
        };
        let mut environment = environment.clone();
        if let Some((name, folder)) = build.variable {
            if environment.variables.contains_key(name) {
                continue;
            }
            let folder = environment.workspace_path.join(folder);
            let value = folder.display().to_string();
            environment.variables.insert(name.to_owned(), value);
        }
        let maker = LayerMaker {
            execution,
            attempt,
            bases,
            base,
            sight: &base_sight,
            build,
            environment: &environment,
            beneath,
        };
        if let Ok(Some(layer)) = maker.layer() {
            warmed.environment.variables.extend(environment.variables);
            all_stale.extend(stale);
            warmed.layers.push(layer);
        }
    }
    let builds = warmed.layers.iter().flat_map(|layer| &layer.built_on);
    let outputs = builds.map(|built_on| built_on.dated).max()?;
    warmed.history.date_after_warm_builds(all_stale, outputs);
    Some(warmed)
}

fn declared_build(execution: &Execution, check: &Check, snapshot: Digest) -> Option<WarmBuild> {
    check.name.as_ref()?;
    let files = Files::Stored(&execution.invoker.store.objects, snapshot);
    let project = project_in(execution.terms.sources(files)).ok()?;
    let mut drafts = project.checks.into_iter();
    let draft = drafts.find(|draft| draft.name == check.name)?;
    draft.warm.map(WarmBuild::declared)
}

fn built_in(check: &Check, sources: Sources) -> Vec<WarmBuild> {
    let started = started_by(check, sources.files)
        .into_iter()
        .map(|(cwd, mut all)| {
            let own = unwrap(&all, &mut Default::default()).len();
            Started {
                cwd,
                words: all.split_off(all.len() - own),
                wrappers: all,
            }
        });
    WarmBuild::built_in(check, &started.collect::<Vec<_>>(), sources)
}

/// The files and folders that must be newer than what was built from `old`. `None` if no date is enough.
pub(super) fn to_date_later(
    build: &WarmBuild,
    objects: &Objects,
    old: Digest,
    new: Digest,
) -> Result<Option<Vec<RepoPath>>> {
    let [old, new] = [old, new].map(|id| Files::Stored(objects, id));
    let mut paths = Vec::new();
    for difference in compare(old, new)? {
        if !takes_a_date(&difference, objects)? {
            return Ok(None);
        }
        let text = |side: Files| {
            String::from_utf8(side.small_file(&difference.path, MAX_SOURCE_SIZE).ok()??).ok()
        };
        let changed = Changed {
            texts: &|| Some([text(old)?, text(new)?]),
            path: &difference.path,
            change: difference.change(),
            has: &|path| new.has(path),
        };
        match (build.notices)(&changed) {
            Notice::ByDate => paths.extend(difference.new.map(|_| difference.path)),
            Notice::WithFolder(folder) => paths.extend([folder, difference.path]),
            Notice::Never => return Ok(None),
        }
    }
    if !paths.is_empty() {
        paths.extend(build.build.dated_with_edits.iter().cloned());
    }
    Ok(Some(paths))
}

/// A link shows its target's date, and a compiled file always has an early one.
fn takes_a_date(difference: &Difference, objects: &Objects) -> Result<bool> {
    let mut sides = [difference.old, difference.new].into_iter().flatten();
    if sides.any(|entry| entry.mode == Mode::Link) {
        return Ok(false);
    }
    let blob = difference.new.map(|entry| objects.open_blob(entry.id));
    let blob = blob.transpose()?;
    Ok(blob.is_none_or(|blob| blob.modified() == MODIFIED))
}
