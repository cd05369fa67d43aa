//! Keeping a change from a reviewer until they have recorded what they expect of it.

use crate::model::{Blocker, BlockerCode, Error, Record, Result, Said};
use crate::policy::Policy;
use crate::service::Service;

const HOW_TO_EXPECT: &str = "proctor review expect";

/// For a front end with its own way to record one. Only a blocker's text comes back from a server.
pub fn asks_for_expectation(blocker: &Blocker) -> bool {
    blocker.remedy.contains(HOW_TO_EXPECT)
}

impl Service {
    /// Whether the policy keeps the change from this user, who has not yet said what they expect of it.
    pub(in crate::service) fn is_held_to_the_base(&self, record: &Record) -> Result<bool> {
        let (request, user) = (&record.request, &self.surroundings.user);
        let is_reviewer = self.surroundings.hosting.as_ref().is_none_or(|hosting| hosting.is_reviewer)
            && user.name != request.requester.name;
        if !is_reviewer
            || request.judging.base.is_none()
            || !Policy::as_admitted(&request.policy).settings.judging.blind_review
        {
            return Ok(false);
        }
        let remarks = self.store()?.read(|transaction| transaction.remarks(request.id))?;
        Ok(!remarks.iter().any(|remark| remark.by.name == user.name && matches!(remark.said, Said::Expectation { .. })))
    }

    pub(in crate::service) fn refuse_unless_expected(&self, record: &Record) -> Result<()> {
        if !self.is_held_to_the_base(record)? {
            return Ok(());
        }
        Err(Error::refused(
            BlockerCode::PolicyDenied,
            "The policy shows a reviewer the change only after it has recorded what it expects (`judging.blind_review`).",
            format!("Read the base and the criteria, then run `{HOW_TO_EXPECT} {:.12} FILE`.", record.request.id),
        ))
    }
}
