//! Each thing that a front end can ask, as calls to the server.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::submit::submission;
use super::transport::Sent;
use super::{DEFAULT_TIMEOUT, Remote};
use crate::model::{
    Applicability, DeclineCode, Error, IdPrefix, Outcome, RepoPath, Result, Review, Snapshot,
};
use crate::service::audit::{Bundle, ChangeQuery, Changes, Checkpoint};
use crate::service::hosted::{RunOrder, Submission, TokenKeeper};
use crate::service::judging::{Budget, Gate, GateQuery};
use crate::service::ranges::{HoldOrder, Holds, OutFolder, RangeQuery, Summary};
use crate::service::{
    Api, Challenged, Change, Creation, Diff, Event, Fetched, FileText, KeyReport, ListQuery,
    Listing, LogPage, LogQuery, Observer, Offer, Repeat, Report, RunSpec, Service, Source,
};

fn request_path(id: &IdPrefix, rest: &str) -> String {
    format!("requests/{}{rest}", id.as_str())
}

impl Remote {
    fn act_on(&self, id: &IdPrefix, route: &str, body: Value) -> Result<Report> {
        Ok(self.with_applicability(self.post_for_result(&request_path(id, route), body)?))
    }

    fn queue_check(&self, id: &IdPrefix, number: usize) -> Result<Report> {
        self.post_for_result(
            &request_path(id, &format!("/checks/{number}/run")),
            json!({}),
        )
    }

    /// Whoever may run only single checks runs them in turn.
    fn run_one_by_one(
        &self,
        mut report: Report,
        id: &IdPrefix,
        only: Option<usize>,
        observer: &dyn Observer,
    ) -> Result<Report> {
        let first_ready = |report: &Report| {
            let is_settled = |need: &usize| {
                report
                    .checks
                    .iter()
                    .any(|check| check.index == *need && check.outcome.is_settled())
            };
            let mut unrun = report
                .checks
                .iter()
                .filter(|check| check.outcome == Outcome::NotRun);
            unrun
                .find(|check| check.needs.iter().all(is_settled))
                .map(|check| check.index)
        };
        let mut next = only.or_else(|| first_ready(&report));
        while let Some(number) = next {
            report = self.follow(self.queue_check(id, number)?, Some(number), false, observer)?;
            let goes_on =
                only.is_none() && !report.is_at_rest(None) && !self.local.context.is_interrupted();
            next = first_ready(&report).filter(|_| goes_on);
        }
        Ok(report.with_status(only))
    }
}

impl Api for Remote {
    fn place(&self) -> (&Service, Option<&str>) {
        (&self.local, Some(&self.address))
    }

    fn registrar(&self) -> Option<&dyn crate::service::hosted::pulls::Registrar> {
        Some(self)
    }

    fn capture(&self, source: &Source, include: &[String], _: Option<&Path>) -> Result<Snapshot> {
        let sender = self.sender(Change::of_source(source))?;
        self.upload(&sender, &sender.capture(source, include)?, false)
    }

    fn run(
        &self,
        source: &Source,
        policy: Option<&Path>,
        spec: &RunSpec,
        again: bool,
        observer: &dyn Observer,
    ) -> Result<Report> {
        let report = self.submit(
            Some(source),
            Submission {
                again,
                ..submission(policy, spec)
            },
            None,
        )?;
        let started = !report.reused;
        self.follow(report, None, started, observer)
    }

    fn start(&self, policy: Option<&Path>, spec: &RunSpec, repeat: &Repeat) -> Result<Report> {
        self.submit(
            Some(&Source::Tree),
            Submission {
                again: repeat.again,
                ..submission(policy, spec)
            },
            repeat.key.as_deref(),
        )
    }

    fn start_check(&self, id: &IdPrefix, number: usize) -> Result<()> {
        self.queue_check(id, number).map(drop)
    }

    fn wait(&self, id: &IdPrefix, only: Option<usize>, timeout: Duration) -> Result<Report> {
        Ok(self.with_applicability(self.get(
            &request_path(id, ""),
            json!({ "wait": timeout.as_secs(), "check": only }),
        )?))
    }

