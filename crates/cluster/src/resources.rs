//! The collections that make a cluster's view, and one-off lists of them.

use std::net::IpAddr;

use portwatch_model::cluster::{
    EndpointSlice, Labels, NetworkPolicy, Node, PendingPod, Referrer, Selection, Service, SliceKey,
    Template, WorkloadSpec,
};
use portwatch_model::{
    ObjectKind, Pod, PodChange, PodRef, PodUid, WorkloadKind, drop_long_finished,
};
use serde_json::from_slice;

use crate::collection::Collection;
use crate::portmap::NamedMap;
use crate::raw::resource;
use crate::watch::{self, Update, Watch};
use crate::{ApiError, Cluster, objects, portmap};

/// A kind of workload that is watched.
#[derive(Clone, Copy)]
pub struct WorkloadResource {
    /// The plural, as RBAC names it.
    pub resource: &'static str,
    kind: &'static str,
    group: &'static str,
    read: fn(&[u8]) -> serde_json::Result<WorkloadSpec>,
}

macro_rules! workload_resource {
    ($resource:literal, $kind:literal, $group:literal) => {
        WorkloadResource {
            resource: $resource,
            kind: $kind,
            group: $group,
            read: |json| {
                let workload = from_slice::<objects::Workload>(json)?;
                let whole = workload.into_model(concat!($group, "/v1"), $kind, "");
                Ok(whole.trimmed())
            },
        }
    };
}

pub const WORKLOAD_RESOURCES: [WorkloadResource; 5] = [
    workload_resource!("daemonsets", "DaemonSet", "apps"),
    workload_resource!("deployments", "Deployment", "apps"),
    workload_resource!("statefulsets", "StatefulSet", "apps"),
    workload_resource!("jobs", "Job", "batch"),
    workload_resource!("cronjobs", "CronJob", "batch"),
];

/// So many of a Service's pods tell why none is Ready.
const MAX_SELECTED: usize = 8;
const UNSCHEDULED: &str = "spec.nodeName=,status.phase=Pending";

impl WorkloadResource {
    pub fn kind(self) -> WorkloadKind {
        self.kind.into()
    }

    pub(crate) fn collection(self) -> Collection<WorkloadSpec> {
        Collection::new(resource(self.group, self.kind, self.resource), self.read)
    }
}

/// How much of each map is read.
#[derive(Clone, Copy, Default)]
pub enum MapPart {
    Whole,
    /// The record of calls is most of a busy node's map.
    #[default]
    WithoutCalls,
    /// The same, but for the calls that pods have lately accepted.
    Accepted,
    /// Without findings, or anything of the pod network.
    HostPorts,
    /// As `Accepted`, and without what only commands read: the history and the silenced risks.
    Judged,
}

/// Which nodes to read, and how much of each. The default is all.
#[derive(Clone, Copy, Default)]
pub struct NodeFilter<'a> {
    pub name: Option<&'a str>,
    /// A label selector, as kubectl's `-l`.
    pub labels: Option<&'a str>,
    pub part: MapPart,
}

fn by_name(name: &str) -> String {
    format!("metadata.name={name}")
}

pub(crate) fn nodes(filter: NodeFilter) -> Collection<Node> {
    let mut nodes = Collection::new(objects::Node::resource(), |json| {
        Ok(from_slice::<objects::Node>(json)?.into_model())
    });
    nodes.field_selector = filter.name.map(by_name);
    nodes.label_selector = filter.labels.map(String::from);
    nodes
}

/// A map does not have its node's labels, so those choose none.
pub(crate) fn maps(filter: NodeFilter) -> Collection<NamedMap> {
    let read = match filter.part {
        MapPart::Whole => portmap::read_object,
        MapPart::WithoutCalls => portmap::read_without_calls,
        MapPart::Accepted => portmap::read_with_accepted,
        MapPart::HostPorts => portmap::read_host_part,
        MapPart::Judged => portmap::read_judged_part,
    };
    let mut maps = Collection::new(portmap::resource(), read);
    maps.field_selector = filter.name.map(by_name);
    maps
}

