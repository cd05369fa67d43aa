//! The cost of one run.

mod scaling;

use std::fs;
use std::path::Path;

use crate::bench::{
    Bench, IMAGE, PROCTOR, append_line, mean, median, memory_row, ratio_row, yes_or_no,
};

const LINUX: &str = "/usr/src/linux-source-6.1.tar.xz";
const SUITE: &str = "more-itertools==10.2.0";

pub const CASES: &[crate::Case] = &[
    ("native", native),
    ("docker", docker),
    ("linux", linux),
    ("output", output),
    ("suite", suite),
    ("scaling", scaling::tenfold),
];

fn native(bench: &Bench) -> bool {
    let edited = bench.small_repository();
    let bubblewrap = [
        "bwrap",
        "--unshare-all",
        "--ro-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
        "sh",
        "-c",
        "true",
    ];
    bench.compare(
        "1,000 files, native",
        &edited,
        &["true"],
        &bubblewrap,
        200,
        4.0,
    )
}

fn docker(bench: &Bench) -> bool {
    let edited = bench.small_repository();
    let cli = [
        "docker",
        "run",
        "--rm",
        "--network",
        "none",
        "--read-only",
        IMAGE,
        "sh",
        "-c",
        "true",
    ];
    let met = bench.compare(
        "1,000 files, Docker",
        &edited,
        &["true", "--image", IMAGE],
        &cli,
        30,
        0.8,
    );
    // As for anyone but root, and for an engine elsewhere.
    let by_upload = [
        "env",
        "PROCTOR_ENGINE_UPLOAD=1",
        PROCTOR,
        "run",
        "--again",
        "true",
        "--image",
        IMAGE,
    ];
    let is_upload_met = bench.compare_programs(
        "1,000 files, Docker, by upload",
        &edited,
        &by_upload,
        &cli,
        30,
        1.25,
    );
    remove_volumes(bench);
    met & is_upload_met
}

pub fn remove_volumes(bench: &Bench) {
    bench.sh(r#"docker volume ls --quiet --filter "label=proctor.store=$PROCTOR_HOME" | xargs -r docker volume rm"#);
}

fn linux(bench: &Bench) -> bool {
    // Debian's copy ignores the whole top level.
    bench.sh(&format!(
        "tar -xf {LINUX} --strip-components=1 && sed -i '/^\\/\\*$/d' .gitignore"
    ));
    bench.sh("git init -q && sync");
    let first_add = bench.time(&["git", "add", "-A"]);
    bench.commit();
    let first = bench.cost(&["true"]);
    bench.sh("sync");
    let edited = bench.tree.join("kernel/fork.c");
    let git = ["sh", "-c", "git add -A && git write-tree"];
    let (mut ours, mut theirs) =
        bench.take_turns(&edited, &[PROCTOR, "run", "--again", "true"], &git, 40);
    // A median would hide work that only some runs do.
    let is_fast = ratio_row(
        "Linux 6.1, native, mean",
        mean(&ours),
        mean(&theirs),
        "ms",
        1.2,
    ) & ratio_row(
        "Linux 6.1, native, median",
        median(&mut ours),
        median(&mut theirs),
        "ms",
        1.2,
    );
    append_line(&edited, 0);
    let later = bench.peak_megabytes(&["true"]);
    is_fast
        & ratio_row(
            "Linux 6.1, first capture and run",
            first.milliseconds,
            first_add,
            "ms",
            0.6,
        )
        & memory_row("Linux 6.1, memory", later, 150.0)
        & memory_row("Linux 6.1, memory of the first run", first.megabytes, 150.0)
        & second_run_on_docker(bench, &edited)
        & store_growth(bench, &edited)
}

fn second_run_on_docker(bench: &Bench, edited: &Path) -> bool {
    let run = |round| {
        append_line(edited, round);
        bench.cost(&["true", "--image", IMAGE]).milliseconds
    };
    run(0);
    bench.sh("sync");
    let ours = median(&mut [1, 2, 3, 4, 5].map(run));
    remove_volumes(bench);
    // The peer copies the same files, so not the repository, and into a volume too.
    bench.sh(&format!(
        "mv .git ../git && docker create --cidfile ../container --volume /tree {IMAGE} true && sync"
    ));
    let theirs = bench.time(&["sh", "-c", r#"docker cp . "$(cat ../container):/tree""#]);
    bench.sh(r#"mv ../git .git && docker rm --volumes "$(cat ../container)" && sync"#);
    ratio_row("Linux 6.1, Docker, second run", ours, theirs, "ms", 0.05)
}

fn store_growth(bench: &Bench, edited: &Path) -> bool {
    let megabytes = || {
        bench.sh(r#"du --summarize --block-size=1 "$PROCTOR_HOME" | cut -f1 > ../size"#);
        fs::read_to_string(bench.folder.path().join("size"))
            .unwrap()
            .trim()
            .parse::<f64>()
            .unwrap()
            / 1e6
    };
    let before = megabytes();
    for round in 0..100 {
        append_line(edited, round);
        bench.time(&[PROCTOR, "capture"]);
    }
    let each = (megabytes() - before) / 100.0;
    println!(
        "| Linux 6.1, the store's growth for each of 100 captures | | | {each:.2} MB | 1 MB | {} |",
        yes_or_no(each <= 1.0)
    );
    each <= 1.0
}

fn output(bench: &Bench) -> bool {
    bench.sh("touch file");
    let flood = "yes 'test result: ok. 1 passed; 0 failed' | head -c 1000000000; true";
    let native = memory_row(
        "1 GB of output, native",
        bench.peak_megabytes(&[flood]),
        64.0,
    );
    native
        & memory_row(
            "1 GB of output, Docker",
            bench.peak_megabytes(&[flood, "--image", IMAGE]),
            64.0,
        )
}

/// A real suite, run twice over so that it takes more than five seconds, with its virtual environment in the tree.
fn suite(bench: &Bench) -> bool {
    bench.sh(&format!(
        "python3 -m venv .venv && .venv/bin/pip install -q pytest && .venv/bin/pip download -q --no-deps --no-binary more-itertools -d .. {SUITE}
        tar -xf ../more*.tar.gz --strip-components=1 && printf '.venv\\n__pycache__\\n' > .gitignore"
    ));
    bench.commit();
    let pytest = ".venv/bin/python -m pytest -q --keep-duplicates tests tests";
    bench.compare(
        "more-itertools' suite, native",
        &bench.tree.join("README.rst"),
        &[pytest],
        &["sh", "-c", pytest],
        7,
        1.1,
    )
}
