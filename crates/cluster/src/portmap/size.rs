//! What a map loses where it is too large to store, and how it says so.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use portwatch_model::{
    Cut, Demand, LeftOut, MappedPod, NodeMap, Owner, OwnerKey, Part, Peers, PodName, PodPorts,
    PodUid, Tenant, Time,
};
use serde::Serialize;

use super::callers::write_caller;
use super::fit::{Keep, bytes, fit};
use super::pods::{Mentioned, drop_repeats};
use super::{pod_ports, stored, write};

/// The most that a PortMap takes, as the API server's JSON.
const MAX_BYTES: usize = 256 * 1024;
/// The object's metadata, with what the server adds to it.
const METADATA_BYTES: usize = 4 * 1024;
/// The counts of what is left out need room themselves.
const MAX_NAMED_NAMESPACES: usize = 128;
/// An entry of `peers`, without its pod's name and its callers.
const SERVED_BYTES: usize = r#"{"pod":"/","port":65535,"callers":[],"others":100},"#.len();

fn fitted(map: &NodeMap) -> Cow<'_, NodeMap> {
    let size = |map: &NodeMap| bytes(&compact(map, Time(0), true));
    fit(map, MAX_BYTES - METADATA_BYTES, size, sift)
}

/// The `status` that is stored for a map.
pub fn stored_status(map: &NodeMap, heartbeat: Time, stopped: bool) -> impl Serialize + use<> {
    compact(&fitted(map), heartbeat, stopped)
}

fn compact(map: &NodeMap, heartbeat: Time, stopped: bool) -> stored::Status {
    let mut status = write::status(map, heartbeat, stopped);
    drop_repeats(&mut status.pods);
    status
}

/// Tells apart the owners of one namespace's entries.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Holder {
    Owner(OwnerKey),
    /// The pods that have equal ports, by their place among such groups.
    Replicas(usize),
    Server(Option<PodName>),
    /// A list that the node's operator has set.
    Setting,
}

/// One pass over a map's entries.
struct Sieve<'a, 'k> {
    keep: &'a mut Keep<'k>,
    left_out: LeftOut,
    /// The pods whose own entries each holder has paid for.
    charged: BTreeSet<(Holder, PodUid)>,
}

impl Sieve<'_, '_> {
    /// `size` adds the pods that the entry names.
    fn keeps(
        &mut self,
        part: Part,
        tenant: Tenant,
        holder: Holder,
        size: impl Fn(&mut Mentioned) -> usize,
    ) -> bool {
        let demand = Demand::one(tenant, &holder).ranked(part.rank());
        let is_kept = (self.keep)(demand, &mut || {
            let mut pods = Mentioned::default();
            let own = size(&mut pods);
            let new = pods.stored_if(|uid| self.charged.insert((holder.clone(), uid.clone())));
            own + bytes(&new)
        });
        self.left_out.add(tenant, part, (!is_kept).into());
        is_kept
    }

    fn keeps_of(
        &mut self,
        part: Part,
        owner: &Owner,
        size: impl Fn(&mut Mentioned) -> usize,
    ) -> bool {
        self.keeps(part, owner.tenant(), Holder::Owner(owner.key()), size)
    }
}

/// Takes out the entries that `keep` declines, and counts them.
fn sift(map: &mut NodeMap, keep: &mut Keep) {
    let mut sieve = Sieve {
        keep,
        left_out: LeftOut::default(),
        charged: BTreeSet::new(),
    };
    // A pod's entry is charged to the first that names it, so what is kept longest comes first.
    sift_findings(map, Part::Warnings, &mut sieve);
    sift_host_ports(map, &mut sieve);
    map.refusals.retain(|it| {
        let owner = it
            .pod
            .as_ref()
            .map_or(Owner::Unknown, |pod| Owner::in_pod(pod, None));
        sieve.keeps_of(Part::Refusals, &owner, |pods| {
            bytes(&write::refusal(it, pods))
        })
    });
    sift_findings(map, Part::Risks, &mut sieve);
    sift_pods(&mut map.pods, &mut sieve);
    if let Some(silenced) = &mut map.silenced {
        for entries in [&mut silenced.ignore, &mut silenced.ignore_processes] {
            entries.retain(|it| sieve.keeps(Part::Silenced, None, Holder::Setting, |_| bytes(it)));
        }
        silenced.findings.retain(|it| {
            sieve.keeps_of(Part::Silenced, &it.open.finding.owner, |pods| {
                bytes(&write::silenced_finding(it, pods))
            })
        });
        silenced.cut += sieve.left_out.count(None, &[Part::Silenced]);
    }
    if let Some(history) = &mut map.history {
        history.retain_latest(|it| {
            sieve.keeps_of(Part::History, &it.finding.owner, |pods| {
                bytes(&write::closed_finding(it, pods))
            })
        });
    }
    if let Some(mut peers) = map.peers.take() {
        sift_peers(&mut peers, &mut sieve);
        // Of a pod that the map lacks, nothing is known anyway.
        peers
            .unread
            .retain(|it| map.pod(&it.namespace, &it.name).is_some());
        map.peers = Some(peers);
    }
    map.findings_cut += sieve.left_out.count(None, &[Part::Warnings, Part::Risks]);
    map.left_out.add_all(&sieve.left_out);
    map.left_out.name_at_most(MAX_NAMED_NAMESPACES);
}

