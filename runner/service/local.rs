//! The API, answered from this machine's store.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;
use std::time::Duration;

use super::admitting::Repeat;
use super::api::Api;
use super::audit::{Auditor, Bundle, ChangeQuery, Changes, Checkpoint, list_changes};
use super::capturing::{Change, Source};
use super::challenge::{Challenged, challenge};
use super::create::{Creation, create_request};
use super::deferred::{Offer, run_request};
use super::executing::Observer;
use super::judge::judge_request;
use super::judging::{Answers, Budget, Gate, GateQuery, GatedChange, extend_task};
use super::keys::KeyReport;
use super::ranges::{self, HoldOrder, Holds, OutFolder, RangeQuery, RangeSource, Summary};
use super::reading::{Diff, Fetched, FileText, ListQuery, Listing, LogPage, LogQuery, Report};
use super::steps::Service;
use super::{background, run};
use crate::model::{Applicability, IdPrefix, RepoPath, Result, Review, Snapshot, State};
use crate::policy::{Policy, RunSpec};
use crate::snapshot::{KeptOpen, Location};

impl Api for Service {
    fn place(&self) -> (&Service, Option<&str>) {
        (self, None)
    }

    fn capture(
        &self,
        source: &Source,
        include: &[String],
        policy: Option<&Path>,
    ) -> Result<Snapshot> {
        let terms = self
            .policies()
            .chosen_terms(policy, Change::of_source(source))?;
        let staged =
            self.capturer(&terms)
                .stage(&Location::of(&self.context.folder)?, source, include)?;
        staged.keep(self.store()?, true)?;
        Ok(staged.capture.snapshot)
    }

    fn run(
        &self,
        source: &Source,
        policy: Option<&Path>,
        spec: &RunSpec,
        again: bool,
        observer: &dyn Observer,
    ) -> Result<Report> {
        run::run(self, source, policy, spec, again, observer)
    }

    fn start(&self, policy: Option<&Path>, spec: &RunSpec, repeat: &Repeat) -> Result<Report> {
        let report = run::submit(self, policy, spec, repeat)?;
        if let Some(id) = report.id.filter(|_| !report.is_at_rest(None)) {
            background::start(self, &id.into(), None)?;
        }
        Ok(report)
    }

    fn start_check(&self, id: &IdPrefix, number: usize) -> Result<()> {
        background::start(self, id, Some(number))
    }

    fn wait(&self, id: &IdPrefix, only: Option<usize>, timeout: Duration) -> Result<Report> {
        background::wait(self, id, only, timeout)
    }

    fn create_request(
        &self,
        creation: &Creation,
        policy: Option<&Path>,
        spec: &RunSpec,
    ) -> Result<Report> {
        create_request(self, creation, policy, spec)
    }

    fn run_request(
        &self,
        id: &IdPrefix,
        only: Option<usize>,
        offer: &Offer,
        observer: &dyn Observer,
    ) -> Result<Report> {
        run_request(self, id, only, offer, observer)
    }

    fn cancel(&self, id: &IdPrefix) -> Result<Report> {
        let id = self.store()?.find(id)?.request.id;
        self.inspector()?.show(&self.requests()?.cancel(id)?)
    }

    fn approve(&self, id: &IdPrefix) -> Result<Report> {
        let record = self.store()?.find(id)?;
        if record.state() == State::AwaitingApproval
            && let Err(blocker) = self.actor.refuse_own(&record, "approve")
        {
            return Ok(self.inspector()?.show(&record)?.held_back(blocker));
        }
        self.inspector()?
            .show(&self.requests()?.approve(record.request.id)?)
    }

    fn show(&self, id: &IdPrefix) -> Result<Report> {
        self.inspector()?.show(&self.store()?.find(id)?)
    }

    fn list(&self, query: &ListQuery) -> Result<Listing> {
        self.inspector()?.list(query)
    }

    fn log_page(&self, id: &IdPrefix, query: &LogQuery) -> Result<LogPage> {
        // Whoever follows a log must hear that its runner has died.
        self.requests()?.settle_lost()?;
        self.inspector()?.log_page(id, query)
    }

    fn diff(&self, id: &IdPrefix, live: bool) -> Result<Diff> {
        self.inspector()?.diff(id, live)
    }

    fn read_file(&self, id: &IdPrefix, path: &RepoPath, from_base: bool) -> Result<FileText> {
        self.inspector()?.read_file(id, path, from_base)
    }

