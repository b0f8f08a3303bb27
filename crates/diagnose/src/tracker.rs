//! All of the node's history: observations go in, and changes and queries come out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use portwatch_model::{
    AgentState, Answer, Change, ChangeKind, Finding, Key, MAX_MAPPED_FINDINGS, NodeMap, NodeStats,
    Observation, OpenFinding, Owner, Pod, PodChange, PodRef, PortRange, Query, Severity, Time,
};

use crate::conflicts::Conflicts;
use crate::map_changes::MapChanges;
use crate::schedule::Schedule;
use crate::view::NodeView;
use crate::{Ledger, Silence, map, rules};

/// How long the rules wait for the first list of pods.
const LIST_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Settings {
    pub node: String,
    pub node_ports: PortRange,
    pub silence: Silence,
    /// A watch will tell of the node's pods.
    pub has_cluster: bool,
    pub has_tracer: bool,
    pub map_events: bool,
    pub pod_listeners: bool,
}

#[derive(Debug, Default)]
pub struct Step {
    pub changes: Vec<Change>,
    /// What the Event publisher is to hear.
    pub events: Vec<Change>,
    /// The next step must come at once, with their answers.
    pub queries: Vec<Query>,
    pub wake: Time,
    /// The map or the figures may have changed.
    pub has_news: bool,
}

pub struct Tracker {
    settings: Settings,
    started: Time,
    view: NodeView,
    schedule: Schedule,
    conflicts: Conflicts,
    ledger: Ledger,
    map_changes: MapChanges,
    /// The rules' latest findings, each with how many were cut.
    of_sockets: (Vec<Finding>, u32),
    of_pod_states: (Vec<Finding>, u32),
    /// The rules have not seen the latest facts.
    is_stale: bool,
    /// Events that wait until the watch can say which pods they are about.
    withheld: BTreeMap<Key, Change>,
}

impl Tracker {
    pub fn new(settings: Settings, now: Time) -> Tracker {
        Tracker {
            started: now,
            view: NodeView::new(settings.node.clone(), settings.node_ports, now),
            schedule: Schedule::default(),
            conflicts: Conflicts::new(settings.has_cluster, settings.has_tracer.then_some(now)),
            ledger: Ledger::default(),
            map_changes: MapChanges::default(),
            of_sockets: Default::default(),
            of_pod_states: Default::default(),
            is_stale: false,
            withheld: BTreeMap::new(),
            settings,
        }
    }

    /// What one look at a machine shows, with no history, and of its pods only their names. Warnings come first.
    pub fn scan(
        node: &str,
        node_ports: PortRange,
        silence: &Silence,
        pods: &[Arc<PodRef>],
        answers: Vec<Answer>,
    ) -> Vec<Finding> {
        let mut view = NodeView::new(node.into(), node_ports, Time(0));
        view.is_snapshot = true;
        pods.iter().for_each(|id| {
            view.pods
                .apply(PodChange::Applied(Pod::named(id.clone())), view.now)
        });
        answers.into_iter().for_each(|answer| view.learn(answer));
        rules::capped(
            rules::of_sockets(&view).filter(|finding| !silence.covers(finding)),
            |_| false,
        )
        .0
    }

    pub fn step(&mut self, now: Time, observation: Observation) -> Step {
        let has_pod_news = !observation.pods.is_empty();
        self.observe(now, observation);
        let mut step = Step::default();
        let has_traffic_news =
            (has_pod_news || self.view.traffic.wake().is_some() || self.is_stale)
                && self.view.follow_restarts();
        self.is_stale |= has_pod_news || has_traffic_news;
        if has_pod_news {
            self.conflicts.infer(&self.view);
        }
        self.conflicts.advance(&self.view);

        step.queries.extend(self.conflicts.query(&self.view));
        if step.queries.is_empty() {
            step.queries = self.view.traffic.queries(now, self.view.host_id);
        }
        if step.queries.is_empty() {
            let was_busy = !self.schedule.is_resting();
            step.queries = self.schedule.queries(&self.view);
            if was_busy && self.schedule.is_resting() {
                // A tick's end is when time alone can make a rule true.
                self.is_stale = true;
                self.conflicts.infer(&self.view);
                step.queries.extend(self.conflicts.query(&self.view));
            }
        }

        let runs_rules = self.is_stale && self.schedule.is_resting() && self.is_ready();
        let mut notices = self.conflicts.take_notices();
        if runs_rules {
            self.run_rules();
            notices.extend(
                self.settings
                    .map_events
                    .then(|| self.map_changes.notice(&self.view))
                    .flatten(),
            );
        }
        if runs_rules || self.conflicts.has_changed {
            self.conflicts.has_changed = false;
            step.changes = self.reconcile();
        }
        step.changes.extend(notices.into_iter().map(|finding| {
            let silenced = is_silenced(&self.settings.silence, &self.view, &finding);
            Change {
                kind: ChangeKind::Opened,
                at: now,
                finding: finding.into(),
                silenced,
            }
        }));
        step.events = self.events(&step.changes);
        step.has_news = runs_rules
            || step
                .changes
                .iter()
                .any(|change| change.kind != ChangeKind::Recurred);
        let wakes = [self.conflicts.wake(now), self.view.traffic.wake()];
        step.wake = wakes
            .into_iter()
            .flatten()
            .fold(self.schedule.wake(), Time::min);
        step
    }

