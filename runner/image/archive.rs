//! Reads an image archive: what `docker save` writes, or an OCI layout in a tar. Every part is checked
//! against the digest that names it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::StoredImage;
use super::choice::{self, Listed};
use super::unpack::{self, Layers};
use crate::machine;
use crate::model::{Blocker, Digest, Error, Image, InputCode, RepoPath, Result, Size};
use crate::snapshot::{self, Capture, Context, Limits};
use crate::text_file::read_bounded;

const MAX_DOCUMENT_SIZE: Size = Size(16 << 20);
const SETTING_ASIDE: &str = "setting an image's part aside";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

/// An index or a manifest.
#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    #[serde(default)]
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    platform: Option<Platform>,
    #[serde(default)]
    annotations: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
struct Config {
    #[serde(flatten)]
    platform: Platform,
    config: Option<RunConfig>,
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct RunConfig {
    #[serde(rename = "Env")]
    env: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Vec<String>,
}

impl std::fmt::Display for Platform {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)
    }
}

impl Descriptor {
    fn member(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }

    fn fits_this_machine(&self) -> bool {
        self.platform
            .as_ref()
            .is_none_or(|platform| platform.to_string() == machine::platform())
    }

    fn listed(&self) -> Listed {
        let keys = [
            "io.containerd.image.name",
            "org.opencontainers.image.ref.name",
        ];
        let names: Vec<_> = keys
            .iter()
            .filter_map(|key| self.annotations.get(*key).cloned())
            .collect();
        // The builds of one image for several variants of a processor differ only in their platform.
        let key = if self.platform.is_some() {
            names.join(" ")
        } else {
            self.digest.clone()
        };
        Listed { names, key }
    }
}

/// The archive's files, set aside under numbers, since they come in any order.
struct Members<'a> {
    archive: &'a str,
    files: HashMap<RepoPath, (PathBuf, Digest)>,
}

/// `archive` names the source in messages. `reference` is the name to give the image, if not its own, and
/// chooses among several.
pub fn read_archive(
    source: impl Read,
    archive: &str,
    reference: Option<&str>,
    scratch: &Path,
    context: Context,
) -> Result<(StoredImage, Capture)> {
    let mut members = Members {
        archive,
        files: HashMap::new(),
    };
    members.set_aside(source, scratch, &context)?;
    let saved = members.locate(reference)?;
    let config: Config = members.json(&saved.config)?;
    let platform = config.platform.to_string();
    let wanted = machine::platform();
    if platform != wanted {
        return Err(members.invalid(format!("is for {platform}, and this machine is {wanted}")));
    }
    if config.rootfs.diff_ids.len() != saved.layers.len() {
        return Err(
            members.invalid("has a manifest and a config that disagree on the number of layers")
        );
    }
    let own_name = saved.repo_tags.into_iter().flatten().next();
    let reference = reference.map(str::to_owned).or(own_name).ok_or_else(|| {
        Error::invalid(
            InputCode::Image,
            format!("The image {archive} has no name."),
            "Give it one with --name.",
        )
    })?;

    let mut layers = Layers::new(context);
    let mut room = context.limits.size.0;
    for (layer, diff_id) in saved.layers.iter().zip(&config.rootfs.diff_ids) {
        let (file, _) = members.find(layer)?;
        let invalid = |problem| members.invalid(format!("has a layer, {layer}, that {problem}"));
        // Nothing of a layer is believed until all of it has been checked.
        let read = File::open(file)
            .and_then(snapshot::decompressed)
            .and_then(|source| {
                unpack::copy_and_hash(&mut source.take(room.saturating_add(1)), io::sink())
            });
        let (hash, size) = read.map_err(|cause| invalid(format!("cannot be read: {cause}")))?;
        room = room.checked_sub(size).ok_or_else(|| {
            let message = format!(
                "The image's layers are too large: the limit is {}.",
                context.limits.size
            );
            Blocker::over_limit(message, unpack::ADVICE, "snapshot.size")
        })?;
        if !unpack::has_digest(hash, diff_id) {
            return Err(invalid(format!("does not have the digest {diff_id}")));
        }
        layers.apply(file, &invalid)?;
    }
    let capture = layers.tree.seal()?;
    let image = Image {
        reference,
        digest: format!("sha256:{}", members.find(&saved.config)?.1),
    };
    let variables = config
        .config
        .and_then(|config| config.env)
        .unwrap_or_default();
    Ok((
        StoredImage {
            image,
            tree: capture.snapshot.id,
            platform,
            variables,
            bytes: capture.snapshot.bytes,
        },
        capture,
    ))
}

