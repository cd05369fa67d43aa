//! Warm never differs from cold, whatever is done to a small project.
//!
//! Each test prints the sum of numbers that come from its sources, a header or data file, a build script and a flag.
//! `PROCTOR_TEST_STEPS` and `PROCTOR_TEST_SEED` choose a longer walk, or another.

use fastrand::Rng;

use super::built_on;
use crate::judging::publish;
use crate::support::{Ran, World};

tests![in_rust, in_c, in_go];

const MOVE_THE_BASE: &str =
    "git add -A && git commit -q --allow-empty -m step && git push -q origin main";

struct Language {
    /// In each, `@` stands for a number.
    files: &'static [(&'static str, &'static str)],
    /// Files that come and go, by number. In these, `~` stands for that number.
    part: (&'static str, &'static str),
    command: &'static [&'static str],
    steps: u64,
}

fn in_rust(world: &World) {
    walk(
        world,
        &Language {
            files: &[
                (
                    "Cargo.toml",
                    "[package]\nname = 'sum'\nversion = '0.@.0'\nedition = '2021'\n[lib]\ndoctest = false",
                ),
                (".cargo/config.toml", "env.FLAG = '@'"),
                (
                    "build.rs",
                    r#"fn main() { println!("cargo:rerun-if-changed=build.rs");
                let data = std::fs::read_to_string("data.txt").unwrap();
                std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", data + " + @").unwrap() }"#,
                ),
                ("data.txt", "@"),
                ("src/leaf.rs", "pub const LEAF: u32 = @;"),
                ("src/core.rs", "pub const CORE: u32 = @;"),
                (
                    "src/lib.rs",
                    r#"pub mod core; mod leaf; #[test] fn sum() { let made = include!(concat!(env!("OUT_DIR"), "/made.rs"));
                println!("\nsum {} {} {}", core::CORE + leaf::LEAF + made + @, env!("FLAG"), env!("CARGO_PKG_VERSION")) }"#,
                ),
            ],
            part: (
                "tests/part~.rs",
                r#"#[test] fn part() { println!("\nsum ~ {}", sum::core::CORE + @) }"#,
            ),
            command: &["cargo test -- --nocapture"],
            steps: 12,
        },
    );
}

