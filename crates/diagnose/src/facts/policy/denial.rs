//! Why policies deny a call: the rule that comes nearest, and how it misses.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};

use portwatch_model::cluster::{
    ClusterView, IpNet, Labels, NetworkPolicy, PolicyPeer, PolicyPort, PolicyRule, PortChoice,
    Selector, Service,
};
use portwatch_model::{Direction, PodPorts, Port, Protocol};

use super::admission::{Evaluator, Passage, has_port, selects};
use super::attempt::{Attempt, DNS_PORT, End, Member, Ports};
use super::stable_labels::selecting_labels;
use crate::facts::near_labels::{Slip, slip};

/// A call that policies deny, with all that a message says of it.
#[derive(Clone, Debug)]
pub(crate) struct Denial {
    pub(crate) direction: Direction,
    pub(crate) namespace: String,
    /// The names of those that isolate the pod.
    pub(crate) policies: Vec<String>,
    pub(crate) nearest: Option<Nearest>,
    pub(crate) other: Outsider,
    pub(crate) protocol: Protocol,
    pub(crate) port: Port,
    pub(crate) is_dns: bool,
    /// The other end's policies deny it too.
    pub(crate) is_denied_twice: bool,
}

/// Whom the isolated pod's policies leave out.
#[derive(Clone, Debug)]
pub(crate) enum Outsider {
    /// The labels are the stable ones, and may be none.
    Pods {
        namespace: String,
        labels: Labels,
    },
    Block(IpNet),
    Unknown,
}

/// The rule that comes nearest to admitting a call.
#[derive(Clone, Debug)]
pub(crate) struct Nearest {
    pub(crate) policy: String,
    pub(crate) rule: usize,
    pub(crate) miss: Miss,
    /// As it stands, that part of the rule admits nothing of use, so it was most likely meant for this call.
    pub(crate) is_slip: bool,
}

/// How a rule misses. The likeliest slip comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Miss {
    /// It has this port of a Service, in place of the pod's.
    ServicePort(Port),
    /// It has the port's number, for this protocol.
    Protocol(Protocol),
    /// It has a name that the called pod lacks.
    PortName(String),
    /// Either selector of one peer would admit the call, as a peer of its own.
    TwoSelectors,
    /// A peer selects the pod's labels, but only in the policy's own namespace.
    OwnNamespace,
    /// A peer selects these labels, which are nearly the pod's.
    Labels(Labels),
    /// It admits the peer, on these ports alone.
    Port(Vec<PolicyPort>),
    /// It has the port, for other peers.
    Peer,
}

/// Finds out why a cluster's calls are denied.
pub(crate) struct Denials<'a> {
    view: &'a ClusterView,
    pub(crate) evaluator: Evaluator<'a>,
    /// One of each group of replicas.
    pods: OnceCell<Vec<&'a PodPorts>>,
    /// Whether each peer that was asked about selects any pod.
    used_peers: RefCell<HashMap<*const PolicyPeer, bool>>,
}

