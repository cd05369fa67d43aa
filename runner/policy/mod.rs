//! Policies, `proctor.toml`, and the admission of a request under them.

mod admission;
mod criteria;
mod load;
mod project;
mod run_spec;
mod toml_file;
mod written;

pub use criteria::CriterionDraft;
pub use load::Policy;
pub use project::{Project, ProjectSetup};
pub use run_spec::RunSpec;
pub use toml_file::{parse as parse_toml, parse_json};
pub use written::{read_criteria, read_review, read_spec};

pub use crate::model::PROJECT_FILE;
pub use crate::model::settings::{Protection, SetupNetwork};
