//! Finding the projects in a tree, and the command that tests each.

use std::collections::{BTreeMap, BTreeSet};

use super::sources::{SourceFolder, Sources};
use crate::ecosystem;
use crate::ecosystem::support::{Condition, Ecosystem, Folder as _, Rule};
use crate::model::{CheckDraft, Command, InputCode, RepoPath, Result};
use crate::policy::parse_toml;

/// How far beneath the starting folder a project is looked for.
const MAX_DEPTH: usize = 3;
/// A manifest in one of these is a sample, a fixture or someone else's.
const NO_PROJECT_FOLDERS: &str = "test tests testing testdata test-data fixture fixtures example examples sample samples demo \
    demos doc docs website bench benches benchmark benchmarks fuzz template templates vendor vendored third_party \
    third-party thirdparty 3rdparty external extern deps node_modules";

pub struct Detected {
    pub ecosystem: &'static Ecosystem,
    pub folder: RepoPath,
    pub command: String,
    /// The file that it came from.
    pub file: RepoPath,
}

impl Sources<'_> {
    /// A check for each project at the nearest folder at or above `here` that has any, and beneath it. With none
    /// above, those beneath `here`. Each purpose says where it came from, and each folder is relative to `here`.
    pub fn detect(self, here: &RepoPath) -> Result<Vec<CheckDraft>> {
        let mut top = here.clone();
        for folder in here.ancestors() {
            if !self.projects_in(&folder)?.is_empty() {
                top = folder;
                break;
            }
        }
        let draft = |found: Detected| {
            let to_root = "../".repeat(here.components().count());
            CheckDraft {
                purpose: Some(format!("detected from {}", found.file)),
                cwd: Some(to_root + &found.folder.as_path().to_string_lossy()),
                ..CheckDraft::new(Command::Shell(found.command))
            }
        };
        Ok(self.projects_from(&top)?.into_iter().map(draft).collect())
    }

    /// Those in the folder, and then those beneath it that their commands do not cover.
    pub(super) fn projects_from(self, top: &RepoPath) -> Result<Vec<Detected>> {
        let mut tests = TestFiles::default();
        let mut own = self.projects_in(top)?;
        let is_all_tasks = own
            .first()
            .is_some_and(|first| first.ecosystem.is_task_runner);
        if is_all_tasks {
            own.truncate(1);
            return Ok(own);
        }
        let mut found = tests.choose(self, &mut own)?;
        for folder in self.folders_beneath(top) {
            let names = self.files.names_in(&folder);
            let has_manifest = names
                .iter()
                .any(|(name, _)| ecosystem::manifest_named(name.as_bytes()).is_some());
            // A broken manifest must not hide its project, unless the one around it answers for that.
            let is_covered = |outer: &Detected| {
                let is_its_kind =
                    |(name, _): &(String, bool)| outer.ecosystem.manifests.contains(&name.as_str());
                folder.is_within(&outer.folder)
                    && (outer.ecosystem.is_task_runner || names.iter().any(is_its_kind))
            };
            let mut inner = match has_manifest.then(|| self.projects_in(&folder)) {
                Some(Err(_)) if found.iter().any(is_covered) => Vec::new(),
                inner => inner.transpose()?.unwrap_or_default(),
            };
            inner.retain(|inner| !found.iter().any(|outer| covers(outer, inner)));
            found.extend(tests.choose(self, &mut inner)?);
            if own.is_empty() && !found.iter().any(|outer| folder.is_within(&outer.folder)) {
                found.extend(self.loose_tests_in(&folder));
            }
        }
        // With no test anywhere, the likeliest command says so itself.
        if found.is_empty() {
            found.extend(own.into_iter().next().or_else(|| self.loose_tests_in(top)));
        }
        Ok(found)
    }

    /// One for each ecosystem that has a command in this very folder.
    pub(super) fn projects_in(self, path: &RepoPath) -> Result<Vec<Detected>> {
        let folder = self.folder(path.clone());
        let mut found = Vec::new();
        for ecosystem in ecosystem::ALL {
            let applies = |rule| {
                Some(
                    file_that_meets(rule, &folder)
                        .transpose()?
                        .map(|file| (rule, file)),
                )
            };
            match ecosystem.commands.iter().find_map(applies) {
                Some(Ok((rule, file))) => found.push(Detected {
                    ecosystem,
                    folder: path.clone(),
                    command: rule.command.replace("{}", &(rule.filling)(&folder)),
                    file,
                }),
                Some(Err(error)) => return Err(error),
                None => {}
            }
        }
        Ok(found)
    }

    fn loose_tests_in(self, folder: &RepoPath) -> Option<Detected> {
        ecosystem::ALL.iter().find_map(|ecosystem| {
            Some(Detected {
                ecosystem,
                folder: folder.clone(),
                file: self.folder(folder.clone()).loose_test(ecosystem)?,
                command: ecosystem.loose_tests?.0.to_owned(),
            })
        })
    }

    /// Shallowest first.
    fn folders_beneath(self, top: &RepoPath) -> Vec<RepoPath> {
        let is_passed_over = |name: &str| {
            name.starts_with(['.', '_', '{'])
                || NO_PROJECT_FOLDERS
                    .split_whitespace()
                    .any(|known| name.eq_ignore_ascii_case(known))
        };
        let mut level = vec![top.clone()];
        let mut found = Vec::new();
        for _ in 0..MAX_DEPTH {
            let inner = level.iter().flat_map(|folder| {
                let names = self.files.names_in(folder).into_iter();
                let names = names.filter(|(name, is_folder)| *is_folder && !is_passed_over(name));
                names.map(|(name, _)| folder.join(name.as_bytes()))
            });
            level = inner.collect();
            found.extend(level.iter().cloned());
        }
        found
    }
}

