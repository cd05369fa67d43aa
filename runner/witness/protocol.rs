//! The body of the call `add-checkpoint`.

use std::fmt;
use std::str::FromStr;

use tlog_tiles::Hash;

use crate::model::Digest;

const MAX_PROOF_LINES: usize = 63;

pub struct AddCheckpoint {
    /// The size of the last checkpoint that the witness is thought to have cosigned.
    pub old_size: u64,
    pub proof: Vec<Digest>,
    pub note: String,
}

impl fmt::Display for AddCheckpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "old {}", self.old_size)?;
        for hash in &self.proof {
            writeln!(f, "{}", Hash(hash.0))?;
        }
        write!(f, "\n{}", self.note)
    }
}

impl FromStr for AddCheckpoint {
    type Err = &'static str;

    fn from_str(body: &str) -> Result<Self, Self::Err> {
        let (head, note) = body
            .split_once("\n\n")
            .ok_or("No empty line comes before the checkpoint.")?;
        let mut lines = head.split('\n');
        let digits = lines.next().and_then(|line| line.strip_prefix("old "));
        let old_size = digits
            .and_then(|digits| digits.parse::<u64>().ok())
            .filter(|size| Some(size.to_string().as_str()) == digits)
            .ok_or("The first line is not `old` and a size.")?;
        let proof = lines
            .map(|line| Hash::parse_hash(line).map(|hash| Digest(hash.0)))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|_| "A line of the proof is not a hash in base64.")?;
        if proof.len() > MAX_PROOF_LINES {
            return Err("The proof has more than 63 lines.");
        }
        Ok(Self {
            old_size,
            proof,
            note: note.to_owned(),
        })
    }
}
