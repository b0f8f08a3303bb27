//! `portwatch check -f FILE`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{anyhow, ensure};
use portwatch_cluster::{Cluster, Fields, load_snapshot};
use portwatch_diagnose::answers::check;
use portwatch_diagnose::{Topic, span};
use portwatch_model::cluster::{ClusterView, Planned, STALE_AFTER};
use portwatch_model::{Finding, Severity, Time};
use serde_json::{Value, json};

use super::files::{self, Input};
use super::flags::Judging;
use super::source::{NO_CLUSTER, Source, read_ports};
use crate::ignore::Ignoring;
use crate::output::json::finding_json;
use crate::output::table::paint;
use crate::output::{Notes, object_name};

/// Saved maps grow with the cluster, so the limit on manifests is too low for them.
const MAX_MAPS: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum FailOn {
    Warning,
    Risk,
}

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
    judging: Judging,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut notes = Notes::default();
    let cluster = if args.maps.is_some() {
        Err(anyhow!(NO_CLUSTER))
    } else {
        connect(&args.judging.source).await
    };
    let namespace = args
        .namespace
        .as_deref()
        .or(cluster.as_ref().ok().map(Cluster::namespace))
        .unwrap_or("default");
    let input = Input::read(&args.filename, namespace, &mut notes)?;
    let view = match (&args.maps, cluster) {
        (Some(path), _) => Ok(saved(path, &mut notes)?),
        (None, Ok(cluster)) => {
            read_ports(
                &cluster,
                args.judging.source.filter(None, Fields::Whole),
                &mut notes,
            )
            .await
        }
        (None, Err(error)) => Err(error),
    };
    let view = match view {
        Ok(view) => view,
        Err(error) if args.require_cluster || args.judging.source.is_named() => return Err(error),
        Err(error) => {
            notes.add(format!(
                "Only the checks that need no cluster ran, since {error:#}."
            ));
            ClusterView::default()
        }
    };

    let mut findings = check(&input.planned, &view, args.judging.node_port_range);
    let ignore = args.ignoring.list();
    findings.retain(|(_, finding)| !ignore.covers(Topic::of(finding)));
    let has_cluster = !view.nodes.is_empty();
    note_reach(&input.planned, view, &mut notes);
    let fails = findings
        .iter()
        .any(|(_, it)| args.fail_on == FailOn::Risk || it.reason.severity() == Severity::Warning);
    if args.require_cluster && !args.judging.allow_unseen && !fails {
        notes.refuse_gaps("pass the manifests")?;
    }
    let data = || {
        let findings: Value = findings
            .iter()
            .map(|(index, finding)| to_json(finding, &input.places[*index]))
            .collect();
        json!({"findings": findings, "objects": input.objects, "cluster": has_cluster})
    };
    args.judging
        .output
        .print(&notes, data, || report(&findings, &input))?;
    Ok(if fails {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

async fn connect(source: &Source) -> anyhow::Result<Cluster> {
    source.connect().await?.ok_or_else(|| anyhow!(NO_CLUSTER))
}

fn saved(path: &Path, notes: &mut Notes) -> anyhow::Result<ClusterView> {
    let (name, bytes) = (files::name(path), files::read_at_most(path, MAX_MAPS)?);
    ensure!(bytes.len() as u64 <= MAX_MAPS, "{name} is over 1 GiB");
    let view = load_snapshot(&bytes).map_err(|error| anyhow!("{name}:{error}"))?;
    ensure!(!view.nodes.is_empty(), "{name} has no nodes");
    let age: Duration = Time::from(SystemTime::now()).since(view.now);
    if age > STALE_AFTER {
        notes.add(format!("The maps in {name} were saved {} ago.", span(age)));
    }
    Ok(view)
}

/// Notes the workloads that no node admits, and the unseen nodes among those that the manifests can reach.
fn note_reach(planned: &[Planned], mut view: ClusterView, notes: &mut Notes) {
    let (mut placements, mut reaches_all) = (Vec::new(), false);
    for planned in planned {
        match planned {
            Planned::Workload(workload) => placements.extend(
                workload
                    .template
                    .iter()
                    .map(|it| (&workload.object, &it.placement)),
            ),
            Planned::Service(service) => reaches_all |= service.touches_nodes(),
        }
    }
    for (object, placement) in placements.iter().filter(|_| !view.nodes.is_empty()) {
        if !view.nodes.values().any(|node| placement.admits(node)) {
            notes.add(format!(
                "No node admits {}, so it was not checked against any.",
                object_name(object)
            ));
        }
    }
    view.nodes.retain(|_, node| {
        reaches_all
            || placements
                .iter()
                .any(|(_, placement)| placement.admits(node))
    });
    notes.add_nodes(&view);
}

fn to_json(finding: &Finding, (file, line): &(String, usize)) -> Value {
    let mut json = finding_json(finding);
    (json["file"], json["line"]) = (json!(file), json!(line));
    json
}

/// A line for each finding, in the form that compilers use and editors follow.
fn report(findings: &[(usize, Finding)], input: &Input) -> String {
    let line = |(index, finding): &(usize, Finding)| {
        let ((file, line), severity) = (&input.places[*index], finding.reason.severity());
        let (label, object) = (paint(severity.as_str(), severity), object_name(&finding.on));
        format!(
            "{file}:{line}: {label}: {}: {object}: {}\n",
            finding.reason, finding.problem.message
        )
    };
    match (findings, input.objects) {
        ([], 1) => "No problems found in 1 object.\n".into(),
        ([], objects) => format!("No problems found in {objects} objects.\n"),
        _ => findings.iter().map(line).collect(),
    }
}
