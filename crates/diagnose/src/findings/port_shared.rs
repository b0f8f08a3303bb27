//! With SO_REUSEPORT, or SO_REUSEADDR on UDP, a second bind succeeds and takes traffic from the first.

use std::time::Duration;

use portwatch_model::{Binding, CauseName, Network, Owner, Protocol, Reason, Socket};

use super::{Rule, causes, fix};
use crate::facts::ownership::{Relation, relation};
use crate::facts::reachability::is_local_only;
use crate::views::node::{Listening, NodeView};
use crate::wording::phrases::process;
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    on_node,
    ..Rule::new(
        "Unrelated programs share a port and its traffic.",
        fix::MOVE,
    )
};

causes! {
    PortShared:
    SamePod = "same-pod",
}

/// Shorter sharing is a handover.
const HANDOVER: Duration = Duration::from_secs(10);
/// DHCP, and the protocols of multicast and broadcast: NetBIOS, PTP, SLP, SSDP, WS-Discovery, mDNS and LLMNR.
const SHARED_BY_DESIGN: [u16; 13] = [
    67, 68, 546, 547, 137, 138, 319, 320, 427, 1900, 3702, 5353, 5355,
];

struct Shared {
    ours: Binding,
    theirs: Binding,
    /// Whether both set SO_REUSEPORT, if that is known.
    by_port: Option<bool>,
    /// Both are pods whose workloads are not known.
    may_be_replicas: bool,
    is_within_pod: bool,
}

struct Side<'a> {
    listener: &'a Listening,
    owner: Owner,
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let mut drafts = Vec::new();
    let ports = node.namespaces.values().flat_map(|namespace| {
        let ports = namespace
            .listeners
            .chunk_by(|a, b| a.socket.binding.same_port(b.socket.binding));
        ports.map(|listeners| (listeners, namespace.network == Network::Host))
    });
    for (listeners, is_host) in ports.filter(|(listeners, _)| listeners.len() > 1) {
        let sides = listeners.iter().map(|listener| Side {
            listener,
            owner: node.owner(listener),
        });
        let sides: Vec<_> = sides.filter(|side| has_a_stake(node, side)).collect();
        for ours in &sides {
            let is_rival = |theirs: &&Side| {
                splits(&ours.listener.socket, &theirs.listener.socket)
                    && match relation(&ours.owner, &theirs.owner) {
                        // In a pod's network a stranger is a mesh's proxy, which shares with its own successor.
                        Relation::Strangers => is_host,
                        Relation::Siblings => false,
                        // The pod gets one Event, so only one of its containers is the owner.
                        Relation::Same => ours
                            .owner
                            .container()
                            .is_some_and(|it| theirs.owner.container() > Some(it)),
                    }
            };
            drafts.extend(
                sides
                    .iter()
                    .filter(is_rival)
                    .map(|theirs| draft(node, ours, theirs)),
            );
        }
    }
    drafts
}

fn has_a_stake(node: &NodeView, side: &Side) -> bool {
    let is_leaving = side
        .owner
        .pod()
        .is_some_and(|pod| node.pods.is_leaving(&pod.uid));
    side.owner.program().is_some() && !is_leaving && !is_multicast(&side.listener.socket)
}

fn is_multicast(socket: &Socket) -> bool {
    socket.binding.protocol == Protocol::Udp
        && (SHARED_BY_DESIGN.contains(&socket.binding.port.get())
            || socket.binding.address.ip().is_multicast()
            || socket.options.is_some_and(|options| options.multicast))
}

fn splits(a: &Socket, b: &Socket) -> bool {
    let (ours, theirs) = (a.binding.address.ip(), b.binding.address.ip());
    // Without sock_diag, an IPv6-only wildcard looks as if it covered IPv4.
    let is_sure = ours.is_ipv4() == theirs.is_ipv4()
        || a.options
            .zip(b.options)
            .is_some_and(|(a, b)| a.reuse_port && b.reuse_port || a.reuse_addr && b.reuse_addr);
    let is_aside = a.binding != b.binding && (is_local_only(ours) || is_local_only(theirs));
    a.binding.overlaps(b.binding) && a.device == b.device && is_sure && !is_aside
}

fn draft(node: &NodeView, ours: &Side, theirs: &Side) -> Draft {
    let (a, b) = (&ours.listener.socket, &theirs.listener.socket);
    let problem = Shared {
        ours: a.binding,
        theirs: b.binding,
        by_port: a
            .options
            .zip(b.options)
            .map(|(a, b)| a.reuse_port && b.reuse_port),
        is_within_pod: ours.owner.key() == theirs.owner.key(),
        may_be_replicas: !node.pods.was_listed
            && ours.owner.pod_uid().is_some()
            && theirs.owner.pod_uid().is_some(),
    };
    let has_lasted =
        |side: &Side| node.has_lasted(side.listener, HANDOVER) && node.is_serving(side.listener);
    let draft = Draft::on_node(&node.name, ours.owner.clone(), problem).binding(a.binding);
    draft
        .holder(theirs.owner.clone())
        .once(has_lasted(ours) && has_lasted(theirs))
}

impl Problem for Shared {
    fn reason(&self) -> Reason {
        Reason::PortShared
    }

    fn is_among_rivals(&self) -> bool {
        !self.is_within_pod
    }

    fn cause(&self) -> CauseName {
        if self.is_within_pod {
            Cause::SamePod.into()
        } else {
            CauseName::NONE
        }
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let (option, effect) = match (self.ours.protocol, self.by_port) {
            (Protocol::Udp, None) => (
                "SO_REUSEADDR or SO_REUSEPORT",
                "each takes traffic that is meant for the other",
            ),
            (Protocol::Udp, Some(false)) => {
                ("SO_REUSEADDR", "one of them takes the other's traffic")
            }
            _ if self.ours != self.theirs => {
                ("SO_REUSEPORT", "one of them takes the other's traffic")
            }
            _ => ("SO_REUSEPORT", "the kernel splits the traffic between them"),
        };
        let advice = if self.may_be_replicas {
            "Unless they are replicas, move"
        } else {
            "Move"
        };
        let other = match about
            .holder
            .as_ref()
            .and_then(|it| it.container().zip(it.program()))
        {
            Some((container, program)) if self.is_within_pod => format!(
                "container {container} of the same pod ({})",
                process(program)
            ),
            _ => about.holder_name(to),
        };
        format!(
            "{} shares {} on {} with {other}. Both set {option}, so {effect}. {advice} one of them to another port.",
            to.subject(&about.owner),
            self.ours,
            about.node_name(),
        )
    }
}
