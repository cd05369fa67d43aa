//! From a one-line edit to a signed verdict, against the same command on the warm host.
//!
//! `PROCTOR_CHECKOUTS` names a folder with a git checkout of each project, as OWNER+NAME. `PROCTOR_BEFORE` may name
//! an earlier build of proctor, which then takes one turn too.

use std::fs;
use std::path::Path;

use crate::bench::{Bench, PROCTOR, median, ratio_row, yes_or_no};

pub const CASES: &[crate::Case] = &[
    ("edits", edits),
    ("edits-docker", edits_on_docker),
    ("inputs", inputs),
    ("outputs", outputs),
];

const ROUNDS: usize = 7;

struct Project {
    repository: &'static str,
    /// `$checkout` is the folder that it was cloned from.
    install: &'static str,
    /// The recipe in `images` that has its toolchain.
    image: &'static str,
    flags: &'static [&'static str],
    command: &'static str,
    /// A file that little depends on, and one that nearly everything does.
    edited: [&'static str; 2],
    comment: &'static str,
}

const PROJECTS: [Project; 5] = [
    Project {
        repository: "servo/rust-url",
        image: "rust",
        flags: &[],
        install: "cargo fetch",
        command: "cargo test --workspace --lib",
        edited: ["data-url/src/mime.rs", "percent_encoding/src/lib.rs"],
        comment: "// Edit",
    },
    Project {
        repository: "dustin/go-humanize",
        image: "go",
        flags: &[],
        install: "",
        command: "go test -count=1 ./...",
        edited: ["english/words.go", "bytes.go"],
        comment: "// Edit",
    },
    Project {
        repository: "DaveGamble/cJSON",
        image: "c",
        flags: &[],
        install: "",
        command: "cmake -B build && cmake --build build --parallel 2 && ctest --test-dir build",
        edited: ["tests/parse_hex4.c", "cJSON.c"],
        comment: "/* Edit */",
    },
    Project {
        repository: "microsoft/node-jsonc-parser",
        image: "node",
        // The checkout has typescript and @types/node, and none of the linters.
        flags: &["--no-setup"],
        install: r#"cp -a "$checkout/node_modules" ."#,
        command: "node_modules/.bin/tsc -p src --incremental --rootDir src --skipLibCheck && node --test lib/esm/test/*.test.js",
        edited: ["src/test/edit.test.ts", "src/impl/scanner.ts"],
        comment: "// Edit",
    },
    Project {
        repository: "pytoolz/toolz",
        image: "python",
        // One of its tests needs the project installed.
        flags: &["--setup"],
        install: "python3 -m venv .venv && .venv/bin/pip install -q -e . pytest && echo .venv >> .git/info/exclude",
        command: "python3 -m pytest -q",
        edited: ["toolz/recipes.py", "toolz/itertoolz.py"],
        comment: "# Edit",
    },
];

fn append(bench: &Bench, file: &str, line: &str) {
    let file = bench.tree.join(file);
    fs::write(&file, fs::read_to_string(&file).unwrap() + line + "\n").unwrap();
}

fn edits(_: &Bench) -> bool {
    edit_each(false)
}

fn edits_on_docker(_: &Bench) -> bool {
    edit_each(true)
}

fn edit_each(is_on_docker: bool) -> bool {
    let Ok(checkouts) = std::env::var("PROCTOR_CHECKOUTS") else {
        println!("| Edits: skipped, since PROCTOR_CHECKOUTS is not set | | | | | |");
        return true;
    };
    let mut is_met = true;
    for project in &PROJECTS {
        let checkout = format!("{checkouts}/{}", project.repository.replace('/', "+"));
        if Path::new(&checkout).is_dir() {
            is_met &= edit(project, &checkout, is_on_docker);
        } else {
            println!(
                "| {}: skipped, since there is no checkout | | | | | |",
                project.repository
            );
        }
    }
    is_met
}

