//! `portwatch check -f FILE`

mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::anyhow;
use portwatch_cluster::{Cluster, MapPart};
use portwatch_diagnose::answers::{Given, Sight, Weight, changed_namespaces, check};
use portwatch_diagnose::{Topic, span};
use portwatch_model::Pod;
use portwatch_model::cluster::{ClusterView, Coverage, Planned, STALE_AFTER};

use self::report::Report;
use super::files::{self, Input};
use super::flags::{FailOn, Judging};
use super::saved;
use super::source::{
    NO_CLUSTER, READING, Source, is_namespace_name, optional, read_idle, read_peers_of,
    read_policies, read_ports,
};
use crate::ignore::Ignoring;
use crate::output::{Annotations, progress, refuse_gaps};
use crate::status;

/// The flags of `check`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Manifests: files, folders, or - for standard input
    #[arg(short = 'f', long, value_name = "FILE", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
    /// Folders are always read in depth.
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
    /// The namespace of objects that name none [default: the context's]
    #[arg(short = 'n', long, value_name = "NAME")]
    namespace: Option<String>,
    /// Check against a saved `portwatch map -o json`, and not the cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["selector", "context", "kubeconfig"])]
    maps: Option<PathBuf>,
    /// Exit 2 unless the ports of every node that matters are known
    #[arg(long)]
    require_cluster: bool,
    /// The least severity that makes the exit status 1
    #[arg(long, value_name = "SEVERITY", default_value = "risk")]
    fail_on: FailOn,
    #[command(flatten)]
    ignoring: Ignoring,
    #[command(flatten)]
    judging: Judging<Annotations>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (source, mut sight) = (&args.judging.source, Sight::default());
    let cluster = match args.maps {
        Some(_) => Ok(None),
        None => source.connect().await,
    };
    let cluster = cluster.and_then(|it| it.ok_or_else(|| anyhow!(NO_CLUSTER)));
    let namespace = args
        .namespace
        .as_deref()
        .or(cluster.as_ref().ok().map(Cluster::namespace))
        .unwrap_or("default");
    let input = Input::read(&args.filename, namespace, &mut sight)?;
    let view = match (&args.maps, cluster) {
        (Some(path), _) => {
            let view = saved::load(path)?;
            let age = saved::age(&view);
            if age > STALE_AFTER {
                sight.add(
                    Weight::Remark,
                    format!(
                        "The maps in {} were saved {} ago.",
                        files::name(path),
                        span(age)
                    ),
                );
            }
            Ok((view, Vec::new()))
        }
        (None, Ok(cluster)) => live(&cluster, source, &input.given).await,
        (None, Err(error)) => Err(error),
    };
    let (view, pods) = match view {
        Ok(read) => read,
        Err(error) if args.require_cluster || source.is_named() => return Err(error),
        Err(error) => {
            sight.add(
                Weight::Caveat,
                format!("Only the checks that need no cluster ran, since {error:#}."),
            );
            Default::default()
        }
    };

    progress::begin("Checking");
    let mut said = check(&input.given, &view, args.judging.node_port_range)?;
    let ignore = args.ignoring.list();
    said.retain(|it| !ignore.covers(Topic::of(&it.finding)));
    let has_cluster = !view.nodes.is_empty();
    let saved_as = args.maps.as_deref().map(files::name);
    sight.extend(Sight::of_plan(
        &view,
        &input.given,
        &pods,
        saved_as.as_deref(),
    ));
    let fails = said
        .iter()
        .any(|it| !it.is_note && args.fail_on.covers(it.finding.reason.severity()));
    if args.require_cluster && !args.judging.allow_unseen && !fails {
        refuse_gaps(&sight, "pass the manifests")?;
    }
    let report = Report {
        said: &said,
        input: &input,
        has_cluster,
    };
    report.print(&args.judging.output, sight)?;
    Ok(status::of(fails))
}

/// With the pods of the namespaces whose policies would change.
async fn live(
    cluster: &Cluster,
    source: &Source,
    input: &[Given],
) -> anyhow::Result<(ClusterView, Vec<Pod>)> {
    progress::begin(READING);
    let has_policies = input
        .iter()
        .any(|it| matches!(it.planned, Planned::Policy(_)));
    let part = if has_policies {
        MapPart::Whole
    } else {
        MapPart::WithoutCalls
    };
    let mut view = read_ports(cluster, source.filter(part)).await?;
    read_idle(cluster, &mut view).await?;
    if has_policies {
        read_policies(cluster, &mut view).await?;
    }
    let (mut pods, namespaces) = (Vec::new(), changed_namespaces(input, &view));
    if !namespaces.is_empty() {
        read_peers_of(cluster, &namespaces, &mut view).await?;
    }
    // A name that no namespace can have has no pods, and must not become part of a URL.
    for namespace in namespaces.into_iter().filter(|it| is_namespace_name(it)) {
        let listed = cluster.list_pods(namespace).await;
        pods.extend(
            optional(listed, Coverage::PODS, &mut Coverage::default())?
                .into_iter()
                .flatten(),
        );
    }
    Ok((view, pods))
}
