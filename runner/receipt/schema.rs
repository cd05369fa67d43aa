//! Generates `docs/receipt.schema.json`. `PROCTOR_TEST_UPDATE=1 cargo test --lib schema` rewrites it.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::predicate::{Predicate, Time};
use super::statement::{PREDICATE_TYPE, STATEMENT_TYPE, Statement};
use crate::model::*;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/receipt.schema.json");

/// Fields that are always written today, and that earlier receipts lack. Every new field belongs here.
const ADDED_LATER: [(&str, &[&str]); 4] = [
    ("Predicate", &["repository"]),
    ("PolicyEntry", &["key"]),
    ("EnvironmentEntry", &["key", "asked", "usual_image"]),
    ("Snapshot", &["view", "empty_folders"]),
];

macro_rules! describe {
    ($($name:ident => $schema:tt,)+) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

describe! {
    Digest => { "type": "string", "pattern": "^[0-9a-f]{64}$" },
    RequestId => { "type": "string", "pattern": "^[0-9a-f]{32}$" },
    Time => { "type": "string", "format": "date-time" },
    RepoPath => { "type": "string", "description": "A backslash is doubled, and a byte that is not UTF-8 is written \\xNN." },
    HostPath => { "type": "string" },
    Requirement => { "type": "string" },
    FindingCode => { "type": "string", "description": "results.md lists the codes." },
}

/// A later release may add codes, so today's are only examples.
macro_rules! describe_codes {
    ($($name:ident),+) => {
        describe! { $($name => { "type": "string", "examples": $name::NAMES },)+ }
    };
}

describe_codes!(
    BackendKind,
    BaseResult,
    BlockerCode,
    Change,
    Conversion,
    Effect,
    LayerKind,
    Limit
);
describe_codes!(Outcome, ProtectedKind, RestsOn, Verdict, WorkspaceMode);

/// Describes a struct by its fields. It does not compile unless they are the struct's own, with their types.
macro_rules! describe_fields {
    ($($name:ident { $($(#[$meta:meta])* $field:ident: $type:ty),+ })+) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                #[derive(JsonSchema)]
                struct Fields {
                    $($(#[$meta])* $field: $type),+
                }
                let _ = |fields: Fields| $name { $($field: fields.$field),+ };
                Fields::json_schema(generator)
            }
        }
    )+};
}

describe_fields! {
    Approval { by: Identity, #[schemars(with = "Time")] at: jiff::Timestamp }
    KeptOutput { #[doc = "The digest of the stored log."] sha256: Digest, bytes: u64, dropped_bytes: u64 }
    Artifact { path: RepoPath, sha256: Digest, bytes: u64, executable: bool }
    Attempts { count: u64, unsuccessful: u64, listed: Vec<Attempt> }
    Attempt {
        request: RequestId,
        check: usize,
        outcome: Outcome,
        #[schemars(default, skip_serializing_if = "Vec::is_empty")] lowered_by: Vec<FindingCode>
    }
}

/// Leaves room for the fields and kinds of later releases, and drops what only concerns Rust.
fn open_up(schema: &mut Schema) {
    schema.remove("default");
    if schema.get("additionalProperties") == Some(&Value::Bool(false)) {
        schema.remove("additionalProperties");
    }
    if schema
        .get("format")
        .is_some_and(|format| format != "date-time")
    {
        schema.remove("format");
    }
    if let Some(Value::Array(variants)) = schema.remove("oneOf") {
        let kinds: Vec<_> = variants
            .iter()
            .map(|variant| &variant["properties"]["kind"]["const"])
            .collect();
        let mut fields: Map<_, _> = variants
            .iter()
            .flat_map(|variant| variant["properties"].as_object().unwrap().clone())
            .collect();
        fields["kind"] = json!({ "type": "string", "examples": kinds });
        *schema = json_schema!({ "type": "object", "required": ["kind"], "properties": fields });
    }
}

fn generate() -> Schema {
    let settings = SchemaSettings::draft2020_12()
        .for_serialize()
        .with_transform(RecursiveTransform(open_up));
    let mut schema = settings
        .into_generator()
        .into_root_schema_for::<Statement<Predicate>>()
        .to_value();
    schema["title"] = "proctor receipt".into();
    schema["description"] =
        "The payload of receipt.json. Later releases may add fields and codes; \
        treat a code that you do not know as not passing."
            .into();
    let fields = &mut schema["properties"];
    fields["_type"] = json!({ "const": STATEMENT_TYPE });
    fields["predicateType"] = json!({ "const": PREDICATE_TYPE });
    fields["subject"]["minItems"] = 1.into();
    fields["subject"]["maxItems"] = 1.into();
    for (name, added) in ADDED_LATER {
        let required = schema["$defs"][name]["required"].as_array_mut().unwrap();
        required.retain(|field| !added.contains(&field.as_str().unwrap()));
    }
    schema.try_into().unwrap()
}

#[test]
fn the_published_schema_is_current() {
    let text = serde_json::to_string_pretty(&generate()).unwrap() + "\n";
    if std::env::var_os("PROCTOR_TEST_UPDATE").is_some() {
        std::fs::write(FILE, &text).unwrap();
    }
    assert!(
        std::fs::read_to_string(FILE).unwrap() == text,
        "run `PROCTOR_TEST_UPDATE=1 cargo test --lib schema`"
    );
}
