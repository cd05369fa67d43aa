//! Confirms, on every run, that the cached volumes still hold what was put in them.
//!
//! Whoever can reach the engine can write to a volume. Every such write sets a change time, which no program can set
//! back, so comparing those is enough. Where they cannot be had, the volume's bytes are downloaded and compared.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::{fs, io};

use anyhow::Context as _;
use bollard::container::AttachContainerResults;
use bollard::errors::Error as ApiError;
use jiff::Timestamp;
use rayon::prelude::*;
use tar::EntryType;
use tokio::io::AsyncWriteExt as _;

use super::cleanup::CleanupGuard;
use super::container::{self, HELD, Template};
use super::engine::{self, CALL_TIMEOUT, Engine};
use super::in_place;
use super::workspace::{Seal, Sealed, Volume};
use crate::machine;
use crate::model::{Digest, Result};
use crate::sandbox::guest;
use crate::snapshot::{Item, ItemKind, Mode, blob_id};

const FILE: &str = "seal.json";
/// Up to here, a look through the file system costs too little to be worth doing beside the check.
const MAX_ENTRIES_CONFIRMED_FIRST: usize = 10_000;
const NANOSECONDS: i128 = 1_000_000_000;
/// For each folder that it is given, prints the change time of every entry, and then a line that has no digit.
const LIST: &str = r#"export LC_ALL=C TZ=UTC0
while read -r folder; do
    find "$folder" -exec stat -c %z {} + 2>/dev/null && echo whole || echo broken
done"#;

impl Sealed {
    pub fn open(folder: &Path, volume: Volume) -> Option<Self> {
        let seal = serde_json::from_slice(&fs::read(folder.join(FILE)).ok()?).ok()?;
        Some(Self {
            volume,
            seal,
            folder: folder.to_owned(),
        })
    }

    /// A change that is noticed before the start costs no result.
    pub fn is_plainly_changed(&self, engine: &Engine) -> bool {
        let now = self
            .is_quick(engine)
            .then(|| change_times_in_place(&self.volume))
            .flatten();
        now.zip(self.seal.change_times)
            .is_some_and(|(now, sealed)| now != sealed)
    }

    fn is_quick(&self, engine: &Engine) -> bool {
        self.seal.entries <= MAX_ENTRIES_CONFIRMED_FIRST
            && in_place::is_reachable(engine, &self.volume)
    }

    fn is_intact(&self, inspector: &mut Inspector) -> Result<bool> {
        let change_times = inspector.change_times(&self.volume)?;
        if let Some((now, sealed)) = change_times.zip(self.seal.change_times) {
            return Ok(now == sealed);
        }
        let is_intact = inspector.content(&self.volume)? == self.seal.content;
        if is_intact && change_times.is_some() {
            // The image that filled it could not give them.
            let _ = Seal {
                change_times,
                ..self.seal
            }
            .save(&self.folder);
        }
        Ok(is_intact)
    }
}

impl Seal {
    fn save(&self, folder: &Path) -> anyhow::Result<()> {
        let staged = tempfile::NamedTempFile::new_in(folder)?;
        serde_json::to_writer(&staged, self)?;
        Ok(staged.persist(folder.join(FILE)).map(drop)?)
    }
}

/// Seals a volume that has just been filled with the items.
pub fn write(
    folder: &Path,
    volume: &Volume,
    items: &[Item],
    inspector: &mut Inspector,
) -> Result<()> {
    let describe = |item: &Item| match item.kind {
        ItemKind::File(entry) => describe_entry(item.path.as_bytes(), entry.mode, Some(entry.id)),
        ItemKind::Folder | ItemKind::Whiteout => {
            describe_entry(item.path.as_bytes(), Mode::Folder, None)
        }
    };
    let content = digest_of_set(items.iter().map(describe).collect());
    let seal = Seal {
        entries: items.len(),
        content,
        change_times: inspector.change_times(volume).unwrap_or_default(),
    };
    Ok(seal.save(folder).context("sealing a layer")?)
}

/// Runs `check`, and returns with its result the positions of the layers that have been changed. They are looked at
/// beside it, and again after it if it outlasts that look.
pub fn confirm_around<T>(
    image: &Template,
    layers: &[Sealed],
    cleanup: &mut CleanupGuard,
    check: impl FnOnce() -> T,
) -> (T, Result<Vec<usize>>) {
    let volumes: Vec<_> = layers.iter().map(|layer| layer.volume.clone()).collect();
    let look = |inspector: &mut Inspector| -> Result<Vec<usize>> {
        let mut changed = Vec::new();
        for (at, layer) in layers.iter().enumerate() {
            changed.extend((!layer.is_intact(inspector)?).then_some(at));
        }
        Ok(changed)
    };
    let mut inspector = Inspector::new(image, &volumes, cleanup);
    if layers.iter().all(|layer| layer.is_quick(&image.engine)) {
        return (check(), look(&mut inspector));
    }
    let (result, is_stale, changed) = std::thread::scope(|scope| {
        let beside = scope.spawn(|| look(&mut inspector));
        let result = check();
        (result, beside.is_finished(), machine::joined(beside))
    });
    if is_stale && changed.as_ref().is_ok_and(Vec::is_empty) {
        return (result, look(&mut inspector));
    }
    (result, changed)
}

/// Looks at volumes through the file system if it can, and otherwise from a container that holds no check's code.
pub struct Inspector<'a> {
    image: &'a Template,
    volumes: &'a [Volume],
    cleanup: &'a mut CleanupGuard,
    reader: Option<Reader>,
}

