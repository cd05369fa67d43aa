//! Stops a check in a container before it takes the last of its machine's disk or memory. It needs nothing but the
//! check's streams, so it works through any engine's socket and in a pod.

use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::gauge::{LocalGauge, Room};
use super::link::{Files, Link, Order};
use crate::model::{Check, Ending, Exit, Observation, Outcome};
use crate::sandbox::headroom::{Blame, Guard, Resource, Supply};
use crate::sandbox::launcher::Messages;

const MIN_INTERVAL: Duration = Duration::from_millis(10);
const MAX_INTERVAL: Duration = Duration::from_millis(200);
/// No check is expected to write or allocate faster.
const MAX_BYTES_PER_MS: u64 = 8 << 20;
/// How long a check stays paused on a full disk, for whoever filled it to be stopped.
const FULL_DISK_TIMEOUT: Duration = Duration::from_secs(10);
/// A check could draw pauses out, so only this much of them is added to its time.
const MAX_PAUSED_TIME: Duration = Duration::from_secs(120);
/// How long no order follows the leave to exit. A closing report may be forged, so the watch then goes on.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);
/// Why a filler's writes are not read: its neighbours are waiting for the room.
pub const WRITES_REMOVED: &str = "they were removed to make room";
/// The ending of a check that was killed at the watchdog's word.
pub const KILLED: Ending = Ending::Exited(Exit::Signal(9));

/// What a backend wants watched, beside the disk.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub watches_memory: bool,
    /// The most that the check's files may take, however much is free.
    pub quota: Option<u64>,
    /// What is in the check's folders before it starts.
    pub bytes_at_start: u64,
    pub inodes_at_start: u64,
}

/// A resource ran out while a check ran.
#[derive(Clone, Copy)]
pub struct Shortage {
    resource: Resource,
    blame: Blame,
    /// The check was killed for it.
    pub is_fatal: bool,
}

impl Shortage {
    /// A check that others left no room has not failed.
    pub fn explain(
        shortage: Option<Self>,
        mut observation: Observation,
        check: &Check,
    ) -> Observation {
        let has_failed = observation.outcome(check) == Outcome::Failed;
        let Some(shortage) = shortage.filter(|shortage| shortage.is_fatal || has_failed) else {
            return observation;
        };
        match (shortage.blame, shortage.resource) {
            (Blame::Check, Resource::Memory) => observation.out_of_memory = true,
            (Blame::Check, Resource::Disk) => observation.out_of_disk = true,
            (Blame::Others, resource) => {
                let name = if resource == Resource::Memory {
                    "memory"
                } else {
                    "disk space"
                };
                observation.ending = Ending::Lost(format!(
                    "The container's machine ran out of {name}, and the check was not seen to hold much of it. Make room there, and run the check again."
                ));
            }
        }
        observation
    }
}

/// What the backend must do for the watchdog.
pub enum Task {
    /// Write this to the supervisor's input.
    Send(Vec<u8>),
    Kill,
}

/// The backend's side. The watching is done by a thread, which begins when the check does.
pub struct Watchdog {
    settings: Settings,
    unstarted: Option<Link>,
    thread: Option<JoinHandle<Option<Shortage>>>,
    orders: UnboundedReceiver<Order>,
    replies: mpsc::Sender<String>,
    paused_at: Option<Instant>,
    earlier_pauses: Duration,
    left_at: Option<Instant>,
}

impl Watchdog {
    pub fn new(settings: Settings) -> Self {
        let (order_sender, orders) = unbounded_channel();
        let (replies, reply_receiver) = mpsc::channel();
        let unstarted = Some(Link::new(order_sender, reply_receiver));
        Self {
            settings,
            unstarted,
            thread: None,
            orders,
            replies,
            paused_at: None,
            earlier_pauses: Duration::ZERO,
            left_at: None,
        }
    }

    /// Call it whenever the supervisor may have said something.
    pub fn hear(&mut self, messages: &mut Messages) {
        if let Some(link) = self.unstarted.take_if(|_| messages.started)
            && let Some(room) = messages.said("room").next().map(Room::parse)
        {
            let place = messages.said("place").next().unwrap_or_default().to_owned();
            let settings = self.settings;
            self.thread = Some(std::thread::spawn(move || {
                Watch::new(link, room, &place, settings).run()
            }));
        }
        for reply in messages.replies.drain(..) {
            let _ = self.replies.send(reply);
        }
    }

