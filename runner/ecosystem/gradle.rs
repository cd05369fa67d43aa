//! Java and Kotlin, with Gradle.

use std::sync::LazyLock;

use regex::Regex;

use super::support::xml::is_test_engine;
use super::support::{
    Condition, Ecosystem, Host, Protection, Selection, code, folder, pattern, rule,
    without_versions,
};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "gradle",
    manifests: &["build.gradle", "build.gradle.kts"],
    tools: &["gradle", "./gradlew"],
    commands: &[
        rule("gradlew", Condition::Exists, "./gradlew --offline test"),
        rule("build.gradle", Condition::Exists, "gradle --offline test"),
        rule(
            "build.gradle.kts",
            Condition::Exists,
            "gradle --offline test",
        ),
    ],
    host: Host {
        caches: &[
            folder("GRADLE_USER_HOME", ".gradle", "caches"),
            folder("GRADLE_USER_HOME", ".gradle", "wrapper"),
        ],
        location_variables: &["GRADLE_USER_HOME"],
        ..Host::NONE
    },
    protection: Protection {
        scripts: "gradlew",
        readers: &[
            ("*.gradle *.gradle.kts", build_script),
            ("gradle.properties", properties),
        ],
        shared_folders: "buildSrc build-logic gradle",
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

/// A whole line that only names a dependency, as `testImplementation("a:b:1")` does.
static DEPENDENCY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\w*((?i:api|implementation|compile|compileOnly|runtime|runtimeOnly|annotationProcessor)|kapt|ksp|classpath)[ (][^;{}=]*$",
    )
});
static INCLUDE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(include(Build)?\b)?([ (),]|['"][^'"]*['"])*$"#));
static METADATA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(version|group|description)\s*=?\s*['"][^'"$]*['"]$"#));

fn build_script(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    let mut depth = 0_usize;
    // The depth outside the block of dependencies that is open.
    let mut dependencies = None;
    let mut is_in_include = false;
    for line in code(text, "//") {
        let outer_depth = depth;
        depth = (depth + line.matches('{').count()).saturating_sub(line.matches('}').count());
        // Deeper down, `include` is a task's filter.
        is_in_include =
            depth == 0 && (is_in_include || line.starts_with("include")) && INCLUDE.is_match(line);
        let one_dependency = line
            .strip_prefix("dependencies {")
            .and_then(|rest| rest.strip_suffix('}'))
            .map(str::trim);
        let dependency = one_dependency
            .or(dependencies.map(|_| line))
            .filter(|line| DEPENDENCY.is_match(line));
        if line == "dependencies {" {
            dependencies = Some(outer_depth);
        } else if let Some(dependency) = dependency {
            selection
                .included
                .extend(is_test_engine(dependency).then(|| without_versions(dependency)));
        } else if is_in_include {
            selection.included.extend(
                line.split(['\'', '"'])
                    .skip(1)
                    .step_by(2)
                    .map(|name| name.trim_start_matches(':').to_owned()),
            );
        } else {
            let ends_dependencies =
                dependencies.take_if(|outside| depth <= *outside).is_some() && line == "}";
            if !ends_dependencies && !METADATA.is_match(line) {
                selection.fixed.push(without_versions(line));
            }
        }
    }
    Some(selection)
}

fn properties(text: &str) -> Option<Selection> {
    let is_about_tests = |line: &&str| {
        let key = line.split('=').next().unwrap_or_default().to_lowercase();
        ["test", "skip", "exclude"]
            .iter()
            .any(|word| key.contains(word))
            && !key.contains("version")
    };
    Some(Selection {
        fixed: code(text, "#")
            .filter(is_about_tests)
            .map(str::to_owned)
            .collect(),
        ..Selection::default()
    })
}
