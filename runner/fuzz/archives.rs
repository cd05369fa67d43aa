//! Tars, images and upload packs. Each is refused as bad input, or gives a tree that a file system can hold.

use std::collections::HashSet;
use std::io::{BufReader, Seek as _, Write as _};
use std::sync::atomic::AtomicBool;

use fastrand::Rng;
use serde_json::json;
use tar::EntryType;

use super::{compose, fuzz, mutate, pick};
use crate::credentials::{Rules, Secrets};
use crate::image::read_archive;
use crate::machine;
use crate::model::{Digest, Error, Origin, PathPatterns, RepoPath, Result, Size};
use crate::snapshot::{self, Capture, Context, ItemKind, Limits, Mode, Objects, Pack, Staging};

const LIMITS: Limits = Limits {
    files: 40,
    size: Size(1 << 20),
    file_size: Size(1 << 16),
    depth: 6,
};

struct Bench {
    home: tempfile::TempDir,
    secrets: Secrets,
}

impl Bench {
    fn new() -> Self {
        Self {
            home: tempfile::tempdir().unwrap(),
            secrets: Secrets::new([], &Rules::default()).unwrap(),
        }
    }

    fn objects(&self) -> Objects {
        Objects::new(self.home.path())
    }

    /// The error is the message of a refusal.
    fn read(&self, reader: impl FnOnce(Context) -> Result<Capture>) -> Result<(), String> {
        let objects = self.objects();
        let allowed = &PathPatterns::from_lines(&[]);
        let staging = Staging::new(self.objects(), self.home.path().join("staging")).unwrap();
        let context = Context {
            limits: &LIMITS,
            secrets: &self.secrets,
            allowed,
            is_package: false,
            objects: None,
            staging: Some(&staging),
            interrupted: &AtomicBool::new(false),
        };
        let capture = match reader(context) {
            Err(Error::Fault(cause)) => panic!("bad input is called a fault of our own: {cause:#}"),
            read => read.map_err(|refusal| refusal.to_string())?,
        };
        capture.store(&staging, false).unwrap();
        let mut folders = HashSet::from([RepoPath::root()]);
        let mut names = HashSet::new();
        for item in snapshot::layer_between(
            &objects,
            snapshot::empty_tree(),
            capture.snapshot.id,
            usize::MAX,
        )
        .unwrap()
        .unwrap()
        {
            let path = item.path;
            assert!(
                folders.contains(&path.parent().unwrap()) && names.insert(path.clone()),
                "{path}"
            );
            assert!(
                path.name().len() <= 255 && path.components().count() <= LIMITS.depth + 1,
                "{path}"
            );
            match item.kind {
                ItemKind::File(entry) if entry.mode == Mode::Link => {
                    let target = objects.blob(entry.id).unwrap();
                    assert!(
                        (1..4096).contains(&target.len()) && !target.contains(&0),
                        "{path}"
                    );
                }
                ItemKind::File(entry) => drop(objects.blob(entry.id).unwrap()),
                _ => drop(folders.insert(path)),
            }
        }
        Ok(())
    }

    fn image(&self, archive: &[u8]) -> Result<(), String> {
        let scratch = tempfile::tempdir_in(&self.home).unwrap();
        self.read(|context| Ok(read_archive(archive, "it", None, scratch.path(), context)?.1))
    }
}

/// By hand, because the builder refuses bad names.
fn entry(kind: EntryType, name: &str, content: &[u8]) -> Vec<u8> {
    let block = |kind, content: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        header
            .as_old_mut()
            .name
            .iter_mut()
            .zip(name.bytes())
            .for_each(|(to, from)| *to = from);
        header.set_cksum();
        [
            header.as_bytes(),
            content,
            &vec![0; content.len().next_multiple_of(512) - content.len()],
        ]
        .concat()
    };
    let long_name = if name.len() > 100 {
        block(EntryType::GNULongName, name.as_bytes())
    } else {
        Vec::new()
    };
    match kind {
        EntryType::Link | EntryType::Symlink => [
            long_name,
            block(EntryType::GNULongLink, content),
            block(kind, b""),
        ],
        _ => [long_name, Vec::new(), block(kind, content)],
    }
    .concat()
}

