//! What is said about a request after admission. Each remark is signed, and none changes a verdict.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::judgement::Judgement;
use super::{Change, Digest, Identity, Occasion, RepoPath, RequestId, named_enum};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remark {
    pub request: RequestId,
    /// The request's receipt, if it had one by then.
    pub receipt: Option<Digest>,
    pub by: Identity,
    pub at: Timestamp,
    #[serde(flatten)]
    pub said: Said,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Said {
    Review {
        review: Review,
    },
    /// What a reviewer expects of the change, before seeing it.
    Expectation {
        text: String,
    },
    /// Takes back the author's own earlier reviews of the request.
    Withdrawal {
        reason: String,
    },
    /// A person's sign-off and waiver. `overrules` also sets aside the objections made so far.
    Acceptance {
        reason: String,
        overrules: bool,
        /// The concerns of the request's judgement at the time, which are those that it waives.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tests: Vec<String>,
    },
    Extension {
        task: String,
        attempts: u32,
        reason: Option<String>,
    },
    Challenge {
        challenge: Challenge,
    },
    Judgement {
        judgement: Judgement,
    },
    /// `base_given` is true if the caller chose the base.
    GateOpened {
        base: Digest,
        base_given: bool,
        policy: Digest,
        /// The policy's `gate.trusted_ref`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        trusted_ref: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        occasion: Option<Box<Occasion>>,
    },
    /// A gate that had opened is open no longer.
    GateClosed {
        /// The `at` of each of the request's openings that it ends.
        openings: Vec<Timestamp>,
        reason: String,
        /// The trusted branch's commit.
        tip: Option<String>,
    },
}

named_enum! {
    #[derive(schemars::JsonSchema)]
    ReviewVerdict {
        Approve = "approve",
        RequestChanges = "request-changes",
        Reject = "reject",
    }
}

named_enum! {
    #[derive(schemars::JsonSchema)]
    Risk {
        None = "none",
        Low = "low",
        Medium = "medium",
        High = "high",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Review {
    pub verdict: ReviewVerdict,
    pub summary: String,
    /// The ids of the criteria that it judges. Left out, it judges them all.
    pub scope: Option<Vec<String>>,
    pub criteria: Vec<CriterionReview>,
    pub blocking_findings: Vec<BlockingFinding>,
    pub risk: Risks,
    /// The numbers of the request's checks that the reviewer relied on.
    pub checks_relied_on: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CriterionReview {
    pub id: String,
    pub passed: bool,
    pub evidence: String,
    /// The criterion itself is wrong, whatever the change does.
    #[serde(default)]
    pub invalid: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BlockingFinding {
    pub summary: String,
    /// The tests and files that it is about, so that runs can confirm it.
    #[serde(default)]
    pub tests: Vec<String>,
    #[serde(default)]
    pub files: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Risks {
    pub compatibility: Risk,
    pub performance: Risk,
    pub security: Risk,
    pub side_effects: Risk,
}

impl Remark {
    pub fn judgement(&self) -> Option<&Judgement> {
        if let Said::Judgement { judgement } = &self.said {
            Some(judgement)
        } else {
            None
        }
    }

    pub fn is_objection(&self) -> bool {
        self.review()
            .is_some_and(|review| review.verdict != ReviewVerdict::Approve)
    }

    pub fn review(&self) -> Option<&Review> {
        if let Said::Review { review } = &self.said {
            Some(review)
        } else {
            None
        }
    }
}

/// The openings among one request's remarks that no closing has ended.
pub fn standing_openings(remarks: &[Remark]) -> impl Iterator<Item = &Remark> {
    let is_ended = |opening: &Remark| {
        remarks.iter().any(|later| {
            matches!(&later.said, Said::GateClosed { openings, .. } if openings.contains(&opening.at))
        })
    };
    let is_opening = |remark: &&Remark| matches!(remark.said, Said::GateOpened { .. });
    remarks
        .iter()
        .filter(is_opening)
        .filter(move |opening| !is_ended(opening))
}

impl Review {
    pub fn covers(&self, criterion: &str) -> bool {
        self.scope
            .as_ref()
            .is_none_or(|scope| scope.iter().any(|id| id == criterion))
    }

    pub fn of(&self, criterion: &str) -> Option<&CriterionReview> {
        self.criteria.iter().find(|judged| judged.id == criterion)
    }
}

/// What the checks made of each part of a change being taken back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Challenge {
    pub files: Vec<ChallengedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChallengedFile {
    pub path: RepoPath,
    pub change: Change,
    pub result: Notice,
    /// The check that noticed, or that could not be measured.
    pub check: Option<usize>,
}

named_enum! {
    Notice {
        Noticed = "noticed",
        Unnoticed = "unnoticed",
        /// A check was blocked, lost or out of time.
        NotMeasured = "not_measured",
        /// The tree did not build without it, so no test had a say.
        BrokenBuild = "broken_build",
        /// The budget ran out first.
        NotTried = "not_tried",
        /// Tests are the evidence, and are left in place.
        Test = "test",
    }
}

impl Challenge {
    pub fn paths(&self, result: Notice) -> impl Iterator<Item = &RepoPath> {
        self.files
            .iter()
            .filter(move |file| file.result == result)
            .map(|file| &file.path)
    }

    pub fn exit_status(&self) -> u8 {
        let has = |result| self.paths(result).next().is_some();
        if has(Notice::Unnoticed) {
            super::exit_status::FAILED
        } else if has(Notice::NotMeasured) || has(Notice::BrokenBuild) || has(Notice::NotTried) {
            super::exit_status::INCOMPLETE
        } else {
            super::exit_status::PASS
        }
    }
}
