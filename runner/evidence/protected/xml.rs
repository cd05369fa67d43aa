//! The selection of tests in Maven's and MSBuild's project files.

use quick_xml::events::Event;

use super::selection::Selection;

const MAX_DEPTH: usize = 64;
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
/// Without one of these, the tests that it ran still compile, and are no longer found.
const TEST_ENGINES: [&str; 7] = ["junit", "testng", "spock", "xunit", "nunit", "mstest", "test.sdk"];
const MSBUILD_SETTINGS: [&str; 9] = [
    "test",
    "runsettings",
    "enabledefault",
    "defaultitemexcludes",
    "defineconstants",
    "import",
    "target/",
    "custombefore",
    "customafter",
];

/// One element, without its children.
struct Element {
    /// The tags from the root down, each with its condition if it has one.
    path: Vec<String>,
    attributes: Vec<(String, String)>,
    text: String,
}

impl Element {
    fn tag(&self) -> &str {
        self.path.last().and_then(|step| step.split(' ').next()).unwrap_or_default()
    }

    fn is_within(&self, tag: &str) -> bool {
        self.path.iter().any(|step| step == tag)
    }

    fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn fact(&self) -> String {
        let attributes: Vec<_> = self.attributes.iter().filter(|(key, _)| !key.starts_with("Version")).collect();
        format!("{} {attributes:?} {}", self.path.join("/"), self.text.trim())
    }
}

fn elements(text: &str) -> Option<Vec<Element>> {
    let mut parser = quick_xml::Reader::from_str(text);
    parser.config_mut().expand_empty_elements = true;
    let mut open: Vec<Element> = Vec::new();
    let mut closed = Vec::new();
    loop {
        let more = match parser.read_event().ok()? {
            Event::Start(_) if open.len() == MAX_DEPTH => return None,
            Event::Start(tag) => {
                let attributes = tag
                    .attributes()
                    .map(|found| found.ok().map(|found| (found.key.0.to_owned(), found.value.to_string())));
                let mut element = Element {
                    path: open.last().map(|parent| parent.path.clone()).unwrap_or_default(),
                    attributes: attributes.collect::<Option<_>>()?,
                    text: String::new(),
                };
                let condition = element.attribute("Condition").map(|condition| format!(" if {condition:.200}"));
                element.path.push(format!("{:.200}{}", tag.local_name().as_ref(), condition.unwrap_or_default()));
                open.push(element);
                continue;
            }
            Event::End(_) => {
                closed.push(open.pop()?);
                continue;
            }
            Event::Text(text) => text.to_string(),
            Event::CData(text) => text.to_string(),
            Event::GeneralRef(name) => name.to_string(),
            Event::Eof => return open.is_empty().then_some(closed),
            _ => continue,
        };
        open.last_mut().into_iter().for_each(|element| element.text.push_str(&more));
    }
}

pub fn is_test_engine(dependency: &str) -> bool {
    let dependency = dependency.to_lowercase();
    TEST_ENGINES.iter().any(|engine| dependency.contains(engine))
}

pub fn pom(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    for element in elements(text)? {
        let tag = element.tag();
        let is_metadata = element.path.get(1).is_some_and(|part| POM_METADATA.contains(&part.as_str()));
        let is_version = (tag.to_lowercase().contains("version")
            || matches!(tag, "revision" | "project.build.outputTimestamp"))
            && !element.is_within("configuration");
        if is_metadata || is_version || matches!(tag, "project" | "modules" | "subprojects" | "properties") {
            continue;
        }
        if element.is_within("dependencies") {
            if tag == "artifactId" && is_test_engine(&element.text) {
                let side =
                    if element.is_within("exclusions") { &mut selection.excluded } else { &mut selection.included };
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

pub fn msbuild(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    for element in elements(text)? {
        let steps: Vec<_> = element.path.iter().skip(1).filter_map(|step| step.split(' ').next()).collect();
        let path = steps.join("/").to_lowercase();
        let is_version = path.ends_with("version");
        match element.tag() {
            "PackageReference" if element.attribute("Remove").is_some() => selection.fixed.push(element.fact()),
            "PackageReference" if element.attribute("Include").is_some_and(is_test_engine) => {
                selection.included.insert(element.fact());
            }
            "Compile" if element.attribute("Remove").or(element.attribute("Exclude")).is_some() => {
                selection.excluded.insert(element.fact());
            }
            "Compile" if element.attribute("Include").is_some_and(|file| file.to_lowercase().contains("test")) => {
                selection.included.insert(element.fact());
            }
            "Target" => selection.fixed.push(element.fact()),
            _ if !is_version && MSBUILD_SETTINGS.iter().any(|setting| path.contains(setting)) => {
                selection.fixed.push(element.fact())
            }
            _ => {}
        }
    }
    Some(selection)
}

/// A solution in XML, or a project that only lists others.
pub fn project_list(text: &str) -> Option<Selection> {
    let mut selection = Selection::default();
    for element in elements(text)? {
        match (element.tag(), element.attribute("Path").or(element.attribute("Include"))) {
            ("Project" | "ProjectReference", Some(path)) if element.attribute("Exclude").is_none() => {
                let conditions: Vec<_> = element.path.iter().filter(|step| step.contains(" if ")).collect();
                selection.included.insert(format!("{path} {conditions:?}"));
            }
            ("Folder" | "File" | "ItemGroup", _) => {}
            _ => selection.fixed.push(element.fact()),
        }
    }
    Some(selection)
}
