//! `portwatch why KIND/NAME`

use std::process::ExitCode;

use anyhow::bail;
use portwatch_cluster::{Cluster, MapPart, WORKLOAD_RESOURCES};
use portwatch_diagnose::answers::{Evidence, Health, Walk, open_findings, why_pods, why_service};
use portwatch_diagnose::{Ledger, unnamed_callers};
use portwatch_model::cluster::ClusterView;
use portwatch_model::{ObjectKey, ObjectKind, ObjectRef, Severity};
use serde_json::{Value, json};

use super::object_name::ObjectName;
use super::source::{Source, explain, namespace_of, read_ports, read_slices};
use crate::output::json::object_json;
use crate::output::table::paint;
use crate::output::{Notes, Output};
use crate::status::FAILED;

const OUT_OF_SIGHT: &str = "portwatch cannot see NetworkPolicies, firewalls, load balancers, a mesh's routes, or what a server answers.";

/// The flags of `why`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A Service, a pod or a workload, such as service/web or deploy/web
    #[arg(value_name = "KIND/NAME")]
    object: ObjectName,
    /// Its namespace [default: the context's]
    #[arg(short = 'n', long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn run(
    Args {
        object,
        namespace,
        source,
        output,
    }: Args,
) -> anyhow::Result<ExitCode> {
    if object.kind == Some(ObjectKind::Node) {
        bail!(
            "why takes a Service, a pod or a workload; for a node, try `findings node/{}`",
            object.name
        );
    }
    let cluster = source.cluster().await?;
    let namespace = namespace_of(namespace, &cluster)?;
    let mut notes = Notes::default();
    let nodes = source.filter(MapPart::Whole);
    let (view, pods) = tokio::join!(
        read_ports(&cluster, nodes, &mut notes),
        cluster.list_pods(&namespace)
    );
    let (mut view, pods) = (view?, pods.map_err(|error| explain(error, "pods"))?);
    let lacks_services = view.coverage.lacks_services();
    read_slices(&cluster, Some(&namespace), &mut view, &mut notes).await?;
    view.maps.retain(|node, _| view.nodes.contains_key(node));
    let faults = open_findings(&view)
        .into_iter()
        .filter(|it| it.silenced.is_none());
    let mut found = Vec::from_iter(faults.map(|it| it.found));
    let open = Vec::from_iter(found.iter().map(|it| it.draft.worded()));
    found.retain(|it| it.draft.on.namespace.as_ref() == Some(&namespace));
    let callers = cluster
        .pods_at(&unnamed_callers(&found, &Ledger::default()))
        .await;
    let evidence = Evidence::new(&view, &pods, &open).knowing(&callers);
    let candidates = object.candidates(&namespace);
    let answer = candidates
        .iter()
        .find_map(|it| Some((it.key(), walks(&evidence, &view, it)?)));
    let (subject, walks) = match answer {
        Some(answer) => answer,
        None if lacks_services => {
            bail!("there is no such pod or workload, and you may not list services")
        }
        None => without_pods(&cluster, &candidates, &object).await?,
    };
    let health = walks
        .iter()
        .map(|it| it.health)
        .chain(lacks_services.then_some(Health::Unknown))
        .max()
        .unwrap_or(Health::Unknown);
    // Only the nodes of its pods matter.
    view.nodes
        .retain(|name, _| pods.iter().any(|pod| pod.node == *name));
    notes.add_nodes(&view);
    notes.add_omissions(&view);
    let data = || {
        let steps: Value = walks.iter().map(to_json).collect();
        json!({"object": object_json(&subject), "health": health.as_str(), "steps": steps})
    };
    output.print(&notes, data, || Ok(text(&walks, health)))?;
    Ok(ExitCode::from(match health {
        Health::Well => 0,
        Health::Broken => 1,
        Health::Unknown => FAILED,
    }))
}

fn walks(evidence: &Evidence, view: &ClusterView, object: &ObjectRef) -> Option<Vec<Walk>> {
    match object.kind {
        ObjectKind::Service => Some(why_service(evidence, view.services.get(&object.key())?)),
        _ => why_pods(evidence, object),
    }
}

/// A workload that has no pod turns everyone away. Anything else is a wrong name.
async fn without_pods(
    cluster: &Cluster,
    candidates: &[ObjectRef],
    given: &ObjectName,
) -> anyhow::Result<(ObjectKey, Vec<Walk>)> {
    for object in candidates {
        let Some(&resource) = WORKLOAD_RESOURCES
            .iter()
            .find(|it| object.kind.workload() == Some(&it.kind()))
        else {
            continue;
        };
        let all = cluster
            .list_workloads(resource, None)
            .await
            .map_err(|error| explain(error, resource.resource))?;
        if all.iter().any(|it| it.object.key() == object.key()) {
            return Ok((object.key(), vec![Walk::without_pods(&object.key())]));
        }
    }
    let namespace = candidates
        .first()
        .and_then(|it| it.namespace.as_deref())
        .unwrap_or_default();
    let kind = given
        .kind
        .as_ref()
        .map_or("Service, pod or workload", ObjectKind::as_str);
    let running = if given
        .kind
        .as_ref()
        .is_some_and(|it| it.workload().is_some())
    {
        " with pods"
    } else {
        ""
    };
    bail!(
        "there is no {kind} \"{}\"{running} in namespace {namespace}",
        given.name
    )
}

fn to_json(walk: &Walk) -> Value {
    json!({
        "object": object_json(&walk.object),
        "title": walk.title,
        "protocol": walk.port.map(|(protocol, _)| protocol.as_str()),
        "port": walk.port.map(|(_, port)| port.get()),
        "health": walk.health.as_str(),
        "cause": walk.cause,
        "facts": walk.facts,
        "fix": walk.fix,
    })
}

fn text(walks: &[Walk], health: Health) -> String {
    let mut lines = Vec::new();
    for walk in walks {
        let title = if walk.title.is_empty() {
            walk.object.to_string()
        } else {
            format!("{}, {}", walk.object, walk.title)
        };
        lines.push(if walk.health == Health::Broken {
            paint(&title, Severity::Warning)
        } else {
            title
        });
        lines.extend(walk.facts.iter().map(|fact| format!("  {fact}")));
        lines.extend(walk.fix.clone());
    }
    match health {
        Health::Well => lines.push(format!("All is well as far as the sockets. {OUT_OF_SIGHT}")),
        Health::Unknown => {
            lines.push("portwatch found no break, but cannot see all of the way.".into())
        }
        Health::Broken => {}
    }
    lines.join("\n") + "\n"
}
