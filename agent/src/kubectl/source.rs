//! Reads the cluster's view once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures::future::join_all;
use portwatch_cluster::{
    ApiError, Cluster, MapPart, NodeFilter, UserOptions, WORKLOAD_RESOURCES, connect_as_user,
};
use portwatch_diagnose::{
    called_namespaces, idle_workloads, unnamed_callees, unnamed_peers, wanted_selections,
};
use portwatch_model::cluster::{ClusterView, Coverage, Policies, Promises, WorkloadSpec};
use portwatch_model::printable;

use crate::output::progress;

/// The flags that say which cluster and nodes to read.
#[derive(Debug, clap::Args)]
pub(super) struct Source {
    /// The kubeconfig, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The user or service account to act as
    #[arg(long = "as", value_name = "USER", value_parser = identity)]
    user: Option<String>,
    /// A group to act as; it can be repeated
    #[arg(long = "as-group", value_name = "GROUP", value_parser = identity)]
    groups: Vec<String>,
    /// The longest that one request may take, such as 5s or 2m; 0 is no limit [default: 20s of silence]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    request_timeout: Option<Duration>,
    /// Only the nodes with these labels, such as pool=edge
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub(super) selector: Option<String>,
}

fn identity(text: &str) -> Result<String, &'static str> {
    if text.contains(char::is_control) {
        return Err("a name has no control characters");
    }
    Ok(text.into())
}

/// A bare number is seconds.
pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let with_unit = || {
        text.parse::<jiff::Span>()
            .ok()?
            .to_duration(days)
            .ok()?
            .try_into()
            .ok()
    };
    let seconds = text.parse().ok().map(Duration::from_secs);
    seconds
        .or_else(with_unit)
        .ok_or("expected a time such as 5s, 2m, 1h30m or 1d")
}

pub(super) const READING: &str = "Reading the cluster";
pub(super) const NO_CLUSTER: &str =
    "no cluster is configured: set KUBECONFIG, or give --kubeconfig";

impl Source {
    pub(super) async fn connect(&self) -> anyhow::Result<Option<Cluster>> {
        let options = UserOptions {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            user: self.user.clone().filter(|name| !name.is_empty()),
            groups: self.groups.clone(),
            request_timeout: self.request_timeout,
        };
        Ok(connect_as_user(&options).await?)
    }

    /// A credential plugin may ask at the terminal, so progress shows only after this.
    pub(super) async fn cluster(&self) -> anyhow::Result<Cluster> {
        let cluster = self.connect().await?.context(NO_CLUSTER)?;
        progress::begin(READING);
        Ok(cluster)
    }

    /// The user has named a cluster, and so expects it to be used.
    pub(super) fn is_named(&self) -> bool {
        self.kubeconfig.is_some()
            || self.context.is_some()
            || self.selector.is_some()
            || self.user.is_some()
            || !self.groups.is_empty()
    }

    pub(super) fn filter(&self, part: MapPart) -> NodeFilter<'_> {
        NodeFilter {
            name: None,
            labels: self.selector.as_deref(),
            part,
        }
    }
}

pub(super) fn is_namespace_name(name: &str) -> bool {
    let is_label = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-';
    !name.is_empty() && name.bytes().all(is_label)
}

/// The namespace that was given, or else the context's. It becomes part of a URL.
pub(super) fn namespace_of(given: Option<String>, cluster: &Cluster) -> anyhow::Result<String> {
    let namespace = given.unwrap_or_else(|| cluster.namespace().into());
    anyhow::ensure!(
        is_namespace_name(&namespace),
        "\"{}\" is no namespace's name",
        printable(namespace.as_bytes())
    );
    Ok(namespace)
}

const PORT_MAPS: &str = "portmaps.portwatch.kube";

/// The user may not list this resource.
#[derive(Debug, thiserror::Error)]
#[error("you may not list {0}; {cure}", cure = cure(.0))]
pub(super) struct Forbidden(pub(super) String);

/// PortMaps show every namespace to whoever may list them, so they are no cure for a tenant.
fn cure(resource: &str) -> String {
    let role = format!("a ClusterRole that grants \"list\" on {resource}");
    match resource {
        PORT_MAPS => format!(
            "a tenant can use `findings -n NAMESPACE`, which answers from its Events. An operator needs {role}, which reveals every namespace"
        ),
        _ => format!("ask for {role}"),
    }
}

