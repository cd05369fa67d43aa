//! The layer of one warm build: from the cache, or made on the base, once.

use super::attempt::Attempt;
use super::execution::Execution;
use super::invoker::{Invocation, Invoked};
use super::observer::Event;
use super::setup::SETUP_LOG;
use super::setup_files::Outputs as Kept;
use super::sight::Sight;
use super::warm::{WarmBase, WarmBases, to_date_later};
use crate::ecosystem::support::Outputs;
use crate::model::{
    BackendKind, BuiltOn, Change, Check, Command, Digest, Ending, Environment, Exit, Layer,
    LayerKind, PathPatterns, RepoPath, Result, WorkspaceMode, text,
};
use crate::project::WarmBuild;
use crate::sandbox::{History, Plan, Purpose, date_of_outputs};
use crate::snapshot::{ItemKind, empty_tree, sealed_items};

/// Outputs that no later build uses pile up, so after this many a build starts from nothing.
const MAX_EARLIER_BUILDS: u32 = 8;
/// A result lists each path, and a sandbox may need a mount for it.
const MAX_PATHS: usize = 256;
/// In the year 2037.
const NEVER_OLD: u64 = 2_130_000_000;

pub(super) struct LayerMaker<'a> {
    pub execution: &'a Execution<'a>,
    pub attempt: &'a Attempt<'a>,
    pub bases: &'a dyn WarmBases,
    pub base: &'a WarmBase,
    /// What the check would see of the base.
    pub sight: &'a Sight,
    pub build: &'a WarmBuild,
    pub environment: &'a Environment,
    pub beneath: &'a [Layer],
}

/// An earlier base's layer, and the dates under which this base is built on top of it.
struct Seed {
    layer: Layer,
    earlier_builds: u32,
    dated: u64,
    history: History,
}

