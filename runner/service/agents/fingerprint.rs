//! What stands for a tree's files from a prompt to a stop, at far less cost than a snapshot.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Digest, Selection};
use crate::policy::{PROJECT_FILE, Policy, Project};
use crate::snapshot::{Limits, Location, Survey};
use crate::text_file;

/// After this, a file that was just written has a stamp that can be trusted.
const SETTLING_TIME: Duration = Duration::from_millis(60);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// While these stay the same, no file has been written.
    pub stamps: Digest,
    /// These are the same again once the edits are undone.
    contents: Option<Digest>,
}

impl Fingerprint {
    /// No file is read while the stamps are those of `earlier`. `None` vouches for nothing.
    pub fn of(
        location: &Location,
        earlier: Option<Self>,
        interrupted: &AtomicBool,
    ) -> Option<Self> {
        // A folder that is no project, such as the home folder, is not worth a walk.
        if !location.is_git {
            return None;
        }
        let selection = selection_in(location);
        let look = || {
            let limits = Limits::for_measuring();
            let survey = Survey::of(location, &selection, &limits, interrupted, None).ok()?;
            let stamps = survey.stamps()?;
            let same = earlier.filter(|earlier| earlier.stamps == stamps);
            Some(same.unwrap_or_else(|| Self {
                stamps,
                contents: survey.contents(),
            }))
        };
        look().or_else(|| {
            std::thread::sleep(SETTLING_TIME);
            look()
        })
    }

    pub fn has_contents_of(self, other: Self) -> bool {
        self.contents.is_some() && self.contents == other.contents
    }
}

fn selection_in(location: &Location) -> Selection {
    let file = location.root.join(PROJECT_FILE);
    let limit = Policy::default().settings.limits.config;
    let bytes = file
        .is_file()
        .then(|| text_file::read_bounded(&file, limit));
    let project = bytes.and_then(|bytes| Project::parse(&bytes.ok()?, PROJECT_FILE).ok());
    Selection {
        include: project.unwrap_or_default().environment.include,
        ..Selection::default()
    }
}
