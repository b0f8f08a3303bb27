//! The node's port map. Its totals here bound the agent's memory, and the writer fits it to the bytes that are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portwatch_model::{
    AgentState, Claim, Cut, DroppingListener, FailingCall, LeftOut, Limit, LimitKind, Listener,
    MappedPod, Network, NodeMap, Owner, OwnerKey, Part, Pod, Pool, Protocol, portions, share_out,
};

use super::pods::Claimant;
use super::{Listening, Namespace, NodeView, Visibility, is_sandboxed};
use crate::facts::declared;

use crate::wording::phrases::some_of;

/// No stored map has room for as many.
const MAX_LISTENERS: usize = 4096;
/// Of all pods. A pod that does not get room for its own is partial.
const MAX_POD_PORTS: usize = 8192;
/// Of one pod's failing calls in one direction, and of all. The controller keeps those of every node.
const MAX_FAILING_PER_OWNER: usize = 32;
const MAX_FAILING: usize = 512;
const MAX_QUEUES: usize = 200;
/// A new pod that listens nowhere is left out for this long. Most soon do, and the next write may be a minute away.
const STARTING: Duration = Duration::from_secs(10);

/// Some namespaces' listeners, and how many of each owner's are left out.
#[derive(Default)]
pub(crate) struct Mapped {
    pub(crate) listeners: Vec<Listener>,
    cuts: BTreeMap<OwnerKey, Cut>,
}

impl Mapped {
    fn cut(&mut self, owner: Owner, ports: u32) {
        self.cuts
            .entry(owner.key())
            .or_insert(Cut { owner, ports: 0 })
            .ports += ports;
    }
}

/// Without what only the Tracker knows: findings and history.
pub(crate) fn of_node(node: &NodeView, mut agent: AgentState) -> NodeMap {
    let (mut mapped, mut left_out) = (listeners(node, node.host()), LeftOut::default());
    let claims = claims(node, &mut mapped);
    for cut in mapped.cuts.values() {
        left_out.add(cut.owner.tenant(), Part::HostPorts, cut.ports);
    }
    agent.limits.extend(sandboxed(node));
    agent.limits.extend(node.lists_another_machine().then(|| Limit {
        kind: LimitKind::ApiServer,
        detail: format!("No pod of the Node {} runs on this machine, so no orphans are judged. Check --node-name.", node.name),
    }));
    agent.misses_listeners |= node
        .host()
        .is_none_or(|host| host.visibility != Visibility::Whole);
    NodeMap {
        ephemeral: node.ephemeral_of(node.host_id),
        node_ports: node.node_ports,
        listeners: mapped.listeners,
        pools: pools(node),
        claims,
        pods: pods(node, &mut left_out),
        refusals: node.refusals(),
        failing: failing(node, &mut left_out),
        losses: node.losses.all().into(),
        calls: node.calls(),
        cuts: mapped.cuts.into_values().collect(),
        left_out,
        ..NodeMap::empty(node.name.clone(), agent)
    }
}

pub(crate) fn listeners<'a>(
    node: &NodeView,
    namespaces: impl IntoIterator<Item = &'a Namespace>,
) -> Mapped {
    let (mut mapped, mut all) = (Mapped::default(), Vec::new());
    for namespace in namespaces {
        all.extend(
            namespace
                .listeners
                .iter()
                .filter(|it| node.is_serving(it))
                .map(|it| listener(node, namespace, it)),
        );
        namespace
            .cuts
            .values()
            .for_each(|cut| mapped.cut(node.holder(&cut.holders).without_pid(), cut.bindings));
    }
    all.sort();
    all.dedup_by(|a, b| (a.binding, &a.owner) == (b.binding, &b.owner));
    for listener in share_out(&mut all, MAX_LISTENERS, |it| it.owner.demand()) {
        mapped.cut(listener.owner, 1);
    }
    Mapped {
        listeners: all,
        ..mapped
    }
}

/// None where no call can be seen to fail, or the map is to have none.
fn failing(node: &NodeView, left_out: &mut LeftOut) -> Option<Vec<FailingCall>> {
    if node.watch.is_sample || !node.record.keeps_rows {
        return None;
    }
    let mut all = node
        .record
        .failing(|uid| node.pods.get(uid), &node.addresses, node.now);
    // A public node's firewall drops strangers at all the usual ports.
    all.retain(|it| {
        let is_served = || {
            node.host()
                .is_some_and(|host| host.on_port(it.flow.port).next().is_some())
        };
        !it.is_from_network
            || it.pod.is_some()
            || node.node_ports.contains(it.flow.port)
            || is_served()
            || !node.addresses.contains(&it.flow.called)
    });
    let mut places = BTreeMap::<u64, usize>::new();
    let surplus = Vec::from_iter(all.extract_if(.., |it| {
        let place = places.entry(it.demand().owner).or_default();
        *place += 1;
        *place > MAX_FAILING_PER_OWNER
    }));
    let beyond_total = share_out(&mut all, MAX_FAILING, FailingCall::demand);
    let cut = surplus
        .iter()
        .chain(&beyond_total)
        .map(FailingCall::namespace);
    // An exact count would change all the time beside a scraper, and cause writes.
    for namespace in BTreeSet::from_iter(cut.chain(node.record.with_full_logs(node.now.moment))) {
        left_out.add(namespace, Part::FailingCalls, 1);
    }
    Some(all)
}