fn sift_findings(map: &mut NodeMap, part: Part, sieve: &mut Sieve) {
    map.findings.retain(|it| {
        let size = |pods: &mut _| bytes(&write::finding(&it.finding, it.since, pods));
        Part::of(it.finding.reason) != part || sieve.keeps_of(part, &it.finding.owner, size)
    });
}

/// An owner that loses some is named in `cuts`, if the map still names it elsewhere.
fn sift_host_ports(map: &mut NodeMap, sieve: &mut Sieve) {
    let (mut cuts, mut named) = (std::mem::take(&mut map.cuts), BTreeSet::new());
    let mut keeps = |owner: &Owner, ports: u32, size: &dyn Fn(&mut Mentioned) -> usize| {
        let is_kept = sieve.keeps_of(Part::HostPorts, owner, size);
        if is_kept {
            named.insert(owner.key());
        } else {
            cuts.push(Cut {
                owner: owner.clone(),
                ports,
            });
        }
        is_kept
    };
    map.claims
        .retain(|it| keeps(&it.owner(), 1, &|pods| bytes(&write::claim(it, pods))));
    map.pools.retain(|it| {
        keeps(&it.owner, it.ports.size(), &|pods| {
            bytes(&write::pool(it, pods))
        })
    });
    map.listeners
        .retain(|it| keeps(&it.owner, 1, &|pods| bytes(&write::listener(it, pods))));
    let reserved = &mut map.ephemeral.reserved;
    reserved.retain(|it| keeps(&Owner::Kernel, it.size(), &|_| bytes(&it.to_string())));

    let mut by_owner = BTreeMap::<OwnerKey, Cut>::new();
    for Cut { owner, ports } in cuts {
        let owner = if named.contains(&owner.key()) {
            owner
        } else {
            Owner::Unknown
        };
        let sum = &mut by_owner
            .entry(owner.key())
            .or_insert(Cut { owner, ports: 0 })
            .ports;
        *sum = sum.saturating_add(ports);
    }
    map.cuts = by_owner.into_values().collect();
}

/// Replicas are stored with one list of ports, so they lose the same ones.
fn sift_pods(pods: &mut Vec<MappedPod>, sieve: &mut Sieve) {
    let mut groups = BTreeMap::<Arc<PodPorts>, Vec<MappedPod>>::new();
    for pod in pods.drain(..) {
        groups.entry(pod.ports.clone()).or_default().push(pod);
    }
    for (index, (mut ports, mut members)) in groups.into_iter().enumerate() {
        let (tenant, holder) = (Some(ports.namespace.as_str()), Holder::Replicas(index));
        members.retain(|it| {
            sieve.keeps(Part::Pods, tenant, holder.clone(), |_| {
                bytes(&pod_ports::without_ports(it))
            })
        });
        let mut in_turn = Vec::from_iter(&ports.ports);
        in_turn.sort_by_key(|it| it.precedence());
        let mut processes = BTreeSet::new();
        in_turn.retain(|it| {
            let heading = processes.insert((&it.container, &it.process));
            let size = |_: &mut _| {
                let of_heading = heading.then(|| bytes(&pod_ports::heading(it)));
                bytes(&pod_ports::write_port(it)) + of_heading.unwrap_or(0)
            };
            sieve.keeps(Part::PodPorts, tenant, holder.clone(), size)
        });
        let kept = in_turn.len();
        if kept < ports.ports.len() {
            ports = ports.with_first(kept).into();
        }
        pods.extend(members.into_iter().map(|it| MappedPod {
            ports: ports.clone(),
            ..it
        }));
    }
    pods.sort_by(|a, b| a.key().cmp(&b.key()));
}

/// A caller that is cut counts among its port's `others`. A port that is cut leaves its pod unread.
fn sift_peers(peers: &mut Peers, sieve: &mut Sieve) {
    peers.served.retain_mut(|served| {
        let tenant = served.pod.as_ref().map(|it| it.namespace.as_str());
        let holder = Holder::Server(served.pod.clone());
        let name_bytes = served
            .pod
            .as_ref()
            .map_or(0, |it| it.namespace.len() + it.name.len());
        let is_kept = sieve.keeps(Part::Peers, tenant, holder.clone(), |_| {
            SERVED_BYTES + name_bytes
        });
        served.callers.retain(|(caller, count)| {
            let size = |_: &mut _| bytes(&(write_caller(caller), count));
            let is_kept = sieve.keeps(Part::Peers, tenant, holder.clone(), size);
            served.others += if is_kept { 0 } else { *count };
            is_kept
        });
        match &served.pod {
            _ if is_kept => {}
            Some(pod) => peers.unread.push(pod.clone()),
            None => peers.is_host_unread = true,
        }
        is_kept
    });
    peers.unread.sort();
    peers.unread.dedup();
}

#[cfg(test)]
mod tests;
