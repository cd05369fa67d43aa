//! Sending each team's checkpoints to the witnesses as its ledger grows. Each witness has a thread of its own, and
//! nothing waits for one.

use std::collections::HashMap;
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

use super::host::{Host, contained};
use crate::machine::joined;
use crate::model::{Result, TeamName};
use crate::service::audit::Auditor;
use crate::service::steps::Service;
use crate::witness::{IfAway, Witness};

const INTERVAL: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(50);

/// How far one witness has come with one ledger.
#[derive(Default)]
struct Progress {
    cosigned: u64,
    /// The entries beyond that, when the ledger was last looked at.
    behind: u64,
    /// When the last try failed, and how long the next one waits.
    pause: Option<(Instant, Duration)>,
}

type Teams = HashMap<TeamName, Progress>;

struct Round<'s> {
    witness: Witness,
    thread: ScopedJoinHandle<'s, Teams>,
    /// Over all teams, when the round before ended.
    behind: u64,
}

impl Host {
    /// Returns once the server is draining.
    pub(super) fn keep_witnessed(&self) {
        std::thread::scope(|scope| {
            let mut rounds: Vec<Round> = Vec::new();
            let mut witnesses = Vec::new();
            let mut last_fault = None;
            while !self.is_draining() {
                // While the file is damaged, the witnesses that it last listed stay.
                let listed = Witness::all_in(&self.own.context.keys);
                let fault = listed.as_ref().err().map(ToString::to_string);
                if let Some(fault) = fault.as_ref().filter(|_| fault != last_fault) {
                    tracing::error!(fault, "the list of witnesses cannot be read");
                }
                last_fault = fault;
                witnesses = listed.unwrap_or(witnesses);

                let mut earlier = std::mem::take(&mut rounds);
                for witness in &witnesses {
                    let own = earlier.iter().position(|round| round.witness == *witness);
                    let teams = match own.map(|at| earlier.swap_remove(at)) {
                        Some(round) if !round.thread.is_finished() => {
                            rounds.push(round);
                            continue;
                        }
                        Some(round) => joined(round.thread),
                        None => Teams::new(),
                    };
                    let asked = witness.clone();
                    rounds.push(Round {
                        witness: witness.clone(),
                        behind: teams.values().map(|progress| progress.behind).sum(),
                        thread: scope.spawn(move || self.show_ledgers(&asked, teams)),
                    });
                }
                let behind = rounds.iter().map(|round| round.behind).max();
                let gauge = &self.measures.unwitnessed_entries;
                gauge.set(behind.unwrap_or(0).cast_signed());

                let started = Instant::now();
                while started.elapsed() < INTERVAL && !self.is_draining() {
                    std::thread::sleep(TICK);
                }
            }
        });
    }

    fn show_ledgers(&self, witness: &Witness, mut teams: Teams) -> Teams {
        for (team, service) in self.open_teams() {
            if self.is_draining() || !witness.follows(Some(&team)) {
                continue;
            }
            let progress = teams.entry(team.clone()).or_default();
            if let Err(fault) = contained(|| self.show_ledger(witness, &team, &service, progress)) {
                let fault = self.redact(&fault.to_string());
                tracing::error!(%team, fault, "no checkpoint could be made for a witness");
                progress.put_off();
            }
        }
        teams
    }

    fn show_ledger(
        &self,
        witness: &Witness,
        team: &TeamName,
        service: &Service,
        progress: &mut Progress,
    ) -> Result<()> {
        let store = service.store()?;
        let size = store.read(|transaction| transaction.ledger_size())?;
        progress.behind = size.saturating_sub(progress.cosigned);
        let is_paused = progress
            .pause
            .is_some_and(|(at, pause)| at.elapsed() < pause);
        if size == progress.cosigned || is_paused {
            return Ok(());
        }
        // The key may have been rotated.
        let service = service.acting_for(service.actor.clone());
        let (checkpoint, mut answers) = Auditor::of(&service)?
            .ask_witnesses(std::slice::from_ref(witness), IfAway::GoWithout)?;
        let Some(Err(failure)) = answers.pop() else {
            self.measures.count_witness_answer("cosigned");
            *progress = Progress {
                cosigned: checkpoint.size,
                ..Progress::default()
            };
            return Ok(());
        };
        progress.put_off();
        let origin = checkpoint.origin;
        let message = format!("The witness {} {failure}.", witness.key.name);
        if failure.is_refusal() {
            self.measures.count_witness_answer("refused");
            tracing::error!(%team, origin, size = checkpoint.size, "{message}");
        } else {
            self.measures.count_witness_answer("unavailable");
            tracing::warn!(%team, origin, size = checkpoint.size, "{message}");
        }
        Ok(())
    }
}

impl Progress {
    fn put_off(&mut self) {
        let pause = self.pause.map_or(INTERVAL, |(_, pause)| pause * 2);
        self.pause = Some((Instant::now(), pause.min(MAX_PAUSE)));
    }
}
