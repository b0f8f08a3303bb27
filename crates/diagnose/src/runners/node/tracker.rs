//! All of the node's history: observations go in, and changes and queries come out.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{
    AgentState, Change, ChangeKind, Clocks, History, Inherited, LeftOut, Moment, NodeMap,
    NodeStats, ObjectKey, Observation, Part, PortRange, Query, Silenced,
};

use super::budget::Budget;

use super::conflicts::FailedBinds;
use super::outbox::Outbox;
use super::schedule::Schedule;
use super::silencers::Silencers;
use crate::findings::port_map_changed::MapChanges;
use crate::findings::{Needs, port_shadowing, port_unreachable, rules};
use crate::runners::{cap, history};
use crate::views::binds::verdict::Ruling;
use crate::views::node::NodeView;
use crate::views::node::map;
use crate::{Draft, Ledger, Silence, Topic};

/// How long the rules wait for the first list of pods, and for what the last agent left open.
const API_PATIENCE: Duration = Duration::from_secs(10);

/// The most that are open at once, silenced or not.
const MAX_FINDINGS: usize = 1000;

/// How an agent is set up.
#[derive(Clone, Debug)]
pub struct Settings {
    pub node: String,
    pub node_ports: PortRange,
    pub silence: Silence,
    /// A watch will tell of the node's pods.
    pub has_cluster: bool,
    /// The node's stored map will tell what the last agent left open.
    pub has_port_map: bool,
    pub has_tracer: bool,
    pub map_events: bool,
    pub pod_listeners: bool,
    /// The map is to tell who calls whom.
    pub peers: bool,
}

/// What one observation led to.
#[derive(Debug, Default)]
pub struct Step {
    pub changes: Vec<Change>,
    /// What the Event publisher is to hear.
    pub events: Vec<Change>,
    pub rulings: Vec<Ruling>,
    /// The next step must come at once, with their answers.
    pub queries: Vec<Query>,
    /// What to read from the API server, for a later observation.
    pub workloads: Vec<ObjectKey>,
    pub wake: Moment,
    /// The map or the figures may have changed.
    pub has_news: bool,
}

/// How far the last agent's findings have been taken over.
enum Inheritance {
    Awaited,
    /// They wait for the first sweep and the pods.
    Received(Box<Inherited>),
    /// Some have yet to be found again, or found to be over.
    Checking,
    Settled,
}

/// Follows one node.
pub struct Tracker {
    settings: Settings,
    started: Clocks,
    view: NodeView,
    schedule: Schedule,
    budget: Budget,
    binds: FailedBinds,
    ledger: Ledger,
    silencers: Silencers,
    history: History,
    inheritance: Inheritance,
    map_changes: MapChanges,
    /// The rules' latest findings, by what they need.
    of_sockets: Vec<Draft>,
    of_live_pods: Vec<Draft>,
    /// The findings beyond [`MAX_FINDINGS`].
    left_out: LeftOut,
    /// The rules have not seen the latest facts.
    is_stale: bool,
    outbox: Outbox,
}

impl Tracker {
    pub fn new(settings: Settings, now: Clocks) -> Tracker {
        let mut view = NodeView::new(settings.node.clone(), settings.node_ports, now);
        (view.record.keeps_rows, view.watch.has_cluster) = (settings.peers, settings.has_cluster);
        Tracker {
            started: now,
            view,
            schedule: Schedule::default(),
            budget: Budget::default(),
            binds: FailedBinds::new(
                settings.has_cluster,
                settings.has_tracer.then_some(now.time),
            ),
            ledger: Ledger::default(),
            silencers: Silencers {
                settings: settings.silence.clone(),
                workloads: Default::default(),
            },
            history: History {
                began: now.time,
                ..History::default()
            },
            inheritance: if settings.has_port_map {
                Inheritance::Awaited
            } else {
                Inheritance::Settled
            },
            map_changes: MapChanges::default(),
            of_sockets: Vec::new(),
            of_live_pods: Vec::new(),
            left_out: LeftOut::default(),
            is_stale: false,
            outbox: Outbox::default(),
            settings,
        }
    }

