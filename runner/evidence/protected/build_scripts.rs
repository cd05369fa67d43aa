//! The selection of tests in build files that are read a line or a command at a time.

use std::sync::LazyLock;

use regex::Regex;

use super::selection::Selection;
use super::xml::is_test_engine;

const MAX_CMAKE_DEPTH: usize = 32;
const PYTHON_SECTIONS: [&str; 6] = ["tool:pytest", "pytest", "tox", "testenv", "aliases", "coverage:"];
const CMAKE_SWITCHES: [&str; 7] =
    ["disabled", "will_fail", "skip_", "pass_regular_expression", "labels", "configurations", "test_filter"];

static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d+(\.\d+)+([-.+][0-9A-Za-z]+)*"));
/// A whole line that only names a dependency, as `testImplementation("a:b:1")` does.
static GRADLE_DEPENDENCY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\w*((?i:api|implementation|compile|compileOnly|runtime|runtimeOnly|annotationProcessor)|kapt|ksp|classpath)[ (][^;{}=]*$",
    )
});
static GRADLE_INCLUDE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(include(Build)?\b)?([ (),]|['"][^'"]*['"])*$"#));
static GRADLE_METADATA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(version|group|description)\s*=?\s*['"][^'"$]*['"]$"#));
/// A quoted string is matched too, so that a `#` in it can be kept.
static CMAKE_COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"("[^"]*")|#\[=*\[(?s:.*?)\]=*\]|#.*"#));
static CMAKE_COMMAND: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(\w+)\s*\(((?:"[^"]*"|\([^()]*\)|[^()"])*)\)"#));

#[expect(clippy::unwrap_used, reason = "the patterns are constants, and the tests use each")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// The trimmed lines that are not empty or comments.
fn code<'a>(text: &'a str, comment: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().map(str::trim).filter(move |line| !line.is_empty() && !line.starts_with(comment))
}

fn without_versions(line: &str) -> String {
    VERSION.replace_all(line, "N").into_owned()
}

/// Makefiles and the like, where any line may be part of the command that runs the tests.
pub fn recipes(text: &str) -> Option<Selection> {
    // A backslash carries a comment over to the next line.
    let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty());
    let lines = lines.filter(|line| !line.starts_with('#') || line.ends_with('\\'));
    let is_about_version = |line: &str| line.to_lowercase().contains("version") && !line.starts_with(['\t', ' ']);
    let fixed =
        lines.map(|line| if is_about_version(line) { without_versions(line) } else { line.to_owned() }).collect();
    Some(Selection { fixed, ..Selection::default() })
}

pub fn python_ini(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    let mut section = "";
    let mut key = "";
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with(['#', ';'])) {
        if let Some(title) = line.strip_prefix('[') {
            section = title;
            key = "";
        } else if !line.starts_with([' ', '\t']) {
            key = line.split(['=', ':']).next().unwrap_or_default().trim();
        }
        let is_about_tests = key == "pytest11" || PYTHON_SECTIONS.iter().any(|known| section.starts_with(known));
        if is_about_tests && !matches!(key, "deps" | "requires" | "description" | "minversion") {
            selection.fixed.push(line.trim_end().to_owned());
        }
    }
    Some(selection)
}

pub fn pnpm_workspace(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    let mut key = "";
    for line in
        text.lines().map(|line| line.split(" #").next().unwrap_or_default()).filter(|line| !line.starts_with('#'))
    {
        let values = match line.split_once(':').filter(|_| !line.starts_with([' ', '-'])) {
            Some((name, values)) => {
                key = name.trim_matches(['\'', '"']);
                values
            }
            None => line.trim_start().trim_start_matches("- "),
        };
        let values = values.split(',').map(|value| value.trim_matches([' ', '[', ']', '\'', '"', '\r']));
        for value in values.filter(|value| !value.is_empty()) {
            match key {
                "packages" => selection.add_pattern(key, value),
                "scriptShell" | "nodeOptions" | "bail" | "filter" => selection.fixed.push(format!("{key} {value}")),
                _ => {}
            }
        }
    }
    Some(selection)
}

/// The arguments of a directive, in either of its forms.
fn go_directive(text: &str, name: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut is_in_block = false;
    for line in code(text, "//").map(|line| line.split("//").next().unwrap_or_default().trim()) {
        match line.strip_prefix(name).map(str::trim).filter(|_| !is_in_block) {
            Some("(") => is_in_block = true,
            Some(argument) => found.push(argument.to_owned()),
            None if line == ")" => is_in_block = false,
            None => found.extend(is_in_block.then(|| line.to_owned())),
        }
    }
    found
}

pub fn go_module(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    selection.excluded.extend(go_directive(text, "ignore"));
    // `./...` does not enter a folder that has a module of its own.
    selection.excluded.extend((!text.is_empty()).then(|| "the folder".to_owned()));
    Some(selection)
}

pub fn go_workspace(text: &str) -> Option<Selection> {
    Some(Selection { included: go_directive(text, "use").into_iter().collect(), ..Selection::default() })
}

