//! The collections that make a cluster's view, and one-off lists of them.

use portwatch_model::cluster::{Node, PendingPod, Service, StoredMap, WorkloadSpec};
use portwatch_model::{PodChange, PodUid, WorkloadKind};
use serde_json::from_slice;

use crate::api::escaped;
use crate::watch::{self, Fields, Resource, Update, Watch};
use crate::{ApiError, Cluster, objects, portmap};

/// A node's name, with its map or why that cannot be read.
pub(crate) type NamedMap = (String, Result<StoredMap, String>);

/// A kind of workload that is watched.
#[derive(Clone, Copy)]
pub struct WorkloadResource {
    /// The plural, as RBAC names it.
    pub resource: &'static str,
    kind: &'static str,
    api_version: &'static str,
    read: fn(&[u8]) -> serde_json::Result<WorkloadSpec>,
}

macro_rules! workload_resource {
    ($resource:literal, $kind:literal, $api_version:literal) => {
        WorkloadResource {
            resource: $resource,
            kind: $kind,
            api_version: $api_version,
            read: |json| {
                Ok(from_slice::<objects::Workload>(json)?.into_model($api_version, $kind, ""))
            },
        }
    };
}

pub const WORKLOAD_RESOURCES: [WorkloadResource; 4] = [
    workload_resource!("daemonsets", "DaemonSet", "apps/v1"),
    workload_resource!("deployments", "Deployment", "apps/v1"),
    workload_resource!("statefulsets", "StatefulSet", "apps/v1"),
    workload_resource!("jobs", "Job", "batch/v1"),
];

impl WorkloadResource {
    pub(crate) fn kind(self) -> WorkloadKind {
        self.kind.into()
    }

    pub(crate) fn collection(self) -> Resource<WorkloadSpec> {
        Resource {
            name: self.resource,
            path: format!("/apis/{}/{}?", self.api_version, self.resource),
            read: self.read,
        }
    }
}

/// Which nodes to read. The default is all.
#[derive(Clone, Copy, Default)]
pub struct NodeFilter<'a> {
    pub name: Option<&'a str>,
    /// A label selector, as kubectl's `-l`.
    pub labels: Option<&'a str>,
    pub fields: Fields,
}

fn by_name(name: Option<&str>) -> String {
    name.map(|name| {
        format!(
            "fieldSelector={}",
            escaped(&format!("metadata.name={name}"))
        )
    })
    .unwrap_or_default()
}

pub(crate) fn nodes(filter: NodeFilter) -> Resource<Node> {
    let path = format!(
        "/api/v1/nodes?{}&labelSelector={}",
        by_name(filter.name),
        escaped(filter.labels.unwrap_or(""))
    );
    Resource {
        name: "nodes",
        path,
        read: |json| Ok(from_slice::<objects::Node>(json)?.into_model()),
    }
}

pub(crate) fn maps(node: Option<&str>) -> Resource<NamedMap> {
    Resource {
        name: "portmaps",
        path: format!("{}?{}", portmap::COLLECTION, by_name(node)),
        read: portmap::read_object,
    }
}

pub(crate) fn services() -> Resource<Service> {
    let read = |json: &[u8]| Ok(from_slice::<objects::Service>(json)?.into_model());
    Resource {
        name: "services",
        path: "/api/v1/services?".into(),
        read,
    }
}

pub(crate) fn unscheduled_pods() -> Resource<(PodUid, Option<PendingPod>)> {
    let path = format!(
        "/api/v1/pods?fieldSelector={}",
        escaped("spec.nodeName=,status.phase=Pending")
    );
    Resource {
        name: "pods",
        path,
        read: |json| Ok(from_slice::<objects::Pod>(json)?.into_pending()),
    }
}

impl Cluster {
    /// The pods of `node` alone.
    pub fn watch_pods(&self, node: &str) -> Watch<PodChange> {
        let resource = Resource {
            name: "pods",
            path: format!(
                "/api/v1/pods?fieldSelector={}",
                escaped(&format!("spec.nodeName={node}"))
            ),
            read: |json| Ok(serde_json::from_slice::<objects::Pod>(json)?.into_model()),
        };
        let (sender, watch) = Watch::new();
        watch::spawn(self, resource, sender, |update| match update {
            Update::Listed(pods) => PodChange::Listed(pods),
            Update::Applied(pod) => PodChange::Applied(pod),
            Update::Deleted(pod) => PodChange::Deleted(pod.object_uid),
            Update::Lost => PodChange::Lost,
        });
        watch
    }

    async fn list<T>(&self, resource: Resource<T>) -> Result<Vec<T>, ApiError> {
        self.list_to(Fields::Whole, resource).await
    }

    async fn list_to<T>(&self, fields: Fields, resource: Resource<T>) -> Result<Vec<T>, ApiError> {
        let mut retries = 3;
        loop {
            match resource.list(&self.api, "0", fields).await {
                // The server also answers so while it fills its cache of a kind.
                Err(error) if error.code() == Some(429) && retries > 0 => {
                    retries -= 1;
                    tokio::time::sleep(error.retry_after().min(std::time::Duration::from_secs(5)))
                        .await;
                }
                result => return Ok(result?.0),
            }
        }
    }

    pub async fn list_nodes(&self, filter: NodeFilter<'_>) -> Result<Vec<Node>, ApiError> {
        self.list_to(filter.fields, nodes(filter)).await
    }

    /// Each node's name, with its map or why that cannot be read.
    pub async fn list_maps(&self, node: Option<&str>) -> Result<Vec<NamedMap>, ApiError> {
        self.list(maps(node)).await
    }

    /// Those that take ports on nodes.
    pub async fn list_services(&self) -> Result<Vec<Service>, ApiError> {
        Ok(self
            .list(services())
            .await?
            .into_iter()
            .filter(Service::touches_nodes)
            .collect())
    }

    pub async fn list_workloads(
        &self,
        kind: WorkloadResource,
    ) -> Result<Vec<WorkloadSpec>, ApiError> {
        self.list(kind.collection()).await
    }

    pub async fn list_pending_pods(&self) -> Result<Vec<PendingPod>, ApiError> {
        Ok(self
            .list(unscheduled_pods())
            .await?
            .into_iter()
            .filter_map(|(_, pending)| pending)
            .collect())
    }
}