    pub fn step(&mut self, now: Clocks, observation: Observation) -> Step {
        let has_pod_news = !observation.pods.is_empty();
        self.observe(now, observation);
        let may_have_traffic = has_pod_news || self.is_stale || self.view.traffic.watched() > 0;
        self.is_stale |= may_have_traffic && self.view.follow_restarts() || has_pod_news;
        self.binds.advance(&self.view);

        let was_busy = !self.schedule.is_resting();
        let mut queries = self.queries();
        // A tick's end is when time alone can make a rule true.
        let has_ticked = was_busy && self.schedule.is_resting();
        let has_resumed = self.resume();
        self.is_stale |= has_ticked || has_resumed;
        if (has_pod_news || has_ticked || has_resumed) && self.is_ready() {
            self.binds.infer(&self.view, &self.budget);
        }
        if queries.is_empty() {
            queries.extend(self.binds.query(&self.view, &self.budget));
        }

        let runs_rules = self.is_stale && self.schedule.is_resting() && self.is_ready();
        let changes = self.judge(runs_rules);
        history::record(
            &mut self.history,
            history::closed_by(&changes),
            now.time,
            History::MAX_CLOSED,
        );
        let (has_settled, rulings) = (self.settle(), self.binds.take_rulings());
        let has_changed = changes
            .iter()
            .any(|change| change.kind != ChangeKind::Recurred);
        let workloads = self.silencers.workloads.due(now.moment);
        let wakes = [
            self.binds.wake(now.moment),
            self.schedule.next_sample(&self.view),
            self.silencers.workloads.deadline(),
        ];
        Step {
            events: self.events(&changes),
            changes,
            rulings,
            queries,
            workloads,
            wake: wakes
                .into_iter()
                .flatten()
                .fold(self.schedule.wake(), Moment::min),
            has_news: runs_rules || has_settled || has_changed,
        }
    }

    fn observe(&mut self, now: Clocks, observation: Observation) {
        self.view.now = now;
        self.budget.advance(now.moment);
        if !observation.pods.is_empty() {
            for change in observation.pods {
                self.view.pods.apply(change, now.moment);
            }
            self.view.pods.forget_long_finished();
            self.view.follow_pods();
        }
        // The answers are to questions from before these traces.
        for answer in observation.answers {
            self.budget.spend(answer.cost);
            self.schedule.hear(&answer, &self.view, &mut self.budget);
            self.binds.hear(&answer, &self.view, &mut self.budget);
            self.view.learn(answer);
        }
        if self
            .silencers
            .workloads
            .hear(observation.lineages, now.moment)
        {
            self.is_stale = true;
            self.binds.touch();
        }
        let is_silenced = |topic: Topic| self.silencers.rule(&self.view, topic).is_some();
        observation.traces.into_iter().for_each(|trace| {
            self.binds
                .trace(trace, &self.view, &self.budget, &is_silenced)
        });
        if let Some(inherited) = observation.inherited {
            self.inheritance = Inheritance::Received(inherited.into());
        }
    }

    /// A failed bind's question goes before all routine work.
    fn queries(&mut self) -> Vec<Query> {
        if let Some(query) = self.binds.query(&self.view, &self.budget) {
            return vec![query];
        }
        let samples = self.schedule.samples(&mut self.view);
        if samples.is_empty() {
            self.schedule.queries(&self.view, &self.budget)
        } else {
            samples
        }
    }