pub(super) fn explain(error: ApiError, resource: &str) -> anyhow::Error {
    match error.code() {
        _ if matches!(error, ApiError::NoCrd) => anyhow!(
            "portwatch is not installed: {error}. Check with `kubectl get crd portmaps.portwatch.kube`"
        ),
        Some(401) => anyhow!("the API server does not accept your credentials; log in again"),
        // The server's own words say whom the user may not act as.
        Some(403) if !error.to_string().contains("cannot impersonate") => {
            Forbidden(resource.into()).into()
        }
        _ => anyhow::Error::new(error).context(format!("cannot list {resource}")),
    }
}

/// A list that the user may not read is None, and the view remembers that it lacks it.
pub(super) fn optional<T>(
    list: Result<T, ApiError>,
    resource: &str,
    coverage: &mut Coverage,
) -> anyhow::Result<Option<T>> {
    match list {
        Err(error) if error.code() == Some(403) => {
            coverage.unlisted.push(resource.into());
            Ok(None)
        }
        list => list.map(Some).map_err(|error| explain(error, resource)),
    }
}

/// Nodes, their maps, and Services.
pub(super) async fn read_ports(
    cluster: &Cluster,
    filter: NodeFilter<'_>,
) -> anyhow::Result<ClusterView> {
    let (maps, nodes, services) = tokio::join!(
        cluster.list_maps(filter),
        cluster.list_nodes(filter),
        cluster.list_services(None)
    );
    let maps = maps.map_err(|error| explain(error, PORT_MAPS))?;
    let nodes = nodes.map_err(|error| explain(error, "nodes"))?;
    if nodes.is_empty() {
        match (filter.name, filter.labels) {
            (Some(name), None) => bail!("there is no node \"{}\"", printable(name.as_bytes())),
            (_, Some(labels)) => bail!("no node matches \"{}\"", printable(labels.as_bytes())),
            (None, None) => bail!("the cluster has no nodes"),
        }
    }
    let mut coverage = Coverage::default();
    let services = optional(services, Coverage::SERVICES, &mut coverage)?.unwrap_or_default();
    Ok(ClusterView {
        now: cluster.now(),
        coverage,
        nodes: nodes
            .into_iter()
            .map(|node| (node.name.clone(), node))
            .collect(),
        maps: maps.into_iter().collect(),
        services: services
            .into_iter()
            .map(|service| (service.object.key(), service))
            .collect(),
        ..ClusterView::default()
    })
}

/// Those of one namespace, or of all.
pub(super) async fn list_workloads(
    cluster: &Cluster,
    namespace: Option<&str>,
    coverage: &mut Coverage,
) -> anyhow::Result<Vec<WorkloadSpec>> {
    let lists =
        join_all(WORKLOAD_RESOURCES.map(|kind| cluster.list_workloads(kind, namespace))).await;
    let mut workloads = Vec::new();
    for (kind, list) in WORKLOAD_RESOURCES.iter().zip(lists) {
        workloads.extend(
            optional(list, kind.resource, coverage)?
                .into_iter()
                .flatten(),
        );
    }
    Ok(workloads)
}

/// Adds the NetworkPolicies, and what they are judged by.
pub(super) async fn read_policies(cluster: &Cluster, view: &mut ClusterView) -> anyhow::Result<()> {
    let (all, namespaces, other_kinds) = tokio::join!(
        cluster.list_policies(),
        cluster.list_namespaces(),
        cluster.list_other_policy_kinds()
    );
    let Some(all) = optional(all, Coverage::POLICIES, &mut view.coverage)? else {
        return Ok(());
    };
    view.policies = Policies {
        all: Some(all.into_iter().map(|it| (it.object.key(), it)).collect()),
        namespaces: optional(namespaces, Coverage::NAMESPACES, &mut view.coverage)?
            .map(BTreeMap::from_iter),
        other_kinds: other_kinds.ok(),
    };
    Ok(())
}

