//! Every guess about what an older PortMap or saved map leaves unsaid.
//!
//! Format 1 has gained fields without changing its number, so a map shows its age only by the fields that it lacks.
//! What this release writes needs no guess. `samples/` has maps as earlier releases wrote them.

use std::collections::BTreeMap;

use portwatch_model::cluster::Coverage;
use portwatch_model::{
    Call, CallKey, CallLog, CallParty, Calls, CauseName, Lease, LeftOut, LogOwner, MappedPod, Part,
    PodUid, Port, Protocol, Reason, Remote, Time, Whose, WorkloadKind,
};

use super::callers::read_caller;
use super::left_out;
use super::metadata::MapMetadata;
use super::stored::{Finding, Listener, Peers, Pod, Status};
use super::text::text;
use crate::clock::IN_STEP;

/// The server names a field's manager after its user agent.
const AGENT: &str = "portwatch";

/// Fills in the fields that an older map lacks.
pub(super) fn complete(node: &str, status: &mut Status) {
    // With no `static`, only its uid tells of a static pod.
    for pod in &mut status.pods {
        pod.r#static = pod.r#static || PodUid(pod.uid.clone()).is_config_hash();
    }
    for listener in &mut status.listeners {
        if listener.reuse_port.is_none() {
            listener.reuse_port = Some(had_reuse_port(listener, &status.pods, &status.findings));
        }
    }
    if status.left_out.is_none() {
        status.left_out = Some(left_out::write(&guess_left_out(status)));
    }
    let agent = &mut status.agent;
    if agent.misses_listeners.is_none() {
        agent.misses_listeners = Some(agent.limits.iter().any(|it| hid_listeners(&it.detail)));
    }
    let silenced = status.silenced.iter_mut().flat_map(|it| &mut it.findings);
    let closed = status.history.iter_mut().flat_map(|it| &mut it.findings);
    let findings = status
        .findings
        .iter_mut()
        .chain(silenced.map(|it| &mut it.finding))
        .chain(closed.map(|it| &mut it.finding));
    for finding in findings {
        choose_event_words(node, finding);
    }
}

/// With no `leftOut`, a map does not say whose entries it lacks. It held 200 findings and 200 refusals, and it also counted
/// as cut the findings for which another stands.
pub(super) fn guess_left_out(status: &Status) -> LeftOut {
    const FULL: usize = 200;
    let mut left_out = LeftOut::default();
    let has_stand_in = status
        .findings
        .iter()
        .any(|it| it.cause == CauseName::MANY_PORTS.as_str());
    if status.findings.len() >= FULL || !has_stand_in {
        left_out.add(Whose::Anyone, Part::Warnings, status.findings_cut);
    }
    left_out.add(
        Whose::Anyone,
        Part::Refusals,
        (status.refusals.len() >= FULL).into(),
    );
    left_out.add(
        Whose::Anyone,
        Part::Silenced,
        status.silenced.as_ref().map_or(0, |it| it.cut),
    );
    left_out
}

/// With no `reusePort`, a missing risk tells of SO_REUSEPORT. Where a workload's listener lacked the option, and no claim
/// or anti-affinity made it moot, the agent stored a HostPortUndeclared, unless the workload was a DaemonSet.
fn had_reuse_port(listener: &Listener, pods: &[Pod], findings: &[Finding]) -> bool {
    let Some(uid) = &listener.owner.pod_uid else {
        return false;
    };
    let pod = pods.iter().find(|pod| pod.uid == *uid);
    let Some(workload) = pod.and_then(|pod| pod.workload.as_ref()) else {
        return false;
    };
    let is_its_risk = |finding: &Finding| {
        matches!(finding.reason.parse(), Ok(Reason::HostPortUndeclared))
            && finding.protocol.as_ref() == Some(&listener.protocol)
            && finding.port == Some(listener.port)
            && finding.owner.pod_uid.as_ref() == Some(uid)
    };
    WorkloadKind::from(workload.kind.as_str()) != WorkloadKind::DaemonSet
        && !findings.iter().any(is_its_risk)
}

/// With no `missesListeners`, only a limit's words tell that listeners were hidden, and not whether they were the host's.
pub(super) fn hid_listeners(detail: &str) -> bool {
    const WORDS: [&str; 4] = [
        "the rest are not read",
        "sockets cannot be read",
        "/proc cannot be listed",
        "Run with hostPID",
    ];
    WORDS.iter().any(|words| detail.contains(words))
}

