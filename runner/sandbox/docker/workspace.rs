//! The volumes that hold a sandbox's files.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::Digest;
use crate::sandbox::lower_layers::LowerLayer;

/// Where a carrier container has its volume.
pub const CARRIED: &str = "/.proctor";

#[derive(Clone)]
pub struct Volume {
    pub name: String,
    /// Its path on the engine's own machine.
    pub mountpoint: String,
}

pub struct Workspace {
    /// The cached volumes, topmost first: the snapshot's lower layer, and then each layer.
    pub lower: Vec<Sealed>,
    /// The changes, the overlay's upper folder, and the check's scratch space.
    pub run: Volume,
    pub overlay: Volume,
    /// A container that is never started, through which the run's volume is written and read.
    pub carrier: Option<String>,
    /// The files at the overlay's root that show every layer to be there.
    pub markers: Vec<String>,
    pub held: Vec<LowerLayer>,
    /// Whether the first cached volume is the snapshot's lower layer.
    pub has_snapshot_layer: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seal {
    pub entries: usize,
    pub content: Digest,
    pub change_times: Option<Digest>,
}

/// A cached volume, and what it must hold.
#[derive(Clone)]
pub struct Sealed {
    pub volume: Volume,
    pub seal: Seal,
    /// Where the store keeps the seal.
    pub folder: PathBuf,
}
