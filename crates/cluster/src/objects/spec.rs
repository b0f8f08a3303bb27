//! A pod's spec, in a Pod or a template.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU16;
use std::time::Duration;

use portwatch_model::cluster::{
    self, HostPort, Labels, NodeTerm, Operator, Placement, Repels, Requirement, Selector, Template,
};
use portwatch_model::{self as model, ContainerKind, DeclaredPort, Port, ProbeKind, Protocol};
use serde::{Deserialize, Deserializer, de};

use super::Metadata;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub(super) host_network: bool,
    pub(super) termination_grace_period_seconds: Option<i64>,
    pub(super) runtime_class_name: Option<String>,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    ephemeral_containers: Vec<Container>,
    affinity: Affinity,
    node_name: String,
    node_selector: Labels,
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) name: String,
    restart_policy: String,
    ports: Vec<ContainerPort>,
    startup_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerPort {
    name: Option<String>,
    container_port: NonZeroU16,
    #[serde(default)]
    host_port: u16,
    #[serde(default, rename = "hostIP")]
    host_ip: String,
    #[serde(default)]
    protocol: ProtocolName,
}

#[derive(Clone, Copy)]
pub(super) struct ProtocolName(pub(super) Protocol);

impl Default for ProtocolName {
    fn default() -> ProtocolName {
        ProtocolName(Protocol::Tcp)
    }
}

