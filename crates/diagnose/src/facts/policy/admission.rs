//! Whether NetworkPolicies admit a call, and which rule decides.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use portwatch_model::cluster::{
    IpNet, Labels, NAMESPACE_LABEL, NetworkPolicy, Policies, PolicyPeer, PolicyPort, PolicyRule,
    PortChoice, Selector,
};
use portwatch_model::{Direction, may_have_lost};

use super::attempt::{Attempt, End, Member};

/// Why it is not known whether policies admit a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// Those of a pod are missing from its map, or were cut.
    PodLabels,
    NamespaceLabels,
    PortNames,
    Unreadable,
    /// An `ipBlock` has only some of the addresses that the other end may have.
    Address,
    // The rest are up to the network plugin.
    HostNetwork,
    /// An `ipBlock` has a pod's address.
    PodInBlock,
    /// An `ipBlock` has the address on one side of NAT alone.
    Nat,
    /// The caller may arrive with a node's address.
    SourceNat,
    /// A pod calls the node that it runs on.
    OwnNode,
}

/// Yes, no, or not known.
pub(super) type Maybe = Result<bool, Doubt>;

/// One sure yes outweighs any doubt.
pub(super) fn any(answers: impl IntoIterator<Item = Maybe>) -> Maybe {
    let mut sum = Ok(false);
    for answer in answers {
        match answer {
            Ok(true) => return answer,
            Ok(false) => {}
            Err(_) => sum = sum.and(answer),
        }
    }
    sum
}

/// So does one sure no.
fn all(answers: impl IntoIterator<Item = Maybe>) -> Maybe {
    let not = |answer: Maybe| answer.map(|it| !it);
    not(any(answers.into_iter().map(not)))
}

fn both(first: Maybe, second: impl FnOnce() -> Maybe) -> Maybe {
    match first {
        Ok(false) => first,
        _ => all([first, second()]),
    }
}

/// What the policies of one end say of a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Admission<'a> {
    /// No policy isolates that end in that direction.
    Open,
    /// A pod may always be called by itself, and by its node.
    Exempt,
    /// By the rule with this index.
    Admitted(&'a NetworkPolicy, usize),
    /// With those that isolate it, of which there is at least one.
    Denied(Vec<&'a NetworkPolicy>),
    /// With a policy that it turns on.
    Unknown(&'a NetworkPolicy, Doubt),
}

/// A call needs both the caller's egress and the callee's ingress.
#[derive(Clone, Debug, PartialEq)]
pub struct Passage<'a> {
    pub egress: Admission<'a>,
    pub ingress: Admission<'a>,
}

impl<'a> Passage<'a> {
    /// In the order in which a packet meets them.
    pub(crate) fn sides(&self) -> [(Direction, &Admission<'a>); 2] {
        [
            (Direction::Outgoing, &self.egress),
            (Direction::Incoming, &self.ingress),
        ]
    }

    /// The first side that denies it, with the policies that isolate that end.
    pub fn denial(&self) -> Option<(Direction, &[&'a NetworkPolicy])> {
        self.sides().into_iter().find_map(|side| match side {
            (direction, Admission::Denied(policies)) => Some((direction, &policies[..])),
            _ => None,
        })
    }

    pub(super) fn is_denied_twice(&self) -> bool {
        let mut sides = self.sides().into_iter();
        sides.all(|(_, it)| matches!(it, Admission::Denied(_)))
    }

    pub fn doubt(&self) -> Option<(&'a NetworkPolicy, Doubt)> {
        self.sides().into_iter().find_map(|side| match side {
            (_, Admission::Unknown(policy, doubt)) => Some((*policy, *doubt)),
            _ => None,
        })
    }

    pub fn is_admitted(&self) -> bool {
        self.denial().is_none() && self.doubt().is_none()
    }
}

/// The policies that isolate a pod in one direction, or may.
type Isolating<'a> = Rc<[(&'a NetworkPolicy, Maybe)]>;
/// Replicas share one copy of their labels, so its address tells them from other pods.
type LabelsId<'a> = (&'a str, Option<*const Labels>, bool, Direction);

