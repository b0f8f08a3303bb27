//! The connections that restarted containers take before they are Ready.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    AskAddresses, AskCalls, AskWalk, Caller, Clocks, Container, Counted, Moment, NetnsId,
    OpenCalls, Pod, PodUid, Port, ProbeKind, Protocol, Query, Time,
};

use super::pods::Pods;
use crate::facts::reachability::is_local_only;

pub(crate) const RESTART_WINDOW: Duration = Duration::from_secs(30);

/// A proxy can hear that a pod is Ready before the agent does, so a connection counts only this much later.
const STATUS_LAG: Duration = Duration::from_secs(1);
/// From this many connections, it is a finding.
const ENOUGH: u32 = 5;
/// A window keeps no more counts than this. Five of them are enough.
const MAX_COUNTS: usize = 64;
/// How long the finding stays open.
const REMEMBER: Duration = Duration::from_secs(600);

/// A TCP port of one container.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ServerPort {
    pub(crate) pod: PodUid,
    pub(crate) container: String,
    pub(crate) port: Port,
}

/// The restarts that are being watched, and those that took traffic.
#[derive(Default)]
pub(crate) struct Traffic {
    windows: BTreeMap<ServerPort, Window>,
    pub(crate) early: BTreeMap<ServerPort, EarlyTraffic>,

    needs_addresses: bool,
}

struct Window {
    netns: NetnsId,
    started: Time,
    own_ips: Vec<IpAddr>,
    /// Without eBPF: each caller's sockets at the last walk. None until the first.
    walked: Option<BTreeMap<IpAddr, u32>>,
    taken: Vec<Taken>,
}

/// Some connections of one caller, and when the last was made.
struct Taken {
    caller: IpAddr,
    count: u32,
    at: Moment,
}

impl Window {
    fn add(&mut self, taken: Taken, node: &[IpAddr]) {
        let is_remote =
            |own: &IpAddr| matches!(Caller::of(taken.caller, *own, node), Caller::Address(_));
        let is_traffic = !is_local_only(taken.caller)
            && !Caller::is_probe_source(taken.caller)
            && self.own_ips.iter().all(is_remote);
        if is_traffic && taken.count > 0 && self.taken.len() < MAX_COUNTS {
            self.taken.push(taken);
        }
    }
}

/// The connections that one run took too early.
pub(crate) struct EarlyTraffic {
    pub(crate) time: Time,
    pub(crate) connections: u32,
    pub(crate) callers: BTreeSet<IpAddr>,
    /// When the run began, if that is known.
    started: Option<Time>,
    until: Moment,
}

/// The probed and the first declared port of a container that has just restarted and is not Ready.
fn watched_ports(pod: &Pod, container: &Container, now: Time) -> Option<(Time, BTreeSet<Port>)> {
    let probe = container
        .probes
        .iter()
        .find(|probe| probe.kind == ProbeKind::Readiness)?;
    let started = container
        .running_since
        .filter(|&since| now.since(since) < RESTART_WINDOW)?;
    let declared = container
        .ports
        .iter()
        .find(|port| port.protocol == Protocol::Tcp)
        .map(|port| port.container_port);
    let is_watched = container.restarts > 0 && !container.ready && !pod.terminating;
    is_watched.then(|| (started, probe.port.into_iter().chain(declared).collect()))
}

impl Traffic {
    /// Opens and closes windows as the pods' states say. True if that found early traffic.
    pub(super) fn follow(
        &mut self,
        pods: &Pods,
        netns_of: impl Fn(&Pod) -> Option<NetnsId>,
        now: Clocks,
    ) -> bool {
        let (mut before, mut is_news) = (std::mem::take(&mut self.windows), false);
        let live = pods.all().filter(|_| pods.live_since.is_some());
        for (pod, container) in
            live.flat_map(|pod| pod.containers.iter().map(move |container| (pod, container)))
        {
            let Some(((started, ports), netns)) =
                watched_ports(pod, container, now.time).zip(netns_of(pod))
            else {
                continue;
            };
            for port in ports {
                let server = ServerPort {
                    pod: pod.id.uid.clone(),
                    container: container.name.clone(),
                    port,
                };
                if self
                    .early
                    .get(&server)
                    .is_some_and(|early| early.started == Some(started))
                {
                    continue;
                }
                let window = before
                    .remove(&server)
                    .filter(|window| window.started == started)
                    .unwrap_or_else(|| {
                        self.needs_addresses = true;
                        Window {
                            netns,
                            started,
                            own_ips: pod.ips.clone(),
                            walked: None,
                            taken: Vec::new(),
                        }
                    });
                is_news |= self.weigh(server, window, now);
            }
        }
        self.early
            .retain(|server, early| now.moment < early.until && pods.get(&server.pod).is_some());
        is_news
    }

