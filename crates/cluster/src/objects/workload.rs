//! The kinds that make pods from a template.

use portwatch_model::cluster::{self as model, Replicas, Servers, Toleration, WorkloadSpec};
use portwatch_model::{ObjectRef, WorkloadKind};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::metadata::Metadata;
use super::spec::{NumberOrText, PodSpec};

/// The DaemonSet controller lets its pods tolerate these taints of `node.kubernetes.io/`.
const DAEMONS_TOLERATE: &[(&str, &str)] = &[
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

/// A workload as the API server or a manifest gives it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Workload {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    desired_number_scheduled: Option<u32>,
    number_ready: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<u32>,
    parallelism: Option<u32>,
    completions: Option<u32>,
    strategy: Strategy,
    update_strategy: Strategy,
    template: PodTemplate,
    job_template: Option<Box<Workload>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    metadata: Metadata,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: StrategyType,
    rolling_update: RollingUpdate,
    /// These two are Argo's.
    canary: Option<RollingUpdate>,
    blue_green: Option<IgnoredAny>,
}

#[derive(Default, Deserialize, PartialEq)]
enum StrategyType {
    #[default]
    #[serde(alias = "")]
    RollingUpdate,
    Recreate,
    OnDelete,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<Amount>,
    max_unavailable: Option<Amount>,
    traffic_routing: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "NumberOrText")]
enum Amount {
    Pods(u32),
    Percent(u32),
}

impl TryFrom<NumberOrText> for Amount {
    type Error = &'static str;

    fn try_from(value: NumberOrText) -> Result<Amount, &'static str> {
        match value {
            NumberOrText::Number(pods) => Ok(Amount::Pods(pods)),
            NumberOrText::Text(text) => {
                let percent = text
                    .strip_suffix('%')
                    .and_then(|number| number.parse().ok());
                percent
                    .map(Amount::Percent)
                    .ok_or("expected a number of pods, or a percentage such as 25%")
            }
        }
    }
}

impl Amount {
    fn of(self, total: u32, divide: fn(u32, u32) -> u32) -> u32 {
        match self {
            Amount::Pods(pods) => pods,
            Amount::Percent(percent) => divide(total.saturating_mul(percent), 100),
        }
    }
}

impl Spec {
    fn rollout(&self, kind: &WorkloadKind) -> Option<model::RollingUpdate> {
        let strategy = if *kind == WorkloadKind::DaemonSet {
            &self.update_strategy
        } else {
            &self.strategy
        };
        let RollingUpdate {
            max_surge,
            max_unavailable,
            traffic_routing,
        } = strategy.canary.unwrap_or(strategy.rolling_update);
        let (surge, unavailable) = match kind {
            _ if strategy.r#type != StrategyType::RollingUpdate => return None,
            // With either, all the old pods stay until the new ones have the traffic.
            WorkloadKind::Rollout if strategy.blue_green.is_some() || traffic_routing.is_some() => {
                (self.replicas.unwrap_or(1), 0)
            }
            WorkloadKind::Deployment | WorkloadKind::Rollout => {
                let replicas = self.replicas.unwrap_or(1);
                let surge = max_surge
                    .unwrap_or(Amount::Percent(25))
                    .of(replicas, u32::div_ceil);
                (
                    surge,
                    max_unavailable
                        .unwrap_or(Amount::Percent(25))
                        .of(replicas, |a, b| a / b),
                )
            }
            // A DaemonSet that surges never takes a ready pod down first. Only zero or not matters here.
            WorkloadKind::DaemonSet => {
                (max_surge.unwrap_or(Amount::Pods(0)).of(1, u32::div_ceil), 0)
            }
            _ => return None,
        };
        Some(model::RollingUpdate {
            surge,
            unavailable: if surge == 0 {
                unavailable.max(1)
            } else {
                unavailable
            },
        })
    }
}

impl Workload {
    fn pod_maker(&self) -> &Spec {
        self.spec
            .job_template
            .as_ref()
            .map_or(&self.spec, |job| &job.spec)
    }

    /// The name of its controller, if that is of this kind.
    pub(crate) fn controller(&self, kind: &WorkloadKind) -> Option<&str> {
        Some(&self.metadata.controller(kind)?.name)
    }

    pub(crate) fn has_containers(&self) -> bool {
        self.pod_maker().template.spec.containers().next().is_some()
    }

    /// Of a manifest.
    pub(crate) fn into_planned(
        self,
        api_version: &str,
        kind: &str,
        namespace: &str,
    ) -> WorkloadSpec {
        let PodTemplate { metadata, spec } = &self.pod_maker().template;
        WorkloadSpec {
            outline: spec.outline(metadata),
            ..self.into_model(api_version, kind, namespace)
        }
    }

