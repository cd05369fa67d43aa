//! A request's result, for people.

use super::console::{Style, Tone, field};
use crate::formats;
use crate::model::plain::{plain_line, plain_text, shortened};
use crate::model::{
    Applicability, Blocker, Change, Effect, Finding, Outcome, Size, Snapshot, Span, State, text,
};
use crate::service::judging::{CriterionStatus, FindingStatus};
use crate::service::{CheckReport, OutputState, Report};

const TAIL_LINES: usize = 20;
const INDENT: &str = "    ";

pub fn of_report(report: &Report, style: Style) -> String {
    let mut lines = Vec::new();
    if report.id.is_some() {
        for check in &report.checks {
            check_lines(report, check, style, &mut lines);
        }
        lines.extend(
            report
                .findings
                .iter()
                .filter(|finding| finding.check.is_none())
                .map(|finding| finding_line(finding, style)),
        );
        lines.push(String::new());
        let account = account_lines(report, style);
        lines.extend(
            account
                .iter()
                .cloned()
                .chain((!account.is_empty()).then(String::new)),
        );
    }
    if let Some(blocker) = &report.blocker {
        lines.push(format!(
            "{} {}",
            style.paint("blocked  ", Tone::Warning),
            blocker.code
        ));
        lines.extend(blocker_lines(blocker).map(|line| format!("  {line}")));
        lines.extend(report.id.map(|_| String::new()));
    }
    if report.id.is_some() {
        closing_lines(report, style, &mut lines);
    }
    lines.join("\n") + "\n"
}

/// It started, and its output may say what happened.
fn went_wrong(check: &CheckReport) -> bool {
    matches!(
        check.outcome,
        Outcome::Failed | Outcome::TimedOut | Outcome::Unknown
    )
}

fn blocker_lines(blocker: &Blocker) -> [String; 2] {
    [
        plain_line(&blocker.message),
        format!("Remedy: {}", plain_line(&blocker.remedy)),
    ]
}

fn check_lines(report: &Report, check: &CheckReport, style: Style, lines: &mut Vec<String>) {
    let name = check
        .name
        .as_ref()
        .map(|name| format!("{name}: "))
        .unwrap_or_default();
    let command = shortened(&plain_line(format!("{name}{}", check.command)), 200);
    let outcome = style.paint(format!("{:9}", check.outcome), Tone::of(check.outcome));
    let details = details(check);
    let details = if details.is_empty() {
        details
    } else {
        style.paint(format!("  ({details})"), Tone::Faint)
    };
    lines.push(format!("{outcome} {}  {command}{details}", check.index));

    let mut notes = Vec::new();
    // A failed setup step lends its output to every check, and once is enough.
    if went_wrong(check) || check.outcome == Outcome::Blocked && check.index == 1 {
        let tail = plain_text(check.output.tail.trim_end());
        let tail: Vec<_> = tail.lines().collect();
        for line in &tail[tail.len().saturating_sub(TAIL_LINES)..] {
            // The end of a long line is where the error is.
            let cut = line.ceil_char_boundary(line.len().saturating_sub(400));
            notes.push(format!(
                "{} {}{}",
                style.paint("│", Tone::Faint),
                if cut > 0 { "…" } else { "" },
                &line[cut..]
            ));
        }
    }
    notes.extend(check.reason.iter().map(plain_line));
    notes.extend(
        (check.output.state == OutputState::Pruned)
            .then(|| "Its output is no longer available: it was pruned.".to_owned()),
    );
    if let Some(blocker) = check
        .blocker
        .as_ref()
        .filter(|blocker| Some(*blocker) != report.blocker.as_ref())
    {
        let [message, remedy] = blocker_lines(blocker);
        notes.extend([
            format!("{}: {message}", style.paint(blocker.code, Tone::Warning)),
            remedy,
        ]);
    }
    for (change, verb) in [
        (Change::Added, "wrote"),
        (Change::Modified, "modified"),
        (Change::Deleted, "deleted"),
    ] {
        let paths = text::some_of(
            check
                .writes
                .iter()
                .filter(|write| write.change == change)
                .map(|write| plain_line(&write.path)),
        );
        notes.extend(
            (!paths.is_empty()).then(|| style.paint(format!("{verb} {paths}"), Tone::Faint)),
        );
    }
    let artifacts = text::count(check.artifacts.len(), "artifact");
    notes.extend((!check.artifacts.is_empty()).then(|| {
        style.paint(
            format!("kept {artifacts}, for `proctor artifacts`"),
            Tone::Faint,
        )
    }));
    notes.extend(check.tests.iter().map(|tests| {
        match text::some_of(tests.failures.iter().map(|failure| &failure.name)) {
            names if names.is_empty() => format!("tests: {tests}"),
            names => format!("tests: {tests} ({})", plain_line(names)),
        }
    }));
    notes.extend(
        check
            .base
            .iter()
            .map(|base| format!("on the base: {}", plain_line(base))),
    );
    notes.extend(
        report
            .findings
            .iter()
            .filter(|finding| finding.check == Some(check.index))
            .map(|finding| finding_line(finding, style)),
    );
    lines.extend(notes.into_iter().map(|note| format!("{INDENT}{note}")));
}

