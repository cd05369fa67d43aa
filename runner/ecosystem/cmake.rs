//! C and C++, with CMake.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::support::{
    Build, Builds, Condition, Ecosystem, Folder, Manifest, Notice, Outputs, Protection, Rule,
    Selection, pattern, rule, without_versions,
};
use crate::model::{Command, Result};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "cmake",
    manifests: &["CMakeLists.txt"],
    commands: &[Rule {
        filling: test_options,
        ..rule(
            "CMakeLists.txt",
            Condition::Holds(has_tests),
            BUILD_AND_TEST,
        )
    }],
    builds: Some(Builds {
        build: |command, _, _| before_ctest(command),
        // The compiler lists what it read. CMake keeps its first answers, and any output that it no longer makes.
        notices: |changed| {
            if changed.is_prose() {
                Notice::ByDate
            } else {
                changed.noticed_in(&SOURCES)
            }
        },
        variable: None,
        kind: Outputs::Steps { scraps: &[] },
        is_resumable: true,
    }),
    protection: Protection {
        scripts: "CTestCustom.* CTestTestfile.cmake",
        test_projects: "CMakeLists.txt",
        readers: &[
            ("CMakeLists.txt *.cmake", |text| {
                Some(selection(text, false))
            }),
            ("CMakePresets.json", presets),
        ],
        readers_among_tests: &[("CMakeLists.txt *.cmake", |text| Some(selection(text, true)))],
        shared_folders: "cmake",
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

const BUILD_AND_TEST: &str = "cmake -B .proctor/cmake{} && cmake --build .proctor/cmake --parallel $(nproc) && \
    ctest --test-dir .proctor/cmake --output-on-failure --no-tests=error";
const SOURCES: [&str; 8] = [
    "*.c", "*.cc", "*.cpp", "*.cxx", "*.h", "*.hh", "*.hpp", "*.hxx",
];
/// CMake knows no more of what these read than the project tells it.
const WITHOUT_GENERATORS: &str = r#"! grep -rzilE --include=CMakeLists.txt --include='*.cmake' 'add_custom_command\s*\(\s*OUTPUT|try_(run|compile)\s*\(' "$top" ||
    { echo 'proctor: these files generate or try sources, so the build is not kept.'; exit 1; }"#;
const MAX_DEPTH: usize = 32;
const SWITCHES: [&str; 7] = [
    "disabled",
    "will_fail",
    "skip_",
    "pass_regular_expression",
    "labels",
    "configurations",
    "test_filter",
];
/// A quoted string is matched too, so that a `#` in it can be kept.
static COMMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"("[^"]*")|#\[=*\[(?s:.*?)\]=*\]|#.*"#));
static COMMAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(\w+)\s*\(((?:"[^"]*"|\([^()]*\)|[^()"])*)\)"#));

/// The very text that the check starts with, since CMake's cache keeps the options and variables of its first run.
fn before_ctest(command: &Command) -> Option<Build> {
    static STEPS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^\s*(cmake\b[^&;|\n]* -B ?(?:\./)?([\w.][\w./-]*)(?: [^&;|\n]*)?&&\s*cmake --build [^&;|\n]*)&&\s*ctest\b",
        )
    });
    let Command::Shell(script) = command else {
        return None;
    };
    // Every check is asked, and compiling the pattern takes a millisecond.
    let found = script.contains("ctest").then(|| STEPS.captures(script))?;
    let [steps, folder] = found?.extract().1;
    let folder = folder.trim_end_matches('/');
    (folder != "." && !folder.contains("..")).then(|| Build {
        script: format!("{WITHOUT_GENERATORS}\n{steps}"),
        outputs: vec![format!("**/{folder}/")],
        ..Build::default()
    })
}

/// The name, in lower case, and the arguments of each command.
fn commands(text: &str) -> Vec<(String, Vec<String>)> {
    let text = COMMENT.replace_all(text, "$1");
    let command = |found: regex::Captures| {
        let arguments = found[2].split_whitespace().map(str::to_owned);
        (found[1].to_lowercase(), arguments.collect())
    };
    COMMAND.captures_iter(&text).map(command).collect()
}

fn has_tests(folder: &dyn Folder, file: &str) -> Result<bool> {
    let all = commands(&folder.text(file)?.unwrap_or_default());
    let has = |wanted: &str| all.iter().any(|(name, _)| name == wanted);
    let includes_ctest = all
        .iter()
        .any(|(name, arguments)| name == "include" && arguments == &["CTest"]);
    let is_wrapped = folder.hint("Makefile").contains("ctest");
    Ok(has("project") && (has("enable_testing") || includes_ctest) && !is_wrapped)
}

