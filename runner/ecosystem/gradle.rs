//! Java and Kotlin, with Gradle.

use std::sync::LazyLock;

use regex::Regex;

use super::support::xml::is_test_engine;
use super::support::{
    Condition, Dependencies, Ecosystem, Folder, Host, Install, Probe, Protection, Registries,
    Script, Selection, code, folder, pattern, rule, settings, without_versions,
};
use crate::model::Result;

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
        // A repository named here decides where in the cache a module is.
        toolchains: &[folder("GRADLE_USER_HOME", ".gradle", "init.gradle")],
        location_variables: &["GRADLE_USER_HOME"],
        ..Host::NONE
    },
    dependencies: Dependencies {
        project_files: &[
            "build.gradle",
            "build.gradle.kts",
            "settings.gradle",
            "settings.gradle.kts",
        ],
        is_workspace: |folder| folder.has("settings.gradle") || folder.has("settings.gradle.kts"),
        probes: |_, _| vec![Probe::new(format!("{RESOLVE}\n{PROBE}"))],
        install,
        missing_signs: &["available for offline mode"],
        ..Dependencies::NONE
    },
    registries: Registries {
        settings: &[
            settings(folder("GRADLE_USER_HOME", ".gradle", "init.gradle")),
            settings(folder("GRADLE_USER_HOME", ".gradle", "init.gradle.kts")),
            settings(folder("GRADLE_USER_HOME", ".gradle", "gradle.properties")),
        ],
        survey: SURVEY,
        ..Registries::NONE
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

/// Gradle fetches a configuration only as a task uses it. Those that are not for compiling or testing may fail.
const RESOLVE: &str = r#"cat >/tmp/resolve.gradle <<'GROOVY'
allprojects { project ->
    project.tasks.register("proctorResolve") { doLast {
        project.configurations.findAll { it.canBeResolved }.each { configuration ->
            def isNeeded = configuration.name ==~ /(?i)(test)?(compile|runtime)Classpath/
            configuration.incoming.artifactView { lenient(!isNeeded); componentFilter { it instanceof ModuleComponentIdentifier } }.files.files
        }
    } }
}
GROOVY
gradle=gradle
[ ! -x gradlew ] || gradle=./gradlew
command -v $gradle || exit 127
resolve() { $gradle --no-daemon --console=plain -Dorg.gradle.configuration-cache=false --init-script /tmp/resolve.gradle "$@" proctorResolve; }"#;
/// A build script that does not compile is the check's own fault.
const PROBE: &str = r#"said=$(resolve --offline 2>&1) || case $said in *[Oo]ffline* | *'not resolve'* | *'was not found in'* | *Downloading*) exit 1 ;; *) exit 127 ;; esac"#;
/// Gradle ignores the usual variables for a proxy.
const FETCH: &str = r#"port=${http_proxy##*:}
[ -z "$port" ] || export JAVA_TOOL_OPTIONS="-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=$port -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=$port"
resolve && cd "$GRADLE_USER_HOME" && rm -rf gradle.properties daemon .tmp"#;
const SURVEY: &str = r#"echo 'def all = pluginManagement.repositories; [all.mavenCentral(), all.gradlePluginPortal(), all.google()].each { println it.url }' >settings.gradle
for gradle in gradle ~/.gradle/wrapper/dists/*/*/*/bin/gradle; do
    command -v "$gradle" >/dev/null && exec "$gradle" --offline --no-daemon --quiet --gradle-user-home /tmp/gradle projects
done"#;
const INPUTS: &str = "*.gradle *.gradle.kts gradle.properties gradle.lockfile gradlew gradle/ buildSrc/ build-logic/";

fn install(_: &dyn Folder) -> Result<Option<Install>> {
    Ok(Some(Install {
        fetch: Script::new(
            format!("{RESOLVE}\n{FETCH}"),
            INPUTS,
            "",
            "/.proctor/gradle",
        ),
        folders: &[("GRADLE_USER_HOME", "", ".proctor/gradle")],
        by_hand: "gradle test".to_owned(),
        ..Install::default()
    }))
}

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
