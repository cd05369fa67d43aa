//! Outcomes, verdicts and exit statuses.

use super::{Effect, Finding, named_enum};

named_enum! {
    /// Ordered by precedence: the first that applies gives a request its exit status.
    #[derive(Default)]
    Outcome {
        Failed = "failed",
        Unknown = "unknown",
        Blocked = "blocked",
        TimedOut = "timed_out",
        Cancelled = "cancelled",
        Skipped = "skipped",
        #[default]
        NotRun = "not_run",
        Running = "running",
        Succeeded = "succeeded",
    }
}

named_enum! {
    Verdict {
        Pass = "pass",
        Fail = "fail",
        Inconclusive = "inconclusive",
    }
}

pub mod exit_status {
    pub const PASS: u8 = 0;
    pub const FAILED: u8 = 1;
    pub const INVALID: u8 = 2;
    pub const REFUSED: u8 = 3;
    pub const TIMED_OUT: u8 = 4;
    pub const UNKNOWN: u8 = 5;
    pub const CANCELLED: u8 = 6;
    pub const INCOMPLETE: u8 = 7;
    pub const UNVERIFIED: u8 = 8;
    pub const FAULT: u8 = 70;
}

impl Outcome {
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::NotRun | Self::Running)
    }

    /// Settled in any way but success.
    pub fn is_unsuccessful(self) -> bool {
        self.is_settled() && self != Self::Succeeded
    }

    /// The exit status of a request's checks, or of the one with that number.
    pub fn status_among<'a>(
        outcomes: impl Iterator<Item = Self>,
        mut findings: impl Iterator<Item = &'a Finding>,
        only: Option<usize>,
    ) -> u8 {
        let counts = |number: Option<usize>| only.is_none() || number.is_none() || number == only;
        let lowered =
            findings.any(|finding| finding.effect == Effect::Lowers && counts(finding.check));
        Self::status_of(
            outcomes
                .zip(1..)
                .filter(|(_, number)| counts(Some(*number)))
                .map(|(outcome, _)| outcome),
            lowered,
        )
    }

    /// The exit status for these outcomes, given whether a finding lowers them.
    pub fn status_of(outcomes: impl IntoIterator<Item = Self>, lowered: bool) -> u8 {
        match outcomes.into_iter().min() {
            Some(Self::Succeeded) if !lowered => exit_status::PASS,
            Some(Self::Failed) => exit_status::FAILED,
            Some(Self::Unknown) => exit_status::UNKNOWN,
            Some(Self::Blocked) => exit_status::REFUSED,
            Some(Self::TimedOut) => exit_status::TIMED_OUT,
            Some(Self::Cancelled) => exit_status::CANCELLED,
            Some(Self::Succeeded | Self::Skipped | Self::NotRun | Self::Running) | None => {
                exit_status::INCOMPLETE
            }
        }
    }
}

impl Verdict {
    /// What settled outcomes add up to.
    pub fn of(outcomes: impl IntoIterator<Item = Outcome>, lowered: bool) -> Self {
        match Outcome::status_of(outcomes, lowered) {
            exit_status::PASS => Self::Pass,
            exit_status::FAILED => Self::Fail,
            _ => Self::Inconclusive,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;

    #[test]
    fn the_first_row_that_applies_gives_the_status() {
        let rows = [
            (Failed, 1),
            (Unknown, 5),
            (Blocked, 3),
            (TimedOut, 4),
            (Cancelled, 6),
            (Skipped, 7),
            (NotRun, 7),
            (Running, 7),
            (Succeeded, 0),
        ];
        for (at, (_, status)) in rows.iter().enumerate() {
            assert_eq!(
                Outcome::status_of(rows[at..].iter().rev().map(|row| row.0), false),
                *status
            );
        }
    }

    #[test]
    fn nothing_and_lowered_success_are_not_a_pass() {
        assert_eq!(Verdict::of([], false), Verdict::Inconclusive);
        assert_eq!(Verdict::of([Succeeded], true), Verdict::Inconclusive);
        assert_eq!(Verdict::of([Failed], true), Verdict::Fail);
    }
}
