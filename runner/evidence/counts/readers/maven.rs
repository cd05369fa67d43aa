//! Maven's Surefire and Failsafe: for each module, from the plugin's heading to its last `Tests run:`.

use crate::evidence::counts::lines::{labelled_tallies, total};
use crate::evidence::counts::runs::{Mark, Reader, Recorder, push_bounded};
use crate::evidence::counts::{Case, Counted, Status, list_once};

pub const CUES: &[&str] = &[
    "surefire",
    "failsafe",
    "T E S T S",
    "Tests run: ",
    "No tests to run",
    "Tests are skipped",
    "Results",
    "Flakes",
    "BUILD ",
    "saying goodbye",
];
const NOTHING_RAN: [&str; 2] = ["No tests to run.", "Tests are skipped."];

#[derive(Default)]
pub struct Maven {
    /// With -T, modules are tested side by side.
    open: Vec<Mark>,
    list: Option<List>,
    flaky: Vec<String>,
}

#[derive(Clone, Copy)]
enum List {
    Failures,
    Flakes,
}

impl Reader for Maven {
    fn read(&mut self, line: &str, out: &mut Recorder) {
        let logged = without_level(line);
        let text = logged.unwrap_or(line);
        if logged.is_some_and(is_heading)
            || text.trim_start() == "T E S T S" && self.open.is_empty()
        {
            push_bounded(&mut self.open, out.begin());
        } else if let Some(counted) = summary(text) {
            self.list = None;
            let flaky = std::mem::take(&mut self.flaky);
            self.close(
                Counted {
                    cases: out.take_mentions(None),
                    flaky,
                    ..counted
                },
                out,
            );
        } else if logged.is_some_and(|text| NOTHING_RAN.contains(&text)) {
            self.close(Counted::default(), out);
        } else if text.starts_with("The forked VM terminated without properly saying goodbye") {
            out.crashed();
        } else if logged == Some("BUILD SUCCESS") {
            // Maven has finished, and these modules had nothing to say.
            self.open
                .drain(..)
                .for_each(|mark| out.settle(Some(mark), Counted::default()));
        } else if let Some(text) = logged {
            self.read_list(text, out);
        }
    }
}

impl Maven {
    fn close(&mut self, counted: Counted, out: &mut Recorder) {
        self.open.retain(|&mark| out.is_open(mark));
        out.settle(self.open.pop(), counted);
    }

    fn read_list(&mut self, text: &str, out: &mut Recorder) {
        let item = text.trim_start();
        let (name, message) = item.split_once(' ').unwrap_or((item, ""));
        let name = name.split([':', '(']).next().unwrap_or_default();
        match (text, self.list) {
            ("Failures:" | "Errors:", _) => self.list = Some(List::Failures),
            ("Flakes:", _) => self.list = Some(List::Flakes),
            (_, None) => {}
            (_, Some(List::Failures)) if name == "Run" => out.explain(message),
            (_, Some(_)) if !name.contains('.') => {}
            (_, Some(List::Failures)) => {
                out.note(Case::new(name, Status::Failed).explained(message))
            }
            (_, Some(List::Flakes)) => list_once(&mut self.flaky, name),
        }
    }
}

/// The text after `[INFO] `, which a time may precede.
fn without_level(line: &str) -> Option<&str> {
    let end = line.bytes().take(48).position(|byte| byte == b']')?;
    let (level, rest) = line.split_at_checked(end)?;
    ["[INFO", "[WARNING", "[ERROR"]
        .iter()
        .any(|known| level.ends_with(known))
        .then(|| rest.strip_prefix("] "))?
}

/// Reads `--- maven-surefire-plugin:3.2.5:test (default-test) @ shop ---`, or the same with `surefire` alone.
fn is_heading(text: &str) -> bool {
    let Some((goal, _)) = text
        .strip_prefix("--- ")
        .and_then(|rest| rest.split_once(' '))
    else {
        return false;
    };
    goal.contains("surefire") && goal.ends_with(":test")
        || goal.contains("failsafe") && goal.ends_with(":integration-test")
}

/// Each class has such a line too, with its time, and with every rerun counted.
fn summary(text: &str) -> Option<Counted> {
    let tallies = labelled_tallies(
        Some(text)
            .filter(|text| text.starts_with("Tests run: ") && !text.contains("Time elapsed"))?,
    );
    let failed = total(&tallies, &["Failures", "Errors"]);
    let counted = Counted::out_of(
        total(&tallies, &["Tests run"]),
        failed,
        total(&tallies, &["Skipped"]),
    );
    matches!(
        tallies.as_slice(),
        [_, (_, "Failures"), (_, "Errors"), (_, "Skipped"), ..]
    )
    .then_some(counted)
}
