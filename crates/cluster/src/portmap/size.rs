//! What a map loses where it is too large to store, and how it says so.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;

use portwatch_model::cluster::Labels;
use portwatch_model::{
    CallList, CallLog, Calls, Cut, Demand, Direction, LeftOut, MappedPod, NodeMap, Owner, OwnerKey,
    Part, PodPorts, PodUid, Tenant, Time,
};
use serde::Serialize;

use super::fit::{Keep, bytes, fit};
use super::pods::{Mentioned, drop_repeats};
use super::{calls, failing, pod_ports, stored, write};

/// The most that a PortMap takes, as the API server's JSON.
const MAX_BYTES: usize = 256 * 1024;
/// The object's metadata, with what the server adds to it.
const METADATA_BYTES: usize = 4 * 1024;
/// The counts of what is left out need room themselves.
const MAX_NAMED_NAMESPACES: usize = 128;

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

    /// Labels serve the calls, and go with those. That they are missing says enough, so they are not counted.
    fn keeps_labels(&mut self, tenant: Tenant, owner: impl Hash, labels: &Labels) -> bool {
        let demand = Demand::one(tenant, (owner, "labels")).ranked(Part::Peers.rank());
        (self.keep)(demand, &mut || bytes(labels))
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
    if let Some(failing) = &mut map.failing {
        failing.retain(|it| {
            let holder = it
                .pod
                .as_ref()
                .map_or(OwnerKey::Unknown, |pod| OwnerKey::Pod(pod.uid.clone()));
            sieve.keeps(
                Part::FailingCalls,
                it.namespace(),
                Holder::Owner(holder),
                |pods| bytes(&failing::write_call(it, pods)),
            )
        });
    }
    sift_findings(map, Part::Risks, &mut sieve);
    map.losses.retain(|it| {
        sieve.keeps_of(Part::Risks, &Owner::in_pod(&it.pod, None), |pods| {
            bytes(&failing::write_loss(it, pods))
        })
    });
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
    if let Some(calls) = &mut map.calls {
        sift_calls(Arc::make_mut(calls), &mut sieve);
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
        let labels = ports.labels.clone();
        let labels = labels.filter(|it| sieve.keeps_labels(tenant, &holder, it));
        if kept < ports.ports.len() || labels != ports.labels {
            ports = Arc::new(PodPorts {
                labels,
                ..ports.with_first(kept)
            });
        }
        pods.extend(members.into_iter().map(|it| MappedPod {
            ports: ports.clone(),
            ..it
        }));
    }
    pods.sort_by(|a, b| a.key().cmp(&b.key()));
}

/// A list that loses calls says when the latest of them was made. For a log that is lost whole, its namespace does.
fn sift_calls(calls: &mut Calls, sieve: &mut Sieve) {
    let Calls {
        logs, cuts, read, ..
    } = calls;
    logs.retain_mut(|log| {
        let (is_kept, last) = sift_log(log, *read, sieve);
        if let Some(last) = last.filter(|_| !is_kept) {
            cuts.add(log.owner.namespace().into(), last);
        }
        is_kept
    });
}

/// Whether the log stays, and when its latest call was.
fn sift_log(log: &mut CallLog, read: Time, sieve: &mut Sieve) -> (bool, Option<Time>) {
    let (owner, heading) = (log.owner.clone(), calls::heading(log));
    let tenant = owner.namespace();
    log.labels
        .take_if(|it| !sieve.keeps_labels(tenant, &owner, it));
    let mut keeps = |list: Option<Direction>, place: usize, size: &mut dyn FnMut() -> usize| {
        let of_list = Demand::one(tenant, (&owner, list)).ranked(Part::Peers.rank());
        let is_kept = (sieve.keep)(CallList::demand(of_list, place), size);
        sieve.left_out.add(tenant, Part::Peers, (!is_kept).into());
        is_kept
    };
    let is_kept = keeps(None, 0, &mut || bytes(&heading));
    log.leases
        .sort_by_key(|it| Reverse(it.until.unwrap_or(read)));
    log.leases
        .retain(|it| keeps(None, 0, &mut || bytes(&calls::write_lease(it, read))));
    log.leases.sort();
    let mut latest = None;
    for direction in Direction::BOTH {
        let list = log.list_mut(direction);
        let mut in_turn = std::mem::take(&mut list.calls);
        in_turn.sort_by_key(|it| {
            Reverse((
                it.open > 0,
                it.failure.is_none() || it.keeps_failing(),
                it.last,
            ))
        });
        for (place, call) in in_turn.into_iter().enumerate() {
            latest = latest.max(Some(call.used(read)));
            // An open connection that came in is in `peers` too.
            let copies = 1 + usize::from(direction == Direction::Incoming && call.open > 0);
            if keeps(Some(direction), place, &mut || {
                copies * bytes(&calls::write_call(&call, read))
            }) {
                list.calls.push(call);
            } else {
                list.note_cut(call.used(read));
            }
        }
        list.calls.sort_by_key(|it| it.key);
        latest = latest.max(list.cut_until);
    }
    (is_kept, latest)
}

#[cfg(test)]
mod tests;
