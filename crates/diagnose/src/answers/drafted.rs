//! A NetworkPolicy that admits the calls that were seen, and no others.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::{
    ClusterView, IpNet, Labels, NAMESPACE_LABEL, NetworkPolicy, PolicyPeer, PolicyPort, PolicyRule,
    PolicySpec, PortChoice, Selector,
};
use portwatch_model::{
    CallParty, Direction, Invalid, ObjectKind, ObjectRef, Pod, Port, PortRange, Protocol, Time,
    WorkloadKind,
};

use super::peers::Watched;
use super::sight::{Asked, Sight, Weight};
use crate::facts::addresses::OtherPods;
use crate::facts::ownership::{call_party, runs};
use crate::facts::policy::{
    DNS_PORT, SeenCall, Side, Traffic, common_labels, selecting_labels, selects,
};
use crate::findings::common::denial::field_names;
use crate::wording::phrases::listed;

/// The longest name of an object.
const NAME_BYTES: usize = 253;

/// A policy, with what its reader should know.
pub struct Drafted {
    pub policy: NetworkPolicy,
    /// What the record has of its pods.
    pub watched: Watched,
    /// Sentences that depend on the calls alone.
    pub remarks: Vec<String>,
    pub sight: Sight,
}

/// Each remark that names some peers or pods.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Remark {
    SelectsToo,
    AdmitsToo,
    Failed,
    OwnNode,
    Node,
    Address,
    Outsiders,
    Mesh,
    HostNetwork,
}

impl Remark {
    fn sentence(self, names: String) -> String {
        match self {
            Remark::SelectsToo => {
                format!("Its podSelector also selects {names}, whose calls are included.")
            }
            Remark::AdmitsToo => format!(
                "It also admits {names}, because no stable label separates them from a peer that \
                 was seen."
            ),
            Remark::Failed => format!("Left out, since those calls never worked: {names}."),
            Remark::OwnNode => format!(
                "No rule admits {names}, since calls from a pod's own node are always allowed. From another node, this policy would deny them."
            ),
            Remark::Node => format!(
                "An ipBlock admits {names}. Widen it for new nodes. Some network plugins never match a node by an ipBlock."
            ),
            Remark::Address => format!(
                "An ipBlock admits {names}. These addresses belong to no known pod or node, and may change."
            ),
            Remark::Outsiders => format!(
                "Any address is admitted on {names}, since callers from outside arrive there with a node's address."
            ),
            Remark::Mesh => format!(
                "A mesh's proxy in {names} may hide callers from outside the cluster, and needs rules for its own ports."
            ),
            Remark::HostNetwork => {
                format!("Most network plugins apply no policy to {names}, on the host network.")
            }
        }
    }
}

/// Gathers the rules.
struct Drafter<'a> {
    traffic: &'a Traffic<'a>,
    listed: &'a [Pod],
    namespace: &'a str,
    ports: BTreeMap<PolicyPeer, BTreeSet<(Port, Protocol)>>,
    /// The selector of each workload that is admitted.
    selectors: BTreeMap<&'a CallParty, Selector>,
    remarks: BTreeMap<Remark, BTreeSet<String>>,
    unselectable: BTreeSet<String>,
}

