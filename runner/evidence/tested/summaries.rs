//! When a runner that was started owes a summary.
//!
//! These are the runners that can be made to exit before they print anything. The others announce themselves.

use crate::evidence::counts::Runner;

/// Options with which no program runs its tests.
const QUERIES: [&str; 4] = ["--version", "--help", "-h", "-V"];

pub struct Summary {
    pub runner: Runner,
    pub programs: &'static [&'static str],
    /// The files, in its folder or above, and the variable that it takes more options from.
    pub settings: &'static [&'static str],
    pub variable: &'static str,
    /// With one of these it runs no test, or prints elsewhere.
    silencers: &'static [&'static str],
    /// These choose a reporter, which must then be one of the readable ones.
    reporter_options: &'static [&'static str],
    readable_reporters: &'static [&'static str],
}

const PLAIN: Summary = Summary {
    runner: Runner::Junit,
    programs: &[],
    settings: &[],
    variable: "",
    silencers: &[],
    reporter_options: &[],
    readable_reporters: &[],
};

pub static SUMMARIES: [Summary; 9] = [
    Summary {
        runner: Runner::Pytest,
        programs: &["pytest", "py.test", "pytest-3"],
        settings: &[
            "pytest.ini",
            ".pytest.ini",
            "pytest.toml",
            "pyproject.toml",
            "tox.ini",
            "setup.cfg",
        ],
        variable: "PYTEST_ADDOPTS",
        silencers: &[
            "--co",
            "--collect-only",
            "--collectonly",
            "--markers",
            "--cache-show",
            "--fixtures",
            "--setup-plan",
            "no:terminal",
            "--tap",
            "--tap-stream",
            "--rich",
            "--emoji",
            "pytest-tldr",
            "-VV",
        ],
        ..PLAIN
    },
    Summary {
        runner: Runner::Unittest,
        programs: &["unittest"],
        ..PLAIN
    },
    Summary {
        runner: Runner::Jest,
        programs: &["jest", "jest.js"],
        settings: &[
            "package.json",
            "jest.config.js",
            "jest.config.cjs",
            "jest.config.mjs",
            "jest.config.ts",
            "jest.config.json",
        ],
        silencers: &[
            "-v",
            "--listTests",
            "--showConfig",
            "--clearCache",
            "--init",
            "-o",
            "--onlyChanged",
            "--changedSince",
            "--lastCommit",
        ],
        reporter_options: &["--reporters", "reporters"],
        readable_reporters: &["default", "summary"],
        ..PLAIN
    },
    Summary {
        runner: Runner::Mocha,
        programs: &["mocha", "_mocha", "mocha.js"],
        settings: &[
            "package.json",
            ".mocharc.js",
            ".mocharc.cjs",
            ".mocharc.json",
            ".mocharc.jsonc",
            ".mocharc.yml",
            ".mocharc.yaml",
            "test/mocha.opts",
        ],
        variable: "MOCHA_OPTIONS",
        silencers: &["init", "--list-reporters", "--list-interfaces", "extends"],
        reporter_options: &["--reporter", "-R", "reporter"],
        readable_reporters: &["spec", "dot", "list", "min", "progress", "tap"],
    },
    Summary {
        runner: Runner::Node,
        variable: "NODE_OPTIONS",
        silencers: &["--check", "-c", "--test-reporter-destination"],
        reporter_options: &["--test-reporter"],
        readable_reporters: &["spec", "tap"],
        ..PLAIN
    },
    Summary {
        runner: Runner::Rspec,
        programs: &["rspec"],
        settings: &[".rspec", ".rspec-local", "spec/spec_helper.rb"],
        variable: "SPEC_OPTS",
        silencers: &[
            "-v",
            "--init",
            "--out",
            "-o",
            "--bisect",
            "-fj",
            "-fh",
            "-ff",
            "config.output_stream",
        ],
        reporter_options: &[
            "--format",
            "-f",
            "config.formatter",
            "config.default_formatter",
            "config.add_formatter",
        ],
        readable_reporters: &["p", "progress", "d", "doc", "documentation"],
    },
    Summary {
        runner: Runner::Minitest,
        silencers: &["-c"],
        ..PLAIN
    },
    Summary {
        runner: Runner::Phpunit,
        programs: &["phpunit", "phpunit.phar"],
        settings: &["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"],
        silencers: &[
            "--list-tests",
            "--list-tests-xml",
            "--list-test-files",
            "--list-groups",
            "--list-suites",
            "--atleast-version",
            "--migrate-configuration",
            "--warm-coverage-cache",
            "--no-output",
            "--no-results",
            "--teamcity",
            "--debug",
            "--printer",
            "printerClass",
            "extensions",
        ],
        ..PLAIN
    },
    Summary {
        runner: Runner::Dotnet,
        silencers: &[
            "-t",
            "--list-tests",
            "-noconsolelogger",
            "--noconsolelogger",
        ],
        ..PLAIN
    },
];

impl Summary {
    /// `options` are the words of its arguments and of its settings.
    pub fn is_owed(&self, arguments: &[String], options: &[&str]) -> bool {
        let is_silenced = arguments
            .iter()
            .any(|argument| QUERIES.contains(&argument.as_str()))
            || options.iter().any(|option| self.silencers.contains(option))
            || self.runner == Runner::Pytest && has_no_progress(options);
        let mut reporters = options
            .windows(2)
            .filter(|pair| self.reporter_options.contains(&pair[0]));
        !is_silenced && reporters.all(|pair| self.readable_reporters.contains(&pair[1]))
    }
}

/// Under -qq, pytest's only sign of an end is `[100%]`, which it leaves out when it does not capture output.
fn has_no_progress(options: &[&str]) -> bool {
    let short = options
        .iter()
        .filter_map(|option| option.strip_prefix('-'))
        .filter(|letters| !letters.starts_with(['-', 'r']));
    let quietness = short
        .clone()
        .map(|letters| letters.matches('q').count())
        .sum::<usize>()
        + options
            .iter()
            .filter(|option| **option == "--quiet")
            .count();
    let hides_progress = [
        "--capture",
        "console_output_style",
        "log_cli",
        "--log-cli-level",
        "--setup-show",
    ];
    options.contains(&"--verbosity")
        || quietness >= 2
            && (short.clone().any(|letters| letters.contains('s'))
                || options.iter().any(|option| hides_progress.contains(option)))
}
