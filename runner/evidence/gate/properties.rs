//! Seeded properties of the rule: more against a change never opens its gate.

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;

use super::{GateCase, GateCode, GateRules, Required, weigh};
use crate::evidence::{History, Run, RunPolicy};
use crate::model::identity::run_settings;
use crate::model::{
    Asked, Attempt, BackendKind, Base, BaseResult, BaseRun, Challenge, ChallengedFile, Change,
    Check, CheckResult, Command, Criterion, Digest, Finding, FindingCode, Identity, Notice,
    Outcome, ProtectedChange, ProtectedKind, Remark, RepoPath, RequestId, Said, Task, settings,
};

const CASES: u64 = 1500;
const COMMANDS: [&str; 3] = ["unit", "lint", "docs"];
const PEOPLE: [&str; 3] = ["ann", "pat", "rae"];

fn path(name: &str) -> RepoPath {
    RepoPath::root().join(name.as_bytes())
}

fn check(command: &str) -> Check {
    Check::internal(Command::Shell(command.to_owned()), RepoPath::root(), 1000)
}

fn tampering() -> ProtectedChange {
    ProtectedChange {
        path: path("test_a.py"),
        change: Change::Modified,
        kind: ProtectedKind::Test,
        suspicious: true,
    }
}

/// Makes histories that are mostly in order, so that many gates are open and many are one step from it.
struct Maker {
    random: Rng,
    case: GateCase,
    clock: i64,
}

