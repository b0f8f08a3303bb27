//! What the totals have cut from a node's map.

use std::collections::BTreeMap;

use crate::{Reason, Severity, Tenant};

/// A kind of entry in a map. Where room runs out, the last kind goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Warnings,
    /// Listeners on the host network, pools and claims.
    HostPorts,
    Refusals,
    FailingCalls,
    Risks,
    Pods,
    PodPorts,
    Silenced,
    History,
    /// The record of calls.
    Peers,
}

impl Part {
    pub const ALL: [Part; 10] = [
        Part::Warnings,
        Part::HostPorts,
        Part::Refusals,
        Part::FailingCalls,
        Part::Risks,
        Part::Pods,
        Part::PodPorts,
        Part::Silenced,
        Part::History,
        Part::Peers,
    ];

    /// Of an open finding that is not silenced.
    pub fn of(reason: Reason) -> Part {
        match reason.severity() {
            Severity::Warning => Part::Warnings,
            Severity::Risk | Severity::Notice => Part::Risks,
        }
    }

    /// For a [`Demand`](crate::Demand).
    pub fn rank(self) -> u8 {
        self as u8
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Part::Warnings => "warnings",
            Part::HostPorts => "hostPorts",
            Part::Refusals => "refusals",
            Part::FailingCalls => "failingCalls",
            Part::Risks => "risks",
            Part::Pods => "pods",
            Part::PodPorts => "podPorts",
            Part::Silenced => "silenced",
            Part::History => "history",
            Part::Peers => "peers",
        }
    }
}

/// Whose entries were cut.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Whose {
    /// The node's own processes'.
    Node,
    Namespace(String),
    /// It is not recorded, so they may be anyone's.
    Anyone,
}

impl Whose {
    /// Whether the entries may belong to the namespace that is asked about. With none, the question is about all.
    pub(crate) fn may_be(&self, namespace: Option<&str>) -> bool {
        match (self, namespace) {
            (_, None) | (Whose::Anyone, _) => true,
            (Whose::Namespace(name), Some(wanted)) => name == wanted,
            (Whose::Node, Some(_)) => false,
        }
    }
}

impl From<Tenant<'_>> for Whose {
    fn from(tenant: Tenant) -> Whose {
        tenant.map_or(Whose::Node, |namespace| Whose::Namespace(namespace.into()))
    }
}

/// How many entries of each part and namespace a map lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LeftOut(pub BTreeMap<Whose, BTreeMap<Part, u32>>);

impl LeftOut {
    pub fn add(&mut self, whose: impl Into<Whose>, part: Part, count: u32) {
        if count > 0 {
            let known = self
                .0
                .entry(whose.into())
                .or_default()
                .entry(part)
                .or_default();
            *known = known.saturating_add(count);
        }
    }

    pub fn add_all(&mut self, other: &LeftOut) {
        for (whose, counts) in &other.0 {
            counts
                .iter()
                .for_each(|(part, count)| self.add(whose.clone(), *part, *count));
        }
    }

    /// How many of these parts' entries may be the namespace's. With no namespace, how many there are in all.
    pub fn count(&self, namespace: Option<&str>, parts: &[Part]) -> u32 {
        let own = self.0.iter().filter(|(whose, _)| whose.may_be(namespace));
        let counts = own.flat_map(|(_, counts)| parts.iter().filter_map(|part| counts.get(part)));
        counts.fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// Those that are known to lack entries of these parts.
    pub fn namespaces(&self, parts: &[Part]) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(whose, counts)| match whose {
            Whose::Namespace(name) if parts.iter().any(|it| counts.contains_key(it)) => {
                Some(name.as_str())
            }
            _ => None,
        })
    }

    /// Names so many namespaces at most, and counts the rest as anyone's.
    pub fn name_at_most(&mut self, most: usize) {
        let named = self.0.keys().filter(|it| matches!(it, Whose::Namespace(_)));
        for whose in Vec::from_iter(named.skip(most).cloned()) {
            for (part, count) in self.0.remove(&whose).unwrap_or_default() {
                self.add(Whose::Anyone, part, count);
            }
        }
    }
}