/// Some policies, and the Namespaces' labels. Its answers depend on those and on the call alone.
pub struct Evaluator<'a> {
    by_namespace: HashMap<&'a str, Vec<&'a NetworkPolicy>>,
    namespaces: Option<&'a BTreeMap<String, Labels>>,
    known: RefCell<HashMap<LabelsId<'a>, Isolating<'a>>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        policies: impl IntoIterator<Item = &'a NetworkPolicy>,
        namespaces: Option<&'a BTreeMap<String, Labels>>,
    ) -> Evaluator<'a> {
        let mut by_namespace = HashMap::<_, Vec<_>>::new();
        for policy in policies {
            by_namespace
                .entry(policy.namespace())
                .or_default()
                .push(policy);
        }
        Evaluator {
            by_namespace,
            namespaces,
            known: RefCell::default(),
        }
    }

    /// Of a cluster's own. None if they have not been read.
    pub(crate) fn of(policies: &'a Policies) -> Option<Evaluator<'a>> {
        let all = policies.all.as_ref()?.values();
        Some(Evaluator::new(all, policies.namespaces.as_ref()))
    }

    pub fn passage(&self, attempt: &Attempt<'a>) -> Passage<'a> {
        Passage {
            egress: self.admission(attempt, Direction::Outgoing),
            ingress: self.admission(attempt, Direction::Incoming),
        }
    }

    pub(crate) fn isolating(&self, pod: Member<'a>, direction: Direction) -> Isolating<'a> {
        let Some(policies) = self.by_namespace.get(pod.namespace) else {
            return Rc::default();
        };
        let id = (
            pod.namespace,
            pod.labels.map(std::ptr::from_ref),
            pod.may_be_cut,
            direction,
        );
        let find = || {
            let of_direction = policies
                .iter()
                .filter(|it| it.spec.rules(direction).is_some());
            let selecting = of_direction.map(|it| match &it.spec.pods {
                Some(selector) => (*it, selects(selector, pod)),
                None => (*it, Err(Doubt::Unreadable)),
            });
            selecting.filter(|(_, it)| *it != Ok(false)).collect()
        };
        self.known
            .borrow_mut()
            .entry(id)
            .or_insert_with(find)
            .clone()
    }

    /// Policies add up: one rule of any that isolates the pod is enough.
    fn admission(&self, attempt: &Attempt<'a>, direction: Direction) -> Admission<'a> {
        let (own, other) = attempt.ends(direction);
        let Some(pod) = own.pod else {
            return Admission::Open;
        };
        let isolating = self.isolating(pod, direction);
        if isolating.is_empty() {
            return Admission::Open;
        }
        let is_itself = |it: Member| {
            !it.name.is_empty() && (it.namespace, it.name) == (pod.namespace, pod.name)
        };
        let is_own_node = other.is_on_host() && other.node.is_some() && other.node == own.node;
        if other.pod.is_some_and(is_itself) || is_own_node && direction == Direction::Incoming {
            return Admission::Exempt;
        }

        let (mut denying, mut may_admit, mut may_deny) = (Vec::new(), None, None);
        let mut admitting = None;
        for &(policy, is_selected) in isolating.iter() {
            let rules = policy.spec.rules(direction).unwrap_or_default();
            let mut rule = 0;
            let admits = any(rules.iter().enumerate().map(|(index, it)| {
                rule = index;
                self.admits(policy, it, attempt, other)
            }));
            match (is_selected, admits) {
                (Ok(_), Ok(true)) => return Admission::Admitted(policy, rule),
                (Ok(_), Ok(false)) => denying.push(policy),
                (_, Err(doubt)) => may_admit = may_admit.or(Some((policy, doubt))),
                (Err(doubt), Ok(true)) => admitting = admitting.or(Some((policy, doubt, rule))),
                (Err(doubt), Ok(false)) => may_deny = may_deny.or(Some((policy, doubt))),
            }
        }
        let unknown = |(policy, doubt)| Admission::Unknown(policy, doubt);
        match (may_admit, admitting, denying.first()) {
            (Some(doubt), ..) => unknown(doubt),
            (None, Some((policy, doubt, _)), Some(_)) => unknown((policy, doubt)),
            // Whether or not it selects the pod, the call gets through.
            (None, Some((policy, _, rule)), None) => {
                may_deny.map_or(Admission::Admitted(policy, rule), unknown)
            }
            (None, None, None) => may_deny.map_or(Admission::Open, unknown),
            (None, None, Some(first)) if pod.host_network => unknown((first, Doubt::HostNetwork)),
            (None, None, Some(first)) if is_own_node => unknown((first, Doubt::OwnNode)),
            (None, None, Some(_)) => Admission::Denied(denying),
        }
    }

    fn admits(
        &self,
        policy: &NetworkPolicy,
        rule: &PolicyRule,
        attempt: &Attempt,
        other: End,
    ) -> Maybe {
        both(has_port(rule, attempt), || {
            self.has_peer(policy, rule, other)
        })
    }

    pub(super) fn has_peer(&self, policy: &NetworkPolicy, rule: &PolicyRule, other: End) -> Maybe {
        if rule.peers.is_empty() {
            return Ok(true);
        }
        any(rule.peers.iter().map(|it| self.is_peer(policy, it, other)))
    }

    pub(super) fn is_peer(&self, policy: &NetworkPolicy, peer: &PolicyPeer, other: End) -> Maybe {
        match (peer, other.pod) {
            (PolicyPeer::Unreadable, _) => Err(Doubt::Unreadable),
            (PolicyPeer::Block { cidr, except }, _) => is_in_block(*cidr, except, other),
            (PolicyPeer::Pods { .. }, None) => Ok(false),
            (PolicyPeer::Pods { namespaces, pods }, Some(pod)) => {
                let is_in_namespace = match namespaces {
                    Some(selector) => self.selects_namespace(selector, pod.namespace),
                    None => Ok(pod.namespace == policy.namespace()),
                };
                let is_selected = both(is_in_namespace, || {
                    pods.as_ref().map_or(Ok(true), |it| selects(it, pod))
                });
                // A plugin either takes such a pod for a pod, or for its node.
                match is_selected {
                    Ok(true) if pod.host_network => Err(Doubt::HostNetwork),
                    _ => is_selected,
                }
            }
        }
    }

    pub(super) fn selects_namespace(&self, selector: &Selector, name: &str) -> Maybe {
        let labels = self.namespaces.and_then(|it| it.get(name));
        all(selector.0.iter().map(|it| match labels {
            _ if it.key == NAMESPACE_LABEL => Ok(it.accepts(Some(name))),
            Some(labels) => Ok(it.accepts(labels.get(&it.key).map(String::as_str))),
            None => Err(Doubt::NamespaceLabels),
        }))
    }
}

pub(crate) fn selects(selector: &Selector, pod: Member) -> Maybe {
    all(selector.0.iter().map(|it| {
        let labels = pod.labels.ok_or(Doubt::PodLabels)?;
        match labels.get(&it.key) {
            None if pod.may_be_cut && may_have_lost(labels, &it.key) => Err(Doubt::PodLabels),
            value => Ok(it.accepts(value.map(String::as_str))),
        }
    }))
}

pub(super) fn has_port(rule: &PolicyRule, attempt: &Attempt) -> Maybe {
    let is_its = |entry: &PolicyPort| match (&entry.choice, attempt.callee.pod) {
        _ if entry.protocol != attempt.protocol => Ok(false),
        (PortChoice::All, _) => Ok(true),
        (PortChoice::Numbers(range), _) => Ok(range.contains(attempt.port)),
        (PortChoice::Name(_), None) => Ok(false),
        (PortChoice::Name(name), Some(pod)) => pod
            .has_port(name, attempt.protocol, attempt.port)
            .ok_or(Doubt::PortNames),
    };
    if rule.ports.is_empty() {
        return Ok(true);
    }
    any(rule.ports.iter().map(is_its))
}

fn is_in_block(cidr: IpNet, except: &[IpNet], end: End) -> Maybe {
    // Two networks are apart, or one has the other.
    let is_within = |block: &IpNet, address: IpNet| match block.contains(&address) {
        false if address.contains(block) => Err(Doubt::Address),
        is_within => Ok(is_within),
    };
    let covers = |address| {
        let is_excepted = || any(except.iter().map(|it| is_within(it, address)));
        both(is_within(&cidr, address), || is_excepted().map(|it| !it))
    };
    let is_covered = end.address.map_or(Err(Doubt::Address), covers)?;
    if end
        .dialled
        .is_some_and(|it| covers(it.into()) != Ok(is_covered))
    {
        Err(Doubt::Nat)
    } else if is_covered && end.pod.is_some() && !end.is_on_host() {
        // A block is meant for addresses outside the cluster. Calico matches pods by it too, and Cilium does not.
        Err(Doubt::PodInBlock)
    } else {
        Ok(is_covered)
    }
}
