//! gotestsum, which closes each round of runs and reruns with `DONE 6 tests, 1 failure in 0.6s`.

use crate::evidence::counts::lines::{
    all_tallies, before_duration, indent, number, strip_any, total,
};
use crate::evidence::counts::runs::{Reader, Recorder};
use crate::evidence::counts::{Case, Counted, Runner, Status, list_once};

pub const CUES: &[&str] = &["^DONE ", "^=== ", "^✓", "^✖", "^∅"];

/// How its own formats begin a line. In the others, it passes on what `go test` prints.
const OWN_FORMATS: [&str; 6] = ["✓  ", "✖  ", "∅  ", "PASS ", "FAIL ", "EMPTY "];

#[derive(Default)]
pub struct Gotestsum {
    has_own_format: bool,
    /// The numbers of a later round include those of the earlier ones.
    first_round: Counted,
    previous_round: Counted,
    /// The latest rerun in the list of failures, and the tests that failed in it.
    last_rerun: u64,
    failed_in_last_rerun: Vec<String>,
}

impl Reader for Gotestsum {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        if let Some(tallies) = summary(line) {
            self.close_round(&tallies, out);
        } else if let Some(title) = line.strip_prefix("=== FAIL: ").and_then(before_duration) {
            let rerun = title
                .strip_suffix(')')
                .and_then(|title| title.rsplit_once(" (re-run "));
            let name = rerun.map_or(title, |(name, _)| name).replacen(' ', ".", 1);
            let rerun = rerun.and_then(|(_, rerun)| number(rerun)).unwrap_or(0);
            if rerun > self.last_rerun {
                self.last_rerun = rerun;
                self.failed_in_last_rerun.clear();
            }
            if rerun == self.last_rerun {
                list_once(&mut self.failed_in_last_rerun, &name);
            }
            out.note(Case::new(&name, Status::Failed));
        } else if indent(line) >= 4 {
            out.explain(line);
        } else {
            out.stop_explaining();
            self.has_own_format |= OWN_FORMATS.iter().any(|start| line.starts_with(start));
            self.has_own_format &= strip_any(line, &["=== RUN ", "ok  \t", "FAIL\t"]).is_none();
        }
    }
}

impl Gotestsum {
    fn close_round(&mut self, tallies: &[(u64, &str)], out: &mut Recorder) {
        let rounds = total(tallies, &["runs"]).max(1);
        let failed = total(tallies, &["failure", "failures"]);
        let so_far = Counted::out_of(
            total(tallies, &["tests"]),
            failed,
            total(tallies, &["skipped"]),
        );
        if rounds == 1 {
            self.first_round = so_far.clone();
            self.previous_round = Counted::default();
        }
        let errors = total(tallies, &["error", "errors"]);
        self.retract_covered(&so_far, errors, rounds > 1, out);

        let still_failing = failed.saturating_sub(self.previous_round.failed);
        let first = if self.first_round.total() > 0 {
            &self.first_round
        } else {
            &so_far
        };
        let mut counted = Counted::out_of(first.total(), still_failing, first.skipped);
        for case in out.take_cases(None) {
            let fails_still =
                self.last_rerun + 1 == rounds && self.failed_in_last_rerun.contains(&case.name);
            if rounds == 1 || fails_still {
                counted.list(case);
            } else {
                list_once(&mut counted.flaky, &case.name);
                counted.list(Case::new(&case.name, Status::Passed));
            }
        }
        *self = Self {
            first_round: std::mem::take(&mut self.first_round),
            previous_round: so_far,
            ..Self::default()
        };
        out.finish(None, counted);
    }

    /// Takes back this round's packages and the round before, and never more failures than this summary has.
    fn retract_covered(
        &self,
        so_far: &Counted,
        errors: u64,
        mut has_earlier_round: bool,
        out: &mut Recorder,
    ) {
        let mut tests = so_far.total().saturating_sub(self.previous_round.total());
        let mut failures = so_far.failed.saturating_sub(self.previous_round.failed);
        let mut is_done = false;
        out.retract_while(|runner, counted| match runner {
            _ if is_done => false,
            Runner::Gotestsum => {
                is_done = true;
                std::mem::take(&mut has_earlier_round)
            }
            Runner::Go | Runner::GoJson
                if !self.has_own_format && errors == 0 && counted.unfinished.is_empty() =>
            {
                let is_covered = counted.total() <= tests && counted.failed <= failures;
                tests = tests.saturating_sub(counted.total());
                failures = failures.saturating_sub(counted.failed);
                is_covered
            }
            _ => false,
        });
    }
}

fn summary(line: &str) -> Option<Vec<(u64, &str)>> {
    let (parts, _) = line.strip_prefix("DONE ")?.rsplit_once(" in ")?;
    all_tallies(parts).filter(|tallies| tallies.iter().any(|(_, word)| *word == "tests"))
}