    fn create_request(
        &self,
        creation: &Creation,
        policy: Option<&Path>,
        spec: &RunSpec,
    ) -> Result<Report> {
        let submission = Submission {
            snapshot: creation.snapshot.as_str().to_owned(),
            agent: creation.agent.clone(),
            allow_changed: creation.allow_changed,
            run: Some(false),
            ..submission(policy, spec)
        };
        Ok(self.with_applicability(self.submit(None, submission, None)?))
    }

    fn run_request(
        &self,
        id: &IdPrefix,
        only: Option<usize>,
        offer: &Offer,
        observer: &dyn Observer,
    ) -> Result<Report> {
        let report = self.show(id)?;
        let applicability =
            Some(report.applicability).filter(|known| *known != Applicability::NotChecked);
        let order = RunOrder {
            check: only,
            backend: offer.backend,
            image: offer.image.clone(),
            applicability,
        };
        match self.post_for_result(&request_path(id, "/run"), json!(order)) {
            Err(Error::Declined {
                code: DeclineCode::Forbidden,
                ..
            }) if offer.backend.is_none() && offer.image.is_none() => {
                self.run_one_by_one(report, id, only, observer)
            }
            queued => self.follow(queued?, only, true, observer),
        }
    }

    fn cancel(&self, id: &IdPrefix) -> Result<Report> {
        self.act_on(id, "/cancel", json!({}))
    }

    fn approve(&self, id: &IdPrefix) -> Result<Report> {
        self.act_on(id, "/approve", json!({}))
    }

    fn show(&self, id: &IdPrefix) -> Result<Report> {
        self.wait(id, None, Duration::ZERO)
    }

    fn list(&self, query: &ListQuery) -> Result<Listing> {
        let mut listing: Listing = self.get("requests", json!(query))?;
        // The server's pages have a limit of their own.
        while let (Some(next), left @ 1..) = (
            listing.next,
            query
                .limit
                .saturating_sub(listing.requests.len().try_into().unwrap_or(u32::MAX)),
        ) {
            let page: Listing = self.get(
                "requests",
                json!(ListQuery {
                    before: Some(next.to_string()),
                    limit: left,
                    ..query.clone()
                }),
            )?;
            listing.requests.extend(page.requests);
            listing.next = page.next;
        }
        Ok(listing)
    }

    fn log_page(&self, id: &IdPrefix, query: &LogQuery) -> Result<LogPage> {
        self.get(&request_path(id, "/log"), json!(query))
    }

    fn diff(&self, id: &IdPrefix, live: bool) -> Result<Diff> {
        if !live {
            return self.get(&request_path(id, "/diff"), Value::Null);
        }
        let snapshot = self
            .get::<Report>(&request_path(id, ""), Value::Null)
            .ok()
            .and_then(|report| report.snapshot);
        self.local.diff(
            &snapshot.map_or_else(|| id.clone(), |snapshot| snapshot.id.into()),
            true,
        )
    }

    fn read_file(&self, id: &IdPrefix, path: &RepoPath, from_base: bool) -> Result<FileText> {
        self.get(
            &request_path(id, "/file"),
            json!({ "path": path, "base": from_base }),
        )
    }

    fn fetch_artifacts(&self, id: &IdPrefix, only: Option<usize>, out: &Path) -> Result<Fetched> {
        let download = |digest| {
            let path = format!(
                "teams/{}/{}",
                self.standing()?.member.team,
                request_path(id, &format!("/artifacts/{digest}"))
            );
            self.with_retries(true, || {
                match self
                    .transport
                    .send(&path, &Value::Null, &Sent::Nothing, DEFAULT_TIMEOUT)?
                {
                    answer if answer.status == 200 => Ok(answer.body),
                    answer => self
                        .transport
                        .read::<Value>(answer)
                        .map(|_| Box::new(std::io::empty()) as _),
                }
            })
        };
        self.local.inspector()?.place_artifacts(
            &self.get(&request_path(id, ""), Value::Null)?,
            only,
            out,
            Some(&download),
        )
    }

