//! The reason that an operator gives for a change.

use crate::credentials::Rules;
use crate::model::{Error, InputCode, Result};
use crate::service::context::Context;
use crate::service::refusals::refuse_credential;

const MAX_REASON_BYTES: usize = 1000;

/// It stays in the ledger for ever.
pub(in crate::service) fn checked_reason(context: &Context, reason: &str) -> Result<String> {
    let reason = reason.trim();
    if reason.is_empty() || reason.len() > MAX_REASON_BYTES {
        return Err(Error::invalid(
            InputCode::Usage,
            format!("The reason is empty, or longer than {MAX_REASON_BYTES} bytes."),
            "Say it in a few words that an auditor can follow.",
        ));
    }
    refuse_credential(reason, "The reason", &context.secrets(&Rules::default())?)?;
    Ok(reason.to_owned())
}
