//! Model to stored form.

use portwatch_model::{
    Claim, ClaimKind, ClosedFinding, Ebpf, Finding, History, Listener, NodeMap, ObjectRef, Owner,
    Pool, Port, Reason, Refusal, Severity, Silenced, SilencedFinding, Time,
};

use super::callers::write_caller;
use super::migration::{guess_left_out, hid_listeners};
use super::pods::{Mentioned, Need};
use super::silenced::write_rule;
use super::{calls, failing, left_out, pod_ports, stored};
use crate::events::note;
use crate::time::Stamp;

pub(super) fn status(map: &NodeMap, heartbeat: Time, stopped: bool) -> stored::Status {
    let mut pods = Mentioned::default();
    let count = |severity| {
        map.findings
            .iter()
            .filter(|open| open.finding.reason.severity() == severity)
            .count()
    };
    let limits = |is_optional| {
        let chosen = map
            .agent
            .limits
            .iter()
            .filter(|it| it.kind.is_optional() == is_optional);
        Vec::from_iter(chosen.map(|it| stored::Limit {
            kind: it.kind.as_str().into(),
            detail: it.detail.clone(),
        }))
    };
    let mut status = stored::Status {
        format: stored::FORMAT,
        heartbeat: Stamp(heartbeat),
        agent: stored::Agent {
            version: map.agent.version.clone(),
            ebpf: map.agent.ebpf.as_str().into(),
            stopped,
            ebpf_error: if let Ebpf::Unavailable(why) = &map.agent.ebpf {
                note(why)
            } else {
                String::new()
            },
            limits: limits(false),
            omissions: limits(true),
            misses_listeners: (map.agent.misses_listeners
                || map.agent.limits.iter().any(|it| hid_listeners(&it.detail)))
            .then_some(map.agent.misses_listeners),
        },
        ephemeral_range: map.ephemeral.range.to_string(),
        reserved_ports: map
            .ephemeral
            .reserved
            .iter()
            .map(ToString::to_string)
            .collect(),
        node_port_range: map.node_ports.to_string(),
        counts: stored::Counts {
            listeners: map.listeners.len(),
            claims: map.claims.len(),
            warnings: count(Severity::Warning),
            risks: count(Severity::Risk),
        },
        listeners: map
            .listeners
            .iter()
            .map(|it| listener(it, &mut pods))
            .collect(),
        pools: map.pools.iter().map(|it| pool(it, &mut pods)).collect(),
        claims: map.claims.iter().map(|it| claim(it, &mut pods)).collect(),
        pod_ports: pod_ports::write(&map.pods),
        refusals: map
            .refusals
            .iter()
            .map(|it| refusal(it, &mut pods))
            .collect(),
        failing_calls: map.failing.as_ref().map(|all| {
            all.iter()
                .map(|it| failing::write_call(it, &mut pods))
                .collect()
        }),
        losses: map
            .losses
            .iter()
            .map(|it| failing::write_loss(it, &mut pods))
            .collect(),
        findings: map
            .findings
            .iter()
            .map(|open| finding(&open.finding, open.since, &mut pods))
            .collect(),
        cuts: map
            .cuts
            .iter()
            .map(|cut| stored::Cut {
                owner: owner(&cut.owner, Need::Name, &mut pods),
                ports: cut.ports,
            })
            .collect(),
        findings_cut: map.findings_cut,
        silenced: map.silenced.as_ref().map(|it| silenced(it, &mut pods)),
        history: map.history.as_ref().map(|it| history(it, &mut pods)),
        peers: map.calls.as_deref().map(calls::write_peers),
        calls: map.calls.as_deref().map(|it| calls::write(it, &map.pods)),
        left_out: None,
        pods: pods.stored(),
    };
    if guess_left_out(&status) != map.left_out {
        status.left_out = Some(left_out::write(&map.left_out));
    }
    status
}

pub(super) fn listener(listener: &Listener, pods: &mut Mentioned) -> stored::Listener {
    stored::Listener {
        port: listener.binding.port.get(),
        protocol: listener.binding.protocol.to_string(),
        address: listener.binding.address.ip(),
        v6only: listener.binding.address.is_v6only(),
        kernel_chosen: !listener.fixed,
        reuse_port: (listener.reuse_port
            || listener
                .owner
                .pod()
                .is_some_and(|pod| pod.workload.is_some()))
        .then_some(listener.reuse_port),
        owner: owner(&listener.owner, Need::Annotation, pods),
    }
}

pub(super) fn pool(pool: &Pool, pods: &mut Mentioned) -> stored::Pool {
    stored::Pool {
        ports: pool.ports.to_string(),
        owner: owner(&pool.owner, Need::Labels, pods),
    }
}

pub(super) fn claim(claim: &Claim, pods: &mut Mentioned) -> stored::Claim {
    stored::Claim {
        port: claim.wanted.port.get(),
        protocol: claim.wanted.protocol.to_string(),
        host_ip: claim.wanted.host_ip,
        pod_uid: pods.add(&claim.pod, Need::Annotation),
        container: claim.container.clone(),
        host_network: claim.kind == ClaimKind::HostNetwork,
        unmapped: claim.kind == ClaimKind::Unmapped,
        unbound: !claim.bound,
        terminating: claim.terminating,
    }
}