fn listener(node: &NodeView, namespace: &Namespace, listener: &Listening) -> Listener {
    Listener {
        binding: listener.socket.binding,
        owner: node.owner(listener).without_pid(),
        fixed: namespace.is_fixed(listener, &node.pods),
        reuse_port: listener.has_reuse_port(),
    }
}

pub(crate) fn queues(node: &NodeView) -> Vec<DroppingListener> {
    let mut all = Vec::new();
    for namespace in node.namespaces.values() {
        all.extend(
            namespace
                .overflows
                .queues()
                .filter_map(|(binding, &queue)| {
                    let listening = namespace
                        .on_port(binding.port)
                        .find(|it| it.socket.binding == *binding)?;
                    Some(DroppingListener {
                        listener: listener(node, namespace, listening),
                        is_on_host: namespace.network == Network::Host,
                        queue,
                    })
                }),
        );
    }
    all.sort_by_key(|it| std::cmp::Reverse(it.queue.waiting));
    share_out(&mut all, MAX_QUEUES, |it| it.listener.owner.demand());
    all
}

fn pods(node: &NodeView, left_out: &mut LeftOut) -> Vec<MappedPod> {
    let started = |pod: &Pod| {
        pod.containers
            .iter()
            .filter_map(|it| it.running_since)
            .min()
    };
    let running = node
        .pods
        .all()
        .filter(|pod| !pod.terminating && !is_sandboxed(pod));
    let running: Vec<_> = running
        .filter_map(|pod| Some((pod, started(pod)?)))
        .collect();
    let amounts = running
        .iter()
        .map(|(pod, _)| (Some(pod.id.namespace.as_str()), most_ports_of(node, pod)));
    let rooms = portions(&Vec::from_iter(amounts), MAX_POD_PORTS);
    let mapped = running
        .into_iter()
        .zip(rooms)
        .filter_map(|((pod, started), room)| {
            let namespace = node.namespace_of(pod).filter(|it| it.polled.is_some())?;
            let mut ports = node.ports_of(pod)?;
            if node.now.time.since(started) < STARTING
                && ports.ports.iter().all(|it| it.binding().is_none())
            {
                return None;
            }
            let cut = ports.ports.len().saturating_sub(room) as u32;
            let unkept = namespace.pod().map_or(0, |_| namespace.unkept());
            left_out.add(
                Some(pod.id.namespace.as_str()),
                Part::PodPorts,
                cut + unkept,
            );
            if cut > 0 {
                ports = ports.with_first(room);
            }
            Some(MappedPod {
                name: pod.id.name.as_str().into(),
                ip: pod.ips.first().copied(),
                second_ip: pod.ips.get(1).copied(),
                ports: ports.into(),
            })
        });
    let mut pods: Vec<_> = mapped.collect();
    pods.sort_by(|a, b| a.key().cmp(&b.key()));
    pods
}

/// No fewer than the ports that it has in a map.
fn most_ports_of(node: &NodeView, pod: &Pod) -> usize {
    let listeners = node
        .namespace_of(pod)
        .into_iter()
        .flat_map(|it| &it.listeners);
    let own = listeners.filter(|it| !pod.host_network || it.is_held_by(&pod.id.uid));
    own.count()
        + pod
            .containers
            .iter()
            .map(|it| it.ports.len())
            .sum::<usize>()
}

fn pools(node: &NodeView) -> Vec<Pool> {
    let pools = node.host().into_iter().flat_map(|host| host.pools.iter());
    let mut pools: Vec<_> = pools
        .map(|pool| Pool {
            ports: pool.range(),
            owner: node.holder(&pool.holders).without_pid(),
        })
        .collect();
    pools.sort();
    pools
}

/// Those that do not fit are counted in `mapped`.
fn claims(node: &NodeView, mapped: &mut Mapped) -> Vec<Claim> {
    let mut claims = Vec::new();
    for Claimant { pod, kept, cut } in node.pods.claimants() {
        claims.extend(
            declared::claims(pod)
                .take(kept)
                .map(|(claim, container_port)| {
                    let protocol = claim.wanted.protocol;
                    let is_unseen = protocol == Protocol::Sctp || !node.sees_all_of(pod);
                    Claim {
                        bound: is_unseen
                            || node
                                .listeners_of(pod, protocol, container_port)
                                .next()
                                .is_some(),
                        ..claim
                    }
                }),
        );
        if cut > 0 {
            mapped.cut(Owner::in_pod(&pod.id, None), cut);
        }
    }
    claims.sort();
    claims
}

/// The pods that the agent cannot see into.
fn sandboxed(node: &NodeView) -> Option<Limit> {
    let pods: Vec<_> = node
        .pods
        .all()
        .filter(|pod| !pod.finished && is_sandboxed(pod))
        .map(|pod| &pod.id)
        .collect();
    (!pods.is_empty()).then(|| Limit {
        kind: LimitKind::SandboxedPod,
        detail: format!(
            "The sockets of a pod with a kernel of its own (gVisor, Kata) are out of sight: {}.",
            some_of(&pods, 5)
        ),
    })
}
