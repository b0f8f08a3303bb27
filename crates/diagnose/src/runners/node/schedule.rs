//! When each namespace is read.

use std::collections::VecDeque;
use std::time::Duration;

use portwatch_model::{
    Answer, AskAddresses, AskCalls, AskConnections, AskLead, AskListeners, AskNamespaces,
    AskPodNames, AskWalk, Depth, Detail, Exchange, Moment, NetnsId, Network, Query,
};

use super::budget::{Budget, Work};
use super::call_walks::CallWalks;
use super::listener_room::rooms;
use super::walks::{count_interval, is_conntrack_due};
use crate::views::node::{Namespace, NodeView, RESTART_WINDOW, Visibility};

/// For the host, and for pods that are young or not Ready.
const TICK: Duration = Duration::from_secs(5);
/// For the other pods, and for the host's connections.
const SWEEP: Duration = Duration::from_secs(30);
/// For new processes, while no pod changes.
const CENSUS: Duration = Duration::from_secs(120);
const THOROUGH: Duration = Duration::from_secs(300);
/// Those two are this many times longer with the tracer, which tells of a process that opens a port or calls.
const WITH_EVENTS: u32 = 3;
const YOUNG: Duration = Duration::from_secs(60);
/// For the connections of a container that has just restarted.
const SAMPLE_EVERY: Duration = Duration::from_millis(250);
/// A failed bind waits for at most this many namespaces to be read.
const BATCH: usize = 32;
/// A batch this costly has searched every descriptor of a crowded node, and so might each that follows.
const COSTLY_BATCH: Duration = Duration::from_millis(50);
/// Sweeps that skip their dumps alternate with one that does not, so the interval follows the mean of this many.
const SWEEPS_IN_MEAN: usize = 4;

/// The routine work of each tick.
#[derive(Default)]
pub(super) struct Schedule {
    ticked: Option<Moment>,
    searched: Option<Moment>,
    swept: Option<Moment>,
    /// When new processes were last looked for.
    counted: Option<Moment>,
    /// When the node's addresses were last asked for.
    addressed: Option<Moment>,
    queue: VecDeque<Query>,
    phase: Phase,
    walks: CallWalks,
    /// The walks have been looked at since the pods were first listed.
    has_tried_walks: bool,
    /// What the sweep in progress has taken so far.
    sweeping: Option<Duration>,
    batch_cost: Duration,
    conntrack_cost: Duration,
    /// Conntrack is not asked where calls lead before then.
    next_leads: Moment,
    next_sample: Moment,
    /// The first sweep is left out, since it finds every holder.
    recent_costs: VecDeque<Duration>,
    pub(super) sweep_cost: Duration,
    pub(super) sweeps: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Resting,
    Namespaces,
    Calls,
    Listeners,
    /// The holders that a poll spared, where they turn out to matter, and the listeners that now have room.
    Reviews,
    FollowUps,
    Flows,
    Walks,
}

/// Ticks are never exact.
fn is_due(last: Option<Moment>, interval: Duration, now: Moment) -> bool {
    last.is_none_or(|last| now.since(last) + TICK / 2 >= interval)
}

impl Schedule {
    pub(super) fn sweep_interval(&self, budget: &Budget) -> Duration {
        let mean =
            self.recent_costs.iter().sum::<Duration>() / self.recent_costs.len().max(1) as u32;
        SWEEP.max(budget.pause(Work::Listeners, mean))
    }

    pub(super) fn is_resting(&self) -> bool {
        self.phase == Phase::Resting
    }

    pub(super) fn wake(&self) -> Moment {
        self.ticked.map_or(Moment(0), |at| at + TICK)
    }

    /// None while no restarted container is watched.
    pub(super) fn next_sample(&self, node: &NodeView) -> Option<Moment> {
        (node.traffic.watched() > 0).then_some(self.next_sample)
    }

    /// The queries about restarted containers, if they are due. They go before a tick's work.
    pub(super) fn samples(&mut self, node: &mut NodeView) -> Vec<Query> {
        let now = node.now.moment;
        if self.next_sample(node).is_none_or(|due| now < due) {
            return Vec::new();
        }
        self.next_sample = now + SAMPLE_EVERY;
        node.traffic.queries(node.host_id, node.watch.is_sample)
    }

