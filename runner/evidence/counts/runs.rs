//! The runs that the readers have found so far, in bounded memory.
//!
//! A run that lies between another's start and end is a test's own output, and is dropped when the outer one ends.
//! A run that never ends is reported as unfinished.

use super::{Case, Counted, MAX_MESSAGE_BYTES, Runner, Status, distinct, list_once, shortened};

/// Past this many, neighbouring runs are added up.
const MAX_ENTRIES: usize = 256;
/// How many runs of one runner may be open at once, nested or side by side. Any more are left unfinished.
const MAX_OPEN_RUNS: usize = 64;
const MAX_MESSAGE_LINES: usize = 20;
/// What may be spent on names and messages. Counting goes on without them.
const FAILURE_BUDGET_BYTES: usize = 4 << 20;
const OTHER_BUDGET_BYTES: usize = 16 << 20;
/// A case's place in a growing vector, and in the map that finds repeated names.
const CASE_OVERHEAD_BYTES: usize = 240;

/// Every reader sees every line, including other runners'. Its own state must stay bounded whatever it is given.
pub trait Reader {
    /// The line is not empty, and has no escapes or trailing spaces.
    fn read(&mut self, line: &str, out: &mut Recorder);

    /// The output has ended.
    fn end(&mut self, _out: &mut Recorder) {}
}

pub fn push_bounded<T>(open: &mut Vec<T>, run: T) {
    if open.len() == MAX_OPEN_RUNS {
        open.remove(0);
    }
    open.push(run);
}

/// The start of a run.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    id: u64,
    first_case: usize,
}

struct Entry {
    id: u64,
    runner: Runner,
    is_open: bool,
    counted: Counted,
}

/// What one runner's reader has noted for the runs that it has not yet ended.
#[derive(Default)]
struct Notes {
    cases: Vec<Case>,
    open_runs: usize,
    /// How many more lines may join the message of the last case.
    message_lines: usize,
}

#[derive(Default)]
pub struct Runs {
    entries: Vec<Entry>,
    next_id: u64,
    notes: [Notes; Runner::Junit as usize],
    spent_on_failures: usize,
    spent_on_others: usize,
}

impl Runs {
    pub fn recorder(&mut self, runner: Runner, follows_blank: bool) -> Recorder<'_> {
        Recorder {
            runs: self,
            runner,
            follows_blank,
        }
    }

    /// `None` if no runner was seen.
    pub fn total(self) -> Option<Counted> {
        let mut total = Counted::default();
        self.entries
            .into_iter()
            .for_each(|entry| total.add(entry.counted));
        total.trim();
        (!total.runners.is_empty()).then_some(total)
    }

    fn push(&mut self, runner: Runner, is_open: bool, counted: Counted) -> u64 {
        if self.entries.len() >= MAX_ENTRIES {
            self.compact();
        }
        self.next_id += 1;
        self.notes[runner as usize].open_runs += usize::from(is_open);
        self.entries.push(Entry {
            id: self.next_id,
            runner,
            is_open,
            counted,
        });
        self.next_id
    }

    /// Only an open run can yet come between two closed ones, so adding up the others loses nothing.
    fn compact(&mut self) {
        let open = self.entries.iter().filter(|entry| entry.is_open).count();
        let mut given_up = 0..open.saturating_sub(MAX_ENTRIES / 3);
        for mut entry in std::mem::take(&mut self.entries) {
            if entry.is_open && given_up.next().is_some() {
                entry.is_open = false;
                self.notes[entry.runner as usize].open_runs -= 1;
            }
            match self
                .entries
                .last_mut()
                .filter(|last| !last.is_open && !entry.is_open)
            {
                Some(last) => last.counted.add(entry.counted),
                None => self.entries.push(entry),
            }
        }
    }

    fn position(&self, mark: Mark) -> Option<usize> {
        self.entries
            .binary_search_by_key(&mark.id, |entry| entry.id)
            .ok()
            .filter(|&at| self.entries[at].is_open)
    }

    fn spend(&mut self, status: Status, bytes: usize) -> bool {
        let (spent, budget) = match status {
            Status::Failed => (&mut self.spent_on_failures, FAILURE_BUDGET_BYTES),
            Status::Passed | Status::Skipped => (&mut self.spent_on_others, OTHER_BUDGET_BYTES),
        };
        *spent = spent.saturating_add(bytes);
        *spent < budget
    }
}

