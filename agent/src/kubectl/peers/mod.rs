//! `portwatch peers [KIND/NAME [PORT]]`

mod report;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use portwatch_cluster::MapPart;
use portwatch_diagnose::answers::{Asked, Asking, Peers, Sight, Subject, Weight};
use portwatch_model::cluster::ClusterView;
use portwatch_model::{Direction, ObjectKind, ObjectRef, Pod, Port, Protocol};

use self::report::Report;
use super::object_name::ObjectName;
use super::port_query::PortQuery;
use super::source::{Source, duration, explain, namespace_of, read_ports};
use crate::output::{Format, Graph, Output, joined};

/// The flags of `peers`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A Service, a pod, a workload or a node, such as deploy/db or node/node-a [default: the whole namespace]
    #[arg(value_name = "KIND/NAME")]
    object: Option<ObjectName>,
    /// Only the calls to this port
    port: Option<PortQuery>,
    /// What it calls, in place of who calls it
    #[arg(long)]
    outgoing: bool,
    /// Only the calls within this time, such as 2h [default: a day]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    since: Option<Duration>,
    /// Its namespace [default: the context's]
    #[arg(short = 'n', long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output<Graph>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let asking = Asking {
        direction: match args.outgoing {
            true => Some(Direction::Outgoing),
            false => args.object.as_ref().map(|_| Direction::Incoming),
        },
        port: args.port.map(|it| it.port),
        protocol: args.port.and_then(|it| it.protocol),
        since: args.since,
    };
    ensure!(
        asking.protocol != Some(Protocol::Sctp),
        "only TCP and UDP calls are recorded"
    );
    let cluster = args.source.cluster().await?;
    let namespace = namespace_of(args.namespace, &cluster)?;
    let nodes = args.source.filter(MapPart::Whole);
    let (view, pods) = tokio::join!(read_ports(&cluster, nodes), cluster.list_pods(&namespace));
    let (mut view, pods) = (view?, pods.map_err(|error| explain(error, "pods"))?);
    view.maps.retain(|node, _| view.nodes.contains_key(node));

    let candidates = Vec::from_iter(args.object.iter().flat_map(|given| match given.kind {
        Some(ObjectKind::Node) => vec![ObjectRef::node(&given.name)],
        _ => given.candidates(&namespace),
    }));
    let (object, subject) = match &args.object {
        Some(given) => {
            let served = asking.port.filter(|_| !args.outgoing);
            let (object, subject) =
                find(&candidates, served, &view, &pods)?.with_context(|| {
                    let kind = given
                        .kind
                        .as_ref()
                        .map_or("Service, pod or workload", ObjectKind::as_str);
                    format!(
                        "no {kind} \"{}\" is running in namespace {namespace}",
                        given.name
                    )
                })?;
            (Some(object.key()), subject)
        }
        None => (None, Subject::namespace(&namespace, &pods)),
    };
    let mut answer = Peers::of(&subject, asking, &view, &pods);
    // A map can lack a new pod for a minute.
    let new_pods = cluster.pods_at(&answer.addresses()).await;
    if !new_pods.is_empty() {
        answer = Peers::of(&subject, asking, &view, &[pods.clone(), new_pods].concat());
    }

    let report = Report {
        answer: &answer,
        object,
        namespace: &namespace,
        asking,
        now: view.now,
    };
    let mut sight = Sight::of(&view, Asked::HostPorts);
    let Some(read) = answer.coverage.read else {
        let reasons = report.gaps().chain(sight.notes(Weight::Remark).cloned());
        bail!("cannot tell who calls whom. {}", joined(reasons, " "));
    };
    report.gaps().for_each(|line| sight.add(Weight::Gap, line));
    report
        .remarks()
        .for_each(|line| sight.add(Weight::Remark, line));
    let text = || {
        Ok(match args.output.format {
            Some(Format::Mermaid) => report.drawing(),
            _ => report.text(read, args.output.is_wide()),
        })
    };
    args.output.print(&sight, || report.json(read), text)
}

/// The first of the candidates that exists.
fn find<'a>(
    candidates: &'a [ObjectRef],
    port: Option<Port>,
    view: &'a ClusterView,
    pods: &'a [Pod],
) -> anyhow::Result<Option<(&'a ObjectRef, Subject<'a>)>> {
    for object in candidates {
        let subject = if object.kind == ObjectKind::Node {
            ensure!(
                view.nodes.contains_key(&object.name),
                "there is no node \"{}\"",
                object.name
            );
            Some(Subject::node(&object.name))
        } else if let Some(service) = view.services.get(&object.key()) {
            let subject = Subject::service(service, pods, port);
            Some(subject.with_context(|| format!("{} has no such port", object.key()))?)
        } else {
            Subject::object(object, view, pods)
        };
        if let Some(subject) = subject {
            return Ok(Some((object, subject)));
        }
    }
    Ok(None)
}
