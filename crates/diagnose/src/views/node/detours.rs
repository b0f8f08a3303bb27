//! The traffic for hostPorts that conntrack leads to a pod that is gone.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use portwatch_model::{
    AskFlows, Claim, ClaimKind, Clocks, Finding, Flows, HostPort, Moment, NetnsId, Pod, PodUid,
    Port, Protocol, Query,
};

use super::pods::{MAX_CLAIMS, Pods};
use super::record::LASTING;
use crate::facts::declared;

const NEW_CLAIMANT: Duration = Duration::from_secs(60);

/// A detour that no packet has taken for this long is over.
const UNUSED: Duration = Duration::from_secs(40);
/// Conntrack gives its times in whole seconds.
const ROUNDING: Duration = Duration::from_secs(2);
/// So many addresses of a port's former claimants are remembered, for so long after its last one.
const MAX_FORMER: usize = 8;
const MEMORY: Duration = Duration::from_secs(3600);

/// Flows to a claimed port that go to a dead address.
pub(crate) struct Detour {
    pub(crate) dead: IpAddr,
    /// Only a rule makes new ones.
    pub(crate) has_new_flows: bool,
    claimant: PodUid,
    flows: Flows,
    expires: Moment,
    /// The first and the last reading that found it used since the one before.
    used: Option<[Moment; 2]>,
}

impl Detour {
    pub(crate) fn has_lasted(&self) -> bool {
        self.used
            .is_some_and(|[first, last]| last.since(first) >= LASTING)
    }
}

#[derive(Default)]
struct WatchedPort {
    /// When a pod on the pod network last claimed it.
    mapped: Moment,
    /// Of its claimants on the pod network, the oldest first.
    addresses: Vec<IpAddr>,
    has_ready_claimant: bool,
    /// It has been read since its claimant became Ready.
    is_read: bool,
    detours: Vec<Detour>,
}

impl WatchedPort {
    /// Most nodes have a claimant on the host network. What leads its calls astray was there before it, so one reading tells,
    /// unless the port has had a rule lately.
    fn wants_reading(&self) -> bool {
        self.has_ready_claimant
            && (!self.is_read || !self.addresses.is_empty() || !self.detours.is_empty())
    }
}

/// A finding of the last agent, which stands until conntrack has had the time to show it again.
struct Recalled {
    finding: Arc<Finding>,
    has_new_flows: bool,
    at: Moment,
}

/// The detours of a node.
#[derive(Default)]
pub(crate) struct Detours {
    ports: BTreeMap<(Protocol, Port), WatchedPort>,
    recalled: Vec<Recalled>,
    has_new_claimant: bool,
    /// When conntrack was last read.
    pub(crate) read: Option<Moment>,
}

/// The host ports at which the pod is to get calls, by a rule or by its own socket.
fn called_ports(pod: &Pod) -> impl Iterator<Item = HostPort> {
    let claims = declared::claims(pod).filter(|(claim, _)| claim.kind != ClaimKind::Unmapped);
    claims.map(|(claim, _)| claim.wanted)
}

/// A node's pods have addresses from one small block. Some network plugins share such a block among nodes.
fn are_neighbours(a: IpAddr, b: IpAddr) -> bool {
    match (a, b) {
        (IpAddr::V4(a), IpAddr::V4(b)) => a.octets()[..3] == b.octets()[..3],
        (IpAddr::V6(a), IpAddr::V6(b)) => a.octets()[..15] == b.octets()[..15],
        _ => false,
    }
}

impl Detours {
    pub(crate) fn of(&self, port: HostPort, claimant: &PodUid) -> impl Iterator<Item = &Detour> {
        let all = self
            .ports
            .get(&(port.protocol, port.port))
            .into_iter()
            .flat_map(|it| &it.detours);
        all.filter(move |it| it.claimant == *claimant && it.used.is_some())
    }

    pub(crate) fn recall(&mut self, finding: Arc<Finding>, has_new_flows: bool, at: Moment) {
        self.recalled.push(Recalled {
            finding,
            has_new_flows,
            at,
        });
    }

    pub(crate) fn recalled(
        &self,
        port: HostPort,
        claimant: &PodUid,
        now: Moment,
    ) -> impl Iterator<Item = &Finding> {
        let fresh = self
            .recalled
            .iter()
            .filter(move |it| now.since(it.at) <= UNUSED)
            .map(|it| &*it.finding);
        fresh.filter(move |it| {
            (it.protocol, it.port, it.owner.pod_uid())
                == (Some(port.protocol), Some(port.port), Some(claimant))
        })
    }

