//! Stored form to model.

use std::collections::HashMap;
use std::sync::Arc;

use portwatch_model::cluster::StoredMap;
use portwatch_model::{
    Address, AgentState, Binding, Claim, ClaimKind, ClosedFinding, Cut, Ebpf, Ephemeral, Finding,
    History, HostPort, Invalid, LeftOut, Limit, LimitKind, Listener, NodeMap, ObjectRef,
    OpenFinding, Owner, Part, PodRef, PodUid, Pool, Port, Program, Refusal, Severity, Silenced,
    SilencedFinding, Whose, Words,
};

use super::callers::read_caller;
use super::silenced::read_rule;
use super::text::text;
use super::{calls, failing, later, left_out, migration, pod_ports, pods, stored};

pub(super) fn known_format(format: u32) -> Result<(), Invalid> {
    if format == stored::FORMAT {
        Ok(())
    } else {
        Err(Invalid(format!(
            "it has format {format}, which needs a newer portwatch"
        )))
    }
}

pub(super) fn stored_map(node: &str, status: stored::Status) -> Result<StoredMap, String> {
    let (heartbeat, has_stopped) = (status.heartbeat.0, status.agent.stopped);
    map(node, status)
        .map(|map| StoredMap {
            map,
            heartbeat,
            has_stopped,
            accepted: Vec::new(),
        })
        .map_err(|why| why.0)
}

pub(super) fn map(node: &str, mut status: stored::Status) -> Result<NodeMap, Invalid> {
    known_format(status.format)?;
    migration::complete(node, &mut status);
    let pods = Pods::of(status.pods);
    let reserved = status
        .reserved_ports
        .iter()
        .map(|range| range.parse())
        .collect::<Result<_, _>>()?;
    let if_unknown = later::severity(&status.findings, &status.counts);
    let findings: Vec<_> = status
        .findings
        .into_iter()
        .map(|finding| pods.finding(node, finding, if_unknown))
        .collect();
    let pools = status.pools.into_iter().map(|pool| {
        Ok(Pool {
            ports: pool.ports.parse()?,
            owner: pods.owner(pool.owner),
        })
    });
    let stored_ports = status.listeners.len() + status.claims.len();
    let mut listeners = Vec::with_capacity(status.listeners.len());
    listeners.extend(
        status
            .listeners
            .into_iter()
            .filter_map(|listener| pods.listener(listener)),
    );
    let mut claims: Vec<_> = status
        .claims
        .into_iter()
        .filter_map(|claim| pods.claim(claim))
        .collect();
    listeners.sort();
    claims.sort();
    let unknown = stored_ports - listeners.len() - claims.len();
    let of_reader = (unknown > 0).then(|| Limit {
        kind: LimitKind::PortMap,
        detail:
            "Its port map has ports with a protocol, number or pod that this portwatch cannot read."
                .into(),
    });
    let misses_listeners = unknown > 0 || status.agent.misses_listeners == Some(true);
    let limits = status
        .agent
        .limits
        .into_iter()
        .chain(status.agent.omissions)
        .map(|it| Limit {
            kind: text(it.kind).as_str().into(),
            detail: text(it.detail),
        });
    let mut left_out = left_out::read(status.left_out.unwrap_or_default());
    let silenced = status
        .silenced
        .map(|it| pods.silenced(node, it, &mut left_out));
    let pod = |uid: &str| pods.0.get(uid).cloned();
    let failing = status.failing_calls.map(|stored| {
        let count = stored.len();
        let mut all = Vec::with_capacity(count);
        all.extend(
            stored
                .into_iter()
                .filter_map(|it| failing::read_call(it, pod)),
        );
        left_out.add(
            Whose::Anyone,
            Part::FailingCalls,
            (count - all.len()) as u32,
        );
        all
    });
    let losses = status.losses.into_iter();
    let losses = losses
        .filter_map(|it| failing::read_loss(it, pod))
        .collect();
    let mapped = pod_ports::read(status.pod_ports);
    let sampled = || Some(migration::calls_of_peers(status.peers?, &mapped));
    let calls = status
        .calls
        .map(|it| calls::read(it, &mapped))
        .or_else(sampled);
    Ok(NodeMap {
        node: text(node.into()),
        ephemeral: Ephemeral {
            range: status.ephemeral_range.parse()?,
            reserved,
        },
        node_ports: status.node_port_range.parse()?,
        listeners,
        pools: pools.collect::<Result<_, Invalid>>()?,
        claims,
        pods: mapped,
        refusals: status
            .refusals
            .into_iter()
            .filter_map(|it| pods.refusal(it))
            .collect(),
        failing,
        losses,
        findings,
        cuts: status
            .cuts
            .into_iter()
            .map(|cut| Cut {
                owner: pods.owner(cut.owner),
                ports: cut.ports,
            })
            .collect(),
        findings_cut: status.findings_cut,
        left_out,
        silenced,
        history: status.history.map(|it| pods.history(node, it)),
        calls: calls.map(Arc::new),
        agent: AgentState {
            version: text(status.agent.version),
            ebpf: match status.agent.ebpf.as_str() {
                "fexit" => Ebpf::Fexit,
                "kprobe" => Ebpf::Kprobe,
                "tracepoint" => Ebpf::Tracepoint,
                "disabled" => Ebpf::Disabled,
                _ => Ebpf::Unavailable(text(status.agent.ebpf_error)),
            },
            limits: limits.chain(of_reader).collect(),
            misses_listeners,
        },
    })
}

fn object(object: stored::Object) -> ObjectRef {
    ObjectRef {
        api_version: text(object.api_version),
        kind: text(object.kind).as_str().into(),
        namespace: object.namespace.map(text),
        name: text(object.name),
        uid: object.uid.map(text),
    }
}

