//! A receipt restated as in-toto's standard test-result predicate, for tools that know only that.

use serde::Serialize;

use super::Claims;
use super::predicate::Sha256;
use crate::model::{Digest, Outcome};

pub const TEST_RESULT_TYPE: &str = "https://in-toto.io/attestation/test-result/v0.1";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TestResult {
    configuration: Vec<Resource>,
    failed_tests: Vec<String>,
    passed_tests: Vec<String>,
    result: &'static str,
    warned_tests: Vec<String>,
}

#[derive(Serialize)]
struct Resource {
    digest: Sha256,
    name: &'static str,
}

impl TestResult {
    /// The predicate's third state, `WARNED`, means "passed with warnings". An inconclusive verdict has not
    /// passed, so it is `FAILED` too, with no test listed as failed.
    pub fn of(claims: &Claims, configuration: &[(&'static str, Digest)]) -> Self {
        let named = |outcome: Outcome| {
            let checks = claims
                .checks
                .iter()
                .filter(|check| check.outcome == outcome.name());
            checks.map(|check| check.command.to_string()).collect()
        };
        let resource = |&(name, sha256)| Resource {
            digest: Sha256 { sha256 },
            name,
        };
        Self {
            configuration: configuration.iter().map(resource).collect(),
            failed_tests: named(Outcome::Failed),
            passed_tests: named(Outcome::Succeeded),
            result: if claims.is_passing() {
                "PASSED"
            } else {
                "FAILED"
            },
            warned_tests: Vec::new(),
        }
    }
}
