//! Who is connected to a Service, a workload, a pod or a node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, Service, TargetPort};
use portwatch_model::{NodeMap, ObjectRef, Owner, Pod, PodName, Port, Protocol, Served, Time};

use super::who::Party;
use crate::facts::callers::{CallerName, CallerNames};
use crate::facts::ownership::runs;

/// A pod, or the processes of a node that are in no pod.
pub struct Server {
    node: String,
    pod: Option<PodName>,
    /// None for all.
    ports: Option<BTreeSet<Port>>,
}

impl Server {
    fn of_pod(pod: &Pod, ports: Option<BTreeSet<Port>>) -> Server {
        Server {
            node: pod.node.clone(),
            pod: Some(PodName {
                namespace: pod.id.namespace.clone(),
                name: pod.id.name.clone(),
            }),
            ports,
        }
    }

    /// Of a pod or a workload.
    pub fn of_object(object: &ObjectRef, pods: &[Pod], port: Option<Port>) -> Vec<Server> {
        let own = pods
            .iter()
            .filter(|pod| is_running(pod) && runs(object, &pod.id));
        own.map(|pod| Server::of_pod(pod, port.map(|it| [it].into())))
            .collect()
    }

    /// `port` is the Service's own, its NodePort or its target. None if it is none of them.
    pub fn of_service(service: &Service, pods: &[Pod], port: Option<Port>) -> Option<Vec<Server>> {
        let targets = |pod: Option<&Pod>| {
            let over_tcp = service
                .ports
                .iter()
                .filter(|it| it.protocol == Protocol::Tcp);
            let declared = || {
                pod.into_iter()
                    .flat_map(|it| &it.containers)
                    .flat_map(|it| &it.ports)
            };
            let chosen = over_tcp.filter_map(|it| {
                let target = match &it.target {
                    TargetPort::Number(number) => Some(*number),
                    TargetPort::Name(name) => declared()
                        .find(|it| it.name == *name)
                        .map(|it| it.container_port),
                };
                (port.is_none() || [Some(it.port), it.node_port, target].contains(&port))
                    .then_some(target)
            });
            Vec::from_iter(chosen)
        };
        let selected = pods
            .iter()
            .filter(|pod| is_running(pod) && service.selects(&pod.id.namespace, &pod.id.labels));
        let has_port = selected
            .clone()
            .map(Some)
            .chain([None])
            .any(|pod| !targets(pod).is_empty());
        let server = |pod| {
            Server::of_pod(
                pod,
                Some(targets(Some(pod)).into_iter().flatten().collect()),
            )
        };
        (has_port || port.is_none()).then(|| selected.map(server).collect())
    }

    /// Its own processes, and its pods on the host network.
    pub fn of_node(view: &ClusterView, node: &str, port: Option<Port>) -> Vec<Server> {
        let pods = view.live_map(node).into_iter().flat_map(|map| &map.pods);
        let pods = pods.filter(|it| it.ports.host_network).map(|it| PodName {
            namespace: it.ports.namespace.clone(),
            name: it.name.to_string(),
        });
        let server = |pod| Server {
            node: node.into(),
            pod,
            ports: port.map(|it| [it].into()),
        };
        pods.map(Some).chain([None]).map(server).collect()
    }

    fn name(&self) -> String {
        match &self.pod {
            Some(pod) => format!("pod {}/{}", pod.namespace, pod.name),
            None => format!("node {}", self.node),
        }
    }

    fn unread(&self, map: Option<&NodeMap>) -> Option<Unread> {
        let Some(map) = map else {
            return Some(Unread::NoMap);
        };
        let Some(peers) = &map.peers else {
            return Some(Unread::Off);
        };
        let is_unread = self.pod.as_ref().map_or(peers.is_host_unread, |pod| {
            peers.unread.contains(pod) || map.pod(&pod.namespace, &pod.name).is_none()
        });
        is_unread.then_some(Unread::NotYet)
    }
}

fn is_running(pod: &Pod) -> bool {
    !pod.finished && !pod.node.is_empty()
}

/// Why a server's callers are not all known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unread {
    NoMap,
    /// Its agent does not read them.
    Off,
    /// It is new, out of sight, or has more than the map holds.
    NotYet,
}

