//! How much of the subject's calls the records have.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{CallLog, Calls, Direction, LogOwner, NodeMap, Port, Protocol, Time, Whose};

use super::rows::Asking;
use super::subject::{Kind, Subject};
use crate::facts::addresses::NodeCalls;
use crate::wording::phrases::{name_nodes, span};

/// Why some calls may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unread {
    NoMap,
    /// Its agent keeps them out of the map.
    Off,
    /// It is new, or out of sight.
    NotYet,
    /// Its agent has no eBPF, or is older.
    Sample,
    /// There was no room for all.
    Cut,
    /// A datagram that arrives leaves no trace.
    Udp,
    /// A Service that has no pod now. Only callers in the cluster are known.
    NoPods,
    /// The time that is asked about begins before the watch did.
    Earlier,
}

/// What an answer rests on.
#[derive(Debug, Default)]
pub struct Watched {
    /// When the oldest part was read. None if none has been.
    pub read: Option<Time>,
    /// From when on all parts have been watched, and a day ago at the earliest.
    pub since: Option<Time>,
    /// The names of the pods and nodes that each is true of.
    pub unread: BTreeMap<Unread, BTreeSet<String>>,
    /// By node, for how long no agent ran within that time.
    pub pauses: BTreeMap<String, Duration>,
}

fn name(log: &CallLog, node: &str) -> String {
    match &log.owner {
        LogOwner::Node => format!("node {node}"),
        LogOwner::Pod(party, pod) => format!("pod {}/{pod}", party.namespace),
        LogOwner::Departed(party) => {
            format!("the earlier pods of {}/{}", party.namespace, party.name)
        }
    }
}

/// Times at which the log's pods were there.
fn signs_of_life(log: &CallLog) -> impl Iterator<Item = Time> {
    let calls = log.incoming.calls.iter().chain(&log.outgoing.calls);
    let leases = log.leases.iter().map(|it| it.from);
    leases.chain(calls.map(|it| it.last))
}

impl Watched {
    pub(super) fn of(subject: &Subject, asking: Asking, view: &ClusterView) -> Watched {
        let mut coverage = Watched::default();
        let mut first_pod = subject.pods.values().map(|(pod, _)| pod.created).min();
        for record in NodeCalls::all(view) {
            let logs = record.calls.logs.iter();
            let logs =
                Vec::from_iter(logs.filter(|log| subject.ports_of_log(record.node, log).is_some()));
            coverage.add_record(record, &logs, subject, asking, view);
            let signs = logs.iter().flat_map(|log| signs_of_life(log));
            first_pod = first_pod.and_then(|it| signs.map(|at| record.time(at)).chain([it]).min());
        }
        // Still earlier pods may have run on a node that has since been removed, and its map with it.
        coverage.since = coverage.since.max(first_pod);
        if let Kind::Node(node) = subject.kind {
            let map = view.live_map(node);
            coverage.add_running(format!("node {node}"), map, |it| it.owner == LogOwner::Node);
            let bindings = map
                .into_iter()
                .flat_map(|it| &it.listeners)
                .map(|it| it.binding);
            let udp = bindings
                .filter(|it| it.protocol == Protocol::Udp)
                .map(|it| it.port);
            coverage.add_udp(format!("node {node}"), udp, asking);
        }
        for (pod, ports) in subject.pods.values() {
            let (id, map) = (&pod.id, view.live_map(&pod.node));
            let is_its = |log: &CallLog| {
                log.owner.namespace() == Some(&id.namespace) && log.owner.pod() == Some(&id.name)
            };
            coverage.add_running(format!("pod {id}"), map, is_its);
            let mapped = map.and_then(|it| it.pod(&id.namespace, &id.name));
            let bindings = mapped
                .into_iter()
                .flat_map(|it| &it.ports.ports)
                .filter_map(|it| it.binding());
            let udp = bindings
                .filter(|it| it.protocol == Protocol::Udp)
                .map(|it| it.port);
            match ports {
                // A Service's ports have been chosen already.
                Some(ports) => {
                    let udp = ports
                        .iter()
                        .filter(|(protocol, _)| *protocol == Protocol::Udp);
                    coverage.add_udp(
                        format!("pod {id}"),
                        udp.map(|(_, port)| *port),
                        Asking {
                            port: None,
                            ..asking
                        },
                    );
                }
                None => coverage.add_udp(format!("pod {id}"), udp, asking),
            }
        }
        if coverage.read.is_none() && subject.pods.is_empty() {
            coverage.add_callers_alone(subject, view);
        }
        let began = coverage.since;
        let is_earlier =
            |(read, span): (Time, Duration)| span > Calls::SPAN || Some(read.before(span)) < began;
        if coverage.read.zip(asking.since).is_some_and(is_earlier) {
            coverage.unread.entry(Unread::Earlier).or_default();
        }
        coverage.since = began.max(coverage.read.map(|it| it.before(Calls::SPAN)));
        coverage
    }

    /// Of all the day's calls of one direction.
    pub(crate) fn of_direction(
        subject: &Subject,
        direction: Direction,
        view: &ClusterView,
    ) -> Watched {
        let asking = Asking {
            direction: Some(direction),
            port: None,
            protocol: None,
            since: None,
        };
        Watched::of(subject, asking, view)
    }

    /// When the watch did, if that was within the day.
    pub fn began(&self) -> Option<Time> {
        self.since
            .filter(|it| Some(*it) > self.read.map(|read| read.before(Calls::SPAN)))
    }