    pub(super) fn hear(&mut self, answer: &Answer, node: &NodeView, budget: &mut Budget) {
        match answer.exchange {
            Exchange::Walk(AskWalk { port: None, .. }, _) => self.walks.charge(answer.cost, budget),
            Exchange::Listeners(..) => self.batch_cost += answer.cost,
            Exchange::Flows(..) => self.conntrack_cost = self.conntrack_cost.max(answer.cost),
            Exchange::Lead(..) => {
                let pause = budget.pause(Work::RoutineWalk, answer.cost).max(TICK);
                self.next_leads = self.next_leads.max(node.now.moment + pause);
            }
            Exchange::Walk(_, Some(_)) => {
                let pause =
                    budget.pause(Work::Samples, answer.cost * node.traffic.watched() as u32);
                self.next_sample = self
                    .next_sample
                    .max(node.now.moment + pause.min(RESTART_WINDOW));
            }
            _ => {}
        }
        if let (Some(total), Exchange::Listeners(_, Some(_)) | Exchange::Namespaces(..)) =
            (&mut self.sweeping, &answer.exchange)
        {
            *total += answer.cost;
        }
    }

    /// The next batch of this tick's work. Each is asked for only once the one before has been answered.
    pub(super) fn queries(&mut self, node: &NodeView, budget: &Budget) -> Vec<Query> {
        let now = node.now.moment;
        while self.queue.is_empty() {
            self.phase = match self.phase {
                Phase::Resting if self.ticked.is_some_and(|at| now < at + TICK) => {
                    // The first map is written once the pods are listed, and is to have their connections.
                    if self.has_tried_walks || !node.pods.was_listed {
                        return Vec::new();
                    }
                    Phase::Walks
                }
                Phase::Resting => {
                    let stretch = if node.watch.is_sample { 1 } else { WITH_EVENTS };
                    let thorough = is_due(self.searched, THOROUGH * stretch, now);
                    self.ticked = Some(now);
                    self.searched = if thorough { self.ticked } else { self.searched };
                    if is_due(self.swept, self.sweep_interval(budget), now) {
                        (self.swept, self.sweeping) = (self.ticked, Some(Duration::ZERO));
                    }
                    // A pod's processes outlast the news of its end.
                    let has_pod_news = node.pods.changed.is_some_and(|at| now.since(at) < CENSUS);
                    let wants_census = has_pod_news || is_due(self.counted, CENSUS * stretch, now);
                    let depth = if thorough {
                        Depth::All
                    } else if self.sweeping.is_some() && wants_census || has_starting_pod(node) {
                        Depth::New
                    } else {
                        Depth::Hinted
                    };
                    if depth != Depth::Hinted {
                        self.counted = Some(now);
                    }
                    self.queue.push_back(AskNamespaces { depth }.into());
                    self.walks.begin_tick();
                    Phase::Namespaces
                }
                Phase::Namespaces => {
                    // They tell the node's own calls from others'. A bridge gets its address with its first pod.
                    let may_have_changed =
                        || has_starting_pod(node) || node.record.has_returning_callers();
                    let is_due = |interval| is_due(self.addressed, interval, now);
                    let wants_addresses = is_due(THOROUGH) || is_due(SWEEP) && may_have_changed();
                    if let Some(netns) = node.host_id.filter(|_| wants_addresses) {
                        self.addressed = Some(now);
                        self.queue.push_back(AskAddresses { netns }.into());
                    }
                    self.queue.push_back(AskCalls {}.into());
                    Phase::Calls
                }
                Phase::Calls => {
                    let due = rooms(node).filter(|(_, it, _)| {
                        wants_listeners(node, it, self.sweeping.is_some(), budget)
                    });
                    self.queue.extend(due.map(|(netns, it, room)| {
                        Query::Listeners(AskListeners {
                            netns,
                            room,
                            detail: if it.visibility == Visibility::Lost {
                                Detail::Full
                            } else {
                                Detail::Changes
                            },
                        })
                    }));
                    Phase::Listeners
                }
                Phase::Listeners => {
                    self.queue
                        .extend(rooms(node).filter_map(|(netns, it, room)| {
                            let detail = match it.wants_review() {
                                true => Detail::Full,
                                false => it
                                    .counts
                                    .gain_by(room, it.room)
                                    .then_some(Detail::Changes)?,
                            };
                            Some(Query::Listeners(AskListeners {
                                netns,
                                detail,
                                room,
                            }))
                        }));
                    Phase::Reviews
                }
                Phase::Reviews => {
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
                            .flat_map(|(&id, namespace)| follow_ups(id, namespace, now, budget)),
                    );
                    self.queue.extend(
                        node.wants_pod_names()
                            .then_some(Query::from(AskPodNames {})),
                    );
                    Phase::FollowUps
                }
                Phase::FollowUps => {
                    if let Some(host) = node.host_id
                        && is_conntrack_due(node, self.conntrack_cost, budget)
                    {
                        self.conntrack_cost = Duration::ZERO;
                        self.queue.extend(node.detours.queries(host));
                    }
                    if let Some(netns) = node.host_id.filter(|_| now >= self.next_leads) {
                        let untraced = node.record.untraced(now);
                        self.queue
                            .extend(untraced.map(|flow| Query::from(AskLead { netns, flow })));
                    }
                    Phase::Flows
                }
                Phase::Flows | Phase::Walks => {
                    self.has_tried_walks = node.pods.was_listed;
                    let Some(netns) = self.walks.next(node, budget) else {
                        self.phase = Phase::Resting;
                        return Vec::new();
                    };
                    // What is counted before the walk must not be added to it.
                    self.queue.extend([
                        Query::from(AskCalls {}),
                        AskWalk { netns, port: None }.into(),
                    ]);
                    Phase::Walks
                }
            };
        }
        // Each batch with a new socket costs a search of every descriptor, so the first sweep is one batch.
        let was_costly = std::mem::take(&mut self.batch_cost) >= COSTLY_BATCH;
        let size = match self.phase {
            Phase::Listeners if self.sweeps == 0 || was_costly => usize::MAX,
            Phase::Listeners => BATCH,
            Phase::Reviews | Phase::Flows | Phase::Walks => usize::MAX,
            _ => 1,
        };
        self.queue.drain(..size.min(self.queue.len())).collect()
    }
}

