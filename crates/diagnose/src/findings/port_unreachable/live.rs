//! The probes and hostPorts of a node's pods, judged by their sockets.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use portwatch_model::{
    Binding, CauseName, Claim, Container, ContainerKind, Finding, OpenFinding, Owner, Pod,
    PodPorts, Port, Probe, ProbeKind, Protocol, Reason,
};

use super::cause::Cause;
use crate::facts::callers::TurnedAway;
use crate::facts::declared;
use crate::facts::idle_ports::may_be_idle;
use crate::facts::ownership::are_siblings;
use crate::facts::reachability::{
    ending_probe, longest_run, outlasted, probe_targets, reaches, time_to_fail, was_ended_by,
};
use crate::facts::serving::{Gap, Miss, miss, miss_in};
use crate::views::node::{Listening, NodeView};
use crate::{Audience, Draft, Problem};

/// A container that no probe has restarted may be starting slowly for this long.
const SLOW_START: Duration = Duration::from_secs(300);

struct OtherPort {
    probe: ProbeKind,
    miss: Miss,
}

struct SlowStart {
    probe: ProbeKind,
    port: Port,
    allowed: Duration,
}

struct BehindHostPort {
    host_port: Port,
    miss: Miss,
    callers: TurnedAway,
}

struct Unreachable {
    probe: ProbeKind,
    target: IpAddr,
    open: Binding,
    is_on_host: bool,
}

pub(super) fn on_node(node: &NodeView) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for pod in node.pods.all().filter(|pod| !pod.terminating) {
        for container in &pod.containers {
            let failing = container
                .probes
                .iter()
                .filter(|probe| keeps_failing(node, pod, container, probe));
            drafts.extend(failing.filter_map(|probe| {
                unreachable(node, pod, container, probe)
                    .or_else(|| on_other_port(node, pod, container, probe))
            }));
            drafts.extend(slow_start(node, pod, container));
            drafts.extend(behind_host_ports(node, pod, container));
        }
    }
    drafts
}

fn slow_start(node: &NodeView, pod: &Pod, container: &Container) -> Option<Draft> {
    let probe = ending_probe(container).filter(|_| node.starts.is_cut_short(pod, container))?;
    let (port, owner) = (probe.port?, Owner::in_pod(&pod.id, Some(&container.name)));
    let problem = SlowStart {
        probe: probe.kind,
        port,
        allowed: time_to_fail(probe),
    };
    Some(Draft::on_node(&node.name, owner, problem).port(Protocol::Tcp, port))
}

/// Whether the container is slow to listen only because its bind has failed, which is one of these findings.
pub(crate) fn follows_from_bind<'a>(
    draft: &Draft,
    mut open: impl Iterator<Item = &'a OpenFinding>,
) -> bool {
    Cause::of(draft) == Some(Cause::SlowStart)
        && open.any(|OpenFinding { finding, .. }| {
            matches!(finding.reason, Reason::PortConflict | Reason::BindFailed)
                && finding.on == draft.on
        })
}

/// The new agent has seen none of the runs.
pub(super) fn resume(node: &mut NodeView, OpenFinding { finding, .. }: &OpenFinding) {
    if Cause::of(finding) == Some(Cause::SlowStart)
        && let Some((pod, container)) = finding.owner.pod_uid().zip(finding.owner.container())
    {
        node.starts.recall(pod.clone(), container.into());
    }
}

/// A container that its probe restarts has no socket in its back-off, nor at the start of its next run.
pub(super) fn stays_open(node: &NodeView, finding: &Finding) -> bool {
    let is_of_probe =
        finding.reason == Reason::PortUnreachable && Cause::of(finding) != Some(Cause::HostPort);
    let Some((pod, container)) = node
        .pods
        .container_named(&finding.owner)
        .filter(|(pod, it)| is_of_probe && it.restarts_always && !pod.terminating && !pod.finished)
    else {
        return false;
    };
    let Some(since) = container.running_since else {
        return true;
    };
    let is_starting = |probe: &Probe| {
        probe.port == finding.port && node.now.time.since(since) <= longest_run(pod, probe)
    };
    let is_silent = |ports: PodPorts| {
        ports
            .ports
            .iter()
            .all(|it| it.container != container.name || it.binding().is_none())
    };
    container.probes.iter().any(is_starting) && node.ports_of(pod).is_none_or(is_silent)
}

