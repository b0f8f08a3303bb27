//! Pods' ports, to and from their stored form. A node has hundreds, so each is one short string.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use portwatch_model::{Address, MappedPod, PodPort, PodPorts, PortSocket, Protocol};

use super::pods::read_labels;
use super::stored::{ContainerPorts, PodGroup};
use super::text::text;
use crate::shared::Shared;

static PORTS: Shared<PodPorts> = Shared::new();

pub(super) fn write(pods: &[MappedPod]) -> Vec<PodGroup> {
    let mut groups = BTreeMap::<&PodPorts, Vec<String>>::new();
    for pod in pods {
        let member = pod
            .addresses()
            .fold(pod.name.to_string(), |words, ip| format!("{words} {ip}"));
        groups.entry(&pod.ports).or_default().push(member);
    }
    let container = |ports: &[PodPort]| ContainerPorts {
        ports: ports.iter().map(write_port).collect(),
        ..heading(&ports[0])
    };
    let group = |(it, pods): (&PodPorts, _)| PodGroup {
        namespace: it.namespace.clone(),
        workload: it
            .workload
            .as_ref()
            .map(|(kind, name)| format!("{kind}/{name}")),
        pods,
        labels: it.labels.as_deref().cloned(),
        host_network: it.host_network,
        partial: it.is_partial,
        nat: it.has_nat,
        silent_server: it.silent_server.clone(),
        containers: it
            .ports
            .chunk_by(|a, b| (&a.container, &a.process) == (&b.container, &b.process))
            .map(container)
            .collect(),
    };
    groups.into_iter().map(group).collect()
}

/// What a pod takes of a map before any port or label.
pub(super) fn without_ports(pod: &MappedPod) -> Vec<PodGroup> {
    let bare = PodPorts {
        labels: None,
        ..pod.ports.with_first(0)
    };
    write(&[MappedPod {
        ports: bare.into(),
        ..pod.clone()
    }])
}

/// What the ports of one process have in common.
pub(super) fn heading(port: &PodPort) -> ContainerPorts {
    ContainerPorts {
        name: port.container.clone(),
        process: port.process.clone(),
        ports: Vec::new(),
    }
}

pub(super) fn write_port(it: &PodPort) -> String {
    let name = it
        .declared_as
        .as_ref()
        .map(|name| format!("{name}="))
        .unwrap_or_default();
    let place = match it.socket {
        PortSocket::Open(Address::ANY) => format!("*:{}", it.port),
        PortSocket::Open(address) => SocketAddr::new(address.ip(), it.port.get()).to_string(),
        PortSocket::Closed => format!("closed:{}", it.port),
        PortSocket::Absent => it.port.to_string(),
    };
    match it.protocol {
        Protocol::Tcp => format!("{name}{place}"),
        protocol => format!("{name}{place}/{protocol}"),
    }
}

pub(super) fn read(groups: Vec<PodGroup>) -> Vec<MappedPod> {
    let mut pods = Vec::with_capacity(groups.iter().map(|group| group.pods.len()).sum());
    for group in groups {
        let (mut ports, mut is_partial) = (Vec::new(), group.partial);
        for container in &group.containers {
            for port in container.ports.iter().map(|it| read_port(container, it)) {
                // A later release may write a form that this one does not know.
                is_partial |= port.is_none();
                ports.extend(port);
            }
        }
        ports.sort();
        ports.shrink_to_fit();
        let workload = group.workload.map(text);
        let workload = workload.as_deref().and_then(|it| it.split_once('/'));
        let ports = PORTS.of(PodPorts {
            namespace: text(group.namespace),
            workload: workload.map(|(kind, name)| (kind.into(), name.into())),
            labels: group.labels.map(read_labels),
            host_network: group.host_network,
            has_nat: group.nat,
            silent_server: group.silent_server.map(text),
            is_partial,
            ports,
        });
        for member in group.pods.into_iter().map(text) {
            let mut words = member.split(' ');
            pods.push(MappedPod {
                name: words.next().unwrap_or_default().into(),
                ip: words.next().and_then(|ip| ip.parse().ok()),
                second_ip: words.next().and_then(|ip| ip.parse().ok()),
                ports: ports.clone(),
            });
        }
    }
    pods.sort_by(|a, b| a.key().cmp(&b.key()));
    pods
}