fn edit(project: &Project, checkout: &str, is_on_docker: bool) -> bool {
    let bench = &Bench::new();
    let Project {
        repository,
        command,
        ..
    } = project;
    let image = format!("proctor/{}", project.image);
    let mut flags = project.flags.to_vec();
    if is_on_docker {
        let images = concat!(env!("CARGO_MANIFEST_DIR"), "/images");
        bench.sh(&format!(
            "docker image inspect {image} || '{images}/build' {}",
            project.image
        ));
        flags.extend(["--image", &image]);
    }
    bench.time(&["git", "clone", "-q", checkout, "."]);
    bench.sh("git update-ref refs/remotes/origin/main HEAD && git update-ref -d --no-deref refs/remotes/origin/HEAD");
    bench.sh(&format!("checkout='{checkout}'\n{}", project.install));
    // proctor activates an environment itself.
    let on_host = format!("[ ! -d .venv ] || . .venv/bin/activate; {command}");
    let host = || bench.time(&["sh", "-c", &on_host]);
    let run = |start: &[&str]| bench.time(&[start, &["run", "--again", command], &flags].concat());
    let allowance = || match is_on_docker {
        true => bench.time(&[
            "docker",
            "run",
            "--rm",
            "--network",
            "none",
            "--read-only",
            &image,
            "true",
        ]),
        false => 50.0,
    };
    let cold_host = host();
    ratio_row(
        &format!("{repository}, first run"),
        run(&[PROCTOR]),
        cold_host,
        "ms",
        f64::INFINITY,
    );
    bench.sh("sync");

    let mut is_met = true;
    for file in project.edited {
        let mut times = [(); 3].map(|()| Vec::new());
        for number in 0..ROUNDS {
            append(
                bench,
                file,
                &project.comment.replace("Edit", &format!("Edit {number}")),
            );
            for (all, time) in times.iter_mut().zip([run(&[PROCTOR]), host(), allowance()]) {
                all.push(time);
            }
        }
        let [ours, theirs, allowed] = times.map(|mut all| median(&mut all));
        let target = (125.0 + 100.0 * allowed / theirs).round() / 100.0;
        is_met &= ratio_row(&format!("{repository}, {file}"), ours, theirs, "ms", target);
        bench.sh("git checkout -q .");
        host();
    }
    if let Ok(before) = std::env::var("PROCTOR_BEFORE") {
        let run = || run(&["env", "PROCTOR_HOME=../before", &before]);
        run();
        append(bench, project.edited[0], project.comment);
        ratio_row(
            &format!("{repository}, the earlier build"),
            run(),
            host(),
            "ms",
            f64::INFINITY,
        );
    }
    if is_on_docker {
        crate::running::remove_volumes(bench);
    }
    is_met
}

/// Twenty packages, each with a suite that computes for a few tenths of a second.
fn inputs(bench: &Bench) -> bool {
    let suite = "import unittest\n\nclass Sums(unittest.TestCase):\n    def test_sum(self):\n        self.assertTrue(sum(n * n for n in range(5_000_000)))\n";
    let mut checks = String::new();
    for number in 0..20 {
        let folder = bench.tree.join(format!("packages/p{number}"));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("test_sums.py"), suite).unwrap();
        fs::write(folder.join("code.txt"), "").unwrap();
        checks += &format!(
            "[checks.p{number}]\ncommand = '/usr/bin/python3 -m unittest'\ncwd = 'packages/p{number}'\ninputs = ['/packages/p{number}/']\n"
        );
    }
    fs::write(bench.tree.join("proctor.toml"), checks).unwrap();
    bench.commit();
    bench.sh("git update-ref refs/remotes/origin/main HEAD");
    let round = |number: usize| {
        let all = bench.time(&[PROCTOR, "run", "--again"]);
        append(bench, "packages/p7/code.txt", &number.to_string());
        (
            bench.time(&[PROCTOR, "run"]) + bench.time(&[PROCTOR, "gate"]),
            all,
        )
    };
    let (mut one, mut all): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    ratio_row(
        "One of 20 packages: run and gate",
        median(&mut one),
        median(&mut all),
        "ms",
        0.15,
    )
}

/// A check that does nothing, over a warm build of 500 files of 100 KB, and then of 5,000.
fn outputs(_: &Bench) -> bool {
    let [small, large] = [500, 5000].map(|files| {
        let bench = &Bench::new();
        let build = format!("mkdir out && head -c {files}00K /dev/urandom | split -b 100K -a 4 - out/");
        let project = format!(
            "[checks.a]\ncommand = 'test -d out'\nwarm = {{ command = '{build}', outputs = ['/out/'], sources = ['*.rs'] }}"
        );
        fs::write(bench.tree.join("proctor.toml"), project).unwrap();
        let edited = bench.small_repository();
        bench.sh(&format!("{PROCTOR} run && sync"));
        median(&mut bench.take_turns(&edited, &[PROCTOR, "run"], &["true"], 30).0)
    });
    let is_met = large < 2.0 * small;
    println!(
        "| Ten times the build output | {large:.1} ms | {small:.1} ms | {:.2} times | 2 | {} |",
        large / small,
        yes_or_no(is_met)
    );
    is_met
}
