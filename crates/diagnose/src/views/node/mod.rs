//! What is known of the node, and since when. A rule is a function of this.

mod calls;
mod closed;
mod cut;
mod detours;
mod intake;
mod listening;
mod losses;
pub(crate) mod map;
mod namespace;
mod overflows;
mod pods;
mod pools;
mod receive_queues;
mod record;
mod slow_starts;
mod starts;
mod summary;
mod traffic;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    Answer, AskConnected, Binding, Clocks, Ephemeral, Exchange, Holders, NetnsId, Network, Owner,
    OwnerKey, Pod, PodUid, Port, PortRange, Protocol,
};

pub(crate) use self::closed::{ClosedPort, Idleness};
use self::detours::Detours;
pub(crate) use self::listening::Listening;
use self::losses::Losses;
pub(crate) use self::namespace::{Count, Namespace, Visibility};
pub(crate) use self::overflows::Acceptance;
use self::pods::Pods;
use self::pools::PortPool;
use self::record::Record;
use self::starts::Starts;
use self::traffic::Traffic;
pub(crate) use self::traffic::{EarlyTraffic, RESTART_WINDOW, ServerPort};
use self::watch::CallWatch;

/// An undeclared UDP port is a risk only after two polls, by when a pool that it belongs to shows itself.
const UDP_SETTLING: Duration = Duration::from_secs(14);
/// The watch has told of any new pod by then.
const LISTING: Duration = Duration::from_secs(9);

/// One node.
pub(crate) struct NodeView {
    pub(crate) name: String,
    pub(crate) node_ports: PortRange,
    pub(crate) now: Clocks,
    /// One look, with no history: every fact counts as old.
    pub(crate) is_snapshot: bool,
    pub(crate) pods: Pods,
    /// The host's, the pods' and portwatch's own.
    pub(crate) namespaces: BTreeMap<NetnsId, Namespace>,
    /// The node's own addresses, read when a rule needs them.
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) record: Record,
    pub(crate) watch: CallWatch,
    pub(crate) traffic: Traffic,
    pub(crate) detours: Detours,
    pub(crate) losses: Losses,
    pub(crate) starts: Starts,
    pub(crate) host_id: Option<NetnsId>,
    by_pod: BTreeMap<PodUid, NetnsId>,
}

impl NodeView {
    pub(crate) fn new(name: String, node_ports: PortRange, now: Clocks) -> NodeView {
        NodeView {
            name,
            node_ports,
            now,
            is_snapshot: false,
            pods: Pods::default(),
            namespaces: BTreeMap::new(),
            addresses: Vec::new(),
            record: Record::default(),
            watch: CallWatch::new(now),
            traffic: Traffic::default(),
            detours: Detours::default(),
            losses: Losses::default(),
            starts: Starts::default(),
            host_id: None,
            by_pod: BTreeMap::new(),
        }
    }

    pub(crate) fn learn(&mut self, Answer { exchange, cost }: Answer) {
        let now = self.now.moment;
        let netns = exchange.query().netns();
        match (exchange, netns.and_then(|id| self.namespaces.get_mut(&id))) {
            (Exchange::Namespaces(_, Some(list)), _) => {
                self.set_namespaces(list.all, &list.changed)
            }
            (Exchange::Listeners(query, Some(listeners)), Some(namespace))
                if listeners.network == namespace.network =>
            {
                namespace.cost = cost;
                namespace.set_listeners(
                    listeners,
                    query.room,
                    &self.pods,
                    self.now,
                    self.is_snapshot,
                );
            }
            (Exchange::Listeners(..), Some(namespace)) => namespace.lose_sight(now),
            (Exchange::Connections(_, counts), Some(namespace)) => {
                namespace.set_connections(counts, now, cost)
            }
            (Exchange::Containers(_, Some(ids)), Some(namespace)) => {
                namespace.closed.keep_those_of(&ids)
            }
            (Exchange::Addresses(_, Some(addresses)), _) if netns == self.host_id => {
                self.addresses = addresses
            }
            (
                Exchange::Connected(AskConnected { protocol, port, .. }, Some(sockets)),
                Some(namespace),
            ) => {
                namespace
                    .closed
                    .hear_connected(protocol, port, &sockets, now);
                namespace
                    .overflows
                    .hear_connected(protocol, port, &sockets, now);
            }
            (Exchange::Flows(query, flows), _) => {
                self.detours
                    .hear((query.protocol, query.port), flows, &self.pods, now)
            }
            (Exchange::Lead(query, leads_to), _) => {
                self.record.hear_lead(query.flow, leads_to.flatten(), now)
            }
            (Exchange::Calls(_, counts), _) => self.hear_calls(counts),
            (Exchange::Walk(query, walk), _) => self.hear_walk(query, walk, cost),
            (Exchange::PodNames(_, Some(names)), _) => {
                let unlisted = self.unlisted_holders().cloned().collect();
                self.pods.name_unlisted(unlisted, &names, &self.name);
            }
            _ => {}
        }
    }

