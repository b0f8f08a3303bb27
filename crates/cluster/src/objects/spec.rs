//! A pod's spec, in a Pod or a template.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU16;
use std::time::Duration;

use portwatch_model::cluster::{Labels, Outline, OutlinedContainer, Repels, TargetPort, Template};
use portwatch_model::{
    self as model, ContainerKind, DeclaredPort, Guards, HostPort, Port, ProbeKind, Protocol,
    printable,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::affinity::{Affinity, Toleration};
use super::metadata::Metadata;

/// A pod's spec.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub(super) host_network: bool,
    restart_policy: String,
    pub(super) termination_grace_period_seconds: Option<i64>,
    pub(super) runtime_class_name: Option<String>,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    ephemeral_containers: Vec<Container>,
    affinity: Affinity,
    pub(super) node_name: String,
    node_selector: Labels,
    tolerations: Vec<Toleration>,
}

/// One container of a pod's spec.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) name: String,
    image: Option<de::IgnoredAny>,
    restart_policy: String,
    ports: Vec<ContainerPort>,
    startup_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
    lifecycle: Option<Lifecycle>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    pre_stop: Option<de::IgnoredAny>,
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

/// A protocol as Kubernetes spells it.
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

impl Serialize for ProtocolName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_str().to_uppercase().serialize(serializer)
    }
}

/// Kubernetes' IntOrString.
#[derive(Deserialize, Serialize)]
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
    exec: Exec,
    initial_delay_seconds: u32,
    period_seconds: Option<u32>,
    failure_threshold: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exec {
    command: Vec<String>,
}

#[derive(Deserialize)]
struct ProbeTarget {
    port: NumberOrText,
    host: Option<String>,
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

    /// Whether the container is started again even if it exits with 0.
    pub(super) fn restarts_always(&self, container: &Container, kind: ContainerKind) -> bool {
        match (kind, container.restart_policy.as_str()) {
            (ContainerKind::Regular, "") => matches!(self.restart_policy.as_str(), "" | "Always"),
            (_, own) => own == "Always",
        }
    }

    pub(super) fn runs_once(&self, container: &Container, kind: ContainerKind) -> bool {
        match (kind, container.restart_policy.as_str()) {
            (ContainerKind::Ephemeral, _) => true,
            (_, "") => self.restart_policy == "Never",
            (_, own) => own == "Never",
        }
    }

    /// None unless the pod uses the host network or a host port.
    pub(super) fn template(&self, namespace: &str, metadata: &Metadata) -> Option<Template> {
        let lasting = || {
            self.containers()
                .filter(|(_, kind)| kind.is_lasting())
                .map(|(container, _)| container)
        };
        let host_ports = |container: &Container| {
            container
                .ports(self.host_network)
                .into_iter()
                .filter_map(|port| port.on_host())
        };
        let claims: Vec<_> = lasting().flat_map(host_ports).collect();
        let mapped = self
            .containers
            .iter()
            .filter(|_| !self.host_network)
            .flat_map(host_ports);
        let probes = lasting()
            .filter(|_| self.host_network)
            .flat_map(Container::probes);
        let mut probed: Vec<_> = probes.filter_map(|probe| own_target(&probe)).collect();
        let claimed = BTreeSet::from_iter(claims.iter().map(|it| (it.protocol, it.port)));
        probed.retain(|it| !claimed.contains(&(it.protocol, it.port)));
        probed.sort();
        probed.dedup();
        let at_start = self
            .containers()
            .filter(|(_, kind)| self.host_network && *kind == ContainerKind::Init)
            .flat_map(|(container, _)| host_ports(container));
        (self.host_network || !claims.is_empty()).then(|| Template {
            labels: metadata.labels.clone(),
            ignore: metadata.annotations.ignore.clone(),
            host_network: self.host_network,
            claims,
            mapped: mapped.collect(),
            probed,
            at_start: at_start.collect(),
            placement: self.affinity.placement(
                &self.node_name,
                &self.node_selector,
                &self.tolerations,
            ),
            repels: self.repels(namespace, &metadata.labels),
        })
    }