    /// What lets a supervisor exit that has just reported the check's end.
    pub fn leave(&mut self, messages: &Messages) -> Option<&'static [u8]> {
        let is_new = messages.ended_at != self.left_at;
        self.left_at = messages.ended_at;
        is_new.then_some(b"\nleave\n")
    }

    /// Whether the supervisor may be exiting, so that nothing more may be sent to it.
    pub fn is_leaving(&self) -> bool {
        self.left_at.is_some_and(|at| at.elapsed() < LEAVE_TIMEOUT)
    }

    /// `None` once there will be no more.
    pub async fn next_task(&mut self) -> Option<Task> {
        let order = self.orders.recv().await?;
        Some(self.task_for(order))
    }

    pub fn pending_task(&mut self) -> Option<Task> {
        let order = self.orders.try_recv().ok()?;
        Some(self.task_for(order))
    }

    fn task_for(&mut self, order: Order) -> Task {
        self.earlier_pauses = self.paused();
        let is_paused = order == Order::Pause
            || self.paused_at.is_some() && !matches!(order, Order::Resume | Order::Kill);
        self.paused_at = is_paused.then(Instant::now);
        if order == Order::Kill {
            Task::Kill
        } else {
            Task::Send(format!("{order}\n").into_bytes())
        }
    }

    /// The time that does not count against the check's own.
    pub fn paused(&self) -> Duration {
        (self.earlier_pauses + self.paused_at.map(|at| at.elapsed()).unwrap_or_default())
            .min(MAX_PAUSED_TIME)
    }

    /// Call it when the check has ended.
    pub fn finish(self) -> Option<Shortage> {
        drop(self.replies);
        self.thread?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Watch {
    link: Link,
    local: Option<LocalGauge>,
    settings: Settings,
    room: Room,
    memory: Option<Guard>,
    bytes: Option<Guard>,
    inodes: Option<Guard>,
    quota_mark: Option<QuotaMark>,
    has_waited_for_room: bool,
    /// The disk was seen to be full.
    exhaustion: Option<Blame>,
}

/// The check cannot have passed its quota until the free space has fallen by `allowance`.
#[derive(Clone, Copy)]
struct QuotaMark {
    most_free: u64,
    allowance: u64,
}

impl Watch {
    fn new(link: Link, mut room: Room, place: &str, settings: Settings) -> Self {
        let local = LocalGauge::find(place);
        if room.bytes.is_none() {
            room = local.as_ref().and_then(LocalGauge::read).unwrap_or(room);
        }
        let quota_mark = settings
            .quota
            .zip(room.bytes)
            .map(|(quota, bytes)| QuotaMark {
                most_free: bytes.free,
                allowance: quota.saturating_sub(settings.bytes_at_start),
            });
        Self {
            link,
            local,
            settings,
            room,
            memory: room
                .memory
                .filter(|_| settings.watches_memory)
                .map(Guard::of_memory),
            bytes: room.bytes.map(Guard::of_disk),
            inodes: room.inodes.map(Guard::of_inodes),
            quota_mark,
            has_waited_for_room: false,
            exhaustion: None,
        }
    }

    fn run(mut self) -> Option<Shortage> {
        loop {
            self.link.listen(None, self.interval());
            if self.link.has_ended {
                break;
            }
            let shortage = self.read_room().then(|| self.look()).flatten();
            // A measurement that the check's end cut short proves nothing.
            if let Some(shortage) = shortage.filter(|_| !self.link.has_ended) {
                if shortage.resource == Resource::Disk {
                    self.link.clear_files();
                }
                self.link.send(Order::Kill);
                return Some(shortage);
            }
            self.wait_for_room();
            self.link.resume();
        }
        // The supervisor's last look.
        self.room = self.link.room;
        self.note_exhaustion();
        self.exhaustion.map(|blame| Shortage {
            resource: Resource::Disk,
            blame,
            is_fatal: false,
        })
    }

    /// Short enough that no reserve can be used up between two looks.
    fn interval(&self) -> Duration {
        let watched = [
            (&self.memory, self.room.memory),
            (&self.bytes, self.room.bytes),
        ];
        let spare = |(guard, supply): (&Option<Guard>, Option<Supply>)| {
            Some(supply?.free.saturating_sub(guard.as_ref()?.reserve()))
        };
        let least = watched
            .into_iter()
            .filter_map(spare)
            .min()
            .unwrap_or(u64::MAX);
        Duration::from_millis(least / MAX_BYTES_PER_MS).clamp(MIN_INTERVAL, MAX_INTERVAL)
    }

    fn read_room(&mut self) -> bool {
        let room = self
            .local
            .as_ref()
            .and_then(LocalGauge::read)
            .or_else(|| self.link.ask_room());
        room.inspect(|room| self.room = *room).is_some()
    }

    fn look(&mut self) -> Option<Shortage> {
        let fatal = |resource, blame| Shortage {
            resource,
            blame,
            is_fatal: true,
        };
        if let Some((guard, memory)) = self.memory.as_mut().zip(self.room.memory)
            && let Some(blame) = guard.look(memory.free, || self.link.measure_memory())
        {
            return Some(fatal(Resource::Memory, blame));
        }
        let blame = self.look_at_disk();
        self.note_exhaustion();
        blame.map(|blame| fatal(Resource::Disk, blame))
    }

    fn look_at_disk(&mut self) -> Option<Blame> {
        let mut measured = None;
        let mut files =
            || *measured.get_or_insert_with(|| self.settings.written(self.link.measure_files()));
        if let Some(((mark, quota), bytes)) = self
            .quota_mark
            .as_mut()
            .zip(self.settings.quota)
            .zip(self.room.bytes)
        {
            mark.most_free = mark.most_free.max(bytes.free);
            if mark.most_free - bytes.free > mark.allowance {
                let held = files()
                    .bytes
                    .amount
                    .saturating_add(self.settings.bytes_at_start);
                let Some(allowance) = quota.checked_sub(held) else {
                    return Some(Blame::Check);
                };
                *mark = QuotaMark {
                    most_free: bytes.free,
                    allowance: allowance.max(quota / 16),
                };
            }
        }
        let bytes = self.bytes.as_mut().zip(self.room.bytes);
        let inodes = self.inodes.as_mut().zip(self.room.inodes);
        let blame = bytes.and_then(|(guard, supply)| guard.look(supply.free, || files().bytes));
        blame.or_else(|| {
            inodes.and_then(|(guard, supply)| guard.look(supply.free, || files().inodes))
        })
    }

    /// Who has filled the disk, if it is full.
    fn full_disk(&self) -> Option<Blame> {
        let files = self.settings.written(self.link.files.unwrap_or_default());
        let watched = [
            (&self.bytes, self.room.bytes, files.bytes),
            (&self.inodes, self.room.inodes, files.inodes),
        ];
        watched.into_iter().find_map(|(guard, supply, held)| {
            let (guard, supply) = guard.as_ref().zip(supply)?;
            guard
                .is_exhausted(supply.free)
                .then(|| guard.blame(supply.free, held.amount))
        })
    }

    fn note_exhaustion(&mut self) {
        self.exhaustion = self.full_disk().or(self.exhaustion);
    }

    /// A neighbour that took all the room at once is about to be stopped, and until then any write would fail.
    fn wait_for_room(&mut self) {
        let had_waited = self.has_waited_for_room;
        self.has_waited_for_room = self.full_disk().is_some();
        // Without a measurement, the disk was full before the check started.
        if had_waited || !self.has_waited_for_room || self.link.files.is_none() {
            return;
        }
        self.link.pause();
        let began = Instant::now();
        while began.elapsed() < FULL_DISK_TIMEOUT
            && !self.link.has_ended
            && self.read_room()
            && self.full_disk().is_some()
        {
            self.link.listen(None, MIN_INTERVAL * 5);
        }
    }
}

impl Settings {
    fn written(&self, mut files: Files) -> Files {
        files.bytes.amount = files.bytes.amount.saturating_sub(self.bytes_at_start);
        files.inodes.amount = files.inodes.amount.saturating_sub(self.inodes_at_start);
        files
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    /// Plays the script's part on a machine with 16 GiB, where each look finds another 128 MiB taken. A real hog would
    /// need a machine of its own.
    fn hog_memory(held_by_others: u64) -> Option<Shortage> {
        let mut watchdog = Watchdog::new(Settings {
            watches_memory: true,
            ..Settings::default()
        });
        let mut messages = Messages::with_ending();
        let mut say = |watchdog: &mut Watchdog, text: &str| {
            messages.push(format!("\x1eproctor:{text}\n").as_bytes(), &mut |_| {});
            watchdog.hear(&mut messages);
        };
        let room = |held: u64| {
            format!(
                "room {} {}",
                16 * GIB / 1024,
                (16 * GIB - held_by_others - held) / 1024
            )
        };
        say(&mut watchdog, &room(0));
        say(&mut watchdog, "started");
        let mut held = (14 * GIB).saturating_sub(held_by_others);
        loop {
            match watchdog.orders.blocking_recv().unwrap() {
                Order::Room => {
                    held += GIB / 8;
                    say(&mut watchdog, &room(held));
                }
                Order::Memory => say(&mut watchdog, &format!("memory {held}")),
                Order::Kill => return watchdog.finish(),
                other => panic!("{other} has nothing to do with memory"),
            }
        }
    }

    #[test]
    fn a_supervisor_gets_its_leave_once_whether_or_not_the_check_started() {
        for first in ["started", "refused no_program"] {
            let mut watchdog = Watchdog::new(Settings::default());
            let mut messages = Messages::with_ending();
            let leaves = [first, "ended 127 none 0", "room"].map(|text| {
                messages.push(format!("\x1eproctor:{text}\n").as_bytes(), &mut |_| {});
                watchdog.leave(&messages).is_some()
            });
            assert_eq!(leaves, [false, true, false], "{first}");
        }
    }

    #[test]
    fn a_hog_is_killed_before_the_machine_runs_out_and_blamed_only_for_its_share() {
        for (held_by_others, blame) in [(GIB, Blame::Check), (14 * GIB, Blame::Others)] {
            let shortage = hog_memory(held_by_others).unwrap();
            assert!(
                shortage.is_fatal
                    && shortage.resource == Resource::Memory
                    && shortage.blame == blame
            );
        }
    }
}
