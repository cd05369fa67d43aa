//! What every tool has.

use std::time::Duration;

use rmcp::model::{CallToolResult, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::mcp::session::Session;
use crate::model::{InputCode, Result};
use crate::service::parse_json;

/// How long a call waits for checks, which leaves time to answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(38);

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub only_reads: bool,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub call: fn(&Session, Value) -> Result<CallToolResult>,
}

impl Tool {
    pub fn describe(&self) -> rmcp::model::Tool {
        let mut generator = SchemaSettings::draft2020_12()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator();
        let mut schema = (self.schema)(&mut generator);
        let schema = schema.ensure_object();
        schema.entry("properties").or_insert(serde_json::json!({}));
        rmcp::model::Tool::new(self.name, self.description, schema.clone()).with_annotations(
            ToolAnnotations::new()
                .read_only(self.only_reads)
                .destructive(false)
                .open_world(false),
        )
    }
}

pub(super) fn read<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    parse_json(&arguments.to_string(), "The arguments", InputCode::Usage)
}