/// The criteria, the reviewers' findings and the remarks, for the summary of a result.
fn account_lines(report: &Report, style: Style) -> Vec<String> {
    let account = &report.account;
    let mut lines = Vec::new();
    let line = |text: &str| shortened(&plain_line(text), 300);
    for row in &account.criteria {
        let tone = match row.status {
            CriterionStatus::Verified => Tone::Good,
            CriterionStatus::Unverified => Tone::Warning,
            CriterionStatus::Failed | CriterionStatus::Invalid => Tone::Bad,
        };
        lines.push(format!(
            "{} {}: {}",
            style.paint(format!("{:10}", row.status), tone),
            line(&row.id),
            line(&row.text)
        ));
        lines.extend(
            row.evidence
                .iter()
                .map(|evidence| format!("    {}", style.paint(line(evidence), Tone::Faint))),
        );
    }
    for matched in &account.review_findings {
        let tone = if matched.status == FindingStatus::Resolved {
            Tone::Good
        } else {
            Tone::Warning
        };
        let confirmed = match text::some_of(&matched.confirmed_by) {
            names if names.is_empty() => "this run does not confirm it".to_owned(),
            names => format!("confirmed by {}", line(&names)),
        };
        lines.push(format!(
            "{} {}'s finding: {} ({confirmed})",
            style.paint(format!("{:10}", matched.status), tone),
            line(&matched.reviewer),
            line(&matched.finding.summary)
        ));
    }
    if !account.review_findings.is_empty() && !account.new_failures.is_empty() {
        lines.push(format!(
            "No finding mentions {}.",
            line(&text::some_of(&account.new_failures))
        ));
    }
    lines.extend(
        account
            .remarks
            .iter()
            .map(|remark| line(&formats::remark(remark))),
    );
    lines
}

fn finding_line(finding: &Finding, style: Style) -> String {
    let effect = if finding.effect == Effect::Lowers {
        "lowers the verdict"
    } else {
        "warning"
    };
    format!(
        "{}: {}",
        style.paint(format!("{effect}, {}", finding.code), Tone::Warning),
        plain_line(&finding.message)
    )
}

