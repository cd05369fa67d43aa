//! The shell script that starts every check, and the reading of what it says.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::Instant;

use super::{Plan, repository};
use crate::model::{Blocker, BlockerCode, Check, Command, Limit, RepoPath};

pub const SHELL: &str = "/bin/sh";
const SCRIPT: &str = concat!(include_str!("repository.sh"), include_str!("launcher.sh"));
const MARKER: &[u8] = b"\x1eproctor:";
const MAX_MESSAGE_BYTES: usize = 4096;

/// The launcher and then `main`, without their comments, which would fill a check's `ps`.
pub fn script(main: &str) -> String {
    without_comments(&[SCRIPT, main].concat())
}

pub fn without_comments(script: &str) -> String {
    let lines = script.lines().map(str::trim_start);
    lines
        .filter(|line| !line.is_empty() && !line.starts_with("# "))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The arguments of `_proctor_launch`.
pub fn arguments(plan: &Plan) -> Vec<OsString> {
    let command = &plan.check.command;
    let folder = plan
        .environment
        .workspace_path
        .join(plan.check.cwd.as_path());
    let (kind, words) = match command {
        Command::Argv(argv) => ("argv", argv.as_slice()),
        Command::Shell(script) if command.has_pipeline() => {
            ("pipeline", std::slice::from_ref(script))
        }
        Command::Shell(script) => ("script", std::slice::from_ref(script)),
    };
    let with_repository =
        repository::is_wanted(plan).then(|| plan.environment.workspace_path.as_os_str());
    let first = [
        with_repository.unwrap_or_default().into(),
        folder.into(),
        command.sole_program().unwrap_or_default().into(),
        kind.into(),
    ];
    first
        .into_iter()
        .chain(words.iter().map(OsString::from))
        .collect()
}

/// As a format for `printf`, which is how a shell can be given any byte.
pub fn path_for_printf(path: &RepoPath) -> String {
    let escape = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() || byte == b'/' {
            char::from(byte).to_string()
        } else {
            format!("\\{byte:03o}")
        }
    };
    path.as_bytes().iter().map(escape).collect()
}

/// Separates the launcher's messages from the check's own stderr.
#[derive(Default)]
pub struct Messages {
    pub started: bool,
    /// What the launcher said before the start.
    said: Vec<String>,
    /// Other text before the start, which comes from the shell or the engine.
    noise: Vec<u8>,
    /// Whether a supervisor in the sandbox also reports the end.
    expects_ending: bool,
    /// The last such report. The check can write one too, so it is never evidence on its own.
    ending: Option<String>,
    /// When the supervisor last reported an end, even that of a launcher which refused.
    pub ended_at: Option<Instant>,
    /// What else the supervisor has said since the start, until its reader takes it.
    pub replies: Vec<String>,
    held: Vec<u8>,
}

impl Messages {
    pub fn with_ending() -> Self {
        Self {
            expects_ending: true,
            ..Self::default()
        }
    }

    pub fn push(&mut self, bytes: &[u8], stderr: &mut dyn FnMut(&[u8])) {
        let joined = [std::mem::take(&mut self.held).as_slice(), bytes].concat();
        let mut rest = joined.as_slice();
        while !rest.is_empty() {
            let listening = !self.started || self.expects_ending;
            let may_be_marker = |at: &usize| {
                rest[*at] == MARKER[0] && rest[*at..].iter().zip(MARKER).all(|(a, b)| a == b)
            };
            let at = if listening && rest.contains(&MARKER[0]) {
                (0..rest.len()).find(may_be_marker)
            } else {
                None
            };
            let (text, marked) = rest.split_at(at.unwrap_or(rest.len()));
            self.pass_on(text, stderr);
            rest = match marked
                .iter()
                .take(MAX_MESSAGE_BYTES)
                .position(|&b| b == b'\n')
            {
                Some(end) => {
                    self.hear(String::from_utf8_lossy(&marked[MARKER.len()..end]).into_owned());
                    &marked[end + 1..]
                }
                None if marked.len() < MAX_MESSAGE_BYTES => {
                    self.held = marked.to_vec();
                    return;
                }
                None => {
                    self.pass_on(&marked[..1], stderr);
                    &marked[1..]
                }
            };
        }
    }

    pub fn finish(&mut self, stderr: &mut dyn FnMut(&[u8])) {
        let held = std::mem::take(&mut self.held);
        self.pass_on(&held, stderr);
    }

    fn pass_on(&mut self, text: &[u8], stderr: &mut dyn FnMut(&[u8])) {
        if !self.started {
            self.noise.extend(
                text.iter()
                    .take(MAX_MESSAGE_BYTES.saturating_sub(self.noise.len())),
            );
        } else if !text.is_empty() {
            stderr(text);
        }
    }