fn keeps_failing(node: &NodeView, pod: &Pod, container: &Container, probe: &Probe) -> bool {
    let Some(age) = container
        .running_since
        .map(|since| node.now.time.since(since))
    else {
        return false;
    };
    let killed_run = container
        .last_run
        .as_ref()
        .filter(|run| outlasted(probe, run));
    match probe.kind {
        ProbeKind::Readiness => container.started && !container.ready && age >= time_to_fail(probe),
        ProbeKind::Startup => {
            !container.started && (killed_run.is_some() || age >= time_to_fail(probe))
        }
        // One that outlives its threshold is passing, perhaps through a mesh's redirect.
        ProbeKind::Liveness => {
            let longest = longest_run(pod, probe);
            container.started
                && age <= longest
                && killed_run.is_some_and(|run| run.finished.since(run.started) <= longest)
        }
    }
}

fn unreachable(node: &NodeView, pod: &Pod, container: &Container, probe: &Probe) -> Option<Draft> {
    let (port, targets) = (probe.port?, probe_targets(pod, probe));
    let open: Vec<_> = node.listeners_of(pod, Protocol::Tcp, port).collect();
    let is_out_of_reach = |listener: &&Listening| {
        let (address, ip) = (
            listener.socket.binding.address,
            listener.socket.binding.address.ip(),
        );
        !reaches(&targets, address)
            && targets
                .iter()
                .all(|target| ip.is_loopback() || ip.is_ipv4() != target.is_ipv4())
    };
    if !open.iter().all(is_out_of_reach) {
        return None;
    }
    let (first, target) = (open.first()?, *targets.first()?);
    // A database's entry point listens on loopback while it sets up, and its probe is meant to fail then.
    let failing = probe.period * probe.failure_threshold.saturating_sub(1);
    let has_lasted = probe.kind != ProbeKind::Readiness || node.has_lasted(first, failing);
    let problem = Unreachable {
        probe: probe.kind,
        target,
        open: first.socket.binding,
        is_on_host: pod.host_network,
    };
    let draft = Draft::on_node(
        &node.name,
        Owner::in_pod(&pod.id, Some(&container.name)),
        problem,
    );
    Some(
        draft
            .binding(first.socket.binding)
            .once(has_lasted && node.sees_all_of(pod)),
    )
}

fn on_other_port(
    node: &NodeView,
    pod: &Pod,
    container: &Container,
    probe: &Probe,
) -> Option<Draft> {
    let (port, target) = (probe.port?, *probe_targets(pod, probe).first()?);
    // If anyone has the port, it is no wrong number, and may be a conflict.
    if node
        .namespace_of(pod)?
        .on_port(port)
        .any(|it| it.socket.binding.protocol == Protocol::Tcp)
    {
        return None;
    }
    let (ports, called) = (
        Arc::new(node.ports_of(pod)?),
        Binding {
            port,
            protocol: Protocol::Tcp,
            address: target.into(),
        },
    );
    let miss = miss_in(&ports, called, Some(&container.name)).filter(|it| it.gap.is_mismatch())?;
    let was_restarted = probe.kind != ProbeKind::Readiness
        && container
            .last_run
            .as_ref()
            .is_some_and(|run| was_ended_by(pod, probe, run));
    let unready_since = pod.readiness_changed.max(container.running_since?);
    let has_waited = !container.ready
        && node.now.time.since(unready_since) >= SLOW_START.max(time_to_fail(probe));
    // A standby stays unready on purpose, and its twin shows that the probe can pass.
    let is_twin =
        |other: &Pod| are_siblings(&other.id, &pod.id) && other.id.revision() == pod.id.revision();
    let is_standby = has_waited
        && node
            .pods
            .all()
            .any(|other| other.is_ready() && is_twin(other));
    let draft = Draft::on_node(
        &node.name,
        Owner::in_pod(&pod.id, Some(&container.name)),
        OtherPort {
            probe: probe.kind,
            miss,
        },
    );
    Some(
        draft
            .port(Protocol::Tcp, port)
            .once((was_restarted || has_waited && !is_standby) && !ports.is_partial),
    )
}