impl Maker {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut rarely = || random.u8(..6) == 0;
        let case = GateCase {
            snapshot: Digest::of("change"),
            bases: vec![Digest::of(if rarely() { "change" } else { "base" })],
            required: Required {
                checks: vec![Check {
                    fails_on_base: rarely(),
                    ..check("unit")
                }],
                asked: Asked::default(),
                has_project_setup: false,
                needs_judgement: false,
                policy: Some(json!({ "workspace": { "exempt": [] } })),
            },
            checks_of_base: vec![check("unit")],
            foreign_commits: Vec::new(),
            unseen_submodules: Vec::new(),
            starts_elsewhere: Vec::new(),
            rules: GateRules {
                held_out: Default::default(),
                allows_self_approval: !rarely(),
                judging: settings::Judging::default(),
                gate: settings::Gate {
                    allow_installed: !rarely(),
                    review: rarely(),
                    sign_off: rarely(),
                    challenge: rarely(),
                    ..settings::Gate::default()
                },
            },
            protected: rarely().then(tampering).into_iter().collect(),
            dated_later: Vec::new(),
            history: History::default(),
            asker: Some("ann".to_owned()),
            rerun: "proctor run".to_owned(),
            rejudge: "proctor judge".to_owned(),
            moved_on: None,
        };
        let mut maker = Self {
            random,
            case,
            clock: 0,
        };
        for _ in 0..maker.random.usize(1..5) {
            let run = maker.run(None);
            maker.case.history.0.push(run);
            for _ in 0..maker.random.usize(..3) {
                let said = maker.said();
                maker.remark(said);
            }
        }
        maker
    }

    fn rarely(&mut self) -> bool {
        self.random.u8(..7) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn setback(&mut self) -> CheckResult {
        if self.random.bool() {
            return CheckResult::new(self.pick(&[
                Outcome::Failed,
                Outcome::TimedOut,
                Outcome::Unknown,
                Outcome::Cancelled,
            ]));
        }
        let code = self.pick(&[
            FindingCode::TooFewTests,
            FindingCode::ReportDisagrees,
            FindingCode::SourceModified,
        ]);
        CheckResult {
            findings: vec![Finding::new(code, 1, "")],
            ..CheckResult::new(Outcome::Succeeded)
        }
    }

    /// With `only_setback`, it runs just that check on the snapshot, and the start goes wrong.
    fn run(&mut self, only_setback: Option<Check>) -> Run {
        let is_setback = only_setback.is_some();
        let snapshot = if !is_setback && self.rarely() {
            Digest::of("earlier")
        } else {
            self.case.snapshot
        };
        let mut checks: Vec<_> = only_setback.into_iter().collect();
        for command in COMMANDS.into_iter().filter(|_| !is_setback) {
            if !self.rarely() {
                checks.push(Check {
                    fails_on_base: self.random.bool(),
                    ..check(command)
                });
            }
        }
        let mut results = Vec::new();
        for check in &checks {
            let mut result = if is_setback || self.random.u8(..12) == 0 {
                self.setback()
            } else {
                CheckResult::new(Outcome::Succeeded)
            };
            result.started_at = Some(Timestamp::UNIX_EPOCH);
            result.base = check
                .fails_on_base
                .then(|| BaseRun::without_run(BaseResult::Demonstrated, ""));
            result.earlier_attempts.listed = self.attempts_at(snapshot, check);
            results.push(result);
        }
        let criterion = Criterion {
            id: "works".to_owned(),
            text: String::new(),
            checks: vec![checks.len()],
            needs_reviewer: false,
            digest: Digest::of_json(&checks.last().map(Check::definition)),
        };
        let base = self
            .pick(&[
                None,
                Some("base"),
                Some("base"),
                Some("base"),
                Some("decoy"),
            ])
            .map(|name| Base {
                id: Digest::of(name),
                commit: None,
                files_changed: 1,
                protected: if self.random.u8(..4) == 0 {
                    Vec::new()
                } else {
                    self.case.protected.clone()
                },
                protected_omitted: 0,
            });
        let exempt: &[&str] = if self.rarely() { &["*"] } else { &[] };
        let settings = run_settings(
            &json!({ "workspace": { "exempt": exempt } }),
            BackendKind::Native,
        );
        let task = self.pick(&[None, Some("t"), Some("u")]);
        Run {
            id: RequestId(self.random.u128(..).to_le_bytes()),
            requester: self.pick(&["ann", "ann", "ann", "pat"]).to_owned(),
            requester_aliases: Vec::new(),
            snapshot,
            repository: None,
            pull: None,
            authors: Vec::new(),
            is_rebased: false,
            is_revoked: false,
            task: task.map(|name| Task {
                name: name.to_owned(),
                attempt: 1,
                budget: 3,
                adopted: None,
            }),
            base,
            policy: RunPolicy {
                name: "p".to_owned(),
                digest: Digest::of("p"),
                settings,
                trusted_ref: None,
            },
            backend: BackendKind::Native,
            asked: Asked {
                env: self
                    .rarely()
                    .then(|| "SKIP=1".to_owned())
                    .into_iter()
                    .collect(),
                ..Asked::default()
            },
            has_project_setup: false,
            has_installed: self.rarely(),
            dated_later: None,
            criteria: (!checks.is_empty() && self.rarely())
                .then_some(criterion)
                .into_iter()
                .collect(),
            spec: None,
            verdict: None,
            receipt: Some(Digest::of("receipt")),
            findings: Vec::new(),
            checks,
            results,
            remarks: Vec::new(),
            is_carried: false,
        }
    }

    fn attempts_at(&self, snapshot: Digest, check: &Check) -> Vec<Attempt> {
        let mut attempts = Vec::new();
        for run in self.case.history.on(snapshot) {
            for (number, _, result) in run
                .checks()
                .filter(|(_, earlier, _)| earlier.is_attempt_at(check))
            {
                let lowered_by = result.findings.iter().map(|finding| finding.code).collect();
                attempts.push(Attempt {
                    request: run.id,
                    check: number,
                    outcome: result.outcome,
                    lowered_by,
                });
            }
        }
        attempts
    }

    fn review(&mut self, verdict: &str) -> Said {
        let review = json!({
            "verdict": verdict,
            "summary": "",
            "scope": self.rarely().then_some(["works"]),
            "criteria": [{ "id": "works", "passed": !self.rarely(), "evidence": "" }],
            "blocking_findings": [],
            "risk": { "compatibility": "none", "performance": "none", "security": "none", "side_effects": "none" },
            "checks_relied_on": [1],
        });
        Said::Review {
            review: serde_json::from_value(review).unwrap(),
        }
    }

    fn said(&mut self) -> Said {
        match self.random.u8(..12) {
            0..3 => self.review("approve"),
            3 => self.review("reject"),
            4 => self.review("request-changes"),
            5 => Said::Withdrawal {
                reason: String::new(),
            },
            6..9 => Said::Acceptance {
                tests: Vec::new(),
                reason: String::new(),
                overrules: self.random.bool(),
            },
            9 => Said::GateOpened {
                base: Digest::of("base"),
                base_given: self.rarely(),
                policy: Digest::of("p"),
                trusted_ref: None,
                occasion: None,
            },
            _ => {
                let result = self.pick(&[
                    Notice::Noticed,
                    Notice::Noticed,
                    Notice::Unnoticed,
                    Notice::BrokenBuild,
                ]);
                let check = Some(self.random.usize(1..3));
                let files = vec![ChallengedFile {
                    path: path("a.py"),
                    change: Change::Modified,
                    result,
                    check,
                }];
                Said::Challenge {
                    challenge: Challenge { files },
                }
            }
        }
    }

    /// On any of the runs so far. Returns that run's snapshot.
    fn remark(&mut self, said: Said) -> Digest {
        self.clock += 1;
        let by = Identity {
            name: self.pick(&PEOPLE).to_owned(),
            unauthenticated: self.random.bool(),
            ..Identity::default()
        };
        let at = self.random.usize(..self.case.history.0.len());
        let run = &mut self.case.history.0[at];
        run.remarks.push(Remark {
            request: run.id,
            receipt: None,
            by,
            at: Timestamp::from_second(self.clock).unwrap(),
            said,
        });
        run.snapshot
    }

    fn reasons(&self) -> Vec<GateCode> {
        weigh(self.case.clone())
            .reasons
            .into_iter()
            .map(|reason| reason.code)
            .collect()
    }
}