    fn set_namespaces(&mut self, mut all: BTreeMap<NetnsId, Network>, changed: &[NetnsId]) {
        let appeared = (!self.namespaces.is_empty()).then_some(self.now.moment);
        all.retain(|_, network| {
            !matches!(network, Network::Other | Network::Vacant) && !self.is_inner(network)
        });
        let known = self.namespaces.iter().map(|(id, it)| (id, &it.network));
        if changed.is_empty() && known.eq(&all) {
            return;
        }
        self.namespaces
            .retain(|id, namespace| all.get(id) == Some(&namespace.network));
        for (id, network) in all {
            self.namespaces
                .entry(id)
                .or_insert_with(|| Namespace::new(network, appeared));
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

    /// Whether a workload has made the namespace for itself: the runtime makes none for a pod on the host network.
    pub(crate) fn is_inner(&self, network: &Network) -> bool {
        matches!(network, Network::Pod(uid) if self.pods.get(uid).is_some_and(|pod| pod.host_network))
    }

    /// Opens and closes the windows on restarted containers. True if that found early traffic.
    pub(crate) fn follow_restarts(&mut self) -> bool {
        let mut traffic = std::mem::take(&mut self.traffic);
        let is_news = traffic.follow(&self.pods, |pod| self.netns_of(pod), self.now);
        self.traffic = traffic;
        is_news
    }

    pub(crate) fn recall_closed(&mut self, netns: NetnsId, closed: ClosedPort) {
        if let Some(namespace) = self.namespaces.get_mut(&netns) {
            namespace.recall_closed(closed, &self.pods, self.now.moment);
        }
    }

    /// The UDP sockets that the last agent took for servers need not prove that again by their age.
    pub(crate) fn recall_servers(&mut self, bindings: &BTreeSet<Binding>) {
        let host = self.host_id.and_then(|id| self.namespaces.get_mut(&id));
        for listener in host.into_iter().flat_map(|it| &mut it.listeners) {
            if bindings.contains(&listener.socket.binding) {
                listener.serves_from = listener.since;
            }
        }
    }

    pub(crate) fn forget_departed(&mut self) {
        let holders = self
            .host_listeners()
            .iter()
            .filter_map(|listener| listener.pod().cloned());
        self.pods
            .forget_departed(self.now.moment, &holders.collect());
    }

    /// The pods that have held a host port for a while, and that the API server has never told of.
    fn unlisted_holders(&self) -> impl Iterator<Item = &PodUid> {
        let lasting = self
            .host_listeners()
            .iter()
            .filter(|listener| self.has_lasted(listener, LISTING));
        lasting
            .filter_map(Listening::pod)
            .filter(|uid| !self.pods.has_met(uid))
    }

    /// Whether the pods that are listed run elsewhere, as when `--node-name` is another machine's.
    pub(crate) fn lists_another_machine(&self) -> bool {
        let has_a_network = |pod: &Pod| {
            let is_running = pod.containers.iter().any(|it| it.running_since.is_some());
            is_running && !pod.host_network && !is_sandboxed(pod)
        };
        let mut holders = self.host_listeners().iter().filter_map(Listening::pod);
        self.unlisted_holders().next().is_some()
            && self.pods.all().any(has_a_network)
            && !self.by_pod.keys().any(|uid| self.pods.has_met(uid))
            && !holders.any(|uid| self.pods.has_met(uid))
    }

    /// Whether only its name can tell if such a pod is static.
    pub(crate) fn wants_pod_names(&self) -> bool {
        self.pods.live_since.is_some()
            && self
                .unlisted_holders()
                .any(|uid| self.pods.wants_name_of(uid))
    }

    pub(crate) fn host(&self) -> Option<&Namespace> {
        self.namespaces.get(&self.host_id?)
    }

    /// In the order of their ports.
    pub(crate) fn host_listeners(&self) -> &[Listening] {
        self.host().map_or(&[], |host| &host.listeners)
    }

    /// Those on ports that their programs chose.
    pub(crate) fn fixed_host_listeners(&self) -> impl Iterator<Item = &Listening> {
        self.host().into_iter().flat_map(|host| {
            host.listeners
                .iter()
                .filter(|it| host.is_fixed(it, &self.pods))
        })
    }

    pub(crate) fn fixed_host_pools(&self) -> impl Iterator<Item = &PortPool> {
        self.host()
            .into_iter()
            .flat_map(|host| host.pools.iter())
            .filter(|pool| pool.is_fixed)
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

    /// That of its pod, or else the host's.
    pub(crate) fn namespace_of_owner(&mut self, owner: &Owner) -> Option<&mut Namespace> {
        let pod = owner.pod_uid().and_then(|uid| self.pods.get(uid));
        let netns = pod.map_or(self.host_id, |pod| self.netns_of(pod))?;
        self.namespaces.get_mut(&netns)
    }

    /// The listeners on a port that the pod's traffic can reach. In its own namespace those include a mesh proxy's.
    pub(crate) fn listeners_of<'a>(
        &'a self,
        pod: &'a Pod,
        protocol: Protocol,
        port: Port,
    ) -> impl Iterator<Item = &'a Listening> {
        let on_port = self
            .namespace_of(pod)
            .into_iter()
            .flat_map(move |namespace| namespace.on_port(port));
        on_port.filter(move |it| {
            it.socket.binding.protocol == protocol
                && (!pod.host_network || it.is_held_by(&pod.id.uid))
        })
    }

    /// Whether a port on which the pod has no known listener is surely closed.
    pub(crate) fn sees_all_of(&self, pod: &Pod) -> bool {
        let owner = OwnerKey::Pod(pod.id.uid.clone());
        !is_sandboxed(pod)
            && self
                .namespace_of(pod)
                .is_some_and(|namespace| !namespace.may_hide(&owner))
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

    pub(crate) fn has_lasted(&self, listener: &Listening, span: Duration) -> bool {
        self.is_snapshot || self.now.moment.since(listener.since) >= span
    }

    /// Whether it is a server's socket, and not a UDP client's.
    pub(crate) fn is_serving(&self, listener: &Listening) -> bool {
        self.is_snapshot
            || self.now.moment >= listener.serves_from
            || self.pods.holder_names(&listener.socket)
    }

    /// Whether its program will want this host port again at its next start.
    pub(crate) fn is_settled(&self, listener: &Listening) -> bool {
        let is_lasting = || {
            let is_passing = self
                .host()
                .is_some_and(|host| host.pools.may_be_forming(listener, self.now.moment));
            self.is_serving(listener) && self.has_lasted(listener, UDP_SETTLING) && !is_passing
        };
        listener.socket.binding.protocol == Protocol::Tcp
            || self.pods.holder_names(&listener.socket)
            || is_lasting()
    }
}

/// Whether the pod has a kernel of its own, whose sockets the node's kernel does not know. Only its class's name tells.
pub(crate) fn is_sandboxed(pod: &Pod) -> bool {
    let class = pod.runtime_class.as_deref().unwrap_or_default();
    ["gvisor", "runsc", "kata", "firecracker", "sandbox"]
        .iter()
        .any(|name| class.contains(name))
}