impl<'a> Denials<'a> {
    pub(crate) fn new(view: &'a ClusterView, evaluator: Evaluator<'a>) -> Denials<'a> {
        Denials {
            view,
            evaluator,
            pods: OnceCell::new(),
            used_peers: RefCell::default(),
        }
    }

    /// By the cluster's own policies. None if they have not been read.
    pub(crate) fn of(view: &'a ClusterView) -> Option<Denials<'a>> {
        Some(Denials::new(view, Evaluator::of(&view.policies)?))
    }

    /// None unless the passage, which is the attempt's, is denied.
    pub(crate) fn explain(&self, attempt: &Attempt<'a>, passage: &Passage<'a>) -> Option<Denial> {
        let (direction, policies) = passage.denial()?;
        let (own, other) = attempt.ends(direction);
        let service_ports = self.service_ports(attempt);
        let rules = policies.iter().flat_map(|&policy| {
            let rules = policy.spec.rules(direction).unwrap_or_default();
            rules
                .iter()
                .enumerate()
                .map(move |(index, it)| (policy, index, it))
        });
        let misses = rules.filter_map(|(policy, index, rule)| {
            let (miss, is_slip) = match (
                self.evaluator.has_peer(policy, rule, other),
                has_port(rule, attempt),
            ) {
                (Ok(true), _) => missed_port(rule, attempt, &service_ports),
                (_, Ok(true)) => self.missed_peer(policy, rule, other),
                _ => return None,
            };
            Some((!is_slip, miss, policy, index))
        });
        let nearest = misses.min_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        let mut ports = service_ports.iter().chain([&attempt.port]);
        Some(Denial {
            direction,
            namespace: own.pod?.namespace.into(),
            policies: policies.iter().map(|it| it.object.name.clone()).collect(),
            nearest: nearest.map(|(is_sound, miss, policy, rule)| Nearest {
                policy: policy.object.name.clone(),
                rule,
                miss,
                is_slip: !is_sound,
            }),
            other: outsider(other),
            protocol: attempt.protocol,
            port: attempt.port,
            is_dns: ports.any(|it| it.get() == DNS_PORT),
            is_denied_twice: passage.is_denied_twice(),
        })
    }

    /// Those of Services that lead to the call's port.
    fn service_ports(&self, attempt: &Attempt) -> BTreeSet<Port> {
        let Some((pod, labels)) = attempt.callee.pod.and_then(|it| Some((it, it.labels?))) else {
            return BTreeSet::new();
        };
        let is_before = |it: &&Service| it.selects(pod.namespace, labels);
        let ports = self
            .view
            .services_in(pod.namespace)
            .filter(is_before)
            .flat_map(|it| &it.ports);
        let leading = ports.filter(|it| {
            it.protocol == attempt.protocol && pod.target_of(it) == Some(attempt.port)
        });
        leading
            .flat_map(|it| [Some(it.port), it.node_port])
            .flatten()
            .collect()
    }

    /// Of a rule that has the port. With whether that is a slip.
    fn missed_peer(&self, policy: &NetworkPolicy, rule: &PolicyRule, other: End) -> (Miss, bool) {
        let of_peer = |peer: &PolicyPeer| {
            let (
                PolicyPeer::Pods {
                    namespaces,
                    pods: Some(pods),
                },
                Some(pod),
            ) = (peer, other.pod)
            else {
                return None;
            };
            let is_at_home = pod.namespace == policy.namespace();
            let is_in_namespace = namespaces.as_ref().map_or(is_at_home, |it| {
                self.evaluator.selects_namespace(it, pod.namespace) == Ok(true)
            });
            let has_labels = selects(pods, pod) == Ok(true);
            let near = near_labels(pods, pod).filter(|_| is_in_namespace);
            let miss = match (namespaces, near) {
                (_, Some(labels)) => Miss::Labels(labels),
                (Some(_), _) if has_labels && is_at_home => Miss::TwoSelectors,
                // One that selects every namespace is not meant as a peer of its own.
                (Some(selector), _) if is_in_namespace && !selector.0.is_empty() => {
                    Miss::TwoSelectors
                }
                (None, _) if has_labels && !pods.0.is_empty() => Miss::OwnNamespace,
                _ => return None,
            };
            let is_unused = !self.selects_any_pod(policy, peer);
            // Where other pods have those labels, they are no typing error.
            (is_unused || !matches!(miss, Miss::Labels(_))).then_some((!is_unused, miss))
        };
        let nearest = rule.peers.iter().filter_map(of_peer).min();
        nearest.map_or((Miss::Peer, false), |(is_used, miss)| (miss, !is_used))
    }

    fn selects_any_pod(&self, policy: &NetworkPolicy, peer: &PolicyPeer) -> bool {
        let pods = self.pods.get_or_init(|| {
            let all = self.view.last_maps().flat_map(|(_, map)| &map.pods);
            let mut seen = HashSet::new();
            all.map(|it| &*it.ports)
                .filter(|it| seen.insert(std::ptr::from_ref(*it)))
                .collect()
        });
        let may_be_selected = |pod: &&PodPorts| {
            let end = End {
                pod: Some(Member::mapped("", pod)),
                ..End::default()
            };
            self.evaluator.is_peer(policy, peer, end) != Ok(false)
        };
        let mut known = self.used_peers.borrow_mut();
        *known
            .entry(peer)
            .or_insert_with(|| pods.iter().any(may_be_selected))
    }
}

/// The selector's labels, if they miss the pod's by a typing error or by their key.
fn near_labels(selector: &Selector, pod: Member) -> Option<Labels> {
    let wanted = selector.as_labels()?;
    matches!(slip(&wanted, pod.labels?)?, Slip::Mistyped | Slip::OtherKey).then_some(wanted)
}

/// Of a rule that admits the peer. With whether that is a slip.
fn missed_port(
    rule: &PolicyRule,
    attempt: &Attempt,
    service_ports: &BTreeSet<Port>,
) -> (Miss, bool) {
    let pod = attempt.callee.pod;
    let of_entry = |entry: &PolicyPort| match &entry.choice {
        PortChoice::Numbers(range) if entry.protocol == attempt.protocol => {
            let mut ports = service_ports.iter();
            ports
                .find(|it| range.contains(**it))
                .copied()
                .map(Miss::ServicePort)
        }
        PortChoice::Numbers(range) => range
            .contains(attempt.port)
            .then_some(Miss::Protocol(entry.protocol)),
        PortChoice::Name(name) => {
            let declared = pod?.declared(entry.protocol)?;
            let is_missing = declared.iter().all(|(own, _)| own != name);
            is_missing.then(|| Miss::PortName(name.clone()))
        }
        PortChoice::All => None,
    };
    let is_of_use = |entry: &PolicyPort| pod.is_none_or(|it| may_serve(it, entry));
    match rule.ports.iter().filter_map(of_entry).min() {
        // One policy for many kinds of pod may name the ports of them all.
        Some(Miss::PortName(_)) if rule.ports.iter().any(is_of_use) => {
            (Miss::Port(rule.ports.clone()), false)
        }
        Some(miss) => (miss, true),
        None => (Miss::Port(rule.ports.clone()), false),
    }
}

/// Whether the pod declares one of the entry's ports, or listens on it.
fn may_serve(pod: Member, entry: &PolicyPort) -> bool {
    let Some(declared) = pod.declared(entry.protocol) else {
        return true;
    };
    match (&entry.choice, pod.ports) {
        (PortChoice::Name(name), _) => declared.iter().any(|(own, _)| own == name),
        (PortChoice::Numbers(range), Ports::Mapped(mapped)) => {
            let mut ports = mapped.ports.iter();
            ports.any(|it| it.protocol == entry.protocol && range.contains(it.port))
        }
        _ => true,
    }
}

fn outsider(end: End) -> Outsider {
    match (end.pod.filter(|it| !it.host_network), end.address) {
        (Some(pod), _) => Outsider::Pods {
            namespace: pod.namespace.into(),
            labels: pod
                .labels
                .map(|it| selecting_labels(it, true, &[]))
                .unwrap_or_default(),
        },
        (None, Some(address)) => Outsider::Block(address),
        (None, None) => Outsider::Unknown,
    }
}
