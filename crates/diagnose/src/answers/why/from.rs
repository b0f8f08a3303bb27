//! One caller's way to a Service, a pod or a workload.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Call, CallLog, Direction, ObjectKind, ObjectRef, Pod, Port, Protocol};

use super::calls;
use super::cause::WalkCause;
use super::evidence::Evidence;
use super::policies::{Crossing, distinct};
use super::target::Target;
use super::walk::{Health, Walk};
use crate::facts::addresses::NodeCalls;
use crate::facts::ownership::runs;
use crate::facts::policy::{Denials, End, Member};
use crate::facts::way::Way;
use crate::findings::common::failing::fared;
use crate::wording::phrases::{counted, name_nodes};

const NONE_SEEN: &str = "No call was seen, so this answer is based on the configuration.";

/// The pod or workload whose way is followed.
pub struct OneCaller<'a> {
    pub object: ObjectRef,
    /// Those that run, if any do.
    pub(super) pods: Vec<&'a Pod>,
}

impl<'a> OneCaller<'a> {
    /// `pods` are those of its namespace. None if none of them is or was its own.
    pub fn with_pods(object: &ObjectRef, pods: &'a [Pod]) -> Option<OneCaller<'a>> {
        let mut own = Vec::from_iter(pods.iter().filter(|it| runs(object, &it.id)));
        own.first()?;
        own.retain(|it| !it.finished && !it.node.is_empty());
        Some(OneCaller {
            object: object.clone(),
            pods: own,
        })
    }

    pub fn without_pods(object: &ObjectRef) -> OneCaller<'a> {
        OneCaller {
            object: object.clone(),
            pods: Vec::new(),
        }
    }

    /// Its pods as policies see them. With none now, the last that has called, or else what its workload would make.
    fn ends<'e>(
        &'e self,
        view: &'e ClusterView,
        logs: &[(NodeCalls, &'e CallLog)],
    ) -> Vec<End<'e>> {
        if !self.pods.is_empty() {
            return distinct(self.pods.iter().copied());
        }
        let of_log = logs.iter().find_map(|(_, log)| log.labels.as_deref());
        let of_workload = || {
            Some(
                &view
                    .workloads
                    .get(&self.object.key())?
                    .servers
                    .as_ref()?
                    .labels,
            )
        };
        let namespace = self.object.namespace.as_deref().unwrap_or_default();
        vec![End {
            pod: Some(Member::named(namespace, "", of_log.or_else(of_workload))),
            ..End::default()
        }]
    }

    fn has(&self, log: &CallLog) -> bool {
        let (Some(party), object) = (log.owner.party(), self.object.key().as_its_pods_tell())
        else {
            return false;
        };
        let is_its_pod = |name| self.pods.iter().any(|it| it.id.name == name);
        party.namespace == object.namespace
            && (party.kind.as_ref() == object.kind.workload() && party.name == object.name
                || log.owner.pod().is_some_and(is_its_pod))
    }
}

/// One call of the record, with whether its caller has NAT of its own.
struct Seen<'a> {
    call: &'a Call,
    record: NodeCalls<'a>,
    has_nat: bool,
}

/// Whether a call to that address takes this step.
fn takes(
    evidence: &Evidence,
    walk: &Walk,
    pods: &[&Pod],
    protocol: Protocol,
    to: SocketAddr,
) -> bool {
    let is_on = |ip: &IpAddr, port: Port| (*ip, port.get()) == (to.ip(), to.port());
    let Some((_, port)) = walk.port.filter(|(own, _)| *own == protocol) else {
        return false;
    };
    let Some(service) = evidence.view.services.get(&walk.object) else {
        return pods.iter().flat_map(|it| &it.ips).any(|ip| is_on(ip, port));
    };
    let Some(own) = service
        .ports
        .iter()
        .find(|it| (it.protocol, it.port) == (protocol, port))
    else {
        return false;
    };
    let mut addresses = [
        &service.cluster_ips,
        &service.external_ips,
        &service.balancer_ips,
    ]
    .into_iter()
    .flatten();
    let nodes = || evidence.view.nodes.values().flat_map(|it| &it.addresses);
    let is_to_endpoint = || {
        evidence.view.slices_of(service).any(|slice| {
            let is_at = |target| slice.endpoints.iter().any(|it| is_on(&it.ip, target));
            slice.port_for(own).is_some_and(is_at)
        })
    };
    addresses.any(|ip| is_on(ip, port))
        || own
            .node_port
            .is_some_and(|port| port.get() == to.port() && nodes().any(|ip| is_on(ip, port)))
        || is_to_endpoint()
}

