//! The values in the `[kubernetes]` section of a policy.

use serde::{Deserialize, Serialize};

/// A name that Kubernetes allows, and that is therefore safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct Namespace(String);

impl Namespace {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Namespace {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if (1..64).contains(&name.len())
            && name.chars().all(is_allowed)
            && name.trim_matches('-') == name
        {
            return Ok(Self(name));
        }
        Err(format!(
            "`{name}` is not a namespace, which has up to 63 lower-case letters, digits and inner hyphens"
        ))
    }
}

/// As in a pod's spec. The API server would drop a misspelt key, and so tolerate more than was meant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Toleration {
    key: Option<String>,
    operator: Option<String>,
    value: Option<String>,
    effect: Option<String>,
    toleration_seconds: Option<i64>,
}
