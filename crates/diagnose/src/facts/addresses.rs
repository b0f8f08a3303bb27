//! Who had an address at some time, and what a call to it was meant for.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use portwatch_model::cluster::{ClusterView, Labels, Node, Service, StoredMap};
use portwatch_model::{
    CallKey, CallLog, CallParty, Calls, ClaimKind, Lease, LogOwner, NodeMap, Pod, PodRef, Port,
    Protocol, Time,
};

use super::ownership::call_party;

/// Nodes' clocks differ by up to this much, and a pod's last connection can close after its end.
const SLACK: Duration = Duration::from_secs(5);
/// A record is never older than this when it is written. If it seems so, its node's clock is wrong.
const OLDEST_WHEN_WRITTEN: Duration = Duration::from_secs(180);

/// One node's record of calls.
#[derive(Clone, Copy)]
pub(crate) struct NodeCalls<'a> {
    pub(crate) node: &'a str,
    pub(crate) calls: &'a Calls,
    /// What its clock lacks to the API server's, in milliseconds.
    offset: i64,
}

impl<'a> NodeCalls<'a> {
    /// A stale map counts: what it says of the past is still true.
    pub(crate) fn all(view: &'a ClusterView) -> impl Iterator<Item = NodeCalls<'a>> {
        view.maps.iter().filter_map(|(node, stored)| {
            let StoredMap { map, heartbeat, .. } = stored.as_ref().ok()?;
            let calls = map.calls.as_deref()?;
            let is_wrong =
                !calls.is_sample && heartbeat.apart_from(calls.read) > OLDEST_WHEN_WRITTEN;
            let offset = heartbeat
                .0
                .checked_signed_diff(calls.read.0)
                .filter(|_| is_wrong);
            Some(NodeCalls {
                node,
                calls,
                offset: offset.unwrap_or(0),
            })
        })
    }

    /// One of its times, by the API server's clock.
    pub(crate) fn time(self, time: Time) -> Time {
        Time(time.0.saturating_add_signed(self.offset))
    }
}

/// A pod, or a workload whose pod has left.
#[derive(Clone, Copy)]
pub(crate) struct Holder<'a> {
    pub(crate) party: &'a CallParty,
    pub(crate) pod: Option<&'a str>,
    pub(crate) labels: Option<&'a Labels>,
}

impl PartialEq for Holder<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.party, self.pod) == (other.party, other.pod)
    }
}