/// Keeps the steps that the caller takes, or all if it is not seen to take any, and adds what came of its calls.
pub(super) fn narrow(
    evidence: &Evidence,
    from: &OneCaller,
    target: &Target,
    pods: &[&Pod],
    mut walks: Vec<Walk>,
) -> Vec<Walk> {
    let (object, focus) = (&target.object.key(), &target.focus);
    let takes = |walk: &Walk, protocol, to| {
        let is_dialled =
            focus.dialled() == Some(to) && walk.port.is_some_and(|(own, _)| own == protocol);
        is_dialled || takes(evidence, walk, pods, protocol, to)
    };
    let is_its = |way: &&Way| {
        way.caller
            .pod()
            .is_some_and(|it| calls::is_among(it, &from.pods))
            && calls::is_for(evidence, way, target, pods)
    };
    let ways = evidence.ways();
    let mut failing = Vec::from_iter(ways.iter().filter(is_its).cloned());
    let logs = NodeCalls::all(evidence.view)
        .flat_map(|record| record.calls.logs.iter().map(move |it| (record, it)));
    let logs = Vec::from_iter(logs.filter(|(_, log)| from.has(log)));
    let seen = |walk: &Walk| {
        let all = logs.iter().flat_map(|&(record, log)| {
            log.list(Direction::Outgoing)
                .calls
                .iter()
                .map(move |call| Seen {
                    call,
                    record,
                    has_nat: log.has_nat,
                })
        });
        Vec::from_iter(all.filter(|Seen { call, .. }| {
            call.key.remote.address().is_some_and(|ip| {
                takes(
                    walk,
                    call.key.protocol,
                    SocketAddr::new(ip, call.key.port.get()),
                )
            })
        }))
    };
    let is_step =
        |walk: &Walk| walk.port.is_some() && !matches!(walk.cause, Some(WalkCause::Finding(_)));
    // A pod need not declare the ports that it serves.
    let dialled = logs
        .iter()
        .flat_map(|(_, log)| &log.outgoing.calls)
        .map(|it| it.key);
    let direct = dialled.filter(|it| {
        object.kind != ObjectKind::Service
            && focus.ports.takes(it.port, it.protocol)
            && pods.iter().any(|pod| {
                it.remote
                    .address()
                    .is_some_and(|ip| !pod.host_network && pod.ips.contains(&ip))
            })
    });
    let mut ports = BTreeSet::from_iter(direct.map(|it| (it.protocol, it.port)));
    if ports.is_empty() && object.kind != ObjectKind::Service && !walks.iter().any(is_step) {
        ports = open_ports(evidence.view, pods);
        ports.retain(|(protocol, port)| focus.ports.takes(*port, *protocol));
    }
    for (protocol, port) in ports {
        if walks
            .iter()
            .all(|it| it.object != *object || it.port != Some((protocol, port)))
        {
            walks.push(Walk::of(
                object,
                format!("port {port}/{protocol}"),
                Some((protocol, port)),
            ));
        }
    }
    let crossing = Denials::of(evidence.view).map(|denials| Crossing {
        view: evidence.view,
        denials,
        callers: from.ends(evidence.view, &logs),
        pods,
        target,
    });
    let has_no_way = failing.is_empty() && !walks.iter().any(is_step);
    if let Some(first) = walks.first_mut().filter(|_| has_no_way) {
        first.facts.push(NONE_SEEN.into());
        crossing.iter().for_each(|it| it.judge_without_port(first));
    }
    if !failing.is_empty() || walks.iter().any(|it| is_step(it) && !seen(it).is_empty()) {
        walks.retain(|it| !is_step(it) || !seen(it).is_empty());
    }
    for walk in walks.iter_mut().filter(|it| is_step(it)) {
        let is_own =
            |way: &mut Way| takes(walk, way.call.flow.protocol, way.call.flow.destination());
        let own = Vec::from_iter(failing.extract_if(.., is_own));
        let has_worked = own.is_empty() && add_calls(walk, &seen(walk));
        let is_told = own.iter().any(|it| it.blamed_denial().is_some());
        if let Some(crossing) = crossing.as_ref().filter(|_| !is_told) {
            crossing.judge(walk, has_worked);
        }
        for other in calls::breaks(evidence, object, &own) {
            walk.facts.extend(other.facts);
            other
                .cause
                .into_iter()
                .for_each(|cause| walk.conclude(other.health, cause, None));
        }
    }
    walks.extend(calls::breaks(evidence, object, &failing));
    let is_cut = logs.iter().any(|(_, log)| log.outgoing.cut_until.is_some());
    if let Some((doubt, first)) = doubt(evidence, from, is_cut).zip(walks.first_mut()) {
        first.facts.push(doubt);
        first.conclude(Health::Unknown, WalkCause::Unseen, None);
    }
    walks
}

