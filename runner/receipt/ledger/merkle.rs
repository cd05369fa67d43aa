//! The Merkle tree of RFC 6962, section 2.1. Each leaf is stored with the hashes of the perfect subtrees that
//! end at it, so that an append, a root and a proof each read a logarithmic number of hashes.

use std::ops::Range;

use crate::model::{Digest, Result};

/// Gives the hash of the perfect subtree of a height, by the index of its last leaf.
pub type Stored<'a> = &'a dyn Fn(u32, u64) -> Result<Digest>;

pub fn leaf(entry: &[u8]) -> Digest {
    Digest::of([&[0], entry].concat())
}

fn node(left: Digest, right: Digest) -> Digest {
    Digest::of([&[1][..], &left.0, &right.0].concat())
}

/// Cuts a subtree of two leaves or more after the largest power of two that is less than its size.
fn halves(leaves: &Range<u64>) -> (Range<u64>, Range<u64>) {
    let middle = leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2());
    (leaves.start..middle, middle..leaves.end)
}

/// The hashes to store with a new leaf: its own, then that of each subtree which it completes.
pub fn completed_by(index: u64, entry: &[u8], stored: Stored) -> Result<Vec<Digest>> {
    let mut top = leaf(entry);
    let mut hashes = vec![top];
    for height in 0..index.trailing_ones() {
        top = node(stored(height, index - (1 << height))?, top);
        hashes.push(top);
    }
    Ok(hashes)
}

pub fn root(leaves: Range<u64>, stored: Stored) -> Result<Digest> {
    match leaves.end - leaves.start {
        0 => Ok(Digest::of([])),
        size if size.is_power_of_two() => stored(size.ilog2(), leaves.end - 1),
        _ => {
            let (left, right) = halves(&leaves);
            Ok(node(root(left, stored)?, root(right, stored)?))
        }
    }
}

/// Walks from the root towards a leaf until `is_there`. Gives the subtree reached, and the siblings of the
/// path, lowest first.
fn descend(index: u64, size: u64, is_there: impl Fn(&Range<u64>) -> bool) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut here, mut siblings) = (0..size, Vec::new());
    while here.end - here.start > 1 && !is_there(&here) {
        let (left, right) = halves(&here);
        let (next, sibling) = if left.contains(&index) { (left, right) } else { (right, left) };
        here = next;
        siblings.insert(0, sibling);
    }
    (here, siblings)
}

pub fn prove_inclusion(index: u64, size: u64, stored: Stored) -> Result<Vec<Digest>> {
    descend(index, size, |_| false).1.into_iter().map(|sibling| root(sibling, stored)).collect()
}

/// `tree` is a size and its root.
pub fn is_included(entry: &[u8], index: u64, proof: &[Digest], tree: (u64, Digest)) -> bool {
    let (_, siblings) = descend(index, tree.0, |_| false);
    let join = |below, (sibling, hash): (&Range<u64>, &Digest)| {
        if sibling.start > index { node(below, *hash) } else { node(*hash, below) }
    };
    index < tree.0 && siblings.len() == proof.len() && siblings.iter().zip(proof).fold(leaf(entry), join) == tree.1
}

pub fn prove_consistency(old: u64, size: u64, stored: Stored) -> Result<Vec<Digest>> {
    let Some(last) = old.checked_sub(1) else { return Ok(Vec::new()) };
    let (shared, siblings) = descend(last, size, |here| here.end == old);
    // A verifier already has the root of the whole old tree.
    let shared = (shared.start > 0).then_some(shared);
    shared.into_iter().chain(siblings).map(|subtree| root(subtree, stored)).collect()
}

