//! A receipt restated as in-toto's standard test-result predicate, for tools that know only that.

use serde_json::{Value, json};

use super::{Claims, Statement, bundle};
use crate::model::{Digest, Outcome, Request};

const TEST_RESULT_TYPE: &str = "https://in-toto.io/attestation/test-result/v0.1";

/// The predicate's third state, `WARNED`, means "passed with warnings". An inconclusive verdict has not
/// passed, so it is `FAILED` too, with no test listed as failed.
pub fn statement(request: &Request, claims: &Claims, receipt: Digest) -> Statement<Value> {
    let named = |outcome: Outcome| -> Vec<_> {
        let checks = claims.checks.iter().filter(|check| check.outcome == outcome.name());
        checks.map(|check| check.command.to_string()).collect()
    };
    let predicate = json!({
        "result": if claims.is_passing() { "PASSED" } else { "FAILED" },
        "configuration": [
            { "name": bundle::RECEIPT, "digest": { "sha256": receipt } },
            { "name": bundle::POLICY, "digest": { "sha256": claims.policy.digest } },
        ],
        "passedTests": named(Outcome::Succeeded),
        "warnedTests": [],
        "failedTests": named(Outcome::Failed),
    });
    Statement::about(request, TEST_RESULT_TYPE, predicate)
}
