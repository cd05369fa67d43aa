//! How checks share a machine's memory and disk, on any backend.
//!
//! Each check has a guard of its own, which sees only what is free and what that check holds. So checks of other
//! runners, stores, users and backends are accounted for without any of them knowing of the others.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

const MAX_DISK_RESERVE_BYTES: u64 = 512 << 20;
const MAX_INODE_RESERVE: u64 = 32_768;
const MAX_FREE_WHEN_EXHAUSTED_BYTES: u64 = 16 << 20;
const USUAL_MEMORY_RESERVE_BYTES: u64 = 1 << 30;
/// Time for the guard of a check that can be measured to end the shortage first.
const UNMEASURED_GRACE_PERIOD: Duration = Duration::from_millis(250);

/// The limit of a check that was given none. `total` is the machine's memory, or the limit that the runner is under.
pub fn default_memory(total: u64) -> u64 {
    let limit = total - memory_reserve(total).max(total / 8);
    limit >> 20 << 20
}

fn memory_reserve(total: u64) -> u64 {
    (total / 5).min(USUAL_MEMORY_RESERVE_BYTES).max(total / 32)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resource {
    Memory,
    Disk,
}

/// Bytes or inodes.
#[derive(Clone, Copy, Debug)]
pub struct Supply {
    pub total: u64,
    pub free: u64,
}

/// What one check holds of a supply.
#[derive(Clone, Copy, Debug, Default)]
pub struct Holding {
    pub amount: u64,
    /// It also holds something that could not be measured.
    pub is_partial: bool,
}

/// Whose doing a shortage is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blame {
    /// The check held a large part of what was in use, so it has failed.
    Check,
    /// Others held most of it, so the check could not run.
    Others,
}

#[derive(Clone, Copy)]
struct Sample {
    free: u64,
    held: Holding,
}

/// Decides when one check must be stopped, to keep a reserve of one supply.
#[derive(Clone)]
pub struct Guard {
    reserve: u64,
    /// What would be free if nobody held anything.
    capacity: u64,
    /// The last sample from before the shortage.
    baseline: Sample,
    latest: Sample,
    /// It caused most of the loss between the last two samples.
    was_taking: bool,
    held_as_shortage_began: Option<u64>,
    critical_since: Option<Instant>,
}

impl Guard {
    pub fn of_memory(at_start: Supply) -> Self {
        Self::new(
            memory_reserve(at_start.total),
            at_start.total,
            at_start.free,
        )
    }

    /// What was on the disk before the check started is nobody's doing.
    pub fn of_disk(at_start: Supply) -> Self {
        Self::new(
            MAX_DISK_RESERVE_BYTES.min(at_start.total / 4),
            at_start.free,
            at_start.free,
        )
    }

    pub fn of_inodes(at_start: Supply) -> Self {
        Self::new(
            MAX_INODE_RESERVE.min(at_start.total / 4),
            at_start.free,
            at_start.free,
        )
    }

    fn new(reserve: u64, capacity: u64, free: u64) -> Self {
        let start = Sample {
            free,
            held: Holding::default(),
        };
        Self {
            reserve,
            capacity,
            baseline: start,
            latest: start,
            was_taking: false,
            held_as_shortage_began: None,
            critical_since: None,
        }
    }

    pub fn reserve(&self) -> u64 {
        self.reserve
    }

    /// So little is left that a request for more may be refused.
    pub fn is_exhausted(&self, free: u64) -> bool {
        free < (self.reserve / 8).min(MAX_FREE_WHEN_EXHAUSTED_BYTES)
    }

    pub fn blame(&self, free: u64, held: u64) -> Blame {
        let in_use = self.capacity.saturating_sub(free);
        if held > self.reserve / 2 && held >= in_use / 3 {
            Blame::Check
        } else {
            Blame::Others
        }
    }

    /// Without a new measurement.
    pub fn latest_blame(&self, free: u64) -> Blame {
        self.blame(free, self.latest.held.amount)
    }

    /// For use while a measurement is under way. Counting files can take as long as making them, so a check that was
    /// taking the room when it was last measured is taken to have gone on.
    pub fn forecast(&self, free: u64) -> Option<Blame> {
        let lost = self.latest.free.saturating_sub(free);
        let is_urgent = free < self.reserve / 2 && lost > self.reserve / 8;
        let held = self.latest.held.amount;
        (is_urgent && self.was_taking && held > free).then(|| self.blame(free, held + lost))
    }

