//! Finds what a check wrote in its copy of the workspace, and fetches the files that are needed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write as _};

use anyhow::Context as _;

use super::fill::Filled;
use super::listing::{self, Stat};
use super::pod::Pod;
use super::pod_exec::PodExec;
use crate::model::{Change, RepoPath, Result};
use crate::sandbox::launcher::path_for_printf;
use crate::sandbox::writes::{Upper, Writes};
use crate::sandbox::{OutputCollector, Plan, Purpose, RunContext, WrittenFile};
use crate::snapshot::Mode;

const READING: &str = "reading the writes from the pod";
/// Takes the root, then a command; and on its input the names, in printf's escapes. It reads them all before
/// it prints anything, because the connection carries only one direction at a time.
const FETCH: &str = r#"cd "$1" && shift && names=$(cat) && printf "$names" | xargs -0 "$@""#;
/// To skip more than this of a file, it is quicker to begin again after it.
const MAX_SKIPPED_BYTES: u64 = 8 << 20;

/// As in an overlay's upper folder: all that changed, with the folders above it. `None` is a deletion.
type Changes = BTreeMap<RepoPath, Option<Stat>>;

/// Sets `writes`, and returns whether the collector got all that it wanted.
pub fn read(
    pod: &Pod,
    filled: Filled,
    plan: &Plan,
    context: &mut RunContext,
    writes: &mut Result<Vec<(RepoPath, Change)>, String>,
) -> Result<()> {
    let workspace = Workspace {
        pod_exec: PodExec::new(pod, filled.container, None),
        root: &filled.root,
    };
    let changes = workspace.changes(&filled.entries, context.collector.as_deref());
    *writes = match &changes {
        Ok(changes) if matches!(plan.purpose, Purpose::Check) => workspace
            .writes(changes, &filled.entries, plan, context)
            .map_err(|fault| fault.to_string()),
        Ok(_) => Ok(Vec::new()),
        Err(fault) => Err(fault.to_string()),
    };
    context.collect(|collector| workspace.collect(&changes?, collector))
}

struct Workspace<'a> {
    pod_exec: PodExec<'a>,
    root: &'a str,
}

impl Workspace<'_> {
    fn changes(
        &self,
        before: &BTreeMap<RepoPath, Stat>,
        collector: Option<&dyn OutputCollector>,
    ) -> Result<Changes> {
        let mut changes = Changes::new();
        let mut unseen = before.keys().collect::<BTreeSet<_>>();
        let listed = self
            .pod_exec
            .start(listing::SCRIPT, &[self.root])
            .and_then(|output| {
                listing::read(output, |path, stat| {
                    unseen.remove(&path);
                    // A new folder is one write, so what it holds matters only to a collector.
                    let matters = path
                        .parent()
                        .is_some_and(|parent| before.contains_key(&parent))
                        || collector.is_some_and(|collector| {
                            collector.wants(&path, stat.kind == Some(Mode::Folder))
                        });
                    if matters && before.get(&path) != Some(&stat) {
                        changes.insert(path, Some(stat));
                    }
                })
            });
        listed.context(READING)?;
        changes.extend(unseen.into_iter().map(|path| (path.clone(), None)));
        let above: BTreeSet<_> = changes.keys().flat_map(RepoPath::parents).collect();
        for (folder, stat) in above
            .iter()
            .filter_map(|folder| before.get_key_value(folder))
        {
            changes.entry(folder.clone()).or_insert(Some(*stat));
        }
        changes.remove(&RepoPath::root());
        Ok(changes)
    }

    fn writes(
        &self,
        changes: &Changes,
        before: &BTreeMap<RepoPath, Stat>,
        plan: &Plan,
        context: &RunContext,
    ) -> Result<Vec<(RepoPath, Change)>> {
        let mut writes = Writes::new(context.objects, plan.snapshot)?;
        let mut to_compare = Vec::new();
        for (path, stat) in changes {
            let upper = match stat {
                None => Upper::Whiteout,
                Some(Stat {
                    kind: Some(Mode::Folder),
                    ..
                }) => Upper::Folder { remade: false },
                Some(now)
                    if writes.is_captured(path)
                        && before
                            .get(path)
                            .is_some_and(|was| (was.kind, was.size) == (now.kind, now.size)) =>
                {
                    to_compare.push((path, now));
                    continue;
                }
                Some(_) => Upper::Other,
            };
            writes.note(path.clone(), upper)?;
        }
        self.fetch(&to_compare, |path, file| {
            writes.note(path, Upper::File(file)).map(drop)
        })?;
        Ok(writes.finish(&BTreeSet::new()))
    }

    fn collect(&self, changes: &Changes, collector: &mut dyn OutputCollector) -> Result<()> {
        let mut files = Vec::new();
        for (path, stat) in changes
            .iter()
            .filter_map(|(path, stat)| Some((path, stat.as_ref()?)))
        {
            match stat.kind {
                Some(Mode::Folder) if collector.wants(path, true) => {
                    collector.take_folder(path.clone())
                }
                Some(Mode::File | Mode::Executable | Mode::Link)
                    if collector.wants(path, false) =>
                {
                    files.push((path, stat))
                }
                _ => {}
            }
        }
        self.fetch(&files, |path, file| collector.take_file(path, file))
    }

    /// Nothing in the pod writes any more, so the listed sizes say where each file ends.
    fn fetch(
        &self,
        entries: &[(&RepoPath, &Stat)],
        mut take: impl FnMut(RepoPath, WrittenFile) -> Result<()>,
    ) -> Result<()> {
        let (links, files): (Vec<_>, Vec<_>) = entries
            .iter()
            .partition(|(_, stat)| stat.kind == Some(Mode::Link));
        for (entries, command) in [
            (files, &["cat"][..]),
            (links, &["-n", "1", "readlink", "-n"]),
        ] {
            let mut left = entries.into_iter();
            while left.len() > 0 {
                let mut script_io = self
                    .pod_exec
                    .start(FETCH, &[&[self.root], command].concat())
                    .context(READING)?;
                let names: String = left
                    .clone()
                    .map(|(path, _): (&RepoPath, &Stat)| {
                        format!("./{}\\000", path_for_printf(path))
                    })
                    .collect();
                script_io.write_all(names.as_bytes()).context(READING)?;
                for (path, stat) in left.by_ref() {
                    let mut content = Exactly(Read::take(&mut script_io, stat.size));
                    let file = WrittenFile {
                        mode: stat.kind.unwrap_or(Mode::File),
                        size: stat.size,
                        modified: stat.modified,
                        content: &mut content,
                    };
                    take(path.clone(), file)?;
                    if content.0.limit() > MAX_SKIPPED_BYTES {
                        break;
                    }
                    io::copy(&mut content, &mut io::sink()).context(READING)?;
                }
            }
        }
        Ok(())
    }
}

/// Fails where `Take` would end early.
struct Exactly<R>(io::Take<R>);

impl<R: Read> Read for Exactly<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
            count => Ok(count),
        }
    }
}
