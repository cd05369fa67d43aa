//! Sandboxes. A backend receives a plan, and returns what it observed and what it enforced.

mod dates;
mod docker;
mod guest;
mod headroom;
mod history;
mod kubernetes;
mod launcher;
pub mod lower_layers;
#[cfg(target_os = "linux")]
pub mod native;
mod proxy;
mod reference;
mod repository;
mod supervisor;
mod system;
mod tar_layer;
mod twins;
mod upper_folder;
mod without_namespaces;
mod writes;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};

pub use dates::date_of_outputs;
pub use docker::Docker;
pub use history::History;
pub use proxy::{Access, Client, Learnt, Proxy, Refusal, Traffic};
pub use system::SystemBackends;

use crate::model::{
    BackendKind, Check, Digest, Ending, Environment, EnvironmentSpec, Layer, Observation, RepoPath,
    Result, Stream,
};
use crate::snapshot::{Mode, Objects};

pub trait Backend: Send + Sync {
    /// Says exactly which environment would meet the spec. `tree` is where the source was captured,
    /// and `words` are the words of the commands, any of which may name a tool.
    fn resolve(
        &self,
        env_spec: &EnvironmentSpec,
        tree: Option<&Path>,
        words: &[String],
    ) -> Result<Environment>;

    /// What an admitted environment has become by now. The caller compares the two.
    fn refresh(&self, admitted: &Environment, words: &[String]) -> Result<Environment>;

    /// The folders of this machine that a check in the environment can read.
    fn visible_folders(&self, _environment: &Environment) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Drops what it remembers of earlier trials, so that the next sandbox tries everything anew.
    fn forget(&self) {}

    /// Runs one check, once, in a sandbox of its own. An error means that the command did not start;
    /// wherever it may have, the result is an observation.
    fn run(&self, plan: &Plan, context: &mut RunContext) -> Result<Ran>;
}

#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub environment: &'a Environment,
    pub snapshot: Digest,
    pub history: &'a History,
    /// The folders that hold a project's manifest, or only a placeholder such as `.gitkeep`.
    pub project_folders: &'a [RepoPath],
    pub check: &'a Check,
    /// They lie beneath the snapshot, so none can hide a captured file.
    pub layers: &'a [Layer],
    pub purpose: Purpose<'a>,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Check,
    /// Its writes are collected, and not listed.
    Setup(Option<&'a Proxy>),
    Shell(&'a Terminal),
}

impl<'a> Plan<'a> {
    fn proxy(&self) -> Option<&'a Proxy> {
        match self.purpose {
            Purpose::Setup(proxy) => proxy,
            Purpose::Check | Purpose::Shell(_) => None,
        }
    }

    fn terminal(&self) -> Option<&'a Terminal> {
        if let Purpose::Shell(terminal) = self.purpose {
            Some(terminal)
        } else {
            None
        }
    }
}

/// A person's terminal.
pub struct Terminal {
    pub rows: u16,
    pub columns: u16,
    pub keys: Mutex<mpsc::Receiver<Vec<u8>>>,
}

impl Terminal {
    /// What has been typed since the last call.
    fn typed(&self) -> Vec<u8> {
        self.keys
            .lock()
            .map(|keys| keys.try_iter().flatten().collect())
            .unwrap_or_default()
    }
}

/// Takes files that a command wrote in its workspace, once nothing in the sandbox is alive.
pub trait OutputCollector {
    /// Whether it wants the file, or anything in the folder.
    fn wants(&self, path: &RepoPath, is_folder: bool) -> bool;

    fn take_folder(&mut self, _path: RepoPath) {}

    /// What a layer had at this path has gone. Only the native backend says so.
    fn take_removal(&mut self, _path: &RepoPath) {}

    fn take_file(&mut self, path: RepoPath, file: WrittenFile) -> Result<()>;

    /// Offers a regular file as it lies in `upper`, where it stays until the sandbox is taken down.
    fn take_in_place(&mut self, _upper: &Path, path: RepoPath, file: WrittenFile) -> Result<()> {
        self.take_file(path, file)
    }

    /// Offers a second name of a file. If this returns false, the file comes again in full.
    fn take_link(&mut self, _path: RepoPath, _earlier: &RepoPath) -> bool {
        false
    }
}

/// A file or a link.
pub struct WrittenFile<'a> {
    pub mode: Mode,
    pub size: u64,
    pub modified: u64,
    pub content: &'a mut dyn Read,
}

/// What a backend works with while it runs a check.
pub struct RunContext<'a> {
    pub objects: &'a Objects,
    /// The store's folder. It holds the cached layers, and no check may see it.
    pub home: &'a Path,
    /// An empty folder that the caller removes, or that is swept if the caller dies.
    pub scratch: &'a Path,
    pub cancelled: &'a AtomicBool,
    pub output: &'a mut dyn FnMut(Stream, &[u8]),
    pub collector: Option<&'a mut dyn OutputCollector>,
}

impl RunContext<'_> {
    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Lets `collect` serve the collector, if there is one.
    fn collect(
        &mut self,
        collect: impl FnOnce(&mut dyn OutputCollector) -> Result<()>,
    ) -> Result<()> {
        self.collector
            .as_mut()
            .map_or(Ok(()), |collector| collect(*collector))
    }
}

/// The paths in a folder. One that cannot be read has none.
fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// The number after `name`, in a file with one name to a line.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

pub struct Ran {
    pub observation: Observation,
    /// Whether the collector got all that it wanted.
    pub collected: Result<()>,
    pub cleanup: Box<dyn Cleanup>,
}

/// Dropping it takes an ended sandbox down, which need not delay the result.
pub trait Cleanup: Send {
    /// A hint that `layer` was stored from this sandbox's writes alone, so that they can serve as its unpacked copy.
    fn adopt(&mut self, _layer: &Layer, _context: &RunContext) {}
}

struct OnDrop<T>(T);

impl<T: Send> Cleanup for OnDrop<T> {}

impl Ran {
    pub fn bare(ending: Ending) -> Self {
        Self {
            observation: Observation::bare(ending),
            collected: Ok(()),
            cleanup: Box::new(OnDrop(())),
        }
    }
}

/// Where the use cases get their backends. Tests of those give a fake one.
pub trait Backends: Send + Sync {
    /// `home` is the store's folder, where a backend keeps its caches.
    fn open(&self, kind: BackendKind, home: &Path) -> Result<Box<dyn Backend>>;

    /// A hint that a check on this backend is about to start. A wrong one costs only time.
    fn warm_up(&self, _kind: BackendKind) {}

    /// Removes what a sandbox made outside its scratch folder, as noted inside it. `abandoned` is for a dead runner's.
    /// Returns false if some of it could not be removed yet, and the note must be kept.
    fn sweep(&self, _scratch: &Path, _abandoned: bool) -> bool {
        true
    }
}
