//! A Pod.

use std::sync::Arc;
use std::time::Duration;

use portwatch_model::cluster::{PendingPod, Repels, Template, WorkloadSpec};
use portwatch_model::{
    self as model, ContainerKind, DEPLOYMENT_REVISION_LABEL, PodRef, PodUid,
    ROLLOUT_REVISION_LABEL, Run, Workload, WorkloadKind,
};
use serde::Deserialize;

use super::metadata::Metadata;
use super::spec::{Container, PodSpec};
use crate::time::Stamp;

/// Each names its ReplicaSets after itself and this label of their pods.
const MAKERS_OF_REPLICA_SETS: [(&str, WorkloadKind, &str); 2] = [
    (
        ROLLOUT_REVISION_LABEL,
        WorkloadKind::Rollout,
        "argoproj.io/v1alpha1",
    ),
    (
        DEPLOYMENT_REVISION_LABEL,
        WorkloadKind::Deployment,
        "apps/v1",
    ),
];

/// A Pod as the API server or a manifest gives it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    metadata: Metadata,
    spec: PodSpec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIp>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Stamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodIp {
    ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    #[serde(rename = "containerID")]
    container_id: String,
    ready: bool,
    started: Option<bool>,
    restart_count: u32,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
struct State {
    running: Option<Span>,
    terminated: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Span {
    #[serde(rename = "containerID")]
    container_id: String,
    started_at: Option<Stamp>,
    finished_at: Option<Stamp>,
    exit_code: i32,
    reason: String,
}

fn container_id(url: &str) -> Option<String> {
    url.rsplit("://")
        .next()
        .filter(|id| !id.is_empty())
        .map(String::from)
}

impl Metadata {
    fn workload(&self) -> Option<Workload> {
        // A mirror pod's controller is its Node.
        let owner = self
            .owner_references
            .iter()
            .find(|owner| owner.controller && owner.kind != "Node")?;
        let kind = WorkloadKind::from(owner.kind.as_str());
        let mut makers = MAKERS_OF_REPLICA_SETS
            .into_iter()
            .filter(|_| kind == WorkloadKind::ReplicaSet);
        let maker = makers.find_map(|(label, kind, api_version)| {
            let name = owner
                .name
                .strip_suffix(self.labels.get(label)?.as_str())?
                .strip_suffix('-')?;
            Some(Workload {
                kind,
                name: name.into(),
                api_version: api_version.into(),
                uid: None,
            })
        });
        let uid = Some(owner.uid.clone()).filter(|uid| !uid.is_empty());
        maker.or_else(|| {
            Some(Workload {
                kind,
                name: owner.name.clone(),
                api_version: owner.api_version.clone(),
                uid,
            })
        })
    }

    fn into_pod_ref(self) -> PodRef {
        let workload = self.workload();
        // Anyone may set the annotation. The Tracker gives such a pod no uid that another has a better claim to.
        let mirrored = self.annotations.mirror.filter(|uid| !uid.is_empty());
        PodRef {
            workload,
            namespace: self.namespace,
            name: self.name,
            is_static: mirrored.is_some(),
            uid: PodUid(mirrored.unwrap_or(self.uid)),
            labels: self.labels.into(),
            ignore: self.annotations.ignore.map(Into::into),
        }
    }
}

impl Pod {
    /// Of a pod that has no node. The second is None unless it claims a host port and the scheduler has refused it.
    pub(crate) fn into_pending(self) -> (PodUid, Option<PendingPod>) {
        let Pod {
            metadata,
            spec,
            status,
        } = self;
        let uid = PodUid(metadata.uid.clone());
        let refusal = status
            .conditions
            .iter()
            .find(|it| it.r#type == "PodScheduled" && it.reason == "Unschedulable");
        let template = spec
            .template(&metadata.namespace, &metadata)
            .filter(|template| !template.claims.is_empty());
        let pending = refusal
            .zip(template)
            .filter(|_| metadata.deletion_timestamp.is_none());
        let pending = pending.map(|(refusal, mut template)| {
            let since = refusal.last_transition_time.or(metadata.creation_timestamp);
            let mut pod = metadata.into_pod_ref();
            pod.trim();
            template.trim();
            PendingPod {
                template,
                since: since.unwrap_or_default().0,
                lacks_ports: refusal.message.contains("free ports"),
                pod: Arc::new(pod),
            }
        });
        (uid, pending)
    }

    /// Of a pod in a manifest.
    pub(crate) fn into_workload(self, default_namespace: &str) -> WorkloadSpec {
        let object = self.metadata.object("v1", "Pod");
        let template = self.spec.template(
            object.namespace.as_deref().unwrap_or(default_namespace),
            &self.metadata,
        );
        WorkloadSpec {
            outline: self.spec.outline(&self.metadata),
            ..WorkloadSpec::single(object, template)
        }
    }

    /// Of a pod that has no node, for whatever reason. None unless it claims a host port.
    pub(crate) fn into_waiting(self) -> Option<(PodRef, Template)> {
        let Pod { metadata, spec, .. } = self;
        let template = spec.template(&metadata.namespace, &metadata)?;
        let is_waiting = !template.claims.is_empty() && metadata.deletion_timestamp.is_none();
        is_waiting.then(|| (metadata.into_pod_ref(), template))
    }

    /// Of a pod that has a node. The second is None unless it has a host port.
    pub(crate) fn into_placed(self) -> (PodUid, Option<Box<model::Pod>>) {
        let pod = self.into_trimmed();
        let mut ports = pod.containers.iter().flat_map(|it| &it.ports);
        let has_host_port = ports.any(|it| it.host_port.is_some());
        (pod.object_uid.clone(), has_host_port.then(|| pod.into()))
    }

    pub(crate) fn has_containers(&self) -> bool {
        self.spec.containers().next().is_some()
    }

    /// For a watch, which keeps it.
    pub(crate) fn into_trimmed(self) -> model::Pod {
        let mut pod = self.into_model();
        pod.trim();
        pod
    }

    pub(crate) fn into_model(self) -> model::Pod {
        let containers = self
            .spec
            .containers()
            .map(|(container, kind)| self.container(container, kind))
            .collect();
        let Pod {
            metadata,
            spec,
            status,
        } = self;
        let grace = spec.termination_grace_period_seconds.unwrap_or(30);
        let grace = grace.max(metadata.deletion_grace_period_seconds.unwrap_or(0));
        let ready = status.conditions.iter().find(|it| it.r#type == "Ready");
        model::Pod {
            node: spec.node_name.clone(),
            is_marked_unready: ready.is_some_and(|it| it.status != "True"),
            readiness_changed: ready
                .and_then(|it| it.last_transition_time)
                .unwrap_or_default()
                .0,
            created: metadata.creation_timestamp.unwrap_or_default().0,
            object_uid: PodUid(metadata.uid.clone()),
            host_network: spec.host_network,
            guards: spec.guards(),
            ips: status
                .pod_ips
                .iter()
                .filter_map(|address| address.ip.parse().ok())
                .collect(),
            terminating: metadata.deletion_timestamp.is_some(),
            grace: Duration::from_secs(grace.try_into().unwrap_or(0)),
            finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            repels_siblings: spec.repels(&metadata.namespace, &metadata.labels) == Repels::Siblings,
            runtime_class: spec.runtime_class_name,
            containers,
            has_ports_cut: false,
            host_ports_cut: 0,
            id: Arc::new(metadata.into_pod_ref()),
        }
    }

    fn container(&self, container: &Container, kind: ContainerKind) -> model::Container {
        let Status {
            init_container_statuses,
            container_statuses,
            ephemeral_container_statuses,
            ..
        } = &self.status;
        let mut statuses = init_container_statuses
            .iter()
            .chain(container_statuses)
            .chain(ephemeral_container_statuses);
        let unknown = ContainerStatus::default();
        let status = statuses
            .find(|status| status.name == container.name)
            .unwrap_or(&unknown);
        let probes = container.probes();
        let has_startup_probe = probes
            .iter()
            .any(|probe| probe.kind == model::ProbeKind::Startup);
        model::Container {
            name: container.name.clone(),
            kind,
            ports: container.ports(self.spec.host_network),
            probes,
            id: container_id(&status.container_id),
            running_since: status
                .state
                .running
                .as_ref()
                .map(|run| run.started_at.unwrap_or_default().0),
            started: !has_startup_probe || status.started == Some(true),
            ready: status.ready,
            restarts: status.restart_count,
            restarts_always: self.spec.restarts_always(container, kind),
            runs_once: self.spec.runs_once(container, kind),
            last_run: status
                .state
                .terminated
                .as_ref()
                .or(status.last_state.terminated.as_ref())
                .map(|run| Run {
                    id: container_id(&run.container_id),
                    started: run.started_at.unwrap_or_default().0,
                    finished: run.finished_at.unwrap_or_default().0,
                    exit_code: run.exit_code,
                    out_of_memory: run.reason == "OOMKilled",
                }),
        }
    }
}

#[cfg(test)]
mod tests;
