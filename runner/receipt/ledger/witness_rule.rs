//! Whose cosignatures a verifier requires, and for which ledgers.

use std::num::NonZeroUsize;
use std::path::Path;

use super::checkpoint::Checkpoint;
use super::cosignature::{Cosignature, WitnessKey, body_of};
use crate::model::{Error, InputCode, Result, Size, text};
use crate::text_file;

const MAX_KEY_FILE_SIZE: Size = Size(1 << 20);

/// The default requires nothing.
#[derive(Clone, Default)]
pub struct WitnessRule {
    witnesses: Vec<WitnessKey>,
    quorum: usize,
    /// The origins that a checkpoint may have. With none, it may have any.
    ledgers: Vec<String>,
}

impl WitnessRule {
    /// Each of `given` is a verifier key, or a file in `folder` with one on each line.
    pub fn read(
        given: &[String],
        quorum: Option<NonZeroUsize>,
        ledgers: Vec<String>,
        folder: &Path,
    ) -> Result<Self> {
        let mut witnesses: Vec<WitnessKey> = Vec::new();
        for argument in given {
            let keys = keys_in(argument, folder).map_err(|problem| {
                Error::invalid(
                    InputCode::Key,
                    format!("The witness {argument} {problem}."),
                    "Give --witness what `proctor witness key` prints, or a file that holds it.",
                )
            })?;
            for key in keys {
                if !witnesses.iter().any(|known| known.is_same_witness(&key)) {
                    witnesses.push(key);
                }
            }
        }
        let quorum = quorum.map_or(witnesses.len(), NonZeroUsize::get);
        if quorum > witnesses.len() {
            let given = text::count(witnesses.len(), "different witness key");
            return Err(Error::invalid(
                InputCode::Usage,
                format!("The quorum is {quorum}, with only {given}."),
                "Lower --quorum, or give another --witness.",
            ));
        }
        Ok(Self {
            witnesses,
            quorum,
            ledgers,
        })
    }

    pub fn needs_cosignatures(&self) -> bool {
        self.quorum > 0
    }

    pub fn allows_ledger(&self, origin: &str) -> bool {
        self.ledgers.is_empty() || self.ledgers.iter().any(|named| named == origin)
    }

    pub fn is_empty(&self) -> bool {
        !self.needs_cosignatures() && self.ledgers.is_empty()
    }

    /// `note` is the text that the checkpoint was opened from. The error completes the sentence "The checkpoint …".
    pub fn check(&self, checkpoint: &Checkpoint, note: &str) -> Result<Vec<Cosignature>, String> {
        if !self.allows_ledger(&checkpoint.origin) {
            return Err(format!(
                "is of the ledger {}, which --ledger does not name",
                checkpoint.origin
            ));
        }
        let mut found = Vec::new();
        let mut absent = Vec::new();
        for witness in &self.witnesses {
            match witness.find(body_of(&checkpoint.note), note) {
                Some(cosignature) => found.push(cosignature),
                None => absent.push(&witness.name),
            }
        }
        if found.len() < self.quorum {
            return Err(format!(
                "has {} of the {} required, and none by {}",
                found.len(),
                text::count(self.quorum, "cosignature"),
                text::some_of(absent)
            ));
        }
        Ok(found)
    }
}

fn keys_in(argument: &str, folder: &Path) -> Result<Vec<WitnessKey>, String> {
    let unfit = match argument.parse() {
        Ok(key) => return Ok(vec![key]),
        Err(unfit) => unfit,
    };
    let bytes = text_file::read_bounded(&folder.join(argument), MAX_KEY_FILE_SIZE)
        .map_err(|cause| format!("is neither a key ({unfit}) nor a readable file ({cause})"))?;
    let text = text_file::decode_lossy(&bytes);
    let lines = (1..).zip(text.lines().map(str::trim));
    let keys = lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| {
            line.parse()
                .map_err(|unfit| format!("has no key in line {number}: {unfit}"))
        })
        .collect::<Result<Vec<_>, _>>()?;
    // An empty file must not come to mean that no witness is required.
    if keys.is_empty() {
        return Err("holds no key".to_owned());
    }
    Ok(keys)
}