    /// None for a patch, which names a container and leaves its image and ports to another file.
    pub(super) fn outline(&self, metadata: &Metadata) -> Option<Box<Outline>> {
        let lasting = self.containers().filter(|(_, kind)| kind.is_lasting());
        let outlined = |(container, kind): (&Container, _)| OutlinedContainer {
            name: printable(container.name.as_bytes()),
            is_sidecar: kind == ContainerKind::Sidecar,
            ports: container.ports(self.host_network),
            probes: container.probed_ports(),
        };
        let outline = Outline {
            labels: metadata.labels.clone(),
            containers: lasting.map(outlined).collect(),
        };
        let is_whole = self.containers.iter().all(|it| it.image.is_some());
        is_whole.then(|| outline.into())
    }

    pub(super) fn guards(&self) -> Guards {
        let mut hooks = self.containers.iter().flat_map(|it| &it.lifecycle);
        Guards {
            has_readiness_probe: self
                .containers
                .iter()
                .any(|it| it.readiness_probe.is_some()),
            has_pre_stop: hooks.any(|it| it.pre_stop.is_some()),
        }
    }

    pub(super) fn repels(&self, namespace: &str, labels: &Labels) -> Repels {
        self.affinity.repels(namespace, labels)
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

impl Probe {
    fn target(&self) -> Option<&ProbeTarget> {
        [&self.http_get, &self.tcp_socket, &self.grpc]
            .into_iter()
            .find_map(Option::as_ref)
    }
}

impl ProbeTarget {
    /// The kubelet takes a quoted number for that number.
    fn port(&self) -> Option<TargetPort> {
        Some(match &self.port {
            NumberOrText::Number(number) => {
                TargetPort::Number(Port::new((*number).try_into().ok()?)?)
            }
            NumberOrText::Text(text) => text
                .parse()
                .map_or_else(|_| TargetPort::Name(text.clone()), TargetPort::Number),
        })
    }
}

impl Exec {
    /// A shell's script can be long, and its first words start its programs.
    fn words(&self) -> Vec<String> {
        const MAX_WORDS: usize = 16;
        let words = self
            .command
            .iter()
            .flat_map(|argument| argument.split_whitespace());
        words
            .filter_map(|word| word.rsplit('/').next())
            .take(MAX_WORDS)
            .map(String::from)
            .collect()
    }
}

impl Container {
    pub(super) fn ports(&self, host_network: bool) -> Vec<DeclaredPort> {
        let declared = |port: &ContainerPort| {
            Some(DeclaredPort {
                name: port.name.clone().unwrap_or_default(),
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
                    .filter(|ip| !host_network || *ip != Ipv4Addr::UNSPECIFIED),
            })
        };
        self.ports.iter().filter_map(declared).collect()
    }

    fn each_probe(&self) -> impl Iterator<Item = (ProbeKind, &Probe)> {
        let probes = [
            (ProbeKind::Startup, &self.startup_probe),
            (ProbeKind::Readiness, &self.readiness_probe),
            (ProbeKind::Liveness, &self.liveness_probe),
        ];
        let given = probes.into_iter();
        given.filter_map(|(kind, probe)| Some((kind, probe.as_ref()?)))
    }

    fn probed_ports(&self) -> Vec<(ProbeKind, TargetPort)> {
        let of_probe = |(kind, probe): (_, &Probe)| Some((kind, probe.target()?.port()?));
        self.each_probe().filter_map(of_probe).collect()
    }

    pub(super) fn probes(&self) -> Vec<model::Probe> {
        self.each_probe()
            .map(|(kind, probe)| self.probe(kind, probe))
            .collect()
    }

    fn probe(&self, kind: ProbeKind, probe: &Probe) -> model::Probe {
        let target = probe.target();
        let port = target.and_then(|target| match target.port()? {
            TargetPort::Number(port) => Some(port),
            TargetPort::Name(name) => {
                let mut ports = self.ports.iter();
                let named = ports.find(|port| port.name.as_ref() == Some(&name))?;
                Port::new(named.container_port.get())
            }
        });
        model::Probe {
            kind,
            port,
            host: target
                .and_then(|target| target.host.clone())
                .filter(|host| !host.is_empty()),
            command: probe.exec.words(),
            initial_delay: Duration::from_secs(probe.initial_delay_seconds.into()),
            period: Duration::from_secs(probe.period_seconds.unwrap_or(10).into()),
            failure_threshold: probe.failure_threshold.unwrap_or(3),
        }
    }
}
