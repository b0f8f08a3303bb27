//! Follows each container's start, for those that a probe ends before they listen.

use std::sync::Arc;
use std::time::Duration;

use portwatch_model::{Binding, Container, Pod, Probe, Protocol};

use super::NodeView;
use super::starts::{Start, Starts};
use crate::facts::reachability::{
    ending_probe, longest_run, probe_targets, time_to_fail, was_ended_by,
};
use crate::facts::serving::{Gap, miss_in};

/// A young pod's listeners are polled this often.
const POLL: Duration = Duration::from_secs(5);

impl NodeView {
    pub(crate) fn follow_starts(&mut self) {
        let mut starts = Starts::default();
        for pod in self.pods.all().filter(|it| !it.terminating && !it.finished) {
            for container in pod.containers.iter().filter(|it| it.restarts_always) {
                if let Some(start) = self.follow_start(pod, container) {
                    starts.set(pod, container, start);
                }
            }
        }
        self.starts = starts;
    }

    /// None once the container has come up.
    fn follow_start(&self, pod: &Pod, container: &Container) -> Option<Start> {
        let probe = ending_probe(container)?;
        if container
            .running_since
            .is_some_and(|it| self.now.time.since(it) > longest_run(pod, probe))
        {
            return None;
        }
        // The kubelet's first probe can come at once, and so can its last a period early.
        let earliest_end = time_to_fail(probe).saturating_sub(probe.period);
        let mut start = self.starts.of(pod, container).unwrap_or_default();
        if let Some(run) = container
            .last_run
            .as_ref()
            .filter(|it| start.run == Some(it.started))
        {
            let was_silent = start.silent_for.is_some_and(|it| it + POLL >= earliest_end);
            let is_cut_short = was_silent && !start.was_waiting && was_ended_by(pod, probe, run);
            start = Start {
                cut_short: if is_cut_short {
                    start.cut_short.saturating_add(1)
                } else {
                    0
                },
                ..Start::default()
            };
        }
        let Some(since) = container.running_since else {
            return Some(start);
        };
        if start.run != Some(since) {
            start = Start {
                run: Some(since),
                cut_short: start.cut_short,
                ..Start::default()
            };
        }
        start.was_waiting |= self
            .record
            .has_failed_calls(&pod.id.uid, self.now.moment_of(since));
        let polled = self
            .namespace_of(pod)
            .and_then(|it| it.polled)
            .map(|at| self.now.at(at).time);
        let Some(age) = polled.filter(|at| *at >= since).map(|at| at.since(since)) else {
            return Some(start);
        };
        if self.listens_nowhere(pod, container, probe)? {
            start.silent_for = Some(age);
        } else if age < earliest_end {
            return None;
        }
        Some(start)
    }

    /// None where that cannot be told. A port that another holds may be a conflict.
    fn listens_nowhere(&self, pod: &Pod, container: &Container, probe: &Probe) -> Option<bool> {
        let called = Binding {
            port: probe.port?,
            protocol: Protocol::Tcp,
            address: (*probe_targets(pod, probe).first()?).into(),
        };
        let is_taken = self
            .namespace_of(pod)?
            .on_port(called.port)
            .next()
            .is_some();
        let ports = Arc::new(
            self.ports_of(pod)
                .filter(|it| !it.is_partial && !it.has_nat)?,
        );
        let miss = miss_in(&ports, called, Some(&container.name));
        Some(!is_taken && miss.is_some_and(|it| it.gap == Gap::Nowhere))
    }
}