fn read_port(container: &ContainerPorts, word: &str) -> Option<PodPort> {
    let (name, rest) = word
        .split_once('=')
        .map_or((None, word), |(name, rest)| (Some(name), rest));
    let (place, protocol) = rest.split_once('/').unwrap_or((rest, "tcp"));
    let (address, port) = place.rsplit_once(':').unwrap_or(("", place));
    let socket = match address {
        "" => PortSocket::Absent,
        "closed" => PortSocket::Closed,
        "*" => PortSocket::Open(Address::ANY),
        _ => PortSocket::Open(Address::new(
            address.trim_matches(['[', ']']).parse::<IpAddr>().ok()?,
            true,
        )),
    };
    Some(PodPort {
        container: text(container.name.clone()),
        process: text(container.process.clone()),
        port: port.parse().ok()?,
        protocol: protocol.parse().ok()?,
        socket,
        declared_as: name.map(|name| text(name.into())),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;

    fn group(index: usize, ports: &[&str]) -> Value {
        json!({"namespace": "team-payments", "workload": format!("Deployment/checkout-api-{index:03}"),
            "pods": [format!("checkout-api-{index:03}-5d8f7b9d64-x2k9p 10.244.113.{index}")],
            "containers": [{"name": "checkout-api", "process": "java", "ports": ports}]})
    }

    fn pods_of(groups: Value) -> Vec<MappedPod> {
        read(serde_json::from_value(groups).unwrap())
    }

    #[test]
    fn every_form_of_a_port_is_written_as_it_was_read() {
        let forms = [
            "dns=0.0.0.0:53/udp",
            "=*:80",
            "[::]:81",
            "[::1]:82",
            "admin=closed:83",
            "=84",
            "=85/sctp",
        ];
        let stored = json!([group(1, &forms)]);
        let pods = pods_of(stored.clone());
        assert_eq!(json!(write(&pods)), stored);
        let covers_ipv4 = |port: &PodPort| {
            port.binding()
                .is_some_and(|it| it.address.covers([10, 0, 0, 1].into()))
        };
        assert_eq!(
            pods[0]
                .ports
                .ports
                .iter()
                .filter(|it| covers_ipv4(it))
                .count(),
            2
        );
    }

    #[test]
    fn a_port_that_cannot_be_read_leaves_its_pod_partly_seen() {
        let pods = pods_of(json!([group(2, &["*:80", "80-90"])]));
        assert_eq!(
            (pods[0].ports.is_partial, pods[0].ports.ports.len()),
            (true, 1)
        );
    }

    #[test]
    fn equal_ports_in_two_maps_are_kept_once_and_replicas_share_an_entry() {
        let [a, mut b] = [(); 2].map(|()| pods_of(json!([group(3, &["*:80"])])).remove(0));
        assert!(Arc::ptr_eq(&a.ports, &b.ports));
        b.name = "replica".into();
        assert_eq!(write(&[a, b]).len(), 1);
    }

    #[test]
    fn a_full_node_of_different_workloads_leaves_room_within_40_kib() {
        let ports = [
            "http=0.0.0.0:8080",
            "https=0.0.0.0:8443",
            "grpc=0.0.0.0:9000",
            "metrics=0.0.0.0:9090",
            "health=0.0.0.0:9440",
        ];
        let pods = pods_of((0..110).map(|index| group(index, &ports)).collect());
        let size = json!(write(&pods)).to_string().len();
        assert!(pods.len() == 110 && size < 35 * 1024, "{size}");
    }
}
