//! When each namespace is read.

use std::collections::VecDeque;
use std::time::Duration;

use portwatch_model::{Answer, ContainerKind, Depth, NetnsId, Network, Query, Reply, Time};

use crate::view::{Namespace, NodeView};

/// For the host, and for pods that are young or not Ready.
const TICK: Duration = Duration::from_secs(5);
/// For the other pods, and for the host's connections.
const SWEEP: Duration = Duration::from_secs(30);
const THOROUGH: Duration = Duration::from_secs(300);
const YOUNG: Duration = Duration::from_secs(60);
/// An interval stretches to this many times what its work took. With the rest, that holds 1% of a core.
const CORE_SHARE: u32 = 150;
/// A failed bind waits for at most this many namespaces to be read.
const BATCH: usize = 32;
/// A batch this dear has searched every descriptor of a crowded node, and so might each that follows.
const DEAR_BATCH: Duration = Duration::from_millis(50);
/// Sweeps that skip their dumps alternate with one that does not, so the interval follows the mean of this many.
const SWEEPS_IN_MEAN: usize = 4;

#[derive(Default)]
pub(crate) struct Schedule {
    ticked: Option<Time>,
    searched: Option<Time>,
    swept: Option<Time>,
    queue: VecDeque<Query>,
    phase: Phase,
    /// What the sweep in progress has taken so far.
    sweeping: Option<Duration>,
    batch_cost: Duration,
    /// The first sweep is left out, since it finds every holder.
    recent_costs: VecDeque<Duration>,
    pub(crate) sweep_cost: Duration,
    pub(crate) sweeps: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Resting,
    Namespaces,
    Listeners,
    FollowUps,
}

/// Ticks are never exact, and a clock can be set back.
fn is_due(last: Option<Time>, interval: Duration, now: Time) -> bool {
    last.is_none_or(|last| now < last || now.since(last) + TICK / 2 >= interval)
}

impl Schedule {
    pub(crate) fn sweep_interval(&self) -> Duration {
        let mean =
            self.recent_costs.iter().sum::<Duration>() / self.recent_costs.len().max(1) as u32;
        SWEEP.max(mean * CORE_SHARE)
    }

    pub(crate) fn is_resting(&self) -> bool {
        self.phase == Phase::Resting
    }

    pub(crate) fn wake(&self) -> Time {
        self.ticked.map_or(Time(0), |at| at + TICK)
    }

    pub(crate) fn hear(&mut self, answer: &Answer) {
        if matches!(answer.query, Query::Listeners { .. }) {
            self.batch_cost += answer.cost;
        }
        if let (Some(total), Reply::Listeners(_) | Reply::Namespaces { .. }) =
            (&mut self.sweeping, &answer.reply)
        {
            *total += answer.cost;
        }
    }

    /// The next batch of this tick's work. Each is asked for only once the one before has been answered.
    pub(crate) fn queries(&mut self, node: &NodeView) -> Vec<Query> {
        let now = node.now;
        while self.queue.is_empty() {
            self.phase = match self.phase {
                Phase::Resting if self.ticked.is_some_and(|at| at <= now && now < at + TICK) => {
                    return Vec::new();
                }
                Phase::Resting => {
                    let thorough = is_due(self.searched, THOROUGH, now);
                    self.ticked = Some(now);
                    self.searched = if thorough { self.ticked } else { self.searched };
                    if is_due(self.swept, self.sweep_interval(), now) {
                        (self.swept, self.sweeping) = (self.ticked, Some(Duration::ZERO));
                    }
                    let depth = if self.sweeping.is_some() || is_stirring(node) {
                        Depth::New
                    } else {
                        Depth::Hinted
                    };
                    self.queue.push_back(Query::Namespaces(if thorough {
                        Depth::All
                    } else {
                        depth
                    }));
                    Phase::Namespaces
                }
                Phase::Namespaces => {
                    let due = node
                        .namespaces
                        .iter()
                        .filter(|(_, it)| wants_listeners(node, it, self.sweeping.is_some()));
                    self.queue.extend(due.map(|(&netns, it)| Query::Listeners {
                        netns,
                        lazy: it.is_in_sight,
                    }));
                    Phase::Listeners
                }
                Phase::Listeners => {
                    if let Some(total) = self.sweeping.take() {
                        self.recent_costs.truncate(SWEEPS_IN_MEAN - 1);
                        if self.sweeps > 0 {
                            self.recent_costs.push_front(total);
                        }
                        (self.sweep_cost, self.sweeps) = (total, self.sweeps + 1);
                    }
                    self.queue.extend(
                        node.namespaces
                            .iter()
                            .flat_map(|(&id, namespace)| follow_ups(id, namespace, now)),
                    );
                    Phase::FollowUps
                }
                Phase::FollowUps => {
                    self.phase = Phase::Resting;
                    return Vec::new();
                }
            };
        }
        // Each batch with a new socket costs a search of every descriptor, so the first sweep is one batch.
        let was_dear = std::mem::take(&mut self.batch_cost) >= DEAR_BATCH;
        let size = match self.phase {
            Phase::Listeners if self.sweeps == 0 || was_dear => usize::MAX,
            Phase::Listeners => BATCH,
            _ => 1,
        };
        self.queue.drain(..size.min(self.queue.len())).collect()
    }
}

/// Whether a pod has just come or restarted, and so may have a namespace that is not known.
fn is_stirring(node: &NodeView) -> bool {
    node.pods.all().any(|pod| {
        let starts = pod
            .containers
            .iter()
            .filter_map(|container| container.running_since);
        starts
            .chain([pod.created])
            .any(|start| node.now.since(start) < YOUNG)
    })
}

fn wants_listeners(node: &NodeView, namespace: &Namespace, is_sweep: bool) -> bool {
    let is_young = |since: Option<Time>| since.is_some_and(|since| node.now.since(since) < YOUNG);
    let is_restless = namespace.pod().is_none_or(|uid| {
        let containers = node
            .pods
            .get(uid)
            .filter(|pod| !pod.finished)
            .into_iter()
            .flat_map(|pod| &pod.containers);
        let mut serving = containers
            .filter(|it| matches!(it.kind, ContainerKind::Regular | ContainerKind::Sidecar));
        serving.any(|container| !container.ready || is_young(container.running_since))
    });
    let has_news =
        namespace.has_changed || is_young(namespace.appeared) || !namespace.closed.is_empty();
    // The first poll finds every holder, so it says little of what the next will take.
    let cost = if node.now.since(namespace.appeared.unwrap_or_default()) < 2 * TICK {
        Duration::ZERO
    } else {
        namespace.cost
    };
    let is_affordable = is_due(
        namespace.polled,
        (cost * CORE_SHARE).clamp(TICK, SWEEP),
        node.now,
    );
    namespace.polled.is_none() || is_sweep || is_affordable && (is_restless || has_news)
}

fn follow_ups(id: NetnsId, namespace: &Namespace, now: Time) -> impl Iterator<Item = Query> {
    let (counted, cost) = namespace.counted.unzip();
    let cost = cost.unwrap_or_default();
    let usual = match namespace.network {
        _ if namespace.is_crowded() => Some(TICK),
        // No finding waits for this count, and it is the dearest thing that the agent does on a busy node.
        Network::Host => Some((cost * 3000).clamp(SWEEP, 4 * SWEEP)),
        _ => None,
    };
    let counts = usual.is_some_and(|usual| is_due(counted, usual.max(cost * CORE_SHARE * 2), now));
    counts
        .then_some(Query::Connections(id))
        .into_iter()
        .chain(namespace.has_unconfirmed().then_some(Query::Containers(id)))
}
