//! Finding requests. Each filter has an index that gives a page without reading the rest of the history.

use jiff::Timestamp;
use rusqlite::params_from_iter;
use rusqlite::types::Value;
use serde::{Deserialize, Serialize};

use super::{Transaction, parsed};
use crate::model::{IdPrefix, Outcome, Record, RequestId, Result, Verdict};

/// A request must meet every condition that is given.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Of any of its checks.
    pub outcome: Option<Outcome>,
    pub verdict: Option<Verdict>,
    /// Created at or after this.
    pub since: Option<Timestamp>,
    /// Created before this.
    pub until: Option<Timestamp>,
    pub requester: Option<String>,
    /// The start of its id.
    pub snapshot: Option<String>,
    /// The start of its id.
    pub commit: Option<String>,
}

impl Transaction<'_> {
    /// Latest first, starting after the request `before`.
    pub fn search(
        &self,
        filter: &Filter,
        before: Option<RequestId>,
        most: u32,
    ) -> Result<Vec<Record>> {
        let mut conditions = vec!["true".to_owned()];
        let mut values = Vec::new();
        let mut require = |condition: &str, value: Value| {
            values.push(value);
            conditions.push(condition.replace('?', &format!("?{}", values.len())));
        };
        for (column, prefix) in [
            ("snapshot", &filter.snapshot),
            ("commit_id", &filter.commit),
        ] {
            if let Some(prefix) = prefix.as_deref().map(IdPrefix::parse).transpose()? {
                require(
                    &format!("{column} >= ? AND {column} < ? || 'g'"),
                    prefix.as_str().to_owned().into(),
                );
            }
        }
        for (condition, time) in [
            ("created_at >= ?", filter.since),
            ("created_at < ?", filter.until),
        ] {
            time.inspect(|time| require(condition, time.as_microsecond().into()));
        }
        filter
            .requester
            .iter()
            .for_each(|name| require("requester = ?", name.clone().into()));
        let others = [
            filter
                .outcome
                .map(|outcome| ("checks", "outcome", outcome.name())),
            filter
                .verdict
                .map(|verdict| ("progress", "verdict", verdict.name())),
        ];
        let mut others = others.into_iter().flatten();

        // The narrowest filter's index leads, and its order is the order of the page.
        let mut tables = "requests".to_owned();
        let mut order = vec!["position"];
        if filter.snapshot.is_some() {
            tables += " INDEXED BY requests_by_snapshot";
        } else if filter.commit.is_some() {
            tables += " INDEXED BY requests_by_commit";
        } else if filter.since.or(filter.until).is_some() {
            tables += " INDEXED BY requests_by_time";
            order.insert(0, "created_at");
        } else if let Some((table, column, name)) = others.next() {
            tables = format!("{table} AS led CROSS JOIN requests ON position = led.request");
            require(&format!("led.{column} = ?"), name.to_owned().into());
            order = vec!["led.request"];
        }
        for (table, column, name) in others {
            let condition = format!(
                "EXISTS (SELECT 1 FROM {table} WHERE {table}.request = position AND +{column} = ?)"
            );
            require(&condition, name.to_owned().into());
        }
        if let Some(before) = before {
            let own = order.join(", ").replace("led.request", "position");
            let condition = format!(
                "({}) < (SELECT {own} FROM requests WHERE id = ?)",
                order.join(", ")
            );
            require(&condition, before.to_string().into());
        }
        let mut ids = self.0.prepare(&format!(
            "SELECT DISTINCT id FROM {tables} WHERE {} ORDER BY {} DESC LIMIT {most}",
            conditions.join(" AND "),
            order.join(" DESC, "),
        ))?;
        ids.query_and_then(params_from_iter(values), |row| self.record(parsed(row, 0)?))?
            .collect()
    }
}