    fn observe(&mut self, now: Time, observation: Observation) {
        self.view.now = now;
        observation
            .pods
            .into_iter()
            .for_each(|change| self.view.pods.apply(change, now));
        // The answers are to questions from before these traces.
        for answer in observation.answers {
            self.schedule.hear(&answer);
            self.conflicts.hear(&answer, &self.view);
            self.view.learn(answer);
        }
        observation
            .traces
            .into_iter()
            .for_each(|trace| self.conflicts.trace(trace, &self.view));
        self.conflicts.inherit(&observation.inherited, now);
    }

    /// Whether the first sweep is done, and the pods are listed or long in coming.
    pub fn is_ready(&self) -> bool {
        let has_waited =
            self.view.now < self.started || self.view.now.since(self.started) >= LIST_PATIENCE;
        self.schedule.sweeps > 0
            && (self.view.pods.was_listed || !self.settings.has_cluster || has_waited)
    }

    /// Whether the map knows the node's pods, and so may replace a stored one.
    pub fn knows_pods(&self) -> bool {
        self.view.pods.was_listed
    }

    fn run_rules(&mut self) {
        let (view, silence) = (&self.view, &self.settings.silence);
        self.of_sockets = rules::capped(rules::of_sockets(view), |finding| silence.covers(finding));
        if view.pods.live_since.is_some() {
            self.of_pod_states = rules::capped(rules::of_pod_states(view), |finding| {
                silence.covers(finding)
            });
        }
        let holders: Vec<_> = view
            .host_listeners()
            .iter()
            .filter_map(|listener| listener.pod().cloned())
            .collect();
        self.view
            .pods
            .forget_departed(self.view.now, |uid| holders.contains(uid));
        self.is_stale = false;
    }

    fn reconcile(&mut self) -> Vec<Change> {
        let standing = self
            .of_sockets
            .0
            .iter()
            .chain(&self.of_pod_states.0)
            .cloned();
        let is_silenced =
            |finding: &Finding| is_silenced(&self.settings.silence, &self.view, finding);
        self.ledger.reconcile(
            self.view.now,
            self.conflicts.findings().chain(standing),
            is_silenced,
        )
    }

    /// A risk's Event is the controller's to publish.
    fn events(&mut self, changes: &[Change]) -> Vec<Change> {
        let mut events = Vec::new();
        let is_blind = self.settings.has_cluster && self.view.pods.live_since.is_none();
        for change in changes
            .iter()
            .filter(|it| !it.silenced && it.finding.reason.severity() != Severity::Risk)
        {
            let (finding, key) = (&change.finding, change.finding.key());
            let is_vague = finding
                .holder
                .iter()
                .chain([&finding.owner])
                .any(|it| matches!(it, Owner::UnlistedPod { .. }));
            match change.kind {
                ChangeKind::Opened
                    if is_blind && is_vague && finding.reason.severity() == Severity::Warning =>
                {
                    self.withheld.insert(key, change.clone());
                }
                ChangeKind::Closed if self.withheld.remove(&key).is_some() => {}
                ChangeKind::Recurred if self.withheld.contains_key(&key) => {}
                _ => events.push(change.clone()),
            }
        }
        if !is_blind && !self.is_stale {
            events.extend(std::mem::take(&mut self.withheld).into_values());
        }
        events
    }

    pub fn map(&self, mut agent: AgentState) -> NodeMap {
        let (listeners, mut cuts) = map::listeners(&self.view, self.view.host().into_iter());
        let claims = map::claims(&self.view, &mut cuts);
        let mut findings: Vec<OpenFinding> = self.ledger.open().cloned().collect();
        findings.sort_by_key(|open| open.finding.reason);
        let mut findings_cut = self.of_sockets.1 + self.of_pod_states.1;
        map::share_out(
            &mut findings,
            MAX_MAPPED_FINDINGS,
            |open| open.finding.owner.identity(),
            |_| findings_cut += 1,
        );
        agent.limits.extend(map::limits(&self.view));
        NodeMap {
            node: self.settings.node.clone(),
            ephemeral: self.view.ephemeral_of(self.view.host_id),
            node_ports: self.settings.node_ports,
            listeners,
            claims,
            findings,
            cuts,
            findings_cut,
            agent,
        }
    }

    /// The tracer's own counts are the caller's to add.
    pub fn stats(&self) -> NodeStats {
        let connections = self.view.host().and_then(|host| host.connections.as_ref());
        let pods = self
            .view
            .namespaces
            .values()
            .filter(|it| self.settings.pod_listeners && it.pod().is_some());
        NodeStats {
            connections: connections
                .map(|it| it.accepted.clone())
                .unwrap_or_default(),
            pod_listeners: map::listeners(&self.view, pods).0,
            bind_failures: BTreeMap::new(),
            busiest_peer: connections
                .and_then(|it| it.busiest_peer.as_ref())
                .map_or(0, |peer| peer.ports),
            silenced: self.ledger.silenced(),
            reports_dropped: self.conflicts.dropped,
            scan_time: self.schedule.sweep_cost,
            scan_interval: self.schedule.sweep_interval(),
        }
    }

    /// How many sweeps of all namespaces are done.
    pub fn sweeps(&self) -> u64 {
        self.schedule.sweeps
    }
}

/// A conflict's words are older than its pod's latest annotation.
fn is_silenced(silence: &Silence, node: &NodeView, finding: &Finding) -> bool {
    match finding.owner.pod().and_then(|old| {
        node.pods
            .get(&old.uid)
            .filter(|pod| pod.id.ignore != old.ignore)
    }) {
        Some(pod) => {
            let owner = Owner::Pod {
                pod: pod.id.clone(),
                container: None,
                program: None,
            };
            silence.covers(&Finding {
                owner,
                ..finding.clone()
            })
        }
        None => silence.covers(finding),
    }
}
