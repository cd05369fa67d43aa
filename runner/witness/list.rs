//! The file that lists the witnesses to which a store sends its checkpoints.

use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Deserializer, de};

use crate::model::{Error, InputCode, Result, Size, TeamName};
use crate::receipt::ledger::WitnessKey;
use crate::{outbound, text_file};

pub const WITNESSES_FILE: &str = "witnesses.toml";
const MAX_FILE_SIZE: Size = Size(1 << 20);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    #[serde(default)]
    witness: Vec<Witness>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Witness {
    /// What comes before `/add-checkpoint`.
    #[serde(deserialize_with = "plain_url")]
    pub url: String,
    pub key: WitnessKey,
    /// Left out, it is sent every ledger.
    teams: Option<Vec<TeamName>>,
}

fn plain_url<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    outbound::plain_url(&String::deserialize(from)?)
        .ok_or_else(|| de::Error::custom("write it as in https://witness.example.com"))
}

impl Witness {
    pub fn follows(&self, team: Option<&TeamName>) -> bool {
        let is_among = |teams: &Vec<TeamName>| team.is_some_and(|team| teams.contains(team));
        self.teams.as_ref().is_none_or(is_among)
    }

    /// Those in the folder's file. With no file there are none.
    pub fn all_in(folder: &Path) -> Result<Vec<Self>> {
        let file = folder.join(WITNESSES_FILE);
        let list = match text_file::read_bounded(&file, MAX_FILE_SIZE) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            Err(cause) => Err(cause.to_string()),
            Ok(bytes) => toml::from_str::<List>(&text_file::decode_lossy(&bytes))
                .map_err(|cause| cause.to_string()),
        };
        list.map(|list| list.witness).map_err(|problem| {
            Error::invalid(
                InputCode::Config,
                format!("{} cannot be read: {}", file.display(), problem.trim_end()),
                "Give each [[witness]] a `url`, and as `key` what `proctor witness key` prints.",
            )
        })
    }
}
