//! What is left of a remark whose key was revoked. Most such remarks are honest, so a revocation must not lift an
//! objection. Any may be forged, so none speaks for a change.

use crate::model::{Judgement, Notice, Remark, ReviewVerdict, Said};

pub fn adverse_part(mut remark: Remark) -> Option<Remark> {
    let is_kept = match &mut remark.said {
        Said::Review { review } => review.verdict != ReviewVerdict::Approve,
        Said::Challenge { challenge } => {
            let files = &mut challenge.files;
            files.retain(|file| file.result == Notice::Unnoticed);
            !files.is_empty()
        }
        // With no terms it is never the judgement in force, and what it found stays found.
        Said::Judgement { judgement } => {
            *judgement = Judgement {
                terms: Default::default(),
                cleared: Vec::new(),
                ..std::mem::take(judgement)
            };
            true
        }
        Said::GateClosed { .. } => true,
        Said::Expectation { .. }
        | Said::Withdrawal { .. }
        | Said::Acceptance { .. }
        | Said::Extension { .. }
        | Said::GateOpened { .. } => false,
    };
    is_kept.then_some(remark)
}
