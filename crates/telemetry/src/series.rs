//! Which series the model makes, within their caps.

use std::collections::BTreeMap;

use portwatch_model::{
    BindError, Demand, DroppingListener, Ebpf, FailingSeries, Finding, Listener, NodeMap,
    NodeStats, OpenFinding, Protocol, Reason, Refusal, Severity, Time, share_out,
};

use crate::attributes::{Attributes, NODE, Pairs};
use crate::instruments::{Instrument, Kind, MAX_FAULTS, MAX_PORTS, MAX_SERIES, MAX_VANISHED};

/// What the agent or the controller showed last.
#[derive(Debug, Default)]
pub(crate) struct Shown {
    pub(crate) view: Option<View>,
    pub(crate) dropped: Dropped,
}

/// What never got out, since the start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dropped {
    pub events: u64,
    pub log_lines: u64,
}

/// A node or a cluster.
#[derive(Debug)]
pub(crate) enum View {
    Node(Box<(NodeMap, NodeStats)>),
    Cluster(ClusterState),
}

/// What the controller shows.
#[derive(Debug, Default)]
pub struct ClusterState {
    pub open: Vec<OpenFinding>,
    /// How many more are silenced.
    pub silenced: BTreeMap<Reason, u32>,
    /// How many more there is no room for.
    pub findings_cut: u32,
    /// How many calls keep failing.
    pub failing: BTreeMap<FailingSeries, u32>,
    /// No watch is broken.
    pub is_judging: bool,
    /// As of when it last judged.
    pub agents_wanted: Option<usize>,
}

/// Each instrument's points.
#[derive(Clone, Debug, Default)]
pub(crate) struct Series(BTreeMap<Instrument, BTreeMap<Pairs, u64>>);

impl Series {
    pub(crate) fn new(shown: &Shown) -> Series {
        let mut series = Series::default();
        let source = match &shown.view {
            None => return series,
            Some(View::Node(node)) => series.add_node(&node.0, &node.1),
            Some(View::Cluster(state)) => series.add_cluster(state),
        };
        series.set(
            Instrument::EventsDropped,
            source.clone(),
            shown.dropped.events,
        );
        series.set(Instrument::LogDropped, source, shown.dropped.log_lines);
        series
    }

    pub(crate) fn of(&self, instrument: Instrument) -> impl Iterator<Item = (&Pairs, u64)> {
        self.0
            .get(&instrument)
            .into_iter()
            .flatten()
            .map(|(attributes, value)| (attributes, *value))
    }

    /// Adds a 0 for each gauge of `earlier` that is missing here.
    pub(crate) fn zero_vanished(&mut self, earlier: &Series) {
        let mut room = MAX_VANISHED;
        for (instrument, points) in earlier
            .0
            .iter()
            .filter(|(instrument, _)| instrument.kind() == Kind::Gauge)
        {
            let present = self.0.entry(*instrument).or_default();
            for attributes in points.keys() {
                if room > 0 && !present.contains_key(attributes) {
                    present.insert(attributes.clone(), 0);
                    room -= 1;
                }
            }
        }
    }

    /// Forgets the series that need no last 0.
    pub(crate) fn drop_zeros(&mut self) {
        self.0
            .values_mut()
            .for_each(|points| points.retain(|_, value| *value > 0));
    }

    fn point(&mut self, instrument: Instrument, Attributes(mut pairs): Attributes) -> &mut u64 {
        // The SDK keeps a second copy of attributes that are not sorted.
        pairs.sort_by_key(|(key, _)| *key);
        self.0
            .entry(instrument)
            .or_default()
            .entry(pairs)
            .or_default()
    }

    fn set(&mut self, instrument: Instrument, attributes: Attributes, value: u64) {
        *self.point(instrument, attributes) = value;
    }

    fn add_cut(&mut self, source: &Attributes, instrument: Instrument, count: usize) {
        *self.point(
            Instrument::SeriesCut,
            source.clone().text("metric.name", instrument.name()),
        ) += count as u64;
    }

    fn add_silenced(&mut self, source: &Attributes, silenced: &BTreeMap<Reason, u32>) {
        for (reason, count) in silenced {
            let attributes = source.clone().text("finding.reason", reason.as_str());
            self.set(Instrument::FindingSilenced, attributes, (*count).into());
        }
    }

