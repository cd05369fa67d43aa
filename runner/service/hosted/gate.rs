//! Asking a server's gate. An auditor gets the same answer as a requester, and leaves nothing in the store.

use std::fs::File;
use std::io::{self, BufRead as _, BufReader, Read, Seek as _};

use anyhow::Context as _;

use super::caller::Caller;
use crate::model::{Action, Error, InputCode, Result};
use crate::service::capturing::{BaseSource, Staged};
use crate::service::judging::{Answers, EnclosedQuestion, Gate, GateQuestion, GatedChange};
use crate::snapshot::Files;

const MAX_QUESTION_BYTES: u64 = 8 << 20;

impl Caller {
    pub fn gate_on_stored(&self, question: &GateQuestion) -> Result<Gate> {
        let service = self.allowed(Action::Gate)?;
        let snapshot = &self.snapshot(&question.snapshot)?;
        let files = Files::Stored(&service.store()?.objects, snapshot.id);
        let base = &self.stored_base(&question.base)?;
        question.terms.position.refuse_unfit()?;
        let mut gate = service.gatekeeper(&self.policy)?.answer(&GatedChange {
            location: None,
            pull: None,
            snapshot,
            files,
            base,
            terms: &question.terms,
        })?;
        // An answer that its asker may yet mend closes nothing.
        if self.member.may(Action::Ask, None) && gate.unplaced_builds.is_empty() {
            let tip = &mut gate.occasion.position.tip;
            *tip = tip
                .take()
                .map(|tip| self.host.desk.latest_after(&self.member.team, tip));
            Answers(service.remarks()?).record(&gate, &self.policy)?;
        }
        Ok(self.counted(gate))
    }

    fn counted(&self, gate: Gate) -> Gate {
        let reasons = gate.reasons.iter().map(|reason| reason.code.name());
        self.host.measures.count_gate(reasons);
        gate
    }

    pub fn gate_on_enclosed(&self, mut upload: File) -> Result<Gate> {
        let service = self.allowed(Action::Gate)?;
        upload.rewind().context("reading an upload")?;
        let mut upload = BufReader::new(upload);
        let mut line = Vec::new();
        upload
            .by_ref()
            .take(MAX_QUESTION_BYTES)
            .read_until(b'\n', &mut line)
            .context("reading an upload")?;
        let question: EnclosedQuestion = serde_json::from_slice(&line).map_err(|cause| {
            let message =
                format!("The upload does not begin with a question for the gate: {cause}.");
            Error::invalid(InputCode::Upload, message, "Send it with `proctor gate`.")
        })?;
        let staged = self.stage_part(upload.by_ref().take(question.snapshot_bytes))?;
        let base = &match &question.base {
            Some(id) => self.stored_base(id)?,
            None => BaseSource::Revision(Box::new(self.stage_part(upload)?)),
        };
        let snapshot = &staged.capture.snapshot;
        let files = staged.files();
        let gate = service.gatekeeper(&self.policy)?.answer(&GatedChange {
            location: None,
            pull: None,
            snapshot,
            files,
            base,
            terms: &question.terms,
        })?;
        Ok(self.counted(gate))
    }

    fn stored_base(&self, id: &str) -> Result<BaseSource> {
        let terms = self.service.policies().strict_terms(self.policy.clone())?;
        self.service.capturer(&terms).find_base(id, None)
    }

    fn stage_part(&self, mut pack: impl Read) -> Result<Staged> {
        let (mut file, _) = self.room_for_upload()?;
        io::copy(&mut pack, &mut file).context("reading an upload")?;
        self.stage_upload(file, false)
    }
}
