//! The builds that can be made ahead for a check: its ecosystems', or the one that the project declares.

use super::sources::Sources;
use crate::ecosystem;
use crate::ecosystem::support::{Build, Changed, Notice, Outputs, Started};
use crate::model::{Check, RepoPath, SetupStep, WarmDraft};

pub struct WarmBuild {
    pub name: &'static str,
    pub build: Build,
    pub variable: Option<(&'static str, &'static str)>,
    pub kind: Outputs,
    pub is_resumable: bool,
    pub notices: Box<dyn Fn(&Changed) -> Notice>,
}

impl WarmBuild {
    pub fn declared(draft: WarmDraft) -> Self {
        Self {
            name: SetupStep::PROJECT,
            build: Build {
                script: draft.command,
                outputs: draft.outputs,
                ..Build::default()
            },
            variable: None,
            kind: Outputs::Steps { scraps: &[] },
            is_resumable: true,
            notices: Box::new(move |changed| changed.noticed_in(&draft.sources)),
        }
    }

    pub fn built_in(check: &Check, started: &[Started], sources: Sources) -> Vec<Self> {
        let of = |ecosystem: &'static ecosystem::support::Ecosystem| {
            let builds = ecosystem.builds.as_ref()?;
            Some(Self {
                name: ecosystem.name,
                build: (builds.build)(&check.command, started, &sources.folder(RepoPath::root()))?,
                variable: builds.variable,
                kind: builds.kind,
                is_resumable: builds.is_resumable,
                notices: Box::new(builds.notices),
            })
        };
        ecosystem::ALL.iter().filter_map(of).collect()
    }
}