pub(crate) fn services() -> Collection<Service> {
    Collection::new(resource("", "Service", "services"), |json| {
        Ok(from_slice::<objects::Service>(json)?.into_model())
    })
}

pub(crate) fn slices() -> Collection<(SliceKey, EndpointSlice)> {
    Collection::new(
        resource("discovery.k8s.io", "EndpointSlice", "endpointslices"),
        |json| Ok(from_slice::<objects::EndpointSlice>(json)?.into_model()),
    )
}

pub(crate) fn policies() -> Collection<NetworkPolicy> {
    Collection::new(
        resource("networking.k8s.io", "NetworkPolicy", "networkpolicies"),
        |json| {
            Ok(from_slice::<objects::NetworkPolicy>(json)?
                .into_model()
                .trimmed())
        },
    )
}

/// Each one's name and labels.
pub(crate) fn namespaces() -> Collection<(String, Labels)> {
    Collection::new(resource("", "Namespace", "namespaces"), |json| {
        let (object, labels) = from_slice::<objects::Namespace>(json)?.into_model();
        Ok((object.name, labels))
    })
}

fn whole_pods(field_selector: String) -> Collection<Pod> {
    pods(field_selector, |json| {
        Ok(from_slice::<objects::Pod>(json)?.into_model())
    })
}

fn pods<T>(field_selector: String, read: fn(&[u8]) -> serde_json::Result<T>) -> Collection<T> {
    let mut pods = Collection::new(resource("", "Pod", "pods"), read);
    pods.field_selector = Some(field_selector);
    pods
}

pub(crate) fn unscheduled_pods() -> Collection<(PodUid, Option<PendingPod>)> {
    pods(UNSCHEDULED.into(), |json| {
        Ok(from_slice::<objects::Pod>(json)?.into_pending())
    })
}

pub(crate) fn placed_pods() -> Collection<(PodUid, Option<Box<Pod>>)> {
    let placed = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed";
    pods(placed.into(), |json| {
        Ok(from_slice::<objects::Pod>(json)?.into_placed())
    })
}

impl Cluster {
    /// The pods of `node` alone.
    pub fn watch_pods(&self, node: &str) -> Watch<PodChange> {
        let mut pods = pods(format!("spec.nodeName={node}"), |json| {
            Ok(from_slice::<objects::Pod>(json)?.into_trimmed())
        });
        (pods.of_node, pods.thin) = (Some(node.into()), drop_long_finished);
        let (sender, watch) = Watch::new();
        watch::spawn(self, pods, sender, |update| match update {
            Update::Listed(pods) => PodChange::Listed(pods),
            Update::Applied(pod) => PodChange::Applied(pod),
            Update::Deleted(pod) => PodChange::Deleted(pod.object_uid),
            Update::Lost => PodChange::Lost,
        });
        watch
    }

    async fn list<T>(&self, collection: Collection<T>) -> Result<Vec<T>, ApiError> {
        collection.list(self).await
    }

    pub async fn list_nodes(&self, filter: NodeFilter<'_>) -> Result<Vec<Node>, ApiError> {
        self.list(nodes(filter)).await
    }

    /// Each node's name, with its map or why that cannot be read.
    pub async fn list_maps(&self, filter: NodeFilter<'_>) -> Result<Vec<NamedMap>, ApiError> {
        self.list(maps(filter)).await
    }

    async fn list_in<T>(
        &self,
        namespace: Option<&str>,
        mut collection: Collection<T>,
    ) -> Result<Vec<T>, ApiError> {
        collection.namespace = namespace.map(String::from);
        self.list(collection).await
    }

    /// Of one namespace, or of all.
    pub async fn list_services(&self, namespace: Option<&str>) -> Result<Vec<Service>, ApiError> {
        self.list_in(namespace, services()).await
    }

    /// Of one namespace, or of all.
    pub async fn list_slices(
        &self,
        namespace: Option<&str>,
    ) -> Result<Vec<(SliceKey, EndpointSlice)>, ApiError> {
        self.list_in(namespace, slices()).await
    }

