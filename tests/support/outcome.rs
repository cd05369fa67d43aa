//! What one invocation of proctor gave, with assertions that show all of it when they fail.

use serde_json::Value;

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    /// Null unless stdout is exactly one JSON document.
    pub json: Value,
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "status {}\n--- stdout\n{:.9000}\n--- stderr\n{:.3000}",
            self.status, self.stdout, self.stderr
        )
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        Self {
            status: output.status.code().unwrap_or(-1),
            json: serde_json::from_slice(&output.stdout).unwrap_or_default(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self}");
        self
    }

    #[track_caller]
    pub fn has(self, pointer: &str, expected: impl Into<Value>) -> Self {
        assert_eq!(
            self.json.pointer(pointer),
            Some(&expected.into()),
            "at {pointer}\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn text(&self, pointer: &str) -> &str {
        self.json
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_else(|| panic!("no text at {pointer}\n{self}"))
    }

    #[track_caller]
    pub fn id(&self) -> String {
        self.text("/id").to_owned()
    }

    #[track_caller]
    pub fn tail(&self) -> &str {
        self.text("/checks/0/output/tail")
    }

    fn each(&self, list: &str, field: &str) -> Vec<&str> {
        self.json[list]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|item| item[field].as_str())
            .collect()
    }

    #[track_caller]
    pub fn outcomes(self, expected: &[&str]) -> Self {
        assert_eq!(self.each("checks", "outcome"), expected, "{self}");
        self
    }

    #[track_caller]
    pub fn passes(self) -> Self {
        self.has("/verdict", "pass").exits(0)
    }

    #[track_caller]
    pub fn blocked(self, code: &str) -> Self {
        assert!(!self.text("/blocker/remedy").is_empty());
        self.has("/blocker/code", code).exits(3)
    }

    /// Refused at admission.
    #[track_caller]
    pub fn refused(self, code: &str) -> Self {
        self.blocked(code)
            .has("/id", Value::Null)
            .has("/receipt", Value::Null)
    }

    #[track_caller]
    pub fn invalid(self, code: &str) -> Self {
        assert!(!self.text("/error/remedy").is_empty());
        self.has("/error/code", code).exits(2)
    }

    #[track_caller]
    pub fn finds(self, code: &str) -> Self {
        assert!(
            self.each("findings", "code").contains(&code),
            "no finding {code}\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn does_not_find(self, code: &str) -> Self {
        assert!(
            !self.each("findings", "code").contains(&code),
            "unexpected finding {code}\n{self}"
        );
        self
    }

    /// Each write of the first check as `change path`, with a star if it was declared.
    #[track_caller]
    pub fn writes(self, expected: &[&str]) -> Self {
        let describe = |write: &Value| {
            let star = if write["declared"] == true { " *" } else { "" };
            format!(
                "{} {}{star}",
                write["change"].as_str().unwrap(),
                write["path"].as_str().unwrap()
            )
        };
        let found: Vec<_> = self.json["checks"][0]["writes"]
            .as_array()
            .unwrap()
            .iter()
            .map(describe)
            .collect();
        assert_eq!(found, expected, "{self}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "expected {text:?} in\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "did not expect {text:?} in\n{self}"
        );
        self
    }
}
