//! The PortMap: one node's map, as the API server stores it.

mod callers;
mod calls;
#[cfg(test)]
mod crd;
mod failing;
mod fit;
mod host_part;
mod later;
mod left_out;
mod log;
mod metadata;
mod migration;
mod news;
mod pod_ports;
mod pods;
mod read;
mod silenced;
mod size;
mod snapshot;
mod stored;
#[cfg(test)]
mod tests;
mod text;
mod write;
mod writer;

use portwatch_model::Severity;
use portwatch_model::cluster::{Accepted, StoredMap};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub(crate) use self::later::reason;
pub use self::log::LogWriter;
pub use self::size::stored_status;
pub use self::snapshot::{load_snapshot, save_snapshot};
pub(crate) use self::stored::resource;
pub(crate) use self::text::text;
pub use self::writer::MapWriter;
use crate::error::one_line;
use crate::objects::Version;

/// A node's name, with its map or why that cannot be read.
pub(crate) type NamedMap = (String, Result<StoredMap, String>);

pub(crate) fn read_object(json: &[u8]) -> serde_json::Result<NamedMap> {
    read_as::<stored::Status>(json, |status| status)
}

/// Without findings, or anything of the pod network.
pub(crate) fn read_host_part(json: &[u8]) -> serde_json::Result<NamedMap> {
    read_as::<host_part::HostPart>(json, Into::into)
}

pub(crate) fn read_without_calls(json: &[u8]) -> serde_json::Result<NamedMap> {
    read_as(json, |status| stored::Status {
        peers: None,
        calls: None,
        ..status
    })
}

pub(crate) fn read_with_accepted(json: &[u8]) -> serde_json::Result<NamedMap> {
    let (node, mut stored) = read_as(json, |mut status: stored::Status| {
        status.peers = None;
        if let Some(calls) = &mut status.calls {
            calls
                .logs
                .retain(|it| !it.departed && !it.incoming.is_empty());
            calls.logs.iter_mut().for_each(|it| it.outgoing.clear());
        }
        status
    })?;
    if let Ok(StoredMap {
        map,
        heartbeat,
        accepted,
        ..
    }) = &mut stored
    {
        (*accepted, map.calls) = (Accepted::all_in(map, *heartbeat), None);
    }
    Ok((node, stored))
}

pub(crate) fn read_judged_part(json: &[u8]) -> serde_json::Result<NamedMap> {
    let (node, mut stored) = read_with_accepted(json)?;
    if let Ok(StoredMap { map, .. }) = &mut stored {
        map.history = None;
        if let Some(silenced) = &mut map.silenced {
            // A silenced Warning still explains the calls that it makes fail.
            silenced
                .findings
                .retain(|it| it.open.finding.reason.severity() == Severity::Warning);
            silenced.cut = 0;
        }
    }
    Ok((node, stored))
}

fn read_as<S: DeserializeOwned>(
    json: &[u8],
    part: fn(S) -> stored::Status,
) -> serde_json::Result<NamedMap> {
    /// What every format has.
    #[derive(Deserialize)]
    struct Outline {
        metadata: Version,
        status: Option<Format>,
    }
    #[derive(Deserialize)]
    struct Format {
        format: u32,
    }

    match serde_json::from_slice::<stored::PortMap<S>>(json) {
        Ok(stored::PortMap { metadata, status }) => {
            let map = status
                .ok_or_else(|| "it has no status".into())
                .and_then(|it| read::stored_map(&metadata.name, part(it)))
                .map(|stored| StoredMap {
                    heartbeat: migration::heartbeat(&metadata, stored.heartbeat),
                    ..stored
                });
            Ok((metadata.name, map))
        }
        Err(error) => {
            let Outline { metadata, status } = serde_json::from_slice(json)?;
            let unknown = status.and_then(|status| read::known_format(status.format).err());
            Ok((
                metadata.name,
                Err(unknown.map_or_else(|| one_line(&error.to_string()), |why| why.0)),
            ))
        }
    }
}
