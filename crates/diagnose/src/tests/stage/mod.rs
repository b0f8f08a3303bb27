//! A node on which tests play incidents, with a Tracker that watches it.

mod calls;
mod kernel;
mod pods;
mod sockets;
mod tracer;

use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use portwatch_model::*;

pub(crate) use self::calls::{flow, made};
use self::kernel::Kernel;
pub(crate) use self::pods::*;
use self::tracer::Tracer;
use crate::{Settings, Silence, Tracker};

pub(crate) const HOST: NetnsId = NetnsId(1);
const START: Time = Time(1_800_000_000_000);

pub(crate) struct Stage {
    pub(crate) tracker: Tracker,
    pub(crate) kernel: Kernel,
    /// The wall clock, which a test may set.
    pub(crate) now: Time,
    /// What each answer costs.
    pub(crate) cost: Duration,
    pub(crate) largest_batch: usize,
    pub(crate) asked: Vec<(Time, Query)>,
    pub(crate) changes: Vec<Change>,
    pub(crate) events: Vec<Change>,
    /// The harms and excuses that have been found, in order.
    pub(crate) verdicts: Vec<&'static str>,
    /// The findings of each map that the agent would have stored.
    pub(crate) stored: Vec<Vec<OpenFinding>>,
    /// That is slow where the maps are large.
    pub(crate) stores_maps: bool,
    pub(crate) pods: BTreeMap<PodUid, Pod>,
    /// Containers whose status says running, and that have no process.
    pub(crate) dead: Vec<String>,
    /// What the API server says of any pod's workload. With None it never answers.
    pub(crate) workloads: Option<Vec<cluster::WorkloadSpec>>,
    pub(crate) lookups: usize,
    /// The PIDs whose parents have ended.
    pub(crate) orphans: Vec<u32>,
    /// The PIDs that run another file than the rest.
    pub(crate) other_builds: Vec<u32>,
    /// By PID.
    started: BTreeMap<u32, Time>,
    tracer: Tracer,
    moment: Moment,
    wake: Moment,
    serial: u32,
    is_watch_paused: bool,
}

/// A process, and the namespace that it is in.
#[derive(Clone)]
pub(crate) struct Actor {
    pub(crate) process: Process,
    pub(crate) netns: NetnsId,
    pub(crate) launch: Launch,
}

impl Actor {
    pub(crate) fn uid(&self) -> PodUid {
        self.process.origin.pod().unwrap().clone()
    }
}

pub(crate) fn settings() -> Settings {
    Settings {
        node: "node-a".into(),
        node_ports: PortRange::NODE_PORTS,
        silence: Silence::default(),
        has_cluster: true,
        has_port_map: true,
        has_tracer: true,
        map_events: false,
        pod_listeners: false,
        peers: true,
    }
}

pub(crate) fn port(number: u16) -> Port {
    Port::new(number).unwrap()
}

impl Stage {
    pub(crate) fn new() -> Stage {
        Stage::with(settings())
    }

    pub(crate) fn with(settings: Settings) -> Stage {
        let mut stage = Stage {
            tracker: Tracker::new(settings.clone(), Clocks::default()),
            kernel: Kernel::default(),
            now: START,
            cost: Duration::from_micros(100),
            largest_batch: 0,
            asked: Vec::new(),
            changes: Vec::new(),
            events: Vec::new(),
            verdicts: Vec::new(),
            stored: Vec::new(),
            stores_maps: true,
            pods: BTreeMap::new(),
            dead: Vec::new(),
            workloads: Some(Vec::new()),
            lookups: 0,
            orphans: Vec::new(),
            other_builds: Vec::new(),
            started: BTreeMap::new(),
            tracer: Tracer::default(),
            moment: Moment(1000),
            wake: Moment(0),
            serial: 100,
            is_watch_paused: false,
        };
        stage.kernel.networks.insert(HOST, Network::Host);
        stage.restart_agent(settings, Vec::new());
        stage
    }

    /// A new agent, to which the API server has said nothing yet.
    pub(crate) fn start_agent(&mut self, settings: Settings) {
        (self.kernel.has_ebpf, self.kernel.memories) = (settings.has_tracer, BTreeMap::new());
        self.kernel.calls = CallCounts::default();
        (self.tracker, self.tracer) = (Tracker::new(settings, self.clocks()), Tracer::default());
        (self.changes, self.events, self.stored) = (Vec::new(), Vec::new(), Vec::new());
        self.step(Observation::default());
    }

    pub(crate) fn restart_agent(&mut self, settings: Settings, findings: Vec<OpenFinding>) {
        let inherited = Inherited {
            findings,
            silenced: self
                .map()
                .silenced
                .into_iter()
                .flat_map(|it| it.findings)
                .map(|it| it.open)
                .collect(),
            refusals: self.map().refusals,
            failing: self.map().failing.unwrap_or_default(),
            losses: self.map().losses,
            bindings: self.map().listeners.iter().map(|it| it.binding).collect(),
            calls: self.map().calls,
            history: self.map().history.filter(|it| it.began > Time(0)),
        };
        self.start_agent(settings);
        self.list_pods();
        self.step(Observation {
            inherited: Some(inherited),
            ..Observation::default()
        });
    }

