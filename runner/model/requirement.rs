//! A tool that the environment must offer: `TOOL[>=VERSION]`.

use std::fmt;
use std::str::FromStr;

use super::serde_as_text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub tool: String,
    minimum: Option<String>,
}

impl Requirement {
    pub fn needs_version(&self) -> bool {
        self.minimum.is_some()
    }

    /// `version` is what the tool reported, if it reported one.
    pub fn is_met_by(&self, version: Option<&str>) -> bool {
        let Some(minimum) = &self.minimum else {
            return true;
        };
        version
            .and_then(numbers)
            .zip(numbers(minimum))
            .is_some_and(|(found, minimum)| found >= minimum)
    }

    /// The first dotted number in a tool's `--version` text, or else its first plain number.
    pub fn version_in(text: &str) -> Option<&str> {
        let mut candidates = text
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .map(|word| word.trim_matches('.'))
            .filter(|word| numbers(word).is_some());
        candidates
            .clone()
            .find(|word| word.contains('.'))
            .or_else(|| candidates.next())
    }
}

/// Trailing zeros are dropped, so that 20 and 20.0 compare as equal.
fn numbers(version: &str) -> Option<Vec<u64>> {
    let mut numbers = version
        .split('.')
        .map(|part| part.parse().ok())
        .collect::<Option<Vec<u64>>>()?;
    while numbers.last() == Some(&0) {
        numbers.pop();
    }
    Some(numbers)
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (tool, minimum) = match text.split_once(">=") {
            Some((tool, minimum)) => (tool.trim(), Some(minimum.trim().trim_start_matches('v'))),
            None => (text.trim(), None),
        };
        let is_name = tool.starts_with(|c: char| c.is_ascii_alphanumeric())
            && tool
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c));
        if !is_name || minimum.is_some_and(|version| numbers(version).is_none()) {
            return Err(format!(
                "`{text}` is not a requirement; write a tool's name, or one such as node>=20.1"
            ));
        }
        Ok(Self {
            tool: tool.to_owned(),
            minimum: minimum.map(str::to_owned),
        })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool)?;
        self.minimum
            .iter()
            .try_for_each(|minimum| write!(f, ">={minimum}"))
    }
}

serde_as_text!(Requirement);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let met = |requirement: &str, version| {
            requirement
                .parse::<Requirement>()
                .unwrap()
                .is_met_by(version)
        };
        assert!(met("python3>=3.9", Some("3.11.2")));
        assert!(met("node >= 20.0", Some("20")));
        assert!(met("make", None));
        assert!(!met("node>=20", Some("18.19.1")));
        assert!(!met("node>=20", None));
    }

    #[test]
    fn the_version_is_found_in_a_banner() {
        assert_eq!(
            Requirement::version_in("x86_64-gcc (Debian 12.2.0-14)"),
            Some("12.2.0")
        );
        assert_eq!(
            Requirement::version_in("go version go1.22.1 linux/amd64"),
            Some("1.22.1")
        );
        assert_eq!(Requirement::version_in("less 590"), Some("590"));
    }
}