    /// Keeps the window open, unless it has seen enough. True then.
    fn weigh(&mut self, server: ServerPort, window: Window, now: Clocks) -> bool {
        let counted = window
            .taken
            .iter()
            .filter(|it| now.moment.since(it.at) >= STATUS_LAG);
        let connections = counted
            .clone()
            .fold(0u32, |sum, it| sum.saturating_add(it.count));
        let callers = counted.map(|it| it.caller).collect();
        if connections < ENOUGH {
            self.windows.insert(server, window);
            return false;
        }
        let early = EarlyTraffic {
            time: now.time,
            connections,
            callers,
            started: Some(window.started),
            until: now.moment + REMEMBER,
        };
        self.early.insert(server, early);
        true
    }

    /// Traffic that the last agent saw at `time`.
    pub(crate) fn recall(&mut self, server: ServerPort, time: Time, now: Clocks) {
        if let Some(left) = REMEMBER.checked_sub(now.time.since(time)) {
            self.early.entry(server).or_insert(EarlyTraffic {
                time,
                connections: 0,
                callers: BTreeSet::new(),
                started: None,
                until: now.moment + left,
            });
        }
    }

    /// How many ports are being watched.
    pub(crate) fn watched(&self) -> usize {
        self.windows.len()
    }

    /// Those of one look. A window is too short to wait for a tick.
    pub(crate) fn queries(&mut self, host: Option<NetnsId>, is_sample: bool) -> Vec<Query> {
        let addresses = host
            .filter(|_| std::mem::take(&mut self.needs_addresses))
            .map(|netns| AskAddresses { netns }.into());
        let mut queries = Vec::from_iter(addresses);
        if is_sample {
            let walk = |(server, window): (&ServerPort, &Window)| AskWalk {
                netns: window.netns,
                port: Some(server.port),
            };
            queries.extend(self.windows.iter().map(walk).map(Query::from));
        } else {
            queries.push(AskCalls {}.into());
        }
        queries
    }

    fn windows_on(&mut self, netns: NetnsId, port: Port) -> impl Iterator<Item = &mut Window> {
        let all = self.windows.iter_mut();
        all.filter_map(move |(server, it)| ((it.netns, server.port) == (netns, port)).then_some(it))
    }

    /// Of connections that were accepted in `netns`.
    pub(super) fn hear(&mut self, netns: NetnsId, counted: &Counted, node: &[IpAddr], now: Clocks) {
        let first = now.at(counted.first).time;
        for window in self
            .windows_on(netns, counted.flow.port)
            .filter(|it| it.started <= first)
        {
            window.add(
                Taken {
                    caller: counted.flow.caller,
                    count: counted.calls,
                    at: counted.last,
                },
                node,
            );
        }
    }

    /// A connection that has ended stays in TIME_WAIT, so each socket more than at the last walk is a call.
    pub(super) fn sample(
        &mut self,
        netns: NetnsId,
        port: Port,
        flows: &[OpenCalls],
        node: &[IpAddr],
        now: Moment,
    ) {
        let by_caller = |count: fn(&OpenCalls) -> u32| {
            let mut sums = BTreeMap::<IpAddr, u32>::new();
            flows
                .iter()
                .for_each(|it| *sums.entry(it.flow.caller).or_default() += count(it));
            sums
        };
        let sockets = by_caller(|it| it.open + it.ended);
        for window in self.windows_on(netns, port) {
            // What has ended by the first walk is the previous run's.
            let before = window
                .walked
                .replace(sockets.clone())
                .unwrap_or_else(|| by_caller(|it| it.ended));
            for (&caller, count) in &sockets {
                let count = count.saturating_sub(before.get(&caller).copied().unwrap_or(0));
                window.add(
                    Taken {
                        caller,
                        count,
                        at: now,
                    },
                    node,
                );
            }
        }
    }
}
