//! A server's policy as a floor, which a team's can only tighten.
//!
//! Each section is built field by field, with no `..`, so a new setting does not compile until it has a rule here.

use std::collections::BTreeMap;
use std::path::Path;

use super::settings::{
    Admission, Approval, Gate, Hosting, Judging, Limits, Protection, Retention, Settings, Setup, SetupNetwork,
    Variables, Workspace,
};
use super::{MAX_POLICY, Policy, toml_file};
use crate::model::{Cluster, Error, InputCode, Result, differences, matches_name};
use crate::{credentials, snapshot, text_file};

impl Policy {
    /// As `load`, but `None` for a file that states no setting, which is more likely cut off than meant.
    pub fn load_unless_empty(choice: &Path, folder: &Path) -> Result<Option<Self>> {
        let policy = Self::load(Some(choice), folder)?;
        let Some(file) = &policy.file else { return Ok(Some(policy)) };
        // The file may be rewritten meanwhile, so the settings come from the very bytes that were found to state some.
        let bytes = text_file::read_bounded(file, MAX_POLICY).map_err(|cause| {
            Error::invalid(InputCode::Policy, format!("The policy {file} cannot be read: {cause}."), "Restore it.")
        })?;
        let stated: BTreeMap<String, toml::Table> = toml_file::parse(&bytes, &file.to_string(), InputCode::Policy)?;
        if stated.values().all(toml::Table::is_empty) {
            return Ok(None);
        }
        Self::parse(&policy.name, policy.file.clone(), &bytes).map(Some)
    }

    /// This policy, with each setting at least as strict as the floor's.
    pub fn above(self, floor: &Self) -> Self {
        Self { settings: stricter(&floor.settings, &self.settings), ..self }
    }

    /// Where a run under this policy would fall below the floor. The other settings are applied afresh, or are
    /// compared with the admitted ones in any case.
    pub fn falls_below(&self, floor: &Self) -> Vec<String> {
        let others = ["hosting.", "retention.", "gate.", "credentials.", "judging.protected_paths"];
        let mut lines = differences(&self.settings, &stricter(&floor.settings, &self.settings));
        lines.retain(|line| !others.iter().any(|start| line.starts_with(start)));
        lines
    }
}

fn stricter(floor: &Settings, team: &Settings) -> Settings {
    Settings {
        admission: admission(&floor.admission, &team.admission),
        limits: limits(&floor.limits, &team.limits),
        snapshot: snapshot(&floor.snapshot, &team.snapshot),
        workspace: Workspace { exempt: paths_in_both(&floor.workspace.exempt, &team.workspace.exempt) },
        variables: Variables { pass: names_in_both(&floor.variables.pass, &team.variables.pass) },
        credentials: credentials(&floor.credentials, &team.credentials),
        setup: setup(&floor.setup, &team.setup),
        judging: judging(&floor.judging, &team.judging),
        gate: gate(&floor.gate, &team.gate),
        retention: retention(&floor.retention, &team.retention),
        hosting: hosting(&floor.hosting, &team.hosting),
        kubernetes: cluster(&floor.kubernetes, &team.kubernetes),
    }
}

fn admission(floor: &Admission, team: &Admission) -> Admission {
    Admission {
        approval: match floor.approval {
            Approval::Always => Approval::Always,
            Approval::Never => team.approval,
        },
        self_approval: floor.self_approval && team.self_approval,
        backends: in_both(&floor.backends, &team.backends),
        workspaces: in_both(&floor.workspaces, &team.workspaces),
        require_image: floor.require_image || team.require_image,
        images: names_in_both(&floor.images, &team.images),
        pull: floor.pull && team.pull,
        runtime: first_stated(&floor.runtime, &team.runtime),
    }
}

fn limits(floor: &Limits, team: &Limits) -> Limits {
    Limits {
        checks: floor.checks.min(team.checks),
        command: floor.command.min(team.command),
        timeout: floor.timeout.min(team.timeout),
        max_timeout: floor.max_timeout.min(team.max_timeout),
        output: floor.output.min(team.output),
        writes: floor.writes.min(team.writes),
        report: floor.report.min(team.report),
        artifacts: floor.artifacts.min(team.artifacts),
        config: floor.config.min(team.config),
        processes: lower(floor.processes, team.processes),
        memory: lower(floor.memory, team.memory),
        cpus: lower(floor.cpus, team.cpus),
        enforce: floor.enforce || team.enforce,
    }
}

fn snapshot(floor: &snapshot::Limits, team: &snapshot::Limits) -> snapshot::Limits {
    snapshot::Limits {
        files: floor.files.min(team.files),
        size: floor.size.min(team.size),
        file_size: floor.file_size.min(team.file_size),
        depth: floor.depth.min(team.depth),
    }
}