impl Members<'_> {
    fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        let message = format!("The image {} {problem}.", self.archive);
        Error::invalid(
            InputCode::Image,
            message,
            "Export it again, with `docker save` or `podman save`.",
        )
    }

    fn set_aside(&mut self, source: impl Read, scratch: &Path, context: &Context) -> Result<()> {
        let source = snapshot::decompressed(source)
            .map_err(|cause| self.invalid(format!("cannot be read: {cause}")))?;
        // A member is a whole layer.
        let limits = &Limits {
            file_size: context.limits.size,
            ..context.limits.clone()
        };
        let mut links = Vec::new();
        let mut files = HashMap::new();
        let mut names = 0u64..;
        source.each_sound_entry(
            &Context { limits, ..*context },
            &|problem| self.invalid(problem),
            |entry| {
                let Some(path) = RepoPath::root().resolve(&entry.path_bytes()) else {
                    return Ok(());
                };
                // `docker save` stores a repeated layer as a link.
                if let Some(target) = entry
                    .link_name_bytes()
                    .filter(|_| entry.header().entry_type().is_symlink())
                {
                    links.extend(
                        path.parent()
                            .and_then(|folder| folder.resolve(&target))
                            .map(|target| (path, target)),
                    );
                } else if entry.header().entry_type().is_file() {
                    let file = scratch.join(names.next().unwrap_or_default().to_string());
                    let copy = fs::File::create(&file).context(SETTING_ASIDE)?;
                    let (hash, size) =
                        unpack::copy_and_hash(entry, copy).map_err(|cause| match cause.kind() {
                            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                                anyhow::Error::new(cause).context(SETTING_ASIDE).into()
                            }
                            _ => self.invalid(format!("cannot be read at {path}: {cause}")),
                        })?;
                    if size != entry.size() {
                        return Err(self.invalid(format!("is cut off in {path}")));
                    }
                    files.insert(path, (file, hash.finish()));
                }
                Ok(())
            },
        )?;
        self.files = files;
        for (path, target) in links {
            if let Some(member) = self.files.get(&target).cloned() {
                self.files.insert(path, member);
            }
        }
        Ok(())
    }

    /// A member that is named by a digest must have it.
    fn find(&self, name: &str) -> Result<&(PathBuf, Digest)> {
        let path = RepoPath::root()
            .resolve(name.as_bytes())
            .unwrap_or_default();
        let member = self
            .files
            .get(&path)
            .ok_or_else(|| self.invalid(format!("has no {name}")))?;
        let named = String::from_utf8_lossy(path.name())
            .trim_end_matches(".json")
            .parse::<Digest>()
            .ok();
        if named.is_some_and(|named| named != member.1)
            || named.is_none() && name.starts_with("blobs/")
        {
            return Err(self.invalid(format!("has a part, {name}, that does not have its digest")));
        }
        Ok(member)
    }

    fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let parsed = read_bounded(&self.find(name)?.0, MAX_DOCUMENT_SIZE)
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        parsed.map_err(|cause| self.invalid(format!("has a malformed {name}: {cause}")))
    }

    fn choose(&self, images: &[Listed], wanted: Option<&str>) -> Result<usize> {
        choice::choose(images, wanted).map_err(|problem| {
            let remedy =
                "Choose one of its images with --name, or export only the one that you want.";
            Error::invalid(
                InputCode::Image,
                format!("The archive {} {problem}.", self.archive),
                remedy,
            )
        })
    }

    fn locate(&self, wanted: Option<&str>) -> Result<Saved> {
        if self.find("manifest.json").is_ok() {
            let mut images: Vec<Saved> = self.json("manifest.json")?;
            let listed = |image: &Saved| Listed {
                names: image.repo_tags.clone().unwrap_or_default(),
                key: image.config.clone(),
            };
            let at = self.choose(&images.iter().map(listed).collect::<Vec<_>>(), wanted)?;
            return Ok(images.swap_remove(at));
        }
        if self.find("index.json").is_err() {
            return Err(self.invalid("has neither a manifest.json nor an index.json"));
        }
        let mut document: Document = self.json("index.json")?;
        let mut names = Vec::new();
        // Each step follows a digest, so this cannot go in a circle.
        while document.config.is_none() {
            document.manifests.retain(Descriptor::fits_this_machine);
            let listed: Vec<_> = document.manifests.iter().map(Descriptor::listed).collect();
            let at = self.choose(&listed, wanted)?;
            names.extend(listed[at].names.iter().cloned());
            document = self.json(&document.manifests[at].member())?;
        }
        let config = document
            .config
            .as_ref()
            .map(Descriptor::member)
            .unwrap_or_default();
        Ok(Saved {
            config,
            repo_tags: Some(names),
            layers: document.layers.iter().map(Descriptor::member).collect(),
        })
    }
}
