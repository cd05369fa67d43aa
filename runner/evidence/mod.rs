//! What runs and reviews show about a change, beyond the checks' outcomes.

mod base_run;
mod counts;
mod criteria;
mod findings;
mod gate;
mod history;
mod matching;
mod protected;
mod review;
mod tested;

pub use base_run::{Side, compare_with_base};
pub use counts::{Counted, read_junit};
pub use criteria::{CriterionRow, CriterionStatus, criterion_rows};
pub use findings::{Clues, judge};
pub use gate::{GateCase, GateCode, GateEvidence, GateReason, weigh};
pub use history::{Entry, History};
pub use matching::{FindingStatus, MatchedFinding, match_findings};
pub use protected::Protected;
pub use review::check_review;
pub use tested::{Tested, count_tests};