fn credentials(floor: &credentials::Rules, team: &credentials::Rules) -> credentials::Rules {
    credentials::Rules {
        protect: in_either(&floor.protect, &team.protect),
        values: in_either(&floor.values, &team.values),
        allow_variables: names_in_both(&floor.allow_variables, &team.allow_variables),
        allow_paths: paths_in_both(&floor.allow_paths, &team.allow_paths),
    }
}

fn setup(floor: &Setup, team: &Setup) -> Setup {
    let strictness = |network: &SetupNetwork| match network {
        SetupNetwork::Allow => 0,
        SetupNetwork::Approval => 1,
        SetupNetwork::Deny => 2,
    };
    Setup {
        network: std::cmp::max_by_key(floor.network, team.network, strictness),
        timeout: floor.timeout.min(team.timeout),
        warm_caches: floor.warm_caches && team.warm_caches,
        credentials: names_in_both(&floor.credentials, &team.credentials),
    }
}

fn judging(floor: &Judging, team: &Judging) -> Judging {
    let strictness = |protection: &Protection| match protection {
        Protection::Warn => 0,
        Protection::Lower => 1,
        Protection::Block => 2,
    };
    // A challenge takes back no test file, so calling more files tests is laxer too. They only become protected.
    let mut protected_paths = paths_in_either(&floor.protected_paths, &team.protected_paths);
    let floors_tests = lines(&floor.test_paths);
    let more_tests = lines(&team.test_paths).into_iter().filter(|line| !is_exception(line));
    protected_paths.extend(more_tests.filter(|line| !floors_tests.contains(line)));
    Judging {
        protected: std::cmp::max_by_key(floor.protected, team.protected, strictness),
        test_paths: floor.test_paths.clone(),
        protected_paths,
        attempts: floor.attempts.min(team.attempts),
        approve_criteria: floor.approve_criteria || team.approve_criteria,
        blind_review: floor.blind_review || team.blind_review,
        challenge_files: floor.challenge_files.max(team.challenge_files),
        challenge_time: floor.challenge_time.max(team.challenge_time),
    }
}

fn gate(floor: &Gate, team: &Gate) -> Gate {
    // Whoever can move the trusted ref chooses the base.
    let teams_ref = team.trusted_ref.clone().filter(|name| floor.allow_base || name.starts_with("refs/remotes/"));
    Gate {
        trusted_ref: first_stated(&floor.trusted_ref, &teams_ref),
        allow_base: floor.allow_base && team.allow_base,
        allow_installed: floor.allow_installed && team.allow_installed,
        review: floor.review || team.review,
        sign_off: floor.sign_off || team.sign_off,
        challenge: floor.challenge || team.challenge,
    }
}

/// Evidence is kept for the longer time, within the smaller room.
fn retention(floor: &Retention, team: &Retention) -> Retention {
    Retention {
        unexecuted: floor.unexecuted.min(team.unexecuted),
        output: floor.output.max(team.output),
        snapshots: floor.snapshots.max(team.snapshots),
        gate_evidence: floor.gate_evidence.max(team.gate_evidence),
        size: lower(floor.size, team.size),
        automatic: floor.automatic || team.automatic,
    }
}

fn hosting(floor: &Hosting, team: &Hosting) -> Hosting {
    Hosting {
        queued: floor.queued.min(team.queued),
        running: lower(floor.running, team.running),
        calls_per_second: floor.calls_per_second.min(team.calls_per_second),
        upload: floor.upload.min(team.upload),
    }
}

fn cluster(floor: &Cluster, team: &Cluster) -> Cluster {
    Cluster {
        namespace: first_stated(&floor.namespace, &team.namespace),
        node_selector: team.node_selector.clone().into_iter().chain(floor.node_selector.clone()).collect(),
        // The floor's nodes may take no pod without them.
        tolerations: if team.tolerations.is_empty() {
            floor.tolerations.clone()
        } else {
            in_both(&floor.tolerations, &team.tolerations)
        },
        runtime_class: first_stated(&floor.runtime_class, &team.runtime_class),
        memory_request: floor.memory_request.min(team.memory_request),
        cpu_request: floor.cpu_request.min(team.cpu_request),
        disk: floor.disk.min(team.disk),
        schedule_timeout: floor.schedule_timeout.min(team.schedule_timeout),
        node_timeout: floor.node_timeout.min(team.node_timeout),
        canary_image: first_stated(&floor.canary_image, &team.canary_image),
        allow_unenforced_network: floor.allow_unenforced_network && team.allow_unenforced_network,
    }
}

/// `None` is no limit.
fn lower<T: Ord>(floor: Option<T>, team: Option<T>) -> Option<T> {
    floor.into_iter().chain(team).min()
}