    /// Those that an instrument has room for. The rest are counted.
    fn within<'a, T>(
        &mut self,
        (source, instrument, room): (&Attributes, Instrument, usize),
        items: impl IntoIterator<Item = &'a T>,
        demand: impl Fn(&T) -> Demand,
    ) -> Vec<&'a T> {
        let mut items = Vec::from_iter(items);
        let cut = share_out(&mut items, room, |it| demand(it));
        self.add_cut(source, instrument, cut.len());
        items
    }

    /// Of each owner's findings it keeps the oldest, so that the same ones stay from push to push.
    fn capped<'a>(
        &mut self,
        source: &Attributes,
        room: usize,
        open: impl Iterator<Item = &'a OpenFinding>,
    ) -> Vec<&'a OpenFinding> {
        let mut sorted = Vec::from_iter(open);
        sorted.sort_by_key(|open| open.since);
        self.within((source, Instrument::FindingOpen, room), sorted, |it| {
            it.finding.demand()
        })
    }

    /// The oldest of those with equal attributes must come first.
    fn add_finding(&mut self, attributes: Attributes, since: Time) {
        let count = self.point(Instrument::FindingOpen, attributes.clone());
        *count += 1;
        if *count == 1 {
            self.set(
                Instrument::FindingSince,
                attributes,
                since.0 / 1000 * 1_000_000,
            );
        }
    }

    fn add_cluster(&mut self, state: &ClusterState) -> Attributes {
        let source = Attributes::default();
        self.set(
            Instrument::ControllerJudging,
            source.clone(),
            state.is_judging.into(),
        );
        if let Some(wanted) = state.agents_wanted {
            self.set(Instrument::AgentsWanted, source.clone(), wanted as u64);
        }
        self.set(
            Instrument::ControllerInfo,
            source
                .clone()
                .text("portwatch.version", env!("CARGO_PKG_VERSION")),
            1,
        );
        // A Warning that it only passes on has its agent's series, and must not be counted twice.
        let is_own = |it: &&OpenFinding| {
            !it.finding.is_gathered() || it.finding.reason.severity() == Severity::Risk
        };
        for OpenFinding { finding, since } in
            self.capped(&source, MAX_SERIES, state.open.iter().filter(is_own))
        {
            let node = source
                .clone()
                .text(NODE, finding.node.as_deref().unwrap_or(""));
            self.add_finding(node.finding(finding, finding.port), *since);
        }
        self.add_cut(
            &source,
            Instrument::FindingOpen,
            state.findings_cut as usize,
        );
        self.add_silenced(&source, &state.silenced);
        let failing = self.within(
            (&source, Instrument::CallsFailing, MAX_PORTS),
            state.failing.keys(),
            |it| {
                let caller = it.caller.as_ref();
                Demand::one(caller.map(|it| it.namespace.as_str()), caller)
            },
        );
        for series in failing {
            self.set(
                Instrument::CallsFailing,
                source.clone().failing(series),
                state.failing[series].into(),
            );
        }
        source
    }

    fn add_node(&mut self, map: &NodeMap, stats: &NodeStats) -> Attributes {
        // Backends drop resource attributes from series, so each carries the node's name.
        let node = Attributes::default().text(NODE, &map.node);
        self.add_ports(&node, map, stats);
        for OpenFinding { finding, since } in self.capped(&node, MAX_FAULTS, map.findings.iter()) {
            let port = finding
                .port
                .filter(|_| !is_on_a_kernel_chosen_port(finding, map));
            self.add_finding(node.clone().finding(finding, port), *since);
        }
        self.add_cut(&node, Instrument::FindingOpen, map.findings_cut as usize);
        self.add_silenced(&node, &stats.silenced);
        for error in BindError::ALL {
            let count = stats.bind_failures.get(&error).copied().unwrap_or(0);
            self.set(
                Instrument::BindFailures,
                node.clone().text("error.type", error.as_str()),
                count,
            );
        }
        for (verdict, &count) in &stats.verdicts {
            let attributes = node
                .clone()
                .text("verdict.kind", verdict.kind)
                .text("verdict.name", verdict.name);
            self.set(Instrument::BindVerdicts, attributes, count);
        }
        for (series, count) in &stats.calls {
            self.set(Instrument::Calls, node.clone().calls(series), *count);
        }
        for (instrument, value) in [
            (Instrument::CallsUncounted, stats.calls_uncounted),
            (Instrument::BusiestPeer, stats.busiest_peer.into()),
            (Instrument::EphemeralLimit, map.ephemeral.size().into()),
            (Instrument::ScanDuration, stats.scan_time.as_micros() as u64),
            (
                Instrument::ScanInterval,
                stats.scan_interval.as_micros() as u64,
            ),
            (Instrument::ReportsDropped, stats.reports_dropped),
            (Instrument::ProbesMissed, stats.probes_missed),
        ] {
            self.set(instrument, node.clone(), value);
        }
        let agent = &map.agent;
        let info = node
            .clone()
            .text("portwatch.version", &agent.version)
            .text("ebpf.state", agent.ebpf.as_str());
        self.set(Instrument::AgentInfo, info, 1);
        let ebpf = matches!(agent.ebpf, Ebpf::Unavailable(_)).then_some(("ebpf", false));
        let kinds = agent.limits.iter().map(|limit| &limit.kind);
        for (kind, is_optional) in kinds.map(|it| (it.as_str(), it.is_optional())).chain(ebpf) {
            let instrument = if is_optional {
                Instrument::AgentOmitted
            } else {
                Instrument::AgentDegraded
            };
            self.set(instrument, node.clone().text("limit.kind", kind), 1);
        }
        node
    }

    fn add_ports(&mut self, node: &Attributes, map: &NodeMap, stats: &NodeStats) {
        for (listeners, network) in [(&map.listeners, "host"), (&stats.pod_listeners, "pod")] {
            let fixed = listeners.iter().filter(|listener| listener.fixed);
            for listener in self.within((node, Instrument::PortBound, MAX_PORTS), fixed, |it| {
                it.owner.demand()
            }) {
                let attributes = node.clone().listener(listener, network);
                if network == "host" && listener.binding.protocol == Protocol::Tcp {
                    let count = stats
                        .connections
                        .get(&listener.binding)
                        .copied()
                        .unwrap_or(0);
                    self.set(
                        Instrument::PortConnections,
                        attributes.clone(),
                        count.into(),
                    );
                }
                self.set(Instrument::PortBound, attributes, 1);
            }
        }
        self.add_cut(
            node,
            Instrument::PortBound,
            map.cuts.iter().map(|cut| cut.ports as usize).sum(),
        );
        for DroppingListener {
            listener,
            is_on_host,
            queue,
        } in stats.queues.iter().filter(|it| it.listener.fixed)
        {
            let attributes = node
                .clone()
                .listener(listener, if *is_on_host { "host" } else { "pod" });
            for (instrument, value) in [
                (Instrument::QueueWaiting, queue.waiting),
                (Instrument::QueueBacklog, queue.backlog),
                (Instrument::QueueDrops, queue.drops),
            ] {
                self.set(instrument, attributes.clone(), value.into());
            }
        }
        // A port of the host that no pod declares may be a client's, which the kernel chose.
        let refusals = map
            .refusals
            .iter()
            .filter(|it| it.pod.is_some() || !map.ephemeral.range.contains(it.called.port));
        for refusal in self.within(
            (node, Instrument::PortRefusing, MAX_FAULTS),
            refusals,
            Refusal::demand,
        ) {
            self.set(Instrument::PortRefusing, node.clone().refusal(refusal), 1);
        }
        let claims = self.within(
            (node, Instrument::PortClaimed, MAX_PORTS),
            &map.claims,
            |it| Demand::one(Some(&it.pod.namespace), &it.pod.uid),
        );
        for claim in claims {
            self.set(Instrument::PortClaimed, node.clone().claim(claim), 1);
        }
    }
}

/// Other findings are about a port that somebody asked for, whoever holds it.
fn is_on_a_kernel_chosen_port(finding: &Finding, map: &NodeMap) -> bool {
    let is_on_port = |listener: &&Listener| {
        Some(listener.binding.port) == finding.port
            && Some(listener.binding.protocol) == finding.protocol
    };
    let mut listeners = map.listeners.iter().filter(is_on_port).peekable();
    matches!(finding.reason, Reason::PortOrphaned | Reason::PortShared)
        && listeners.peek().is_some()
        && listeners.all(|listener| !listener.fixed)
}
