//! Finding protected credentials in requests and files, and redacting them from output.

mod committed;
mod encodings;
mod files;
mod formats;
mod logins;
mod redactor;
mod secrets;
mod variables;

pub use committed::Baseline;
pub use files::{FileScanner, Treatment, is_withheld_by_name};
pub use logins::{logins_in, without_logins};
pub use redactor::Redactor;
pub use secrets::{Secrets, Source};
pub use variables::is_distinctive;

pub use crate::model::settings::Rules;

#[cfg(test)]
fn secrets_of(values: &[&str]) -> Secrets {
    let rules = Rules {
        values: values.iter().map(|value| (*value).to_owned()).collect(),
        ..Rules::default()
    };
    Secrets::new([], &rules).unwrap()
}
