//! What a front end can ask, of the local store or of a server alike.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;
use std::time::Duration;

use super::audit::{Bundle, Checkpoint, KeyReport, ListQuery, Listing};
use super::judging::{Budget, Challenged, Gate, GateQuery};
use super::{
    Creation, Diff, Fetched, FileText, LogPage, LogQuery, Observer, Offer, Repeat, Report, RunSpec, Service, Source,
};
use crate::model::{IdPrefix, RepoPath, Result, Review, Snapshot};

/// Each listed method is the service's own, and is described there.
macro_rules! api {
    ($(fn $name:ident(&self $(, $argument:ident: $type:ty)*) -> $answer:ty;)+) => {
        pub trait Api: Send + Sync {
            $(fn $name(&self $(, $argument: $type)*) -> Result<$answer>;)+

            /// Like `run`, but returns at once. The checks go on whatever becomes of this process.
            fn start(&self, policy: Option<&Path>, ask: &RunSpec, repeat: &Repeat) -> Result<Report>;

            /// The same for one declared check, unless it has started before.
            fn start_check(&self, id: &IdPrefix, number: usize) -> Result<()>;

            /// The result once it is at rest, or as it stands when the patience runs out.
            fn wait(&self, id: &IdPrefix, only: Option<usize>, patience: Duration) -> Result<Report>;
        }

        impl Api for Service {
            $(fn $name(&self $(, $argument: $type)*) -> Result<$answer> {
                Service::$name(self $(, $argument)*)
            })+

            fn start(&self, policy: Option<&Path>, ask: &RunSpec, repeat: &Repeat) -> Result<Report> {
                let report = self.capture_and_admit(&Source::Tree, policy, ask, repeat, None)?;
                if let Some(id) = report.id.filter(|_| !report.is_at_rest(None)) {
                    self.start_in_background(&id.into(), None)?;
                }
                Ok(report)
            }

            fn start_check(&self, id: &IdPrefix, number: usize) -> Result<()> {
                self.start_in_background(id, Some(number))
            }

            fn wait(&self, id: &IdPrefix, only: Option<usize>, patience: Duration) -> Result<Report> {
                self.poll(id, only, patience)
            }
        }
    };
}

api! {
    fn capture(&self, source: &Source, include: &[String], policy: Option<&Path>) -> Snapshot;
    fn run(&self, source: &Source, policy: Option<&Path>, ask: &RunSpec, again: bool, observer: &dyn Observer) -> Report;
    fn create_request(&self, creation: &Creation, policy: Option<&Path>, ask: &RunSpec) -> Report;
    fn run_request(&self, id: &IdPrefix, only: Option<usize>, offer: &Offer, observer: &dyn Observer) -> Report;
    fn cancel(&self, id: &IdPrefix) -> Report;
    fn approve(&self, id: &IdPrefix) -> Report;
    fn show(&self, id: &IdPrefix) -> Report;
    fn list(&self, query: &ListQuery) -> Listing;
    fn log_page(&self, id: &IdPrefix, query: &LogQuery) -> LogPage;
    fn diff(&self, id: &IdPrefix, live: bool) -> Diff;
    fn read_file(&self, id: &IdPrefix, path: &RepoPath, from_base: bool) -> FileText;
    fn fetch_artifacts(&self, id: &IdPrefix, only: Option<usize>, out: &Path) -> Fetched;
    fn bundle(&self, id: &IdPrefix, with_source: bool) -> Bundle;
    fn public_key(&self, with_earlier: bool) -> KeyReport;
    fn checkpoint(&self) -> Checkpoint;
    fn gate(&self, query: &GateQuery, policy: Option<&Path>) -> Gate;
    fn challenge(&self, id: &IdPrefix, most: Option<NonZeroUsize>) -> Challenged;
    fn submit_review(&self, id: &IdPrefix, review: Review) -> Report;
    fn record_expectation(&self, id: &IdPrefix, text: &str) -> Report;
    fn withdraw_review(&self, id: &IdPrefix, reason: &str) -> Report;
    fn accept(&self, id: &IdPrefix, reason: &str, overrules: bool) -> Report;
    fn extend_task(&self, name: &str, by: NonZeroU32, reason: Option<String>) -> Budget;
}