pub fn gradle(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    let mut depth = 0_usize;
    // The depth outside the block of dependencies that is open.
    let mut dependencies = None;
    let mut is_in_include = false;
    for line in code(text, "//") {
        let outer_depth = depth;
        depth = (depth + line.matches('{').count()).saturating_sub(line.matches('}').count());
        // Deeper down, `include` is a task's filter.
        is_in_include = depth == 0 && (is_in_include || line.starts_with("include")) && GRADLE_INCLUDE.is_match(line);
        let one_dependency = line.strip_prefix("dependencies {").and_then(|rest| rest.strip_suffix('}')).map(str::trim);
        let dependency = one_dependency.or(dependencies.map(|_| line)).filter(|line| GRADLE_DEPENDENCY.is_match(line));
        if line == "dependencies {" {
            dependencies = Some(outer_depth);
        } else if let Some(dependency) = dependency {
            selection.included.extend(is_test_engine(dependency).then(|| without_versions(dependency)));
        } else if is_in_include {
            selection
                .included
                .extend(line.split(['\'', '"']).skip(1).step_by(2).map(|name| name.trim_start_matches(':').to_owned()));
        } else {
            let ends_dependencies = dependencies.take_if(|outside| depth <= *outside).is_some() && line == "}";
            if !ends_dependencies && !GRADLE_METADATA.is_match(line) {
                selection.fixed.push(without_versions(line));
            }
        }
    }
    Some(selection)
}

pub fn gradle_properties(text: &str) -> Option<Selection> {
    let is_about_tests = |line: &&str| {
        let key = line.split('=').next().unwrap_or_default().to_lowercase();
        ["test", "skip", "exclude"].iter().any(|word| key.contains(word)) && !key.contains("version")
    };
    Some(Selection {
        fixed: code(text, "#").filter(is_about_tests).map(str::to_owned).collect(),
        ..Selection::default()
    })
}

/// A project is tested if the solution names it, and builds it in the configuration.
pub fn solution(text: &str) -> Option<Selection> {
    let projects = code(text, "#").filter(|line| line.starts_with("Project(") && line.contains("proj\""));
    let projects = projects.filter_map(|line| line.split(',').nth(1)).map(str::trim);
    let builds = code(text, "#").filter(|line| line.contains(".Build.0"));
    Some(Selection { included: projects.chain(builds).map(str::to_owned).collect(), ..Selection::default() })
}

pub fn cmake(text: &str) -> Option<Selection> {
    Some(cmake_selection(text, false))
}

pub fn cmake_of_tests(text: &str) -> Option<Selection> {
    Some(cmake_selection(text, true))
}

/// Each command about tests is a fact, together with the conditions and loops around it.
fn cmake_selection(text: &str, is_all_about_tests: bool) -> Selection {
    let text = CMAKE_COMMENT.replace_all(text, "$1");
    let mut selection = Selection::default();
    let mut blocks: Vec<String> = Vec::new();
    for found in CMAKE_COMMAND.captures_iter(&text) {
        let name = found[1].to_lowercase();
        let arguments: Vec<_> = found[2].split_whitespace().collect();
        let command = format!("{name} {}", without_versions(&arguments.join(" ")));
        let lowercase = command.to_lowercase();
        let fact = |command: &str| format!("{blocks:?} {command}");
        let is_about_tests = is_all_about_tests || lowercase.contains("test");
        let is_off = |word: &&str| ["off", "false", "no", "0"].contains(&word.to_lowercase().as_str());
        match name.as_str() {
            "if" | "foreach" | "while" | "function" | "macro" => blocks.push(format!("{command:.200}")),
            "else" | "elseif" => {
                blocks.last_mut().into_iter().for_each(|block| *block = format!("{block:.400} {command:.200}"))
            }
            "endif" | "endforeach" | "endwhile" | "endfunction" | "endmacro" => drop(blocks.pop()),
            "return" => drop(selection.excluded.insert(fact(&command))),
            "add_subdirectory" => drop(selection.included.insert(fact(&command))),
            "project" | "message" | "find_package" | "target_link_libraries" | "fetchcontent_declare" => {}
            _ if !is_about_tests => {}
            // These hold lists, to which a test may be added.
            "set" | "list" | "option" | "add_executable" | "target_sources" => {
                let subject =
                    arguments.iter().take(if name == "list" { 2 } else { 1 }).copied().collect::<Vec<_>>().join(" ");
                let takes_away =
                    subject.contains("REMOVE") || subject.starts_with("FILTER") || subject.contains("CTEST");
                for item in &arguments {
                    let side =
                        if takes_away || is_off(item) { &mut selection.excluded } else { &mut selection.included };
                    side.insert(fact(&format!("{name} {subject} {}", without_versions(item))));
                }
            }
            _ if CMAKE_SWITCHES.iter().any(|switch| lowercase.contains(switch)) => {
                selection.excluded.insert(fact(&command));
                selection.included.extend(name.contains("add_").then(|| fact(&command)));
            }
            _ => drop(selection.included.insert(fact(&command))),
        }
        blocks.truncate(MAX_CMAKE_DEPTH);
    }
    selection
}