/// Switches on the options with names such as `FOO_BUILD_TESTS` that are off by default.
fn test_options(folder: &dyn Folder) -> String {
    static OPTION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)^([a-z0-9]+_)??((build|enable|with)_?)?(unit_?)?test(s|ing)?$")
    });
    let is_negative = |name: &str| {
        ["NO_", "SKIP_", "DISABLE_"]
            .iter()
            .any(|word| name.starts_with(word))
    };
    let all = commands(&folder.hint("CMakeLists.txt"));
    let is_on = |name: &String| {
        let mut options = all
            .iter()
            .filter(|(command, arguments)| command == "option" && arguments.first() == Some(name));
        // CTest's own is on by default.
        options
            .next()
            .map_or(name == "BUILD_TESTING", |(_, arguments)| {
                arguments.last().is_some_and(|last| last == "ON")
            })
    };
    let switches = all
        .iter()
        .filter(|(command, _)| command == "option" || command == "if");
    let names = switches.filter_map(|(_, arguments)| arguments.first());
    let names: BTreeSet<_> = names
        .filter(|name| {
            OPTION.is_match(name) && !is_negative(name) && !is_on(name) && *name != "TEST"
        })
        .collect();
    names
        .into_iter()
        .map(|name| format!(" -D{name}=ON"))
        .collect()
}

fn presets(text: &str) -> Option<Selection> {
    let Manifest {
        whole,
        mut selection,
    } = Manifest::json(text)?.fixed(&["/testPresets"]);
    for preset in whole["configurePresets"].as_array().into_iter().flatten() {
        let variables = preset["cacheVariables"].as_object().into_iter().flatten();
        let about_tests = variables.filter(|(name, _)| name.to_lowercase().contains("test"));
        selection
            .fixed
            .extend(about_tests.map(|(name, value)| format!("{} {name} {value}", preset["name"])));
    }
    Some(selection)
}

/// Each command about tests is a fact, together with the conditions and loops around it.
fn selection(text: &str, is_all_about_tests: bool) -> Selection {
    let text = COMMENT.replace_all(text, "$1");
    let mut selection = Selection::default();
    let mut blocks: Vec<String> = Vec::new();
    for found in COMMAND.captures_iter(&text) {
        let name = found[1].to_lowercase();
        let arguments: Vec<_> = found[2].split_whitespace().collect();
        let command = format!("{name} {}", without_versions(&arguments.join(" ")));
        let lowercase = command.to_lowercase();
        let fact = |command: &str| format!("{blocks:?} {command}");
        let is_about_tests = is_all_about_tests || lowercase.contains("test");
        let is_off =
            |word: &&str| ["off", "false", "no", "0"].contains(&word.to_lowercase().as_str());
        match name.as_str() {
            "if" | "foreach" | "while" | "function" | "macro" => {
                blocks.push(format!("{command:.200}"))
            }
            "else" | "elseif" => blocks
                .last_mut()
                .into_iter()
                .for_each(|block| *block = format!("{block:.400} {command:.200}")),
            "endif" | "endforeach" | "endwhile" | "endfunction" | "endmacro" => drop(blocks.pop()),
            "return" => drop(selection.excluded.insert(fact(&command))),
            "add_subdirectory" => drop(selection.included.insert(fact(&command))),
            "project"
            | "message"
            | "find_package"
            | "target_link_libraries"
            | "fetchcontent_declare" => {}
            _ if !is_about_tests => {}
            // These hold lists, to which a test may be added.
            "set" | "list" | "option" | "add_executable" | "target_sources" => {
                let subject = arguments
                    .iter()
                    .take(if name == "list" { 2 } else { 1 })
                    .copied()
                    .collect::<Vec<_>>()
                    .join(" ");
                let takes_away = subject.contains("REMOVE")
                    || subject.starts_with("FILTER")
                    || subject.contains("CTEST");
                for item in &arguments {
                    let side = if takes_away || is_off(item) {
                        &mut selection.excluded
                    } else {
                        &mut selection.included
                    };
                    side.insert(fact(&format!(
                        "{name} {subject} {}",
                        without_versions(item)
                    )));
                }
            }
            _ if SWITCHES.iter().any(|switch| lowercase.contains(switch)) => {
                selection.excluded.insert(fact(&command));
                selection
                    .included
                    .extend(name.contains("add_").then(|| fact(&command)));
            }
            _ => drop(selection.included.insert(fact(&command))),
        }
        blocks.truncate(MAX_DEPTH);
    }
    selection
}
