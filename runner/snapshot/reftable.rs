//! Reading the refs of a repository that keeps them in reftables, which gix cannot.
//!
//! The format is git's `Documentation/technical/reftable.txt`. Only ref blocks are read, from first to last.

use std::collections::HashMap;
use std::io;
use std::path::Path;

/// Git replaces tables as it compacts them, so one that was listed a moment ago can be gone.
const MAX_READ_ATTEMPTS: usize = 5;

#[derive(Debug, PartialEq, Eq)]
pub enum Target {
    Object(gix::ObjectId),
    Symbolic(Vec<u8>),
}

pub type Refs = HashMap<Vec<u8>, Target>;

/// The refs of the stack in a git directory.
pub fn read(git_dir: &Path) -> io::Result<Refs> {
    let folder = git_dir.join("reftable");
    for _ in 1..MAX_READ_ATTEMPTS {
        match read_stack(&folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            result => return result,
        }
    }
    read_stack(&folder)
}

fn read_stack(folder: &Path) -> io::Result<Refs> {
    let mut refs = Refs::new();
    for name in std::fs::read_to_string(folder.join("tables.list"))?.lines() {
        let table = std::fs::read(folder.join(name))?;
        apply_table(&table, &mut refs)
            .ok_or_else(|| io::Error::other(format!("the reftable {name} is damaged")))?;
    }
    Ok(refs)
}

fn apply_table(table: &[u8], refs: &mut Refs) -> Option<()> {
    let (header_length, id_length) = match table.strip_prefix(b"REFT")?.first()? {
        1 => (24, 20),
        2 if table.get(24..28)? == b"sha1" => (28, 20),
        2 if table.get(24..28)? == b"s256" => (28, 32),
        _ => return None,
    };
    // The first block counts the table's header as its own.
    let mut block_start = 0;
    let mut at = header_length;
    while table.get(at) == Some(&b'r') {
        let block_end = block_start + big_endian(table.get(at + 1..at + 4)?);
        let restarts = big_endian(table.get(block_end.checked_sub(2)?..block_end)?);
        let records_end = block_end.checked_sub(2 + 3 * restarts)?;
        apply_records(table.get(at + 4..records_end)?, id_length, refs)?;
        block_start = block_end
            + table[block_end..]
                .iter()
                .take_while(|&&byte| byte == 0)
                .count();
        at = block_start;
    }
    Some(())
}

fn apply_records(mut records: &[u8], id_length: usize, refs: &mut Refs) -> Option<()> {
    let mut name = Vec::new();
    while !records.is_empty() {
        name.truncate(varint(&mut records)?);
        let suffix_and_type = varint(&mut records)?;
        name.extend(records.split_off(..suffix_and_type >> 3)?);
        let _update_index = varint(&mut records)?;
        match suffix_and_type & 7 {
            0 => refs.remove(&name),
            // An annotated tag's id is followed by that of its commit.
            ids @ (1 | 2) => {
                let id = &records.split_off(..ids * id_length)?[..id_length];
                refs.insert(name.clone(), Target::Object(id.try_into().ok()?))
            }
            3 => {
                let length = varint(&mut records)?;
                refs.insert(
                    name.clone(),
                    Target::Symbolic(records.split_off(..length)?.to_vec()),
                )
            }
            _ => return None,
        };
    }
    Some(())
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .fold(0, |value, &byte| value << 8 | usize::from(byte))
}

/// As in a pack's offset deltas: each continuation adds one.
fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(records: &[u8]) -> Vec<u8> {
        let length = u32::try_from(24 + 4 + records.len() + 5)
            .unwrap()
            .to_be_bytes();
        [
            b"REFT\x01",
            &[0; 19][..],
            b"r",
            &length[1..],
            records,
            &[0, 0, 28, 0, 1],
            b"REFT",
        ]
        .concat()
    }

    #[test]
    fn a_later_table_deletes_a_ref_of_an_earlier_one() {
        let mut refs = Refs::new();
        apply_table(&table(b"\x00\x13ab\x00\x01x\x01\x0bc\x00\x01y"), &mut refs).unwrap();
        apply_table(&table(b"\x00\x10ab\x00"), &mut refs).unwrap();
        assert_eq!(
            refs,
            Refs::from([(b"ac".to_vec(), Target::Symbolic(b"y".to_vec()))])
        );
    }

    #[test]
    fn a_damaged_table_never_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut refused = 0;
        for _ in 0..20_000 {
            let mut bytes = table(b"\x00\x13ab\x00\x01x\x01\x0bc\x00\x01y");
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
            bytes.truncate(random.usize(30..100));
            refused += usize::from(apply_table(&bytes, &mut Refs::new()).is_none());
        }
        assert!(refused > 0);
    }
}