fn in_c(world: &World) {
    walk(world, &Language {
        files: &[
            ("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(sum C)\nenable_testing()
                set(FLAG @ CACHE STRING \"\")\nfile(GLOB parts src/*.c)\nadd_executable(sum ${parts})
                target_compile_definitions(sum PRIVATE FLAG=${FLAG})\nadd_test(sum sum)\n"),
            ("src/core.h", "#include <stdio.h>\nenum { CORE = @ };\nint leaf(void);\n"),
            ("src/leaf.c", "#include \"core.h\"\nint leaf(void) { return CORE + @; }\n"),
            ("src/main.c", "#include \"core.h\"\nint main(void) { printf(\"sum %d\\n\", leaf() + FLAG + @); }\n"),
        ],
        part: ("src/part~.c", "int puts(const char *);\n__attribute__((constructor)) static void part(void) { puts(\"sum ~ @\"); }\n"),
        command: &["cmake -B build && cmake --build build && ctest --test-dir build -V"],
        steps: 12,
    });
}

fn in_go(world: &World) {
    walk(
        world,
        &Language {
            files: &[
                ("go.mod", "module sum\n\ngo 1.21\n// @\n"),
                ("data.txt", "@"),
                ("core/core.go", "package core\n\nconst Core = @\n"),
                (
                    "leaf.go",
                    "package sum\n\nimport _ \"embed\"\n\n//go:embed data.txt\nvar data string\n\nconst leaf = @\n",
                ),
                (
                    "sum_test.go",
                    "package sum\n\nimport (\"sum/core\"; \"testing\")\n\nfunc TestSum(*testing.T) { println(\"sum\", core.Core+leaf+@, data) }\n",
                ),
            ],
            part: (
                "part~.go",
                "package sum\n\nfunc init() { println(\"sum ~ @\") }\n",
            ),
            command: &["go test -vet=off ./..."],
            // A cold run may compile the standard library.
            steps: 4,
        },
    );
}

fn walk(world: &World, language: &Language) {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|number| number.parse().unwrap())
    };
    let seed = setting("PROCTOR_TEST_SEED").unwrap_or(1);
    let mut random = Rng::with_seed(seed);
    for (path, text) in language.files {
        world.write(path, text.replace('@', "10"));
    }
    publish(world);
    let cold_policy = world.policy("setup.warm_caches = false");
    let mut steps = Vec::new();
    let mut warm_runs = 0;
    let mut warm_passes = 0;
    let mut was_cold = false;
    for _ in 0..setting("PROCTOR_TEST_STEPS").unwrap_or(language.steps) {
        // A change that runs cold stays so until the base has it.
        if was_cold && random.u8(..4) > 0 {
            world.sh(MOVE_THE_BASE);
        }
        steps.push(step(world, language, &mut random));
        let warm = world.run(&[language.command, &["--again"]].concat());
        let cold = world.run(&[language.command, &["--policy", &cold_policy]].concat());
        assert!(built_on(&cold).is_null());
        assert_eq!(
            seen(world, &warm),
            seen(world, &cold),
            "seed {seed}, after {steps:?}"
        );
        was_cold = built_on(&warm).is_null();
        warm_runs += usize::from(!was_cold);
        warm_passes += usize::from(!was_cold && warm.status == 0);
    }
    assert!(
        4 * warm_passes >= steps.len(),
        "only {warm_passes} were warm and passed, in {steps:?}"
    );
    eprintln!(
        "{warm_runs} of {} steps were warm, and {warm_passes} of those passed",
        steps.len()
    );
}

fn step(world: &World, language: &Language, random: &mut Rng) -> String {
    let part = |number: u8| language.part.0.replace('~', &number.to_string());
    let [number, other] = [(); 2].map(|()| random.u8(1..3));
    match random.u8(..12) {
        0 => world.sh("git checkout -q . && git clean -qfd"),
        1 | 2 => {
            world.sh(MOVE_THE_BASE);
            return "move the base".to_owned();
        }
        3 => world.sh(&format!("rm -f {}", part(number))),
        4 => world.sh(&format!(
            "mv {} {} 2>/dev/null || true",
            part(number),
            part(other + 2)
        )),
        kind => {
            let own = language.part.1.replace('~', &number.to_string());
            let (path, text) = match language.files[random.usize(..language.files.len())] {
                _ if kind == 5 => (part(number), own.as_str()),
                (path, text) => (path.to_owned(), text),
            };
            // Most edits keep the size, and a few break the build.
            let value = match random.u8(..20) {
                0 => "?".to_owned(),
                1..6 => random.u32(100..999).to_string(),
                _ => random.u32(10..13).to_string(),
            };
            world.write(&path, text.replace('@', &value));
            return format!("{value} in {path}");
        }
    };
    format!("to {:?}", world.sh("git status --short"))
}

/// The outcome, and the sums that were printed.
fn seen(world: &World, ran: &Ran) -> (String, Vec<String>) {
    let Some(id) = ran.json["id"].as_str() else {
        return (ran.json["error"].to_string(), Vec::new());
    };
    let log = world.plain(&["logs", id]);
    let lines = log.stdout.lines().chain(log.stderr.lines());
    let lines = lines.map(|line| line.trim_start_matches("1: "));
    let mut sums: Vec<_> = lines
        .filter(|line| line.starts_with("sum "))
        .map(str::to_owned)
        .collect();
    sums.sort();
    let outcome = ran.text("/checks/0/outcome").to_owned();
    assert!(outcome != "succeeded" || !sums.is_empty(), "{ran}");
    (outcome, sums)
}