fn tar_of(entries: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    entries.into_iter().flatten().chain([0; 1024]).collect()
}

fn random_tar(random: &mut Rng) -> Vec<u8> {
    use EntryType::{Directory, Fifo, GNUSparse, Link, Regular, Symlink, XGlobalHeader, XHeader};
    let long = "n".repeat(130);
    let parts = [
        "a",
        "a",
        "b",
        "a/",
        "a/",
        "b/",
        "a/a/a/",
        "./",
        "/",
        "..",
        ".wh.",
        ".wh..wh..opq",
        ".git",
        &long,
    ];
    let kinds = [
        Regular,
        Regular,
        Regular,
        Directory,
        Symlink,
        Symlink,
        Link,
        Fifo,
        GNUSparse,
        XHeader,
        XGlobalHeader,
    ];
    let contents = [
        "",
        "a",
        "a",
        "b",
        "a/a",
        "a\0b",
        "12 path=b/a\n",
        "29 size=18446744073709551615\n",
        "9 path=\0\n",
    ];
    tar_of((0..random.usize(..5)).map(|_| {
        let mut bytes = entry(
            pick(random, &kinds),
            &compose(random, &parts, 3),
            pick(random, &contents).as_bytes(),
        );
        // A wrong checksum would stop every change at the door.
        if random.u8(..6) == 0 {
            let mut header = tar::Header::from_byte_slice(&bytes[..512]).clone();
            let field = pick(
                random,
                &[100, 124, 125, 134, 136, 156, 257, 386, 398, 482, 483],
            );
            header.as_mut_bytes()[field] = pick(random, &[0, 1, b'1', b'7', b'S', 0x80, 0xff]);
            header.set_cksum();
            bytes[..512].copy_from_slice(header.as_bytes());
        }
        bytes
    }))
}