    fn hear(&mut self, message: String) {
        // A terminal turns each line end into CRLF.
        match message.trim_end_matches('\r') {
            line if line.starts_with("ended ") => {
                self.ending = self.started.then(|| line.to_owned());
                self.ended_at = Some(Instant::now());
            }
            line if self.started => self.replies.push(line.to_owned()),
            "started" => self.started = true,
            _ => self.said.push(message),
        }
    }

    /// The rest of each message that begins with this word and came before the start.
    pub fn said<'a>(&'a self, word: &'a str) -> impl Iterator<Item = &'a str> {
        self.said
            .iter()
            .filter_map(move |message| message.strip_prefix(word)?.strip_prefix(' '))
    }

    /// The limits that a supervisor found missing.
    pub fn unenforced(&self) -> BTreeSet<Limit> {
        self.said("unenforced")
            .filter_map(|name| name.parse().ok())
            .collect()
    }

    pub fn ending(&self) -> Option<&str> {
        self.ending.as_deref()?.strip_prefix("ended ")
    }

    /// Why a launcher that has ended never started the check.
    pub fn blocker(&self, check: &Check) -> Blocker {
        let program = check.command.sole_program().unwrap_or_default();
        let refusal = self.said("refused").next().unwrap_or_default();
        let (message, remedy) = match refusal.split_once(' ').unwrap_or((refusal, "")) {
            ("no_folder", _) => (
                format!("The folder {} is not in the snapshot.", check.cwd),
                "Correct the check's folder. Empty and ignored folders are not captured.".to_owned(),
            ),
            ("no_program", _) if program.contains(|c: char| c.is_whitespace() && !c.is_ascii()) => (
                format!("The program `{program}` was not found. Its name holds a space that is not an ordinary one."),
                "Type the command again, instead of pasting it.".to_owned(),
            ),
            ("no_program", _) => (
                format!("The program `{program}` was not found in the sandbox."),
                "Correct its name, or install it on the host or in the image. Ignored files are not captured."
                    .to_owned(),
            ),
            ("not_executable", _) => (
                format!("`{program}` is not an executable file."),
                format!("Run `chmod +x {program}`, or start it through its interpreter."),
            ),
            ("no_interpreter", interpreter) if interpreter.ends_with('\r') => (
                format!("`{program}` has CRLF line ends, so its first line names no interpreter."),
                "Save it with LF line ends. proctor never rewrites a file.".to_owned(),
            ),
            ("no_interpreter", interpreter) => (
                format!("`{program}` needs the interpreter {interpreter}, which is not in the sandbox."),
                "Install it on the host or in the image, or correct the script's first line.".to_owned(),
            ),
            ("no_pipefail", _) => (
                "The command has a pipeline, and no shell in the sandbox has `pipefail`, so a failure could be hidden."
                    .to_owned(),
                "Use an environment with bash, or write the command without a pipe.".to_owned(),
            ),
            (_, detail) => {
                let noise = String::from_utf8_lossy(&self.noise);
                let cause = [detail, noise.trim(), "it gave no reason"].into_iter().find(|cause| !cause.is_empty());
                return Blocker::new(
                    BlockerCode::SandboxUnavailable,
                    format!("The sandbox stopped before it could start the check: {}.", cause.unwrap_or_default()),
                    "Check that the environment has a working /bin/sh and that the limits leave room for it, then run the check again.",
                );
            }
        };
        Blocker::new(BlockerCode::CommandNotStarted, message, remedy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_taken_out_wherever_the_stream_is_split() {
        let stream =
            b"noise\x1eproctor:unenforced cpus\n\x1eproctor:started\nout\x1e\x1epro\nmore\x1eproctor:ended 3\n";
        for size in 1..stream.len() {
            let mut messages = Messages::with_ending();
            let mut stderr = Vec::new();
            stream
                .chunks(size)
                .for_each(|chunk| messages.push(chunk, &mut |text| stderr.extend_from_slice(text)));
            assert_eq!(stderr, b"out\x1e\x1epro\nmore");
            assert_eq!(
                (messages.said("unenforced").next(), messages.ending()),
                (Some("cpus"), Some("3"))
            );
        }
    }

    #[test]
    fn a_check_cannot_take_back_its_start() {
        let mut messages = Messages::with_ending();
        messages.push(
            b"\x1eproctor:started\n\x1eproctor:refused no_program\n",
            &mut |_| {},
        );
        assert!(messages.started && messages.said("refused").next().is_none());
    }
}
