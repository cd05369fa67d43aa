//! `commits.csv`.

use std::io::{Read, Write};

use super::table::Row;
use crate::model::plain::spreadsheet_cell;

/// Those from here on are put in words, which a later release may choose otherwise.
const WORDED_FROM: &str = "why";

fn joined<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(items.into_iter().map(String::as_str)).join(" | ")
}

fn shown(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

type Column = (&'static str, fn(&Row) -> String);

const COLUMNS: &[Column] = &[
    ("commit", |row| row.commit.clone()),
    ("gate", |row| row.gate.to_string()),
    ("date", |row| row.date.to_string()),
    ("subject", |row| row.subject.clone()),
    ("authors", |row| joined(&row.authors)),
    ("committer", |row| row.committer.clone()),
    ("pull", |row| shown(row.pull.as_ref())),
    ("checks", |row| joined(&row.checks)),
    ("reviewers", |row| joined(&row.reviewers)),
    ("waivers", |row| joined(&row.waivers)),
    ("failed_attempts", |row| joined(&row.failed_attempts)),
    ("tested", |row| shown(row.tested)),
    ("timing", |row| shown(row.timing)),
    ("opened_at", |row| {
        shown(row.opened.as_ref().map(|opened| opened.at))
    }),
    ("opened_by", |row| {
        shown(row.opened.as_ref().map(|opened| &opened.by))
    }),
    ("ledger_index", |row| {
        shown(row.opened.as_ref().map(|opened| opened.index))
    }),
    ("policy", |row| {
        shown(row.opened.as_ref().map(|opened| opened.policy))
    }),
    ("requests", |row| joined(&row.requests)),
    (WORDED_FROM, |row| row.why.clone()),
];

fn cells(row: &Row) -> impl Iterator<Item = String> {
    COLUMNS
        .iter()
        .map(|(_, value)| spreadsheet_cell(value(row)))
}

pub fn write(rows: &[Row], out: &mut dyn Write) -> std::io::Result<()> {
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .from_writer(out);
    writer.write_record(COLUMNS.iter().map(|(name, _)| name))?;
    for row in rows {
        writer.write_record(cells(row))?;
    }
    writer.flush()
}

/// The error completes the sentence "The file …".
pub fn compare(rows: &[Row], source: impl Read) -> Result<(), String> {
    let unreadable = |cause| format!("cannot be read: {cause}");
    let mut reader = csv::Reader::from_reader(source);
    if !reader
        .headers()
        .map_err(unreadable)?
        .iter()
        .eq(COLUMNS.iter().map(|(name, _)| *name))
    {
        return Err("has other columns".to_owned());
    }
    let mut records = reader.records();
    for row in rows {
        let record = records.next().transpose().map_err(unreadable)?;
        let record = record.filter(|record| record.get(0) == Some(&row.commit));
        let record = record
            .ok_or_else(|| format!("does not have the row of {:.12} in its place", row.commit))?;
        let columns = COLUMNS.iter().take_while(|(name, _)| *name != WORDED_FROM);
        for (((name, _), worked_out), found) in columns.zip(cells(row)).zip(&record) {
            if worked_out != found {
                return Err(format!(
                    "gives {:.12} the `{name}` {found:?}, and the evidence gives {worked_out:?}",
                    row.commit
                ));
            }
        }
    }
    records.next().map_or(Ok(()), |_| {
        Err("has a row for no commit of the range".to_owned())
    })
}
