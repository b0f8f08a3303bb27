//! Who is connected to the node's servers: when to read that, and which changes are worth a write.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{
    AcceptedByListener, AskAccepted, Caller, Clocks, Moment, NetnsId, Peers, Pod, PodName, PodUid,
    Port, Protocol, Query, Served,
};

use super::budget::{Account, Budget};
use super::walks::count_interval;
use crate::views::node::{Count, Namespace, NodeView};

/// A namespace is read again this soon if its number of sockets has moved, and else after the longer time.
const IF_MOVED: Duration = Duration::from_secs(20);
const IF_STILL: Duration = Duration::from_secs(300);
/// How much of their share the readings may spend ahead.
const SAVINGS: Duration = Duration::from_secs(1);
const READINGS_PER_TICK: u32 = 8;
/// First readings have this much besides, once, and go that much faster while it lasts.
const HEAD_START: Duration = Duration::from_secs(6);
const HEAD_START_PACE: u32 = 4;
/// A caller who returns within this time is no news.
const FAMILIAR: Duration = Duration::from_secs(3600);
const MAX_CALLERS_PER_PORT: usize = 32;
const MAX_PORTS_PER_POD: usize = 16;
const MAX_HOST_PORTS: usize = 128;

/// The callers of each namespace.
#[derive(Default)]
pub(super) struct PeerBook {
    namespaces: BTreeMap<NetnsId, NamespacePeers>,

    head_start_used: Duration,
    last_cost: Duration,
    revision: u64,
}

struct NamespacePeers {
    /// Whose namespace it was. The kernel reuses their numbers.
    pod: Option<PodUid>,
    asked: Count,
    /// None until one has succeeded.
    read: Option<Clocks>,
    is_cut: bool,
    ports: BTreeMap<(Option<PodUid>, Port), Callers>,
}

/// The callers of one port, now and lately.
#[derive(Default)]
struct Callers {
    now: Vec<(Caller, u32)>,
    others: u32,
    familiar: BTreeMap<Caller, KnownCaller>,
    /// Until then it counts as a port that strangers call all the time, and has no news.
    public_until: Moment,
}

struct KnownCaller {
    seen: Moment,
    has_left_before: bool,
}

impl Callers {
    /// True if a caller has come or gone for the first time.
    fn replace(&mut self, counts: BTreeMap<Caller, u32>, others: u32, now: Moment) -> bool {
        let (was_public, mut is_news) = (now < self.public_until, false);
        for (caller, known) in &mut self.familiar {
            if counts.contains_key(caller) {
                known.seen = now;
            } else {
                is_news |= !std::mem::replace(&mut known.has_left_before, true);
            }
        }
        self.familiar.retain(|_, it| now.since(it.seen) < FAMILIAR);
        for caller in counts.keys() {
            if self.familiar.contains_key(caller) {
                continue;
            }
            is_news = true;
            if was_public || self.familiar.len() == MAX_CALLERS_PER_PORT {
                self.public_until = now + FAMILIAR;
            }
            if self.familiar.len() < MAX_CALLERS_PER_PORT {
                let new = KnownCaller {
                    seen: now,
                    has_left_before: false,
                };
                self.familiar.insert(*caller, new);
            }
        }
        let mut busiest = Vec::from_iter(counts);
        busiest.sort_by_key(|&(_, count)| Reverse(count));
        let rest = busiest.split_off(MAX_CALLERS_PER_PORT.min(busiest.len()));
        (self.now, self.others) = (
            busiest,
            others + rest.iter().map(|(_, count)| count).sum::<u32>(),
        );
        self.now.shrink_to_fit();
        is_news && !was_public
    }
}

fn has_servers(namespace: &Namespace) -> bool {
    let mut listeners = namespace.listeners.iter();
    listeners.any(|it| it.socket.binding.protocol == Protocol::Tcp)
}

impl PeerBook {
    /// One tick's readings, those that have waited longest first.
    pub(super) fn queries(&mut self, node: &NodeView, budget: &Budget) -> Vec<Query> {
        let now = node.now.moment;
        self.namespaces.retain(|id, reading| {
            let namespace = node.namespaces.get(id);
            namespace.is_some_and(|it| it.pod() == reading.pod.as_ref() && has_servers(it))
        });
        let spent = budget.debt(&Account::Peers);
        if spent >= SAVINGS {
            return Vec::new();
        }
        let due = node.namespaces.iter().filter(|(_, it)| has_servers(it));
        let due = due.filter_map(|(&id, namespace)| {
            let Some(last) = self.namespaces.get(&id) else {
                return Some((None, id));
            };
            let has_moved = last.asked.sockets_in_use != namespace.sockets_in_use;
            let interval = if has_moved { IF_MOVED } else { IF_STILL };
            let interval = interval.max(count_interval(last.asked, namespace, budget));
            (now.since(last.asked.at) >= interval).then_some((Some(last.asked.at), id))
        });
        let mut due = Vec::from_iter(due);
        due.sort_unstable();
        let head_start = HEAD_START.saturating_sub(self.head_start_used);
        let is_starting = !head_start.is_zero() && matches!(due.first(), Some((None, _)));
        let pace = if is_starting && !self.last_cost.is_zero() {
            HEAD_START_PACE
        } else {
            1
        };
        let first = (0..READINGS_PER_TICK * pace).zip(due);
        let affordable = first.take_while(|(ahead, (asked, _))| {
            // Half of the savings is for new pods.
            let savings = if asked.is_none() {
                SAVINGS + head_start
            } else {
                SAVINGS / 2
            };
            spent + self.last_cost * *ahead < savings
        });
        affordable
            .map(|(_, (_, netns))| AskAccepted { netns }.into())
            .collect()
    }

