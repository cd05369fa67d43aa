//! Running a check on the base, with the change's tests, to see that it can fail.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::base::{is_carried, protected_paths};
use crate::evidence::{Side, compare_with_base};
use crate::model::{
    BaseResult, BaseRun, CheckResult, Digest, Finding, FindingCode, Outcome, RepoPath, Request, Result,
};
use crate::sandbox::History;
use crate::service::Service;
use crate::service::attempt::{Attempt, Ground};
use crate::service::execute::Execution;
use crate::snapshot::{Entry, Files, TreeBuilder, compare};

/// The base with the change's tests, or why it could not be made. A request's checks share it.
pub(in crate::service) type TestedBase = OnceLock<Result<(Digest, History), String>>;

/// The number of the log of a check's run on the base.
pub fn base_log(check: usize) -> usize {
    1_000_000 + check
}

impl Service {
    /// Adds the run on the base, and its finding, to the result of a check that has ended.
    pub(in crate::service) fn add_base_run(
        &self,
        execution: &Execution,
        attempt: &Attempt,
        change: Side,
        tested_base: &TestedBase,
    ) -> CheckResult {
        let (request, mut result) = (attempt.request, change.result.clone());
        let has_succeeded = result.outcome == Outcome::Succeeded;
        let snapshot =
            || tested_base.get_or_init(|| self.base_with_tests(request, execution).map_err(|fault| fault.to_string()));
        let run = match (has_succeeded || result.outcome == Outcome::Failed).then(snapshot) {
            None => BaseRun::without_run(
                BaseResult::NotMeasured,
                format!("Its outcome on the change was {}.", result.outcome),
            ),
            Some(Err(cause)) => {
                BaseRun::without_run(BaseResult::NotMeasured, format!("The base could not be prepared: {cause}"))
            }
            // Running it again would be a hidden second attempt on the same bytes.
            Some(Ok((snapshot, _))) if *snapshot == request.snapshot.id => BaseRun::without_run(
                if has_succeeded { BaseResult::AlreadyPassing } else { BaseResult::NotMeasured },
                "Nothing but tests differs from the base.",
            ),
            Some(Ok((snapshot, history))) => {
                let ground = Ground { snapshot: *snapshot, history, log: base_log(attempt.number), is_evidence: false };
                let (base, tested, _teardown) = self.run_check(execution, attempt, ground);
                compare_with_base(change, Side { result: &base, tested: &tested }, *snapshot)
            }
        };
        let finding = match run.result {
            BaseResult::AlreadyPassing => Some((
                FindingCode::PassesOnBase,
                "The check passes without the change too, so it shows nothing about it.".to_owned(),
            )),
            BaseResult::NotMeasured => Some((
                FindingCode::BaseNotMeasured,
                format!("The check was not shown to fail on the base. {}", run.reason.as_deref().unwrap_or_default()),
            )),
            BaseResult::Demonstrated => None,
        };
        result.findings.extend(
            finding.filter(|_| has_succeeded).map(|(code, message)| Finding::new(code, attempt.number, message)),
        );
        if has_succeeded && run.outcome == Some(Outcome::Cancelled) {
            result.outcome = Outcome::Cancelled;
        }
        CheckResult { base: Some(run), ..result }
    }

    fn base_with_tests(&self, request: &Request, execution: &Execution) -> Result<(Digest, History)> {
        let base = request.judging.base.as_ref().ok_or_else(|| anyhow::anyhow!("the request has no base"))?.id;
        let (objects, protected) = (&self.store()?.objects, protected_paths(execution.policy, &request.checks));
        let differences = compare(Files::Stored(objects, base), Files::Stored(objects, request.snapshot.id))?;
        let laid_over = differences
            .into_iter()
            .filter(|difference| protected.is_test_file(&difference.path) || is_carried(difference, &request.snapshot));
        let derived =
            self.derive(base, laid_over.map(|difference| (difference.path, difference.new)).collect(), execution)?;
        Ok((derived, History::of_base(&request.snapshot, derived, objects)?))
    }

    /// Stores a snapshot like `from`, with other entries at some paths, or none.
    pub(super) fn derive(
        &self,
        from: Digest,
        edits: BTreeMap<RepoPath, Option<Entry>>,
        execution: &Execution,
    ) -> Result<Digest> {
        let staging = self.staging()?;
        let mut tree = TreeBuilder::new(self.context(execution.policy, execution.secrets, &staging)?);
        let files = Files::Stored(&self.store()?.objects, from).matching(&["*".to_owned()])?;
        files
            .into_iter()
            .filter(|(path, _)| !edits.contains_key(path))
            .for_each(|(path, entry)| tree.add_stored(path, entry));
        edits
            .into_iter()
            .filter_map(|(path, entry)| Some((path, entry?)))
            .for_each(|(path, entry)| tree.add_stored(path, entry));
        let derived = tree.finish();
        derived.store(&staging, false)?;
        Ok(derived.snapshot.id)
    }
}