struct Reader {
    name: String,
    streams: AttachContainerResults,
}

impl<'a> Inspector<'a> {
    pub fn new(image: &'a Template, volumes: &'a [Volume], cleanup: &'a mut CleanupGuard) -> Self {
        Self {
            image,
            volumes,
            cleanup,
            reader: None,
        }
    }

    fn reader(&mut self) -> Result<&mut Reader> {
        let reader = self.reader.take().map_or_else(|| self.start_reader(), Ok)?;
        Ok(self.reader.insert(reader))
    }

    fn start_reader(&mut self) -> Result<Reader> {
        let script = format!("PATH={}\n{LIST}", guest::PATH);
        let name = container::create_reader(self.image, self.volumes, &script, self.cleanup)?;
        let engine = &self.image.engine;
        let streams = engine.call("starting a container", engine.start_attached(&name, true))?;
        Ok(Reader { name, streams })
    }

    fn change_times(&mut self, volume: &Volume) -> Result<Option<Digest>> {
        let engine = &self.image.engine;
        if in_place::is_reachable(engine, volume) {
            return Ok(change_times_in_place(volume));
        }
        let streams = &mut self.reader()?.streams;
        let listing = engine.block_on(async {
            let order = format!("{}\n", held_tree(volume));
            streams.input.write_all(order.as_bytes()).await?;
            let mut listing = Vec::new();
            while !listing.ends_with(b"whole\n") && !listing.ends_with(b"broken\n") {
                let frame = engine::next_within(CALL_TIMEOUT, &mut streams.output).await?;
                let frame = frame.ok_or(io::Error::from(io::ErrorKind::ConnectionAborted))?;
                listing.extend_from_slice(frame.as_ref());
            }
            Ok::<_, ApiError>(listing)
        });
        let listing = listing.map_err(|cause| engine::failed("listing a cached layer", &cause))?;
        Ok(parse_change_times(&listing).and_then(digest_of_times))
    }

    fn content(&mut self, volume: &Volume) -> Result<Digest> {
        let engine = &self.image.engine;
        let archive = engine.download(&self.reader()?.name, held_tree(volume), None);
        Ok(content_of(archive).context("reading a cached layer")?)
    }
}

fn held_tree(volume: &Volume) -> String {
    format!("{HELD}/{}/tree", volume.name)
}

fn parse_change_times(listing: &[u8]) -> Option<Vec<i128>> {
    let lines = str::from_utf8(listing)
        .ok()?
        .strip_suffix("whole\n")?
        .lines();
    lines
        .map(|line| {
            Some(
                Timestamp::strptime("%F %T%.f %z", line)
                    .ok()?
                    .as_nanosecond(),
            )
        })
        .collect()
}

fn change_times_in_place(volume: &Volume) -> Option<Digest> {
    fn changed_at(found: &fs::Metadata) -> i128 {
        i128::from(found.ctime()) * NANOSECONDS + i128::from(found.ctime_nsec())
    }

    fn within(folder: &Path) -> io::Result<Vec<i128>> {
        let mut times = Vec::new();
        let mut folders = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let found = entry.metadata()?;
            times.push(changed_at(&found));
            folders.extend(found.is_dir().then(|| entry.path()));
        }
        times.extend(
            folders
                .par_iter()
                .map(|folder| within(folder))
                .collect::<io::Result<Vec<_>>>()?
                .concat(),
        );
        Ok(times)
    }

    let tree = Path::new(&volume.mountpoint).join("tree");
    let mut times = within(&tree).ok()?;
    times.push(changed_at(&tree.symlink_metadata().ok()?));
    digest_of_times(times)
}

/// Whole seconds would hide a write that came just after the upload.
fn digest_of_times(times: Vec<i128>) -> Option<Digest> {
    let is_fine = times.iter().any(|time| time % NANOSECONDS != 0);
    is_fine.then(|| digest_of_set(times.into_iter().map(i128::to_be_bytes).collect()))
}

fn content_of(mut archive: tar::Archive<impl io::Read>) -> io::Result<Digest> {
    let mut entries = Vec::new();
    let mut programs = HashMap::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = entry.path_bytes().into_owned();
        let Some(path) = name
            .strip_suffix(b"/")
            .unwrap_or(&name)
            .strip_prefix(b"tree/")
        else {
            continue;
        };
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let (mode, id) = match entry.header().entry_type() {
            EntryType::Directory => (Mode::Folder, None),
            EntryType::Symlink => (
                Mode::Link,
                Some(blob_id(target.len() as u64, target.as_slice())?),
            ),
            EntryType::Regular => (
                Mode::of_file(entry.header().mode()?),
                Some(blob_id(entry.size(), &mut entry)?),
            ),
            EntryType::Link => (Mode::Executable, programs.get(&target).copied()),
            // No layer is given any other kind.
            _ => (Mode::File, None),
        };
        programs.extend(
            id.filter(|_| mode == Mode::Executable)
                .map(|id| (name.clone(), id)),
        );
        entries.push(describe_entry(path, mode, id));
    }
    Ok(digest_of_set(entries))
}

fn describe_entry(path: &[u8], mode: Mode, id: Option<Digest>) -> [u8; 32] {
    let id = id.map(|id| id.to_string()).unwrap_or_default();
    Digest::of([mode.octal().as_bytes(), id.as_bytes(), path].join(&0)).0
}

fn digest_of_set<const LENGTH: usize>(mut members: Vec<[u8; LENGTH]>) -> Digest {
    members.sort_unstable();
    Digest::of(members.as_flattened())
}
