//! Where the kubelet's probes go, and how their failure shows. No status reports a probe's result.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use portwatch_model::{Address, Container, Exit, Pod, Probe, ProbeKind, Run};

/// Where the probe connects. Empty if that is not this pod, or cannot be told.
pub(crate) fn probe_targets(pod: &Pod, probe: &Probe) -> Vec<IpAddr> {
    match probe.host.as_deref() {
        None => pod.ips.first().copied().into_iter().collect(),
        Some("localhost") if pod.host_network => {
            vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        }
        Some(host) => {
            let is_own = |ip: &IpAddr| pod.ips.contains(ip) || pod.host_network && ip.is_loopback();
            host.parse().ok().filter(is_own).into_iter().collect()
        }
    }
}

/// Whether a socket at `address` gets the probe.
pub(crate) fn reaches(targets: &[IpAddr], address: Address) -> bool {
    targets.iter().any(|&target| address.covers(target))
}

/// How long into a run a probe that always fails takes to reach its threshold, at most.
pub(crate) fn time_to_fail(probe: &Probe) -> Duration {
    probe.initial_delay + probe.period * probe.failure_threshold
}

/// The longest that a container lives whose liveness or startup probe always fails.
pub(crate) fn longest_run(pod: &Pod, probe: &Probe) -> Duration {
    time_to_fail(probe) + probe.period + pod.grace
}

/// Whether the run lasted long enough for the probe to have ended it.
pub(crate) fn outlasted(probe: &Probe, run: &Run) -> bool {
    run.finished.since(run.started) + probe.period >= time_to_fail(probe)
}

/// Whether the run ended as one does that the probe has ended.
pub(crate) fn was_ended_by(pod: &Pod, probe: &Probe, run: &Run) -> bool {
    let was_stopped = Exit::of_code(run.exit_code) != Exit::Failed && !run.out_of_memory;
    was_stopped
        && outlasted(probe, run)
        && run.finished.since(run.started) <= longest_run(pod, probe)
}

/// The probe that ends the container if it does not come up. A startup probe holds off the liveness probe.
pub(crate) fn ending_probe(container: &Container) -> Option<&Probe> {
    let of_kind = |kind| container.probes.iter().find(|it| it.kind == kind);
    of_kind(ProbeKind::Startup).or_else(|| of_kind(ProbeKind::Liveness))
}

/// A socket here takes only what was meant for it, as a local DNS cache does.
pub(crate) fn is_local_only(ip: IpAddr) -> bool {
    ip.is_loopback() || matches!(ip, IpAddr::V4(ip) if ip.is_link_local())
}
