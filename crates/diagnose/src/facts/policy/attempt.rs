//! A call, as a NetworkPolicy sees it.

use std::net::IpAddr;

use portwatch_model::cluster::{IpNet, Labels, Outline, ServicePort, TargetPort};
use portwatch_model::{DeclaredPort, Direction, MappedPod, Pod, PodPorts, Port, Protocol};

pub(crate) const DNS_PORT: u16 = 53;

/// One call from one end to another.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub caller: End<'a>,
    pub callee: End<'a>,
    pub protocol: Protocol,
    /// The callee's own, after NAT.
    pub port: Port,
}

impl<'a> Attempt<'a> {
    /// The end whose policies of that direction count, and the other.
    pub(crate) fn ends(&self, direction: Direction) -> (End<'a>, End<'a>) {
        match direction {
            Direction::Incoming => (self.callee, self.caller),
            Direction::Outgoing => (self.caller, self.callee),
        }
    }
}

/// A pod, a node, or anything else that has an address.
#[derive(Clone, Copy, Default)]
pub struct End<'a> {
    pub pod: Option<Member<'a>>,
    /// That of its pod, or itself.
    pub node: Option<&'a str>,
    /// Its address, or a network that has it.
    pub address: Option<IpNet>,
    /// What was dialled, where NAT leads that to this end.
    pub dialled: Option<IpAddr>,
}

/// What policies go by of a pod.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub namespace: &'a str,
    /// Empty where it stands for any pod of its workload.
    pub name: &'a str,
    pub labels: Option<&'a Labels>,
    /// The labels are from a map, which may lack the last ones.
    pub(crate) may_be_cut: bool,
    pub(crate) host_network: bool,
    pub(crate) ports: Ports<'a>,
}

/// Where a pod's ports are told.
#[derive(Clone, Copy)]
pub(crate) enum Ports<'a> {
    Unknown,
    Mapped(&'a PodPorts),
    Listed(&'a Pod),
    Planned(&'a Outline),
}

impl<'a> End<'a> {
    pub fn at(address: impl Into<IpNet>) -> End<'a> {
        End {
            address: Some(address.into()),
            ..End::default()
        }
    }

    /// A pod as the API server has it, with its primary address.
    pub(crate) fn listed(pod: &'a Pod) -> End<'a> {
        let member = Member {
            namespace: &pod.id.namespace,
            name: &pod.id.name,
            labels: Some(&pod.id.labels),
            may_be_cut: false,
            host_network: pod.host_network,
            ports: Ports::Listed(pod),
        };
        End {
            pod: Some(member),
            node: Some(&pod.node),
            address: pod.ips.first().copied().map(IpNet::from),
            dialled: None,
        }
    }

    /// The same as its node's map has it.
    pub(crate) fn mapped(pod: &'a MappedPod, node: &'a str) -> End<'a> {
        End {
            pod: Some(Member::mapped(&pod.name, &pod.ports)),
            node: Some(node),
            address: pod.ip.map(IpNet::from),
            dialled: None,
        }
    }

    pub(crate) fn with_address(self, ip: IpAddr) -> End<'a> {
        End {
            address: Some(ip.into()),
            ..self
        }
    }

    /// It is reached at that address.
    pub(crate) fn behind(self, dialled: IpAddr) -> End<'a> {
        End {
            dialled: Some(dialled).filter(|it| self.address != Some((*it).into())),
            ..self
        }
    }

    /// Whether its packets are its node's own.
    pub(crate) fn is_on_host(self) -> bool {
        self.pod.map_or(self.node.is_some(), |it| it.host_network)
    }
}

impl<'a> Member<'a> {
    /// A pod of a workload in a manifest.
    pub fn planned(namespace: &'a str, outline: &'a Outline) -> Member<'a> {
        Member {
            may_be_cut: false,
            ports: Ports::Planned(outline),
            ..Member::named(namespace, "", Some(&outline.labels))
        }
    }

    /// The same after a rollout of its workload.
    pub(crate) fn replaced_by(self, outline: &'a Outline) -> Member<'a> {
        Member {
            labels: Some(&outline.labels),
            ports: Ports::Planned(outline),
            ..self
        }
    }

    /// Its labels are from a map.
    pub(crate) fn named(
        namespace: &'a str,
        name: &'a str,
        labels: Option<&'a Labels>,
    ) -> Member<'a> {
        Member {
            namespace,
            name,
            labels,
            may_be_cut: true,
            host_network: false,
            ports: Ports::Unknown,
        }
    }

    pub(crate) fn mapped(name: &'a str, ports: &'a PodPorts) -> Member<'a> {
        Member {
            host_network: ports.host_network,
            ports: Ports::Mapped(ports),
            ..Member::named(&ports.namespace, name, ports.labels.as_deref())
        }
    }

    /// The name and number of each port of that protocol that it declares. None if they are not known.
    pub(crate) fn declared(self, protocol: Protocol) -> Option<Vec<(&'a str, Port)>> {
        let of_spec = |it: &'a DeclaredPort| {
            (it.protocol == protocol).then_some((it.name.as_str(), it.container_port))
        };
        Some(match self.ports {
            Ports::Unknown => return None,
            Ports::Mapped(pod) => {
                let own = pod.ports.iter().filter(|it| it.protocol == protocol);
                own.filter_map(|it| Some((it.declared_as.as_deref()?, it.port)))
                    .collect()
            }
            Ports::Listed(pod) => {
                let lasting = pod.containers.iter().filter(|it| it.kind.is_lasting());
                lasting
                    .flat_map(|it| &it.ports)
                    .filter_map(of_spec)
                    .collect()
            }
            Ports::Planned(pod) => pod.ports().filter_map(of_spec).collect(),
        })
    }

    /// Whether the port of that name has that number. None if that is not known.
    pub(crate) fn has_port(self, name: &str, protocol: Protocol, port: Port) -> Option<bool> {
        let mut named = self.declared(protocol)?;
        named.retain(|(own, _)| *own == name);
        let may_be_missing = matches!(self.ports, Ports::Mapped(it) if it.is_partial);
        (!named.is_empty() || !may_be_missing).then(|| named.iter().any(|(_, own)| *own == port))
    }

    /// The port to which a Service's port leads in it.
    pub(crate) fn target_of(self, port: &ServicePort) -> Option<Port> {
        match &port.target {
            TargetPort::Number(number) => Some(*number),
            TargetPort::Name(name) => {
                let mut declared = self.declared(port.protocol)?.into_iter();
                declared.find_map(|(own, number)| (own == name).then_some(number))
            }
        }
    }
}
