//! The cost of one run.

use crate::bench::{Bench, IMAGE, append_line, memory_row};

const LINUX: &str = "/usr/src/linux-source-6.1.tar.xz";
const SUITE: &str = "more-itertools==10.2.0";

pub const CASES: &[crate::Case] =
    &[("native", native), ("docker", docker), ("linux", linux), ("output", output), ("suite", suite)];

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