/// Adds what names the other ends of these namespaces' calls: where a Service with no selector leads, and the pods that no map has.
pub(super) async fn read_peers_of(
    cluster: &Cluster,
    namespaces: &BTreeSet<&str>,
    view: &mut ClusterView,
) -> anyhow::Result<()> {
    let unnamed = unnamed_peers(view, namespaces);
    let (slices, pods) = tokio::join!(cluster.list_slices(None), cluster.pods_at(&unnamed));
    view.slices = optional(slices, Coverage::SLICES, &mut view.coverage)?.map(BTreeMap::from_iter);
    view.unmapped = pods;
    Ok(())
}

/// Adds the ports that are declared with no pod on them.
pub(super) async fn read_idle(cluster: &Cluster, view: &mut ClusterView) -> anyhow::Result<()> {
    let (workloads, waiting) = tokio::join!(
        list_workloads(cluster, None, &mut view.coverage),
        cluster.list_waiting_pods()
    );
    let waiting = optional(waiting, Coverage::PODS, &mut view.coverage)?;
    view.idle = idle_workloads(view, workloads?, waiting.unwrap_or_default());
    Ok(())
}

/// Adds all else that the controller judges by, of one namespace or of all, and its log.
pub(super) async fn read_for_findings(
    cluster: &Cluster,
    namespace: Option<&str>,
    view: &mut ClusterView,
) -> anyhow::Result<()> {
    let (workloads, pending, slices, log) = tokio::join!(
        list_workloads(cluster, namespace, &mut view.coverage),
        cluster.list_pending_pods(namespace),
        cluster.list_slices(namespace),
        cluster.read_finding_log(),
    );
    let coverage = &mut view.coverage;
    view.workloads = workloads?
        .into_iter()
        .map(|it| (it.object.key(), it))
        .collect();
    let pending = optional(pending, Coverage::PODS, coverage)?
        .into_iter()
        .flatten();
    view.pending = pending.map(|it| (it.pod.uid.clone(), it)).collect();
    view.slices = optional(slices, Coverage::SLICES, coverage)?.map(BTreeMap::from_iter);
    view.log = optional(log, Coverage::FINDING_LOGS, coverage)?.flatten();

    let namespaces = Vec::from_iter(view.outdated_promises().into_iter().map(String::from));
    let promises = join_all(namespaces.iter().map(|it| cluster.list_promises(it))).await;
    let promises = optional(
        promises.into_iter().collect(),
        Coverage::EVENTS,
        &mut view.coverage,
    )?;
    // Promises as of long ago keep a pod waiting for a reading.
    let promises = promises.unwrap_or_else(|| vec![Promises::default(); namespaces.len()]);
    view.promises.extend(namespaces.into_iter().zip(promises));
    read_policies(cluster, view).await?;
    read_for_calls(cluster, namespace, view).await
}

/// Adds what failing calls are judged by: the Services that one namespace calls in others, and the pods of those with no endpoint.
async fn read_for_calls(
    cluster: &Cluster,
    namespace: Option<&str>,
    view: &mut ClusterView,
) -> anyhow::Result<()> {
    /// Of the requests that are made together.
    const AT_ONCE: usize = 8;
    let mut others = namespace
        .map(|it| called_namespaces(view, it))
        .unwrap_or_default();
    others.retain(|_| view.slices.is_some());
    for other in others {
        // Where the user may not list these, the calls stay unexplained.
        let mut coverage = Coverage::default();
        let (slices, workloads) = tokio::join!(
            cluster.list_slices(Some(&other)),
            list_workloads(cluster, Some(&other), &mut coverage)
        );
        let slices = optional(slices, Coverage::SLICES, &mut coverage)?;
        view.slices
            .get_or_insert_default()
            .extend(slices.into_iter().flatten());
        view.workloads
            .extend(workloads?.into_iter().map(|it| (it.object.key(), it)));
    }
    view.unmapped = cluster.pods_at(&unnamed_callees(view)).await;
    let wanted = Vec::from_iter(wanted_selections(view).filter_map(|key| view.services.get(&key)));
    for services in wanted.chunks(AT_ONCE) {
        let selections = join_all(services.iter().map(|it| cluster.list_selection(it))).await;
        view.selections
            .extend(services.iter().map(|it| it.object.key()).zip(selections));
    }
    Ok(())
}
