//! What a front end can ask, of the local store or of a server alike.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;
use std::time::Duration;

use super::admitting::Repeat;
use super::audit::{Bundle, ChangeQuery, Changes, Checkpoint};
use super::capturing::Source;
use super::challenge::Challenged;
use super::create::Creation;
use super::deferred::Offer;
use super::executing::Observer;
use super::hosted::TokenKeeper;
use super::judging::{Budget, Gate, GateQuery};
use super::keys::KeyReport;
use super::ranges::{HoldOrder, Holds, OutFolder, RangeQuery, Summary};
use super::reading::{Diff, Fetched, FileText, ListQuery, Listing, LogPage, LogQuery, Report};
use super::steps::Service;
use crate::model::{IdPrefix, RepoPath, Result, Review, Snapshot};
use crate::policy::{Policy, RunSpec};

/// A refusal to run is a report with a blocker. An error is bad input, or a fault.
pub trait Api: Send + Sync {
    /// This machine's service, and the address of the server that answers in its place.
    fn place(&self) -> (&Service, Option<&str>);
    /// `None` without a server.
    fn registrar(&self) -> Option<&dyn super::hosted::pulls::Registrar> {
        None
    }
    fn capture(
        &self,
        source: &Source,
        include: &[String],
        policy: Option<&Path>,
    ) -> Result<Snapshot>;
    /// An identical earlier request is reused, or joined, unless `again`.
    fn run(
        &self,
        source: &Source,
        policy: Option<&Path>,
        spec: &RunSpec,
        again: bool,
        observer: &dyn Observer,
    ) -> Result<Report>;
    /// Like `run`, but returns at once. The checks go on whatever becomes of this process.
    fn start(&self, policy: Option<&Path>, spec: &RunSpec, repeat: &Repeat) -> Result<Report>;
    /// The same for one declared check, unless it has started before.
    fn start_check(&self, id: &IdPrefix, number: usize) -> Result<()>;
    /// The result once it is at rest, or as it stands at the timeout.
    fn wait(&self, id: &IdPrefix, only: Option<usize>, timeout: Duration) -> Result<Report>;

    fn create_request(
        &self,
        creation: &Creation,
        policy: Option<&Path>,
        spec: &RunSpec,
    ) -> Result<Report>;
    fn run_request(
        &self,
        id: &IdPrefix,
        only: Option<usize>,
        offer: &Offer,
        observer: &dyn Observer,
    ) -> Result<Report>;
    fn cancel(&self, id: &IdPrefix) -> Result<Report>;
    fn approve(&self, id: &IdPrefix) -> Result<Report>;

    fn show(&self, id: &IdPrefix) -> Result<Report>;
    fn list(&self, query: &ListQuery) -> Result<Listing>;
    fn log_page(&self, id: &IdPrefix, query: &LogQuery) -> Result<LogPage>;
    fn diff(&self, id: &IdPrefix, live: bool) -> Result<Diff>;
    fn read_file(&self, id: &IdPrefix, path: &RepoPath, from_base: bool) -> Result<FileText>;
    fn fetch_artifacts(&self, id: &IdPrefix, only: Option<usize>, out: &Path) -> Result<Fetched>;

    fn bundle(&self, id: &IdPrefix, with_source: bool) -> Result<Bundle>;
    fn public_key(&self, with_earlier: bool) -> Result<KeyReport>;
    fn checkpoint(&self) -> Result<Checkpoint>;
    fn changes(&self, query: &ChangeQuery) -> Result<Changes>;
    fn export_range(&self, query: &RangeQuery, folder: OutFolder) -> Result<Summary>;
    fn place_hold(&self, order: &HoldOrder, query: &RangeQuery) -> Result<Holds>;
    fn lift_hold(&self, order: &HoldOrder) -> Result<Holds>;
    fn holds(&self) -> Result<Holds>;
    /// The server's, where one answers.
    fn token_keeper(&self) -> Option<&dyn TokenKeeper> {
        None
    }

    fn gate(&self, query: &GateQuery, policy: Option<&Path>) -> Result<Gate>;
    /// The revision that the gate would take as the base, if there is one.
    fn gate_base(&self, query: &GateQuery, policy: Option<&Path>) -> Result<Option<String>>;
    /// Measures a settled request against its base, unless that has been done.
    fn judge_request(&self, id: &IdPrefix, observer: &dyn Observer) -> Result<Report>;
    fn challenge(&self, id: &IdPrefix, most: Option<NonZeroUsize>) -> Result<Challenged>;
    fn submit_review(&self, id: &IdPrefix, review: Review) -> Result<Report>;
    fn record_expectation(&self, id: &IdPrefix, text: &str) -> Result<Report>;
    fn withdraw_review(&self, id: &IdPrefix, reason: &str) -> Result<Report>;
    fn accept(&self, id: &IdPrefix, reason: &str, overrules: bool) -> Result<Report>;
    /// The chosen policy, or on a server the team's.
    fn policy_in_force(&self, choice: Option<&Path>) -> Result<Policy>;
    fn extend_task(&self, name: &str, by: NonZeroU32, reason: Option<String>) -> Result<Budget>;
}
