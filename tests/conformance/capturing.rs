//! Which bytes are captured, seen from inside the sandbox.

use std::io::Write as _;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::World;

tests![
    every_real_change_is_noticed_and_a_touch_is_not,
    a_same_size_edit_with_its_mtime_restored_is_noticed,
    a_growing_file_is_refused_by_name,
    files_are_chosen_as_git_would,
    odd_names_survive,
    links_are_never_followed_and_special_files_never_opened,
    a_linked_worktree_and_an_unborn_branch_capture,
    submodules_capture_as_they_are_on_disk,
    a_revision_is_captured_without_the_work_tree,
    nothing_in_the_repositorys_config_runs,
    an_oversized_tree_is_refused_before_copying,
    an_unsafe_tar_is_refused_by_entry,
    a_tar_runs_like_the_folder_it_came_from,
    a_project_file_reads_the_same_however_it_was_saved,
    a_stale_binary_looks_older_than_its_source,
];

const LIST: &str = "echo $(find . -path ./.git -prune -o ! -type d -print | LC_ALL=C sort)";

fn assert_no_objects(world: &World) {
    assert!(!world.store.join("objects").exists());
}

fn every_real_change_is_noticed_and_a_touch_is_not(world: &World) {
    world.sh("ln -s top.txt link");
    world.commit();
    world.sh("echo modified > top.txt");
    let id = world
        .run(&["true"])
        .has("/applicability", "unchanged")
        .has("/snapshot/commit", ())
        .id();
    let edits = [
        ("echo again > top.txt", "echo modified > top.txt", "top.txt"),
        ("chmod +x src/a.txt", "chmod -x src/a.txt", "src/a.txt"),
        ("ln -sfn src link", "ln -sfn top.txt link", "link"),
    ];
    for (edit, undo, path) in edits {
        world.sh(edit);
        world
            .proctor(&["show", &id])
            .has("/applicability", "changed")
            .exits(0);
        world
            .proctor(&["diff", &id, "--live"])
            .has("/changes/0/path", path)
            .has("/changes/0/change", "modified");
        world.sh(undo);
    }
    world.sh("touch top.txt src/a.txt");
    world
        .proctor(&["show", &id])
        .has("/applicability", "unchanged");
}

fn a_same_size_edit_with_its_mtime_restored_is_noticed(world: &World) {
    // The pause lets the first capture trust, and so cache, the file's stamp.
    world.sh("sleep 0.2");
    let before = world.capture();
    world.sh("cp -p src/a.txt ../saved && echo two > src/a.txt && touch -r ../saved src/a.txt && sleep 0.2");
    let ran = world.run(&["cat src/a.txt"]).passes();
    assert_eq!(ran.tail(), "two\n");
    assert_ne!(ran.text("/snapshot/id"), before);
}

fn a_growing_file_is_refused_by_name(world: &World) {
    world.write("growing.log", vec![b'x'; 20 << 20]);
    let mut log = std::fs::File::options()
        .append(true)
        .open(world.tree.join("growing.log"))
        .unwrap();
    let stop = AtomicBool::new(false);
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                log.write_all(b"more").unwrap();
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        let ran = world.run(&["true"]);
        stop.store(true, Ordering::Relaxed);
        ran
    });
    ran.refused("source_changed").says("growing.log");
    assert_no_objects(world);
}