/// Those on which the pods listen for others.
fn open_ports(view: &ClusterView, pods: &[&Pod]) -> BTreeSet<(Protocol, Port)> {
    let mapped = pods
        .iter()
        .filter_map(|it| view.live_map(&it.node)?.pod(&it.id.namespace, &it.id.name));
    let bindings = mapped
        .flat_map(|it| &it.ports.ports)
        .filter_map(|it| it.binding());
    let offered = bindings.filter(|it| !it.address.ip().is_loopback());
    offered.map(|it| (it.protocol, it.port)).collect()
}

/// For a step on which no call keeps failing. True if its latest call has worked.
fn add_calls(walk: &mut Walk, seen: &[Seen]) -> bool {
    let Some(latest) = seen.iter().max_by_key(|it| it.record.time(it.call.last)) else {
        walk.facts.push(match walk.port {
            Some((Protocol::Tcp, _)) => NONE_SEEN.into(),
            _ => "No call was seen to fail, and datagrams that arrive are not counted. So this answer is based on the configuration.".into(),
        });
        return false;
    };
    let at = latest.record.time(latest.call.last).of_day();
    if let Some(failure) = &latest.call.failure {
        walk.facts.push(format!("Its latest calls, up to {at}, have {}. They have not gone on failing for long enough to be judged.", fared(failure.outcome)));
        walk.conclude(Health::Unknown, WalkCause::FailingCall, None);
    } else if latest.has_nat {
        walk.facts.push(format!("Its latest call connected, at {at}. It has a mesh's proxy or NAT rules of its own, so the call may have got no further."));
        walk.conclude(Health::Unknown, WalkCause::Mesh, None);
    } else {
        let open: usize = seen.iter().map(|it| it.call.open as usize).sum();
        walk.facts.push(format!(
            "Its calls work: the latest was at {at}, and it has {} open.",
            counted(open, "connection")
        ));
    }
    latest.call.failure.is_none() && !latest.has_nat
}

fn doubt(evidence: &Evidence, from: &OneCaller, is_cut: bool) -> Option<String> {
    let is_unwatched = |node: &&str| {
        evidence
            .view
            .live_map(node)
            .is_none_or(|map| map.failing.is_none())
    };
    let nodes = BTreeSet::from_iter(
        from.pods
            .iter()
            .map(|it| it.node.as_str())
            .filter(is_unwatched),
    );
    if !nodes.is_empty() {
        return Some(format!(
            "The caller's own calls cannot be seen: no agent reports calls on {}.",
            name_nodes(&Vec::from_iter(nodes))
        ));
    }
    is_cut.then(|| "The record had no room for all of the caller's calls.".into())
}
