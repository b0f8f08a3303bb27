//! `portwatch map [NODE]`

use portwatch_cluster::{Fields, save_snapshot};
use portwatch_diagnose::answers::{PortFilter, uses};
use portwatch_diagnose::span;
use portwatch_model::cluster::{ClusterView, StoredMap};

use super::flags::{Listing, Scope};
use super::who::table;
use crate::output::{Notes, nothing};

/// The flags of `map`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A node's name
    node: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

pub(super) async fn run(
    Args {
        node,
        listing: Listing {
            scope,
            source,
            output,
        },
    }: Args,
) -> anyhow::Result<()> {
    let node = node
        .as_deref()
        .map(|name| name.strip_prefix("node/").unwrap_or(name));
    let mut notes = Notes::default();
    let mut view = source.read(node, Fields::Whole, &mut notes).await?;
    notes.add_nodes(&view);
    if scope.namespace.is_some() {
        narrow(&mut view, &scope);
    }
    let text = || {
        let stored = node.and_then(|node| view.maps.get(node)?.as_ref().ok());
        let ports = match &uses(&view, PortFilter::default())[..] {
            [] => nothing(&format!(
                "No port map or Service shows a port{}.",
                scope.phrase()
            )),
            uses => table(uses, output.is_wide(), node.is_none()),
        };
        stored
            .map(|stored| heading(stored, &view))
            .unwrap_or_default()
            + &ports
    };
    output.print(&notes, || save_snapshot(&view), text)
}

fn narrow(view: &mut ClusterView, scope: &Scope) {
    view.services
        .retain(|_, service| scope.includes(service.object.namespace.as_deref()));
    for StoredMap { map, .. } in view.maps.values_mut().flatten() {
        map.listeners.retain(|listener| {
            scope.includes(listener.owner.pod().map(|pod| pod.namespace.as_str()))
        });
        map.pools
            .retain(|pool| scope.includes(pool.owner.pod().map(|pod| pod.namespace.as_str())));
        map.claims
            .retain(|claim| scope.includes(Some(&claim.pod.namespace)));
        map.pods
            .retain(|pod| scope.includes(Some(&pod.ports.namespace)));
        map.refusals
            .retain(|it| scope.includes(it.pod.as_ref().map(|pod| pod.namespace.as_str())));
        map.findings
            .retain(|open| scope.includes(open.finding.on.namespace.as_deref()));
    }
}

fn heading(StoredMap { map, heartbeat, .. }: &StoredMap, view: &ClusterView) -> String {
    let reserved: Vec<String> = map
        .ephemeral
        .reserved
        .iter()
        .map(ToString::to_string)
        .collect();
    let reserved = if reserved.is_empty() {
        String::new()
    } else {
        format!(" (reserved: {})", reserved.join(","))
    };
    format!(
        "{}: ephemeral range {}{reserved}, NodePort range {}, eBPF {}, written {} ago\n\n",
        map.node,
        map.ephemeral.range,
        map.node_ports,
        map.agent.ebpf.as_str(),
        span(view.now.since(*heartbeat))
    )
}