fn details(check: &CheckReport) -> String {
    let details = [
        check
            .purpose
            .as_ref()
            .map(|purpose| shortened(&plain_line(purpose), 80)),
        (!check.cwd.is_root()).then(|| format!("in {}", plain_line(&check.cwd))),
        check
            .exit_code
            .filter(|&code| code != 0 || check.expected_exit != 0)
            .map(|code| format!("exit {code}")),
        (check.expected_exit != 0).then(|| format!("expected {}", check.expected_exit)),
        check.signal.map(|signal| format!("signal {signal}")),
        (check.outcome == Outcome::TimedOut).then(|| format!("limit {}", Span(check.timeout_ms))),
        check.duration_ms.map(formats::duration),
        check.peak_memory_bytes.map(|bytes| Size(bytes).to_string()),
        (check.attempt > 1).then(|| format!("attempt {}", check.attempt)),
    ];
    details.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// What a snapshot holds, and a line for each kind of path that it leaves out.
pub fn snapshot_notes(snapshot: &Snapshot, style: Style) -> (String, Vec<String>) {
    let commit = snapshot
        .commit
        .as_ref()
        .map(|commit| format!(", commit {commit:.12}"))
        .unwrap_or_default();
    let left_out = [
        ("withheld", &snapshot.withheld),
        ("left out", &snapshot.skipped),
    ]
    .into_iter()
    .filter(|(_, paths)| !paths.is_empty());
    let left_out =
        left_out.map(|(name, paths)| field(name, plain_line(text::some_of(paths)), style));
    (
        format!("{}{commit}", text::count(snapshot.files, "file")),
        left_out.collect(),
    )
}

fn closing_lines(report: &Report, style: Style, lines: &mut Vec<String>) {
    let name = if report.verdict.is_some() {
        "verdict"
    } else {
        "state"
    };
    let word = formats::verdict_or_state(report.verdict, report.state);
    let reused = if report.reused {
        "; reused from an identical request, and --again runs it anew"
    } else {
        ""
    };
    lines.push(field(
        name,
        format!(
            "{} ({}{reused})",
            style.paint(word, Tone::of_verdict(report.verdict)),
            formats::tally(report)
        ),
        style,
    ));

    for objection in &report.account.objections {
        lines.push(field(
            "objection",
            style.paint(plain_line(objection), Tone::Bad),
            style,
        ));
    }

    let id = format!(
        "{:.12}",
        report.id.map(|id| id.to_string()).unwrap_or_default()
    );
    lines.push(field("request", &id, style));
    if let Some(snapshot) = &report.snapshot {
        let (contents, left_out) = snapshot_notes(snapshot, style);
        let moved = match report.applicability {
            Applicability::Unchanged => "; the tree is unchanged".to_owned(),
            Applicability::Changed => format!(
                "; {}",
                style.paint("the tree has changed since", Tone::Warning)
            ),
            Applicability::NotChecked => String::new(),
        };
        lines.push(field(
            "snapshot",
            format!("{:.12} ({contents}{moved})", snapshot.id),
            style,
        ));
        lines.extend(left_out);
    }
    lines.extend(report.base.iter().map(|base| {
        let commit = base
            .commit
            .as_ref()
            .map(|commit| format!("commit {commit:.12}; "))
            .unwrap_or_default();
        field(
            "base",
            format!(
                "{:.12} ({commit}{} changed)",
                base.id,
                text::count(base.files_changed, "file")
            ),
            style,
        )
    }));
    lines.extend(report.account.task.iter().map(|task| {
        field(
            "task",
            format!(
                "{} (attempt {} of {})",
                plain_line(&task.name),
                task.attempt,
                task.budget
            ),
            style,
        )
    }));
    if let Some(environment) = &report.environment {
        let image = environment
            .image
            .as_ref()
            .map(|image| format!(" {}", plain_line(image)))
            .unwrap_or_default();
        let policy = plain_line(&report.policy.name);
        lines.push(field(
            "sandbox",
            format!(
                "{}{image}, {} workspace, policy {policy}",
                environment.backend, environment.workspace
            ),
            style,
        ));
    }
    let captured = report
        .environment
        .iter()
        .flat_map(|environment| &environment.layers);
    let layers = captured.chain(
        report
            .checks
            .iter()
            .map(|check| &check.layers)
            .find(|layers| !layers.is_empty())
            .into_iter()
            .flatten(),
    );
    let layers = text::some_of(layers.map(|layer| {
        format!(
            "{} ({})",
            text::some_of(&layer.paths),
            layer.kind.name().replace('_', " ")
        )
    }));
    lines.extend((!layers.is_empty()).then(|| field("layers", plain_line(layers), style)));
    lines.extend(
        report
            .receipt
            .map(|receipt| field("receipt", format!("{receipt:.12}"), style)),
    );

    let troubled = report.checks.iter().find(|check| went_wrong(check));
    let next = match (report.state, troubled) {
        (State::AwaitingApproval, _) => format!("request approve {id}"),
        (State::Pending, _) => format!("request run {id}"),
        (State::Running, _) => format!("logs {id} --follow"),
        (State::Settled, Some(check)) => format!("logs {id} --check {}", check.index),
        (State::Settled, None) if report.applicability == Applicability::Changed => {
            format!("diff {id} --live")
        }
        // A bundle inside the tree would change the tree.
        (State::Settled, None) => format!("receipt export {id} --out /tmp/receipt-{id}"),
    };
    lines.push(field("next", format!("proctor {next}"), style));
}
