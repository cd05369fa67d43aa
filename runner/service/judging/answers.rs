//! Signing a gate's answers: that it opened, and that it closed again. An audit goes by these.

use super::gate_query::Gate;
use super::remarks::Remarks;
use crate::model::{Occasion, Remark, RequestId, Result, Said, standing_openings, text};
use crate::policy::Policy;
use crate::store::Transaction;

pub struct Answers<'a>(pub Remarks<'a>);

impl Answers<'_> {
    /// For a gate that someone asked.
    pub fn record(&self, gate: &Gate, policy: &Policy) -> Result<()> {
        if gate.open {
            return self.record_opening(gate, policy);
        }
        let Some(asked) = gate.base.as_ref() else {
            return Ok(());
        };
        let requests = self
            .0
            .store
            .read(|transaction| transaction.remarked_requests_on(gate.snapshot))?;
        // Whoever asks, and under whichever policy, the latest answer is the gate's. A pull request's is the server's alone.
        let is_same_question = |remark: &Remark| {
            matches!(&remark.said, Said::GateOpened { base, occasion, .. }
                if *base == asked.id && occasion.as_ref().is_none_or(|occasion| occasion.branch.is_none()))
        };
        let reason = text::some_of(gate.reasons.iter().map(|reason| reason.code));
        let tip = || gate.occasion.position.tip.clone();
        let requests = requests.into_iter().map(|(_, id)| id);
        match self.record_closing(requests, &is_same_question, &reason, &tip) {
            // The answer holds anyway, and its reasons are what the asker needs.
            Err(error) if error.is_about_signer() => Ok(()),
            recorded => recorded,
        }
    }

    fn is_own(&self, remark: &Remark) -> bool {
        remark.by.unauthenticated || remark.by == self.0.actor.identity
    }

    /// `None` if the request has it already.
    fn opening(
        &self,
        transaction: &Transaction,
        id: RequestId,
        gate: &Gate,
        policy: &Policy,
    ) -> Result<Option<Said>> {
        let Some(base) = gate.base.as_ref().filter(|_| gate.open) else {
            return Ok(None);
        };
        let digest = policy.admitted().digest;
        let said = |occasion: &Occasion| Said::GateOpened {
            base: base.id,
            base_given: base.given,
            policy: digest,
            trusted_ref: policy.settings.gate.trusted_ref.clone(),
            occasion: Some(Box::new(occasion.clone())),
        };
        let is_repeated = |remark: &Remark| {
            matches!(&remark.said, Said::GateOpened { occasion: Some(earlier), .. }
                if gate.occasion.repeats(earlier) && remark.said == said(earlier))
                && self.is_own(remark)
        };
        let is_new = !standing_openings(&transaction.unrevoked_remarks(id)?).any(is_repeated);
        Ok(is_new.then(|| said(&gate.occasion)))
    }

    pub fn has_opening(&self, gate: &Gate, policy: &Policy) -> Result<bool> {
        self.0.store.read(|transaction| {
            for evidence in &gate.evidence {
                if self
                    .opening(transaction, evidence.request, gate, policy)?
                    .is_some()
                {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }

    /// Signs that the evidence opened a gate, and keeps it longer.
    pub fn record_opening(&self, gate: &Gate, policy: &Policy) -> Result<()> {
        for id in gate.evidence.iter().map(|evidence| evidence.request) {
            self.0.add(|transaction| {
                let said = self.opening(transaction, id, gate, policy)?;
                said.map(|said| Ok((transaction.record(id)?, said)))
                    .transpose()
            })?;
        }
        self.0.store.write(|transaction| {
            gate.evidence
                .iter()
                .try_for_each(|evidence| transaction.note_gate_evidence(evidence.request))
        })
    }

    /// Ends those of the requests' openings that `applies` takes.
    pub fn record_closing(
        &self,
        requests: impl IntoIterator<Item = RequestId>,
        applies: &dyn Fn(&Remark) -> bool,
        reason: &str,
        tip: &dyn Fn() -> Option<String>,
    ) -> Result<()> {
        for id in requests {
            let ended = |transaction: &Transaction| -> Result<Vec<_>> {
                let remarks = transaction.remarks(id)?;
                let openings = standing_openings(&remarks).filter(|opening| applies(opening));
                Ok(openings.map(|opening| opening.at).collect())
            };
            if self.0.store.read(ended)?.is_empty() {
                continue;
            }
            let tip = tip();
            self.0.add(|transaction| {
                let openings = ended(transaction)?;
                if openings.is_empty() {
                    return Ok(None);
                }
                let said = Said::GateClosed {
                    openings,
                    reason: reason.to_owned(),
                    tip: tip.clone(),
                };
                Ok(Some((transaction.record(id)?, said)))
            })?;
        }
        Ok(())
    }
}
