use std::net::IpAddr;

use portwatch_model::{Finding, Owner, Protocol, Reason, Socket};

use crate::Draft;
use crate::view::{Listening, NodeView};

/// Shorter sharing is a handover.
const HANDOVER_SECONDS: u64 = 10;
/// DHCP, and the protocols of multicast and broadcast: NetBIOS, PTP, SLP, SSDP, WS-Discovery, mDNS and LLMNR.
const SHARED_BY_DESIGN: [u16; 13] = [
    67, 68, 546, 547, 137, 138, 319, 320, 427, 1900, 3702, 5353, 5355,
];

/// With SO_REUSEPORT, or SO_REUSEADDR on UDP, a second bind succeeds and takes traffic from the first.
pub(super) fn find(node: &NodeView) -> impl Iterator<Item = Finding> {
    let ports = node
        .host_listeners()
        .chunk_by(|a, b| a.socket.binding.same_port(b.socket.binding));
    ports
        .filter(|listeners| listeners.len() > 1)
        .flat_map(|listeners| {
            let is_lasting = |it: &&Listening| {
                node.has_lasted(it, HANDOVER_SECONDS) && !is_multicast(&it.socket)
            };
            let mut sides: Vec<_> = listeners
                .iter()
                .filter(is_lasting)
                .map(|it| (&it.socket, node.owner(it)))
                .collect();
            // One socket for each worker is common, and each would pair with every other.
            sides.sort_by_cached_key(|(socket, owner)| (socket.binding, owner.identity()));
            sides.dedup_by(|a, b| a.0.binding == b.0.binding && a.1.identity() == b.1.identity());
            let pairs = sides
                .iter()
                .flat_map(|ours| sides.iter().map(move |theirs| (ours, theirs)));
            let shared = pairs.filter(|(ours, theirs)| {
                splits(ours.0, theirs.0) && are_strangers(node, &ours.1, &theirs.1)
            });
            shared
                .map(|(ours, theirs)| finding(node, ours, theirs))
                .collect::<Vec<_>>()
        })
}

fn is_multicast(socket: &Socket) -> bool {
    socket.binding.protocol == Protocol::Udp
        && (SHARED_BY_DESIGN.contains(&socket.binding.port.get())
            || socket.binding.address.ip().is_multicast()
            || socket.options.is_some_and(|options| options.multicast))
}

fn splits(a: &Socket, b: &Socket) -> bool {
    // A socket on a loopback or link-local address takes only what was meant for it, as a local DNS cache does.
    let is_aside =
        |ip: IpAddr| ip.is_loopback() || matches!(ip, IpAddr::V4(ip) if ip.is_link_local());
    // Without sock_diag, an IPv6-only wildcard looks as if it covered IPv4.
    let is_sure = a.binding.address.ip().is_ipv4() == b.binding.address.ip().is_ipv4()
        || a.options
            .zip(b.options)
            .is_some_and(|(a, b)| a.reuse_port && b.reuse_port || a.reuse_addr && b.reuse_addr);
    let differ = a.binding != b.binding;
    a.binding.overlaps(b.binding)
        && a.device == b.device
        && is_sure
        && !(differ && (is_aside(a.binding.address.ip()) || is_aside(b.binding.address.ip())))
}

fn are_strangers(node: &NodeView, a: &Owner, b: &Owner) -> bool {
    let is_leaving = |owner: &Owner| {
        owner
            .pod()
            .is_some_and(|pod| node.pods.get(&pod.uid).is_none_or(|pod| pod.terminating))
    };
    // `relay@1.service` and `relay@2.service` are one service.
    let service = |unit: &str| unit.split('@').next().map(String::from);
    match (a, b) {
        _ if a.program().is_none() || b.program().is_none() || is_leaving(a) || is_leaving(b) => {
            false
        }
        (Owner::Pod { pod: a, .. }, Owner::Pod { pod: b, .. }) => {
            a.uid != b.uid && !a.is_sibling_of(b)
        }
        (Owner::Host { unit: Some(a), .. }, Owner::Host { unit: Some(b), .. }) => {
            service(a) != service(b)
        }
        (Owner::Host { program: a, .. }, Owner::Host { program: b, .. }) => a.name != b.name,
        _ => a.identity() != b.identity(),
    }
}

fn finding(
    node: &NodeView,
    (socket, owner): &(&Socket, Owner),
    (theirs, other): &(&Socket, Owner),
) -> Finding {
    let binding = socket.binding;
    let by_port = socket
        .options
        .zip(theirs.options)
        .map(|(a, b)| a.reuse_port && b.reuse_port);
    let (option, effect) = match (binding.protocol, by_port) {
        (Protocol::Udp, None) => (
            "SO_REUSEADDR or SO_REUSEPORT",
            "each takes traffic that is meant for the other",
        ),
        (Protocol::Udp, Some(false)) => ("SO_REUSEADDR", "one of them takes the other's traffic"),
        _ if binding != theirs.binding => ("SO_REUSEPORT", "one of them takes the other's traffic"),
        _ => ("SO_REUSEPORT", "the kernel splits the traffic between them"),
    };
    let may_be_replicas =
        !node.pods.was_listed && owner.pod_uid().is_some() && other.pod_uid().is_some();
    let advice = if may_be_replicas {
        "Unless they are replicas, move"
    } else {
        "Move"
    };
    Draft::on_node(Reason::PortShared, &node.name, owner.clone()).binding(binding).holder(other.clone()).says(|voice| {
        format!(
            "{} shares {binding} on {} with {}. Both set {option}, so {effect}. {advice} one of them to another port.",
            voice.subject(owner),
            node.name,
            voice.owner(other),
        )
    })
}
