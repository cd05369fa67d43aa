//! in-toto's statement, which ties a predicate to the snapshot that it is about.

use serde::{Deserialize, Serialize};

use crate::model::{Digest, Request};

pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
pub const PREDICATE_TYPE: &str = "urn:proctor:receipt:v1";
pub const REMARK_TYPE: &str = "urn:proctor:remark:v1";

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Statement<P> {
    #[serde(rename = "_type")]
    pub kind: String,
    pub subject: Vec<Subject>,
    #[serde(rename = "predicateType")]
    pub predicate_type: String,
    pub predicate: P,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Subject {
    name: String,
    pub digest: SubjectDigest,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct SubjectDigest {
    pub sha256: Digest,
    git_tree: Digest,
}

impl<P> Statement<P> {
    /// A statement whose subject is the request's snapshot.
    pub fn about(request: &Request, predicate_type: &str, predicate: P) -> Self {
        let id = request.snapshot.id;
        Self {
            kind: STATEMENT_TYPE.to_owned(),
            subject: vec![Subject {
                name: "snapshot".to_owned(),
                digest: SubjectDigest {
                    sha256: id,
                    git_tree: id,
                },
            }],
            predicate_type: predicate_type.to_owned(),
            predicate,
        }
    }
}