impl LayerMaker<'_> {
    pub fn layer(&self) -> Result<Option<Layer>> {
        let store = self.execution.invoker.store;
        let check = self.attempt.check;
        let recipe = Digest::of_json(&(
            "warm build",
            self.environment.setup_key(&(), self.beneath),
            (self.environment.workspace, &self.environment.activations),
            (&self.build.build.script, &self.build.build.outputs),
            (&check.cwd, &check.inputs, &self.base.trusted_ref),
        ));
        let key = Digest::of_json(&(recipe, self.base.id, &self.base.commit));
        let _turn = store.lock_setup(key, self.attempt.cancelled)?;
        let cached = store.cached_layer(key);
        let layer = match cached.filter(|layer| store.objects.holds(layer.digest)) {
            Some(layer) => layer,
            None => {
                let Some(layer) = self.make(self.seed(recipe))? else {
                    return Ok(None);
                };
                if layer.built_on.is_some() {
                    store.remember(recipe, &layer)?;
                }
                store.remember(key, &layer)?;
                store.limit_warm_builds(self.execution.terms.policy.settings.setup.warm_size);
                layer
            }
        };
        Ok(layer.built_on.is_some().then_some(layer))
    }

    /// The gate looks only at a layer's own commit, so all that it rests on must come from that commit's history.
    /// Only the native backend tells exactly what a build removed.
    fn seed(&self, recipe: Digest) -> Option<Seed> {
        let store = self.execution.invoker.store;
        let may_resume = self.build.is_resumable
            && self.base.trusted_ref.is_some()
            && self.environment.backend == BackendKind::Native;
        let layer = store.cached_layer(recipe).filter(|_| may_resume)?;
        let built_on = layer.built_on.as_ref().filter(|built_on| {
            built_on.earlier_builds < MAX_EARLIER_BUILDS
                && store.objects.holds(layer.digest)
                && self.bases.is_ancestor(&built_on.commit, &self.base.commit)
        })?;
        let earlier_builds = built_on.earlier_builds + 1;
        let seen = Sight::of(self.execution, self.attempt.check, built_on.snapshot).ok()?;
        let stale = to_date_later(
            self.build,
            &store.objects,
            seen.snapshot,
            self.sight.snapshot,
        );
        let snapshot = &self.attempt.request.snapshot;
        Some(Seed {
            history: History::of_warm_build(snapshot, stale.ok()??, built_on.dated, earlier_builds),
            dated: built_on.dated,
            earlier_builds,
            layer,
        })
    }

    /// A layer that is built on nothing says that this base gives none. `None` leaves that open.
    fn make(&self, seed: Option<Seed>) -> Result<Option<Layer>> {
        let store = self.execution.invoker.store;
        let staging = store.staging()?;
        let patterns = &self.build.build.outputs;
        let mut kept = Kept::new(patterns, self.execution.tree_builder(&staging));
        if let Some(seed) = &seed {
            kept.start_from(&seed.layer, &store.objects)?;
        }
        let label = format!("{} build on {:.12}", self.build.name, self.base.commit);
        self.execution.observer.observe(Event::SettingUp(&label));
        let invoked = self.run(seed.as_ref(), &mut kept)?;

        let mut layer = Layer::new(LayerKind::WarmBuild, self.build.name, empty_tree());
        let give_up = |why: &str| {
            let note = format!("{label} {why}, so the check runs cold");
            self.execution.observer.observe(Event::SettingUp(&note));
        };
        let observation = &invoked.observation;
        match observation.ending {
            _ if observation.out_of_disk || observation.out_of_memory => return Ok(None),
            Ending::Exited(Exit::Code(0)) => invoked.collected?,
            Ending::Exited(Exit::Code(_)) | Ending::TimedOut => {
                give_up("did not succeed");
                return Ok(Some(layer));
            }
            _ => return Ok(None),
        }
        let Ok(writes) = &observation.writes else {
            return Ok(None);
        };
        let now = jiff::Timestamp::now().as_second().cast_unsigned();
        let dated = date_of_outputs(now).max(seed.as_ref().map_or(0, |seed| seed.dated));
        let modified = match self.build.kind {
            Outputs::Steps { .. } | Outputs::Cache => dated,
            Outputs::TouchedCache => NEVER_OLD,
        };
        let (sealed, mut paths) = kept.seal(Some(modified))?;
        let strays = text::some_of(self.strays(writes, &paths));
        if !strays.is_empty() {
            give_up(&format!("wrote {strays} beside its outputs"));
            return Ok(Some(layer));
        }
        let is_empty = paths.is_empty();
        let provided = || self.beneath.iter().flat_map(|layer| &layer.paths);
        paths.retain(|path| !provided().any(|above| path != above && path.is_within(above)));
        if is_empty || paths.len() > MAX_PATHS {
            return Ok(Some(layer));
        }

        sealed.store(&staging, false)?;
        layer.digest = sealed.snapshot.id;
        layer.paths = paths;
        let sizes = sealed_items(&store.objects, layer.digest)?.into_iter();
        let sizes = sizes.map(|item| match item.kind {
            ItemKind::File(entry) => store.objects.size(entry.id),
            ItemKind::Folder | ItemKind::Whiteout => Ok(0),
        });
        layer.built_on = Some(BuiltOn {
            snapshot: self.base.id,
            commit: self.base.commit.clone(),
            earlier_builds: seed.map_or(0, |seed| seed.earlier_builds),
            dated,
            bytes: sizes.sum::<Result<_>>()?,
        });
        Ok(Some(layer))
    }

    fn run(&self, seed: Option<&Seed>, kept: &mut Kept) -> Result<Invoked> {
        let execution = self.execution;
        let settings = &execution.terms.policy.settings;
        let mut environment = self.environment.clone();
        // Steps run as they would in the check, so that a write which it may not make fails here too.
        if !matches!(self.build.kind, Outputs::Steps { .. }) {
            environment.workspace = WorkspaceMode::Overlay;
        }
        let top = Command::Argv(vec![environment.workspace_path.display().to_string()]);
        let script = format!("top={top}\n{}", self.build.build.script);
        let check = self.attempt.check;
        let timeout_ms = check.timeout_ms.min(settings.setup.timeout.0);
        let fresh = History::of_warm_build(&self.attempt.request.snapshot, Vec::new(), 0, 0);
        let layers = self.beneath.iter().chain(seed.map(|seed| &seed.layer));
        let plan = &Plan {
            environment: &environment,
            snapshot: self.sight.snapshot,
            history: seed.map_or(&fresh, |seed| &seed.history),
            project_folders: self.sight.project_folders(execution),
            check: &Check {
                outputs: check.outputs.clone(),
                ..Check::internal(Command::Shell(script), check.cwd.clone(), timeout_ms)
            },
            layers: &layers.cloned().collect::<Vec<_>>(),
            purpose: Purpose::Check,
        };
        let invocation = Invocation {
            plan,
            cancelled: self.attempt.cancelled,
            collector: Some(kept),
        };
        let log = execution.invoker.store.passing_log()?;
        let log = || execution.invoker.store.log(self.attempt.request.id, log);
        let mut writer = log().writer(settings.limits.output);
        let invoked = execution.invoke_logged(invocation, &mut writer, SETUP_LOG, &mut |_, _| {});
        writer.finish();
        log().remove();
        Ok(invoked)
    }

    /// The writes that a check would lack, if it left out the steps that made them.
    fn strays<'w>(&self, writes: &'w [(RepoPath, Change)], kept: &[RepoPath]) -> Vec<&'w RepoPath> {
        let Outputs::Steps { scraps } = self.build.kind else {
            return Vec::new();
        };
        let scraps = PathPatterns::parse(format!("/.git\n{}", scraps.join("\n")).as_bytes());
        let provided = || self.beneath.iter().flat_map(|layer| &layer.paths);
        // A new folder is one write, whatever it holds.
        let is_expected = |path: &RepoPath| {
            let mut known = kept.iter().chain(provided());
            scraps.covers(path) || known.any(|known| known.is_within(path) || path.is_within(known))
        };
        let strays = writes
            .iter()
            .filter(|(path, change)| *change != Change::Added || !is_expected(path));
        strays.map(|(path, _)| path).collect()
    }
}
