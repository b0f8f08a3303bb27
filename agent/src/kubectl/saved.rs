//! A saved `map -o json`.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{anyhow, ensure};
use portwatch_cluster::load_snapshot;
use portwatch_model::Time;
use portwatch_model::cluster::ClusterView;

use super::files;

/// Saved maps grow with the cluster, so the limit on manifests is too low for them.
const MAX_MAPS: u64 = 1 << 30;

pub(super) fn load(path: &Path) -> anyhow::Result<ClusterView> {
    let (name, bytes) = (files::name(path), files::read_at_most(path, MAX_MAPS)?);
    ensure!(bytes.len() as u64 <= MAX_MAPS, "{name} is over 1 GiB");
    let view = load_snapshot(&bytes).map_err(|error| anyhow!("{name}:{error}"))?;
    ensure!(!view.nodes.is_empty(), "{name} has no nodes");
    Ok(view)
}

pub(super) fn age(saved: &ClusterView) -> std::time::Duration {
    Time::from(SystemTime::now()).since(saved.now)
}