    /// Call it every few milliseconds. `Some` means that the check must be stopped now. `measure` may be slow: it is
    /// called only when `free` has moved far, or moves during a shortage.
    pub fn look(&mut self, free: u64, measure: impl FnOnce() -> Holding) -> Option<Blame> {
        let is_short = free < self.reserve;
        let is_critical = free < self.reserve / 2;
        self.critical_since = is_critical.then(|| self.critical_since.unwrap_or_else(Instant::now));
        let step = if is_short {
            self.reserve / 32
        } else {
            (self.reserve / 2).max(free / 4)
        };
        if free.abs_diff(self.latest.free) > step {
            let earlier = std::mem::replace(
                &mut self.latest,
                Sample {
                    free,
                    held: measure(),
                },
            );
            let taken = self.latest.held.amount.saturating_sub(earlier.held.amount);
            self.was_taking = earlier
                .free
                .checked_sub(free)
                .is_some_and(|lost| taken > lost / 2);
            if is_short {
                self.held_as_shortage_began
                    .get_or_insert(self.latest.held.amount);
            } else {
                self.baseline = self.latest;
            }
        }
        if !is_short {
            self.held_as_shortage_began = None;
            return None;
        }

        // A check that only keeps what it had is left alone, however much that is.
        let held = self.latest.held;
        let lost = self.baseline.free.saturating_sub(free);
        let taken = held.amount.saturating_sub(self.baseline.held.amount);
        let is_large = held.amount > free.max(self.reserve / 8);
        if is_large && taken > self.reserve / 8 && taken >= lost / 3 {
            let blame = self.blame(free, held.amount);
            // One that is not to blame gives way only if no other has by now.
            return (blame == Blame::Check || is_critical).then_some(blame);
        }
        // Where many take at once, none has taken most.
        let is_still_taking = self
            .held_as_shortage_began
            .is_some_and(|then| held.amount > then + self.reserve / 64);
        let may_be_hiding_it = held.is_partial
            && lost > self.reserve / 4
            && self
                .critical_since
                .is_some_and(|since| since.elapsed() > UNMEASURED_GRACE_PERIOD);
        ((is_critical && is_large && is_still_taking) || may_be_hiding_it).then_some(Blame::Others)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const GIB: u64 = 1 << 30;

    /// Each check takes its step in each round, up to its need. Returns how each ended, and the least that was free.
    fn share(total: u64, outside: u64, checks: &[(u64, u64)]) -> (Vec<Option<Blame>>, u64) {
        let at_start = Supply {
            total,
            free: total - outside,
        };
        let mut guards: Vec<_> = checks.iter().map(|_| Guard::of_memory(at_start)).collect();
        let mut held = vec![0; checks.len()];
        let mut stopped = vec![None; checks.len()];
        let mut least = total;
        for _ in 0..20_000 {
            for (at, &(step, need)) in checks.iter().enumerate() {
                held[at] = if stopped[at].is_some() {
                    0
                } else {
                    need.min(held[at] + step)
                };
            }
            let free = at_start.free.saturating_sub(held.iter().sum());
            least = least.min(free);
            for (at, guard) in guards.iter_mut().enumerate() {
                stopped[at] = stopped[at].or(guard.look(free, || Holding {
                    amount: held[at],
                    is_partial: false,
                }));
            }
        }
        (stopped, least)
    }

    #[test]
    fn the_default_leaves_a_part_of_any_machine() {
        assert_eq!(default_memory(640 * MIB), 512 * MIB);
        assert_eq!(default_memory(16 * GIB), 14 * GIB);
        assert_eq!(default_memory(512 * GIB), 448 * GIB);
    }

    #[test]
    fn one_large_build_gets_nearly_all_that_is_free() {
        assert_eq!(share(16 * GIB, 2 * GIB, &[(20 * MIB, 13 * GIB)]).0, [None]);
    }

    #[test]
    fn a_hog_is_stopped_and_a_larger_neighbour_is_not() {
        let (stopped, _) = share(
            16 * GIB,
            0,
            &[(100 * MIB, 9 * GIB), (10 * MIB, u64::MAX), (MIB, 300 * MIB)],
        );
        assert_eq!(stopped, [None, Some(Blame::Check), None]);
    }

    #[test]
    fn a_check_that_others_left_no_room_has_not_failed() {
        assert_eq!(
            share(16 * GIB, 13 * GIB, &[(10 * MIB, 4 * GIB)]).0,
            [Some(Blame::Others)]
        );
    }

    #[test]
    fn hogs_never_take_it_all_and_small_checks_outlive_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..30 {
            let mut checks = vec![(random.u64(1..20) * MIB, random.u64(..120) * MIB)];
            checks.extend((0..random.u8(1..17)).map(|_| (random.u64(2..10) * MIB, u64::MAX)));
            let (stopped, least) = share(random.u64(8..32) * GIB, random.u64(..4) * GIB, &checks);
            assert!(
                least > 0 && stopped[0].is_none() && stopped[1..].iter().all(Option::is_some),
                "{checks:?}"
            );
        }
    }

    #[test]
    fn a_count_that_is_too_slow_costs_only_a_check_that_was_taking() {
        let forecast = |amount, free| {
            let mut guard = Guard::of_inodes(Supply {
                total: 1_000_000,
                free: 1_000_000,
            });
            assert_eq!(
                guard.look(500_000, || Holding {
                    amount,
                    is_partial: false
                }),
                None
            );
            guard.forecast(free)
        };
        assert_eq!(forecast(500_000, 10_000), Some(Blame::Check));
        assert_eq!(forecast(500_000, 100_000), None);
        assert_eq!(forecast(100_000, 10_000), None);
    }

    #[test]
    fn a_disk_that_fills_at_once_costs_only_the_check_that_filled_it() {
        let look = |amount| {
            let mut guard = Guard::of_disk(Supply {
                total: 100 * GIB,
                free: 10 * GIB,
            });
            guard.look(0, || Holding {
                amount,
                is_partial: false,
            })
        };
        assert_eq!(look(9 * GIB), Some(Blame::Check));
        assert_eq!(look(GIB), None);
    }
}