/// `listed` are the pods of the object's namespace. None if there is no such Service, and no pod is or was the object's.
pub fn draft_policy(
    view: &ClusterView,
    object: &ObjectRef,
    listed: &[Pod],
    direction: Direction,
) -> Option<Result<Drafted, Invalid>> {
    let (namespace, others) = (
        object.namespace.as_deref()?,
        OtherPods::of(view, &[listed, &view.unmapped].concat()),
    );
    let traffic = Traffic::of(view, &others, &[namespace].into());
    let mut drafter = Drafter {
        traffic: &traffic,
        listed,
        namespace,
        ports: BTreeMap::new(),
        selectors: BTreeMap::new(),
        remarks: BTreeMap::new(),
        unselectable: BTreeSet::new(),
    };
    let labels = match view.services.get(&object.key()) {
        Some(service) => service.selector.clone(),
        None => drafter.own_labels(object)?,
    };
    if labels.is_empty() {
        let lack = match object.kind {
            ObjectKind::Service => "has no selector; ask about its pods' workload",
            _ => {
                "has no stable label by which a policy could select it; give its pods one, such as app"
            }
        };
        return Some(Err(Invalid(format!("{} {lack}", object.key()))));
    }
    let pods = Selector::exactly(labels);
    drafter.admit_calls(&pods, direction);
    let mut sight = Sight::of_nodes(view, Asked::Callers, |_| false);
    let watched = sight.note_calls_of_selected(view, listed, (namespace, direction), &[&pods]);
    sight.note_unread_kinds(view);
    if !drafter.unselectable.is_empty() {
        let names = listed_all(&drafter.unselectable);
        sight.add(
            Weight::Gap,
            format!(
                "No stable label of {names} is known, so only its whole namespace can be admitted."
            ),
        );
    }
    let suffix = format!("-{}", field_names(direction).0);
    let stem = &object.name[..object.name.floor_char_boundary(NAME_BYTES - suffix.len())];
    let rules = Some(drafter.rules(direction));
    let (ingress, egress) = match direction {
        Direction::Incoming => (rules, None),
        Direction::Outgoing => (None, rules),
    };
    let policy = NetworkPolicy {
        object: ObjectRef {
            api_version: NetworkPolicy::API_VERSION.into(),
            kind: ObjectKind::NetworkPolicy,
            namespace: Some(namespace.into()),
            name: format!("{}{suffix}", stem.trim_end_matches(['-', '.'])),
            uid: None,
        },
        spec: PolicySpec {
            pods: Some(pods.into()),
            ingress,
            egress,
        },
        ignore: None,
        changed: Time(0),
    };
    let remarks = drafter
        .remarks
        .iter()
        .map(|(it, names)| it.sentence(listed_all(names)));
    Some(Ok(Drafted {
        policy,
        watched,
        remarks: remarks.collect(),
        sight,
    }))
}

fn listed_all(names: &BTreeSet<String>) -> String {
    listed(names.iter().cloned())
}

impl<'a> Drafter<'a> {
    fn remark(&mut self, remark: Remark, name: impl ToString) {
        self.remarks
            .entry(remark)
            .or_default()
            .insert(name.to_string());
    }

    /// The labels of each pod of the namespace. The API server's word outweighs a map's.
    fn labels_in(&self, namespace: &str) -> Vec<(CallParty, &'a Labels)> {
        let listed = self
            .listed
            .iter()
            .filter(|it| it.id.namespace == namespace && !it.finished);
        let mut all = Vec::from_iter(listed.map(|it| (call_party(it), &*it.id.labels)));
        let known = BTreeSet::from_iter(all.iter().map(|(party, _)| party.clone()));
        let mapped = self
            .traffic
            .pods
            .in_namespace(namespace)
            .filter_map(|it| it.party.zip(it.labels()));
        all.extend(
            mapped
                .filter(|(party, _)| !known.contains(party))
                .map(|(party, it)| (party.clone(), it)),
        );
        all
    }

    /// Those that select the party's pods. `known` are the labels of one.
    fn labels_of(&self, party: &CallParty, known: Option<&Labels>) -> Labels {
        let all = self.labels_in(&party.namespace);
        let own = all
            .iter()
            .filter(|(it, _)| it == party)
            .map(|(_, labels)| *labels);
        let others = Vec::from_iter(
            all.iter()
                .filter(|(it, _)| it != party)
                .map(|(_, labels)| *labels),
        );
        let is_one_run = party.kind == Some(WorkloadKind::CronJob);
        selecting_labels(&common_labels(own.chain(known)), is_one_run, &others)
    }

    /// A policy for one pod of a workload is for them all.
    fn own_labels(&mut self, object: &ObjectRef) -> Option<Labels> {
        let listed = self.listed.iter().find(|it| runs(object, &it.id));
        let key = object.key().as_its_pods_tell();
        let departed = || {
            self.traffic
                .pods
                .0
                .keys()
                .find(|it| it.object().key() == key)
                .map(|it| (*it).clone())
        };
        let party = listed.map(call_party).or_else(departed)?;
        let labels = self.labels_of(&party, listed.map(|it| &*it.id.labels));
        let selector = Selector::exactly(labels.clone());
        for (other, _) in self
            .labels_in(self.namespace)
            .iter()
            .filter(|(it, labels)| *it != party && selector.matches(labels))
        {
            self.remark(Remark::SelectsToo, other.object().key());
        }
        Some(labels)
    }

