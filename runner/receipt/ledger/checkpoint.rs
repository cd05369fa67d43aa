//! A ledger's size and root as a signed note: c2sp.org/tlog-checkpoint and c2sp.org/signed-note.

use std::path::Path;

use anyhow::Context as _;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use signed_note::{Note, Signature};
use tlog_tiles::Hash;

use crate::model::{Digest, Error, InputCode, Result, Size};
use crate::receipt::{PublicKey, Signer};
use crate::text_file;

const MAX_CHECKPOINT_SIZE: Size = Size(1 << 20);
const ED25519: u8 = 1;
const ECDSA: u8 = 2;

/// Only `note` is signed, so a reader that has not made the checkpoint must `open` that.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    pub root: Digest,
    pub note: String,
    /// The signer's key, as other tools for signed notes take it.
    pub verifier_key: String,
    /// A sentence for each of the store's witnesses whose cosignature the note lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwitnessed: Vec<String>,
}

/// A key as signed notes name it.
struct NoteKey {
    id: u32,
    /// The signature type's byte, and then the key.
    typed: Vec<u8>,
}

impl NoteKey {
    fn of(origin: &str, key: &PublicKey) -> Result<Self> {
        Ok(match key {
            PublicKey::Ed25519(key) => {
                let typed = [&[ED25519][..], key.as_bytes()].concat();
                let id = signed_note::key_id(origin, &typed);
                Self { id, typed }
            }
            // For this type alone, the id covers neither the name nor the type.
            PublicKey::P256(_) => {
                let [a, b, c, d, ..] = key.id()?.0;
                Self {
                    id: u32::from_be_bytes([a, b, c, d]),
                    typed: [&[ECDSA], key.spki()?.as_bytes()].concat(),
                }
            }
        })
    }
}

fn signed_text(origin: &str, size: u64, root: Digest) -> Vec<u8> {
    // Only an empty origin is refused, and no note can be made with that name.
    tlog_tiles::Checkpoint::new(origin, size, Hash(root.0), "")
        .map(|text| text.to_bytes())
        .unwrap_or_default()
}

impl Checkpoint {
    pub fn sign(origin: &str, size: u64, root: Digest, signer: &dyn Signer) -> Result<Self> {
        let signature = signer.sign(&signed_text(origin, size, root))?;
        let key = NoteKey::of(origin, &signer.public())?;
        Ok(Self::assemble(origin, size, root, &key, &signature).context("writing a checkpoint")?)
    }

    fn assemble(
        origin: &str,
        size: u64,
        root: Digest,
        key: &NoteKey,
        signature: &[u8],
    ) -> anyhow::Result<Self> {
        let id = key.id;
        let signature = Signature::new(origin.to_owned(), id, signature.to_vec())?;
        let note = Note::new(&signed_text(origin, size, root), &[signature])?;
        Ok(Self {
            origin: origin.to_owned(),
            size,
            root,
            unwitnessed: Vec::new(),
            note: String::from_utf8(note.to_bytes())?,
            verifier_key: format!("{origin}+{id:08x}+{}", STANDARD.encode(&key.typed)),
        })
    }

    pub fn tree(&self) -> (u64, Digest) {
        (self.size, self.root)
    }

    /// Takes a note that one of the keys signed. The error completes the sentence "The checkpoint …".
    ///
    /// `Note::from_bytes` would refuse one that an editor or a shell has saved with other spaces or line ends.
    pub fn open(note: &str, keys: &[PublicKey]) -> Result<Self, String> {
        let mut lines = note.lines().map(str::trim).filter(|line| !line.is_empty());
        let origin = lines.next().ok_or("is empty")?;
        let size = lines
            .next()
            .and_then(|line| line.parse().ok())
            .ok_or("has no size in its second line")?;
        let root = lines.next().and_then(|line| Hash::parse_hash(line).ok());
        let root = Digest(root.ok_or("has no root hash in its third line")?.0);
        // The dash that opens a signature is not signed, and rarely survives a change of encoding.
        let signatures: Vec<_> = lines
            .filter_map(|line| STANDARD.decode(line.rsplit(' ').next()?).ok())
            .collect();
        let text = signed_text(origin, size, root);
        let mut problem = if signatures.is_empty() {
            "has no signature"
        } else {
            "is not signed by a trusted key"
        };
        for key in keys {
            let note_key =
                NoteKey::of(origin, key).map_err(|cause| format!("cannot be checked: {cause}"))?;
            let id = note_key.id.to_be_bytes();
            for signature in signatures
                .iter()
                .filter_map(|signature| signature.strip_prefix(&id))
            {
                if key.has_signed(&text, signature) {
                    return Self::assemble(origin, size, root, &note_key, signature)
                        .map_err(|cause| format!("is a {cause}"));
                }
                problem = "does not fit its signature: it was altered";
            }
        }
        Err(problem.to_owned())
    }

    /// Reads what `ledger checkpoint` printed, with `--json` or without.
    pub fn read(file: &Path, keys: &[PublicKey]) -> Result<Self> {
        let bytes = text_file::read_bounded(file, MAX_CHECKPOINT_SIZE)
            .map_err(|cause| format!("cannot be read: {cause}"));
        let opened = bytes.and_then(|bytes| {
            let text = text_file::decode_lossy(&bytes);
            Self::open(
                &serde_json::from_str(&text).map_or(text, |Self { note, .. }| note),
                keys,
            )
        });
        opened.map_err(|problem| {
            Error::invalid(
                InputCode::Checkpoint,
                format!("The checkpoint {} {problem}.", file.display()),
                "Give what `proctor ledger checkpoint` printed for this store, and with --key the key that signed it.",
            )
        })
    }
}
