//! When a map was written. Release 0.1.0 goes by its node's clock, which may be wrong, and the API server keeps its own record.

use portwatch_model::Time;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::clock::IN_STEP;
use crate::time::Stamp;

/// The server names a field's manager after its user agent.
const AGENT: &str = "portwatch";

/// A stored map's metadata.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MapMetadata {
    pub(super) name: String,
    pub(super) resource_version: String,
    managed_fields: Vec<Write>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Write {
    manager: String,
    time: Option<Stamp>,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
struct Fields {
    #[serde(default, rename = "f:status")]
    status: StatusFields,
}

#[derive(Default, Deserialize)]
struct StatusFields {
    #[serde(rename = "f:heartbeat")]
    heartbeat: Option<IgnoredAny>,
}

impl MapMetadata {
    /// The heartbeat by the server's clock. A map that somebody else has put there, as from a backup, is as old as it says.
    pub(super) fn true_time(&self, heartbeat: Time) -> Time {
        let mut writes = self.managed_fields.iter();
        let write = writes.find(|it| it.fields_v1.status.heartbeat.is_some());
        match write.and_then(|it| Some((it.manager.as_str(), it.time?.0))) {
            Some((_, stored)) if stored.apart_from(heartbeat) <= IN_STEP => heartbeat,
            Some((AGENT, stored)) => stored,
            Some((_, stored)) => stored.min(heartbeat),
            None => heartbeat,
        }
    }
}