fn behind_host_ports(
    node: &NodeView,
    pod: &Pod,
    container: &Container,
) -> impl Iterator<Item = Draft> {
    let is_mapped = container.kind == ContainerKind::Regular && !pod.host_network;
    container.ports.iter().filter_map(move |declared| {
        let (protocol, port) = (declared.protocol, declared.container_port);
        let host_port = declared.host_port.filter(|_| is_mapped)?;
        let (called, callers) = node.turned_away(node.namespace_of(pod)?, pod, protocol, port)?;
        let miss = miss(&node.ports_of(pod)?.into(), called).filter(|it| it.gap.is_mismatch())?;
        let is_served = |(claim, behind): (Claim, Port)| {
            node.listeners_of(pod, claim.wanted.protocol, behind)
                .next()
                .is_some()
        };
        if may_be_idle(&miss) && !callers.has_a_pod() && declared::claims(pod).any(is_served) {
            return None;
        }
        let owner = Owner::in_pod(&pod.id, Some(&container.name));
        Some(
            Draft::on_node(
                &node.name,
                owner,
                BehindHostPort {
                    host_port,
                    miss,
                    callers,
                },
            )
            .port(protocol, port),
        )
    })
}

impl Problem for OtherPort {
    fn reason(&self) -> Reason {
        Reason::PortUnreachable
    }

    fn cause(&self) -> CauseName {
        Cause::OtherPort.into()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let fix = match self.miss.gap {
            Gap::OtherProtocol => "A probe cannot check a UDP port, so use an exec probe.".into(),
            _ => self.miss.fix("the probe's port"),
        };
        format!(
            "{} keeps failing its {} probe of {}: that port is closed, and it listens {}. {fix}",
            to.subject(&about.owner),
            self.probe.as_str(),
            self.miss.called.socket_address(),
            self.miss.place(to),
        )
    }
}

impl Problem for SlowStart {
    fn reason(&self) -> Reason {
        Reason::PortUnreachable
    }

    fn cause(&self) -> CauseName {
        Cause::SlowStart.into()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let fix = match self.probe {
            ProbeKind::Startup => "raise the failureThreshold of its startupProbe",
            _ => "add a startupProbe of that port, which holds off the liveness probe",
        };
        format!(
            "{} keeps being killed before it listens: its {} probe of tcp port {} gives it about {} s. If it only needs longer to start, {fix}.",
            to.subject(&about.owner),
            self.probe.as_str(),
            self.port,
            self.allowed.as_secs(),
        )
    }
}

impl Problem for BehindHostPort {
    fn reason(&self) -> Reason {
        Reason::PortUnreachable
    }

    fn cause(&self) -> CauseName {
        Cause::HostPort.into()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        format!(
            "{} has the hostPort {}, which leads to {}, but it listens {}. {} {}",
            to.subject(&about.owner),
            self.host_port,
            self.miss.called,
            self.miss.place(to),
            self.callers.sentence(to),
            self.miss.fix("containerPort"),
        )
    }
}

impl Problem for Unreachable {
    fn reason(&self) -> Reason {
        Reason::PortUnreachable
    }

    fn cause(&self) -> CauseName {
        if self.open.address.ip().is_loopback() {
            Cause::Loopback.into()
        } else {
            Cause::OtherFamily.into()
        }
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let advice = match (self.open.address.ip().is_loopback(), self.target) {
            // The wildcard would open it to the node's network.
            (true, _) if self.is_on_host => {
                &format!("Set the probe's host to {}.", self.open.address.ip())
            }
            (true, IpAddr::V4(_)) => "Listen on 0.0.0.0.",
            (true, IpAddr::V6(_)) => "Listen on [::].",
            (false, _) => "Listen on [::] without IPV6_V6ONLY, which takes both families.",
        };
        format!(
            "{} keeps failing its {} probe of {}: the port is open only on {}. {advice}",
            to.subject(&about.owner),
            self.probe.as_str(),
            SocketAddr::new(self.target, self.open.port.get()),
            self.open.socket_address(),
        )
    }
}
