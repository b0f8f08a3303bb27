//! The kubelet probes a pod's address from outside, so a port that is open only on loopback never answers.

use std::net::{IpAddr, SocketAddr};

use portwatch_model::{Binding, Container, Owner, Pod, Probe, ProbeKind, Protocol, Reason};

use super::{Needs, Rule};
use crate::facts::reachability::{longest_run, outlasted, probe_targets, reaches, time_to_fail};
use crate::node::view::{Listening, NodeView};
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    needs: Needs::LivePods,
    ..Rule::NONE
};

struct Unreachable {
    probe: ProbeKind,
    target: IpAddr,
    open: Binding,
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for pod in node.pods.all().filter(|pod| !pod.terminating) {
        for container in &pod.containers {
            let failing = container
                .probes
                .iter()
                .filter(|probe| keeps_failing(node, pod, container, probe));
            drafts.extend(failing.filter_map(|probe| unreachable(node, pod, container, probe)));
        }
    }
    drafts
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

impl Problem for Unreachable {
    fn reason(&self) -> Reason {
        Reason::PortUnreachable
    }

    fn cause(&self) -> &str {
        if self.open.address.ip().is_loopback() {
            "loopback"
        } else {
            "other-family"
        }
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let advice = match (self.open.address.ip().is_loopback(), self.target) {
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
