//! Java, with Maven. What the JDK and JUnit need is here for Gradle too.

use super::support::xml::{elements, is_test_engine};
use super::support::{Condition, Ecosystem, Host, Protection, Selection, folder, rule};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "maven",
    manifests: &["pom.xml"],
    tools: &["mvn", "./mvnw"],
    commands: &[
        rule("mvnw", Condition::Exists, "./mvnw --offline test"),
        rule("pom.xml", Condition::Exists, "mvn --offline test"),
    ],
    offline: &[("MAVEN_ARGS", "--offline")],
    host: Host {
        caches: &[
            folder("", ".m2", "repository"),
            folder("", ".m2", "wrapper"),
        ],
        installation_markers: &["release"],
        location_variables: &["JAVA_HOME"],
        ..Host::NONE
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