    /// Takes over the last agent's findings, once they can be judged. True if it has just done so.
    fn resume(&mut self) -> bool {
        let can_judge = self.schedule.sweeps > 0
            && self.schedule.is_resting()
            && self.view.pods.live_since.is_some();
        let (Inheritance::Received(inherited), true) = (&mut self.inheritance, can_judge) else {
            return false;
        };
        let Inherited {
            findings,
            silenced,
            refusals,
            failing,
            losses,
            bindings,
            history,
            calls,
        } = std::mem::take(&mut **inherited);
        if let Some(earlier) = history {
            history::inherit(
                &mut self.history,
                earlier,
                self.view.now.time,
                History::MAX_CLOSED,
            );
        }
        self.view.recall_servers(&bindings);
        calls
            .iter()
            .for_each(|it| self.view.recall_calls(it, &failing));
        self.view.losses.add(losses);
        refusals.iter().for_each(|it| self.view.recall_refusal(it));
        for (findings, were_silenced) in [(findings, false), (silenced, true)] {
            for open in &findings {
                rules().for_each(|rule| (rule.resume)(&mut self.view, open));
            }
            self.binds.inherit(&findings, self.started, &self.view);
            self.ledger.inherit(findings, were_silenced);
        }
        self.inheritance = Inheritance::Checking;
        true
    }

    /// True if the last of the inherited findings has just been continued or dropped.
    fn settle(&mut self) -> bool {
        let is_done = matches!(self.inheritance, Inheritance::Checking)
            && !self.binds.is_checking(&self.view)
            && !self.is_stale
            && self.silencers.workloads.deadline().is_none();
        if is_done {
            let closed = history::closed_before(self.started.time, self.ledger.forget_inherited());
            history::record(
                &mut self.history,
                closed,
                self.view.now.time,
                History::MAX_CLOSED,
            );
            self.inheritance = Inheritance::Settled;
        }
        is_done
    }

    /// Whether the first sweep is done, and the API server has told what it knows or is long in doing so.
    pub fn is_ready(&self) -> bool {
        let has_heard = self.view.pods.was_listed
            && matches!(
                self.inheritance,
                Inheritance::Checking | Inheritance::Settled
            );
        let has_waited = self.view.now.moment.since(self.started.moment) >= API_PATIENCE;
        self.schedule.sweeps > 0 && (has_heard || has_waited || !self.settings.has_cluster)
    }

    /// Whether the map knows the node's pods, and has all that is still true of the stored one.
    pub fn may_replace_map(&self) -> bool {
        self.view.pods.was_listed && matches!(self.inheritance, Inheritance::Settled)
    }

    fn judge(&mut self, runs_rules: bool) -> Vec<Change> {
        let mut notices = self.binds.take_notices();
        if runs_rules {
            self.run_rules();
            notices.extend(
                self.settings
                    .map_events
                    .then(|| self.map_changes.notice(&self.view))
                    .flatten(),
            );
        }
        let (now, mut changes) = (self.view.now.time, Vec::new());
        if self.binds.take_has_changed() || runs_rules {
            let of_binds = self.admit(self.binds.drafts(&self.view));
            let all = [&of_binds, &self.of_sockets, &self.of_live_pods]
                .into_iter()
                .flatten();
            let silencer = |draft: &Draft| self.silencers.rule(&self.view, Topic::of(draft));
            let is_open = |key: &_| self.ledger.has(key);
            let (kept, left_out) =
                cap::within_total(all, MAX_FINDINGS, is_open, |it| silencer(it).is_some());
            changes = self.ledger.reconcile(now, kept, silencer);
            self.left_out = left_out;
        }
        changes.extend(notices.iter().map(|draft| Change {
            kind: ChangeKind::Opened,
            at: now,
            since: now,
            finding: draft.worded().into(),
            silenced: self.silencers.cover(&self.view, draft),
        }));
        changes
    }