/// Who is at the other end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PeerName {
    /// A workload, or a pod that has none.
    Workload(Party),
    Node(String),
    /// Of no pod or node that is known.
    Address(IpAddr),
    /// The called pod, or its mesh proxy.
    Within,
    /// Those that the maps have no room for.
    Others,
}

/// The connections of one peer to one port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub port: Port,
    pub name: PeerName,
    pub connections: u64,
    /// Of a workload, those that call.
    pub pods: BTreeSet<String>,
}

/// What the maps say of some servers' callers.
#[derive(Debug, Default)]
pub struct Connected {
    /// By port, the busiest first.
    pub peers: Vec<Peer>,
    /// When the oldest part was read. None if no server has been.
    pub read: Option<Time>,
    /// The servers' names.
    pub unread: BTreeMap<Unread, Vec<String>>,
}

impl Connected {
    /// `known` are pods that the maps may lack.
    pub fn to(servers: &[Server], view: &ClusterView, known: &[Pod]) -> Connected {
        let (mut answer, mut served) = (Connected::default(), Vec::<(&str, &Served)>::new());
        for server in servers {
            let map = view.live_map(&server.node);
            let unread = server.unread(map);
            if let Some(why) = unread {
                answer.unread.entry(why).or_default().push(server.name());
            }
            let Some(peers) = map.and_then(|map| map.peers.as_ref()) else {
                continue;
            };
            let is_asked = |port| {
                server
                    .ports
                    .as_ref()
                    .is_none_or(|ports| ports.contains(port))
            };
            let own = Vec::from_iter(
                peers
                    .served
                    .iter()
                    .filter(|it| it.pod == server.pod && is_asked(&it.port)),
            );
            if unread.is_none() || !own.is_empty() {
                answer.read = Some(
                    answer
                        .read
                        .map_or(peers.read, |other| other.min(peers.read)),
                );
            }
            served.extend(own.into_iter().map(|it| (server.node.as_str(), it)));
        }
        answer.peers = tally(&served, view, known);
        answer
    }

    pub fn addresses(&self) -> BTreeSet<IpAddr> {
        let address = |peer: &Peer| match peer.name {
            PeerName::Address(ip) => Some(ip),
            _ => None,
        };
        self.peers.iter().filter_map(address).collect()
    }
}

fn tally(served: &[(&str, &Served)], view: &ClusterView, known: &[Pod]) -> Vec<Peer> {
    let callers = served
        .iter()
        .flat_map(|(_, it)| &it.callers)
        .map(|(caller, _)| caller);
    let names = CallerNames::among(view, callers).knowing(known);
    let mapped = view.live_maps().flat_map(|(_, map)| &map.pods);
    let mapped = BTreeMap::from_iter(mapped.map(|pod| (pod.key(), pod)));
    let party = |namespace: &str, name: &str| {
        let listed = known
            .iter()
            .find(|it| it.id.namespace == namespace && it.id.name == name);
        let listed = listed.map(|pod| Party::of(&Owner::in_pod(&pod.id, None), &pod.node));
        listed.or_else(|| Some(Party::of_mapped(mapped.get(&(namespace, name))?)))
    };
    let mut all = BTreeMap::<(Port, PeerName), (u64, BTreeSet<String>)>::new();
    for (node, served) in served {
        for &(caller, count) in &served.callers {
            let (name, pod) = match names.name(caller, node) {
                CallerName::Pod {
                    namespace, name, ..
                } => {
                    let party = party(&namespace, &name);
                    (
                        party.map_or(PeerName::Others, PeerName::Workload),
                        Some(name),
                    )
                }
                CallerName::Node(name) => (PeerName::Node(name), None),
                CallerName::Address(ip) => (PeerName::Address(ip), None),
                CallerName::Within => (PeerName::Within, None),
            };
            let (connections, pods) = all.entry((served.port, name)).or_default();
            *connections += u64::from(count);
            pods.extend(pod);
        }
        if served.others > 0 {
            all.entry((served.port, PeerName::Others)).or_default().0 += u64::from(served.others);
        }
    }
    let mut peers =
        Vec::from_iter(
            all.into_iter()
                .map(|((port, name), (connections, pods))| Peer {
                    port,
                    name,
                    connections,
                    pods,
                }),
        );
    peers.sort_by_key(|it| {
        (
            it.port,
            it.name == PeerName::Others,
            std::cmp::Reverse(it.connections),
        )
    });
    peers
}