/// For a choice of which no value is stricter than another.
fn first_stated<T: Clone>(floor: &Option<T>, team: &Option<T>) -> Option<T> {
    floor.as_ref().or(team.as_ref()).cloned()
}

fn in_both<T: Clone + PartialEq>(floor: &[T], team: &[T]) -> Vec<T> {
    team.iter().filter(|item| floor.contains(item)).cloned().collect()
}

fn in_either<T: Clone + PartialEq>(floor: &[T], team: &[T]) -> Vec<T> {
    team.iter().chain(floor.iter().filter(|item| !team.contains(item))).cloned().collect()
}

/// The patterns of either list that are surely within one of the other's.
fn names_in_both(floor: &[String], team: &[String]) -> Vec<String> {
    let within = |list: &[String], pattern: &String| list.iter().any(|wide| is_within(pattern, wide));
    let teams: Vec<_> = team.iter().filter(|pattern| within(floor, pattern)).cloned().collect();
    let floors = floor.iter().filter(|pattern| within(team, pattern) && !within(&teams, pattern));
    teams.iter().chain(floors).cloned().collect()
}

/// Whether every name that `narrow` matches is sure to match `wide`.
fn is_within(narrow: &str, wide: &str) -> bool {
    let is_a_name = !narrow.contains(['*', '?', '[', '\\']);
    // Here only a star of `wide` can match a wildcard of `narrow`. A `**/` may stand for nothing, slash and all.
    let has_plain_wildcards =
        !narrow.contains(['[', '\\']) && !narrow.contains("**/") && !wide.contains(['?', '[', '\\']);
    narrow == wide
        || ["*", "**"].contains(&wide)
        || (is_a_name || has_plain_wildcards) && matches_name(&[wide.to_owned()], narrow)
}

fn lines(patterns: &[String]) -> Vec<String> {
    patterns.iter().flat_map(|pattern| pattern.lines()).map(str::to_owned).collect()
}

/// A byte order mark before the first line is passed over.
fn is_exception(line: &str) -> bool {
    line.trim_start_matches('\u{feff}').starts_with('!')
}

/// For lists as in .gitignore, where the last line that matches decides.
fn paths_in_both(floor: &[String], team: &[String]) -> Vec<String> {
    if floor == team {
        return team.to_vec();
    }
    let floor = lines(floor);
    let team = lines(team);
    let mut both = in_both(&floor, &team);
    both.retain(|line| !is_exception(line));
    if !both.is_empty() {
        both.extend(in_either(&floor, &team).into_iter().filter(|line| is_exception(line)));
    }
    both
}

