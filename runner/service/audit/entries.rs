//! Holding the ledger's entries against the receipts and remarks that they name.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde::de::IgnoredAny;

use super::problems::Problems;
use crate::model::{Digest, Outcome, RequestId, Result, text};
use crate::receipt::ledger::{Entry, Start};
use crate::receipt::{Claims, Opened, PREDICATE_TYPE, REMARK_TYPE, Trust};
use crate::store::{LedgerRow, Transaction};

#[derive(Default, Serialize)]
pub struct Entries {
    pub starts: u64,
    pub receipts: u64,
    pub remarks: u64,
    pub changes: u64,
    pub without_receipt: Vec<Start>,
}

#[derive(Clone, Copy, Default)]
struct Attempts {
    count: u32,
    unsuccessful: u32,
}

pub struct Reader<'a> {
    transaction: &'a Transaction<'a>,
    trust: &'a Trust,
    origin: &'a str,
    entries: Entries,
    pub problems: Problems,
    /// The starts that have no receipt yet, each with the attempts that were confirmed before it.
    open: BTreeMap<RequestId, Vec<(Start, Attempts)>>,
    /// The starts that receipts have confirmed, by attempt key.
    confirmed: HashMap<Digest, Attempts>,
}

impl<'a> Reader<'a> {
    pub fn new(transaction: &'a Transaction<'a>, trust: &'a Trust, origin: &'a str) -> Self {
        let (entries, problems, open, confirmed) = Default::default();
        Self {
            transaction,
            trust,
            origin,
            entries,
            problems,
            open,
            confirmed,
        }
    }

    pub fn read(&mut self, row: &LedgerRow) -> Result<()> {
        let index = row.index;
        let entry: Entry = match serde_json::from_slice(&row.entry) {
            Ok(entry) => entry,
            Err(cause) => {
                self.problems
                    .add(format!("Entry {index} cannot be read: {cause}."));
                return Ok(());
            }
        };
        if let Some(request) = entry.request()
            && row.request != Some(request.to_string())
        {
            self.problems.add(format!(
                "Entry {index} has lost its request, {request:.12}."
            ));
        }
        let (kind, request, checked) = match entry {
            Entry::Change(_) => {
                self.entries.changes += 1;
                if !row.is_change {
                    self.problems.add(format!(
                        "Entry {index} was taken out of the list of changes."
                    ));
                }
                return Ok(());
            }
            Entry::Start(start) => {
                self.entries.starts += 1;
                let earlier = self
                    .confirmed
                    .get(&start.attempt_key)
                    .copied()
                    .unwrap_or_default();
                self.open
                    .entry(start.request)
                    .or_default()
                    .push((start, earlier));
                return Ok(());
            }
            Entry::Receipt {
                request, envelope, ..
            } => {
                self.entries.receipts += 1;
                let stored = with_digest(self.transaction.envelope(request)?, envelope);
                (
                    "receipt",
                    request,
                    self.check_receipt(request, index, stored),
                )
            }
            Entry::Remark {
                request, envelope, ..
            } => {
                self.entries.remarks += 1;
                let stored = with_digest(self.transaction.remark_envelopes(request)?, envelope);
                let opened = stored.and_then(|bytes| {
                    let opened = Opened::<IgnoredAny>::parse(&bytes, REMARK_TYPE)?;
                    self.trust
                        .check(&opened, self.origin, index.try_into().ok())
                });
                ("remark", request, opened)
            }
        };
        if let Err(problem) = checked {
            self.problems.add(format!(
                "The {kind} of entry {index}, for the request {request:.12}, {problem}."
            ));
        }
        Ok(())
    }

    fn check_receipt(
        &mut self,
        request: RequestId,
        index: i64,
        stored: Result<Vec<u8>, String>,
    ) -> Result<(), String> {
        let starts = self.open.remove(&request).unwrap_or_default();
        let opened = Opened::<Claims>::parse(&stored?, PREDICATE_TYPE)?;
        self.trust
            .check(&opened, self.origin, index.try_into().ok())?;
        let claims = opened.predicate;
        if claims.request != request {
            return Err("is another request's".to_owned());
        }
        for check in claims.started() {
            let start = starts.iter().find(|(start, _)| start.check == check.index);
            let (start, earlier) =
                start.ok_or_else(|| format!("follows no start of check {}", check.index))?;
            let confirmed = self.confirmed.entry(start.attempt_key).or_default();
            confirmed.count += 1;
            confirmed.unsuccessful += u32::from(check.outcome != Outcome::Succeeded.name());
            let claimed = &check.earlier_attempts;
            for (claimed, known, what) in [
                (claimed.count, earlier.count, "earlier attempt"),
                (
                    claimed.unsuccessful,
                    earlier.unsuccessful,
                    "unsuccessful attempt",
                ),
            ] {
                if claimed < known.into() {
                    let claimed = text::count(claimed, what);
                    return Err(format!(
                        "counts {claimed} of check {}, and the ledger has {known}",
                        check.index
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(Entries, Problems)> {
        let (receipts, remarks) = self.transaction.count_envelopes()?;
        for (kind, stored, entered) in [
            ("receipt", receipts, self.entries.receipts),
            ("remark", remarks, self.entries.remarks),
        ] {
            if stored != entered {
                self.problems.add(format!(
                    "The store holds {}, and the ledger {entered}.",
                    text::count(stored, kind)
                ));
            }
        }
        self.entries.without_receipt = self
            .open
            .into_values()
            .flatten()
            .map(|(start, _)| start)
            .collect();
        self.entries.without_receipt.sort_by_key(|start| start.at);
        Ok((self.entries, self.problems))
    }
}

fn with_digest(
    envelopes: impl IntoIterator<Item = Vec<u8>>,
    digest: Digest,
) -> Result<Vec<u8>, String> {
    envelopes
        .into_iter()
        .find(|bytes| Digest::of(bytes) == digest)
        .ok_or_else(|| "was removed or altered".to_owned())
}
