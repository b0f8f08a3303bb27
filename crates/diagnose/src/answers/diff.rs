//! What has opened, closed or changed its owner between two views.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Port, Protocol};

use super::who::{Party, PortFilter, Use, uses};

/// One change, on all the nodes that have it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// The port as it is now, or as it was if it has closed. Its nodes are those of the change.
    pub used: Use,
    /// Empty if it has opened.
    pub before: Vec<Party>,
    /// Empty if it has closed.
    pub after: Vec<Party>,
}

impl Difference {
    pub fn as_str(&self) -> &'static str {
        match (self.before.is_empty(), self.after.is_empty()) {
            (true, _) => "opened",
            (_, true) => "closed",
            _ => "owner",
        }
    }
}

/// A port, whoever has it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Slot<'a> {
    number: Number<'a>,
    protocol: Protocol,
    way: &'static str,
    /// None for the nodes' own addresses, which differ.
    address: Option<IpAddr>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Number<'a> {
    Fixed(Port),
    /// A restart gives it another, so it is known by its owner.
    Drawn(&'a Party),
}

/// For each slot and node, who has it. A Service's node is empty.
type Holdings<'a> = BTreeMap<Slot<'a>, BTreeMap<&'a str, BTreeMap<&'a Party, &'a Use>>>;

fn holdings(uses: &[Use]) -> Holdings<'_> {
    let mut all = Holdings::new();
    for used in uses {
        let is_of_service = used.nodes.is_empty();
        let is_told_apart = |ip: &IpAddr| is_of_service || ip.is_unspecified() || ip.is_loopback();
        let addresses = used
            .addresses
            .iter()
            .map(|ip| Some(*ip).filter(is_told_apart));
        for address in
            BTreeSet::from_iter(addresses.chain(used.addresses.is_empty().then_some(None)))
        {
            let slot = Slot {
                number: if used.is_drawn {
                    Number::Drawn(&used.party)
                } else {
                    Number::Fixed(used.port)
                },
                protocol: used.protocol,
                way: used.way.as_str(),
                address,
            };
            let on_nodes = all.entry(slot).or_default();
            for node in used
                .nodes
                .iter()
                .map(String::as_str)
                .chain(is_of_service.then_some(""))
            {
                on_nodes.entry(node).or_default().insert(&used.party, used);
            }
        }
    }
    all
}

/// Nothing is said of the nodes in `unseen`, nor of Services unless both views have them. A node that has come or gone
/// counts only with the ports that their owners have on no other.
pub fn differences(
    then: &ClusterView,
    now: &ClusterView,
    unseen: &BTreeSet<String>,
) -> Vec<Difference> {
    let [old_uses, new_uses] = [then, now].map(|view| uses(view, PortFilter::default()));
    let (old, new) = (holdings(&old_uses), holdings(&new_uses));
    let lacks_services = then.coverage.lacks_services() || now.coverage.lacks_services();
    let (mut all, none) = (Vec::new(), BTreeMap::new());
    for slot in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let [old, new] = [&old, &new].map(|it| it.get(slot).unwrap_or(&none));
        let [old_parties, new_parties] =
            [old, new].map(|it| BTreeSet::from_iter(it.values().flat_map(BTreeMap::keys)));
        let mut changes = BTreeMap::<[Vec<&Party>; 2], Use>::new();
        for &node in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            let [mut before, mut after] =
                [old, new].map(|it| it.get(node).cloned().unwrap_or_default());
            if !node.is_empty() && !then.nodes.contains_key(node) {
                after.retain(|party, _| !old_parties.contains(party));
            } else if !node.is_empty() && !now.nodes.contains_key(node) {
                before.retain(|party, _| !new_parties.contains(party));
            }
            let is_unknown = unseen.contains(node) || node.is_empty() && lacks_services;
            let used = after.values().chain(before.values()).next();
            let Some(&used) = used.filter(|_| !is_unknown && !before.keys().eq(after.keys()))
            else {
                continue;
            };
            let parties = [before, after].map(|it| it.into_keys().collect());
            let change = changes.entry(parties).or_insert_with(|| Use {
                addresses: slot
                    .address
                    .map_or_else(|| used.addresses.clone(), |ip| [ip].into()),
                nodes: BTreeSet::new(),
                ..used.clone()
            });
            change
                .nodes
                .extend(Some(node.to_owned()).filter(|it| !it.is_empty()));
        }
        all.extend(changes.into_iter().map(|(parties, used)| {
            let [before, after] = parties.map(|it| it.into_iter().cloned().collect());
            Difference {
                used,
                before,
                after,
            }
        }));
    }
    all.sort_by_key(|it| (it.used.port, it.used.protocol));
    all
}