    fn clocks(&self) -> Clocks {
        Clocks {
            moment: self.moment,
            time: self.now,
        }
    }

    fn executable_inode(&self, pid: u32) -> Option<u32> {
        Some(1 + u32::from(self.other_builds.contains(&pid)))
    }

    fn next(&mut self) -> u32 {
        self.serial += 1;
        self.started.insert(self.serial, self.now);
        self.serial
    }

    pub(crate) fn step(&mut self, mut observation: Observation) {
        for _ in 0..10_000 {
            let step = self.tracker.step(self.clocks(), observation);
            self.changes.extend(step.changes);
            self.events.extend(step.events);
            self.verdicts
                .extend(step.rulings.iter().map(|ruling| ruling.verdict.name));
            if step.has_news
                && self.tracker.may_replace_map()
                && self.stores_maps
                && self.stored.len() < 100
            {
                self.stored.push(self.map().findings);
            }
            self.wake = step.wake;
            self.lookups += step.workloads.len();
            let lineages = Vec::from_iter(step.workloads.into_iter().filter_map(|asked| {
                let workloads = Some(self.workloads.clone()?);
                Some(Lineage { asked, workloads })
            }));
            if step.queries.is_empty() && lineages.is_empty() {
                return assert!(self.wake > self.moment, "the Tracker would spin");
            }
            self.largest_batch = self.largest_batch.max(step.queries.len());
            let answers = step
                .queries
                .into_iter()
                .map(|query| self.answer(query))
                .collect();
            observation = Observation {
                answers,
                lineages,
                ..Observation::default()
            };
        }
        panic!("the Tracker never stops asking");
    }

    pub(crate) fn pass(&mut self, seconds: f64) {
        let end = self.moment + Duration::from_secs_f64(seconds);
        while self.wake <= end {
            self.go_to(self.wake);
            self.step(Observation::default());
        }
        self.go_to(end);
    }

    pub(crate) fn go_without_agent(&mut self, seconds: f64) {
        self.go_to(self.moment + Duration::from_secs_f64(seconds));
    }

    fn go_to(&mut self, moment: Moment) {
        (self.now, self.moment) = (self.clocks().at(moment).time, moment);
    }

    fn answer(&mut self, query: Query) -> Answer {
        self.asked.push((self.now, query));
        let ids = self
            .pods
            .values()
            .flat_map(|pod| &pod.containers)
            .filter_map(|container| container.id.clone());
        let living = ids.filter(|id| !self.dead.contains(id)).collect();
        Answer {
            exchange: match query {
                Query::Provenance(query @ AskProvenance { pid }) => {
                    let found = Provenance {
                        age: self.now.since(self.started[&pid]),
                        executable_inode: self.executable_inode(pid),
                        is_orphan: self.orphans.contains(&pid),
                    };
                    Exchange::Provenance(query, Some(found))
                }
                _ => self.kernel.reply(query, living),
            },
            cost: self.cost,
        }
    }

    fn opened(&self) -> impl Iterator<Item = &Finding> {
        let opened = self
            .changes
            .iter()
            .filter(|change| change.kind == ChangeKind::Opened && !change.silenced);
        opened.map(|change| &*change.finding)
    }

    /// The messages of one reason that have opened so far.
    pub(crate) fn said(&self, reason: Reason) -> Vec<&str> {
        self.opened()
            .filter(|it| it.reason == reason)
            .map(|it| it.problem.message.as_str())
            .collect()
    }

    #[track_caller]
    pub(crate) fn finding(&self, reason: Reason) -> &Finding {
        self.opened()
            .find(|finding| finding.reason == reason)
            .unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_no_warning(&mut self) {
        self.pass(120.0);
        let warnings = self
            .opened()
            .filter(|it| it.reason.severity() == Severity::Warning);
        let warnings: Vec<_> = warnings.map(|it| &it.problem.message).collect();
        assert!(warnings.is_empty(), "{warnings:#?}");
    }

    /// The agent saw the failed binds, and let each pass for this reason.
    #[track_caller]
    pub(crate) fn assert_excused(&mut self, excuses: &[&str]) {
        self.assert_no_warning();
        self.verdicts.dedup();
        assert_eq!(self.verdicts, excuses);
    }

    pub(crate) fn map(&self) -> NodeMap {
        self.tracker.map(AgentState {
            version: String::new(),
            ebpf: Ebpf::Fexit,
            limits: Vec::new(),
            misses_listeners: false,
        })
    }

    pub(crate) fn open(&self, reason: Reason) -> usize {
        self.map()
            .findings
            .iter()
            .filter(|open| open.finding.reason == reason)
            .count()
    }
}
