//! Turns what a backend saw into a check's result, with its findings.

use super::signs;
use crate::ecosystem;
use crate::model::{
    Change, Check, CheckResult, Ending, Exit, Finding, FindingCode, Layer, Observation, Outcome,
    PathPatterns, RepoPath, Request, WorkspaceMode, Write, text,
};

const MISSING_GIT_SIGNS: [&str; 2] = [" git: not found", " git: command not found"];
const FULL_DISK_SIGNS: [&str; 3] = ["no space left on device", "enospc", "disk quota exceeded"];
const CROSS_DEVICE_SIGNS: [&str; 4] = ["cross-device", "cross device", "crossesdevices", "exdev"];
/// How shells show a stray carriage return.
const CRLF_SIGNS: [&str; 5] = ["$'\\r'", "^M", "\r: ", "\\r’", "\\r'"];

const REMADE: &str = " Changed files are dated later than the rest, so make may have found a captured file stale. \
    Make it again in your tree. If that gives the same bytes, use `--workspace overlay`.";

pub struct Clues<'a> {
    pub request: &'a Request,
    pub number: usize,
    pub check: &'a Check,
    /// The end of the output.
    pub tail: &'a str,
    /// Captured paths that may be changed.
    pub exempt: &'a PathPatterns,
    pub max_writes: usize,
    pub layers: &'a [Layer],
    /// Why some of the declared outputs were not kept.
    pub artifacts_omitted: Option<String>,
    /// Whether the snapshot holds a script with CRLF line ends at a path.
    pub is_crlf_script: &'a dyn Fn(&RepoPath) -> bool,
}

/// The findings about one check, in the order in which they are made.
struct Findings {
    check: usize,
    list: Vec<Finding>,
}

impl Findings {
    fn add(&mut self, code: FindingCode, message: impl Into<String>) {
        self.list.push(Finding::new(code, self.check, message));
    }
}

/// `claimed` is the result as it was recorded before the start.
pub fn judge(claimed: CheckResult, observation: Observation, clues: &Clues) -> CheckResult {
    let mut result = CheckResult {
        outcome: observation.outcome(clues.check),
        runner: None,
        duration_ms: observation
            .duration
            .map(|duration| crate::model::Span::of(duration).0),
        peak_memory_bytes: observation.peak_memory,
        enforced: observation.enforced,
        ..claimed
    };
    match observation.ending {
        Ending::NotStarted(blocker) => {
            return CheckResult {
                blocker: Some(blocker),
                ..CheckResult::new(Outcome::Blocked)
            };
        }
        Ending::Lost(reason) => result.reason = Some(reason),
        Ending::Exited(Exit::Code(code)) => result.exit_code = Some(code),
        Ending::Exited(Exit::Signal(signal)) => result.signal = Some(signal),
        Ending::TimedOut | Ending::Cancelled => {}
    }

    let mut findings = Findings {
        check: clues.number,
        list: Vec::new(),
    };
    match observation.writes {
        Ok(mut writes) => {
            // The made-up repository is filled in place, which is no write of the check's.
            writes.retain(|(path, _)| {
                !clues.request.snapshot.has_repository() || path.as_bytes() != b".git"
            });
            add_modified_source(&mut findings, &writes, clues);
            (result.writes, result.writes_omitted) = listed(writes, clues);
        }
        Err(_) if result.outcome == Outcome::Unknown => {}
        Err(cause) => findings.add(
            FindingCode::WritesUnknown,
            format!("The check's writes could not be listed: {cause}."),
        ),
    }
    if let Some(reason) = &clues.artifacts_omitted {
        findings.add(FindingCode::ArtifactsOmitted, reason);
    }
    if result
        .enforced
        .as_ref()
        .is_some_and(|enforced| !enforced.no_network)
    {
        findings.add(
            FindingCode::NetworkUnenforced,
            "The cluster does not enforce NetworkPolicy, so the check had a network.",
        );
    }
    if observation.out_of_memory {
        let limit = result
            .enforced
            .as_ref()
            .and_then(|enforced| enforced.memory);
        let limit = limit.map(|limit| format!(" The limit is {limit}; --memory sets it."));
        findings.add(
            FindingCode::OutOfMemory,
            format!(
                "A process was killed for lack of memory.{}",
                limit.unwrap_or_default()
            ),
        );
    }
    if observation.out_of_disk {
        let message = "The check was killed, because the store's disk was nearly full. Make room there, or write less.";
        findings.add(FindingCode::OutOfDisk, message);
    }
    if clues.check.expected_exit == 0 && clues.check.command.cannot_fail() {
        findings.add(
            FindingCode::CannotFail,
            "The command ends with status 0 whatever the code does.",
        );
    }
    if result.outcome == Outcome::Succeeded && result.earlier_attempts.unsuccessful > 0 {
        let earlier = text::count(result.earlier_attempts.unsuccessful, "earlier attempt");
        findings.add(
            FindingCode::EarlierAttemptFailed,
            format!("{earlier} of this command on this snapshot did not succeed."),
        );
    }
    if result.outcome == Outcome::Succeeded
        && MISSING_GIT_SIGNS
            .iter()
            .any(|sign| clues.tail.contains(sign))
    {
        let message = "The check called git, which the sandbox lacks, so it may have looked at nothing. Install git there.";
        findings.add(FindingCode::CommandNotFound, message);
    }
    if result.outcome == Outcome::Failed && !observation.out_of_disk {
        add_likely_causes(&mut findings, result.exit_code, clues);
    }
    result.findings = findings.list;
    result
}

