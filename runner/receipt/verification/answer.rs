//! The answer to one of a verifier's questions.

use serde::Serialize;

use crate::model::named_enum;

named_enum! {
    Status {
        Ok = "ok",
        Failed = "failed",
        NotChecked = "not_checked",
    }
}

#[derive(Serialize)]
pub struct Answer {
    pub status: Status,
    pub detail: String,
}

pub fn ok(detail: impl Into<String>) -> Answer {
    Answer {
        status: Status::Ok,
        detail: detail.into(),
    }
}

pub fn failed(detail: impl Into<String>) -> Answer {
    Answer {
        status: Status::Failed,
        detail: detail.into(),
    }
}

pub fn not_checked(detail: impl Into<String>) -> Answer {
    Answer {
        status: Status::NotChecked,
        detail: detail.into(),
    }
}

/// A question can stop at its first fault with `?`.
impl From<Result<Answer, String>> for Answer {
    fn from(answer: Result<Answer, String>) -> Self {
        answer.unwrap_or_else(failed)
    }
}