    pub(crate) fn into_model(
        self,
        api_version: &str,
        kind: &str,
        default_namespace: &str,
    ) -> WorkloadSpec {
        let (object, spec) = (self.metadata.object(api_version, kind), self.pod_maker());
        let kind = WorkloadKind::from(kind);
        let namespace = object.namespace.as_deref().unwrap_or(default_namespace);
        let mut template = spec
            .template
            .spec
            .template(namespace, &spec.template.metadata);
        if let Some(template) = template
            .as_mut()
            .filter(|_| kind == WorkloadKind::DaemonSet)
        {
            let network = template
                .host_network
                .then_some(&("network-unavailable", "NoSchedule"));
            template
                .placement
                .tolerations
                .extend(
                    DAEMONS_TOLERATE
                        .iter()
                        .chain(network)
                        .map(|(name, effect)| Toleration {
                            key: Some(format!("node.kubernetes.io/{name}")),
                            value: None,
                            effect: Some((*effect).into()),
                        }),
                );
        }
        let has_servers = matches!(
            kind,
            WorkloadKind::Deployment | WorkloadKind::StatefulSet | WorkloadKind::DaemonSet
        );
        let servers = has_servers.then(|| Servers {
            labels: spec.template.metadata.labels.clone(),
            guards: spec.template.spec.guards(),
            created: self.metadata.creation_timestamp.unwrap_or_default().0,
            lacks_some: self.status.number_ready < self.status.desired_number_scheduled,
        });
        let cron_job = self.metadata.controller(&WorkloadKind::CronJob);
        WorkloadSpec {
            parent: cron_job.map(|owner| ObjectRef {
                api_version: owner.api_version.clone(),
                kind: owner.kind.as_str().into(),
                namespace: object.namespace.clone(),
                name: owner.name.clone(),
                uid: Some(owner.uid.clone()),
            }),
            is_deleted: self.metadata.deletion_timestamp.is_some(),
            is_finished: kind == WorkloadKind::Job
                && self.status.conditions.iter().any(|it| {
                    matches!(it.r#type.as_str(), "Complete" | "Failed") && it.status == "True"
                }),
            outline: None,
            servers: servers.map(Box::new),
            replicas: match &kind {
                WorkloadKind::Other(name)
                    if name.ends_with("DaemonSet") || &**name == "BroadcastJob" =>
                {
                    Replicas::EveryNode
                }
                WorkloadKind::DaemonSet => Replicas::EveryNode,
                WorkloadKind::Job | WorkloadKind::CronJob => Replicas::Count(
                    spec.parallelism
                        .unwrap_or(1)
                        .min(spec.completions.unwrap_or(u32::MAX)),
                ),
                _ => Replicas::Count(spec.replicas.unwrap_or(1)),
            },
            rollout: spec.rollout(&kind),
            template: template.map(Box::new),
            object,
            ignore: self.metadata.annotations.ignore,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_surge_rounds_up_and_unavailable_pods_round_down() {
        let rolling = |surge, unavailable| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        for (kind, spec, expected) in [
            ("Deployment", json!({}), Some((1, 0))),
            ("Deployment", json!({"replicas": 3}), Some((1, 0))),
            ("Deployment", json!({"replicas": 4}), Some((1, 1))),
            (
                "Deployment",
                json!({"strategy": rolling(json!(0), json!("25%"))}),
                Some((0, 1)),
            ),
            (
                "Deployment",
                json!({"strategy": {"type": "Recreate"}}),
                None,
            ),
            ("DaemonSet", json!({}), Some((0, 1))),
            (
                "DaemonSet",
                json!({"updateStrategy": rolling(json!("10%"), json!(0))}),
                Some((1, 0)),
            ),
            (
                "DaemonSet",
                json!({"updateStrategy": {"type": "OnDelete"}}),
                None,
            ),
            ("StatefulSet", json!({}), None),
        ] {
            let rollout = serde_json::from_value::<Spec>(spec.clone())
                .unwrap()
                .rollout(&kind.into());
            assert_eq!(
                rollout.map(|it| (it.surge, it.unavailable)),
                expected,
                "{kind} {spec}"
            );
        }
    }

    #[test]
    fn claims_are_those_that_the_scheduler_counts() {
        let ports =
            |port: u16| json!([{"containerPort": 80, "hostPort": port}, {"containerPort": 81}]);
        let spec = json!({
            "initContainers": [{"ports": ports(1)}, {"ports": ports(2), "restartPolicy": "Always"}],
            "containers": [{"ports": ports(3)}],
        });
        let workload: Workload =
            serde_json::from_value(json!({"spec": {"template": {"spec": spec}}})).unwrap();
        let template = workload
            .into_model("apps/v1", "Deployment", "default")
            .template
            .unwrap();
        assert_eq!(
            template
                .claims
                .iter()
                .map(|claim| claim.port.get())
                .collect::<Vec<_>>(),
            [2, 3]
        );
        assert_eq!(
            template.mapped,
            template.claims[1..],
            "a sidecar's gets no NAT rule"
        );
    }
}
