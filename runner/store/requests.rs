//! Requests, the results of their checks, and their receipts.

use rusqlite::params;

use super::database::parse;
use super::retention::{admitted_life, after};
use super::{POSITION, Store, Transaction, from_json, json, only_match, parsed, to_json};
use crate::model::{
    Attempt, Attempts, CheckResult, Digest, IdPrefix, Record, RequestId, Result, RunnerId,
};

/// A receipt names this many earlier attempts, and counts the rest.
const MAX_ATTEMPTS_LISTED: u32 = 100;

impl Store {
    pub fn record(&self, id: RequestId) -> Result<Record> {
        self.read(|transaction| transaction.record(id))
    }

    pub fn find(&self, id: &IdPrefix) -> Result<Record> {
        self.read(|transaction| transaction.record(transaction.find_request(id)?))
    }
}

impl Transaction<'_> {
    pub fn add_request(&self, record: &Record) -> Result<()> {
        let request = &record.request;
        let life = admitted_life(request, "output").max(admitted_life(request, "snapshots"));
        self.execute(
            "INSERT INTO requests (id, reuse_key, created_at, kept_until, requester, snapshot, commit_id, request)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                request.id.to_string(),
                request.reuse_key().0,
                request.created_at.as_microsecond(),
                after(request.expires_at, life).as_microsecond(),
                request.requester.name,
                request.snapshot.id.to_string(),
                request.snapshot.commit,
                to_json(request)?,
            ],
        )?;
        (1..=record.results.len()).try_for_each(|number| self.save_result(record, number))
    }

    pub fn save_result(&self, record: &Record, number: usize) -> Result<()> {
        let Some((_, check, result)) = record.checks().find(|row| row.0 == number) else {
            return Ok(());
        };
        let insert =
            format!("INSERT OR REPLACE INTO checks VALUES ({POSITION}, ?2, ?3, ?4, ?5, ?6)");
        let values = params![
            record.request.id.to_string(),
            u32::try_from(number).unwrap_or(u32::MAX),
            result
                .started_at
                .map(|_| record.request.attempt_key(check).0),
            result.outcome.name(),
            result.runner.map(|runner| runner.to_string()),
            to_json(result)?
        ];
        self.execute(&insert, values)
    }

    /// Saves what belongs to the request as a whole. `envelope` is the receipt, once there is one.
    pub fn save_progress(&self, record: &Record, envelope: Option<&[u8]>) -> Result<()> {
        self.execute(
            &format!("INSERT OR REPLACE INTO progress VALUES ({POSITION}, ?2, ?3, ?4, ?5, ?6)"),
            params![
                record.request.id.to_string(),
                record.approval.as_ref().map(to_json).transpose()?,
                record.cancel_requested,
                record.receipt.map(|receipt| receipt.to_string()),
                record.verdict().map(|verdict| verdict.name()),
                envelope
            ],
        )
    }

    /// Notes who is to sign a request whose checks have all ended, or that nobody is any longer. The first check's
    /// row holds that, so that `held` finds the request if its signer dies.
    pub fn set_signer(&self, id: RequestId, signer: Option<RunnerId>) -> Result<()> {
        let update =
            format!("UPDATE checks SET runner = ?2 WHERE request = {POSITION} AND number = 1");
        self.execute(
            &update,
            params![id.to_string(), signer.map(|signer| signer.to_string())],
        )
    }

    pub fn signer(&self, id: RequestId) -> Result<Option<RunnerId>> {
        let query = format!("SELECT runner FROM checks WHERE request = {POSITION} AND number = 1");
        let signer: Option<String> = self.value(&query, [id.to_string()])?;
        signer.as_deref().map(parse).transpose()
    }

    pub fn record(&self, id: RequestId) -> Result<Record> {
        let head = "SELECT position, requests.request, approval, cancel_requested, receipt
             FROM requests LEFT JOIN progress ON progress.request = position WHERE id = ?";
        type Head = (i64, String, Option<String>, Option<bool>, Option<String>);
        let (position, request, approval, cancel_requested, receipt): Head =
            self.row(head, [id.to_string()])?;
        let checks = "SELECT result, iif(outcome = 'running', runner, NULL) FROM checks WHERE request = ? ORDER BY number";
        let read_result = |row: &rusqlite::Row| {
            let runner: Option<String> = row.get(1)?;
            Ok(CheckResult {
                runner: runner.as_deref().map(parse).transpose()?,
                ..json(row, 0)?
            })
        };
        let record = Record {
            request: from_json(&request)?,
            results: self.rows(checks, [position], read_result)?,
            approval: approval.as_deref().map(from_json).transpose()?,
            cancel_requested: cancel_requested.unwrap_or(false),
            receipt: receipt.as_deref().map(parse).transpose()?,
        };
        if record.results.len() != record.request.checks.len() {
            return Err(anyhow::anyhow!("the store has lost a check of the request {id}").into());
        }
        Ok(record)
    }

    pub fn find_request(&self, prefix: &IdPrefix) -> Result<RequestId> {
        let query = "SELECT id FROM requests WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 2";
        let ids = self.rows(query, [prefix.as_str()], |row| parsed(row, 0))?;
        only_match(
            ids,
            "request",
            prefix.as_str(),
            "`proctor list` shows the requests in this store.",
        )
    }

    /// The latest request with this key that `accept` takes.
    pub fn find_by_reuse_key(
        &self,
        key: Digest,
        accept: impl Fn(&Record) -> bool,
    ) -> Result<Option<Record>> {
        let mut ids = self
            .0
            .prepare_cached("SELECT id FROM requests WHERE reuse_key = ? ORDER BY position DESC")?;
        let mut records = ids.query_and_then([key.0], |row| self.record(parsed(row, 0)?))?;
        records
            .find(|record| record.as_ref().map_or(true, &accept))
            .transpose()
    }

    pub fn latest_requests(&self, most: u32) -> Result<Vec<Record>> {
        let query = "SELECT id FROM requests ORDER BY position DESC LIMIT ?";
        self.rows(query, [most], |row| self.record(parsed(row, 0)?))
    }

    /// The next requests after a position, oldest first, each with its own position. The first is after 0.
    pub fn requests_after(&self, position: i64, most: u32) -> Result<Vec<(i64, RequestId)>> {
        let query =
            "SELECT position, id FROM requests WHERE position > ? ORDER BY position LIMIT ?";
        self.rows(query, params![position, most], |row| {
            Ok((row.get(0)?, parsed(row, 1)?))
        })
    }

    /// Each request that a process is running or is to sign, with that process.
    pub fn held(&self) -> Result<Vec<(RequestId, RunnerId)>> {
        let query = "SELECT DISTINCT id, runner FROM checks INDEXED BY checks_running
             JOIN requests ON position = checks.request WHERE runner IS NOT NULL";
        self.rows(query, [], |row| Ok((parsed(row, 0)?, parsed(row, 1)?)))
    }

    /// The request and the check of each start with this key, latest first.
    pub fn latest_starts(&self, key: Digest, most: u32) -> Result<Vec<(RequestId, usize)>> {
        let query = "SELECT id, number FROM checks JOIN requests ON position = checks.request
             WHERE attempt_key = ? ORDER BY position DESC LIMIT ?";
        self.rows(query, params![key.0, most], |row| {
            Ok((parsed(row, 0)?, row.get::<_, u32>(1)? as usize))
        })
    }

    /// The starts with this key by requests other than `id`.
    pub fn attempts(&self, id: RequestId, key: Digest) -> Result<Attempts> {
        let others = format!("attempt_key = ?2 AND checks.request != {POSITION}");
        let lowered_by =
            "(SELECT json_group_array(value ->> 'code') FROM json_each(result, '$.findings')
            WHERE value ->> 'effect' = 'lowers' AND value ->> 'code' != 'passes_on_base')";
        let unsuccessful =
            format!("(outcome NOT IN ('succeeded', 'running') OR {lowered_by} != '[]')");
        let counts = format!(
            "SELECT count(*), count(*) FILTER (WHERE {unsuccessful}) FROM checks WHERE {others}"
        );
        let (count, unsuccessful_count): (u32, u32) =
            self.row(&counts, params![id.to_string(), key.0])?;
        let mut attempts = Attempts {
            count: count.into(),
            unsuccessful: unsuccessful_count.into(),
            listed: Vec::new(),
        };
        if count > 0 {
            let listed = format!(
                "SELECT id, number, outcome, lowered_by FROM (
                     SELECT request, number, outcome, {lowered_by} AS lowered_by FROM checks
                     WHERE {others} ORDER BY {unsuccessful} DESC, outcome = 'running' DESC, request DESC LIMIT ?3
                 ) AS chosen JOIN requests ON position = chosen.request ORDER BY position, number"
            );
            let values = params![id.to_string(), key.0, MAX_ATTEMPTS_LISTED];
            attempts.listed = self.rows(&listed, values, |row| {
                Ok(Attempt {
                    request: parsed(row, 0)?,
                    check: row.get::<_, u32>(1)? as usize,
                    outcome: parsed(row, 2)?,
                    lowered_by: json(row, 3)?,
                })
            })?;
        }
        Ok(attempts)
    }

    pub fn envelope(&self, id: RequestId) -> Result<Option<Vec<u8>>> {
        let query = format!("SELECT (SELECT envelope FROM progress WHERE request = {POSITION})");
        self.value(&query, [id.to_string()])
    }
}