impl<'de> Deserialize<'de> for ProtocolName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<ProtocolName, D::Error> {
        match String::deserialize(deserializer)?.as_str() {
            "" => Ok(ProtocolName::default()),
            name => name
                .parse()
                .map(ProtocolName)
                .map_err(|_| de::Error::custom("a protocol is TCP, UDP or SCTP")),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
pub(super) enum NumberOrText {
    Number(u32),
    Text(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    http_get: Option<ProbeTarget>,
    tcp_socket: Option<ProbeTarget>,
    grpc: Option<ProbeTarget>,
    initial_delay_seconds: u32,
    period_seconds: Option<u32>,
    failure_threshold: Option<u32>,
}

#[derive(Deserialize)]
struct ProbeTarget {
    port: NumberOrText,
    host: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    pod_anti_affinity: Required<Vec<PodTerm>>,
    node_affinity: Required<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelectorTerm {
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Required<T: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodTerm {
    label_selector: Option<LabelSelector>,
    match_label_keys: Vec<String>,
    namespaces: Vec<String>,
    namespace_selector: Option<LabelSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: Labels,
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    #[serde(with = "OperatorName")]
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Deserialize)]
#[serde(remote = "Operator")]
enum OperatorName {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

fn selector(labels: &Labels, expressions: &[Expression]) -> Selector {
    let mut selector = Selector::exactly(labels.clone());
    let requirement = |it: &Expression| Requirement {
        key: it.key.clone(),
        operator: it.operator,
        values: it.values.clone(),
    };
    selector.0.extend(expressions.iter().map(requirement));
    selector
}

impl PodSpec {
    /// Init containers first.
    pub(super) fn containers(&self) -> impl Iterator<Item = (&Container, ContainerKind)> {
        let init_kind = |it: &Container| {
            if it.restart_policy == "Always" {
                ContainerKind::Sidecar
            } else {
                ContainerKind::Init
            }
        };
        let init = self
            .init_containers
            .iter()
            .map(move |container| (container, init_kind(container)));
        init.chain(
            self.containers
                .iter()
                .map(|container| (container, ContainerKind::Regular)),
        )
        .chain(
            self.ephemeral_containers
                .iter()
                .map(|container| (container, ContainerKind::Ephemeral)),
        )
    }

    /// None unless the pod uses the host network or a host port.
    pub(super) fn template(&self, namespace: &str, metadata: &Metadata) -> Option<Template> {
        let lasting = || {
            let containers = self.containers().filter(|(_, kind)| {
                matches!(kind, ContainerKind::Regular | ContainerKind::Sidecar)
            });
            containers.map(|(container, _)| container)
        };
        let claim = |it: DeclaredPort| {
            Some(HostPort {
                port: it.host_port?,
                protocol: it.protocol,
                host_ip: it.host_ip,
            })
        };
        let claims: Vec<_> = lasting()
            .flat_map(|container| container.ports(self.host_network))
            .filter_map(claim)
            .collect();
        let probes = lasting()
            .filter(|_| self.host_network)
            .flat_map(Container::probes);
        let mut probed: Vec<_> = probes.filter_map(|probe| own_target(&probe)).collect();
        probed.retain(|port| {
            !claims
                .iter()
                .any(|claim| claim.binding().same_port(port.binding()))
        });
        probed.sort();
        probed.dedup();
        (self.host_network || !claims.is_empty()).then(|| Template {
            labels: metadata.labels.clone(),
            ignore: metadata.annotations.ignore.clone(),
            host_network: self.host_network,
            claims,
            probed,
            placement: self.placement(),
            repels: self.repels(namespace, &metadata.labels),
        })
    }

    fn placement(&self) -> Placement {
        let given = |text: &String| (!text.is_empty()).then(|| text.clone());
        let term = |term: &NodeSelectorTerm| NodeTerm {
            labels: selector(&Labels::new(), &term.match_expressions),
            name: selector(&Labels::new(), &term.match_fields),
        };
        let toleration = |it: &Toleration| cluster::Toleration {
            key: given(&it.key),
            value: matches!(it.operator.as_str(), "" | "Equal").then(|| it.value.clone()),
            effect: given(&it.effect),
        };
        Placement {
            node_name: given(&self.node_name),
            node_selector: Selector::exactly(self.node_selector.clone()),
            terms: self
                .affinity
                .node_affinity
                .required
                .node_selector_terms
                .iter()
                .map(term)
                .collect(),
            tolerations: self.tolerations.iter().map(toleration).collect(),
        }
    }

    pub(super) fn repels(&self, namespace: &str, labels: &Labels) -> Repels {
        let own = self
            .affinity
            .pod_anti_affinity
            .required
            .iter()
            .filter(|term| {
                // Namespaces' labels are not read, so a selector of namespaces is taken to include the pod's own.
                let is_here = term.namespace_selector.is_some()
                    || term.namespaces.is_empty()
                    || term.namespaces.iter().any(|name| name == namespace);
                let selects = |it: &LabelSelector| {
                    selector(&it.match_labels, &it.match_expressions).matches(labels)
                };
                is_here && term.label_selector.as_ref().is_some_and(selects)
            });
        let is_by_revision = |term: &PodTerm| {
            term.match_label_keys
                .iter()
                .any(|key| key.ends_with("-hash"))
        };
        own.map(|term| {
            if is_by_revision(term) {
                Repels::OwnRevision
            } else {
                Repels::Siblings
            }
        })
        .max()
        .unwrap_or_default()
    }
}

/// None for a probe of another machine.
fn own_target(probe: &model::Probe) -> Option<HostPort> {
    let host_ip = match probe.host.as_deref() {
        None => None,
        Some("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
        Some(host) => Some(host.parse().ok().filter(IpAddr::is_loopback)?),
    };
    Some(HostPort {
        port: probe.port?,
        protocol: Protocol::Tcp,
        host_ip,
    })
}

impl Container {
    pub(super) fn ports(&self, host_network: bool) -> Vec<DeclaredPort> {
        let declared = |port: &ContainerPort| {
            Some(DeclaredPort {
                protocol: port.protocol.0,
                container_port: Port::new(port.container_port.get())?,
                // The API server fills this in for a Pod, and not for a template.
                host_port: Port::new(if host_network {
                    port.container_port.get()
                } else {
                    port.host_port
                }),
                host_ip: port
                    .host_ip
                    .parse::<IpAddr>()
                    .ok()
                    .filter(|ip| *ip != Ipv4Addr::UNSPECIFIED),
            })
        };
        self.ports.iter().filter_map(declared).collect()
    }

    pub(super) fn probes(&self) -> Vec<model::Probe> {
        let probes = [
            (ProbeKind::Startup, &self.startup_probe),
            (ProbeKind::Readiness, &self.readiness_probe),
            (ProbeKind::Liveness, &self.liveness_probe),
        ];
        probes
            .into_iter()
            .filter_map(|(kind, probe)| Some(self.probe(kind, probe.as_ref()?)))
            .collect()
    }

    fn probe(&self, kind: ProbeKind, probe: &Probe) -> model::Probe {
        let target = [&probe.http_get, &probe.tcp_socket, &probe.grpc]
            .into_iter()
            .find_map(Option::as_ref);
        let port = target.and_then(|target| match &target.port {
            NumberOrText::Number(number) => Port::new((*number).try_into().ok()?),
            NumberOrText::Text(name) => match self
                .ports
                .iter()
                .find(|port| port.name.as_ref() == Some(name))
            {
                Some(port) => Port::new(port.container_port.get()),
                None => name.parse().ok(),
            },
        });
        model::Probe {
            kind,
            port,
            host: target
                .and_then(|target| target.host.clone())
                .filter(|host| !host.is_empty()),
            initial_delay: Duration::from_secs(probe.initial_delay_seconds.into()),
            period: Duration::from_secs(probe.period_seconds.unwrap_or(10).into()),
            failure_threshold: probe.failure_threshold.unwrap_or(3),
        }
    }
}