/// One reader's hand on the runs.
pub struct Recorder<'a> {
    runs: &'a mut Runs,
    runner: Runner,
    /// Whether an empty line came just before this one, on the same stream.
    pub follows_blank: bool,
}

impl Recorder<'_> {
    fn notes(&mut self) -> &mut Notes {
        &mut self.runs.notes[self.runner as usize]
    }

    /// Until it is ended in one of the ways below, the run is unfinished.
    pub fn begin(&mut self) -> Mark {
        if self.notes().open_runs == 0 {
            *self.notes() = Notes::default();
        }
        let id = self
            .runs
            .push(self.runner, true, self.as_unfinished(Counted::default()));
        Mark {
            id,
            first_case: self.notes().cases.len(),
        }
    }

    /// False once the run has ended, or has turned out to be another's output.
    pub fn is_open(&self, mark: Mark) -> bool {
        self.runs.position(mark).is_some()
    }

    /// Ends a run, and drops all that was found since its start. With no start, it is a run of this one line.
    pub fn finish(&mut self, start: Option<Mark>, counted: Counted) {
        for entry in start
            .and_then(|mark| self.runs.position(mark))
            .map(|at| self.runs.entries.split_off(at))
            .iter()
            .flatten()
        {
            self.runs.notes[entry.runner as usize].open_runs -= usize::from(entry.is_open);
        }
        self.runs
            .push(self.runner, false, self.as_finished(counted));
        // What the idle readers made of this run's lines belongs to no run of theirs.
        self.runs
            .notes
            .iter_mut()
            .filter(|notes| notes.open_runs == 0)
            .for_each(|notes| notes.cases.clear());
    }

    /// Ends a run and drops nothing: for runs that overlap, or whose end is only known later.
    pub fn settle(&mut self, start: Option<Mark>, counted: Counted) {
        match start {
            Some(mark) => self.replace(mark, self.as_finished(counted)),
            None => self.finish(None, counted),
        }
    }

    /// Says how far a run had come when it stopped short.
    pub fn abandon(&mut self, mark: Mark, counted: Counted) {
        self.replace(mark, self.as_unfinished(counted));
    }

    /// Notes a run that stopped short, of which nothing else was seen.
    pub fn crashed(&mut self) {
        let mark = self.begin();
        self.abandon(mark, Counted::default());
    }

    /// Takes back a start that was none.
    pub fn cancel(&mut self, mark: Mark) {
        if let Some(at) = self.runs.position(mark) {
            self.runs.entries.remove(at);
            self.notes().open_runs -= 1;
        }
    }

    fn replace(&mut self, mark: Mark, counted: Counted) {
        if let Some(at) = self.runs.position(mark) {
            self.runs.entries[at] = Entry {
                id: mark.id,
                runner: self.runner,
                is_open: false,
                counted,
            };
            self.notes().open_runs -= 1;
        }
    }

    fn as_finished(&self, counted: Counted) -> Counted {
        Counted {
            runners: vec![(self.runner, 1)],
            ..counted
        }
    }

    fn as_unfinished(&self, mut counted: Counted) -> Counted {
        if counted.unfinished.is_empty() {
            list_once(&mut counted.unfinished, self.runner.name());
        }
        Counted {
            runners: vec![(self.runner, 0)],
            is_partial: true,
            ..counted
        }
    }

    /// Changes whenever any run begins or ends.
    pub fn epoch(&self) -> u64 {
        self.runs.next_id
    }

    /// This runner's run that has just ended. Some runners go on after their summary.
    pub fn latest(&mut self) -> Option<&mut Counted> {
        // A line on the other stream may have begun something else since.
        let entry = self
            .runs
            .entries
            .iter_mut()
            .rev()
            .find(|entry| !entry.is_open)?;
        (entry.runner == self.runner).then_some(&mut entry.counted)
    }

    /// Takes back the latest runs, for a runner whose summary covers them.
    pub fn retract_while(&mut self, mut is_covered: impl FnMut(Runner, &Counted) -> bool) {
        while self
            .runs
            .entries
            .pop_if(|entry| !entry.is_open && is_covered(entry.runner, &entry.counted))
            .is_some()
        {}
    }

    /// Names a test, without counting it. `explain` then adds to a failure's message.
    pub fn note(&mut self, case: Case) {
        let bytes = CASE_OVERHEAD_BYTES
            + 2 * case.name.len()
            + case.message.as_ref().map_or(0, String::len);
        let has_room = self.runs.spend(case.status, bytes);
        let notes = self.notes();
        notes.message_lines = if has_room && case.status == Status::Failed {
            MAX_MESSAGE_LINES
        } else {
            0
        };
        notes.cases.extend(has_room.then_some(case));
    }

    /// Makes what has been noted part of the latest run.
    pub fn attach_notes(&mut self) {
        let cases = std::mem::take(&mut self.notes().cases);
        if let Some(latest) = self.latest() {
            cases.into_iter().for_each(|case| latest.list(case));
        }
    }

    pub fn noted(&mut self) -> &mut Vec<Case> {
        &mut self.notes().cases
    }

    /// The cases of a run that is about to end, as they were noted. With no start, all of them.
    pub fn take_mentions(&mut self, start: Option<Mark>) -> Vec<Case> {
        let cases = self.noted();
        cases.split_off(start.map_or(0, |mark| mark.first_case.min(cases.len())))
    }

    /// The same, with one case for each name.
    pub fn take_cases(&mut self, start: Option<Mark>) -> Vec<Case> {
        distinct(self.take_mentions(start))
    }

    /// Puts a prefix before the names noted from `first` on, for a runner that names a group after its tests.
    pub fn qualify(&mut self, first: usize, prefix: &str) {
        let cases = self.noted();
        for case in cases.split_off(first.min(cases.len())) {
            if self.runs.spend(case.status, prefix.len() + 1) {
                let name = Case::new(&format!("{prefix}{}", case.name), case.status).name;
                self.noted().push(Case { name, ..case });
            }
        }
    }

    pub fn is_explaining(&mut self) -> bool {
        self.notes().message_lines > 0
    }

    pub fn stop_explaining(&mut self) {
        self.notes().message_lines = 0;
    }

    /// Adds a line to the message of the failure that was noted last. A stack trace ends the message.
    pub fn explain(&mut self, line: &str) {
        if !self.is_explaining() {
            return;
        }
        let text = shortened(line.trim(), MAX_MESSAGE_BYTES);
        let is_frame =
            line.starts_with(['\t', ' ']) && text.starts_with("at ") && text.contains(':');
        if is_frame || !self.runs.spend(Status::Failed, text.len()) {
            return self.stop_explaining();
        }
        self.notes().message_lines -= 1;
        if let Some(case) = self.last_failure() {
            let joined = case
                .message
                .take()
                .map_or_else(|| text.to_owned(), |message| format!("{message}\n{text}"));
            case.message = Some(shortened(&joined, MAX_MESSAGE_BYTES).to_owned());
        }
    }

    /// Drops the message so far, when a better one begins.
    pub fn explain_anew(&mut self) {
        if let Some(case) = self.last_failure() {
            case.message = None;
            self.notes().message_lines = MAX_MESSAGE_LINES;
        }
    }

    fn last_failure(&mut self) -> Option<&mut Case> {
        let case = if self.noted().is_empty() {
            self.latest()?.cases.last_mut()
        } else {
            self.noted().last_mut()
        };
        case.filter(|case| case.status == Status::Failed)
    }
}
