//! The connections that restarted containers take before they are Ready.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use portwatch_model::{
    Container, NetnsId, Pod, PodUid, Port, ProbeKind, Protocol, Query, Socket, State, Time,
};

use super::NodeView;

const WINDOW: Duration = Duration::from_secs(30);
const SAMPLE_EVERY: Duration = Duration::from_millis(250);
/// Sampling takes at most this share of a core, for all windows together.
const CORE_SHARE: u32 = 20;
/// A proxy can hear that a pod is Ready before the agent does, so a connection counts only this much later.
const STATUS_LAG: Duration = Duration::from_secs(1);
/// From this many connections, it is a finding.
const ENOUGH: usize = 5;
/// How long the finding stays open.
const REMEMBER: Duration = Duration::from_secs(600);

type Place = (PodUid, String, Port);

#[derive(Default)]
pub(crate) struct Traffic {
    windows: BTreeMap<Place, Window>,
    pub(crate) early: BTreeMap<Place, Early>,
    next_sample: Time,
    needs_addresses: bool,
}

struct Window {
    netns: NetnsId,
    started: Time,
    own_ips: Vec<IpAddr>,
    /// What the previous run left behind. None until the first sample.
    leftovers: Option<BTreeSet<SocketAddr>>,
    seen: BTreeMap<SocketAddr, Time>,
}

pub(crate) struct Early {
    pub(crate) started: Time,
    pub(crate) at: Time,
    pub(crate) peers: Vec<SocketAddr>,
}

/// The probed and the first declared port of a container that has just restarted and is not Ready.
fn watched_ports(pod: &Pod, container: &Container, now: Time) -> Option<(Time, BTreeSet<Port>)> {
    let probe = container
        .probes
        .iter()
        .find(|probe| probe.kind == ProbeKind::Readiness)?;
    let started = container
        .running_since
        .filter(|&since| now.since(since) < WINDOW)?;
    let declared = container
        .ports
        .iter()
        .find(|port| port.protocol == Protocol::Tcp)
        .map(|port| port.container_port);
    let is_watched = container.restarts > 0 && !container.ready && !pod.terminating;
    is_watched.then(|| (started, probe.port.into_iter().chain(declared).collect()))
}

impl NodeView {
    /// Opens and closes windows as the pods' states say. True if that found early traffic.
    pub(crate) fn follow_restarts(&mut self) -> bool {
        let (now, mut before, mut is_news) =
            (self.now, std::mem::take(&mut self.traffic.windows), false);
        let mut windows = BTreeMap::new();
        for pod in self.pods.all().filter(|_| self.pods.live_since.is_some()) {
            for container in &pod.containers {
                let Some(((started, ports), netns)) =
                    watched_ports(pod, container, now).zip(self.netns_of(pod))
                else {
                    continue;
                };
                for port in ports {
                    let place = (pod.id.uid.clone(), container.name.clone(), port);
                    if self
                        .traffic
                        .early
                        .get(&place)
                        .is_some_and(|early| early.started == started)
                    {
                        continue;
                    }
                    let window = before
                        .remove(&place)
                        .filter(|window| window.started == started)
                        .unwrap_or_else(|| {
                            self.traffic.needs_addresses = true;
                            Window {
                                netns,
                                started,
                                own_ips: pod.ips.clone(),
                                leftovers: None,
                                seen: BTreeMap::new(),
                            }
                        });
                    let counted = window
                        .seen
                        .iter()
                        .filter(|(_, at)| now.since(**at) >= STATUS_LAG);
                    let peers: Vec<_> = counted.map(|(&peer, _)| peer).collect();
                    if peers.len() >= ENOUGH {
                        self.traffic.early.insert(
                            place,
                            Early {
                                started,
                                at: now,
                                peers,
                            },
                        );
                        is_news = true;
                    } else {
                        windows.insert(place, window);
                    }
                }
            }
        }
        self.traffic.windows = windows;
        self.traffic.early.retain(|(uid, ..), early| {
            now.since(early.at) < REMEMBER && self.pods.get(uid).is_some()
        });
        is_news
    }
}

impl Traffic {
    pub(crate) fn wake(&self) -> Option<Time> {
        (!self.windows.is_empty()).then_some(self.next_sample)
    }

    pub(crate) fn queries(&mut self, now: Time, host: Option<NetnsId>) -> Vec<Query> {
        if self.windows.is_empty() || now < self.next_sample && self.next_sample.since(now) < WINDOW
        {
            return Vec::new();
        }
        self.next_sample = now + SAMPLE_EVERY;
        let addresses = host
            .filter(|_| std::mem::take(&mut self.needs_addresses))
            .map(Query::Addresses);
        let peers = self
            .windows
            .iter()
            .map(|(&(_, _, port), window)| Query::Peers {
                netns: window.netns,
                port,
            });
        addresses.into_iter().chain(peers).collect()
    }

    pub(super) fn sample(
        &mut self,
        netns: NetnsId,
        port: Port,
        sockets: &[Socket],
        node: &[IpAddr],
        now: Time,
        cost: Duration,
    ) {
        self.next_sample = self
            .next_sample
            .max(now + cost * CORE_SHARE * self.windows.len() as u32);
        for (_, window) in self
            .windows
            .iter_mut()
            .filter(|(place, window)| (window.netns, place.2) == (netns, port))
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
                // A mesh gives the kubelet's probes a link-local source.
                let is_local = peer.ip().is_loopback()
                    || matches!(peer.ip(), IpAddr::V4(ip) if ip.is_link_local());
                if !is_local && !node.contains(&peer.ip()) && !window.own_ips.contains(&peer.ip()) {
                    window.seen.entry(peer).or_insert(now);
                }
            }
        }
    }
}