/// Whether a pod has just come or restarted, and so may have a namespace that is not known.
fn has_starting_pod(node: &NodeView) -> bool {
    node.pods.all().any(|pod| {
        let starts = pod
            .containers
            .iter()
            .filter_map(|container| container.running_since);
        starts
            .chain([pod.created])
            .any(|start| node.now.time.since(start) < YOUNG)
    })
}

fn wants_listeners(
    node: &NodeView,
    namespace: &Namespace,
    is_sweep: bool,
    budget: &Budget,
) -> bool {
    let is_restless = namespace.pod().is_none_or(|uid| {
        let containers = node
            .pods
            .get(uid)
            .filter(|pod| !pod.finished)
            .into_iter()
            .flat_map(|pod| &pod.containers);
        let is_young = |since| node.now.time.since(since) < YOUNG;
        containers
            .filter(|it| it.kind.is_lasting())
            .any(|it| !it.ready || it.running_since.is_some_and(is_young))
    });
    let age = namespace
        .appeared
        .map_or(Duration::MAX, |at| node.now.moment.since(at));
    let has_news = namespace.has_changed
        || age < YOUNG
        || namespace.closed.are_pending()
        || namespace.overflows.are_pending(node.now.moment);
    // The first poll finds every holder, so it says little of what the next will take.
    let cost = if age < 2 * TICK {
        Duration::ZERO
    } else {
        namespace.cost
    };
    let is_affordable = is_due(
        namespace.polled,
        budget.pause(Work::Listeners, cost).clamp(TICK, SWEEP),
        node.now.moment,
    );
    namespace.polled.is_none() || is_sweep || is_affordable && (is_restless || has_news)
}

fn follow_ups(
    id: NetnsId,
    namespace: &Namespace,
    now: Moment,
    budget: &Budget,
) -> impl Iterator<Item = Query> {
    let cost = namespace
        .counted
        .map(|count| count.cost)
        .unwrap_or_default();
    let stands_for = namespace
        .counted
        .map(|count| count_interval(count, namespace, budget));
    let usual = match namespace.network {
        _ if namespace.is_crowded() => Some(TICK),
        Network::Host => Some(stands_for.unwrap_or_default().max(SWEEP)),
        _ => None,
    };
    let counted = namespace.counted.map(|count| count.at);
    let counts = usual.is_some_and(|usual| {
        is_due(
            counted,
            usual.max(budget.pause(Work::UrgentWalk, cost)),
            now,
        )
    });
    let of_closed = namespace
        .polled
        .map(|polled| namespace.closed.queries(id, polled))
        .unwrap_or_default();
    counts
        .then_some(AskConnections { netns: id }.into())
        .into_iter()
        .chain(of_closed)
        .chain(namespace.overflows.queries(id, now))
}
