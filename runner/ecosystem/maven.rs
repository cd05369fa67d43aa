//! Java, with Maven. What the JDK and JUnit need is here for Gradle too.

use super::support::xml::{elements, is_test_engine};
use super::support::{
    Condition, Dependencies, Ecosystem, Folder, Host, Install, Probe, Protection, Registries,
    Script, Selection, folder, rule, settings,
};
use crate::model::Result;

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "maven",
    manifests: &["pom.xml"],
    tools: &["mvn", "./mvnw"],
    commands: &[
        rule("mvnw", Condition::Exists, "./mvnw --offline test"),
        rule("pom.xml", Condition::Exists, "mvn --offline test"),
    ],
    offline: &[
        ("MAVEN_ARGS", "--offline"),
        // Maven takes a cached file only from the mirror that gave it, and a check has no settings to name that.
        (
            "MAVEN_OPTS",
            "-Daether.enhancedLocalRepository.trackingFilename=none",
        ),
    ],
    host: Host {
        caches: &[
            folder("", ".m2", "repository"),
            folder("", ".m2", "wrapper"),
        ],
        installation_markers: &["release"],
        location_variables: &["JAVA_HOME"],
        ..Host::NONE
    },
    dependencies: Dependencies {
        project_files: &["pom.xml"],
        is_workspace: |folder| folder.hint("pom.xml").contains("<modules>"),
        probes: |_, _| vec![Probe::new(format!("{TRIAL}\n{PROBE}"))],
        install,
        missing_signs: &["in offline mode"],
        ..Dependencies::NONE
    },
    registries: Registries {
        variables: &["mvnw_repourl"],
        settings: &[settings(folder("", ".m2", "settings.xml"))],
        survey: SURVEY,
        ..Registries::NONE
    },
    protection: Protection {
        tests: "*Test.java *Tests.java *Test.kt",
        hooks: "testng*.xml junit-platform.properties",
        scripts: "mvnw **/.mvn/*.config **/.mvn/extensions.xml **/META-INF/services/org.junit.* \
            **/META-INF/services/org.testng.*",
        readers: &[("pom.xml", pom)],
        package_files: "pom.xml",
        ..Protection::NONE
    },
    ..Ecosystem::NONE
};

/// Maven fetches a plugin only as it runs it, and a test engine only once it has a test. So the build is tried on a
/// made-up class and test in each module. The plugins that judge the real source are fetched, and skipped.
const TRIAL: &str = r#"find . -name .proctor -prune -o -name pom.xml -print | while read -r pom; do
    tests=$(sed -n 's|.*<testSourceDirectory>\(\${[^}]*}/\)\{0,1\}\(.*\)</testSourceDirectory>.*|\2|p' "$pom" | head -n 1)
    main=${pom%/*}/src/main/java tests=${pom%/*}/${tests:-src/test/java}
    mkdir -p "$main" "$tests" && echo 'class Trial {}' >"$main/Trial.java" && echo 'public class TrialTest {}' >"$tests/TrialTest.java"
done
maven=mvn
[ ! -x mvnw ] || maven=./mvnw
command -v $maven || exit 127
trial() {
    $maven --batch-mode --fail-never "$@" -Dtest=TrialTest -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false \
        -Dcheckstyle.skip -Drat.skip -Dlicense.skip -Denforcer.skip -Dspotless.check.skip test >/tmp/said 2>&1
    grep -v '^Progress' /tmp/said
    grep -q 'Scanning for projects' /tmp/said &&
        ! grep -E '(ERROR|FATAL).*([Nn]ot be resolved|not resolve|not transfer|not find artifact|resolvable|offline mode)' /tmp/said
}"#;
const PROBE: &str = "trial --offline";
/// Maven ignores the usual variables for a proxy.
macro_rules! proxy_settings {
    () => {
        r#"for protocol in http https; do
    echo "<proxy><id>$protocol</id><protocol>$protocol</protocol><host>127.0.0.1</host><port>${http_proxy##*:}</port></proxy>"
done | { echo '<settings><proxies>' && cat && echo '</proxies></settings>'; } >/tmp/proxy.xml
"#
    };
}
const FETCH: &str = concat!(
    proxy_settings!(),
    r#"if [ -n "$http_proxy" ]; then trial --global-settings /tmp/proxy.xml; else trial --offline; fi &&
    find "$MAVEN_USER_HOME" \( -name _remote.repositories -o -name '*.lastUpdated' \) -exec rm {} +"#
);
/// Maven tells its default repository to nobody, so it is seen asking for a plugin that does not exist.
const SURVEY: &str = concat!(
    proxy_settings!(),
    r#"for maven in mvn ~/.m2/wrapper/dists/*/*/bin/mvn ~/.m2/wrapper/dists/*/*/*/bin/mvn; do
    command -v "$maven" >/dev/null || continue
    "$maven" --global-settings /tmp/proxy.xml -Dmaven.repo.local=/tmp/m2 proctor.survey:none:0:none >/dev/null
    exit 0
done"#
);

fn install(_: &dyn Folder) -> Result<Option<Install>> {
    Ok(Some(Install {
        fetch: Script::new(
            format!("{TRIAL}\n{FETCH}"),
            "pom.xml mvnw .mvn/",
            "",
            "/.proctor/maven",
        ),
        folders: &[
            ("MAVEN_USER_HOME", "", ".proctor/maven"),
            (
                "MAVEN_OPTS",
                "-Dmaven.repo.local=",
                ".proctor/maven/repository",
            ),
        ],
        by_hand: "mvn test".to_owned(),
        ..Install::default()
    }))
}

/// The parts of a POM that say nothing about tests.
const POM_METADATA: [&str; 18] = [
    "version",
    "name",
    "description",
    "url",
    "inceptionYear",
    "organization",
    "licenses",
    "developers",
    "contributors",
    "scm",
    "issueManagement",
    "ciManagement",
    "mailingLists",
    "distributionManagement",
    "repositories",
    "pluginRepositories",
    "dependencyManagement",
    "reporting",
];

fn pom(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    for element in elements(text)? {
        let tag = element.tag();
        let is_metadata = element
            .path
            .get(1)
            .is_some_and(|part| POM_METADATA.contains(&part.as_str()));
        let is_version = (tag.to_lowercase().contains("version")
            || matches!(tag, "revision" | "project.build.outputTimestamp"))
            && !element.is_within("configuration");
        if is_metadata
            || is_version
            || matches!(tag, "project" | "modules" | "subprojects" | "properties")
        {
            continue;
        }
        if element.is_within("dependencies") {
            if tag == "artifactId" && is_test_engine(&element.text) {
                let side = if element.is_within("exclusions") {
                    &mut selection.excluded
                } else {
                    &mut selection.included
                };
                side.insert(element.fact());
            }
        } else if matches!(tag, "module" | "subproject") {
            selection.included.insert(element.fact());
        } else {
            selection.fixed.push(element.fact());
        }
    }
    Some(selection)
}
