//! Callers who find no socket.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use crate::{Binding, Demand, PodRef, Time};

/// A port that keeps turning callers away.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// None for a port of the host that no pod declares.
    pub pod: Option<Arc<PodRef>>,
    /// The calls are to the node, at a hostPort that should lead to the pod.
    pub is_host_port: bool,
    pub called: Binding,
    pub since: Time,
    /// The first few.
    pub callers: Vec<Caller>,
}

impl Refusal {
    /// Its part of a total that counts refusals.
    pub fn demand(&self) -> Demand<'_> {
        let pod = self.pod.as_deref();
        Demand::one(pod.map(|it| it.namespace.as_str()), pod.map(|it| &it.uid))
    }
}

/// Where a call came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Caller {
    /// The called pod's own namespace, as when a mesh's sidecar passes a call on.
    Within,
    /// The called node: one of its processes, or a caller whose address it has replaced.
    Node,
    Address(IpAddr),
}

/// Istio's sidecar passes calls on from here, the kubelet's probes among them. Over IPv4 it uses a loopback address.
const SIDECAR_SOURCE: Ipv6Addr = Ipv6Addr::new(0, 0, 0, 0, 0, 0, 0, 6);
/// Istio's ambient mode gives the kubelet's probes these sources.
const PROBE_SOURCES: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(169, 254, 7, 127)),
    IpAddr::V6(Ipv6Addr::new(
        0xfd16, 0x9254, 0x7127, 0x1337, 0xffff, 0xffff, 0xffff, 0xffff,
    )),
];

impl Caller {
    /// Whether only the kubelet's probes come from this address.
    pub fn is_probe_source(ip: IpAddr) -> bool {
        PROBE_SOURCES.contains(&ip)
    }

    /// Of a call from `ip` to the address `called`, on a node that has the addresses `node`.
    pub fn of(ip: IpAddr, called: IpAddr, node: &[IpAddr]) -> Caller {
        match ip {
            _ if ip.is_loopback() || ip == SIDECAR_SOURCE => Caller::Within,
            _ if node.contains(&ip) => Caller::Node,
            _ if ip == called => Caller::Within,
            _ => Caller::Address(ip),
        }
    }
}