/// `add` returns whether what it added must close even an open gate.
fn never_opens(add: impl Fn(&mut Maker) -> bool) {
    let mut open = 0;
    for seed in 0..CASES {
        let mut maker = Maker::new(seed);
        let before = maker.reasons();
        let must_close = add(&mut maker);
        let stays_closed = !maker.reasons().is_empty();
        assert!(
            stays_closed || before.is_empty() && !must_close,
            "seed {seed}, closed for {before:?}: {:#?}",
            maker.case
        );
        open += u64::from(before.is_empty());
    }
    assert!(
        (CASES / 10..CASES * 9 / 10).contains(&open),
        "{open} of the gates were open, which tests too little"
    );
}

#[test]
fn a_failed_or_lowered_start_never_opens_a_gate() {
    never_opens(|maker| {
        let command = maker.pick(&COMMANDS);
        let run = maker.run(Some(check(command)));
        maker.case.history.0.push(run);
        command == "unit"
    });
}

#[test]
fn an_objection_never_opens_a_gate() {
    never_opens(|maker| {
        let verdict = maker.pick(&["reject", "request-changes"]);
        let said = maker.review(verdict);
        maker.remark(said) == maker.case.snapshot
    });
}

#[test]
fn a_required_check_never_opens_a_gate() {
    never_opens(|maker| {
        let command = maker.pick(&["lint", "docs", "never run"]);
        maker.case.required.checks.push(check(command));
        command == "never run"
    });
}

#[test]
fn a_retry_never_lifts_an_unsuccessful_start() {
    for seed in 0..CASES {
        let mut maker = Maker::new(seed);
        let failed = maker.run(Some(check("unit")));
        maker.case.history.0.push(failed);
        let retry = maker.run(None);
        maker.case.history.0.push(retry);
        assert!(
            !maker.reasons().is_empty(),
            "seed {seed}: {:#?}",
            maker.case
        );
    }
}
