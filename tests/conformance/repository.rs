//! The made-up repository that a git tree has by default.

use super::tools::Equipped;
use crate::support::World;

tests![
    git_sees_the_snapshot_as_one_commit_and_nothing_else,
    a_check_that_never_calls_git_has_no_repository_filled
];

fn git_sees_the_snapshot_as_one_commit_and_nothing_else(world: &World) {
    world.write(
        "lint",
        "for f in $(env -i /usr/bin/git ls-files); do ! grep -l FORBID''DEN $f || exit 1; done\n",
    );
    world.sh("mkdir -p many gone node_modules/p && touch gone/f node_modules/p/index.js && (cd many && seq 60 | xargs touch)");
    world.sh("echo 'out.*' > .gitignore && git init -q && echo node_modules > .git/info/exclude");
    world.commit();
    let sandbox = Equipped::with(world, "git");
    let own_repository = "cd $(mktemp -d) && git init -q --template= && git commit -q --allow-empty -m one && git ls-files";
    let without_settings = "cd $(mktemp -d) && git init -q && HOME=/tmp GIT_CONFIG_NOSYSTEM=1 git commit --allow-empty -m one";
    let mut checks = vec!["sh lint", own_repository];
    // The kubelet writes a pod's /etc/hosts.
    checks.extend((!world.is_on_cluster()).then_some(without_settings));
    sandbox
        .run(&checks)
        .passes()
        .writes(&[])
        .has("/checks/1/output/tail", "");

    // These reach the sandbox as a layer of changes.
    world.sh("echo FORBIDDEN > src/a.txt && rm -r gone many/7 top.txt && mkdir top.txt && touch top.txt/in && ln -s src link");
    let look =
        "touch made out.log; git ls-files | grep -v '^many/[^7]' & wait; git status --short; git grep -l FORBIDDEN
        git diff-index --quiet HEAD && git rev-list --count HEAD && git -C src rev-parse --show-prefix";
    let ran = sandbox
        .run(&[look, "sh lint"])
        .outcomes(&["succeeded", "failed"])
        .writes(&["added made", "added out.log"]);
    assert_eq!(
        ran.tail(),
        ".gitignore\nlink\nlint\nsrc/a.txt\ntop.txt/in\n?? made\nsrc/a.txt\n1\nsrc/\n"
    );

    let edit = "echo new > src/a.txt && rm lint && git diff --name-status && git commit -qam edit && git status --short";
    assert_eq!(
        sandbox.run(&[edit, "--workspace", "overlay"]).tail(),
        "D\tlint\nM\tsrc/a.txt\n"
    );
}

/// The test image has no git at all.
fn a_check_that_never_calls_git_has_no_repository_filled(world: &World) {
    world.run(&["test ! -e .git"]).passes();
    world.write("proctor.toml", "");
    world.run(&["test -d .git"]).passes();
    world.sh("rm proctor.toml");
    world.commit();
    let ran = world
        .run(&["wait; test -d .git/objects && find .git/objects -type f"])
        .passes();
    assert_eq!(
        ran.has("/checks/0/layers", serde_json::json!([])).tail(),
        ""
    );
    world
        .run(&[
            "--env",
            "PATH=/nowhere",
            "for f in $(git ls-files); do exit 1; done",
        ])
        .finds("command_not_found");
}