fn paths_in_either(floor: &[String], team: &[String]) -> Vec<String> {
    if floor == team || floor.is_empty() {
        return team.to_vec();
    } else if team.is_empty() {
        return floor.to_vec();
    }
    let floor = lines(floor);
    let team = lines(team);
    let exceptions = in_both(&floor, &team).into_iter().filter(|line| is_exception(line));
    exceptions.chain(in_either(&floor, &team).into_iter().filter(|line| !is_exception(line))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{PathPatterns, RepoPath};

    /// Every setting that has an order, at a strict value and at a lax one.
    const ORDERED: &str = "
        admission.approval 'always' 'never' | admission.self_approval false true
        admission.backends ['docker'] ['native','docker'] | admission.workspaces ['read-only'] ['overlay','read-only']
        admission.require_image true false | admission.images ['acme/py-*'] ['acme/*'] | admission.pull false true
        limits.checks 1 99 | limits.command 1 99 | limits.timeout '1s' '9s' | limits.max_timeout '1s' '9s'
        limits.output 1 99 | limits.writes 1 99 | limits.report 1 99 | limits.artifacts 1 99 | limits.config 1 99
        limits.processes 1 99 | limits.memory '1GiB' '9GiB' | limits.cpus 1 9 | limits.enforce true false
        snapshot.files 1 99 | snapshot.size 1 99 | snapshot.file_size 1 99 | snapshot.depth 1 99
        workspace.exempt ['a'] ['a','b'] | variables.pass ['LC_ALL'] ['LC_*']
        credentials.protect ['A'] [] | credentials.values ['a'] [] | credentials.allow_variables [] ['*']
        credentials.allow_paths [] ['*'] | setup.network 'deny' 'allow' | setup.timeout '1s' '9s'
        setup.warm_caches false true | setup.credentials ['NPM_TOKEN'] ['*'] | judging.protected 'block' 'warn'
        judging.protected_paths ['a'] [] | judging.attempts 1 99 | judging.approve_criteria true false
        judging.blind_review true false | judging.challenge_files 99 1 | judging.challenge_time '9s' '1s'
        gate.allow_base false true | gate.allow_installed false true | gate.review true false
        gate.sign_off true false | gate.challenge true false | retention.unexecuted '1s' '9s'
        retention.output '9s' '1s' | retention.snapshots '9s' '1s' | retention.gate_evidence '9s' '1s'
        retention.size 1 99 | retention.automatic true false | hosting.queued 1 99 | hosting.running 1 99
        hosting.calls_per_second 1 99 | hosting.upload 1 99 | kubernetes.node_selector {a='b'} {}
        kubernetes.tolerations [{key='a'}] [{key='a'},{key='b'}] | kubernetes.memory_request 1 99
        kubernetes.cpu_request 1 9 | kubernetes.disk 1 99 | kubernetes.schedule_timeout '1s' '9s'
        kubernetes.node_timeout '1s' '9s' | kubernetes.allow_unenforced_network false true";
    const UNORDERED: [&str; 5] = [
        "admission.runtime",
        "gate.trusted_ref",
        "kubernetes.namespace",
        "kubernetes.runtime_class",
        "kubernetes.canary_image",
    ];

    fn policy(text: &str) -> Policy {
        Policy::parse("p", None, text.as_bytes()).unwrap()
    }

    fn held(floor: &str, team: &str) -> Settings {
        policy(team).above(&policy(floor)).settings
    }

    #[test]
    fn the_stricter_side_holds_for_every_setting() {
        let mut tried = Vec::from(UNORDERED);
        for row in ORDERED.trim().split(['|', '\n']) {
            let [key, strict, lax] = row.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{row}") };
            let [strict, lax] = [strict, lax].map(|value| format!("{key} = {value}"));
            assert_eq!(json!(held(&strict, &lax)), json!(policy(&strict).settings), "loosening {key}");
            assert_eq!(json!(held(&lax, &strict)), json!(policy(&strict).settings), "tightening {key}");
            assert_eq!(policy(&lax).above(&policy(&strict)).falls_below(&policy(&strict)), [""; 0]);
            tried.push(key);
        }
        for key in UNORDERED {
            let floor = format!("{key} = 'a'");
            assert_eq!(json!(held(&floor, &format!("{key} = 'b'"))), json!(policy(&floor).settings), "{key}");
            assert_eq!(json!(held("", &floor)), json!(policy(&floor).settings), "{key}");
        }
        tried.push("judging.test_paths");
        for (section, keys) in json!(Settings::default()).as_object().unwrap() {
            for key in keys.as_object().unwrap().keys() {
                assert!(tried.contains(&format!("{section}.{key}").as_str()), "{section}.{key} is not tried");
            }
        }
    }

    #[test]
    fn a_teams_test_paths_only_protect_and_its_ref_must_be_a_remotes() {
        let judging = held("judging.test_paths = ['qa/']", "judging.test_paths = ['src/', '!tests/']").judging;
        assert_eq!(json!([judging.test_paths, judging.protected_paths]), json!([["qa/"], ["src/"]]));
        let trusted = |name| held("gate.allow_base = false", &format!("gate.trusted_ref = '{name}'")).gate.trusted_ref;
        assert_eq!(trusted("HEAD"), None);
        assert_eq!(trusted("refs/remotes/origin/next").as_deref(), Some("refs/remotes/origin/next"));
    }

    fn words(random: &mut fastrand::Rng, pieces: &[&str]) -> Vec<String> {
        let mut word = |_| (0..random.usize(1..4)).map(|_| *random.choice(pieces).unwrap()).collect();
        (0..3).map(&mut word).collect()
    }

    #[test]
    fn joined_patterns_allow_no_more_and_protect_no_less_than_either_list() {
        let mut random = fastrand::Rng::with_seed(11);
        let pieces = ["a", "b", "/", "*", "**/", "?", "[ab]", "!", "!a", "\n"];
        for _ in 0..3000 {
            let floor = words(&mut random, &pieces);
            let mut team = [&floor[..random.usize(..=3)], &words(&mut random, &pieces)].concat();
            random.shuffle(&mut team);
            let names = names_in_both(&floor, &team);
            let lists = [&floor, &team, &paths_in_both(&floor, &team), &paths_in_either(&floor, &team)];
            let lists = lists.map(|list| PathPatterns::from_lines(list));
            for name in ["a", "b", "ab", "a/b", "b/a", "a/a/b", "ab/a"] {
                let case = format!("{name} under {floor:?} and {team:?}");
                assert!(
                    !matches_name(&names, name) || matches_name(&floor, name) && matches_name(&team, name),
                    "{case}"
                );
                let path: RepoPath = name.parse().unwrap();
                let [by_floor, by_team, by_both, by_either] = lists.each_ref().map(|list| list.covers(&path));
                assert!(!by_both || by_floor && by_team, "{case}");
                assert!(by_either || !by_floor && !by_team, "{case}");
            }
        }
    }
}
