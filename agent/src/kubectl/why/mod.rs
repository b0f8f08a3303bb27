//! `portwatch why DESTINATION`

mod destination;
mod lookup;
mod report;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, bail};
use portwatch_cluster::{Cluster, MapPart};
use portwatch_diagnose::answers::{
    Asked, Evidence, Health, OneCaller, Sight, Target, Why, why, why_from,
};
use portwatch_model::cluster::{ClusterView, Coverage};
use portwatch_model::{ObjectKind, Pod};

use self::destination::{Destination, Place};
use self::lookup::{Lookup, Meant, Pods};
use super::object_name::{CallerName, ObjectName};
use super::source::{
    Forbidden, Source, list_workloads, namespace_of, read_for_findings, read_ports,
};
use crate::output::Output;
use crate::output::terminal::Terminal;
use crate::status::FAILED;

/// The flags of `why`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What the error message has, such as 10.96.4.7:5432, db.shop:5432 or a URL. Or a Service, pod, workload, Ingress or webhook, such as service/db:5432 or deploy/web
    destination: String,
    /// The namespace of an object or a short name [default: the context's]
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
        destination,
        namespace,
        from,
        source,
        output,
    }: Args,
) -> anyhow::Result<ExitCode> {
    let destination: Destination = destination.parse().map_err(anyhow::Error::msg)?;
    let cluster = source.cluster().await?;
    let namespace = namespace_of(namespace, &cluster)?;

    // Only the record tells of the calls that work, and of the pods that had an address.
    let part = match from.is_some() || matches!(destination.place, Place::Address(_)) {
        true => MapPart::Whole,
        false => MapPart::WithoutCalls,
    };
    let mut view = read_ports(&cluster, source.filter(part)).await?;
    view.maps.retain(|node, _| view.nodes.contains_key(node));
    let mut pods = Pods::default();
    let mut lookup = Lookup {
        cluster: &cluster,
        view: &view,
        namespace: &namespace,
        pods: &mut pods,
    };
    let meant = lookup.find(destination).await?;
    let (targets, own) = match &meant {
        Meant::One(target) => (vec![target.clone()], None),
        Meant::Referrer(referred) => (referred.targets.clone(), None),
        Meant::Podless(..) => (Vec::new(), Some(namespace.as_str())),
    };
    let namespaces = BTreeSet::from_iter(targets.iter().map(Target::namespace).chain(own));
    let only = namespaces
        .first()
        .filter(|it| namespaces.len() == 1 && !it.is_empty());
    if !namespaces.is_empty() {
        read_for_findings(&cluster, only.copied(), &mut view).await?;
    }
    if from.is_some() && view.coverage.lacks(Coverage::POLICIES) {
        return Err(Forbidden(Coverage::POLICIES.into()).into());
    }
    for namespace in &namespaces {
        pods.read(&cluster, namespace).await?;
    }
    let caller = match from {
        Some(from) => {
            let home = namespace_of(from.namespace.or(Some(namespace.clone())), &cluster)?;
            pods.read(&cluster, &home).await?;
            Some(find_caller(&cluster, &from.object, &home, pods.of(&home)).await?)
        }
        None => None,
    };
    let mut answers = Vec::new();
    for namespace in namespaces {
        let evidence = Evidence::new(&view, namespace, pods.of(namespace));
        let callers = cluster.pods_at(&evidence.unnamed_callers()).await;
        let mut evidence = evidence.knowing(&callers);
        for target in targets.iter().filter(|it| it.namespace() == namespace) {
            let answer = match &caller {
                Some(caller) => why_from(&mut evidence, target.clone(), caller),
                None => why(&evidence, target.clone()),
            };
            answers.push(answer.with_context(|| format!("{} has just gone", target.object.key()))?);
        }
    }
    let answer = match meant {
        Meant::One(_) => answers.pop().context("there is nothing to follow")?,
        Meant::Referrer(referred) => Why::of_referrer(referred, answers),
        Meant::Podless(name, hint) => without_pods(&view, &namespace, &name, hint)?,
    };
    let text = || Ok(report::text(&answer, Terminal::stdout()));
    output.print(&answer.sight, || report::to_json(&answer), text)?;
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
    namespace: &str,
    given: &ObjectName,
    hint: Option<String>,
) -> anyhow::Result<Why> {
    if view.coverage.lacks_services() {
        bail!("there is no such pod or workload, and you may not list services");
    }
    for object in given.candidates(namespace) {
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
    let hint = hint.map(|it| format!("; {it}")).unwrap_or_default();
    if given.kind.is_none() && given.name.contains('.') {
        bail!(
            "nothing in the cluster has the name \"{}\"{hint}",
            given.name
        );
    }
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
        "there is no {kind} \"{}\"{running} in namespace {namespace}{hint}",
        given.name
    )
}
