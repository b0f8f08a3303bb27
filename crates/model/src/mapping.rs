//! Ports that the node forwards by a NAT rule, with no socket.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::{Address, Binding, Port, Protocol};

/// A host port that a pod's spec asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    pub port: Port,
    pub protocol: Protocol,
    /// None for an empty `hostIP`. To the scheduler `0.0.0.0` is the same, but it gets a rule for IPv4 alone.
    pub host_ip: Option<IpAddr>,
}

impl HostPort {
    /// Where a program on the host network that declares it is taken to bind.
    pub fn binding(self) -> Binding {
        Binding {
            port: self.port,
            protocol: self.protocol,
            address: self.host_ip.map_or(Address::ANY, Address::from),
        }
    }

    /// Whether its rule is for calls to this address of the node.
    pub fn maps(self, ip: IpAddr) -> bool {
        self.host_ip
            .is_none_or(|own| Address::new(own, true).covers(ip))
    }

    /// Its rule, for a pod with addresses of these families.
    pub fn mapping(self, families: Families) -> Mapping {
        Mapping {
            kind: MappingKind::HostPort(self.host_ip),
            protocol: self.protocol,
            port: self.port,
            families,
        }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let address = self.host_ip.unwrap_or(Ipv4Addr::UNSPECIFIED.into()).into();
        Binding {
            address,
            ..self.binding()
        }
        .fmt(f)
    }
}

/// The IP families that a pod, a node or a Service has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Families {
    pub ipv4: bool,
    pub ipv6: bool,
}

impl Families {
    pub const BOTH: Families = Families {
        ipv4: true,
        ipv6: true,
    };

    pub fn of(addresses: &[IpAddr]) -> Families {
        Families {
            ipv4: addresses.iter().any(IpAddr::is_ipv4),
            ipv6: addresses.iter().any(IpAddr::is_ipv6),
        }
    }

    pub fn include(self, ip: IpAddr) -> bool {
        if ip.is_ipv4() { self.ipv4 } else { self.ipv6 }
    }

    /// The unspecified address of each.
    pub fn wildcards(self) -> impl Iterator<Item = IpAddr> {
        let both = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
        both.into_iter().filter(move |ip| self.include(*ip))
    }
}

/// A NAT rule that takes traffic on a node before any socket can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub kind: MappingKind,
    pub protocol: Protocol,
    pub port: Port,
    /// Those that there is a rule for.
    pub families: Families,
}

/// What made a [`Mapping`], and so which addresses it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MappingKind {
    /// With its `hostIP`.
    HostPort(Option<IpAddr>),
    NodePort,
    ExternalIp(IpAddr),
    /// An address in a LoadBalancer's status.
    BalancerIp(IpAddr),
}
