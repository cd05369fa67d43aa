//! Reviews, sign-offs and the other remarks that people and agents make.

use jiff::Timestamp;

use super::history::history_of;
use crate::evidence::check_review;
use crate::model::{
    Blocker, BlockerCode, Error, IdPrefix, InputCode, Record, Remark, Result, Review, Said, Size, State,
};
use crate::policy::Policy;
use crate::service::Change;
use crate::service::admit::refuse_credential;
use crate::service::{Report, Service};
use crate::store::Transaction;

const MAX_REMARK: Size = Size(2 << 20);

impl Service {
    /// Signs and stores what the user said.
    pub(super) fn remark(&self, transaction: &Transaction, record: &Record, said: Said) -> Result<()> {
        let request = &record.request;
        let text = serde_json::json!(said).to_string();
        if text.len() as u64 > MAX_REMARK.0 && !matches!(said, Said::Challenge { .. }) {
            return Err(Error::invalid(
                InputCode::Review,
                format!("The text is larger than the limit of {MAX_REMARK}."),
                "Shorten it.",
            ));
        }
        // An opening holds only ids, and the gate may have another policy than the request had.
        if !matches!(said, Said::GateOpened { .. }) {
            let policy = self.current_policy(request).map_err(|cause| {
                Error::refused(
                    BlockerCode::EnvironmentMismatch,
                    format!(
                        "The text cannot be searched for the credentials that the request's policy protects. {cause}"
                    ),
                    "Put the policy back where it was, or run the checks --again under the policy in its new place.",
                )
            })?;
            refuse_credential(&text, "The text", &self.secrets_for(&policy, Change::of_request(request))?)?;
        }
        // What stands depends on the order of remarks, which must survive a clock that is set back.
        let latest = history_of(transaction, record)?.remarks().map(|(_, remark)| remark.at).max();
        let at =
            Timestamp::now().max(latest.map_or(Timestamp::MIN, |latest| latest + jiff::SignedDuration::from_nanos(1)));
        let remark =
            Remark { request: request.id, receipt: record.receipt, by: self.surroundings.user.clone(), at, said };
        transaction.add_remark(&remark, request.snapshot.id, &self.attest(transaction, request, &remark)?)
    }

    /// `action` completes the sentence "… may not … their own request".
    pub(in crate::service) fn refuse_own(&self, record: &Record, action: &str) -> Result<(), Blocker> {
        let (name, is_hosted) = (&self.surroundings.user.name, self.surroundings.hosting.is_some());
        if *name != record.request.requester.name
            || !is_hosted && Policy::as_admitted(&record.request.policy).settings.admission.self_approval
        {
            return Ok(());
        }
        let why = if is_hosted { "" } else { " (`admission.self_approval`)" };
        Err(Blocker::new(
            BlockerCode::PolicyDenied,
            format!("{name} may not {action} their own request{why}."),
            "Ask someone else to.",
        ))
    }

    fn say(
        &self,
        id: &IdPrefix,
        words: Option<&str>,
        said: impl FnOnce(&Record, &Transaction) -> Result<Said>,
    ) -> Result<Report> {
        if words.is_some_and(|words| words.trim().is_empty()) {
            return Err(Error::invalid(
                InputCode::Usage,
                "The text is empty.",
                "Say it in words that an auditor can follow.",
            ));
        }
        let id = self.find(id)?.request.id;
        self.key()?;
        let record = self.store()?.write(|transaction| {
            let record = transaction.record(id)?;
            self.remark(transaction, &record, said(&record, transaction)?).map(|()| record)
        })?;
        self.report(&record, self.applicability(&record.request.snapshot))
    }

    pub fn submit_review(&self, id: &IdPrefix, review: Review) -> Result<Report> {
        self.refuse_unless_expected(&self.find(id)?)?;
        self.say(id, None, |record, _| {
            let name = &self.surroundings.user.name;
            if *name == record.request.requester.name {
                return Err(Error::refused(
                    BlockerCode::PolicyDenied,
                    format!("{name} made the request, and may not review it."),
                    "Ask someone else to.",
                ));
            }
            check_review(&review, record).map(|()| Said::Review { review })
        })
    }

    pub fn record_expectation(&self, id: &IdPrefix, text: &str) -> Result<Report> {
        self.say(id, Some(text), |_, _| Ok(Said::Expectation { text: text.to_owned() }))
    }

    pub fn withdraw_review(&self, id: &IdPrefix, reason: &str) -> Result<Report> {
        self.say(id, Some(reason), |record, transaction| {
            let name = &self.surroundings.user.name;
            if !transaction
                .remarks(record.request.id)?
                .iter()
                .any(|remark| remark.by.name == *name && remark.review().is_some())
            {
                let message = format!("{name} has not reviewed the request {:.12}.", record.request.id);
                return Err(Error::invalid(
                    InputCode::NotFound,
                    message,
                    "Only its author can withdraw a review. `proctor accept --overrule` sets another's aside.",
                ));
            }
            Ok(Said::Withdrawal { reason: reason.to_owned() })
        })
    }

    pub fn accept(&self, id: &IdPrefix, reason: &str, overrules: bool) -> Result<Report> {
        self.say(id, Some(reason), |record, _| {
            self.refuse_own(record, "accept")?;
            if record.state() != State::Settled {
                let message = format!("The request is {}, and only a settled one can be accepted.", record.state());
                return Err(Error::invalid(InputCode::Usage, message, "Run its checks first."));
            }
            Ok(Said::Acceptance { reason: reason.to_owned(), overrules })
        })
    }
}
