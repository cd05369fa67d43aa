//! One case's folder, and the ways to measure in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

pub const IMAGE: &str = "proctor/test";
pub const PROCTOR: &str = env!("CARGO_BIN_EXE_proctor");
const WARM_UP_ROUNDS: usize = 2;

pub struct Bench {
    pub tree: PathBuf,
    pub folder: tempfile::TempDir,
}

impl Bench {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("proctor-bench-")
            .tempdir_in("/var/tmp")
            .unwrap();
        let tree = folder.path().join("tree");
        fs::create_dir(&tree).unwrap();
        Self { tree, folder }
    }

    /// Returns the milliseconds from start to exit.
    pub fn time(&self, argv: &[&str]) -> f64 {
        self.time_on(argv, "/dev/null")
    }

    /// The same, with a file on standard input.
    pub fn time_on(&self, argv: &[&str], input: &str) -> f64 {
        let input = fs::File::open(self.tree.join(input)).unwrap();
        let mut command = Command::new(argv[0]);
        command
            .args(&argv[1..])
            .current_dir(&self.tree)
            .env("PROCTOR_HOME", self.folder.path().join("store"));
        // cargo's own search path would slow every program's start.
        command.env_remove("LD_LIBRARY_PATH").stdin(input);
        // The host is to be as warm as it can.
        command.env_remove("PYTHONDONTWRITEBYTECODE");
        let started = Instant::now();
        let output = command.output().unwrap();
        let elapsed = started.elapsed();
        let said = [output.stdout, output.stderr].concat();
        assert!(
            output.status.success(),
            "{argv:?} failed:\n{}",
            String::from_utf8_lossy(&said)
        );
        elapsed.as_secs_f64() * 1000.0
    }

    pub fn sh(&self, script: &str) {
        self.time(&["sh", "-ec", script]);
    }

    pub fn commit(&self) {
        self.sh("git init -q && git config gc.auto 0 && git add -A && git -c user.name=Bench -c user.email=bench@example.invalid commit -qm all && sync");
    }

    /// Ten files at the top, and 990 of 4 KB in 45 folders two deep. Returns the file to edit.
    pub fn small_repository(&self) -> PathBuf {
        for number in 0..1000 {
            let folder = if number < 10 {
                self.tree.clone()
            } else {
                self.tree
                    .join(format!("part{}/module{}", number % 5, number % 9))
            };
            fs::create_dir_all(&folder).unwrap();
            fs::write(
                folder.join(format!("file{number}.rs")),
                format!("// Line of file {number:03}\n").repeat(200),
            )
            .unwrap();
        }
        self.commit();
        self.tree.join("part0/module1/file10.rs")
    }

    pub fn compare(
        &self,
        case: &str,
        edited: &Path,
        check: &[&str],
        peer: &[&str],
        rounds: usize,
        target: f64,
    ) -> bool {
        self.compare_programs(
            case,
            edited,
            &[&[PROCTOR, "run", "--again"], check].concat(),
            peer,
            rounds,
            target,
        )
    }

    pub fn compare_programs(
        &self,
        case: &str,
        edited: &Path,
        proctor: &[&str],
        peer: &[&str],
        rounds: usize,
        target: f64,
    ) -> bool {
        let (mut ours, mut theirs) = self.take_turns(edited, proctor, peer, rounds);
        ratio_row(case, median(&mut ours), median(&mut theirs), "ms", target)
    }

    /// The milliseconds of each round, for proctor and for its peer.
    pub fn take_turns(
        &self,
        edited: &Path,
        proctor: &[&str],
        peer: &[&str],
        rounds: usize,
    ) -> (Vec<f64>, Vec<f64>) {
        let mut times: Vec<_> = (0..WARM_UP_ROUNDS + rounds)
            .map(|round| {
                append_line(edited, round);
                (self.time(proctor), self.time(peer))
            })
            .collect();
        times.drain(WARM_UP_ROUNDS..).unzip()
    }

    /// The largest resident size of the runner, or of any process that it waited for.
    pub fn peak_megabytes(&self, arguments: &[&str]) -> f64 {
        self.cost(arguments).megabytes
    }

    /// Of one `proctor run --again`.
    pub fn cost(&self, arguments: &[&str]) -> Cost {
        self.cost_of(&[&[PROCTOR, "run", "--again"], arguments].concat())
    }

    pub fn cost_of(&self, argv: &[&str]) -> Cost {
        let report = self.folder.path().join("peak");
        let measure = ["/usr/bin/time", "-f", "%M", "-o", report.to_str().unwrap()];
        let milliseconds = self.time(&[&measure, argv].concat());
        let megabytes = fs::read_to_string(&report)
            .unwrap()
            .trim()
            .parse::<f64>()
            .unwrap()
            * 1024.0
            / 1e6;
        Cost {
            milliseconds,
            megabytes,
        }
    }
}

pub struct Cost {
    pub milliseconds: f64,
    pub megabytes: f64,
}

pub fn ratio_row(case: &str, ours: f64, theirs: f64, unit: &str, target: f64) -> bool {
    let ratio = ours / theirs;
    let digits = if target < 0.1 { 3 } else { 2 };
    let met = yes_or_no(ratio <= target);
    println!(
        "| {case} | {ours:.1} {unit} | {theirs:.1} {unit} | {ratio:.digits$} times | {target} | {met} |"
    );
    ratio <= target
}

pub fn append_line(file: &Path, round: usize) {
    fs::write(
        file,
        fs::read_to_string(file).unwrap() + &format!("// Edit {round}\n"),
    )
    .unwrap();
}

pub fn mean(times: &[f64]) -> f64 {
    times.iter().sum::<f64>() / times.len() as f64
}

pub fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

pub fn memory_row(case: &str, megabytes: f64, target: f64) -> bool {
    println!(
        "| {case} | | | {megabytes:.0} MB | {target} MB | {} |",
        yes_or_no(megabytes <= target)
    );
    megabytes <= target
}

pub fn yes_or_no(met: bool) -> &'static str {
    if met { "yes" } else { "NO" }
}