fn add_modified_source(findings: &mut Findings, writes: &[(RepoPath, Change)], clues: &Clues) {
    let modified = writes
        .iter()
        .filter(|(path, change)| *change != Change::Added && !clues.exempt.covers(path));
    let paths = text::some_of(modified.map(|(path, _)| path));
    if !paths.is_empty() {
        let message = format!(
            "The check changed captured files, so what it tested may not be the snapshot: {paths}."
        );
        findings.add(FindingCode::SourceModified, message);
    }
}

/// A flood of new files must not push a changed one off the list.
fn listed(mut writes: Vec<(RepoPath, Change)>, clues: &Clues) -> (Vec<Write>, usize) {
    let omitted = writes.len().saturating_sub(clues.max_writes);
    writes.sort_by_key(|(_, change)| *change == Change::Added);
    writes.truncate(clues.max_writes);
    writes.sort();
    let write = |(path, change): (RepoPath, Change)| {
        // A new folder that had to be made to reach an output stands for it.
        let covers = |output: &RepoPath| {
            path.is_within(output) || change == Change::Added && output.is_within(&path)
        };
        let declared = clues.check.outputs.iter().any(covers);
        let is_provided = clues.layers.iter().any(|layer| layer.paths.contains(&path));
        Write {
            path,
            change: if is_provided {
                Change::Modified
            } else {
                change
            },
            declared,
        }
    };
    (writes.into_iter().map(write).collect(), omitted)
}

fn add_likely_causes(findings: &mut Findings, exit_code: Option<i32>, clues: &Clues) {
    if exit_code == Some(127) {
        let mut message =
            "Status 127 usually means that a shell did not find a program.".to_owned();
        if clues
            .check
            .command
            .to_string()
            .contains(|c: char| c.is_whitespace() && !c.is_ascii())
        {
            message += " The command holds a space that is not an ordinary one, so type it again.";
        }
        findings.add(FindingCode::CommandNotFound, message);
    }
    let words = clues.check.command.words();
    let script = words
        .iter()
        .filter_map(|word| clues.check.cwd.resolve(word.as_bytes()))
        .take(16)
        .find(|path| (clues.is_crlf_script)(path));
    if script.is_some() || CRLF_SIGNS.iter().any(|sign| clues.tail.contains(sign)) {
        let script = script.map_or_else(|| "A script probably".to_owned(), |path| path.to_string());
        findings.add(
            FindingCode::CrlfLineEnds,
            format!("{script} has CRLF line ends, which shells cannot read. Save it with LF."),
        );
    }
    let tail = clues.tail.to_lowercase();
    let shows = |signs: &[&str]| signs.iter().any(|sign| tail.contains(sign));
    if clues.request.environment.workspace == WorkspaceMode::ReadOnly
        && shows(&signs::REFUSED_WRITE)
    {
        let message = "The output suggests a refused write. Declare the folder with `--output PATH`, or allow any write with `--workspace overlay`.";
        let is_remade = !clues.request.snapshot.edits.is_empty()
            && tail.contains("***")
            && tail.contains("make");
        let remade = if is_remade { REMADE } else { "" };
        findings.add(FindingCode::WriteRefused, format!("{message}{remade}"));
    }
    if shows(&CROSS_DEVICE_SIGNS) {
        findings.add(
            FindingCode::CrossDevice,
            cross_device(clues.request.environment.workspace),
        );
    }
    if shows(&signs::NO_NETWORK) {
        let message = "The output suggests a try at the network, which a check never has. Fetch what it needs in a [setup] step.";
        findings.add(FindingCode::NetworkAttempted, message);
    }
    if shows(&FULL_DISK_SIGNS) {
        let message = "The output suggests a full disk, which may be no fault of the code. Make room, and run it --again.";
        findings.add(FindingCode::OutOfDisk, message);
    }
    if ecosystem::every(|known| known.dependencies.missing_signs).any(|sign| tail.contains(sign)) {
        let message = "The output suggests a missing dependency. Declare it in the project's manifest, or install it on the host.";
        findings.add(FindingCode::DependenciesMissing, message);
    }
    let ignored = &clues.request.snapshot.ignored;
    if !ignored.is_empty() {
        let message = format!(
            "These ignored files were not captured, and `--include` adds one: {}.",
            text::some_of(ignored)
        );
        findings.add(FindingCode::IgnoredFiles, message);
    }
    let empty = &clues.request.snapshot.empty_folders;
    if !empty.is_empty() {
        findings.add(FindingCode::EmptyFolders, format!(
            "These folders hold no file to capture, so they were left out: {}. Put a .gitkeep in one, or have the check make it.",
            text::some_of(empty)
        ));
    }
    let withheld = &clues.request.snapshot.withheld;
    if !withheld.is_empty() {
        findings.add(FindingCode::FilesWithheld, format!(
            "The check ran without {}, withheld as likely credentials. `credentials.allow_paths` in a policy lets a file in.",
            text::some_of(withheld)
        ));
    }
}

fn cross_device(workspace: WorkspaceMode) -> String {
    let captured = match workspace {
        WorkspaceMode::ReadOnly => {
            " A captured file can be linked only with `--workspace overlay`."
        }
        WorkspaceMode::Overlay => "",
    };
    format!(
        "The output suggests a link or a rename between mounts (EXDEV), which may be no fault of the code. The \
         workspace, /tmp and $HOME are separate mounts, and a captured or installed folder cannot be renamed. Copy \
         instead, as `mv` does, or make the temporary file beside its target.{captured}"
    )
}
