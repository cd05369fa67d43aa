//! Reading the TOML that people write, with errors that say where and what to do.

use serde::de::DeserializeOwned;

use crate::model::{Error, InputCode, Result, text};
use crate::text_file::decode;

/// `place` names the file in messages. They never quote a value, which could be a credential.
pub fn parse<T: DeserializeOwned>(bytes: &[u8], place: &str, code: InputCode) -> Result<T> {
    let text = decode(bytes).map_err(|line| {
        Error::invalid(code, format!("{place}, line {line}: this is not UTF-8 text."), "Save the file as UTF-8.")
    })?;
    toml::from_str(&text).map_err(|fault| {
        let before = fault.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let whole_line = text.lines().nth(line - 1).unwrap_or_default();
        let problem = without_quoted_value(fault.message().trim_end());
        Error::invalid(code, format!("{place}, line {line}: {problem}."), remedy(fault.message(), whole_line))
    })
}

fn without_quoted_value(message: &str) -> String {
    match (message.find(": string \""), message.rfind("\", expected")) {
        (Some(start), Some(end)) if start < end => format!("{}: a string{}", &message[..start], &message[end + 1..]),
        _ => message.to_owned(),
    }
}

fn remedy(message: &str, line: &str) -> String {
    // serde writes "unknown field `typed`, expected one of `a`, `b`".
    let mut quoted = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown ") {
        return match quoted.next().and_then(|typed| text::nearest(typed, quoted)) {
            Some(nearest) => format!("Did you mean `{nearest}`?"),
            None => "Use one of the names listed, or remove the line.".to_owned(),
        };
    }
    if message.starts_with("missing field") {
        return format!("Add `{}` to that table.", message.split('`').nth(1).unwrap_or_default());
    }
    if message.starts_with("invalid type") {
        return "Numbers, true and false go without quotes, text in quotes, and a list in square brackets.".to_owned();
    }
    if line.contains(['“', '”', '‘', '’']) {
        "Replace the curly quotes on that line with straight ones.".to_owned()
    } else if line.chars().any(|c| c.is_whitespace() && !c.is_ascii() || c == '\u{200b}') {
        "That line holds a space that is not an ordinary one. Type it again.".to_owned()
    } else {
        "Correct that line. Text goes in quotes, as in key = \"value\".".to_owned()
    }
}
