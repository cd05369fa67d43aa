//! Reading the files that come with a request or a review.

use std::io::Read as _;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::CriterionDraft;
use super::toml_file::{self, named_tables};
use crate::model::{Error, InputCode, Result, Review, Size};
use crate::text_file;

const MAX_SIZE: Size = Size(1 << 20);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CriteriaFile {
    #[serde(deserialize_with = "named_tables")]
    criteria: Vec<CriterionDraft>,
}

pub fn read_criteria(folder: &Path, file: &Path) -> Result<Vec<CriterionDraft>> {
    let CriteriaFile { criteria } = read_structured(folder, file, InputCode::Criteria)?;
    if criteria.is_empty() {
        return Err(Error::invalid(
            InputCode::Criteria,
            format!("{} holds no criterion.", file.display()),
            "Add a table such as [criteria.applies-once], with its `text`.",
        ));
    }
    Ok(criteria)
}

pub fn read_review(folder: &Path, file: &Path) -> Result<Review> {
    read_structured(folder, file, InputCode::Review)
}

pub fn read_spec(folder: &Path, file: &Path) -> Result<String> {
    read_text(folder, file, InputCode::Path)
}

/// `-` is standard input.
fn read_text(folder: &Path, file: &Path, code: InputCode) -> Result<String> {
    let invalid = |problem: String, remedy: &str| {
        Error::invalid(code, format!("{}{problem}.", file.display()), remedy)
    };
    let mut bytes = Vec::new();
    let read = if file == Path::new("-") {
        std::io::stdin()
            .take(MAX_SIZE.0 + 1)
            .read_to_end(&mut bytes)
    } else {
        std::fs::File::open(folder.join(file))
            .and_then(|opened| opened.take(MAX_SIZE.0 + 1).read_to_end(&mut bytes))
    };
    if read.map_err(|cause| {
        invalid(
            format!(" cannot be read: {cause}"),
            "Name a file that exists.",
        )
    })? as u64
        > MAX_SIZE.0
    {
        return Err(invalid(
            format!(" is larger than the limit of {MAX_SIZE}"),
            "Shorten it.",
        ));
    }
    text_file::decode(&bytes).map_err(|line| {
        invalid(
            format!(", line {line}: this is not UTF-8 text"),
            "Save the file as UTF-8.",
        )
    })
}

/// JSON or TOML, told apart by the first character, which in TOML cannot be a brace.
fn read_structured<T: DeserializeOwned>(folder: &Path, file: &Path, code: InputCode) -> Result<T> {
    let text = read_text(folder, file, code)?;
    let place = file.display().to_string();
    let text = without_fence(&text);
    if text.trim_start().starts_with('{') {
        toml_file::parse_json(text, &place, code)
    } else {
        toml_file::parse(text.as_bytes(), &place, code)
    }
}

/// Agents often write a file as a Markdown code block. The first line end stays, so that lines keep their numbers.
fn without_fence(text: &str) -> &str {
    let inside = text
        .strip_prefix("```")
        .and_then(|rest| rest.get(rest.find('\n')?..)?.trim_end().strip_suffix("```"));
    inside.unwrap_or(text)
}
