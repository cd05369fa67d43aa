//! Finding and showing requests.

use super::{Report, Service};
use crate::model::{Error, IdPrefix, InputCode, Record, Result, text};

impl Service {
    pub(super) fn find(&self, id: &IdPrefix) -> Result<Record> {
        self.store()?.read(|transaction| transaction.record(transaction.find_request(id)?))
    }

    pub fn show(&self, id: &IdPrefix) -> Result<Report> {
        let record = self.find(id)?;
        self.report(&record, self.applicability(&record.request.snapshot))
    }
}

pub(super) fn check_number(record: &Record, number: usize) -> Result<()> {
    check_number_among(record.results.len(), number)
}

pub(super) fn check_number_among(count: usize, number: usize) -> Result<()> {
    (1..=count).contains(&number).then_some(()).ok_or_else(|| {
        let message = format!("There is no check {number}: the request has {}.", text::count(count, "check"));
        Error::invalid(InputCode::Usage, message, format!("Give --check a number from 1 to {count}."))
    })
}
