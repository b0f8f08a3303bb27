//! `portwatch why KIND/NAME`

use std::process::ExitCode;

use anyhow::{Context, bail};
use portwatch_cluster::{Cluster, MapPart};
use portwatch_diagnose::answers::{
    Asked, Evidence, Health, OneCaller, Sight, Walk, WalkCause, Why, why, why_from,
};
use portwatch_model::cluster::{ClusterView, Coverage};
use portwatch_model::{ObjectKind, ObjectRef, Pod, Severity};
use serde_json::{Value, json};

use super::object_name::{CallerName, ObjectName};
use super::source::{
    Forbidden, Source, explain, list_workloads, namespace_of, read_for_findings, read_ports,
};
use crate::output::Output;
use crate::output::json::object_json;
use crate::output::terminal::Terminal;
use crate::status::FAILED;

const OUT_OF_SIGHT: &str = "Firewalls show only once they drop a call, and so do NetworkPolicies, unless --from names the caller. portwatch cannot see load balancers, a mesh's routes, or what a server answers.";

/// The flags of `why`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A Service, a pod or a workload, such as service/web or deploy/web
    #[arg(value_name = "KIND/NAME")]
    object: ObjectName,
    /// Its namespace [default: the context's]
    #[arg(short = 'n', long, value_name = "NAME")]
    namespace: Option<String>,
    /// Follow one caller's way: a pod or a workload, such as deploy/web, or NAMESPACE/pod/NAME in another namespace
    #[arg(long, value_name = "[NAMESPACE/]KIND/NAME")]
    from: Option<CallerName>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn run(
    Args {
        object,
        namespace,
        from,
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

    // Only the record tells of the calls that work.
    let nodes = source.filter(if from.is_some() {
        MapPart::Whole
    } else {
        MapPart::WithoutCalls
    });
    let (view, pods) = tokio::join!(read_ports(&cluster, nodes), cluster.list_pods(&namespace));
    let (mut view, pods) = (view?, pods.map_err(|error| explain(error, "pods"))?);
    read_for_findings(&cluster, Some(&namespace), &mut view).await?;
    if from.is_some() && view.coverage.lacks(Coverage::POLICIES) {
        return Err(Forbidden(Coverage::POLICIES.into()).into());
    }
    view.maps.retain(|node, _| view.nodes.contains_key(node));
    let evidence = Evidence::new(&view, &namespace, &pods);
    let callers = cluster.pods_at(&evidence.unnamed_callers()).await;
    let mut evidence = evidence.knowing(&callers);

    let candidates = object.candidates(&namespace);
    let answer = match from {
        Some(from) => {
            let home = namespace_of(from.namespace.or(Some(namespace.clone())), &cluster)?;
            let strangers = match home == namespace {
                true => None,
                false => Some(
                    cluster
                        .list_pods(&home)
                        .await
                        .map_err(|error| explain(error, "pods"))?,
                ),
            };
            let caller = find_caller(
                &cluster,
                &from.object,
                &home,
                strangers.as_ref().unwrap_or(&pods),
            )
            .await?;
            candidates
                .iter()
                .find_map(|it| why_from(&mut evidence, it, &caller))
        }
        None => candidates.iter().find_map(|it| why(&evidence, it)),
    };
    let answer = match answer {
        Some(answer) => answer,
        None => without_pods(&view, &candidates, &object)?,
    };
    let data = || {
        let steps: Value = answer.walks.iter().map(to_json).collect();
        json!({"object": object_json(&answer.object), "from": answer.from.as_ref().map(object_json), "health": answer.health().as_str(), "steps": steps})
    };
    output.print(&answer.sight, data, || Ok(text(&answer)))?;
    Ok(ExitCode::from(match answer.health() {
        Health::Well => 0,
        Health::Broken => 1,
        Health::Unknown => FAILED,
    }))
}

/// `pods` are those of its namespace. A workload that has none now, such as a CronJob, may have called before.
async fn find_caller<'a>(
    cluster: &Cluster,
    given: &ObjectName,
    namespace: &str,
    pods: &'a [Pod],
) -> anyhow::Result<OneCaller<'a>> {
    let mut candidates = given.candidates(namespace);
    candidates.retain(|it| it.kind != ObjectKind::Service);
    if let Some(caller) = candidates
        .iter()
        .find_map(|it| OneCaller::with_pods(it, pods))
    {
        return Ok(caller);
    }
    let workloads = list_workloads(cluster, Some(namespace), &mut Coverage::default()).await?;
    let idle = candidates.iter().find(|it| {
        workloads
            .iter()
            .any(|workload| workload.object.key() == it.key())
    });
    let kind = given
        .kind
        .as_ref()
        .map_or("pod or workload", ObjectKind::as_str);
    idle.map(OneCaller::without_pods).with_context(|| {
        format!(
            "there is no {kind} \"{}\" in namespace {namespace}",
            given.name
        )
    })
}

/// A workload that has no pod turns everyone away. Anything else is a wrong name.
fn without_pods(
    view: &ClusterView,
    candidates: &[ObjectRef],
    given: &ObjectName,
) -> anyhow::Result<Why> {
    if view.coverage.lacks_services() {
        bail!("there is no such pod or workload, and you may not list services");
    }
    for object in candidates {
        if view.workloads.contains_key(&object.key()) {
            return Ok(Why::without_pods(
                object.key(),
                Sight::of_nodes(view, Asked::Callers, |_| false),
            ));
        }
        if let Some(kind) = object
            .kind
            .workload()
            .filter(|kind| view.coverage.lacks_workloads(kind))
        {
            bail!(
                "nothing of that name has a pod, and you may not list {}s",
                kind.as_str().to_lowercase()
            );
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
        "cause": walk.cause.map_or("", WalkCause::as_str),
        "facts": walk.facts,
        "fix": walk.fix,
    })
}

fn text(answer: &Why) -> String {
    let mut lines = Vec::new();
    for walk in &answer.walks {
        let mut title = if walk.title.is_empty() {
            walk.object.to_string()
        } else {
            format!("{}, {}", walk.object, walk.title)
        };
        if let Some(from) = answer.from.as_ref().filter(|it| **it != walk.object) {
            title = format!("{from} calls {title}");
        }
        lines.push(if walk.health == Health::Broken {
            Terminal::stdout().paint(&title, Severity::Warning)
        } else {
            title
        });
        lines.extend(walk.facts.iter().map(|fact| format!("  {fact}")));
        lines.extend(walk.fix.clone());
    }
    match answer.health() {
        Health::Well if answer.has_optional_calls() => {
            lines.push("portwatch found no break. The calls that are listed keep failing, and may be optional.".into())
        }
        Health::Well if answer.sight.is_whole() => {
            lines.push(format!("All is well as far as the sockets. {OUT_OF_SIGHT}"))
        }
        Health::Well => lines.push(format!(
            "All is well as far as the sockets, but for what the notes leave out. {OUT_OF_SIGHT}"
        )),
        Health::Unknown => {
            lines.push("portwatch found no break, but cannot see all of the way.".into())
        }
        Health::Broken => {}
    }
    lines.join("\n") + "\n"
}