    fn bundle(&self, id: &IdPrefix, with_source: bool) -> Result<Bundle> {
        self.get(
            &request_path(id, "/bundle"),
            json!({ "with_source": with_source }),
        )
    }

    fn public_key(&self, with_earlier: bool) -> Result<KeyReport> {
        self.get("key", json!({ "all": with_earlier }))
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        self.get("ledger/checkpoint", Value::Null)
    }

    fn changes(&self, query: &ChangeQuery) -> Result<Changes> {
        self.get("ledger/changes", json!(query))
    }

    fn export_range(&self, query: &RangeQuery, folder: OutFolder) -> Result<Summary> {
        self.download_export(query, folder)
    }

    fn place_hold(&self, order: &HoldOrder, query: &RangeQuery) -> Result<Holds> {
        self.send_range("holds", query, json!(order), |answer| {
            self.transport.read(answer)
        })
    }

    fn lift_hold(&self, order: &HoldOrder) -> Result<Holds> {
        self.post("holds/lift", json!(order))
    }

    fn holds(&self) -> Result<Holds> {
        self.get("holds", Value::Null)
    }

    fn token_keeper(&self) -> Option<&dyn TokenKeeper> {
        Some(self)
    }

    fn gate(&self, query: &GateQuery, policy: Option<&Path>) -> Result<Gate> {
        self.standing()?
            .refuse_another_policy(policy.map(|policy| policy.to_string_lossy()).as_deref())?;
        let source = query.source();
        let sender = self.sender(Change::of_source(&source).on(query.base.as_deref()))?;
        match sender.gate_question(query)? {
            Ok((snapshot, base, mut terms)) => {
                let gate = self.ask_gate(&sender, &snapshot, (base.clone(), terms.clone()))?;
                if gate.unplaced_builds.is_empty() {
                    return Ok(gate);
                }
                terms.earlier_bases = Some(sender.earlier_bases(&base, &gate.unplaced_builds));
                self.ask_gate(&sender, &snapshot, (base, terms))
            }
            Err(closed) => Ok(closed),
        }
    }

    fn gate_base(&self, query: &GateQuery, _: Option<&Path>) -> Result<Option<String>> {
        self.sender(Change::default())?.base_of(query)
    }

    fn judge_request(&self, id: &IdPrefix, observer: &dyn Observer) -> Result<Report> {
        observer.observe(Event::Judging("on the server"));
        self.post_for_result(&request_path(id, "/judge"), json!({}))
    }

    fn challenge(&self, id: &IdPrefix, most: Option<NonZeroUsize>) -> Result<Challenged> {
        self.post(&request_path(id, "/challenge"), json!({ "budget": most }))
    }

    fn submit_review(&self, id: &IdPrefix, review: Review) -> Result<Report> {
        self.act_on(id, "/reviews", json!(review))
    }

    fn record_expectation(&self, id: &IdPrefix, text: &str) -> Result<Report> {
        self.act_on(id, "/expectation", json!({ "text": text }))
    }

    fn withdraw_review(&self, id: &IdPrefix, reason: &str) -> Result<Report> {
        self.act_on(id, "/withdrawal", json!({ "reason": reason }))
    }

    fn accept(&self, id: &IdPrefix, reason: &str, overrules: bool) -> Result<Report> {
        self.act_on(
            id,
            "/accept",
            json!({ "reason": reason, "overrule": overrules }),
        )
    }

    fn policy_in_force(&self, _: Option<&Path>) -> Result<crate::policy::Policy> {
        Ok(crate::policy::Policy::as_admitted(&self.standing()?.policy))
    }

    fn extend_task(&self, name: &str, by: NonZeroU32, reason: Option<String>) -> Result<Budget> {
        self.post(
            "tasks/extend",
            json!({ "task": name, "by": by, "reason": reason }),
        )
    }
}
