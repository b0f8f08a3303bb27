//! Model to stored form.

use std::collections::BTreeMap;

use portwatch_model::{
    ClaimKind, Ebpf, Finding, History, NodeMap, ObjectRef, Owner, PodRef, Port, Refusal, Severity,
    Silenced, Time,
};

use super::callers::{write_caller, write_peers};
use super::migration::hid_listeners;
use super::silenced::write_rule;
use super::{pod_ports, stored};
use crate::events::note;
use crate::time::Stamp;

/// A pod chooses its annotation, and must not make the map too large to store.
const IGNORE_BYTES: usize = 1024;

pub(super) fn status(map: &NodeMap, heartbeat: Time, stopped: bool) -> stored::Status {
    let mut pods = Pods::default();
    let listeners = map.listeners.iter().map(|listener| stored::Listener {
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
        owner: pods.owner(&listener.owner),
    });
    let listeners = listeners.collect();
    let claims = map.claims.iter().map(|claim| stored::Claim {
        port: claim.wanted.port.get(),
        protocol: claim.wanted.protocol.to_string(),
        host_ip: claim.wanted.host_ip,
        pod_uid: pods.uid(&claim.pod),
        container: claim.container.clone(),
        host_network: claim.kind == ClaimKind::HostNetwork,
        unmapped: claim.kind == ClaimKind::Unmapped,
        unbound: !claim.bound,
        terminating: claim.terminating,
    });
    let claims = claims.collect();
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
    stored::Status {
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
        listeners,
        pools: map
            .pools
            .iter()
            .map(|pool| stored::Pool {
                ports: pool.ports.to_string(),
                owner: pods.owner(&pool.owner),
            })
            .collect(),
        claims,
        pod_ports: pod_ports::write(&map.pods),
        refusals: map
            .refusals
            .iter()
            .map(|it| refusal(it, &mut pods))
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
                owner: pods.owner(&cut.owner),
                ports: cut.ports,
            })
            .collect(),
        findings_cut: map.findings_cut,
        silenced: map.silenced.as_ref().map(|it| silenced(it, &mut pods)),
        history: map.history.as_ref().map(|it| history(it, &mut pods)),
        peers: map.peers.as_ref().map(write_peers),
        pods: pods.0.into_values().collect(),
    }
}

fn refusal(refusal: &Refusal, pods: &mut Pods) -> stored::Refusal {
    stored::Refusal {
        pod_uid: refusal.pod.as_ref().map(|pod| pods.uid(pod)),
        port: refusal.called.port.get(),
        protocol: refusal.called.protocol.to_string(),
        address: refusal.called.address.ip(),
        host_port: refusal.is_host_port,
        since: Stamp(refusal.since),
        callers: refusal.callers.iter().map(write_caller).collect(),
    }
}

fn silenced(silenced: &Silenced, pods: &mut Pods) -> stored::Silenced {
    let findings = silenced.findings.iter().map(|it| stored::SilencedFinding {
        by: write_rule(&it.by),
        finding: finding(&it.open.finding, it.open.since, pods),
    });
    stored::Silenced {
        ignore: silenced.ignore.clone(),
        ignore_processes: silenced.ignore_processes.clone(),
        findings: findings.collect(),
        cut: silenced.cut,
    }
}

/// No Event is made of it again, so it needs no words but its message.
pub(super) fn past_finding(it: &Finding, since: Time, pods: &mut Pods) -> stored::Finding {
    stored::Finding {
        redacted: None,
        without_strangers: None,
        rivals: false,
        ..finding(it, since, pods)
    }
}

fn history(history: &History, pods: &mut Pods) -> stored::History {
    let mut departed = Pods::default();
    let findings = history.closed.iter().map(|it| stored::ClosedFinding {
        closed: Stamp(it.closed),
        finding: past_finding(&it.finding, it.since, &mut departed),
    });
    let findings = findings.collect();
    for pod in departed.by_name_alone() {
        pods.0.entry(pod.uid.clone()).or_insert(pod);
    }
    stored::History {
        began: Stamp(history.began),
        findings,
        cut_until: history.cut_until.map(Stamp),
    }
}

fn finding(finding: &Finding, since: Time, pods: &mut Pods) -> stored::Finding {
    let words = &finding.problem;
    let has_secrets = words.redacted != words.message;
    stored::Finding {
        reason: finding.reason.to_string(),
        since: Stamp(since),
        regarding: object(&finding.on),
        owner: pods.owner(&finding.owner),
        holder: finding.holder.as_ref().map(|holder| pods.owner(holder)),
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

/// Each pod that the map mentions, once.
#[derive(Default)]
pub(super) struct Pods(BTreeMap<String, stored::Pod>);

impl Pods {
    /// Without their labels and annotations, which matter only to what is judged.
    pub(super) fn by_name_alone(self) -> impl Iterator<Item = stored::Pod> {
        self.0.into_values().map(|pod| stored::Pod {
            labels: Default::default(),
            ignore: None,
            ..pod
        })
    }

    fn uid(&mut self, pod: &PodRef) -> String {
        self.0
            .entry(pod.uid.0.clone())
            .or_insert_with(|| stored::Pod {
                uid: pod.uid.0.clone(),
                r#static: pod.is_static,
                namespace: pod.namespace.clone(),
                name: pod.name.clone(),
                workload: pod.workload.clone().map(|it| stored::Workload {
                    kind: it.kind.to_string(),
                    name: it.name,
                    api_version: it.api_version,
                    uid: it.uid,
                }),
                labels: pod.mapped_labels(),
                ignore: pod.ignore.clone().filter(|text| text.len() <= IGNORE_BYTES),
            });
        pod.uid.0.clone()
    }

    fn owner(&mut self, owner: &Owner) -> stored::Owner {
        let mut stored = stored::Owner {
            process: owner.program().map(|it| it.name.clone()),
            executable: owner.program().and_then(|it| it.executable.clone()),
            ..Default::default()
        };
        match owner {
            Owner::Pod { pod, container, .. } => {
                (stored.pod_uid, stored.container) = (Some(self.uid(pod)), container.clone())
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
}