fn sometimes_mutated(random: &mut Rng, bytes: Vec<u8>) -> Vec<u8> {
    if random.u8(..6) == 0 {
        mutate(random, &bytes, &bytes)
    } else {
        bytes
    }
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// `alter` is given each document.
fn image_of(layers: &[Vec<u8>], mut alter: impl FnMut(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let platform = machine::platform();
    let digests: Vec<_> = layers
        .iter()
        .map(|layer| format!("sha256:{}", Digest::of(layer)))
        .collect();
    let config = json!({ "os": "linux", "architecture": platform.split('/').nth(1), "rootfs": { "diff_ids": digests } });
    let manifest = json!([{ "Config": "config", "RepoTags": ["it"], "Layers": digests }]);
    let documents = [("config", config), ("manifest.json", manifest)];
    let documents = documents
        .map(|(name, json)| entry(EntryType::Regular, name, &alter(json.to_string().into())));
    let layers = digests
        .iter()
        .zip(layers)
        .map(|(name, layer)| entry(EntryType::Regular, name, &gzipped(layer)));
    tar_of(documents.into_iter().chain(layers))
}

#[test]
fn a_tar_is_refused_or_gives_a_sound_tree() {
    let bench = Bench::new();
    let mut taken = 0;
    fuzz(40, |random| {
        let tar = random_tar(random);
        let tar = if random.u8(..8) == 0 {
            gzipped(&tar)
        } else {
            tar
        };
        let tar = sometimes_mutated(random, tar);
        taken += u32::from(
            bench
                .read(|context| snapshot::capture_tar(&*tar, "it", &context))
                .is_ok(),
        );
    });
    assert!(taken > 0);
}

#[test]
fn an_image_is_refused_or_gives_a_sound_tree() {
    let bench = Bench::new();
    let mut taken = 0;
    fuzz(12, |random| {
        let layers =
            [random_tar(random), random_tar(random)].map(|layer| sometimes_mutated(random, layer));
        let image = image_of(&layers, |document| sometimes_mutated(random, document));
        taken += u32::from(bench.image(&sometimes_mutated(random, image)).is_ok());
    });
    assert!(taken > 0);
}

#[test]
fn every_kind_of_entry_in_an_image_is_held_to_the_limits() {
    let bench = Bench::new();
    let refuses = |layers: &[Vec<u8>], cause: &str| {
        let refusal = bench
            .image(&image_of(layers, |document| document))
            .unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    };
    let file = entry(EntryType::Regular, "file", b"");
    for (kind, content) in [(EntryType::Directory, ""), (EntryType::Link, "file")] {
        let named = |name: String| entry(kind, &name, content.as_bytes());
        let layer = |names: Vec<String>| {
            tar_of(
                [file.clone()]
                    .into_iter()
                    .chain(names.into_iter().map(named)),
            )
        };
        refuses(
            &[layer(vec!["d/".repeat(7) + "x"])],
            "deeper than the limit",
        );
        refuses(&[layer(vec!["n".repeat(256)])], "longer name");
        refuses(
            &[0, 1, 2].map(|n| layer((0..4).map(|m| format!("{n}{m}/a/b/c")).collect())),
            "more files",
        );
    }
    for target in ["", "a\0b", &"n".repeat(5000)] {
        refuses(
            &[tar_of([entry(
                EntryType::Symlink,
                "link",
                target.as_bytes(),
            )])],
            "no usable target",
        );
    }
    refuses(
        &[tar_of([
            entry(EntryType::GNULongName, "x", &[b'n'; 600_000]),
            file,
        ])],
        "longer name",
    );
    refuses(&[vec![0; 600_000], vec![0; 600_512]], "the limit is 1 MiB");
}

#[test]
fn a_pack_is_refused_or_gives_the_tree_that_it_names() {
    let bench = Bench::new();
    let mut taken = 0;
    let names = [
        "a",
        "b",
        "c",
        "d",
        "a.b",
        "..",
        ".git",
        "a/b",
        "",
        &"n".repeat(256),
    ];
    fuzz(25, |random| {
        let mut pack = Vec::new();
        let mut add = |kind: &str, body: &[u8]| {
            let id = Digest::of([format!("{kind} {}\0", body.len()).as_bytes(), body].concat());
            pack.extend([format!("{id} {}\n", body.len()).as_bytes(), body].concat());
            id
        };
        let modes = ["100644", "100755", "120000"];
        let mut made: Vec<_> = ["", "a", "a\0b"]
            .map(|body| (pick(random, &modes), add("blob", body.as_bytes())))
            .into();
        for _ in 0..random.usize(1..4) {
            let mut entries: Vec<_> = (0..random.usize(..3))
                .map(|_| (pick(random, &names), pick(random, &made)))
                .collect();
            entries.sort();
            let row = |(name, (mode, id)): (&str, (&str, Digest))| {
                [format!("{mode} {name}\0").as_bytes(), &id.0].concat()
            };
            let id = add(
                "tree",
                &sometimes_mutated(random, entries.into_iter().flat_map(row).collect()),
            );
            made.extend([("40000", id), (pick(random, &modes), id), ("40000", id)]);
        }
        let root = made.last().unwrap().1;
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&sometimes_mutated(random, pack))
            .and_then(|()| file.rewind())
            .unwrap();
        let read = bench.read(|context| {
            let capture = Pack::index(BufReader::new(file), 100)?.capture(
                root,
                Origin::Tar,
                &bench.objects(),
                &context,
            );
            capture.inspect(|capture| assert_eq!(capture.snapshot.id, root))
        });
        taken += u32::from(read.is_ok());
    });
    assert!(taken > 0);
}
