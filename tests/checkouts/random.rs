//! Random repositories, attributes, config and clone flags: proctor and `git status` must name the same paths.
//!
//! `PROCTOR_TEST_SEEDS=100..400` tries other seeds.

use fastrand::Rng;
use serde_json::Value;

use super::{changed, settle};
use crate::support::World;

tests![proctor_names_the_paths_that_git_status_names];

const FOLDERS: [&str; 5] = ["", "src/", "src/deep/", "tests/", "a b/"];
const NAMES: [&str; 6] = ["a.txt", "b.txt", "run.bat", "main.c", "Notes", "x.dat"];
const PATTERNS: [&str; 8] = [
    "*", "*.txt", "*.bat", "/a.txt", "deep/**", "*.[cd]*", "Notes", "**/b.txt",
];
const TEXT_ATTRIBUTES: [&str; 13] = [
    "text",
    "-text",
    "!text",
    "text=auto",
    "eol=crlf",
    "eol=lf",
    "text eol=crlf",
    "text=auto eol=crlf",
    "binary",
    "crlf=input",
    "ident",
    "dos",
    "filter=unset",
];
/// These count only in the tree's own attributes. Each has files of its own, with content that suits it.
const DECLARED: &str =
    "*.bin filter=lfs -text\n*.u16 working-tree-encoding=UTF-16LE\n*.rot filter=rot -text -ident\n";
const SETTINGS: [&str; 8] = [
    "core.autocrlf true",
    "core.autocrlf input",
    "core.eol crlf",
    "core.fileMode false",
    "core.symlinks false",
    "index.version 4",
    "core.splitIndex true",
    "core.ignoreCase true",
];
const CLONE_FLAGS: [&str; 4] = [
    "--depth=1",
    "--filter=blob:none",
    "--no-tags",
    "--origin=upstream",
];

fn proctor_names_the_paths_that_git_status_names(world: &World) {
    let seeds = std::env::var("PROCTOR_TEST_SEEDS").unwrap_or_else(|_| "0..12".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let random = &mut Rng::with_seed(seed);
        // Debian's git is older than the one in /usr/local, and has no reftables.
        let is_old_git = random.u8(..3) == 0;
        world.set(
            "PATH",
            if is_old_git {
                "/usr/bin:/bin"
            } else {
                "/usr/local/bin:/usr/bin:/bin"
            },
        );
        let files = make_origin(world, random);
        make_clone(world, random, is_old_git);
        agrees_with_git(world, seed);
        for _ in 0..2 {
            (0..random.usize(1..5)).for_each(|_| edit(world, random, &files));
            agrees_with_git(world, seed);
            if random.bool() {
                world.sh("git add -A --sparse; git commit -qm more --allow-empty");
                agrees_with_git(world, seed);
            }
        }
    }
}

