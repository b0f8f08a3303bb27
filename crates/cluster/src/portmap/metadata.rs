//! A stored map's metadata, with the API server's record of who wrote it.

use portwatch_model::Time;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::time::Stamp;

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

/// Who last wrote a map's heartbeat, and when by the server's clock.
pub(super) struct HeartbeatWrite<'a> {
    pub(super) manager: &'a str,
    pub(super) time: Time,
}

impl MapMetadata {
    pub(super) fn heartbeat_write(&self) -> Option<HeartbeatWrite<'_>> {
        let mut writes = self.managed_fields.iter();
        let write = writes.find(|it| it.fields_v1.status.heartbeat.is_some())?;
        Some(HeartbeatWrite {
            manager: &write.manager,
            time: write.time?.0,
        })
    }
}
