//! The instruments.

/// The most series of an agent's host listeners, of its pod listeners and of its claims, and of the controller's failing calls.
pub(crate) const MAX_PORTS: usize = 1000;
/// The most of its findings, and of its refusing ports.
pub(crate) const MAX_FAULTS: usize = 200;
/// The most series of one instrument: the host's listeners and the pods'.
pub(crate) const MAX_SERIES: usize = 2 * MAX_PORTS;
/// The most vanished series that wait for their last 0.
pub(crate) const MAX_VANISHED: usize = 4 * MAX_SERIES;

/// How an instrument is published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Gauge,
    /// A gauge that is kept in microseconds and published in seconds.
    Seconds,
    Counter,
}

macro_rules! instruments {
    ($($id:ident: $name:literal, $kind:ident, $unit:literal, $description:literal;)*) => {
        /// One metric.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Instrument {
            $($id,)*
        }

        impl Instrument {
            pub(crate) const ALL: &[Instrument] = &[$(Instrument::$id,)*];

            /// Its name, kind, unit and description.
            pub(crate) fn definition(self) -> (&'static str, Kind, &'static str, &'static str) {
                match self {
                    $(Instrument::$id => ($name, Kind::$kind, $unit, $description),)*
                }
            }
        }
    };
}

// No unit is `1`, for which Prometheus would append `_ratio`.
instruments! {
    PortBound: "portwatch.port.bound", Gauge, "{port}", "1 while the owner has the port bound.";
    PortClaimed: "portwatch.port.claimed", Gauge, "{port}", "1 while the pod's spec claims the host port.";
    PortConnections: "portwatch.port.connections", Gauge, "{connection}", "Established connections to a host TCP port.";
    PortRefusing: "portwatch.port.refusing", Gauge, "{port}", "1 while a closed port keeps turning callers away.";
    QueueWaiting: "portwatch.port.queue.waiting", Gauge, "{connection}", "Connections that wait in the accept queue of a listener that has dropped some.";
    QueueBacklog: "portwatch.port.queue.backlog", Gauge, "{connection}", "The backlog of that queue.";
    QueueDrops: "portwatch.port.queue.drops", Gauge, "{connection}", "Connections that the listener has dropped since it opened.";
    FindingOpen: "portwatch.finding.open", Gauge, "{finding}", "Open findings.";
    FindingSince: "portwatch.finding.since", Seconds, "s", "When the oldest of the findings opened, since 1970.";
    FindingSilenced: "portwatch.finding.silenced", Gauge, "{finding}", "Open findings that are silenced.";
    BindFailures: "portwatch.bind.failures", Counter, "{call}", "Failed bind and listen calls, harmless ones included.";
    BindVerdicts: "portwatch.bind.verdicts", Counter, "{verdict}", "Verdicts on failed calls, by harm or excuse.";
    Calls: "portwatch.calls", Counter, "{call}", "TCP calls and dropped datagrams, by workload, direction and outcome.";
    CallsUncounted: "portwatch.calls.uncounted", Counter, "{call}", "Calls and drops that there was no room to count.";
    CallsFailing: "portwatch.calls.failing", Gauge, "{call}", "Calls that keep failing, by caller, callee and cause.";
    BusiestPeer: "portwatch.ephemeral.busiest_peer", Gauge, "{port}", "Ephemeral ports in use for the host's busiest peer.";
    EphemeralLimit: "portwatch.ephemeral.limit", Gauge, "{port}", "Ports that the host's ephemeral range hands out.";
    ScanDuration: "portwatch.scan.duration", Seconds, "s", "What the latest sweep of all network namespaces took.";
    ScanInterval: "portwatch.scan.interval", Seconds, "s", "The time between sweeps.";
    AgentInfo: "portwatch.agent.info", Gauge, "{agent}", "1 for each agent, with its version and eBPF state.";
    AgentDegraded: "portwatch.agent.degraded", Gauge, "{limit}", "1 for each thing that the agent cannot do or see.";
    AgentOmitted: "portwatch.agent.omitted", Gauge, "{limit}", "1 for each optional thing that the agent does without.";
    ControllerInfo: "portwatch.controller.info", Gauge, "{controller}", "1 for each controller, with its version.";
    ControllerJudging: "portwatch.controller.judging", Gauge, "{controller}", "1 while the controller judges, and 0 while a broken watch keeps its findings as they were.";
    AgentsWanted: "portwatch.controller.agents_wanted", Gauge, "{node}", "Nodes that should have an agent.";
    ReportsDropped: "portwatch.reports.dropped", Counter, "{call}", "Failed calls that were counted but not judged.";
    ProbesMissed: "portwatch.probes.missed", Counter, "{call}", "Calls that the tracer's hook missed.";
    EventsDropped: "portwatch.events.dropped", Counter, "{event}", "Events that were never written.";
    LogDropped: "portwatch.log.dropped", Counter, "{line}", "Lines of the log that nobody read in time.";
    SeriesCut: "portwatch.series.cut", Gauge, "{series}", "Ports or findings that a cap leaves out of an instrument.";
}

impl Instrument {
    pub(crate) fn name(self) -> &'static str {
        self.definition().0
    }

    pub(crate) fn kind(self) -> Kind {
        self.definition().1
    }
}
