//! A gated commit's SLSA verification summary: slsa.dev/spec/v1.2/verification_summary, as the source track uses it.

use serde_json::{Value, json};

use super::folder::Heading;
use super::order::Timing;
use super::table::{Row, Tested};
use crate::receipt::STATEMENT_TYPE;

const PREDICATE_TYPE: &str = "https://slsa.dev/verification_summary/v1";

/// The higher levels are about a forge's controls over time, which proctor does not see. Nor does it know that two
/// names are two trusted people.
fn levels(row: &Row) -> Vec<&'static str> {
    let properties = [
        ("SLSA_SOURCE_LEVEL_1", true),
        ("ORG_SOURCE_PROCTOR_CHANGE_GATED", true),
        (
            "ORG_SOURCE_PROCTOR_FILES_TESTED",
            row.tested == Some(Tested::Files),
        ),
        (
            "ORG_SOURCE_PROCTOR_SEEN_BEFORE_MERGE",
            row.timing == Some(Timing::Forge),
        ),
        ("ORG_SOURCE_PROCTOR_NO_WAIVER", row.waivers.is_empty()),
    ];
    properties
        .into_iter()
        .filter_map(|(name, holds)| holds.then_some(name))
        .collect()
}

/// `None` for a commit that was not gated.
pub fn statement(row: &Row, heading: &Heading, origin: &str) -> Option<Value> {
    let opened = row.opened.as_ref().filter(|_| row.is_gated())?;
    let ledger = format!("urn:proctor:ledger:{origin}");
    let inputs = opened
        .evidence
        .iter()
        .map(|digest| json!({ "digest": { "sha256": digest } }));
    Some(json!({
        "_type": STATEMENT_TYPE,
        "subject": [{ "name": row.commit, "digest": { "gitCommit": row.commit } }],
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            "verifier": { "id": ledger },
            "timeVerified": heading.exported_at,
            "resourceUri": heading.repository.as_ref().map_or(ledger.clone(), |url| format!("git+{url}")),
            "policy": { "uri": format!("urn:proctor:policy:{}", opened.policy), "digest": { "sha256": opened.policy } },
            "inputAttestations": Vec::from_iter(inputs),
            "verificationResult": "PASSED",
            "verifiedLevels": levels(row),
            "slsaVersion": "1.2",
        },
    }))
}