    fn fetch_artifacts(&self, id: &IdPrefix, only: Option<usize>, out: &Path) -> Result<Fetched> {
        let inspector = self.inspector()?;
        let report = inspector.report(&inspector.find_unveiled(id)?, Applicability::NotChecked)?;
        inspector.place_artifacts(&report, only, out, None)
    }

    fn bundle(&self, id: &IdPrefix, with_source: bool) -> Result<Bundle> {
        Auditor::of(self)?.bundle(id, with_source)
    }

    fn public_key(&self, with_earlier: bool) -> Result<KeyReport> {
        self.keys().report(with_earlier)
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        Auditor::of(self)?.witnessed_checkpoint()
    }

    fn changes(&self, query: &ChangeQuery) -> Result<Changes> {
        list_changes(self.store()?, query)
    }

    fn export_range(&self, query: &RangeQuery, folder: OutFolder) -> Result<Summary> {
        ranges::export(self, RangeSource::here(self, query)?, folder, &|_| Ok(()))
    }

    fn place_hold(&self, order: &HoldOrder, query: &RangeQuery) -> Result<Holds> {
        ranges::place_hold(self, order, RangeSource::here(self, query)?, &|_| Ok(()))
    }

    fn lift_hold(&self, order: &HoldOrder) -> Result<Holds> {
        ranges::lift_hold(self, order, &|_| true)
    }

    fn holds(&self) -> Result<Holds> {
        ranges::list_holds(self)
    }

    fn gate(&self, query: &GateQuery, policy: Option<&Path>) -> Result<Gate> {
        let _repository = KeptOpen::from_now();
        let source = query.source();
        let terms = self
            .policies()
            .chosen_terms(policy, Change::of_source(&source).on(query.base.as_deref()))?;
        let location = Location::of(&self.context.folder)?;
        let capturer = self.capturer(&terms);
        let staged = capturer.stage(&location, &source, &[])?;
        let snapshot = &staged.capture.snapshot;
        let (base, mut gate_terms) = match query.resolve(&location, &terms.policy)? {
            Ok(found) => found,
            Err(why) => return Ok(Gate::without_base(snapshot, &terms.policy.name, why)),
        };
        gate_terms.position = query.position(&location, &base, &terms.policy);
        let base = capturer.find_base(&base, Some(&location))?;
        gate_terms.unseen_submodules = base.unseen_submodules(&staged.capture);
        let change = GatedChange {
            snapshot,
            files: staged.files(),
            base: &base,
            terms: &gate_terms,
            pull: None,
            location: Some(&location),
        };
        let gate = self.gatekeeper(&terms.policy)?.answer(&change)?;
        Answers(self.remarks()?).record(&gate, &terms.policy)?;
        Ok(gate)
    }

    fn gate_base(&self, query: &GateQuery, policy: Option<&Path>) -> Result<Option<String>> {
        let _repository = KeptOpen::from_now();
        let policy = self.policies().choose(policy)?;
        query.base_at(&Location::of(&self.context.folder)?, &policy)
    }

    fn judge_request(&self, id: &IdPrefix, observer: &dyn Observer) -> Result<Report> {
        let record = judge_request(self, id, observer)?;
        self.inspector()?.report(&record, Applicability::NotChecked)
    }

    fn challenge(&self, id: &IdPrefix, most: Option<NonZeroUsize>) -> Result<Challenged> {
        challenge(self, id, most)
    }

    fn submit_review(&self, id: &IdPrefix, review: Review) -> Result<Report> {
        self.inspector()?
            .show(&self.remarks()?.submit_review(id, review)?)
    }

    fn record_expectation(&self, id: &IdPrefix, text: &str) -> Result<Report> {
        self.inspector()?
            .show(&self.remarks()?.record_expectation(id, text)?)
    }

    fn withdraw_review(&self, id: &IdPrefix, reason: &str) -> Result<Report> {
        self.inspector()?
            .show(&self.remarks()?.withdraw_review(id, reason)?)
    }

    fn accept(&self, id: &IdPrefix, reason: &str, overrules: bool) -> Result<Report> {
        self.inspector()?
            .show(&self.remarks()?.accept(id, reason, overrules)?)
    }

    fn policy_in_force(&self, choice: Option<&Path>) -> Result<Policy> {
        self.policies().choose(choice)
    }

    fn extend_task(&self, name: &str, by: NonZeroU32, reason: Option<String>) -> Result<Budget> {
        extend_task(&self.remarks()?, name, by, reason)
    }
}