pub(super) fn refusal(refusal: &Refusal, pods: &mut Mentioned) -> stored::Refusal {
    stored::Refusal {
        pod_uid: refusal
            .pod
            .as_ref()
            .map(|pod| pods.add(pod, Need::Annotation)),
        port: refusal.called.port.get(),
        protocol: refusal.called.protocol.to_string(),
        address: refusal.called.address.ip(),
        host_port: refusal.is_host_port,
        since: Stamp(refusal.since),
        callers: refusal.callers.iter().map(write_caller).collect(),
    }
}

fn silenced(silenced: &Silenced, pods: &mut Mentioned) -> stored::Silenced {
    let findings = silenced
        .findings
        .iter()
        .map(|it| silenced_finding(it, pods));
    stored::Silenced {
        ignore: silenced.ignore.clone(),
        ignore_processes: silenced.ignore_processes.clone(),
        findings: findings.collect(),
        cut: silenced.cut,
    }
}

pub(super) fn silenced_finding(
    it: &SilencedFinding,
    pods: &mut Mentioned,
) -> stored::SilencedFinding {
    stored::SilencedFinding {
        by: write_rule(&it.by),
        finding: finding(&it.open.finding, it.open.since, pods),
    }
}

pub(super) fn closed_finding(it: &ClosedFinding, pods: &mut Mentioned) -> stored::ClosedFinding {
    stored::ClosedFinding {
        closed: Stamp(it.closed),
        finding: past_finding(&it.finding, it.since, pods),
    }
}

/// No Event is made of it again, so it needs no words but its message.
pub(super) fn past_finding(it: &Finding, since: Time, pods: &mut Mentioned) -> stored::Finding {
    stored::Finding {
        redacted: None,
        without_strangers: None,
        rivals: false,
        ..finding_with(it, since, Need::Name, pods)
    }
}

fn history(history: &History, pods: &mut Mentioned) -> stored::History {
    let findings = history
        .closed
        .iter()
        .map(|it| closed_finding(it, pods))
        .collect();
    stored::History {
        began: Stamp(history.began),
        findings,
        cut_until: history.cuts.until(None).map(Stamp),
        cuts: left_out::write_history_cuts(&history.cuts),
    }
}

pub(super) fn finding(it: &Finding, since: Time, pods: &mut Mentioned) -> stored::Finding {
    // The controller tells by the annotation which pods have the same slip.
    let need = if it.reason == Reason::InvalidIgnore {
        Need::Annotation
    } else {
        Need::Labels
    };
    finding_with(it, since, need, pods)
}

fn finding_with(
    finding: &Finding,
    since: Time,
    need: Need,
    pods: &mut Mentioned,
) -> stored::Finding {
    let words = &finding.problem;
    let has_secrets = words.redacted != words.message;
    stored::Finding {
        reason: finding.reason.to_string(),
        since: Stamp(since),
        regarding: object(&finding.on),
        owner: owner(&finding.owner, need, pods),
        holder: finding
            .holder
            .as_ref()
            .map(|holder| owner(holder, need, pods)),
        protocol: finding.protocol.map(|protocol| protocol.to_string()),
        address: finding.address,
        port: finding.port.map(Port::get),
        cause: finding.cause.to_string(),
        message: note(&words.message),
        redacted: has_secrets.then(|| note(&words.redacted)),
        without_strangers: words
            .without_strangers
            .as_deref()
            .filter(|_| has_secrets)
            .map(note),
        rivals: has_secrets && words.without_strangers.is_none(),
        occurred: finding.occurred.map(Stamp),
        others: finding.others,
    }
}

fn object(object: &ObjectRef) -> stored::Object {
    let ObjectRef {
        api_version,
        kind,
        namespace,
        name,
        uid,
    } = object.clone();
    stored::Object {
        api_version,
        kind: kind.to_string(),
        namespace,
        name,
        uid,
    }
}

fn owner(owner: &Owner, need: Need, pods: &mut Mentioned) -> stored::Owner {
    let mut stored = stored::Owner {
        process: owner.program().map(|it| it.name.clone()),
        executable: owner.program().and_then(|it| it.executable.clone()),
        ..Default::default()
    };
    match owner {
        Owner::Pod { pod, container, .. } => {
            (stored.pod_uid, stored.container) = (Some(pods.add(pod, need)), container.clone())
        }
        Owner::UnlistedPod {
            uid, container_id, ..
        } => {
            (stored.pod_uid, stored.container_id) = (Some(uid.0.clone()), container_id.clone());
        }
        Owner::Host { unit, .. } => stored.unit.clone_from(unit),
        Owner::Kernel => stored.kernel = true,
        Owner::Unknown => {}
        Owner::Object(other) => stored.object = Some(Box::new(object(other))),
    }
    stored
}
