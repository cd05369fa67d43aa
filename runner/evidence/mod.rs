//! What runs and reviews show about a change, beyond the checks' outcomes.

mod base_run;
mod comparison;
mod counts;
mod criteria;
mod findings;
mod gate;
mod history;
mod lineage;
mod matching;
mod protected;
mod review;
mod revoked;
mod run;
pub mod signs;
mod tested;

pub use base_run::*;
pub use comparison::*;
pub use counts::*;
pub use criteria::{CriterionRow, CriterionStatus, criterion_rows};
pub use findings::{Clues, judge};
pub use gate::{GateCase, GateCode, GateEvidence, GateReason, GateRules, Required, Weighed, weigh};
pub use history::{History, Objection};
pub use lineage::{Edits, diff_digest, differ_only_in_blanks};
pub use matching::{FindingStatus, MatchedFinding, match_findings};
pub use protected::Protected;
pub use review::check_review;
pub use revoked::adverse_part;
pub use run::{Run, RunPolicy, has_project_setup};
pub use tested::*;