    /// Those that may reach the ledger, with the notices for their holders.
    fn admit(&mut self, drafts: Vec<Draft>) -> Vec<Draft> {
        let is_silenced = |draft: &Draft| self.silencers.cover(&self.view, draft);
        let mut capped = cap::apply(drafts, |key| self.ledger.has(key), is_silenced);
        self.silencers
            .hold_back(&mut capped, &self.view, &self.ledger);
        let notices = capped.iter().filter_map(|draft| {
            let notice = port_shadowing::of_holder(draft)?;
            (!self.silencers.cover(&self.view, draft)).then_some(notice)
        });
        let mut notices = notices.collect();
        self.silencers
            .hold_back(&mut notices, &self.view, &self.ledger);
        capped.extend(notices);
        capped
    }

    fn drafts(&self, needs: Needs) -> Vec<Draft> {
        let rules = rules().filter(|rule| rule.needs == needs);
        let drafts = rules.flat_map(|rule| {
            let mut drafts = (rule.on_node)(&self.view);
            let open = self.ledger.all().map(|it| &*it.finding);
            let kept = Vec::from_iter(open.filter(|it| {
                (rule.stays_open)(&self.view, it)
                    && drafts.iter().all(|draft| draft.key() != it.key())
            }));
            drafts.extend(kept.into_iter().map(Draft::from));
            drafts
        });
        drafts.collect()
    }

    fn run_rules(&mut self) {
        self.view.review_calls();
        self.view.summarise_calls();
        self.view.detours.follow(&self.view.pods, self.view.now);
        self.of_sockets = self.admit(self.drafts(Needs::SocketsAndSpecs));
        if self.view.pods.live_since.is_some() {
            self.view.follow_starts();
            let mut drafts = self.drafts(Needs::LivePods);
            drafts.retain(|it| !port_unreachable::follows_from_bind(it, self.ledger.all()));
            self.of_live_pods = self.admit(drafts);
        } else {
            // Their workloads are still wanted.
            self.silencers
                .hold_back(&mut self.of_live_pods, &self.view, &self.ledger);
        }
        self.view.forget_departed();
        self.is_stale = false;
    }

    /// While the pods' watch is broken, the Events that would name no pod wait for it.
    fn events(&mut self, changes: &[Change]) -> Vec<Change> {
        let is_blind = self.settings.has_cluster && self.view.pods.live_since.is_none();
        let mut events = self.outbox.pass(changes, is_blind);
        if !is_blind && !self.is_stale {
            events.extend(self.outbox.release());
        }
        events
    }

    pub fn map(&self, agent: AgentState) -> NodeMap {
        let mut findings = Vec::from_iter(self.ledger.open().cloned());
        findings.sort_by_key(|open| open.finding.reason);
        let summed_up: u32 = findings.iter().map(|it| it.finding.others).sum();
        let silenced = Silenced {
            findings: self.ledger.silenced_findings().collect(),
            cut: self.left_out.count(None, &[Part::Silenced]),
            ..self.settings.silence.recorded()
        };
        let mut map = NodeMap {
            findings,
            findings_cut: summed_up + self.left_out.count(None, &[Part::Warnings, Part::Risks]),
            silenced: Some(silenced),
            history: Some(self.history.clone()),
            ..map::of_node(&self.view, agent)
        };
        map.left_out.add_all(&self.left_out);
        map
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
            probes_missed: 0,
            connections: connections
                .map(|it| it.accepted.clone())
                .unwrap_or_default(),
            pod_listeners: map::listeners(&self.view, pods).listeners,
            queues: map::queues(&self.view),
            bind_failures: BTreeMap::new(),
            verdicts: self.binds.verdicts.clone(),
            calls: self.view.record.counters.all(),
            calls_uncounted: self.view.record.counters.uncounted,
            busiest_peer: connections
                .and_then(|it| it.busiest_peer.as_ref())
                .map_or(0, |peer| peer.ports),
            silenced: self.ledger.silenced(),
            reports_dropped: self.binds.dropped,
            scan_time: self.schedule.sweep_cost,
            scan_interval: self.schedule.sweep_interval(&self.budget),
        }
    }

    /// How many sweeps of all namespaces are done.
    pub fn sweeps(&self) -> u64 {
        self.schedule.sweeps
    }
}
