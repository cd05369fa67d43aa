//! Reading project files that are XML.

use quick_xml::events::Event;

const MAX_DEPTH: usize = 64;
/// Without one of these, the tests that it ran still compile, and are no longer found.
const TEST_ENGINES: [&str; 7] = [
    "junit", "testng", "spock", "xunit", "nunit", "mstest", "test.sdk",
];

/// One element, without its children.
pub struct Element {
    /// The tags from the root down, each with its condition if it has one.
    pub path: Vec<String>,
    attributes: Vec<(String, String)>,
    pub text: String,
}

impl Element {
    pub fn tag(&self) -> &str {
        self.path
            .last()
            .and_then(|step| step.split(' ').next())
            .unwrap_or_default()
    }

    pub fn is_within(&self, tag: &str) -> bool {
        self.path.iter().any(|step| step == tag)
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn fact(&self) -> String {
        let attributes: Vec<_> = self
            .attributes
            .iter()
            .filter(|(key, _)| !key.starts_with("Version"))
            .collect();
        format!(
            "{} {attributes:?} {}",
            self.path.join("/"),
            self.text.trim()
        )
    }
}

pub fn elements(text: &str) -> Option<Vec<Element>> {
    let mut parser = quick_xml::Reader::from_str(text);
    parser.config_mut().expand_empty_elements = true;
    let mut open: Vec<Element> = Vec::new();
    let mut closed = Vec::new();
    loop {
        let more = match parser.read_event().ok()? {
            Event::Start(_) if open.len() == MAX_DEPTH => return None,
            Event::Start(tag) => {
                let attributes = tag.attributes().map(|found| {
                    found
                        .ok()
                        .map(|found| (found.key.0.to_owned(), found.value.to_string()))
                });
                let mut element = Element {
                    path: open
                        .last()
                        .map(|parent| parent.path.clone())
                        .unwrap_or_default(),
                    attributes: attributes.collect::<Option<_>>()?,
                    text: String::new(),
                };
                let condition = element
                    .attribute("Condition")
                    .map(|condition| format!(" if {condition:.200}"));
                element.path.push(format!(
                    "{:.200}{}",
                    tag.local_name().as_ref(),
                    condition.unwrap_or_default()
                ));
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
        open.last_mut()
            .into_iter()
            .for_each(|element| element.text.push_str(&more));
    }
}

pub fn is_test_engine(dependency: &str) -> bool {
    let dependency = dependency.to_lowercase();
    TEST_ENGINES
        .iter()
        .any(|engine| dependency.contains(engine))
}
