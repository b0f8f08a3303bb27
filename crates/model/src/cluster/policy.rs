//! NetworkPolicies, and what they are judged by.

use std::collections::BTreeMap;
use std::sync::Arc;

pub use ipnet::IpNet;

use super::{Labels, Selector};
use crate::{Direction, ObjectKey, ObjectRef, PortRange, Protocol, Time};

/// The API server gives each Namespace this label, with its name.
pub const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";

/// What a cluster has that admits or denies calls. Each part is None if it has not been read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policies {
    pub all: Option<BTreeMap<ObjectKey, NetworkPolicy>>,
    pub namespaces: Option<BTreeMap<String, Labels>>,
    /// The kinds of policy that the API server has beside NetworkPolicy, such as `ciliumnetworkpolicies.cilium.io`.
    pub other_kinds: Option<Vec<String>>,
}

/// One of `networking.k8s.io/v1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkPolicy {
    pub object: ObjectRef,
    pub spec: PolicySpec,
    /// The value of its ignore annotation.
    pub ignore: Option<String>,
    /// When it was last written.
    pub changed: Time,
}

/// Which pods a policy isolates, and what it admits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PolicySpec {
    /// None if it is too large to keep.
    pub pods: Option<Arc<Selector>>,
    /// None unless its `policyTypes` have that direction.
    pub ingress: Option<Vec<PolicyRule>>,
    pub egress: Option<Vec<PolicyRule>>,
}

/// It admits the calls that match one of its peers and one of its ports. An empty list matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PolicyRule {
    pub peers: Vec<PolicyPeer>,
    pub ports: Vec<PolicyPort>,
}

/// An entry of a rule's `from` or `to`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PolicyPeer {
    /// With no selector of namespaces, pods of the policy's own. With none of pods, all.
    Pods {
        namespaces: Option<Arc<Selector>>,
        pods: Option<Arc<Selector>>,
    },
    Block {
        cidr: IpNet,
        except: Vec<IpNet>,
    },
    /// It is malformed, or stands for rules that are too large to keep.
    Unreadable,
}

/// An entry of a rule's `ports`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PolicyPort {
    pub protocol: Protocol,
    pub choice: PortChoice,
}

/// Which of a protocol's ports a rule means.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PortChoice {
    All,
    Numbers(PortRange),
    /// That of a port which the called pod declares.
    Name(String),
}

impl Policies {
    /// Whether applying it would change what is admitted.
    pub fn would_change(&self, planned: &NetworkPolicy) -> bool {
        let live = self
            .all
            .as_ref()
            .and_then(|it| it.get(&planned.object.key()));
        live.is_none_or(|it| it.spec != planned.spec)
    }

    /// Whether the cluster is known to have no kind of policy that was not.
    pub fn are_all_read(&self) -> bool {
        self.all.is_some() && self.other_kinds.as_ref().is_some_and(Vec::is_empty)
    }
}

impl NetworkPolicy {
    pub const API_VERSION: &str = "networking.k8s.io/v1";

    pub fn namespace(&self) -> &str {
        self.object.namespace.as_deref().unwrap_or_default()
    }
}

impl PolicyRule {
    /// It may admit any call, or none.
    pub fn unreadable() -> PolicyRule {
        PolicyRule {
            peers: vec![PolicyPeer::Unreadable],
            ports: Vec::new(),
        }
    }
}

impl PolicySpec {
    /// A watch keeps so many peers, ports, addresses and selectors' values of one policy.
    const MAX_SIZE: usize = 5000;

    pub fn rules(&self, direction: Direction) -> Option<&[PolicyRule]> {
        match direction {
            Direction::Incoming => self.ingress.as_deref(),
            Direction::Outgoing => self.egress.as_deref(),
        }
    }

    /// Whether a rule of that direction has an `ipBlock`.
    pub fn has_blocks(&self, direction: Direction) -> bool {
        let mut peers = self
            .rules(direction)
            .into_iter()
            .flatten()
            .flat_map(|it| &it.peers);
        peers.any(|it| matches!(it, PolicyPeer::Block { .. }))
    }

    /// How many values a call can be compared with.
    pub fn size(&self) -> usize {
        let of_selector = |it: &Option<Arc<Selector>>| it.as_deref().map_or(0, Selector::size);
        let of_peer = |peer: &PolicyPeer| match peer {
            PolicyPeer::Pods { namespaces, pods } => {
                1 + of_selector(namespaces) + of_selector(pods)
            }
            PolicyPeer::Block { except, .. } => 1 + except.len(),
            PolicyPeer::Unreadable => 1,
        };
        let rules = self.ingress.iter().chain(&self.egress).flatten();
        let sizes =
            rules.map(|it| 1 + it.ports.len() + it.peers.iter().map(of_peer).sum::<usize>());
        of_selector(&self.pods) + sizes.sum::<usize>()
    }

    /// Of one that is too large, it is known only that it may admit any call.
    pub(crate) fn trim(&mut self) {
        if self.size() <= PolicySpec::MAX_SIZE {
            return;
        }
        for rules in self.ingress.iter_mut().chain(&mut self.egress) {
            *rules = vec![PolicyRule::unreadable()];
        }
        self.pods.take_if(|it| it.size() > PolicySpec::MAX_SIZE);
    }
}