fn files_are_chosen_as_git_would(world: &World) {
    world.sh("printf '*.gen\\nbuild/\\n' > .gitignore && mkdir build && touch forced.gen other.gen build/forced build/other deleted");
    world.commit();
    world.sh("git add -f forced.gen build/forced && echo excluded >> .git/info/exclude && touch excluded untracked personal && rm deleted
        mkdir -p ~/.config/git && echo personal > ~/.config/git/ignore");
    let ran = world.run(&[LIST]).passes().has("/snapshot/files", 6);
    assert_eq!(
        ran.tail(),
        "./.gitignore ./build/forced ./forced.gen ./src/a.txt ./top.txt ./untracked\n"
    );
}

fn odd_names_survive(world: &World) {
    world.sh(
        r#"for name in 'café au lait' $'two\nlines' $'latin\xe9' 'back\slash' -rf .wh.f; do echo x > "./$name"; done"#,
    );
    let script = r#"rm -- 'café au lait' two?lines "$(printf 'latin\351')" 'back\slash' -rf .wh.f"#;
    let expected = [
        "deleted -rf",
        "deleted .wh.f",
        r"deleted back\\slash",
        "deleted café au lait",
        r"deleted latin\xe9",
        "deleted two\nlines",
    ];
    world
        .run(&[script, "--workspace", "overlay"])
        .outcomes(&["succeeded"])
        .writes(&expected);
}

fn links_are_never_followed_and_special_files_never_opened(world: &World) {
    let outside = world.path("outside");
    world.sh(&format!("echo outside-bytes > {outside} && ln -s {outside} out && ln -s nowhere dangling && ln -s loop loop && ln -s .. up && mkfifo pipe"));
    let ran = world
        .run(&["for link in out dangling loop up; do readlink $link; done; test ! -e out && test ! -e pipe"])
        .passes();
    assert_eq!(
        ran.has("/snapshot/skipped", json!(["pipe"])).tail(),
        format!("{outside}\nnowhere\nloop\n..\n")
    );
    assert_eq!(world.stored_files_with("outside-bytes"), "");
}

fn a_linked_worktree_and_an_unborn_branch_capture(world: &World) {
    world.sh("git init -q -b main");
    let unborn = world.run(&[LIST]).passes().has("/snapshot/commit", ());
    assert_eq!(unborn.tail(), "./src/a.txt ./top.txt\n");
    let commit = world.commit();
    world.sh("git worktree add -q ../linked && echo scratch >> .git/info/exclude && touch ../linked/scratch");
    let linked = world
        .run(&["-C", "../linked/src", "cat a.txt ../top.txt"])
        .passes()
        .has("/checks/0/cwd", "src");
    assert_eq!(
        linked
            .has("/snapshot/commit", commit)
            .has("/snapshot/id", unborn.text("/snapshot/id"))
            .tail(),
        "one\ntop\n"
    );
}

fn submodules_capture_as_they_are_on_disk(world: &World) {
    world.sh("git init -q ../library && cd ../library && echo clean > lib.txt && echo '*.o' > .gitignore && git add -A && git commit -qm library");
    world.sh("git init -q -b main && for name in dirty absent; do git -c protocol.file.allow=always submodule add -q ../library $name; done");
    let commit = world.commit();
    world.sh("git submodule deinit -q absent");
    let clean = world.proctor(&["capture"]).has("/commit", commit).id();
    world.sh("echo dirty > dirty/lib.txt && touch dirty/new dirty/built.o && git init -q nested && touch nested/file");
    let ran = world
        .run(&[&format!("{LIST}; cat dirty/lib.txt")])
        .passes()
        .has("/snapshot/commit", ());
    assert_eq!(
        ran.tail(),
        "./.gitmodules ./dirty/.gitignore ./dirty/lib.txt ./dirty/new ./nested/file ./src/a.txt ./top.txt\ndirty\n"
    );
    world
        .proctor(&["capture", "--rev", "HEAD"])
        .has("/id", clean)
        .has("/skipped", json!(["absent"]));
}

fn a_revision_is_captured_without_the_work_tree(world: &World) {
    let first = world.commit();
    world.sh("echo two > src/a.txt && git commit -qam second && echo three > src/a.txt");
    let ran = world
        .run(&["cat src/a.txt", "--rev", "HEAD~1"])
        .passes()
        .has("/snapshot/commit", first);
    assert_eq!(ran.has("/applicability", "not_checked").tail(), "one\n");
}

fn nothing_in_the_repositorys_config_runs(world: &World) {
    world.sh("echo '* filter=spy diff=spy' > .gitattributes");
    world.commit();
    let spy = world.path("spy");
    let mark = world.path("it-ran");
    world.sh(&format!(
        "printf '#!/bin/sh\\ntouch {mark}; cat\\n' > {spy} && chmod +x {spy} && echo edit >> top.txt
        for key in core.fsmonitor filter.spy.clean filter.spy.smudge diff.spy.textconv core.pager; do git config $key {spy}; done
        for hook in post-index-change post-checkout; do cp {spy} .git/hooks/$hook; done"
    ));
    let id = world.run(&["true"]).passes().id();
    world.proctor(&["capture", "--rev", "HEAD"]).exits(0);
    world.proctor(&["diff", &id, "--live"]).exits(0);
    assert!(!std::path::Path::new(&mark).exists());
    world.sh(&format!("git status >/dev/null 2>&1; test -e {mark}"));
}

fn an_oversized_tree_is_refused_before_copying(world: &World) {
    world.sh("truncate -s 3G dump.sql");
    world
        .run(&["true"])
        .refused("policy_denied")
        .says("dump.sql")
        .says("snapshot.file_size");
    world.sh("rm dump.sql && mkdir videos && cd videos && truncate -s 2G $(seq 6)");
    world
        .run(&["true"])
        .refused("policy_denied")
        .says("videos (6 files, 12 GiB)")
        .says("snapshot.size");
    world.sh("mkdir ~/photos && truncate -s 5M ~/photos/1");
    world
        .run(&["-C", &world.path("home"), "true"])
        .refused("policy_denied")
        .says("home folder")
        .says("photos (1 file, 5 MiB)");
    assert_no_objects(world);
}

fn an_unsafe_tar_is_refused_by_entry(world: &World) {
    world.sh("ln -s /tmp link && head -c 4000 /dev/zero > big && tar -cf ../whole.tar top.txt big");
    let tars = [
        (
            "tar -cPf ../bad.tar top.txt --transform 's,^src,../up,' src/a.txt",
            "../up/a.txt",
        ),
        (
            "tar -cPf ../bad.tar top.txt --transform 's,^src,/absolute,' src/a.txt",
            "/absolute/a.txt",
        ),
        (
            "tar -cf ../bad.tar --transform 's,^src,link,' src/a.txt link",
            "link/a.txt",
        ),
        ("head -c 3000 ../whole.tar > ../bad.tar", "big"),
        ("head -c 1024 ../whole.tar > ../bad.tar", "top.txt"),
        ("gzip < ../whole.tar | head -c -4 > ../bad.tar", "cut off"),
        ("seq 1000 > ../bad.tar", "not a tar"),
    ];
    for (make, named) in tars {
        world.sh(make);
        world
            .proctor(&["capture", "--tar", "../bad.tar"])
            .invalid("invalid_tar")
            .says(named);
    }
    assert_no_objects(world);
}

fn a_tar_runs_like_the_folder_it_came_from(world: &World) {
    world.sh("chmod +x top.txt && ln top.txt hard && ln -s src link && tar -czf ../source.tgz .");
    let snapshot = world
        .proctor(&["capture", "--tar", "../source.tgz"])
        .exits(0)
        .id();
    let create = [
        &[
            "request",
            "create",
            "--snapshot",
            &snapshot[..8],
            "pwd; cat link/a.txt; test -x hard",
        ],
        world.backend(),
    ]
    .concat();
    let ran = world
        .proctor(&["request", "run", &world.proctor(&create).id()])
        .passes()
        .has("/applicability", "not_checked");
    assert_eq!(ran.tail(), "/workspace\none\n");
    assert_eq!(world.capture(), snapshot);
}

fn a_project_file_reads_the_same_however_it_was_saved(world: &World) {
    let clean = "[checks.unit]\ncommand = '''\ncat top.txt\necho é\n'''\n";
    let utf16 = [0xff, 0xfe]
        .into_iter()
        .chain(clean.encode_utf16().flat_map(u16::to_le_bytes))
        .collect();
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        utf16,
    ] {
        world.write("proctor.toml", saved);
        assert_eq!(
            world.run(&[]).passes().has("/checks/0/name", "unit").tail(),
            "top\né\n"
        );
    }
    world.write(
        "proctor.toml",
        "[checks.unit]\ncommand = 'true'\ntimout = 5\n",
    );
    world
        .run(&[])
        .invalid("invalid_config")
        .says("line 3")
        .says("Did you mean `timeout`?");
}

/// Otherwise make would take a captured binary as up to date, and test it instead of the source.
fn a_stale_binary_looks_older_than_its_source(world: &World) {
    world.sh(r"printf '\177ELF' > app");
    world.run(&["test src/a.txt -nt app && test ! top.txt -nt src/a.txt && test ! top.txt -ot src/a.txt"]).passes();
}