/// Whether the outer project's command is likely to run the inner one's tests.
fn covers(outer: &Detected, inner: &Detected) -> bool {
    let is_same = outer.ecosystem.name == inner.ecosystem.name;
    inner.folder.is_within(&outer.folder)
        && (outer.ecosystem.is_task_runner
            || inner.ecosystem.is_task_runner
            || is_same && !outer.ecosystem.stops_at_inner_projects)
}

/// For each ecosystem that has been asked about, the folders that have a test file beneath them.
#[derive(Default)]
struct TestFiles(BTreeMap<&'static str, BTreeSet<RepoPath>>);

impl TestFiles {
    /// Takes those of one folder's projects that have tests. A task runner is taken only by itself.
    fn choose(&mut self, sources: Sources, projects: &mut Vec<Detected>) -> Result<Vec<Detected>> {
        let mut chosen = Vec::new();
        for project in std::mem::take(projects) {
            let has_tasks = chosen
                .iter()
                .any(|other: &Detected| other.ecosystem.is_task_runner);
            let is_wrapper = project.ecosystem.is_task_runner && !chosen.is_empty();
            if !has_tasks && !is_wrapper && self.has(sources, &project)? {
                chosen.push(project);
            } else {
                projects.push(project);
            }
        }
        Ok(chosen)
    }

    fn has(&mut self, sources: Sources, project: &Detected) -> Result<bool> {
        let Ecosystem {
            name, test_files, ..
        } = project.ecosystem;
        if !test_files.is_empty() && !self.0.contains_key(name) {
            let patterns: Vec<_> = test_files
                .iter()
                .map(|&pattern| pattern.to_owned())
                .collect();
            let files = sources.files.matching(&patterns)?;
            self.0.insert(
                name,
                files.iter().flat_map(|(path, _)| path.parents()).collect(),
            );
        }
        Ok(self
            .0
            .get(name)
            .is_none_or(|folders| folders.contains(&project.folder)))
    }
}

fn file_that_meets(rule: &Rule, folder: &SourceFolder) -> Result<Option<RepoPath>> {
    let Some(file) = folder.find(rule.file) else {
        return Ok(None);
    };
    let holds = match rule.condition {
        Condition::Exists => true,
        Condition::Holds(holds) => holds(folder, rule.file)?,
        Condition::ValidToml => {
            let text = folder.text(rule.file)?.unwrap_or_default();
            parse_toml::<toml::Table>(text.as_bytes(), &file.to_string(), InputCode::Manifest)
                .map(|_| true)?
        }
    };
    Ok(holds.then_some(file))
}