    /// Of one namespace, or of all.
    pub async fn list_ingresses(&self, namespace: Option<&str>) -> Result<Vec<Referrer>, ApiError> {
        let ingresses = resource("networking.k8s.io", "Ingress", "ingresses");
        let read = |json: &[u8]| Ok(from_slice::<objects::Ingress>(json)?.into_model(""));
        self.list_in(namespace, Collection::new(ingresses, read))
            .await
    }

    /// The webhook configurations of one of the two kinds.
    pub async fn list_webhooks(&self, kind: &ObjectKind) -> Result<Vec<Referrer>, ApiError> {
        let plural = kind.as_str().to_lowercase() + "s";
        let webhooks = resource(objects::Webhooks::GROUP, kind.as_str(), &plural);
        let all = Collection::new(webhooks, |json| from_slice::<objects::Webhooks>(json));
        let all = self.list(all).await?.into_iter();
        Ok(all.map(|it| it.into_model(kind.clone())).collect())
    }

    pub async fn list_policies(&self) -> Result<Vec<NetworkPolicy>, ApiError> {
        self.list(policies()).await
    }

    /// Each one's name and labels.
    pub async fn list_namespaces(&self) -> Result<Vec<(String, Labels)>, ApiError> {
        self.list(namespaces()).await
    }

    pub async fn list_pods(&self, namespace: &str) -> Result<Vec<Pod>, ApiError> {
        self.list_in(Some(namespace), whole_pods(String::new()))
            .await
    }

    /// Of one namespace, or of all.
    pub async fn list_workloads(
        &self,
        kind: WorkloadResource,
        namespace: Option<&str>,
    ) -> Result<Vec<WorkloadSpec>, ApiError> {
        self.list_in(namespace, kind.collection()).await
    }

    /// What cannot be listed is logged, and leaves the selection unknown.
    pub async fn list_selection(&self, service: &Service) -> Selection {
        let mut selected = pods(
            "status.phase!=Succeeded,status.phase!=Failed".into(),
            |json| Ok(from_slice::<objects::Pod>(json)?.into_trimmed()),
        );
        let terms = service
            .selector
            .iter()
            .map(|(key, it)| format!("{key}={it}"));
        selected.label_selector = Some(Vec::from_iter(terms).join(","));
        let as_of = self.now();
        let mut pods = self
            .list_in(service.object.namespace.as_deref(), selected)
            .await;
        match &mut pods {
            Ok(pods) => {
                pods.truncate(MAX_SELECTED);
                pods.shrink_to_fit();
            }
            Err(error) => {
                tracing::warn!("Cannot list the pods of {}: {error}.", service.object.key())
            }
        }
        Selection {
            as_of,
            pods: pods.ok(),
        }
    }

    pub async fn list_pods_on(&self, node: &str) -> Result<Vec<Pod>, ApiError> {
        self.list(whole_pods(format!("spec.nodeName={node}"))).await
    }

    /// Those whose primary address it is, in every namespace.
    pub async fn list_pods_at(&self, ip: IpAddr) -> Result<Vec<Pod>, ApiError> {
        self.list(whole_pods(format!("status.podIP={ip}"))).await
    }

    /// In every namespace.
    pub async fn list_pods_named(&self, name: &str) -> Result<Vec<Pod>, ApiError> {
        self.list(whole_pods(by_name(name))).await
    }

    /// Those that claim a host port and have no node, also where the scheduler has not refused them.
    pub async fn list_waiting_pods(&self) -> Result<Vec<(PodRef, Template)>, ApiError> {
        let waiting = pods(UNSCHEDULED.into(), |json| {
            Ok(from_slice::<objects::Pod>(json)?.into_waiting())
        });
        Ok(self.list(waiting).await?.into_iter().flatten().collect())
    }

    /// Of one namespace, or of all.
    pub async fn list_pending_pods(
        &self,
        namespace: Option<&str>,
    ) -> Result<Vec<PendingPod>, ApiError> {
        Ok(self
            .list_in(namespace, unscheduled_pods())
            .await?
            .into_iter()
            .filter_map(|(_, pending)| pending)
            .collect())
    }
}
