//! What is known of the node, and since when. A rule is a function of this.

mod namespace;
mod pods;
mod traffic;

use std::collections::BTreeMap;
use std::net::IpAddr;

use portwatch_model::{
    Answer, ContainerKind, DeclaredPort, Ephemeral, Holders, NetnsId, Network, Owner, Pod, PodUid,
    PortRange, Query, Reply, Socket, Time,
};

pub(crate) use namespace::{Listening, Namespace};
pub(crate) use pods::Pods;
pub(crate) use traffic::Traffic;

pub(crate) struct NodeView {
    pub(crate) name: String,
    pub(crate) node_ports: PortRange,
    pub(crate) now: Time,
    /// One look, with no history: every fact counts as old.
    pub(crate) is_snapshot: bool,
    pub(crate) pods: Pods,
    /// The host's, the pods' and portwatch's own.
    pub(crate) namespaces: BTreeMap<NetnsId, Namespace>,
    /// The node's own addresses, read when a rule needs them.
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) traffic: Traffic,
    pub(crate) host_id: Option<NetnsId>,
    by_pod: BTreeMap<PodUid, NetnsId>,
}

impl NodeView {
    pub(crate) fn new(name: String, node_ports: PortRange, now: Time) -> NodeView {
        NodeView {
            name,
            node_ports,
            now,
            is_snapshot: false,
            pods: Pods::default(),
            namespaces: BTreeMap::new(),
            addresses: Vec::new(),
            traffic: Traffic::default(),
            host_id: None,
            by_pod: BTreeMap::new(),
        }
    }

    pub(crate) fn learn(&mut self, Answer { query, reply, cost }: Answer) {
        let now = self.now;
        let namespace = query.netns().and_then(|id| self.namespaces.get_mut(&id));
        match (query, reply, namespace) {
            (_, Reply::Namespaces { all, changed }, _) => self.set_namespaces(all, &changed),
            (_, Reply::Listeners(listeners), Some(namespace))
                if listeners.network == namespace.network =>
            {
                namespace.cost = cost;
                namespace.set_listeners(listeners, &self.pods, now, self.is_snapshot);
            }
            (Query::Listeners { .. }, _, Some(namespace)) => namespace.lose_sight(now),
            (Query::Connections(_), reply, Some(namespace)) => {
                namespace.connections = if let Reply::Connections(counts) = reply {
                    Some(counts)
                } else {
                    None
                };
                namespace.counted = Some((now, cost));
            }
            (_, Reply::Containers(ids), Some(namespace)) => namespace.confirm_closed(&ids),
            (Query::Addresses(id), Reply::Addresses(addresses), _) if Some(id) == self.host_id => {
                self.addresses = addresses
            }
            (Query::Peers { netns, port }, Reply::Sockets { sockets, .. }, _) => {
                self.traffic
                    .sample(netns, port, &sockets, &self.addresses, now, cost);
            }
            _ => {}
        }
    }

    fn set_namespaces(&mut self, all: BTreeMap<NetnsId, Network>, changed: &[NetnsId]) {
        let appeared = (!self.namespaces.is_empty()).then_some(self.now);
        self.namespaces
            .retain(|id, namespace| all.get(id) == Some(&namespace.network));
        for (id, network) in all {
            if !matches!(network, Network::Other | Network::Vacant) {
                self.namespaces
                    .entry(id)
                    .or_insert_with(|| Namespace::new(network, appeared));
            }
        }
        for id in changed {
            self.namespaces
                .entry(*id)
                .and_modify(|namespace| namespace.has_changed = true);
        }
        self.host_id = self
            .namespaces
            .iter()
            .find(|(_, it)| it.network == Network::Host)
            .map(|(&id, _)| id);
        // While a pod's sandbox is replaced it has two, and the newer counts.
        let mut pods: Vec<_> = self
            .namespaces
            .iter()
            .filter_map(|(&id, it)| Some((it.appeared, it.pod()?, id)))
            .collect();
        pods.sort_unstable();
        self.by_pod = pods
            .into_iter()
            .map(|(_, uid, id)| (uid.clone(), id))
            .collect();
    }

    pub(crate) fn host(&self) -> Option<&Namespace> {
        self.namespaces.get(&self.host_id?)
    }

    /// In the order of their ports.
    pub(crate) fn host_listeners(&self) -> &[Listening] {
        self.host().map_or(&[], |host| &host.listeners)
    }

    pub(crate) fn ephemeral_of(&self, netns: Option<NetnsId>) -> Ephemeral {
        netns
            .and_then(|id| self.namespaces.get(&id))
            .map(|it| it.ephemeral.clone())
            .unwrap_or_default()
    }

    pub(crate) fn netns_of(&self, pod: &Pod) -> Option<NetnsId> {
        if pod.host_network {
            self.host_id
        } else {
            self.by_pod.get(&pod.id.uid).copied()
        }
    }

    pub(crate) fn namespace_of(&self, pod: &Pod) -> Option<&Namespace> {
        self.namespaces.get(&self.netns_of(pod)?)
    }

    /// The listeners that the pod's traffic can reach. In its own namespace those include a mesh proxy's.
    pub(crate) fn listeners_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Listening> {
        let all = self
            .namespace_of(pod)
            .into_iter()
            .flat_map(|namespace| &namespace.listeners);
        all.filter(|listener| !pod.host_network || listener.is_held_by(&pod.id.uid))
    }

    pub(crate) fn holder(&self, holders: &Holders) -> Owner {
        match holders {
            Holders::Kernel => Owner::Kernel,
            _ => holders
                .processes()
                .first()
                .map_or(Owner::Unknown, |process| self.pods.owner(process)),
        }
    }

    pub(crate) fn owner(&self, listener: &Listening) -> Owner {
        self.holder(&listener.socket.holders)
    }

    /// Whether the program chose the port. Without eBPF, one in the ephemeral range is chosen only if declared.
    pub(crate) fn is_fixed(&self, socket: &Socket, ephemeral: &Ephemeral) -> bool {
        match socket.options {
            Some(options) => options.fixed,
            None => !ephemeral.hands_out(socket.binding.port) || self.pods.holder_declares(socket),
        }
    }

    /// Whether the listener has been there for `seconds`.
    pub(crate) fn has_lasted(&self, listener: &Listening, seconds: u64) -> bool {
        self.is_snapshot || self.now.since(listener.since).as_secs() >= seconds
    }
}

/// The ports of a pod that the scheduler counts: those of its containers and sidecars.
pub(crate) fn declared_ports(pod: &Pod) -> impl Iterator<Item = (&str, &DeclaredPort)> {
    let running = pod
        .containers
        .iter()
        .filter(|it| matches!(it.kind, ContainerKind::Regular | ContainerKind::Sidecar));
    running.flat_map(|container| {
        container
            .ports
            .iter()
            .map(|port| (container.name.as_str(), port))
    })
}

/// Whether the pod has a kernel of its own, whose sockets the node's kernel does not know. Only its class's name tells.
pub(crate) fn is_sandboxed(pod: &Pod) -> bool {
    let class = pod.runtime_class.as_deref().unwrap_or_default();
    ["gvisor", "runsc", "kata", "firecracker", "sandbox"]
        .iter()
        .any(|name| class.contains(name))
}
