//! The Merkle tree of RFC 6962, section 2.1. Each leaf is stored with the hashes of the perfect subtrees that
//! end at it, so that an append, a root and a proof each read a logarithmic number of hashes.

use std::ops::Range;

use tlog_tiles::{Hash, HashReader};

use crate::model::{Digest, Error, Result};

/// Gives the hash of the perfect subtree of a height, by the index of its last leaf.
pub type Stored<'a> = &'a dyn Fn(u32, u64) -> Result<Digest>;

struct Subtrees<'a>(Stored<'a>);

impl HashReader for Subtrees<'_> {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        let read = |&index| {
            let (height, position) = tlog_tiles::split_stored_hash_index(index);
            let last_leaf = ((position + 1) << height) - 1;
            // No other error of the library's can carry a message.
            let digest = self.0(height.into(), last_leaf).map_err(|cause| cause.to_string());
            Ok(Hash(digest.map_err(tlog_tiles::Error::InvalidInput)?.0))
        };
        indexes.iter().map(read).collect()
    }
}

fn fault(cause: tlog_tiles::Error) -> Error {
    Error::Fault(match cause {
        tlog_tiles::Error::InvalidInput(message) => anyhow::anyhow!(message),
        other => other.into(),
    })
}

fn digests(hashes: Result<Vec<Hash>, tlog_tiles::Error>) -> Result<Vec<Digest>> {
    Ok(hashes
        .map_err(fault)?
        .into_iter()
        .map(|hash| Digest(hash.0))
        .collect())
}

fn hashes(digests: &[Digest]) -> Vec<Hash> {
    digests.iter().map(|digest| Hash(digest.0)).collect()
}

/// The hashes to store with a new leaf: its own, then that of each subtree which it completes.
pub fn completed_by(index: u64, entry: &[u8], stored: Stored) -> Result<Vec<Digest>> {
    digests(tlog_tiles::stored_hashes(index, entry, &Subtrees(stored)))
}

pub fn root(leaves: Range<u64>, stored: Stored) -> Result<Digest> {
    assert_eq!(leaves.start, 0, "a tree begins at the first leaf");
    Ok(Digest(
        tlog_tiles::tree_hash(leaves.end, &Subtrees(stored))
            .map_err(fault)?
            .0,
    ))
}

pub fn prove_inclusion(index: u64, size: u64, stored: Stored) -> Result<Vec<Digest>> {
    digests(tlog_tiles::prove_record(size, index, &Subtrees(stored)))
}

pub fn is_included(
    entry: &[u8],
    index: u64,
    proof: &[Digest],
    (size, root): (u64, Digest),
) -> bool {
    tlog_tiles::check_record(
        &hashes(proof),
        size,
        Hash(root.0),
        index,
        tlog_tiles::record_hash(entry),
    )
    .is_ok()
}

/// Every tree extends the empty one, which the library takes for bad input.
pub fn prove_consistency(old: u64, size: u64, stored: Stored) -> Result<Vec<Digest>> {
    if old == 0 {
        Ok(Vec::new())
    } else {
        digests(tlog_tiles::prove_tree(size, old, &Subtrees(stored)))
    }
}

/// Whether the old tree is the start of the new one.
pub fn is_consistent(
    (old_size, old_root): (u64, Digest),
    (size, root): (u64, Digest),
    proof: &[Digest],
) -> bool {
    if old_size == 0 {
        return proof.is_empty() && old_root == Digest::of([]);
    }
    tlog_tiles::check_tree(
        &hashes(proof),
        size,
        Hash(root.0),
        old_size,
        Hash(old_root.0),
    )
    .is_ok()
}

/// A tree that is computed from its entries alone, in logarithmic memory.
#[derive(Default)]
pub struct Frontier {
    pub size: u64,
    /// The latest perfect subtree of each height.
    latest: Vec<Digest>,
}

impl Frontier {
    fn latest(&self, height: u32) -> Result<Digest> {
        Ok(*self
            .latest
            .get(height as usize)
            .ok_or_else(|| anyhow::anyhow!("hashing a subtree before its leaves"))?)
    }

    /// Returns the hashes that must be stored with the entry.
    pub fn push(&mut self, entry: &[u8]) -> Result<Vec<Digest>> {
        let hashes = completed_by(self.size, entry, &|height, _| self.latest(height))?;
        self.latest.splice(
            ..hashes.len().min(self.latest.len()),
            hashes.iter().copied(),
        );
        self.size += 1;
        Ok(hashes)
    }

    pub fn root(&self) -> Result<Digest> {
        root(0..self.size, &|height, _| self.latest(height))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each proof with one hash changed, one left out, and one added.
    fn spoilt(proof: &[Digest], random: &mut fastrand::Rng) -> Vec<Vec<Digest>> {
        let mut spoilt = vec![[proof, &[Digest::of("more")]].concat()];
        if !proof.is_empty() {
            let mut changed = proof.to_vec();
            let mut shorter = proof.to_vec();
            changed[random.usize(..proof.len())].0[random.usize(..32)] ^= 1;
            shorter.remove(random.usize(..proof.len()));
            spoilt.extend([changed, shorter]);
        }
        spoilt
    }

    #[test]
    fn every_proof_from_stored_rows_holds_and_no_spoilt_one_holds() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut frontier = Frontier::default();
        let mut rows = Vec::new();
        let mut roots = vec![frontier.root().unwrap()];
        for size in 1..=20u64 {
            rows.push(frontier.push(&(size - 1).to_le_bytes()).unwrap());
            let stored =
                |height: u32, last: u64| Ok(rows[usize::try_from(last).unwrap()][height as usize]);
            let tree = (size, root(0..size, &stored).unwrap());
            assert_eq!(frontier.root().unwrap(), tree.1);
            roots.push(tree.1);
            for (index, &old_root) in (0..size).zip(&roots[1..]) {
                let entry = index.to_le_bytes();
                let proof = prove_inclusion(index, size, &stored).unwrap();
                assert!(is_included(&entry, index, &proof, tree));
                assert!(
                    !is_included(&entry, index + 1, &proof, tree)
                        && !is_included(b"other", index, &proof, tree)
                );
                assert!(
                    !spoilt(&proof, &mut random)
                        .iter()
                        .any(|proof| is_included(&entry, index, proof, tree))
                );

                let old = (index + 1, old_root);
                let proof = prove_consistency(index + 1, size, &stored).unwrap();
                assert!(is_consistent(old, tree, &proof));
                assert!(!is_consistent((old.0, Digest::of("other")), tree, &proof));
                assert!(
                    !spoilt(&proof, &mut random)
                        .iter()
                        .any(|proof| is_consistent(old, tree, proof))
                );
            }
            assert!(
                is_consistent((0, roots[0]), tree, &[])
                    && !is_consistent((size + 1, tree.1), tree, &[])
            );
        }
    }

    #[test]
    fn a_row_that_cannot_be_read_keeps_its_message() {
        let missing = |_, last| Err(anyhow::anyhow!("entry {last} is missing").into());
        assert_eq!(
            root(0..4, &missing).unwrap_err().to_string(),
            "entry 3 is missing"
        );
    }
}
