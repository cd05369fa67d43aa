//! A check with declared inputs takes the result of an earlier start that saw the same files, whatever that was.

use crate::model::{
    CheckResult, Finding, FindingCode, Outcome, Record, Request, Result, ReusedFrom, text,
};
use crate::store::{Store, Transaction};

/// How far back a start that asked the same is looked for.
const MAX_STARTS: u32 = 50;

/// The result that the check of this number can take, with the logs already in its place.
pub(super) fn earlier_result(
    store: &Store,
    transaction: &Transaction,
    request: &Request,
    number: usize,
) -> Result<Option<CheckResult>> {
    let check = &request.checks[number - 1];
    // A run on the base sees other files.
    if check.inputs_id.is_none() || check.fails_on_base || request.again {
        return Ok(None);
    }
    let key = request.attempt_key(check);
    for (id, its_number) in transaction.latest_starts(key, MAX_STARTS)? {
        if transaction.has_revoked_receipt(id)? {
            continue;
        }
        let earlier = transaction.record(id)?;
        let Some(receipt) = earlier
            .receipt
            .filter(|_| asks_the_same(request, number, &earlier, its_number))
        else {
            continue;
        };
        let mut result = earlier.results[its_number - 1].clone();
        let is_seen_to_its_end = match result.outcome {
            Outcome::Succeeded | Outcome::Failed | Outcome::TimedOut => true,
            Outcome::Unknown
            | Outcome::Blocked
            | Outcome::Cancelled
            | Outcome::Skipped
            | Outcome::NotRun
            | Outcome::Running => false,
        };
        if !is_seen_to_its_end {
            continue;
        }
        // That speaks of the machine as it was, and not of the inputs.
        if result.shortage().is_some() {
            return Ok(None);
        }
        // A receipt must be able to show what its checks printed and kept.
        let has_artifacts = (result.artifacts.iter())
            .all(|artifact| store.artifacts().join(artifact.sha256.to_string()).exists());
        let is_silent = result.output.as_ref().is_none_or(|kept| kept.bytes == 0);
        let log = store.log(id, its_number);
        if !has_artifacts || !is_silent && log.copy_to(&store.log(request.id, number)).is_err() {
            return Ok(None);
        }

        result.started_at = None;
        result.earlier_attempts = transaction.attempts(request.id, key)?;
        result.reused_from = Some(ReusedFrom {
            request: id,
            check: its_number,
            snapshot: earlier.request.snapshot.id,
            receipt,
        });
        restate_findings(&mut result, number);
        return Ok(Some(result));
    }
    Ok(None)
}

fn asks_the_same(request: &Request, number: usize, earlier: &Record, its_number: usize) -> bool {
    let Some((_, its_check, result)) = earlier.checks().find(|row| row.0 == its_number) else {
        return false;
    };
    // These choose the commit of a warm build. Naming a base is the remedy for one that the gate does not take.
    let trusted = |request: &Request| request.policy.settings["gate"]["trusted_ref"].clone();
    let base = |request: &Request| request.judging.base.as_ref().map(|base| base.id);
    let trusts_the_same = trusted(request) == trusted(&earlier.request)
        && base(request).is_none_or(|id| base(&earlier.request) == Some(id));
    let is_warm = result.layers.iter().any(|layer| layer.built_on.is_some());
    request.carry_key(&request.checks[number - 1]) == earlier.request.carry_key(its_check)
        && (!is_warm || trusts_the_same)
}

fn restate_findings(result: &mut CheckResult, number: usize) {
    let findings = &mut result.findings;
    findings.retain(|finding| finding.code != FindingCode::EarlierAttemptFailed);
    for finding in findings.iter_mut() {
        finding.check = Some(number);
    }
    let unsuccessful = result.earlier_attempts.unsuccessful;
    if result.outcome == Outcome::Succeeded && unsuccessful > 0 {
        let earlier = text::count(unsuccessful, "earlier attempt");
        let message = format!("{earlier} of this command on these inputs did not succeed.");
        findings.push(Finding::new(
            FindingCode::EarlierAttemptFailed,
            number,
            message,
        ));
    }
}
