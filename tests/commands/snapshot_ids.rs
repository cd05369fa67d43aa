//! A snapshot's id is the one that stock git gives the same files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::World;

tests![
    ids_equal_gits_on_random_trees,
    ids_equal_gits_on_a_large_tree,
    an_ordinary_repository_gives_the_same_id,
    a_small_edit_stores_little,
];

/// Neighbours in byte order around the slash, which is where git's order of entries is surprising.
const NAMES: [&[u8]; 14] = [
    b"a",
    b"a.b",
    b"a-b",
    b"a0",
    b"a b",
    b"ab",
    b"B",
    b"x.o",
    b"build",
    b"\xc3\xa9",
    b"\xff",
    b"n\nl",
    b"#c",
    b"!d",
];
const IGNORE_LINES: [&str; 13] = [
    "*.o", "build/", "/a", "!x.o", "a*", "!a.b", "**/B/ab", "a/**", "\\#c", "#a", "a\\ b",
    "[a-b]0\r", "!build",
];

fn random_path(random: &mut fastrand::Rng) -> PathBuf {
    (0..random.usize(1..5))
        .map(|_| OsStr::from_bytes(random.choice(NAMES).unwrap()))
        .collect()
}

fn mutate(world: &World, random: &mut fastrand::Rng) {
    let path = world.tree.join(random_path(random));
    // Whatever stands in the way goes, so files turn into folders and folders into files.
    for above in path
        .ancestors()
        .take_while(|above| *above != world.tree)
        .collect::<Vec<_>>()
        .into_iter()
        .rev()
    {
        let _ = std::fs::remove_file(above);
    }
    let _ = std::fs::remove_dir_all(&path);
    let content: Vec<u8> = (0..*random.choice(&[0, 1, 70, 5000]).unwrap())
        .map(|_| random.u8(..))
        .collect();
    match random.u8(..10) {
        0 => {}
        1 => {
            world.write(&path, "");
            std::fs::remove_file(&path).unwrap();
            std::os::unix::fs::symlink(random_path(random), &path).unwrap();
        }
        2 => {
            let lines: Vec<_> = (0..3)
                .map(|_| random.choice(IGNORE_LINES).unwrap())
                .collect();
            world.write(path.with_file_name(".gitignore"), lines.join("\n"));
        }
        _ => {
            world.write(&path, content);
            let mode = random.choice([0o644, 0o600, 0o755, 0o700, 0o655]).unwrap();
            std::fs::set_permissions(&path, std::fs::Permissions::from_mode(mode)).unwrap();
        }
    }
}

/// It has enough files for its trees to be built side by side, and an index that is worth reading folders ahead of.
fn ids_equal_gits_on_a_large_tree(world: &World) {
    world.sh("git init -q --object-format=sha256 && for n in $(seq 60); do mkdir -p ab/$n && (cd ab/$n && seq -f %0200g 100 | xargs touch); done");
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..4 {
        assert_eq!(
            world.capture(),
            world.sh("git add -A 2>/dev/null && git write-tree"),
            "round {round}"
        );
        world.sh("test $(stat -c %s .git/index) -gt 1100000 && mv ab ../kept");
        (0..30).for_each(|_| mutate(world, &mut random));
        world.sh(&format!(
            "rm -rf ab .gitignore && mv ../kept ab && touch ab/7/new{round} && sleep 0.1"
        ));
    }
}

fn ids_equal_gits_on_random_trees(world: &World) {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        world.sh("find . -mindepth 1 -delete && git init -q --object-format=sha256");
        for round in 0..4 {
            (0..30).for_each(|_| mutate(world, &mut random));
            let ours = world.capture();
            let gits = world.sh("git add -A 2>/dev/null && git write-tree");
            assert_eq!(ours, gits, "seed {seed}, round {round}");
        }
        let tree = world.sh("git commit -qm all && git rev-parse HEAD^{tree}");
        world
            .proctor(&["capture"])
            .has("/commit", world.sh("git rev-parse HEAD"));
        world
            .proctor(&["capture", "--rev", "HEAD"])
            .has("/id", &*tree);
        world.sh("git archive HEAD > ../source.tar");
        world
            .proctor(&["capture", "--tar", "../source.tar"])
            .has("/id", tree);
    }
}

fn an_ordinary_repository_gives_the_same_id(world: &World) {
    world.write("large", vec![7; 3 << 20]);
    let plain = world.capture();
    assert_eq!(plain, world.sh("export GIT_DIR=../oracle GIT_WORK_TREE=.; git init -q --object-format=sha256 && git add -A && git write-tree"));
    let commit = world.commit();
    world
        .proctor(&["capture"])
        .has("/id", &*plain)
        .has("/commit", commit);
    world
        .proctor(&["capture", "--rev", "main"])
        .has("/id", plain);
}

fn a_small_edit_stores_little(world: &World) {
    world.sh("for d in $(seq 10); do mkdir $d; for f in $(seq 10); do echo $d-$f > $d/$f; done; done; cp -r 1 copy");
    let objects = || {
        world
            .sh("find ../../store/objects -type f | wc -l")
            .parse::<u32>()
            .unwrap()
    };
    world.capture();
    assert_eq!(objects(), 102 + 12);
    world.sh("echo edited > 5/5");
    world.capture();
    assert_eq!(objects(), 102 + 12 + 3);
}