fn pick<const COUNT: usize>(random: &mut Rng, choices: [&'static str; COUNT]) -> &'static str {
    choices[random.usize(..COUNT)]
}

fn attribute_lines(random: &mut Rng) -> String {
    (0..random.usize(..4))
        .map(|_| {
            format!(
                "{} {}\n",
                pick(random, PATTERNS),
                pick(random, TEXT_ATTRIBUTES)
            )
        })
        .collect()
}

fn content(random: &mut Rng, path: &str) -> Vec<u8> {
    let ends: &[&str] = random
        .choice([&["\n"][..], &["\n"], &["\r\n"], &["\n", "\r\n"]])
        .unwrap();
    let words = ["one", "two", "$Id$", "caf\u{e9}", "three four", ""];
    let lines = (0..random.usize(..5))
        .map(|_| [pick(random, words), random.choice(ends).unwrap()].concat());
    let mut text: String = lines.collect();
    if random.u8(..8) == 0 && !path.ends_with(".u16") {
        text += pick(random, ["\0", "lone\rreturn"]);
    }
    if path.ends_with(".u16") {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else {
        text.into_bytes()
    }
}

fn random_path(random: &mut Rng) -> String {
    let name = if random.u8(..4) == 0 {
        pick(random, ["d.bin", "w.u16", "s.rot"])
    } else {
        pick(random, NAMES)
    };
    [pick(random, FOLDERS), name].concat()
}

fn make_origin(world: &World, random: &mut Rng) -> Vec<String> {
    let hash = if random.u8(..5) == 0 {
        "sha256"
    } else {
        "sha1"
    };
    world.sh(&format!(
        "find . -mindepth 1 -delete; rm -rf ../origin ~/.gitconfig ~/.config
         git config --global uploadpack.allowFilter true; git config --global core.safecrlf false
         git config --global filter.rot.clean 'tr a-z n-za-m'; git config --global filter.rot.smudge 'tr a-z n-za-m'
         git init -q -b main --object-format={hash} ../origin"
    ));
    let mut files: Vec<_> = (0..12).map(|_| random_path(random)).collect();
    // git-lfs cannot work in a SHA-256 repository before version 3.4.
    if hash == "sha1" && random.bool() {
        world.sh("git lfs install --skip-repo");
    } else {
        world.sh(
            "git config --global filter.lfs.process ''; git config --global filter.lfs.clean cat",
        );
        world.sh("git config --global filter.lfs.smudge cat; git config --global filter.lfs.required false");
        files.retain(|path| !path.ends_with(".bin"));
    }
    files
        .iter()
        .for_each(|path| world.write(format!("../origin/{path}"), content(random, path)));
    world.write(
        "../origin/.gitattributes",
        format!(
            "[attr]dos text eol=crlf\n{}{DECLARED}",
            attribute_lines(random)
        ),
    );
    world.write(
        "../origin/src/.gitattributes",
        attribute_lines(random) + DECLARED,
    );
    world.sh(&format!(
        "cd ../origin; chmod +x '{}'; ln -s a.txt link; git add -A; git commit -qm work",
        random.choice(&files).unwrap()
    ));
    files
}

fn make_clone(world: &World, random: &mut Rng, is_old_git: bool) {
    let mut flags: Vec<_> = CLONE_FLAGS
        .into_iter()
        .filter(|_| random.u8(..4) == 0)
        .collect();
    flags.extend((!is_old_git && random.bool()).then_some("--ref-format=reftable"));
    let mut script = format!(
        "git clone -q --no-checkout {} file://{} .\n",
        flags.join(" "),
        world.path("work/origin")
    );
    for setting in SETTINGS {
        if random.u8(..4) == 0 {
            script += &format!(
                "git config {} {setting}\n",
                pick(random, ["--local", "--global"])
            );
        }
    }
    world.sh(&script);
    for file in [".git/info/attributes", "../../home/.config/git/attributes"] {
        if random.u8(..3) == 0 {
            world.write(
                file,
                attribute_lines(random) + "*.bin -text\n*.rot -text -ident\n",
            );
        }
    }
    world.sh("git checkout -q main");
    // Git cannot split a sparse index.
    let kinds = [
        "--no-sparse-index src",
        "--no-cone '*.txt' .gitattributes",
        "--sparse-index tests",
    ];
    if random.u8(..3) == 0 && !script.contains("splitIndex") {
        world.sh(&format!("git sparse-checkout set {}", pick(random, kinds)));
    }
}

fn edit(world: &World, random: &mut Rng, files: &[String]) {
    let path = random.choice(files).unwrap();
    let Ok(old) = std::fs::read(world.tree.join(path)) else {
        return;
    };
    let is_text = !path.ends_with(".u16");
    let with_lf = String::from_utf8_lossy(&old).replace("\r\n", "\n");
    match random.u8(..8) {
        0 => drop(world.sh(&format!("rm '{path}'"))),
        1 => drop(world.sh(&format!("chmod {} '{path}'", pick(random, ["+x", "-x"])))),
        2 if is_text => world.write(path, with_lf),
        3 | 4 if is_text => world.write(path, with_lf.replace('\n', "\r\n")),
        5 => world.write(format!("new-{}.txt", random.u8(..)), content(random, "")),
        6 => world.write(path, old),
        _ => world.write(path, content(random, path)),
    }
}

/// The paths whose content or mode differs from HEAD's.
///
/// `git status` also lists a file whose size has changed, though it would be stored as before, until it is added.
/// And it lists a file that holds the very bytes of its blob, or of that blob's checkout, if today's attributes would
/// store them otherwise.
fn changed_for_git(world: &World) -> (Vec<String>, bool) {
    world.sh("git add -A --sparse");
    settle(world);
    let status = world.sh("git status --porcelain --no-renames -z");
    let holds_its_blob = |line: &str| {
        let path = &line[3..];
        let script = format!(
            "read -r old new _ < <(git diff --cached --raw -- '{path}'); test $old = :$new &&
             for form in blob --filters; do
                 git cat-file $form 'HEAD:{path}' | cmp -s - '{path}' && echo same && break
             done || true"
        );
        line.starts_with('M') && world.sh(&script) == "same"
    };
    let lines = status
        .split_terminator('\0')
        .filter(|line| !holds_its_blob(line));
    (
        lines.map(|line| line[3..].to_owned()).collect(),
        status.is_empty(),
    )
}

fn agrees_with_git(world: &World, seed: u64) {
    settle(world);
    let before_adding = world.run(&["--base", "HEAD", "true"]).exits(0);
    let (expected, is_clean) = changed_for_git(world);
    let ran = world.run(&["--base", "HEAD", "true"]).exits(0);
    let state = || {
        world.sh("git ls-files -t --eol; git config -l; tail -n 20 .gitattributes .git/info/attributes || true")
    };
    assert_eq!(changed(world, &ran), expected, "seed {seed}\n{}", state());
    // Only git can run an unknown filter, so a file under one is in doubt until git has looked at it.
    let mut unstaged = changed(world, &before_adding);
    unstaged.retain(|path| !path.ends_with(".rot") || expected.contains(path));
    assert_eq!(
        unstaged,
        expected,
        "seed {seed}, before adding\n{}",
        state()
    );

    // A repeated request is reused with its first description, so the capture is asked.
    let captured = world.proctor(&["capture"]).exits(0);
    let head = if is_clean {
        world.sh("git rev-parse HEAD").into()
    } else {
        Value::Null
    };
    assert_eq!(captured.json["commit"], head, "seed {seed}\n{}", state());
    if is_clean {
        let revision = world.proctor(&["capture", "--rev", "HEAD"]).exits(0);
        assert_eq!(
            [&revision.json["id"], &revision.json["view"]],
            [&captured.json["id"], &captured.json["view"]]
        );
    }
}
