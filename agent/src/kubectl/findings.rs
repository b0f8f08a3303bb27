//! `portwatch findings [POD]`

use std::collections::BTreeSet;

use anyhow::Context;
use portwatch_cluster::{Fields, NodeFilter};
use portwatch_diagnose::{
    Draft, Found, Silence, Topic, cluster_findings, is_ignored, name_nodes, span,
};
use portwatch_model::cluster::ClusterView;
use portwatch_model::{ObjectRef, Owner, PodRef, Severity};
use serde_json::{Value, json};

use super::flags::Listing;
use super::source::{NO_CLUSTER, explain, read_ports, read_slices, read_workloads};
use crate::ignore::Ignoring;

use crate::output::json::{finding_json, timestamp};
use crate::output::table::Table;
use crate::output::{Notes, nothing, object_name, port_name};

/// The flags of `findings`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only what concerns this pod or its workload: NAME, or NAMESPACE/NAME
    pod: Option<String>,
    #[command(flatten)]
    ignoring: Ignoring,
    #[command(flatten)]
    listing: Listing,
}

pub(super) async fn run(
    Args {
        pod,
        ignoring,
        listing: Listing {
            mut scope,
            source,
            output,
        },
    }: Args,
) -> anyhow::Result<()> {
    let pod = pod.as_deref().map(|given| match given.split_once('/') {
        Some(("pod" | "pods" | "po", name)) => name,
        Some((namespace, name)) => {
            scope.namespace = Some(namespace.into());
            name
        }
        None => given,
    });
    let cluster = source.connect().await?.context(NO_CLUSTER)?;
    let mut notes = Notes::default();
    // Whether a rollout or a Pending pod has room depends on every node, so the selector applies afterwards.
    let mut view = read_ports(&cluster, NodeFilter::default(), &mut notes).await?;
    read_workloads(&cluster, &mut view, &mut notes).await?;
    read_slices(&cluster, None, &mut view, &mut notes).await?;
    let silence = Silence {
        everywhere: ignoring.list(),
        ..Silence::default()
    };
    let mut found = open_findings(&view, &silence);
    match pod {
        Some(name) => keep_those_of_pod(&mut found, &view, &|pod| {
            pod.name == name && scope.includes(Some(&pod.namespace))
        }),
        None => found.retain(|it| scope.includes(it.draft.on.namespace.as_deref())),
    }
    if let Some(selector) = &source.selector {
        let chosen = cluster
            .list_nodes(source.filter(None, Fields::Metadata))
            .await
            .map_err(|error| explain(error, "nodes"))?;
        anyhow::ensure!(!chosen.is_empty(), "no node matches {selector:?}");
        view.nodes = chosen
            .into_iter()
            .map(|node| (node.name.clone(), node))
            .collect();
        found.retain(|it| {
            it.nodes.is_empty() || it.nodes.iter().any(|node| view.nodes.contains_key(node))
        });
    }
    notes.add_nodes(&view);
    for (node, map) in view.live_maps().filter(|(_, map)| map.findings_cut > 0) {
        notes.add(format!(
            "The port map of {} has no room for {} more findings.",
            node.name, map.findings_cut
        ));
    }
    let text = || match found[..] {
        [] => nothing(&format!(
            "No findings{}{}.",
            pod.map(|name| format!(" for pod {name}"))
                .unwrap_or_default(),
            scope.phrase()
        )),
        _ => table(&found, &view, output.is_wide()),
    };
    output.print(
        &notes,
        || json!({"findings": found.iter().map(to_json).collect::<Value>()}),
        text,
    )
}

/// The agents' Warnings, and what the controller's rules make of the same view. Warnings come first.
pub(super) fn open_findings(view: &ClusterView, silence: &Silence) -> Vec<Found> {
    let of_agents = view.live_maps().flat_map(|(_, map)| &map.findings);
    let of_agents = of_agents.filter(|open| open.finding.reason.severity() == Severity::Warning);
    let of_agents = of_agents.map(|open| Found {
        since: Some(open.since),
        ..Draft::from(&*open.finding).into()
    });
    let of_cluster = cluster_findings(view)
        .into_iter()
        .filter(|it| !is_ignored(view, Topic::of(&it.draft)));
    let mut keys = BTreeSet::new();
    let all = of_agents.chain(of_cluster);
    let mut found: Vec<_> = all
        .filter(|it| !silence.covers(Topic::of(&it.draft)) && keys.insert(it.draft.key()))
        .collect();
    found.sort_by_cached_key(|Found { draft: finding, .. }| {
        (
            finding.reason.severity(),
            finding.on.namespace.clone(),
            finding.on.name.clone(),
            finding.reason,
            finding.port,
        )
    });
    found
}

fn keep_those_of_pod(found: &mut Vec<Found>, view: &ClusterView, is_it: &dyn Fn(&PodRef) -> bool) {
    let mapped = view.live_maps().flat_map(|(_, map)| {
        map.listeners
            .iter()
            .filter_map(|listener| listener.owner.pod())
            .chain(map.claims.iter().map(|claim| &claim.pod))
    });
    let pods: Vec<_> = mapped
        .chain(view.pending.values().map(|pending| &pending.pod))
        .filter(|pod| is_it(pod))
        .collect();
    let controls = |object: &ObjectRef, pod: &PodRef| pod.workload_key() == Some(object.key());
    found.retain(|Found { draft: finding, .. }| {
        let is_party = [&finding.owner].into_iter().chain(&finding.holder).filter_map(Owner::pod).any(|pod| is_it(pod));
        is_party || matches!(&finding.owner, Owner::Object(object) if pods.iter().any(|pod| controls(object, pod)))
    });
}

fn to_json(found: &Found) -> Value {
    let mut json = finding_json(&found.draft.worded());
    json["nodes"] = json!(found.nodes);
    json["since"] = json!(found.since.and_then(timestamp));
    json
}

fn table(found: &[Found], view: &ClusterView, is_wide: bool) -> String {
    let table = Table::new([
        "SEVERITY",
        "REASON",
        "NAMESPACE",
        "OBJECT",
        "AGE",
        "PORT",
        "CAUSE",
        "NODES",
        "MESSAGE",
    ]);
    let mut table = table.hide_unless(is_wide, &["PORT", "CAUSE", "NODES"]);
    for Found {
        draft,
        since,
        nodes,
    } in found
    {
        let finding = draft.worded();
        let severity = finding.reason.severity();
        let cells = [
            severity.as_str().into(),
            finding.reason.to_string(),
            finding.on.namespace.clone().unwrap_or_default(),
            object_name(&finding.on),
            since
                .map(|since| span(view.now.since(since)))
                .unwrap_or_default(),
            finding
                .port
                .zip(finding.protocol)
                .map(|(port, protocol)| port_name(port, protocol))
                .unwrap_or_default(),
            finding.cause,
            name_nodes(nodes),
            finding.problem.message,
        ];
        table.add(cells, Some(severity));
    }
    table.render()
}
