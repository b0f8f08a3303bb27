//! The pods that the records of calls tell of.

use std::collections::BTreeMap;

use portwatch_model::cluster::{ClusterView, IpNet};
use portwatch_model::{CallLog, CallParty};

use super::attempt::{End, Member};
use super::seen::Side;
use crate::facts::addresses::{Holder, NodeCalls};

/// A pod that has left is compared with so many of its workload's.
const COMPARED_PODS: usize = 64;

/// Of each workload its running pods, by name, or else those that have left.
#[derive(Default)]
pub(crate) struct Pods<'a>(pub(crate) BTreeMap<&'a CallParty, Vec<Side<'a>>>);

impl<'a> Pods<'a> {
    pub(super) fn of(view: &'a ClusterView) -> Pods<'a> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for record in NodeCalls::all(view) {
            let pods = record
                .calls
                .logs
                .iter()
                .filter_map(|it| pod_of(view, record.node, it));
            for (party, pod) in pods.filter_map(|it| Some((it.party?, it))) {
                all.entry(party).or_default().push(pod);
            }
        }
        let is_running = |it: &Side| !it.name().is_empty();
        for pods in all.values_mut().filter(|it| it.iter().any(is_running)) {
            pods.retain(is_running);
            pods.sort_by_key(|it| it.name());
        }
        Pods(all)
    }

    pub(crate) fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = Side<'a>> {
        let first = CallParty {
            namespace: namespace.into(),
            kind: None,
            name: String::new(),
        };
        let from = self.0.range::<CallParty, _>(first..);
        let own = from.take_while(move |(party, _)| party.namespace == namespace);
        own.flat_map(|(_, pods)| pods.iter().copied())
    }

    /// The pod itself. For one that has left, the pod of its workload that is most like it, which will make its next calls.
    pub(super) fn of_holder(&self, holder: Holder<'a>) -> Side<'a> {
        let pods = self.0.get(holder.party).map_or(&[][..], Vec::as_slice);
        let name = holder.pod.unwrap_or_default();
        let likeness = |it: &&Side| {
            let is_shared = |(key, value): &(&String, &String)| {
                holder.labels.and_then(|it| it.get(*key)) == Some(value)
            };
            it.labels().into_iter().flatten().filter(is_shared).count()
        };
        let known = match holder.pod {
            Some(_) => pods
                .binary_search_by_key(&name, |it| it.name())
                .ok()
                .map(|it| &pods[it]),
            None => pods.iter().take(COMPARED_PODS).max_by_key(likeness),
        };
        let mut side = known.copied().unwrap_or(Side {
            party: Some(holder.party),
            end: End {
                pod: Some(Member::named(&holder.party.namespace, name, holder.labels)),
                ..End::default()
            },
        });
        side.end.pod.iter_mut().for_each(|it| it.name = name);
        side
    }
}

/// None for a node's own log.
pub(super) fn pod_of<'a>(
    view: &'a ClusterView,
    node: &'a str,
    log: &'a CallLog,
) -> Option<Side<'a>> {
    let (party, name) = (log.owner.party()?, log.owner.pod().unwrap_or_default());
    let mapped = view
        .last_map(node)
        .and_then(|it| it.pod(&party.namespace, name));
    let bare = Member::named(&party.namespace, name, None);
    let member = Member {
        labels: log.labels.as_deref(),
        host_network: log.host_network,
        ..mapped.map_or(bare, |it| Member::mapped(name, &it.ports))
    };
    let of_node = view
        .nodes
        .get(node)
        .and_then(|it| it.addresses.first().copied());
    let address = if log.host_network {
        of_node
    } else {
        log.leases.first().map(|it| it.ip)
    };
    let end = End {
        pod: Some(member),
        node: Some(node),
        address: address.map(IpNet::from),
        dialled: None,
    };
    Some(Side {
        end,
        party: Some(party),
    })
}
