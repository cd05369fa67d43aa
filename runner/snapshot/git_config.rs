//! The settings of a repository that bear on how its files lie on disk.

use std::path::{Path, PathBuf};

use gix::attrs::Source;
use gix::bstr::BString;
use gix::filter::plumbing::eol;

#[derive(Default)]
pub struct Config {
    pub line_ends: eol::Configuration,
    pub ignores_modes: bool,
    /// A link is checked out as a file that holds its text.
    pub has_no_symlinks: bool,
    pub is_sparse: bool,
    pub fold_case: bool,
    /// The filters that have a program. Git passes over any other.
    pub drivers: Vec<BString>,
    /// The system's attributes and then the user's, which those in the tree override.
    pub global_attributes: Vec<PathBuf>,
    /// `info/attributes`, which overrides them all.
    pub local_attributes: Option<PathBuf>,
    pub lfs_objects: PathBuf,
}

impl Config {
    pub fn of(repository: &gix::Repository, root: &Path) -> Self {
        let config = repository.config_snapshot();
        let is = |key: &str, word: &str| {
            config
                .string(key)
                .is_some_and(|set| set.eq_ignore_ascii_case(word.as_bytes()))
        };
        let path = |key: &str| config.trusted_path(key).ok().flatten();
        let usual = |source: Source| source.storage_location(&mut gix::path::env::var);
        let auto_crlf = match config.boolean("core.autocrlf") {
            Some(true) => eol::AutoCrlf::Enabled,
            _ if is("core.autocrlf", "input") => eol::AutoCrlf::Input,
            _ => eol::AutoCrlf::Disabled,
        };
        let drivers = config
            .plumbing()
            .sections_by_name("filter")
            .into_iter()
            .flatten();
        let drivers = drivers
            .filter(|section| {
                ["clean", "smudge", "process"]
                    .into_iter()
                    .any(|key| section.value(key).is_some())
            })
            .filter_map(|section| Some(section.header().subsection_name()?.to_owned()));
        let personal = path("core.attributesFile")
            .map(|file| root.join(file))
            .or_else(|| usual(Source::Git));
        Self {
            line_ends: eol::Configuration {
                auto_crlf,
                eol: is("core.eol", "crlf").then_some(eol::Mode::CrLf),
            },
            ignores_modes: config.boolean("core.fileMode") == Some(false),
            has_no_symlinks: config.boolean("core.symlinks") == Some(false),
            is_sparse: config.boolean("core.sparseCheckout") == Some(true),
            fold_case: config.boolean("core.ignoreCase") == Some(true),
            drivers: drivers.collect(),
            global_attributes: usual(Source::System).into_iter().chain(personal).collect(),
            local_attributes: Some(repository.common_dir().join("info/attributes")),
            lfs_objects: repository
                .common_dir()
                .join(path("lfs.storage").unwrap_or("lfs".into()))
                .join("objects"),
        }
    }
}
