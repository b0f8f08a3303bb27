//! What shows that a failed bind has a victim. `docs/findings.md` has the same table.

use std::time::Duration;

use portwatch_model::{
    Container, Exit, Launch, Moment, Pod, Probe, ProbeKind, Program, Protocol, Run,
};

use super::deaths::{Deaths, PATTERN};
use super::excuse::Excuse;
use super::failure::Failure;
use super::tries::{AFTERMATH, Loser, Tries};
use crate::facts::reachability::{longest_run, outlasted, probe_targets, reaches, time_to_fail};
use crate::views::node::NodeView;

/// A status gives its times in whole seconds, rounded down.
pub(crate) const ROUNDING: Duration = Duration::from_secs(1);

/// What came of a failed bind that is a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Harm {
    /// The container's run ends with the loser's, and the container fails or is restarted.
    ContainerEnds,
    /// A probe of the lost port restarts the container, or keeps it unready.
    FailsProbe,
    /// The loser is the container's own probe.
    IsFailingProbe(ProbeKind),
    Dies,
    /// Nothing excuses it, so it wanted the port and does without.
    LacksPort,
}

impl Harm {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Harm::ContainerEnds => "container-ends",
            Harm::FailsProbe => "fails-probe",
            Harm::IsFailingProbe(_) => "is-failing-probe",
            Harm::Dies => "dies",
            Harm::LacksPort => "lacks-port",
        }
    }

    /// The harm that shows by now, and would outweigh an excuse.
    pub(crate) fn of(failure: &Failure, node: &NodeView, deaths: &Deaths) -> Option<Harm> {
        if ends_container(failure, node) {
            return Some(Harm::ContainerEnds);
        }
        if let Some((pod, container)) = failure.container(node) {
            let probed = Probed {
                failure,
                node,
                pod,
                container,
            };
            if let Some(probe) = container
                .probes
                .iter()
                .find(|probe| probed.is_failing_probe(probe, deaths.like(failure, failure.into())))
            {
                return Some(Harm::IsFailingProbe(probe.kind));
            }
            if container
                .probes
                .iter()
                .any(|probe| probed.fails_probe(probe))
            {
                return Some(Harm::FailsProbe);
            }
        }
        dies(failure, node, deaths).then_some(Harm::Dies)
    }
}

/// For how long after a try a probe may still show harm.
pub(crate) fn probes_take(failure: &Failure, node: &NodeView) -> Duration {
    let Some((pod, container)) = failure.container(node) else {
        return Duration::ZERO;
    };
    let is_concerned = |probe: &&Probe| match probe.port {
        Some(port) => Some(port) == failure.attempt.port,
        None => failure.loser.exec_starter().is_some(),
    };
    container
        .probes
        .iter()
        .filter(is_concerned)
        .map(|probe| longest_run(pod, probe))
        .max()
        .unwrap_or_default()
}

pub(crate) fn ends_container(failure: &Tries, node: &NodeView) -> bool {
    let Loser::Traced { process, launch } = &failure.loser else {
        return true;
    };
    // A loser that was stopped or killed went with its container, and not the other way round.
    let was_ended = failure
        .ending
        .is_some_and(|ending| matches!(ending.exit, Exit::Stopped | Exit::Killed));
    if process.origin.pod().is_none() || failure.loser.exec_starter().is_some() || was_ended {
        return false;
    }
    let is_restarted = match failure.container(node) {
        Some((_, container)) => container.restarts_always,
        // Most are, and with no watch nobody will tell.
        None => node.pods.live_since.is_none(),
    };
    let is_harmed_by = |exit| exit == Exit::Failed || exit == Exit::Clean && is_restarted;
    if *launch == Launch::Init {
        return failure.early_exit().is_some_and(is_harmed_by);
    }
    node.pods.ended_run(&process.origin).is_some_and(|run| {
        run.finished <= failure.last.time + AFTERMATH
            && !run.out_of_memory
            && is_harmed_by(Exit::of_code(run.exit_code))
    })
}