    fn admit_calls(&mut self, pods: &Selector, direction: Direction) {
        let (traffic, namespace) = (self.traffic, self.namespace);
        let is_own = |side: Side| {
            side.end
                .pod
                .is_some_and(|it| it.namespace == namespace && selects(pods, it) != Ok(false))
        };
        for own in traffic
            .pods
            .in_namespace(namespace)
            .filter(|it| is_own(*it))
        {
            if own.end.is_on_host() {
                self.remark(Remark::HostNetwork, own);
            } else if own.has_proxy() {
                self.remark(Remark::Mesh, own);
            }
        }
        let (worked, failed): (Vec<&SeenCall>, Vec<_>) = traffic
            .calls
            .iter()
            .filter(|it| is_own(it.sides(direction).0))
            .partition(|it| it.worked.is_some());
        let name = |call: &SeenCall| {
            format!(
                "{} on {}/{}",
                call.sides(direction).1,
                call.port,
                call.protocol
            )
        };
        let admitted = BTreeSet::from_iter(worked.iter().map(|it| name(it)));
        for call in failed
            .into_iter()
            .map(name)
            .filter(|it| !admitted.contains(it))
        {
            self.remark(Remark::Failed, call);
        }
        for call in worked {
            let (own, other) = call.sides(direction);
            if direction == Direction::Incoming
                && other.end.is_on_host()
                && other.end.node == own.end.node
            {
                self.remark(Remark::OwnNode, other);
            } else {
                self.admit(other, call.port, call.protocol);
            }
        }
        if direction == Direction::Outgoing {
            for &(server, port) in &traffic.dns {
                [Protocol::Udp, Protocol::Tcp]
                    .into_iter()
                    .for_each(|it| self.admit(server, port, it));
            }
        }
        self.note_lookalikes();
    }

    fn admit(&mut self, side: Side<'a>, port: Port, protocol: Protocol) {
        let peer = match (
            side.party.filter(|_| !side.end.is_on_host()),
            side.end.address,
        ) {
            (Some(party), _) => self.pods_peer(party, side),
            (None, Some(cidr)) => {
                match side.end.is_on_host() {
                    true => self.remark(Remark::Node, side),
                    false if side.is_anyone() => {
                        self.remark(Remark::Outsiders, format!("{port}/{protocol}"))
                    }
                    false => self.remark(Remark::Address, side),
                }
                block(cidr)
            }
            // The callee's own record has the address of a node that the API server gives none of.
            (None, None) => return,
        };
        self.ports.entry(peer).or_default().insert((port, protocol));
    }

    fn pods_peer(&mut self, party: &'a CallParty, side: Side<'a>) -> PolicyPeer {
        if !self.selectors.contains_key(party) {
            let labels = self.labels_of(party, side.labels());
            self.unselectable
                .extend(labels.is_empty().then(|| side.to_string()));
            self.selectors.insert(party, Selector::exactly(labels));
        }
        let of_namespace =
            || Selector::exactly([(NAMESPACE_LABEL.into(), party.namespace.clone())].into());
        PolicyPeer::Pods {
            namespaces: (party.namespace != self.namespace).then(|| of_namespace().into()),
            pods: self.selectors.get(party).cloned().map(Into::into),
        }
    }

    fn note_lookalikes(&mut self) {
        for namespace in BTreeSet::from_iter(self.selectors.keys().map(|it| it.namespace.as_str()))
        {
            let of_namespace = Vec::from_iter(
                self.selectors
                    .iter()
                    .filter(|(it, _)| it.namespace == namespace),
            );
            let is_admitted = |labels| of_namespace.iter().any(|(_, it)| it.matches(labels));
            let mut all = self.labels_in(namespace);
            all.retain(|(party, labels)| {
                !self.selectors.contains_key(party) && is_admitted(labels)
            });
            all.iter()
                .for_each(|(party, _)| self.remark(Remark::AdmitsToo, party.object().key()));
        }
    }

    /// One for each set of ports.
    fn rules(&self, direction: Direction) -> Vec<PolicyRule> {
        let mut peers = BTreeMap::<_, Vec<_>>::new();
        for (peer, ports) in &self.ports {
            peers.entry(ports.clone()).or_default().push(peer.clone());
        }
        let mut rules = Vec::from_iter(peers);
        if direction == Direction::Outgoing && self.traffic.dns.is_empty() {
            let both = Port::new(DNS_PORT)
                .into_iter()
                .flat_map(|it| [(it, Protocol::Udp), (it, Protocol::Tcp)]);
            rules.insert(0, (both.collect(), Vec::new()));
        }
        let entry = |(port, protocol)| PolicyPort {
            protocol,
            choice: PortChoice::Numbers(PortRange::only(port)),
        };
        let rule = |(ports, peers): (BTreeSet<_>, _)| PolicyRule {
            peers,
            ports: ports.into_iter().map(entry).collect(),
        };
        rules.into_iter().map(rule).collect()
    }
}

fn block(cidr: IpNet) -> PolicyPeer {
    PolicyPeer::Block {
        cidr: cidr.trunc(),
        except: Vec::new(),
    }
}