    /// Notes who claims each port now.
    pub(crate) fn follow(&mut self, pods: &Pods, now: Clocks) {
        self.has_new_claimant = false;
        self.ports
            .values_mut()
            .for_each(|it| it.has_ready_claimant = false);
        for (Claim { wanted, .. }, pod) in pods.called_claims() {
            if wanted.protocol == Protocol::Sctp {
                continue;
            }
            let watched = self
                .ports
                .entry((wanted.protocol, wanted.port))
                .or_default();
            watched.has_ready_claimant |= pod.is_ready();
            if !pod.host_network {
                watched.mapped = now.moment;
                watched.addresses.retain(|ip| !pod.ips.contains(ip));
                watched.addresses.extend(&pod.ips);
                watched
                    .addresses
                    .drain(..watched.addresses.len().saturating_sub(MAX_FORMER));
            }
            self.has_new_claimant |= pod.is_ready()
                && !watched.addresses.is_empty()
                && now.time.since(pod.readiness_changed) < NEW_CLAIMANT;
        }
        let memory = if self.ports.len() > MAX_CLAIMS {
            Duration::ZERO
        } else {
            MEMORY
        };
        self.ports.retain(|_, watched| {
            if !watched.has_ready_claimant {
                (watched.is_read, watched.detours) = (false, Vec::new());
            }
            if now.moment.since(watched.mapped) > memory {
                watched.addresses.clear();
            }
            watched.has_ready_claimant || !watched.addresses.is_empty()
        });
        self.recalled.retain(|it| now.moment.since(it.at) <= UNUSED);
    }

    /// Whether a claimant is new, or some traffic goes astray.
    pub(crate) fn are_in_doubt(&self) -> bool {
        self.has_new_claimant || self.ports.values().any(|it| !it.detours.is_empty())
    }

    /// Those of one reading of conntrack.
    pub(crate) fn queries(&self, netns: NetnsId) -> impl Iterator<Item = Query> {
        let claimed = self.ports.iter().filter(|(_, it)| it.wants_reading());
        claimed.map(move |(&(protocol, port), _)| {
            Query::Flows(AskFlows {
                netns,
                protocol,
                port,
            })
        })
    }

    /// `all` is None if conntrack cannot be read.
    pub(super) fn hear(
        &mut self,
        port: (Protocol, Port),
        all: Option<Vec<Flows>>,
        pods: &Pods,
        now: Moment,
    ) {
        let pause = self.read.map_or(Duration::ZERO, |at| now.since(at));
        self.read = Some(now);
        let Some(watched) = self.ports.get_mut(&port) else {
            return;
        };
        let Some(all) = all else {
            // A port that gets one reading has had it.
            watched.is_read |= watched.addresses.is_empty();
            return;
        };
        let is_recalled_rule = self
            .recalled
            .iter()
            .any(|it| it.has_new_flows && it.finding.protocol.zip(it.finding.port) == Some(port));
        let (mut before, was_read) = (
            std::mem::take(&mut watched.detours),
            std::mem::replace(&mut watched.is_read, true),
        );
        for flows in all {
            let claims_it = |it: HostPort| (it.protocol, it.port) == port && it.maps(flows.called);
            let Some(claimant) = pods
                .all()
                .find(|pod| pod.is_ready() && called_ports(pod).any(claims_it))
            else {
                continue;
            };
            // A Service can have the node's address too, and lead to a pod of any node. So the address must be a dead one of this node.
            let dead = flows.leads_to;
            let mut of_pods = pods
                .all()
                .filter(|pod| !pod.host_network)
                .flat_map(|pod| &pod.ips);
            let is_local = watched.addresses.contains(&dead)
                || flows.is_on_inner_link && of_pods.any(|&ip| are_neighbours(ip, dead));
            if !is_local
                || pods
                    .all()
                    .any(|pod| !pod.finished && pod.ips.contains(&dead))
            {
                continue;
            }
            let is_same = |it: &mut Detour| {
                (it.flows.called, it.dead, &it.claimant) == (flows.called, dead, &claimant.id.uid)
            };
            let last = before.extract_if(.., is_same).next();
            let expires = now + flows.time_left;
            let has_new_flows = last
                .as_ref()
                .map_or(was_read, |last| has_newcomers(&flows, &last.flows));
            // A TCP caller of the dead pod sends its SYN again for two minutes, and then makes a new flow.
            let is_renewed = port.0 == Protocol::Udp
                && last
                    .as_ref()
                    .is_some_and(|last| expires > last.expires + ROUNDING);
            let used = match last.as_ref().and_then(|last| last.used) {
                used if has_new_flows || is_renewed => {
                    Some([used.map_or(now, |[first, _]| first), now])
                }
                used => used.filter(|[_, last]| now.since(*last) <= UNUSED.max(pause)),
            };
            watched.detours.push(Detour {
                dead,
                has_new_flows: has_new_flows
                    || is_recalled_rule
                    || last.is_some_and(|last| last.has_new_flows),
                claimant: claimant.id.uid.clone(),
                flows,
                expires,
                used,
            });
        }
    }
}

/// Only the lowest sources are read, so one above the last sample may have been there all along.
fn has_newcomers(now: &Flows, before: &Flows) -> bool {
    let was_in_sight =
        |source| before.sources.len() < Flows::MAX_SOURCES || Some(source) < before.sources.last();
    now.sources.difference(&before.sources).any(was_in_sight)
}
