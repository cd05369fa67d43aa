//! The dates of captured files, by which make tells what is stale.

use super::tools::Equipped;
use crate::support::World;

tests![
    a_stale_output_is_never_taken_for_a_fresh_one,
    a_cached_base_has_the_dates_of_the_run_that_uses_it
];

/// Commits a project whose tracked `out.txt` is made from `in.txt`, as the remote's default branch.
fn commit_project(world: &World) {
    world.write(
        "Makefile",
        "test: out.txt\n\tgrep good out.txt\nout.txt: in.txt\n\tcp in.txt out.txt\n",
    );
    world.sh("echo good > in.txt && cp in.txt out.txt");
    world.commit();
    world.sh("git update-ref refs/remotes/origin/main HEAD");
}

fn a_stale_output_is_never_taken_for_a_fresh_one(world: &World) {
    commit_project(world);
    let sandbox = Equipped::with(world, "make");
    world.sh("git switch -qc topic && echo bad > in.txt && git commit -qam stale");
    sandbox
        .run(&["make test"])
        .outcomes(&["failed"])
        .says("make may have found a captured file stale");
    world.sh("echo also good > in.txt && make -s -B out.txt");
    sandbox.run(&["make test"]).passes().writes(&[]);
}

fn a_cached_base_has_the_dates_of_the_run_that_uses_it(world: &World) {
    world.sh("mkdir many && cd many && seq 60 | xargs touch");
    commit_project(world);
    let later = || {
        world
            .run(&["echo $(find . -path ./.git -prune -o -type f -newer top.txt -print | sort)"])
            .passes()
    };
    // The base is built with the edit in it.
    world.sh("git switch -qc topic && echo bad > in.txt && git commit -qam stale");
    assert_eq!(later().tail(), "./in.txt\n");
    world.sh("git update-ref refs/remotes/origin/main HEAD");
    assert_eq!(later().tail(), "\n");
    world.sh(
        "git update-ref refs/remotes/origin/main HEAD~1 && echo 7 > many/7 && git commit -qam more",
    );
    assert_eq!(later().tail(), "./in.txt ./many/7\n");
}

/// Which files count as changed, whatever the backend.
pub mod history {
    use super::commit_project;
    use crate::support::World;

    tests![
        an_uncommitted_edit_is_later_than_the_commit,
        a_later_commit_is_later_than_one_that_made_the_output,
        without_a_remote_the_change_starts_at_the_local_default_branch_or_the_last_commit,
        a_base_dates_what_differs_from_it,
        a_result_is_reused_only_with_the_same_dates,
        a_deferred_request_and_a_replay_keep_the_dates,
        a_run_on_the_base_has_no_stale_output,
        a_challenge_dates_the_reverted_file_last,
        a_large_new_folder_is_one_edit,
    ];

    fn an_uncommitted_edit_is_later_than_the_commit(world: &World) {
        commit_project(world);
        world.sh("echo bad > in.txt && touch out.txt");
        world.run(&["make test"]).outcomes(&["failed"]);
        world.sh("git add in.txt");
        world
            .run(&["make test", "--workspace", "overlay"])
            .outcomes(&["failed"])
            .says("cp in.txt out.txt");
        world.sh("echo still good > in.txt && cp in.txt out.txt");
        world.run(&["make test"]).passes();
        world.sh("git checkout -q HEAD . && chmod +x in.txt");
        world.run(&["make test"]).passes();
    }

    fn a_later_commit_is_later_than_one_that_made_the_output(world: &World) {
        commit_project(world);
        world.sh("git switch -qc topic && echo still good > in.txt && git commit -qam input");
        world.sh("cp in.txt out.txt && git commit -qam output");
        world.run(&["make test"]).passes();
        world.sh("echo bad > in.txt && git commit -qam stale && echo more > top.txt && git commit -qam other");
        world.run(&["make test"]).outcomes(&["failed"]);
        world
            .run(&["make test", "--base", "origin/main"])
            .outcomes(&["failed"]);
        world.sh("git switch -q main");
        world
            .run(&["make test", "--rev", "topic"])
            .outcomes(&["failed"]);
    }

    fn without_a_remote_the_change_starts_at_the_local_default_branch_or_the_last_commit(
        world: &World,
    ) {
        commit_project(world);
        world.sh("git update-ref -d refs/remotes/origin/main && echo bad > in.txt && git commit -qam stale");
        world.run(&["make test"]).outcomes(&["failed"]);
        world.sh("git switch -qc topic && git branch -f main HEAD~1 && echo more > top.txt && git commit -qam other");
        world.run(&["make test"]).outcomes(&["failed"]);
    }

    fn a_base_dates_what_differs_from_it(world: &World) {
        commit_project(world);
        world.sh("rm -rf .git");
        let base = world.capture();
        world.sh("echo bad > in.txt");
        world
            .run(&["make test", "--base", &base])
            .outcomes(&["failed"]);
    }

    fn a_result_is_reused_only_with_the_same_dates(world: &World) {
        commit_project(world);
        world.sh("git switch -qc topic && echo bad > in.txt");
        world.run(&["make test"]).outcomes(&["failed"]);
        world.sh("git commit -qam stale");
        world
            .run(&["make test"])
            .outcomes(&["failed"])
            .has("/reused", true);
        world.sh("git update-ref refs/remotes/origin/main HEAD");
        world
            .run(&["make test"])
            .outcomes(&["succeeded"])
            .has("/reused", false);
    }

    fn a_deferred_request_and_a_replay_keep_the_dates(world: &World) {
        commit_project(world);
        world.sh("echo bad > in.txt");
        let id = world
            .create(&["git ls-files in.txt | grep in && make test"])
            .id();
        world.sh("git commit -qam stale && git update-ref refs/remotes/origin/main HEAD");
        world
            .proctor(&["request", "run", &id])
            .outcomes(&["failed"])
            .finds("write_refused");
        let bundle = world.path("bundle");
        world
            .proctor(&["receipt", "export", &id, "--out", &bundle, "--with-source"])
            .exits(0);
        world.set("PROCTOR_HOME", &world.path("elsewhere"));
        world
            .proctor(&["replay", &bundle])
            .has("/reproduced", true)
            .says("write_refused");
    }

    fn a_run_on_the_base_has_no_stale_output(world: &World) {
        commit_project(world);
        world.sh("git switch -qc topic && echo still good > in.txt && git commit -qam input");
        world.sh("cp in.txt out.txt");
        world
            .run(&["make test", "--base", "main", "--fails-on-base"])
            .finds("passes_on_base");
    }

    fn a_challenge_dates_the_reverted_file_last(world: &World) {
        commit_project(world);
        world.sh("echo very good | tee in.txt > out.txt");
        let id = world
            .run(&[
                "make -s out.txt && grep very out.txt",
                "--base",
                "HEAD",
                "--workspace",
                "overlay",
            ])
            .passes()
            .id();
        world
            .proctor(&["challenge", &id])
            .has("/files/0/path", "in.txt")
            .has("/files/0/result", "noticed");
    }

    fn a_large_new_folder_is_one_edit(world: &World) {
        commit_project(world);
        world.sh("mkdir -p new/deep && (cd new/deep && seq 150 | xargs touch) && touch new/top src/b.txt");
        let ran = world
            .run(&["find new src -type f -newer top.txt | wc -l"])
            .passes();
        assert_eq!(ran.tail(), "152\n");
        ran.has("/snapshot/edits", serde_json::json!([["new", "src/b.txt"]]));
    }
}