/// Whether the old tree is the start of the new one.
pub fn is_consistent(old: (u64, Digest), new: (u64, Digest), proof: &[Digest]) -> bool {
    let Some(last) = old.0.checked_sub(1) else { return proof.is_empty() && old.1 == Digest::of([]) };
    let (shared, siblings) = descend(last, new.0, |here| here.end == old.0);
    let start = if shared.start == 0 { Some((&old.1, proof)) } else { proof.split_first() };
    let Some((&shared, proof)) = start else { return false };
    let roots = siblings.iter().zip(proof).fold((shared, shared), |(old, new), (sibling, &hash)| {
        if sibling.start > last { (old, node(new, hash)) } else { (node(hash, old), node(hash, new)) }
    });
    old.0 <= new.0 && siblings.len() == proof.len() && roots == (old.1, new.1)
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
        Ok(*self.latest.get(height as usize).ok_or_else(|| anyhow::anyhow!("hashing a subtree before its leaves"))?)
    }

    /// Returns the hashes that must be stored with the entry.
    pub fn push(&mut self, entry: &[u8]) -> Result<Vec<Digest>> {
        let hashes = completed_by(self.size, entry, &|height, _| self.latest(height))?;
        self.latest.splice(..hashes.len().min(self.latest.len()), hashes.iter().copied());
        self.size += 1;
        Ok(hashes)
    }

    pub fn root(&self) -> Result<Digest> {
        root(0..self.size, &|height, _| self.latest(height))
    }
}

#[cfg(test)]
mod tests {
    use tlog_tiles::Hash;

    use super::*;

    fn theirs(hashes: &[Digest]) -> Vec<Hash> {
        hashes.iter().map(|hash| Hash(hash.0)).collect()
    }

    /// Each proof with one hash changed, one left out, and one added.
    fn spoilt(proof: &[Digest], random: &mut fastrand::Rng) -> Vec<Vec<Digest>> {
        let mut spoilt = vec![[proof, &[Digest::of("more")]].concat()];
        if !proof.is_empty() {
            let (mut changed, mut shorter) = (proof.to_vec(), proof.to_vec());
            changed[random.usize(..proof.len())].0[random.usize(..32)] ^= 1;
            shorter.remove(random.usize(..proof.len()));
            spoilt.extend([changed, shorter]);
        }
        spoilt
    }

    #[test]
    fn every_proof_satisfies_an_independent_implementation_and_no_spoilt_one_holds() {
        let (mut random, mut frontier) = (fastrand::Rng::with_seed(5), Frontier::default());
        let (mut rows, mut roots) = (Vec::new(), vec![frontier.root().unwrap()]);
        for size in 1..=40u64 {
            rows.push(frontier.push(&(size - 1).to_le_bytes()).unwrap());
            let stored = |height: u32, last: u64| Ok(rows[usize::try_from(last).unwrap()][height as usize]);
            let tree = (size, root(0..size, &stored).unwrap());
            assert_eq!(frontier.root().unwrap(), tree.1);
            roots.push(tree.1);
            for (index, &old_root) in (0..size).zip(&roots[1..]) {
                let (entry, proof) = (index.to_le_bytes(), prove_inclusion(index, size, &stored).unwrap());
                let leaf = tlog_tiles::record_hash(&entry);
                tlog_tiles::check_record(&theirs(&proof), size, Hash(tree.1.0), index, leaf).unwrap();
                assert!(is_included(&entry, index, &proof, tree));
                assert!(!is_included(&entry, index + 1, &proof, tree) && !is_included(b"other", index, &proof, tree));
                assert!(!spoilt(&proof, &mut random).iter().any(|proof| is_included(&entry, index, proof, tree)));

                let (old, proof) = ((index + 1, old_root), prove_consistency(index + 1, size, &stored).unwrap());
                tlog_tiles::check_tree(&theirs(&proof), size, Hash(tree.1.0), old.0, Hash(old_root.0)).unwrap();
                assert!(is_consistent(old, tree, &proof));
                assert!(!is_consistent((old.0, Digest::of("other")), tree, &proof));
                assert!(!spoilt(&proof, &mut random).iter().any(|proof| is_consistent(old, tree, proof)));
            }
            assert!(is_consistent((0, roots[0]), tree, &[]) && !is_consistent((size + 1, tree.1), tree, &[]));
        }
    }
}
