//! A Pod.

use std::sync::Arc;
use std::time::Duration;

use portwatch_model::cluster::{PendingPod, Repels, Replicas, WorkloadSpec};
use portwatch_model::{self as model, ContainerKind, PodRef, PodUid, Run, Workload};
use serde::Deserialize;

use super::Metadata;
use super::spec::{Container, PodSpec};
use crate::time::Stamp;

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
        let hash = self
            .labels
            .get("pod-template-hash")
            .filter(|_| owner.kind == "ReplicaSet");
        Some(
            match hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())?.strip_suffix('-')) {
                Some(name) => Workload {
                    kind: "Deployment".into(),
                    name: name.into(),
                },
                None => Workload {
                    kind: owner.kind.clone(),
                    name: owner.name.clone(),
                },
            },
        )
    }

    fn is_mirror(&self) -> bool {
        // Anyone may set the annotation, and so take another pod's uid. A static pod's hash has no dashes.
        self.annotations
            .mirror
            .as_ref()
            .is_some_and(|hash| !hash.is_empty() && !hash.contains('-'))
    }

    fn into_pod_ref(self) -> PodRef {
        let (workload, is_mirror) = (self.workload(), self.is_mirror());
        PodRef {
            workload,
            namespace: self.namespace,
            name: self.name,
            uid: PodUid(
                self.annotations
                    .mirror
                    .filter(|_| is_mirror)
                    .unwrap_or(self.uid),
            ),
            labels: self.labels,
            ignore: self.annotations.ignore,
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
        let pending = pending.map(|(refusal, template)| PendingPod {
            template,
            since: refusal
                .last_transition_time
                .or(metadata.creation_timestamp)
                .unwrap_or_default()
                .0,
            lacks_ports: refusal.message.contains("free ports"),
            pod: Arc::new(metadata.into_pod_ref()),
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
        let (replicas, template) = (Replicas::Count(1), template.map(Box::new));
        WorkloadSpec {
            object,
            parent: None,
            ignore: None,
            is_deleted: false,
            replicas,
            rollout: None,
            template,
        }
    }

    pub(crate) fn has_containers(&self) -> bool {
        self.spec.containers().next().is_some()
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
        let revision = ["pod-template-hash", "controller-revision-hash"]
            .iter()
            .find_map(|key| metadata.labels.get(*key));
        model::Pod {
            created: metadata.creation_timestamp.unwrap_or_default().0,
            revision: revision.cloned(),
            is_static: metadata.is_mirror(),
            host_network: spec.host_network,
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
                }),
        }
    }
}

#[cfg(test)]
mod tests {
    use portwatch_model::{Port, Time};
    use serde_json::{Value, json};

    use super::*;

    fn pod(json: Value) -> model::Pod {
        serde_json::from_value::<Pod>(json).unwrap().into_model()
    }

    #[test]
    fn a_replica_set_counts_as_its_deployment_only_by_its_hash() {
        for (hash, kind, name) in [
            ("7d4", "Deployment", "web"),
            ("other", "ReplicaSet", "web-7d4"),
        ] {
            let owner = json!({"kind": "ReplicaSet", "name": "web-7d4", "controller": true});
            let pod = pod(
                json!({"metadata": {"labels": {"pod-template-hash": hash}, "ownerReferences": [owner]}}),
            );
            assert_eq!(
                pod.id.workload,
                Some(Workload {
                    kind: kind.into(),
                    name: name.into()
                })
            );
        }
    }

    #[test]
    fn a_static_pod_goes_by_its_hash_and_no_pod_can_take_anothers_uid() {
        for (mirror, uid, is_static) in [("0a1b", "0a1b", true), ("1111-2222", "own", false)] {
            let owner = json!({"kind": "Node", "name": "node-a", "controller": true});
            let annotations = json!({"kubernetes.io/config.mirror": mirror});
            let pod = pod(
                json!({"metadata": {"uid": "own", "annotations": annotations, "ownerReferences": [owner]}}),
            );
            assert_eq!(
                (pod.id.uid.0.as_str(), pod.is_static, &pod.id.workload),
                (uid, is_static, &None)
            );
        }
    }

    #[test]
    fn a_crashed_sidecar_keeps_its_named_probe_port_and_last_run() {
        let pod = pod(json!({
            "spec": {"hostNetwork": true, "initContainers": [{"name": "proxy", "restartPolicy": "Always",
                "ports": [{"name": "admin", "containerPort": 9901, "hostIP": "0.0.0.0"}],
                "readinessProbe": {"httpGet": {"port": "admin"}}}]},
            "status": {"initContainerStatuses": [{"name": "proxy", "containerID": "containerd://abc", "restartCount": 2,
                "state": {"waiting": {}},
                "lastState": {"terminated": {"exitCode": 1, "startedAt": null, "finishedAt": "1970-01-01T00:00:09Z"}}}]},
        }));
        let proxy = &pod.containers[0];
        assert_eq!(
            (proxy.kind, proxy.id.as_deref(), proxy.running_since),
            (ContainerKind::Sidecar, Some("abc"), None)
        );
        assert_eq!(
            (proxy.ports[0].host_port, proxy.ports[0].host_ip),
            (Port::new(9901), None)
        );
        assert_eq!(proxy.probes[0].port, Port::new(9901));
        assert_eq!(
            proxy.last_run,
            Some(Run {
                id: None,
                started: Time(0),
                finished: Time(9000),
                exit_code: 1
            })
        );
    }

    #[test]
    fn anti_affinity_counts_only_where_it_selects_the_pod_itself() {
        for (term, expected) in [
            (
                json!({"labelSelector": {"matchLabels": {"app": "web"}}}),
                true,
            ),
            (
                json!({"labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}),
                true,
            ),
            (
                json!({"labelSelector": {"matchLabels": {"app": "db"}}}),
                false,
            ),
            (json!({"labelSelector": {}, "namespaces": ["other"]}), false),
            (json!({}), false),
        ] {
            let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
            let pod = pod(
                json!({"metadata": {"namespace": "a", "labels": {"app": "web"}}, "spec": {"affinity": affinity}}),
            );
            assert_eq!(pod.repels_siblings, expected, "{term}");
        }
    }
}