/// With neither `withoutStrangers` nor `rivals`, a finding has no words for its own namespace. Its Event then gets the
/// redacted ones, unless the parties compete for a host port.
fn choose_event_words(node: &str, finding: &mut Finding) {
    if finding.redacted.is_none() || finding.without_strangers.is_some() || finding.rivals {
        return;
    }
    finding.rivals = were_rivals(node, finding);
    if !finding.rivals {
        finding.without_strangers.clone_from(&finding.redacted);
    }
}

/// Only the message tells that a bind was on the host network.
fn were_rivals(node: &str, stored: &Finding) -> bool {
    match stored.reason.parse() {
        Ok(Reason::PortShadowed | Reason::PortShared | Reason::PortOrphaned) => true,
        Ok(Reason::PortConflict | Reason::BindFailed) => {
            stored.protocol.is_some() && stored.message.contains(&format!(" on {node}: "))
        }
        Ok(Reason::EphemeralPortsLow) => stored.owner.pod_uid.is_none(),
        _ => false,
    }
}

/// With no `calls`, a map has a sample of the connections that came to its running pods, and nothing of any other call.
pub(super) fn calls_of_peers(peers: Peers, pods: &[MappedPod]) -> Calls {
    let read = peers.read.0;
    let mut logs = BTreeMap::from([(
        None,
        CallLog {
            is_unread: peers.host_unread,
            ..CallLog::empty(LogOwner::Node)
        },
    )]);
    for pod in pods {
        let (ports, lease) = (&pod.ports, |ip| Lease {
            ip,
            from: read.before(Calls::SPAN),
            until: None,
        });
        let log = CallLog {
            host_network: ports.host_network,
            has_nat: ports.has_nat,
            leases: pod
                .addresses()
                .filter(|_| !ports.host_network)
                .map(lease)
                .collect(),
            ..CallLog::empty(LogOwner::Pod(pod.party(), pod.name.to_string()))
        };
        logs.insert(Some(format!("{}/{}", ports.namespace, pod.name)), log);
    }
    let unmapped = |pod: &Option<String>| {
        let pod = pod.as_deref().unwrap_or_default();
        let (namespace, name) = pod.split_once('/').unwrap_or(("", pod));
        let party = CallParty {
            namespace: namespace.into(),
            kind: None,
            name: name.into(),
        };
        CallLog::empty(LogOwner::Pod(party, name.into()))
    };
    for pod in peers.unread {
        logs.entry(Some(text(pod)))
            .or_insert_with_key(unmapped)
            .is_unread = true;
    }
    for served in peers.served {
        let Some(port) = Port::new(served.port) else {
            continue;
        };
        let log = logs
            .entry(served.pod.map(text))
            .or_insert_with_key(unmapped);
        let mut open = BTreeMap::from([(Remote::Unnamed, served.others)]);
        for entry in &served.callers {
            let (caller, count) = entry.split_once(' ').unwrap_or((entry, "1"));
            let sum = open
                .entry(read_caller(caller).map_or(Remote::Unnamed, Remote::One))
                .or_default();
            *sum = sum.saturating_add(count.parse().unwrap_or(1));
        }
        let call = |(remote, open)| Call {
            key: CallKey {
                port,
                protocol: Protocol::Tcp,
                remote,
            },
            open,
            last: read,
            tried: read,
            failure: None,
        };
        log.incoming
            .calls
            .extend(open.into_iter().filter(|(_, count)| *count > 0).map(call));
        log.incoming.calls.sort_by_key(|it| it.key);
    }
    let mut logs = Vec::from_iter(logs.into_values());
    logs.sort_by(|a, b| a.owner.cmp(&b.owner));
    Calls {
        since: read,
        read,
        is_sample: true,
        logs,
        ..Calls::default()
    }
}

/// The heartbeat by the server's clock. An older map has it by its node's clock, which may be wrong. A map that somebody
/// else has put there, as from a backup, is as old as it says.
pub(super) fn heartbeat(metadata: &MapMetadata, stored: Time) -> Time {
    match metadata.heartbeat_write() {
        None => stored,
        Some(write) if write.time.apart_from(stored) <= IN_STEP => stored,
        Some(write) if write.manager == AGENT => write.time,
        Some(write) => write.time.min(stored),
    }
}

/// A saved map with no `leftOut` has no workloads, and tells only in a note that it lacks Services.
pub(super) fn coverage(notes: &[String]) -> Coverage {
    let mut coverage = Coverage::default();
    let tells_of_services = |it: &String| it.starts_with("NodePorts and external IPs are left out");
    if notes.iter().any(tells_of_services) {
        coverage.unlisted.push(Coverage::SERVICES.into());
    }
    coverage.unlisted.push(Coverage::WORKLOADS.into());
    coverage
}

#[cfg(test)]
mod tests;
