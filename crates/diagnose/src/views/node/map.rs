//! The node's port map, within its caps.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{
    AgentState, Claim, Cut, DroppingListener, Limit, LimitKind, Listener, MAX_MAPPED_FINDINGS,
    MAX_MAPPED_PORTS, MAX_MAPPED_QUEUES, MAX_MAPPED_REFUSALS, MappedPod, Network, NodeMap,
    OpenFinding, Owner, OwnerKey, Pod, Pool, Protocol, Refusal, Silenced, SilencedFinding,
};

use super::{Listening, Namespace, NodeView, Visibility, is_sandboxed};
use crate::facts::declared;
use crate::facts::shares::share_out;
use crate::wording::phrases::some_of;

/// The most ports of one pod in a map, and of all. A pod with more is partial.
const MAX_PORTS_PER_POD: usize = 64;
const MAX_POD_PORTS: usize = 8000;
/// The most refusals of one pod, and of the host.
const MAX_REFUSALS_PER_POD: usize = 6;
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

pub(crate) fn of_node(
    node: &NodeView,
    mut findings: Vec<OpenFinding>,
    findings_cut: u32,
    mut agent: AgentState,
) -> NodeMap {
    let (mut mapped, mut pools) = (listeners(node, node.host()), pools(node));
    let claims = claims(node, &mut mapped);
    for pool in share_out(&mut pools, MAX_MAPPED_PORTS, |pool| pool.owner.key()) {
        mapped.cut(pool.owner, pool.ports.size());
    }
    findings.sort_by_key(|open| open.finding.reason);
    let left_out = share_out(&mut findings, MAX_MAPPED_FINDINGS, |open| {
        open.finding.owner.key()
    });
    agent.limits.extend(sandboxed(node));
    agent.limits.extend(node.lists_another_machine().then(|| Limit {
        kind: LimitKind::ApiServer,
        detail: format!("No pod of the Node {} runs on this machine, so no orphans are judged. Check --node-name.", node.name),
    }));
    agent.misses_listeners |= node
        .host()
        .is_none_or(|host| host.visibility != Visibility::Whole);
    NodeMap {
        node: node.name.clone(),
        ephemeral: node.ephemeral_of(node.host_id),
        node_ports: node.node_ports,
        listeners: mapped.listeners,
        pools,
        claims,
        pods: pods(node),
        refusals: refusals(node),
        findings,
        cuts: mapped.cuts.into_values().collect(),
        findings_cut: findings_cut + left_out.len() as u32,
        silenced: None,
        history: None,
        peers: None,
        agent,
    }
}

pub(crate) fn capped(mut silenced: Silenced) -> Silenced {
    let owner = |it: &SilencedFinding| it.open.finding.owner.key();
    silenced.cut = share_out(&mut silenced.findings, MAX_MAPPED_FINDINGS, owner).len() as u32;
    silenced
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
    for listener in share_out(&mut all, MAX_MAPPED_PORTS, |listener| listener.owner.key()) {
        mapped.cut(listener.owner, 1);
    }
    Mapped {
        listeners: all,
        ..mapped
    }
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
    share_out(&mut all, MAX_MAPPED_QUEUES, |it| it.listener.owner.key());
    all
}

fn pods(node: &NodeView) -> Vec<MappedPod> {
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
    let room = MAX_PORTS_PER_POD.min(MAX_POD_PORTS / running.len().max(1));
    let mapped = running.into_iter().filter_map(|(pod, started)| {
        node.namespace_of(pod)?.polled?;
        let mut ports = node.ports_of(pod)?;
        if node.now.time.since(started) < STARTING
            && ports.ports.iter().all(|it| it.binding().is_none())
        {
            return None;
        }
        if ports.ports.len() > room {
            ports
                .ports
                .sort_by_key(|it| (it.declared_as.is_none(), it.port));
            ports.ports.truncate(room);
            ports.ports.sort();
            ports.is_partial = true;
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

fn refusals(node: &NodeView) -> Vec<Refusal> {
    let streaks = node
        .namespaces
        .values()
        .flat_map(|it| it.streaks.lasting().map(move |streak| (it, streak)));
    let mut streaks: Vec<_> = streaks.collect();
    streaks.sort_by_key(|(_, it)| (&it.pod, !it.is_declared, it.since, it.called));
    let few = streaks
        .chunk_by(|(_, a), (_, b)| a.pod == b.pod)
        .flat_map(|own| own.iter().take(MAX_REFUSALS_PER_POD));
    let mut refusals: Vec<_> = few
        .map(|(namespace, streak)| node.refusal(namespace, streak))
        .collect();
    share_out(&mut refusals, MAX_MAPPED_REFUSALS, |it| {
        it.pod
            .as_ref()
            .map_or(OwnerKey::Unknown, |pod| OwnerKey::Pod(pod.uid.clone()))
    });
    refusals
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
    for pod in node.pods.all().filter(|pod| !pod.finished) {
        claims.extend(declared::claims(pod).map(|(claim, container_port)| {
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
        }));
        if pod.host_ports_cut > 0 {
            mapped.cut(Owner::in_pod(&pod.id, None), pod.host_ports_cut);
        }
        // Pod by pod, so that they are never all in memory.
        if claims.len() > MAX_MAPPED_PORTS {
            claims.sort();
            for claim in share_out(&mut claims, MAX_MAPPED_PORTS, |claim| claim.owner().key()) {
                mapped.cut(Owner::in_pod(&claim.pod, None), 1);
            }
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
