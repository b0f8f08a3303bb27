//! Pods behind Services, as their nodes' maps and the EndpointSlices tell of them.

use std::net::SocketAddr;

use super::*;

/// A Service `web` on port 80, with the `targetPort`.
pub(super) fn web(target: &str) -> Service {
    let mut service = service("web", 0);
    service.ports[0].target = target
        .parse()
        .map_or(TargetPort::Name(target.into()), TargetPort::Number);
    service
}

pub(super) fn headless(target: &str) -> Service {
    Service {
        is_headless: true,
        object: object("Service", "peers"),
        ..web(target)
    }
}

/// Reads `[CONTAINER ][NAME=]ADDRESS:PORT[/udp]`. The address may be `closed` or `none`.
fn pod_port(text: &str) -> PodPort {
    let (container, text) = text.split_once(' ').unwrap_or(("main", text));
    let (name, text) = text
        .split_once('=')
        .map_or((None, text), |(name, rest)| (Some(name.into()), rest));
    let (text, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
    let socket = match text.parse::<SocketAddr>() {
        Ok(address) => PortSocket::Open(Address::new(address.ip(), true)),
        Err(_) if text.starts_with("closed") => PortSocket::Closed,
        Err(_) => PortSocket::Absent,
    };
    PodPort {
        container: container.into(),
        process: "java".into(),
        port: text.rsplit(':').next().unwrap().parse().unwrap(),
        protocol: protocol.parse().unwrap(),
        socket,
        declared_as: name,
    }
}

pub(super) fn address_on(node: u8) -> std::net::IpAddr {
    [10, 244, node, 5].into()
}

impl Cluster {
    /// A node for each set of ports, with the pod `web-NODE` of the Deployment `web`.
    pub(super) fn fleet(pods: &[&[&str]]) -> Cluster {
        let mut cluster = Cluster::of(pods.len() as u8);
        cluster.0.slices = Some(Default::default());
        for (node, ports) in (1..).zip(pods) {
            let ports = PodPorts {
                namespace: "shop".into(),
                workload: Some((WorkloadKind::Deployment, "web".into())),
                ports: ports.iter().map(|it| pod_port(it)).collect(),
                ..PodPorts::default()
            };
            let mapped = MappedPod {
                name: format!("web-{node}").into(),
                ip: Some(address_on(node)),
                second_ip: None,
                ports: ports.into(),
            };
            cluster.stored(node).map.pods.push(mapped);
        }
        cluster
    }

    /// The Service, with every pod of the fleet as a Ready endpoint.
    pub(super) fn behind(mut self, service: Service) -> Cluster {
        let endpoint = |node: u8| Endpoint {
            ip: address_on(node),
            pod: format!("web-{node}").into(),
            node: format!("node-{node}").into(),
            state: EndpointState::Ready,
        };
        let declared = self.stored(1).map.pods[0].ports.clone();
        let target = |it: &ServicePort| {
            let named = || {
                declared
                    .ports
                    .iter()
                    .find(|port| port.declared_as == Some(it.target.to_string()))
            };
            Some(SlicePort {
                name: it.name.clone(),
                protocol: it.protocol,
                port: it.target.number().or_else(|| Some(named()?.port))?,
            })
        };
        let slice = EndpointSlice {
            changed: Time(0),
            ports: service.ports.iter().filter_map(target).collect(),
            endpoints: (1..=self.0.nodes.len() as u8).map(endpoint).collect(),
        };
        let key = SliceKey {
            service: service.object.key(),
            name: "a".into(),
        };
        self.0.slices.as_mut().unwrap().insert(key, slice);
        self.serves(service)
    }

    pub(super) fn changed(mut self, seconds_ago: u64) -> Cluster {
        self.0
            .slices
            .iter_mut()
            .flatten()
            .for_each(|(_, it)| it.changed = Time(NOW.0 - seconds_ago * 1000));
        self
    }

    /// The pods of these nodes turn node-1's address away.
    pub(super) fn refuse(self, nodes: &[u8], number: u16) -> Cluster {
        nodes.iter().fold(self, |cluster, &node| {
            let refusal = Refusal {
                pod: Some(pod("Deployment", &format!("web-{node}"))),
                is_host_port: false,
                called: Binding {
                    port: port(number),
                    protocol: Protocol::Tcp,
                    address: address_on(node).into(),
                },
                since: Time(NOW.0 - 20_000),
                callers: vec![Caller::Address([10, 0, 0, 1].into())],
            };
            cluster.map(node, |map| map.refusals.push(refusal))
        })
    }
}
