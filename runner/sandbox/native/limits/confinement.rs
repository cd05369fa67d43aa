//! The runner's side of the limits: what it sets up before a check, and what it concludes afterwards.

use std::path::Path;

use anyhow::Context as _;

use super::cgroup::{Cgroups, Membership};
use super::disk::DiskWatch;
use super::memory::{self, Pool};
use super::{delegation, scope};
use crate::model::{Ending, Enforced, Exit, Limits, Observation, Outcome, Result, Size};
use crate::sandbox::Plan;
use crate::sandbox::headroom::{self, Blame, Resource};
use crate::sandbox::native::pool::HelperPool;
use crate::sandbox::native::process::Helper;
use crate::sandbox::native::protocol::{Alert, HostUser, WatchSpec};
use crate::sandbox::native::supervisor;

const CGROUP_REMEDY: &str = "Run proctor in a login session of systemd, in a service with `Delegate=yes`, or as root; or use \
    `--backend docker`.";

pub struct Confinement {
    pub cgroups: Cgroups,
    pub watch: WatchSpec,
    disk: DiskWatch,
    /// The limit on memory, where the environment sets none.
    default_memory: Option<Size>,
    /// What the check could have had, with the machine to itself.
    max_memory: u64,
    /// How many processes the kernel had killed for memory on the whole machine, where no cgroup counts them.
    earlier_kills: Option<u64>,
}

impl Confinement {
    /// Also starts the helper, which may have to be born in a cgroup of its own.
    pub fn prepare(
        pool: &HelperPool,
        user: HostUser,
        plan: &Plan,
        scratch: &Path,
    ) -> Result<(Self, Helper)> {
        let asked = &plan.environment.limits;
        let own = Membership::own();
        let total = Pool::of(&own)
            .context("reading the size of the machine's memory")?
            .total();
        let default_memory = asked
            .memory
            .is_none()
            .then(|| Size(headroom::default_memory(total)));
        let mut limits = Limits {
            memory: asked.memory.or(default_memory),
            ..asked.clone()
        };
        // Only a limit that somebody asked for is worth a call to systemd, which takes longer than a plain run.
        let is_asked = asked.memory.is_some() || asked.cpus.is_some();

        let mut parent = delegation::parent(&own, is_asked);
        let helper = if parent.is_none() && is_asked && scope::is_possible(&own) {
            let helper = Helper::spawn(user, plan.terminal(), &[supervisor::IN_SCOPE])?;
            let scope = helper.id().and_then(|process| scope::start(process, &own));
            parent = scope.and_then(|scope| delegation::claim(&scope, &scope));
            // The scope lies outside the runner's own cgroup, and must be no way round that one's limit.
            limits.memory = limits.memory.min(Some(Size(total)));
            helper.proceed();
            helper
        } else if plan.terminal().is_some() {
            Helper::spawn(user, plan.terminal(), &[])?
        } else {
            pool.take(user)?
        };

        let mut cgroups = Cgroups::create(&limits, &own, parent.as_deref(), scratch)?;
        cgroups.unenforced.retain(|&limit| asked.is_set(limit));
        asked.check_demands(&cgroups.unenforced, CGROUP_REMEDY)?;
        let has_cgroup = cgroups.memory.is_some();
        let watch = WatchSpec {
            scratch: scratch.into(),
            cgroup: cgroups.memory.as_ref().map(Into::into),
            memory_limit: default_memory.filter(|_| !has_cgroup).map(|limit| limit.0),
        };
        let confinement = Self {
            cgroups,
            watch,
            disk: DiskWatch::new(scratch).context("reading the size of the store's disk")?,
            default_memory,
            max_memory: limits.memory.map_or(total, |limit| limit.0.min(total)),
            earlier_kills: if has_cgroup { None } else { memory::kills() },
        };
        Ok((confinement, helper))
    }

    /// Adds what the limits did to a check that has ended.
    pub fn conclude(&self, observation: &mut Observation, alerts: &[Alert], plan: &Plan) {
        let mut enforced = Enforced::isolated(plan.environment, self.cgroups.unenforced.clone());
        enforced.memory = enforced.memory.or(self.default_memory);
        observation.enforced = Some(enforced);

        let peak = if self.cgroups.memory.is_some() {
            self.cgroups.peak_memory()
        } else {
            observation.peak_memory
        };
        // A cgroup's peak includes the file cache, which matters only to someone who is choosing a limit.
        if self.default_memory.is_none() {
            observation.peak_memory = peak.or(observation.peak_memory);
        }
        let stopped = alerts.iter().find_map(|alert| match *alert {
            Alert::Stopped(resource, blame) => Some((resource, blame)),
            Alert::DiskWasFull(_) | Alert::MemoryWasShort(_) => None,
        });
        let shortage = alerts.iter().find_map(|alert| match *alert {
            Alert::MemoryWasShort(blame) => Some(blame),
            Alert::Stopped(..) | Alert::DiskWasFull(_) => None,
        });
        let was_killed = matches!(
            observation.ending,
            Ending::Exited(Exit::Signal(libc::SIGKILL) | Exit::Code(137))
        );
        let has_failed = observation.outcome(plan.check) == Outcome::Failed;
        // Without a cgroup, the kernel does not say whose process it killed.
        let may_have_lost_one = was_killed || (has_failed && shortage.is_some());
        observation.out_of_memory = match self.earlier_kills {
            Some(earlier) => {
                may_have_lost_one && stopped.is_none() && memory::kills() > Some(earlier)
            }
            None => self.cgroups.ran_out_of_memory(),
        };
        if observation.outcome(plan.check) != Outcome::Failed {
            return;
        }

        let (resource, blame) = match stopped {
            Some((resource, blame)) => {
                observation.out_of_memory |= resource == Resource::Memory;
                observation.out_of_disk = resource == Resource::Disk;
                (resource, Some(blame))
            }
            None if observation.out_of_memory => {
                let was_small = peak.is_some_and(|peak| peak < self.max_memory / 3);
                (
                    Resource::Memory,
                    (was_small && shortage != Some(Blame::Check)).then_some(Blame::Others),
                )
            }
            None => {
                let blame = self.blame_for_full_disk(alerts);
                observation.out_of_disk = blame.is_some();
                (Resource::Disk, blame)
            }
        };
        if blame == Some(Blame::Others) {
            observation.ending = Ending::Lost(excuse(resource).to_owned());
        }
    }

    /// `None` if the disk was never seen full.
    fn blame_for_full_disk(&self, alerts: &[Alert]) -> Option<Blame> {
        let meanwhile = alerts.iter().find_map(|alert| match *alert {
            Alert::DiskWasFull(blame) => Some(blame),
            Alert::Stopped(..) | Alert::MemoryWasShort(_) => None,
        });
        match meanwhile {
            Some(Blame::Check) => meanwhile,
            Some(Blame::Others) | None => self.disk.blame_if_full(None, &mut || true).or(meanwhile),
        }
    }
}

fn excuse(resource: Resource) -> &'static str {
    match resource {
        Resource::Memory => {
            "The machine ran out of memory, and this check was not seen to hold much of it. Run it --again with fewer \
             --jobs, or when more is free."
        }
        Resource::Disk => {
            "The store's disk filled up, and this check was not seen to hold much of it. Make room there, and run it --again."
        }
    }
}