impl<'a> Holder<'a> {
    /// None for a node's own processes.
    pub(crate) fn of(log: &'a CallLog) -> Option<Holder<'a>> {
        Some(Holder {
            party: log.owner.party()?,
            pod: log.owner.pod(),
            labels: log.labels.as_deref(),
        })
    }
}

/// What a call was meant for.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Service(&'a Service),
    NodePort(&'a Service),
    Pod(Holder<'a>),
    /// At a port of its node.
    HostPort(Holder<'a>),
    Node(&'a str),
    Loopback,
    Unknown(IpAddr),
}

/// The pods that no record of calls has, each as a log with no calls.
pub(crate) struct OtherPods(Vec<CallLog>);

impl OtherPods {
    pub(crate) const NONE: &OtherPods = &OtherPods(Vec::new());

    /// `listed` are what the API server has now. A map can lack a new pod for a minute.
    pub(crate) fn of(view: &ClusterView, listed: &[Pod]) -> OtherPods {
        let lease = |from| {
            move |ip| Lease {
                ip,
                from,
                until: None,
            }
        };
        let listed = listed
            .iter()
            .filter(|it| !it.host_network && !it.finished)
            .map(|pod| CallLog {
                labels: Some(pod.id.labels.clone()),
                leases: pod.ips.iter().copied().map(lease(pod.created)).collect(),
                ..CallLog::empty(LogOwner::Pod(call_party(pod), pod.id.name.clone()))
            });
        let mapped = view
            .live_maps()
            .filter(|(_, map)| map.calls.is_none())
            .flat_map(|(_, map)| &map.pods);
        let mapped = mapped
            .filter(|it| !it.ports.host_network)
            .map(|pod| CallLog {
                leases: pod.addresses().map(lease(Time(0))).collect(),
                ..CallLog::empty(LogOwner::Pod(pod.party(), pod.name.to_string()))
            });
        OtherPods(listed.chain(mapped).collect())
    }
}

/// The cluster's addresses.
pub(crate) struct Addresses<'a> {
    view: &'a ClusterView,
    pods: HashMap<IpAddr, Vec<(Lease, Holder<'a>)>>,
    nodes: HashMap<IpAddr, &'a str>,
    services: HashMap<IpAddr, Vec<&'a Service>>,
    node_ports: BTreeMap<(Protocol, Port), &'a Service>,
}

impl<'a> Addresses<'a> {
    pub(crate) fn of(view: &'a ClusterView, others: &'a OtherPods) -> Addresses<'a> {
        let mut all = Addresses {
            view,
            pods: HashMap::new(),
            nodes: HashMap::new(),
            services: HashMap::new(),
            node_ports: BTreeMap::new(),
        };
        for record in NodeCalls::all(view) {
            for (log, holder) in record
                .calls
                .logs
                .iter()
                .filter_map(|it| Some((it, Holder::of(it)?)))
            {
                for lease in &log.leases {
                    // A lease begins by the API server's clock, and ends by its node's.
                    let lease = Lease {
                        until: lease.until.map(|it| record.time(it)),
                        ..*lease
                    };
                    all.pods.entry(lease.ip).or_default().push((lease, holder));
                }
            }
        }
        for (log, holder) in others.0.iter().filter_map(|it| Some((it, Holder::of(it)?))) {
            for lease in &log.leases {
                all.pods.entry(lease.ip).or_default().push((*lease, holder));
            }
        }
        for node in view.nodes.values() {
            let addresses = of_node(node, view.last_map(&node.name));
            all.nodes
                .extend(addresses.map(|ip| (ip, node.name.as_str())));
        }
        for service in view.services.values() {
            for ip in [
                &service.cluster_ips,
                &service.external_ips,
                &service.balancer_ips,
            ]
            .into_iter()
            .flatten()
            {
                all.services.entry(*ip).or_default().push(service);
            }
            let node_ports = service
                .ports
                .iter()
                .filter_map(|it| Some((it.protocol, it.node_port?)));
            all.node_ports
                .extend(node_ports.map(|port| (port, service)));
        }
        all
    }

    pub(crate) fn node(&self, ip: IpAddr) -> Option<&'a str> {
        self.nodes.get(&ip).copied()
    }

    /// A lease begins when its pod is created, which may be while another still has the address. So the first to end wins.
    pub(crate) fn pod(&self, ip: IpAddr, at: Time) -> Option<Holder<'a>> {
        let leases = self.pods.get(&ip)?;
        [Duration::ZERO, SLACK].into_iter().find_map(|slack| {
            let covers = |it: &Lease| {
                it.from.whole_seconds() <= at + slack
                    && it.until.is_none_or(|until| at <= until + slack)
            };
            let order = |it: &Lease| (it.until.is_none(), it.until, std::cmp::Reverse(it.from));
            let covering = leases.iter().filter(|(it, _)| covers(it));
            covering
                .min_by_key(|(it, _)| order(it))
                .map(|(_, holder)| *holder)
        })
    }

    /// The last pod that the records know at the address, with when it gave the address up, if they know that.
    pub(crate) fn last_pod(&self, ip: IpAddr) -> Option<(Holder<'a>, Option<Time>)> {
        let leases = self.pods.get(&ip)?.iter();
        let (lease, holder) =
            leases.max_by_key(|(it, _)| (it.until.is_none(), it.until, it.from))?;
        Some((*holder, lease.until))
    }

    /// Of a call to `ip` that was last made `at`.
    pub(crate) fn target(&self, ip: IpAddr, call: CallKey, at: Time) -> Target<'a> {
        let services = self.services.get(&ip).into_iter().flatten();
        let has_port = |it: &&&Service| {
            it.ports
                .iter()
                .any(|it| (it.protocol, it.port) == (call.protocol, call.port))
        };
        if ip.is_loopback() || ip.is_unspecified() {
            Target::Loopback
        } else if let Some(service) = services.clone().find(has_port) {
            Target::Service(service)
        } else if let Some(node) = self.node(ip) {
            self.on_node(node, call)
        } else if let Some(service) = services.clone().find(|it| it.cluster_ips.contains(&ip)) {
            Target::Service(service)
        } else {
            self.pod(ip, at).map_or(Target::Unknown(ip), Target::Pod)
        }
    }

    fn on_node(&self, node: &'a str, call: CallKey) -> Target<'a> {
        let wanted = (call.protocol, call.port);
        if let Some(service) = self.node_ports.get(&wanted) {
            return Target::NodePort(service);
        }
        let of_map = |map: &'a NodeMap| {
            let (pod, is_host_port) = pod_on_port(map, call.protocol, call.port)?;
            let mut logs = map.calls.as_deref()?.logs.iter();
            let log = logs.find(|it| {
                it.owner.namespace() == Some(&pod.namespace) && it.owner.pod() == Some(&pod.name)
            })?;
            Holder::of(log).map(if is_host_port {
                Target::HostPort
            } else {
                Target::Pod
            })
        };
        self.view
            .last_map(node)
            .and_then(of_map)
            .unwrap_or(Target::Node(node))
    }
}

/// The pod that gets the calls to a port of the node, and whether it does so by a hostPort's rule.
pub(super) fn pod_on_port(
    map: &NodeMap,
    protocol: Protocol,
    port: Port,
) -> Option<(&Arc<PodRef>, bool)> {
    let mut claims = map.claims.iter().filter(|it| it.kind == ClaimKind::Mapped);
    if let Some(claim) = claims.find(|it| (it.wanted.protocol, it.wanted.port) == (protocol, port))
    {
        return Some((&claim.pod, true));
    }
    let mut listeners = map.listeners.iter();
    let listener =
        listeners.find(|it| (it.binding.protocol, it.binding.port) == (protocol, port))?;
    Some((listener.owner.pod()?, false))
}

/// A node's own addresses, and those of its pods on the host network.
pub(super) fn of_node(node: &Node, map: Option<&NodeMap>) -> impl Iterator<Item = IpAddr> {
    let pods = map.into_iter().flat_map(|it| &it.pods);
    let of_pods = pods
        .filter(|it| it.ports.host_network)
        .flat_map(|it| it.addresses());
    node.addresses.iter().copied().chain(of_pods)
}