    /// Each reason why calls may be missing, with its sentence.
    pub fn gaps(&self, now: Time) -> impl Iterator<Item = (Unread, String)> {
        self.unread.iter().map(move |(why, names)| {
            let names = name_nodes(&Vec::from_iter(names));
            let sentence = match why {
                Unread::NoMap => format!("No current port map has {names}."),
                Unread::Off => format!("The agent of {names} reads no peers: agent.peers is false, or the agent is older."),
                Unread::NotYet => format!("The connections of {names} have not been read yet, or are out of sight."),
                Unread::Sample => format!(
                    "The calls of {names} are a sample, which misses short connections and calls that fail: the agent there has no eBPF, or is older."
                ),
                Unread::Cut => format!("Some calls of {names} are left out, since there was no room for all."),
                Unread::Udp => format!("The UDP calls of {names} are only a sample: a datagram is seen only where it is dropped."),
                Unread::NoPods => format!("{names} has no running pod, so only the callers that run in the cluster are known."),
                Unread::Earlier => format!("The record of calls only goes back {}.", span(now.since(self.since.unwrap_or(now)))),
            };
            (*why, sentence)
        })
    }

    /// Says so if an agent has restarted.
    pub fn pause(&self) -> Option<String> {
        let nodes = name_nodes(&Vec::from_iter(self.pauses.keys()));
        let longest = span(*self.pauses.values().max()?);
        Some(format!(
            "Calls were not watched for up to {longest}, while the agent on {nodes} restarted."
        ))
    }

    fn note(&mut self, why: Unread, name: String) {
        self.unread.entry(why).or_default().insert(name);
    }

    fn rest_on(&mut self, record: NodeCalls) {
        let [since, read] = [record.calls.since, record.calls.read].map(|it| record.time(it));
        self.read = Some(self.read.map_or(read, |it| it.min(read)));
        self.since = self.since.max(Some(since));
    }

    /// `logs` are the subject's.
    fn add_record(
        &mut self,
        record: NodeCalls,
        logs: &[&CallLog],
        subject: &Subject,
        asking: Asking,
        view: &ClusterView,
    ) {
        let (NodeCalls { node, calls, .. }, start) = (record, Some(asking.start(record.calls)));
        let is_cut = match subject.kind {
            Kind::Node(own) => own == node && calls.cuts.until(None) >= start,
            Kind::Pod if logs.is_empty() => false,
            // A log that is lost whole may have been of one of its pods. A loss that is anyone's touches those that were there.
            _ => calls.cuts.iter().any(|(whose, until)| {
                let is_its = *whose == Some(subject.namespace).into()
                    || *whose == Whose::Anyone && !logs.is_empty();
                is_its && Some(until) >= start
            }),
        };
        if is_cut {
            self.note(Unread::Cut, format!("the pods on {node}"));
        }
        for log in logs {
            let is_running = !matches!(log.owner, LogOwner::Departed(_));
            let mut lists = Direction::BOTH
                .into_iter()
                .filter(|it| asking.direction.is_none_or(|asked| asked == *it));
            let reasons = [
                (Unread::NoMap, is_running && view.live_map(node).is_none()),
                (Unread::NotYet, log.is_unread),
                (Unread::Sample, calls.is_sample),
                (Unread::Cut, lists.any(|it| log.list(it).cut_until >= start)),
            ];
            for (why, _) in reasons.into_iter().filter(|(_, holds)| *holds) {
                self.note(why, name(log, node));
            }
            let has_calls = !log.incoming.calls.is_empty() || !log.outgoing.calls.is_empty();
            // A node that has stopped since its pods left has nothing more to tell of them.
            let is_current =
                view.live_map(node).is_some() || !is_running && subject.pods.is_empty();
            if is_current && (!log.is_unread || has_calls) {
                self.rest_on(record);
            }
        }
        let pauses = calls
            .pauses
            .iter()
            .filter(|it| Some(it.until) >= start && !logs.is_empty());
        let paused: Duration = pauses.map(|it| it.until.since(it.from)).sum();
        if !paused.is_zero() {
            self.pauses.insert(node.into(), paused);
        }
    }

    /// Something that runs must have a log in its node's map.
    fn add_running(
        &mut self,
        name: String,
        map: Option<&NodeMap>,
        is_its: impl Fn(&CallLog) -> bool,
    ) {
        match map.map(|it| it.calls.as_deref()) {
            None => self.note(Unread::NoMap, name),
            Some(None) => self.note(Unread::Off, name),
            Some(Some(calls)) if !calls.logs.iter().any(is_its) => self.note(Unread::NotYet, name),
            Some(Some(_)) => {}
        }
    }

    /// `served` are its UDP ports. Of what it calls, nothing tells whether there are any.
    fn add_udp(&mut self, name: String, mut served: impl Iterator<Item = Port>, asking: Asking) {
        let is_served = asking.direction != Some(Direction::Outgoing)
            && served.any(|port| asking.port.is_none_or(|it| it == port));
        if asking.protocol.map_or(is_served, |it| it == Protocol::Udp) {
            self.note(Unread::Udp, name);
        }
    }

    /// For what has no pod now, and has left no log.
    fn add_callers_alone(&mut self, subject: &Subject, view: &ClusterView) {
        let name = match subject.kind {
            Kind::Service(service) => service.object.key().to_string(),
            Kind::Namespace => format!("Namespace {}", subject.namespace),
            _ => return,
        };
        self.note(Unread::NoPods, name);
        let live = NodeCalls::all(view).filter(|it| view.live_map(it.node).is_some());
        live.for_each(|it| self.rest_on(it));
    }
}