    pub(super) fn hear(
        &mut self,
        id: NetnsId,
        reply: Option<AcceptedByListener>,
        cost: Duration,
        node: &NodeView,
        budget: &mut Budget,
    ) {
        self.last_cost = cost;
        let free = match self.namespaces.get(&id) {
            None => cost.min(HEAD_START - self.head_start_used),
            Some(_) => Duration::ZERO,
        };
        self.head_start_used += free;
        budget.charge(Account::Peers, cost - free);
        let Some(namespace) = node.namespaces.get(&id) else {
            return;
        };
        let asked = Count {
            at: node.now.moment,
            cost,
            sockets_in_use: namespace.sockets_in_use,
        };
        let reading = self.namespaces.entry(id).or_insert_with(|| NamespacePeers {
            pod: namespace.pod().cloned(),
            asked,
            read: None,
            is_cut: false,
            ports: BTreeMap::new(),
        });
        reading.asked = asked;
        if let Some(accepted) = reply {
            // With no savings left the readings trickle in for hours, and must not each be a write.
            let has_savings = budget.debt(&Account::Peers) < SAVINGS;
            self.revision += u64::from(reading.replace(accepted, namespace, node) && has_savings);
        }
    }

    pub(super) fn peers(&self, node: &NodeView) -> Peers {
        let name = |pod: &Pod| PodName {
            namespace: pod.id.namespace.clone(),
            name: pod.id.name.clone(),
        };
        let ports = self.namespaces.values().flat_map(|it| &it.ports);
        let ports = ports.filter(|(_, it)| !it.now.is_empty() || it.others > 0);
        let served = ports.filter_map(|((pod, port), it)| {
            let pod = match pod {
                Some(uid) => Some(name(node.pods.get(uid)?)),
                None => None,
            };

            Some(Served {
                pod,
                port: *port,
                callers: it.now.clone(),
                others: it.others,
            })
        });
        let is_unread = |id: Option<NetnsId>| {
            let is_read = |it: &NamespacePeers| it.read.is_some() && !it.is_cut;
            id.is_some_and(|id| {
                node.namespaces.get(&id).is_some_and(has_servers)
                    && !self.namespaces.get(&id).is_some_and(is_read)
            })
        };
        let unread = node.pods.all().filter(|pod| is_unread(node.netns_of(pod)));
        let times = self.namespaces.values().filter_map(|it| it.read);
        Peers {
            read: times.min_by_key(|it| it.moment).unwrap_or(node.now).time,
            served: served.collect(),
            unread: unread.map(name).collect(),
            is_host_unread: is_unread(node.host_id),
            revision: self.revision,
        }
    }
}

impl NamespacePeers {
    /// True if that is news.
    fn replace(
        &mut self,
        accepted: AcceptedByListener,
        namespace: &Namespace,
        node: &NodeView,
    ) -> bool {
        let own_ips = self.pod.as_ref().and_then(|uid| node.pods.get(uid));
        let own_ips = own_ips.map_or(&[][..], |pod| &pod.ips);
        let mut counted = BTreeMap::<_, (BTreeMap<Caller, u32>, u32)>::new();
        for (binding, accepted) in accepted {
            let holder = || {
                let mut listeners = namespace.on_port(binding.port);
                listeners.find(|it| it.socket.binding == binding)?.pod()
            };
            let server = (self.pod.as_ref().or_else(holder).cloned(), binding.port);
            let (counts, others) = counted.entry(server).or_default();
            *others += accepted.others;
            for (ip, count) in accepted.by_peer {
                let caller = match &self.pod {
                    // Every process on the host network shares its loopback.
                    None if ip.is_loopback() => Caller::Node,
                    Some(_) if own_ips.contains(&ip) => Caller::Within,
                    _ => Caller::of(ip, binding.address.ip(), &node.addresses),
                };
                *counts.entry(caller).or_default() += count;
            }
        }
        let (now, mut is_news) = (node.now.moment, self.read.is_none());
        for (server, callers) in &mut self.ports {
            if !counted.contains_key(server) {
                is_news |= callers.replace(BTreeMap::new(), 0, now);
            }
        }
        self.ports
            .retain(|_, it| !it.familiar.is_empty() || now < it.public_until);
        let room = if self.pod.is_some() {
            MAX_PORTS_PER_POD
        } else {
            MAX_HOST_PORTS
        };
        self.is_cut = false;
        for (server, (counts, others)) in counted {
            if self.ports.len() < room || self.ports.contains_key(&server) {
                is_news |= self
                    .ports
                    .entry(server)
                    .or_default()
                    .replace(counts, others, now);
            } else {
                self.is_cut = true;
            }
        }
        self.read = Some(node.now);
        is_news
    }
}