fn dies(failure: &Failure, node: &NodeView, deaths: &Deaths) -> bool {
    if failure.loser.pod().is_none() && !Excuse::DrawsReservedPort.covers(failure, node) {
        return failure.has_died();
    }
    failure.loser.exec_starter().is_none() && deaths.like(failure, failure.into()).len() >= PATTERN
}

/// A failure in a container that has probes.
struct Probed<'a> {
    failure: &'a Failure,
    node: &'a NodeView,
    pod: &'a Pod,
    container: &'a Container,
}

impl Probed<'_> {
    fn is_failing_probe(&self, probe: &Probe, deaths: &[Moment]) -> bool {
        let Some(starter) = self
            .failure
            .loser
            .exec_starter()
            .filter(|_| !probe.command.is_empty())
        else {
            return false;
        };
        let gaps = || deaths.windows(2).map(|pair| pair[1].since(pair[0]));
        let is_named = probe
            .command
            .iter()
            .any(|word| Program::cut_name(word) == starter);
        let is_the_probe = if is_named {
            let needed = if probe.kind == ProbeKind::Readiness {
                PATTERN
            } else {
                PATTERN.min(probe.failure_threshold as usize)
            };
            deaths.len() >= needed.max(1) && gaps().all(|gap| gap <= 2 * probe.period + AFTERMATH)
        } else {
            // A script that ends by running another program leaves no name, and then only the rhythm tells.
            deaths.len() >= PATTERN
                && gaps().all(|gap| gap.abs_diff(probe.period) <= probe.period / 4)
        };
        is_the_probe
            && match probe.kind {
                ProbeKind::Readiness => {
                    self.is_running() && self.container.started && !self.container.ready
                }
                ProbeKind::Startup if self.is_running() => !self.container.started,
                ProbeKind::Startup | ProbeKind::Liveness => self.was_restarted_by(probe),
            }
    }

    fn fails_probe(&self, probe: &Probe) -> bool {
        let (failure, targets) = (self.failure, probe_targets(self.pod, probe));
        let is_of_lost_port = failure.attempt.protocol == Protocol::Tcp
            && probe.port.is_some()
            && probe.port == failure.attempt.port
            && failure.loser.exec_starter().is_none()
            && reaches(&targets, failure.attempt.address)
            && !failure
                .holdings()
                .any(|held| reaches(&targets, held.address));
        if !is_of_lost_port {
            return false;
        }
        if probe.kind != ProbeKind::Readiness {
            return self.was_restarted_by(probe);
        }
        // Where its own container answers the probe, staying unready is a slow start.
        let is_answered_within = failure.scene.is_held_within
            && failure
                .scene
                .own
                .iter()
                .any(|it| reaches(&targets, it.binding.address));
        let has_waited = self.node.now.moment.since(failure.first.moment) >= time_to_fail(probe);
        has_waited
            && self.is_running()
            && self.container.started
            && !self.container.ready
            && failure.ending.is_none()
            && !is_answered_within
    }

    /// Whether the status is of the loser's own run.
    fn is_running(&self) -> bool {
        let id = self
            .failure
            .origin()
            .and_then(|origin| origin.container_id());
        self.container.running_since.is_some() && self.container.id.as_deref() == id
    }

    fn was_restarted_by(&self, probe: &Probe) -> bool {
        let was_stopped =
            |run: &Run| Exit::of_code(run.exit_code) != Exit::Failed && !run.out_of_memory;
        self.failure
            .origin()
            .and_then(|origin| self.node.pods.ended_run(origin))
            .is_some_and(|run| {
                let is_in_time =
                    run.finished <= self.failure.last.time + longest_run(self.pod, probe);
                // A Job that has finished exits as one does that was asked to.
                let is_unfinished = self.container.restarts_always || run.exit_code != 0;
                is_in_time
                    && is_unfinished
                    && was_stopped(run)
                    && outlasted(
                        probe,
                        &Run {
                            finished: run.finished + ROUNDING,
                            ..run.clone()
                        },
                    )
            })
    }
}
