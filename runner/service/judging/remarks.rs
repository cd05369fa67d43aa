//! Reviews, sign-offs and the other remarks that people and agents make.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::authors::refuse_author;
use super::blind_review::refuse_unless_expected;
use super::history::history_of;
use crate::evidence::check_review;
use crate::model::{
    BlockerCode, Digest, Error, IdPrefix, InputCode, Record, Remark, Request, Result, Review,
    ReviewVerdict, Said, Size, State,
};
use crate::receipt;
use crate::receipt::ledger::Entry;
use crate::service::capturing::Change;
use crate::service::context::Actor;
use crate::service::keys::Keys;
use crate::service::policies::Policies;
use crate::service::refusals::refuse_credential;
use crate::store::{Store, Transaction};

const MAX_REMARK: Size = Size(2 << 20);

pub struct Remarks<'a> {
    pub actor: &'a Actor,
    pub store: &'a Store,
    pub keys: Keys<'a>,
    pub policies: Policies<'a>,
}

impl Remarks<'_> {
    /// Signs and stores what `draft` says of a request, if anything. The signer is asked outside the write lock, so
    /// a remark is drafted anew if another has come in between.
    pub fn add(
        &self,
        draft: impl Fn(&Transaction) -> Result<Option<(Record, Said)>>,
    ) -> Result<()> {
        let signer = self.keys.signer()?;
        let draft_in_place = |transaction: &Transaction| {
            let Some((record, said)) = draft(transaction)? else {
                return Ok(None);
            };
            let latest = history_of(transaction, &record)?
                .remarks()
                .map(|(_, remark)| remark.at)
                .max();
            Ok(Some((
                (record.request.id, record.receipt, latest),
                record.request,
                said,
            )))
        };
        while let Some((place, request, said)) = self.store.read(draft_in_place)? {
            self.refuse_unfit(&request, &said)?;
            let (id, receipt, latest) = place;
            // What stands depends on the order of remarks, which must survive a clock that is set back.
            let earliest = latest.map_or(Timestamp::MIN, |latest| {
                latest + jiff::SignedDuration::from_nanos(1)
            });
            let at = Timestamp::now().max(earliest);
            let remark = Remark {
                request: id,
                receipt,
                by: self.actor.identity.clone(),
                at,
                said,
            };
            let envelope = receipt::issue_remark(&request, &remark, signer)?;
            let is_stored = self.store.write(|transaction| {
                if draft_in_place(transaction)?.is_none_or(|(now, ..)| now != place) {
                    return Ok(false);
                }
                transaction.append(&Entry::Remark {
                    request: id,
                    envelope: Digest::of(&envelope),
                    at: Timestamp::now(),
                })?;
                transaction.add_remark(&remark, request.snapshot.id, &envelope)?;
                Ok(true)
            })?;
            if is_stored {
                break;
            }
        }
        Ok(())
    }

    fn refuse_unfit(&self, request: &Request, said: &Said) -> Result<()> {
        let text = serde_json::json!(said).to_string();
        if text.len() as u64 > MAX_REMARK.0
            && !matches!(said, Said::Challenge { .. } | Said::Judgement { .. })
        {
            return Err(Error::invalid(
                InputCode::Review,
                format!("The text is larger than the limit of {MAX_REMARK}."),
                "Shorten it.",
            ));
        }
        // These hold only ids and codes, and the gate may have another policy than the request had.
        if !matches!(said, Said::GateOpened { .. } | Said::GateClosed { .. }) {
            let policy = self.policies.governing(request).map_err(|cause| {
                Error::refused(
                    BlockerCode::EnvironmentMismatch,
                    format!(
                        "The text cannot be searched for the credentials that the request's policy protects. {cause}"
                    ),
                    "Put the policy back where it was, or run the checks --again under the policy in its new place.",
                )
            })?;
            refuse_credential(
                &text,
                "The text",
                &self
                    .policies
                    .terms(policy, Change::of_request(request))?
                    .secrets,
            )?;
        }
        Ok(())
    }

    fn say(
        &self,
        id: &IdPrefix,
        words: Option<&str>,
        said: impl Fn(&Record, &Transaction) -> Result<Said>,
    ) -> Result<Record> {
        if words.is_some_and(|words| words.trim().is_empty()) {
            return Err(Error::invalid(
                InputCode::Usage,
                "The text is empty.",
                "Say it in words that an auditor can follow.",
            ));
        }
        let id = self.store.find(id)?.request.id;
        self.add(|transaction| {
            let record = transaction.record(id)?;
            let said = said(&record, transaction)?;
            Ok(Some((record, said)))
        })?;
        self.store.record(id)
    }

    pub fn submit_review(&self, id: &IdPrefix, review: Review) -> Result<Record> {
        refuse_unless_expected(self.store, self.actor, &self.store.find(id)?)?;
        self.say(id, None, |record, transaction| {
            // Anyone may object, or an author could silence a reviewer by naming them in a commit.
            if review.verdict == ReviewVerdict::Approve {
                refuse_author(transaction, self.actor, record, "approve")?;
            }
            let name = self.actor.name();
            if self.actor.identity.is(&record.request.requester) {
                return Err(Error::refused(
                    BlockerCode::PolicyDenied,
                    format!(
                        "{name} made the request, and may not review it.{}",
                        self.actor.why_own(record)
                    ),
                    "Ask someone else to.",
                ));
            }
            check_review(&review, record).map(|()| Said::Review {
                review: review.clone(),
            })
        })
    }

    pub fn record_expectation(&self, id: &IdPrefix, text: &str) -> Result<Record> {
        self.say(id, Some(text), |_, _| {
            Ok(Said::Expectation {
                text: text.to_owned(),
            })
        })
    }

    pub fn withdraw_review(&self, id: &IdPrefix, reason: &str) -> Result<Record> {
        self.say(id, Some(reason), |record, transaction| {
            let name = self.actor.name();
            if !transaction
                .remarks(record.request.id)?
                .iter()
                .any(|remark| self.actor.identity.speaks_for(&remark.by) && remark.review().is_some())
            {
                return Err(Error::invalid(
                    InputCode::NotFound,
                    format!("{name} has not reviewed the request {:.12}.", record.request.id),
                    "Only its author can withdraw a review. `proctor accept --overrule` sets another's aside.",
                ));
            }
            Ok(Said::Withdrawal { reason: reason.to_owned() })
        })
    }

    pub fn accept(&self, id: &IdPrefix, reason: &str, overrules: bool) -> Result<Record> {
        self.say(id, Some(reason), |record, transaction| {
            self.actor.refuse_own(record, "accept")?;
            refuse_author(transaction, self.actor, record, "accept")?;
            if record.state() != State::Settled {
                let message = format!(
                    "The request is {}, and only a settled one can be accepted.",
                    record.state()
                );
                return Err(Error::invalid(
                    InputCode::Usage,
                    message,
                    "Run its checks first.",
                ));
            }
            let remarks = transaction.remarks(record.request.id)?;
            let concerns = remarks
                .iter()
                .filter_map(Remark::judgement)
                .flat_map(|made| &made.concerns);
            let tests: BTreeSet<_> = concerns.map(|concern| concern.test.clone()).collect();
            Ok(Said::Acceptance {
                tests: tests.into_iter().collect(),
                reason: reason.to_owned(),
                overrules,
            })
        })
    }
}
