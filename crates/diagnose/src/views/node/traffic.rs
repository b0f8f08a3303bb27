//! The connections that restarted containers take before they are Ready.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use portwatch_model::{
    AskAddresses, AskPeers, Caller, Clocks, Container, Moment, NetnsId, Pod, PodUid, Port,
    ProbeKind, Protocol, Query, Socket, State, Time,
};

use super::pods::Pods;
use crate::facts::reachability::is_local_only;

pub(crate) const RESTART_WINDOW: Duration = Duration::from_secs(30);

/// A proxy can hear that a pod is Ready before the agent does, so a connection counts only this much later.
const STATUS_LAG: Duration = Duration::from_secs(1);
/// From this many connections, it is a finding.
const ENOUGH: usize = 5;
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
    /// What the previous run left behind. None until the first sample.
    leftovers: Option<BTreeSet<SocketAddr>>,
    seen: BTreeMap<SocketAddr, Moment>,
}

/// The connections that one run took too early.
pub(crate) struct EarlyTraffic {
    pub(crate) time: Time,
    pub(crate) peers: Vec<SocketAddr>,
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
                            leftovers: None,
                            seen: BTreeMap::new(),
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
            .seen
            .iter()
            .filter(|(_, at)| now.moment.since(**at) >= STATUS_LAG);
        let peers: Vec<_> = counted.map(|(&peer, _)| peer).collect();
        if peers.len() < ENOUGH {
            self.windows.insert(server, window);
            return false;
        }
        let early = EarlyTraffic {
            time: now.time,
            peers,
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
                peers: Vec::new(),
                started: None,
                until: now.moment + left,
            });
        }
    }

    /// How many ports are being watched.
    pub(crate) fn watched(&self) -> usize {
        self.windows.len()
    }

    /// Those of one sample.
    pub(crate) fn queries(&mut self, host: Option<NetnsId>) -> Vec<Query> {
        let addresses = host
            .filter(|_| std::mem::take(&mut self.needs_addresses))
            .map(|netns| AskAddresses { netns }.into());
        let peers = self.windows.iter().map(|(server, window)| {
            Query::Peers(AskPeers {
                netns: window.netns,
                protocol: Protocol::Tcp,
                port: server.port,
            })
        });
        addresses.into_iter().chain(peers).collect()
    }

    pub(super) fn sample(
        &mut self,
        netns: NetnsId,
        port: Port,
        sockets: &[Socket],
        node: &[IpAddr],
        now: Moment,
    ) {
        for (_, window) in self
            .windows
            .iter_mut()
            .filter(|(server, window)| (window.netns, server.port) == (netns, port))
        {
            let is_left =
                |socket: &&Socket| socket.inode == 0 || matches!(socket.state, State::TimeWait(_));
            let leftovers = window.leftovers.get_or_insert_with(|| {
                sockets
                    .iter()
                    .filter(is_left)
                    .filter_map(|socket| socket.state.peer())
                    .collect()
            });
            for peer in sockets
                .iter()
                .filter_map(|socket| socket.state.peer())
                .filter(|peer| !leftovers.contains(peer))
            {
                let is_remote =
                    |own: &IpAddr| matches!(Caller::of(peer.ip(), *own, node), Caller::Address(_));
                if !is_local_only(peer.ip()) && window.own_ips.iter().all(is_remote) {
                    window.seen.entry(peer).or_insert(now);
                }
            }
        }
    }
}
