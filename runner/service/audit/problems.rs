//! What an audit found wrong.

use serde::Serialize;

use crate::model::exit_status;

const MAX_PROBLEMS: usize = 50;

#[derive(Default, Serialize)]
pub struct Problems {
    pub problems: Vec<String>,
    pub problems_omitted: u64,
}

impl Problems {
    pub(super) fn add(&mut self, problem: String) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(problem)
        } else {
            self.problems_omitted += 1
        }
    }

    pub fn exit_status(&self) -> u8 {
        if self.problems.is_empty() {
            exit_status::PASS
        } else {
            exit_status::UNVERIFIED
        }
    }
}
