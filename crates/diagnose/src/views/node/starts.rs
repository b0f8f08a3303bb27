//! The containers that a probe ends before they listen.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{Container, Pod, PodUid, Time};

/// So many runs in a row show that the next will end alike.
const RUNS: u8 = 2;

/// One container's runs.
#[derive(Clone, Copy, Default)]
pub(super) struct Start {
    /// When the run began that is being watched.
    pub(super) run: Option<Time>,
    /// How far into it the container was last seen to listen nowhere.
    pub(super) silent_for: Option<Duration>,
    /// A call of its pod has failed, so it may be waiting for another.
    pub(super) was_waiting: bool,
    pub(super) cut_short: u8,
}

/// By pod and container.
#[derive(Default)]
pub(crate) struct Starts(BTreeMap<(PodUid, String), Start>);

impl Starts {
    pub(crate) fn is_cut_short(&self, pod: &Pod, container: &Container) -> bool {
        !self.0.is_empty()
            && self
                .of(pod, container)
                .is_some_and(|it| it.cut_short >= RUNS)
    }

    pub(super) fn of(&self, pod: &Pod, container: &Container) -> Option<Start> {
        self.0
            .get(&(pod.id.uid.clone(), container.name.clone()))
            .copied()
    }

    pub(super) fn set(&mut self, pod: &Pod, container: &Container, start: Start) {
        self.0
            .insert((pod.id.uid.clone(), container.name.clone()), start);
    }

    pub(crate) fn recall(&mut self, pod: PodUid, container: String) {
        self.0.entry((pod, container)).or_default().cut_short = RUNS;
    }
}
