//! Times proctor's whole process against its peers, in the same run. `benches/run` prepares the machine.
//!
//! Each round edits one file and then runs proctor and the peer once each, so that drift hits both alike.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

const IMAGE: &str = "proctor/test";
const LINUX: &str = "/usr/src/linux-source-6.1.tar.xz";
const SUITE: &str = "more-itertools==10.2.0";
const WARM_UP_ROUNDS: usize = 2;

/// Runs a case in its own folder, prints its rows, and returns whether every target was met.
type Case = fn(&Bench) -> bool;

const CASES: [(&str, Case); 5] =
    [("native", native), ("docker", docker), ("linux", linux), ("output", output), ("suite", suite)];

fn main() -> ExitCode {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("| Case | proctor | Peer | Result | Target | Met |\n|---|---|---|---|---|---|");
    let cases = CASES.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name));
    let missed = cases.filter(|(_, case)| !case(&Bench::new())).count();
    ExitCode::from(u8::from(missed > 0))
}

fn native(bench: &Bench) -> bool {
    let edited = bench.small_repository();
    let bubblewrap =
        ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "sh", "-c", "true"];
    bench.compare("1,000 files, native", &edited, &["true"], &bubblewrap, 200, 4.0)
}

fn docker(bench: &Bench) -> bool {
    let edited = bench.small_repository();
    let cli = ["docker", "run", "--rm", "--network", "none", "--read-only", IMAGE, "sh", "-c", "true"];
    let met = bench.compare("1,000 files, Docker", &edited, &["true", "--image", IMAGE], &cli, 30, 1.25);
    bench.sh(r#"docker volume ls --quiet --filter "label=proctor.store=$PROCTOR_HOME" | xargs -r docker volume rm"#);
    met
}

fn linux(bench: &Bench) -> bool {
    // Debian's copy ignores the whole top level.
    bench.sh(&format!("tar -xf {LINUX} --strip-components=1 && sed -i '/^\\/\\*$/d' .gitignore"));
    bench.commit();
    let edited = bench.tree.join("kernel/fork.c");
    let git = ["sh", "-c", "git add -A && git write-tree"];
    let first = bench.peak_megabytes(&["true"]);
    bench.sh("sync");
    let is_fast = bench.compare("Linux 6.1, native", &edited, &["true"], &git, 20, 1.5);
    append_line(&edited, 0);
    let later = bench.peak_megabytes(&["true"]);
    is_fast
        & memory_row("Linux 6.1, memory", later, 150.0)
        & memory_row("Linux 6.1, memory of the first run", first, 150.0)
}

fn output(bench: &Bench) -> bool {
    bench.sh("touch file");
    let flood = "yes 'test result: ok. 1 passed; 0 failed' | head -c 1000000000; true";
    let native = memory_row("1 GB of output, native", bench.peak_megabytes(&[flood]), 64.0);
    native & memory_row("1 GB of output, Docker", bench.peak_megabytes(&[flood, "--image", IMAGE]), 64.0)
}

/// A real suite that takes several seconds, with its virtual environment in the tree.
fn suite(bench: &Bench) -> bool {
    bench.sh(&format!(
        "python3 -m venv .venv && .venv/bin/pip install -q pytest && .venv/bin/pip download -q --no-deps --no-binary more-itertools -d .. {SUITE}
        tar -xf ../more*.tar.gz --strip-components=1 && printf '.venv\\n__pycache__\\n' > .gitignore"
    ));
    bench.commit();
    let pytest = ".venv/bin/python -m pytest -q";
    bench.compare(
        "more-itertools' suite, native",
        &bench.tree.join("README.rst"),
        &[pytest],
        &["sh", "-c", pytest],
        7,
        1.1,
    )
}

struct Bench {
    tree: PathBuf,
    folder: tempfile::TempDir,
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("proctor-bench-").tempdir_in("/var/tmp").unwrap();
        let tree = folder.path().join("tree");
        fs::create_dir(&tree).unwrap();
        Self { tree, folder }
    }

    /// Returns the milliseconds from start to exit.
    fn time(&self, argv: &[&str]) -> f64 {
        let mut command = Command::new(argv[0]);
        command.args(&argv[1..]).current_dir(&self.tree).env("PROCTOR_HOME", self.folder.path().join("store"));
        // cargo's own search path would slow every program's start.
        command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null());
        let started = Instant::now();
        let output = command.output().unwrap();
        let elapsed = started.elapsed();
        let said = [output.stdout, output.stderr].concat();
        assert!(output.status.success(), "{argv:?} failed:\n{}", String::from_utf8_lossy(&said));
        elapsed.as_secs_f64() * 1000.0
    }

    fn sh(&self, script: &str) {
        self.time(&["sh", "-ec", script]);
    }

    fn commit(&self) {
        self.sh("git init -q && git config gc.auto 0 && git add -A && git -c user.name=Bench -c user.email=bench@example.invalid commit -qm all && sync");
    }

    /// Ten files at the top, and 990 of 4 KB in 45 folders two deep. Returns the file to edit.
    fn small_repository(&self) -> PathBuf {
        for number in 0..1000 {
            let folder = if number < 10 {
                self.tree.clone()
            } else {
                self.tree.join(format!("part{}/module{}", number % 5, number % 9))
            };
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(format!("file{number}.rs")), format!("// Line of file {number:03}\n").repeat(200))
                .unwrap();
        }
        self.commit();
        self.tree.join("part0/module1/file10.rs")
    }

    fn compare(&self, case: &str, edited: &Path, check: &[&str], peer: &[&str], rounds: usize, target: f64) -> bool {
        let proctor = [&[env!("CARGO_BIN_EXE_proctor"), "run", "--again"], check].concat();
        let (mut ours, mut theirs): (Vec<_>, Vec<_>) = (0..WARM_UP_ROUNDS + rounds)
            .map(|round| {
                append_line(edited, round);
                (self.time(&proctor), self.time(peer))
            })
            .collect::<Vec<_>>()
            .into_iter()
            .skip(WARM_UP_ROUNDS)
            .unzip();
        let (ours, theirs) = (median(&mut ours), median(&mut theirs));
        let ratio = ours / theirs;
        println!(
            "| {case} | {ours:.1} ms | {theirs:.1} ms | {ratio:.2} times | {target} | {} |",
            yes_or_no(ratio <= target)
        );
        ratio <= target
    }

    /// The largest resident size of the runner, or of any process that it waited for.
    fn peak_megabytes(&self, arguments: &[&str]) -> f64 {
        let report = self.folder.path().join("peak");
        let measure = [
            "/usr/bin/time",
            "-f",
            "%M",
            "-o",
            report.to_str().unwrap(),
            env!("CARGO_BIN_EXE_proctor"),
            "run",
            "--again",
        ];
        self.time(&[&measure, arguments].concat());
        fs::read_to_string(&report).unwrap().trim().parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}

fn append_line(file: &Path, round: usize) {
    fs::write(file, fs::read_to_string(file).unwrap() + &format!("// Edit {round}\n")).unwrap();
}

fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn memory_row(case: &str, megabytes: f64, target: f64) -> bool {
    println!("| {case} | | | {megabytes:.0} MB | {target} MB | {} |", yes_or_no(megabytes <= target));
    megabytes <= target
}

fn yes_or_no(met: bool) -> &'static str {
    if met { "yes" } else { "NO" }
}