fn words(stored: &stored::Finding) -> Words {
    let message = text(stored.message.clone());
    let Some(redacted) = stored.redacted.clone().map(text) else {
        return Words::plain(message);
    };
    Words {
        message,
        without_strangers: stored.without_strangers.clone().map(text),
        redacted,
    }
}

/// The pods that stored fields name by their uids.
pub(super) struct Pods(HashMap<String, Arc<PodRef>>);

impl Pods {
    pub(super) fn of(pods: Vec<stored::Pod>) -> Pods {
        Pods(pods::read(pods))
    }

    fn owner(&self, owner: stored::Owner) -> Owner {
        let program = owner.process.map(|name| Program {
            name: text(name),
            executable: owner.executable.map(text),
            pid: None,
        });
        match (owner.pod_uid, program) {
            (Some(uid), program) => match self.0.get(&uid) {
                Some(pod) => Owner::Pod {
                    pod: pod.clone(),
                    container: owner.container.map(text),
                    program,
                },
                None => Owner::UnlistedPod {
                    uid: PodUid(text(uid)),
                    container_id: owner.container_id.map(text),
                    program: program.unwrap_or_default(),
                },
            },
            (None, Some(program)) => Owner::Host {
                unit: owner.unit.map(text),
                program,
            },
            (None, None) if owner.kernel => Owner::Kernel,
            (None, None) => owner
                .object
                .map_or(Owner::Unknown, |other| Owner::Object(object(*other))),
        }
    }

    fn listener(&self, listener: stored::Listener) -> Option<Listener> {
        let address = Address::new(listener.address, listener.v6only);
        let binding = Binding {
            port: Port::new(listener.port)?,
            protocol: listener.protocol.parse().ok()?,
            address,
        };
        Some(Listener {
            binding,
            owner: self.owner(listener.owner),
            fixed: !listener.kernel_chosen,
            reuse_port: listener.reuse_port == Some(true),
        })
    }

    fn claim(&self, claim: stored::Claim) -> Option<Claim> {
        Some(Claim {
            wanted: HostPort {
                port: Port::new(claim.port)?,
                protocol: claim.protocol.parse().ok()?,
                host_ip: claim.host_ip,
            },
            pod: self.0.get(&claim.pod_uid)?.clone(),
            container: text(claim.container),
            kind: match (claim.host_network, claim.unmapped) {
                (true, _) => ClaimKind::HostNetwork,
                (false, true) => ClaimKind::Unmapped,
                (false, false) => ClaimKind::Mapped,
            },
            bound: !claim.unbound,
            terminating: claim.terminating,
        })
    }

    fn refusal(&self, refusal: stored::Refusal) -> Option<Refusal> {
        Some(Refusal {
            pod: match &refusal.pod_uid {
                Some(uid) => Some(self.0.get(uid)?.clone()),
                None => None,
            },
            called: Binding {
                port: Port::new(refusal.port)?,
                protocol: refusal.protocol.parse().ok()?,
                address: refusal.address.into(),
            },
            is_host_port: refusal.host_port,
            since: refusal.since.0,
            callers: refusal
                .callers
                .iter()
                .filter_map(|it| read_caller(it))
                .collect(),
        })
    }

    fn silenced(&self, node: &str, stored: stored::Silenced, left_out: &mut LeftOut) -> Silenced {
        let all = stored.findings.len();
        let findings = Vec::from_iter(stored.findings.into_iter().filter_map(|it| {
            let open = self.finding(node, it.finding, Severity::Warning);
            let of_pod = open.finding.owner.pod().map(|pod| pod.namespace.as_str());
            let by = read_rule(it.by, of_pod)?;
            Some(SilencedFinding { open, by })
        }));
        let unreadable = (all - findings.len()) as u32;
        left_out.add(Whose::Anyone, Part::Silenced, unreadable);
        Silenced {
            ignore: stored.ignore.into_iter().map(text).collect(),
            ignore_processes: stored.ignore_processes.into_iter().map(text).collect(),
            cut: stored.cut.saturating_add(unreadable),
            findings,
        }
    }

    fn history(&self, node: &str, stored: stored::History) -> History {
        let closed = stored.findings.into_iter().map(|it| {
            let OpenFinding { finding, since } = self.finding(node, it.finding, Severity::Warning);
            ClosedFinding {
                finding,
                since,
                closed: it.closed.0,
            }
        });
        History {
            began: stored.began.0,
            closed: closed.collect(),
            cuts: left_out::read_history_cuts(stored.cuts, stored.cut_until),
        }
    }

    fn finding(&self, node: &str, stored: stored::Finding, if_unknown: Severity) -> OpenFinding {
        self.finding_on(Some(node), stored, if_unknown)
    }

    pub(super) fn finding_on(
        &self,
        node: Option<&str>,
        stored: stored::Finding,
        if_unknown: Severity,
    ) -> OpenFinding {
        let problem = words(&stored);
        let finding = Finding {
            reason: later::reason(&stored.reason, if_unknown),
            node: node.map(|it| text(it.into())),
            on: object(stored.regarding),
            owner: self.owner(stored.owner),
            holder: stored.holder.map(|holder| self.owner(holder)),
            protocol: stored.protocol.and_then(|name| name.parse().ok()),
            address: stored.address,
            port: stored.port.and_then(Port::new),
            cause: text(stored.cause).into(),
            problem,
            occurred: stored.occurred.map(|stamp| stamp.0),
            others: stored.others,
        };
        OpenFinding {
            finding: Arc::new(finding),
            since: stored.since.0,
        }
    }
}
