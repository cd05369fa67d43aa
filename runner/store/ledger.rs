//! The ledger's rows. An append is part of the transaction that it records, and reads one row on average.

use rusqlite::params;

use super::{POSITION, Transaction, to_json};
use crate::model::{Digest, RequestId, Result};
use crate::receipt::ledger::{Entry, Included, merkle};

/// A row as it is stored, which may not be as it was written.
pub struct LedgerRow {
    pub index: i64,
    pub entry: Vec<u8>,
    pub hashes: Vec<u8>,
    /// The request under which the row is found.
    pub request: Option<String>,
    /// It is found among the administrative changes.
    pub is_change: bool,
}

impl Transaction<'_> {
    pub fn append(&self, entry: &Entry) -> Result<()> {
        let index = self.ledger_size()?;
        let text = to_json(entry)?;
        let hashes = merkle::completed_by(index, text.as_bytes(), &|height, last| {
            self.subtree(height, last)
        })?;
        let hashes: Vec<_> = hashes.iter().flat_map(|hash| hash.0).collect();
        self.execute(
            &format!("INSERT INTO ledger VALUES (?2, iif(?1 IS NULL, 0, {POSITION}), ?3, ?4)"),
            params![
                entry.request().map(|id| id.to_string()),
                index.cast_signed(),
                text,
                hashes
            ],
        )
    }

    pub fn ledger_size(&self) -> Result<u64> {
        let last: Option<i64> = self.value("SELECT max(position) FROM ledger", [])?;
        Ok(last
            .and_then(|last| u64::try_from(last).ok())
            .map_or(0, |last| last + 1))
    }

    /// The hash of the perfect subtree of this height that ends at the leaf `last`.
    pub fn subtree(&self, height: u32, last: u64) -> Result<Digest> {
        let query = "SELECT (SELECT hashes FROM ledger WHERE position = ?)";
        let hashes: Option<Vec<u8>> = self.value(query, [last.cast_signed()])?;
        let hash = hashes.and_then(|hashes| hashes.as_chunks().0.get(height as usize).copied());
        Ok(Digest(hash.ok_or_else(|| {
            anyhow::anyhow!("reading the ledger: its entry {last} is missing or damaged")
        })?))
    }

    /// The ledger's name, and the size and root of the latest checkpoint that was signed.
    pub fn ledger_head(&self) -> Result<(String, (u64, Digest))> {
        let (origin, size, root): (_, i64, Option<_>) =
            self.row("SELECT origin, size, root FROM ledger_head", [])?;
        let root = root.map_or_else(|| Digest::of([]), Digest);
        Ok((origin, (size.cast_unsigned(), root)))
    }

    /// Of the first `size` entries.
    pub fn ledger_root(&self, size: u64) -> Result<Digest> {
        merkle::root(0..size, &|height, last| self.subtree(height, last))
    }

    pub fn move_ledger_head(&self, (size, root): (u64, Digest)) -> Result<()> {
        self.execute(
            "UPDATE ledger_head SET size = ?1, root = ?2 WHERE size < ?1",
            params![size.cast_signed(), root.0],
        )
    }

    /// Every entry about a request in the tree of this size, each with its proof.
    pub fn prove_entries(&self, id: RequestId, size: u64) -> Result<Vec<Included>> {
        let query = format!(
            "SELECT position, entry FROM ledger WHERE request = {POSITION} AND position < ?2 ORDER BY position"
        );
        self.rows(&query, params![id.to_string(), size.cast_signed()], |row| {
            let index = row.get::<_, i64>(0)?.cast_unsigned();
            let hashes =
                merkle::prove_inclusion(index, size, &|height, last| self.subtree(height, last))?;
            Ok(Included {
                index,
                entry: row.get(1)?,
                hashes,
            })
        })
    }

    /// One entry, with its proof in the tree of this size.
    pub fn prove_entry(&self, index: u64, size: u64) -> Result<Included> {
        let query = "SELECT entry FROM ledger WHERE position = ?";
        Ok(Included {
            index,
            entry: self.value(query, [index.cast_signed()])?,
            hashes: merkle::prove_inclusion(index, size, &|height, last| {
                self.subtree(height, last)
            })?,
        })
    }

    /// One row at a time, in order.
    pub fn read_ledger(&self, mut take: impl FnMut(LedgerRow) -> Result<()>) -> Result<()> {
        let mut query = self.0.prepare_cached(
            "SELECT ledger.position, CAST(entry AS BLOB), hashes, id, ledger.request = 0
             FROM ledger LEFT JOIN requests ON requests.position = ledger.request ORDER BY ledger.position",
        )?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            take(LedgerRow {
                index: row.get(0)?,
                entry: row.get(1)?,
                hashes: row.get(2)?,
                request: row.get(3)?,
                is_change: row.get(4)?,
            })?;
        }
        Ok(())
    }

    /// How many receipts, and how many remarks, the store holds.
    pub fn count_envelopes(&self) -> Result<(u64, u64)> {
        let query = "SELECT (SELECT count(*) FROM progress WHERE envelope IS NOT NULL), (SELECT count(*) FROM remarks)";
        let (receipts, remarks): (i64, i64) = self.row(query, [])?;
        Ok((receipts.cast_unsigned(), remarks.cast_unsigned()))
    }
}
