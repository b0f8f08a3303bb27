//! The last day's calls to and from the pods of some namespaces, each with both its ends as a policy sees them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, IpNet, Node, Service, ServicePort};
use portwatch_model::{Call, CallLog, Caller, ClaimKind, Families, Port, Protocol, Remote, Time};

use super::attempt::{DNS_PORT, End};
use super::pods::{Pods, pod_of};
use super::seen::{CallId, SeenCall, Side, SideKey};
use crate::facts::addresses::{Addresses, Holder, NodeCalls, OtherPods, Target};
use crate::facts::networks::are_near;
use crate::facts::serving::is_mesh_port;

/// Where Kubernetes' distributions run the cluster's DNS.
const DNS_NAMESPACES: [&str; 2] = ["kube-system", "openshift-dns"];

/// What the records have of some namespaces.
#[derive(Default)]
pub(crate) struct Traffic<'a> {
    /// In an order that depends on the calls alone.
    pub(crate) calls: Vec<SeenCall<'a>>,
    /// Of all namespaces.
    pub(crate) pods: Pods<'a>,
    /// The pods that answer for the cluster's DNS, each with its port. Empty where that is not known.
    pub(crate) dns: Vec<(Side<'a>, Port)>,
}

impl<'a> Traffic<'a> {
    pub(crate) fn of(
        view: &'a ClusterView,
        others: &'a OtherPods,
        namespaces: &BTreeSet<&str>,
    ) -> Traffic<'a> {
        let mut reader = Reader {
            view,
            namespaces,
            addresses: Addresses::of(view, others),
            pods: Pods::of(view),
            calls: BTreeMap::new(),
            to_services: BTreeMap::new(),
            from_nodes: Vec::new(),
        };
        for record in NodeCalls::all(view) {
            for log in &record.calls.logs {
                reader.read_log(record, log);
            }
        }
        reader.follow_services();
        reader.add_calls_from_nodes();
        Traffic {
            dns: reader.dns(),
            calls: reader.calls.into_values().collect(),
            pods: reader.pods,
        }
    }
}

/// The addresses in the calls of these namespaces that no map knows, and that may be pods'. A map can lack a new pod for a minute.
pub fn unnamed_peers(view: &ClusterView, namespaces: &BTreeSet<&str>) -> BTreeSet<IpAddr> {
    let (addresses, mut unnamed) = (Addresses::of(view, OtherPods::NONE), BTreeSet::new());
    for record in NodeCalls::all(view) {
        let logs = record.calls.logs.iter();
        for log in logs.filter(|it| {
            it.owner
                .namespace()
                .is_some_and(|it| namespaces.contains(it))
        }) {
            let calls = log.incoming.calls.iter().chain(&log.outgoing.calls);
            let targets = calls.filter_map(|it| {
                Some(addresses.target(it.key.remote.address()?, it.key, record.time(it.last)))
            });
            unnamed.extend(targets.filter_map(|target| match target {
                Target::Unknown(ip) if log.leases.iter().any(|it| are_near(it.ip, ip)) => Some(ip),
                _ => None,
            }));
        }
    }
    unnamed
}

/// A call to a Service, which any of its pods may get the next time.
struct ToService<'a> {
    caller: Side<'a>,
    service: &'a Service,
    port: &'a ServicePort,
    dialled: IpAddr,
    worked: Option<Time>,
}

struct Reader<'a, 'n> {
    view: &'a ClusterView,
    namespaces: &'n BTreeSet<&'n str>,
    addresses: Addresses<'a>,
    pods: Pods<'a>,
    calls: BTreeMap<CallId<'a>, SeenCall<'a>>,
    to_services: BTreeMap<(SideKey<'a>, IpAddr, Protocol, Port), ToService<'a>>,
    /// Those that came from a node's address, as their callees saw them.
    from_nodes: Vec<SeenCall<'a>>,
}

impl<'a> Reader<'a, '_> {
    fn is_wanted(&self, side: Side) -> bool {
        side.party
            .is_some_and(|it| self.namespaces.contains(it.namespace.as_str()))
    }

    fn add(&mut self, call: SeenCall<'a>) {
        if self.is_wanted(call.caller) || self.is_wanted(call.callee) {
            let known = self.calls.entry(call.key()).or_insert(call);
            known.worked = known.worked.max(call.worked);
        }
    }

    /// With its address of the same family as `like`.
    fn node(&self, name: &'a str, like: Option<IpAddr>) -> Side<'a> {
        let mut addresses = self
            .view
            .nodes
            .get(name)
            .into_iter()
            .flat_map(|it| &it.addresses);
        let address = addresses.find(|it| like.is_none_or(|like| it.is_ipv4() == like.is_ipv4()));
        Side::of(End {
            node: Some(name),
            address: address.copied().map(IpNet::from),
            ..End::default()
        })
    }

    fn at(&self, ip: IpAddr, time: Time) -> Side<'a> {
        let mut side = match (self.addresses.node(ip), self.addresses.pod(ip, time)) {
            (Some(node), _) => self.node(node, None),
            (None, Some(holder)) => self.pods.of_holder(holder),
            (None, None) => Side::of(End::default()),
        };
        side.end = side.end.with_address(ip);
        side
    }

    fn read_log(&mut self, record: NodeCalls<'a>, log: &'a CallLog) {
        let holder = Holder::of(log);
        let is_wanted =
            holder.is_some_and(|it| self.namespaces.contains(it.party.namespace.as_str()));
        let own = match (holder, log.owner.pod()) {
            (Some(holder), None) => self.pods.of_holder(holder),
            _ => {
                pod_of(self.view, record.node, log).unwrap_or_else(|| self.node(record.node, None))
            }
        };
        // A mesh's proxy takes the calls to all ports at one of its own. Their callers' nodes know which.
        let is_real = |it: &&Call| is_wanted && !(log.has_nat && is_mesh_port(it.key.port));
        for call in log.incoming.calls.iter().filter(is_real) {
            self.read_incoming(record, own, call);
        }
        for call in &log.outgoing.calls {
            self.read_outgoing(record, own, call);
        }
    }

    fn read_incoming(&mut self, record: NodeCalls<'a>, callee: Side<'a>, call: &Call) {
        let caller = match call.key.remote {
            Remote::One(Caller::Address(ip)) => self.at(ip, record.time(call.last)),
            Remote::One(Caller::Node) => {
                self.node(record.node, callee.end.address.map(|it| it.addr()))
            }
            Remote::Network(ip) => {
                Side::of(End::at(IpNet::new_assert(ip, Remote::prefix(ip) as u8)))
            }
            Remote::One(Caller::Within) | Remote::Unnamed => return,
        };
        let mut seen = seen(record, call, caller, callee);
        if call.key.remote == Remote::One(Caller::Node) {
            seen.callee.end.node = Some(record.node);
        }
        if caller.end.is_on_host() {
            self.from_nodes.push(seen);
        } else {
            self.add(seen);
        }
    }

    fn read_outgoing(&mut self, record: NodeCalls<'a>, caller: Side<'a>, call: &Call) {
        let Some(ip) = call.key.remote.address() else {
            return;
        };
        let (protocol, port, time) = (call.key.protocol, call.key.port, record.time(call.last));
        let to = |callee| seen(record, call, caller, callee);
        let (service, entry) = match self.addresses.target(ip, call.key, time) {
            Target::Loopback => return,
            Target::Service(it) => (
                it,
                it.ports
                    .iter()
                    .find(|it| (it.protocol, it.port) == (protocol, port)),
            ),
            Target::NodePort(it) => (
                it,
                it.ports
                    .iter()
                    .find(|it| (it.protocol, it.node_port) == (protocol, Some(port))),
            ),
            // The callee's own log has the port that it leads to, where that is read.
            Target::HostPort(holder)
                if !self.namespaces.contains(holder.party.namespace.as_str()) =>
            {
                let pod = self.pods.of_holder(holder);
                let call = to(Side {
                    end: pod.end.behind(ip),
                    ..pod
                });
                let mut ports = pod
                    .end
                    .pod
                    .and_then(|it| it.declared(protocol))
                    .unwrap_or_default();
                if ports.is_empty() || ports.iter().any(|(_, it)| *it == port) {
                    ports = vec![("", port)];
                }
                return ports
                    .into_iter()
                    .for_each(|(_, port)| self.add(SeenCall { port, ..call }));
            }
            Target::Pod(holder)
                if self.is_wanted(caller)
                    || self.namespaces.contains(holder.party.namespace.as_str()) =>
            {
                let pod = self.pods.of_holder(holder);
                return self.add(to(Side {
                    end: pod.end.with_address(ip),
                    ..pod
                }));
            }
            Target::Node(_) | Target::Unknown(_) if self.is_wanted(caller) => {
                return self.add(to(self.at(ip, time)));
            }
            _ => return,
        };
        let namespace = service.object.namespace.as_deref().unwrap_or_default();
        if let Some(entry) =
            entry.filter(|_| self.is_wanted(caller) || self.namespaces.contains(namespace))
        {
            let new = ToService {
                caller,
                service,
                port: entry,
                dialled: ip,
                worked: None,
            };
            let known = self
                .to_services
                .entry((caller.key(), ip, protocol, port))
                .or_insert(new);
            known.worked = known.worked.max(to(caller).worked);
        }
    }

    /// Each with the port that the Service's leads to. Of replicas, two stand for all: one may be the caller itself.
    fn backends(&self, service: &Service, port: &ServicePort) -> Vec<(Side<'a>, Port)> {
        let namespace = service.object.namespace.as_deref().unwrap_or_default();
        let mut counts = BTreeMap::<SideKey, usize>::new();
        let is_backend = |pod: &Side<'a>| {
            pod.labels()
                .is_some_and(|it| service.selects(namespace, it))
                && {
                    let count = counts.entry(pod.key()).or_default();
                    *count += 1;
                    *count <= 2
                }
        };
        let selected = self.pods.in_namespace(namespace).filter(is_backend);
        let selected =
            Vec::from_iter(selected.filter_map(|it| Some((it, it.end.pod?.target_of(port)?))));
        if !selected.is_empty() {
            return selected;
        }
        let listed = self.view.slices_of(service).flat_map(|slice| {
            let target = slice.port_for(port);
            let endpoints = slice.endpoints.iter();
            endpoints.filter_map(move |it| Some((self.at(it.ip, self.view.now), target?)))
        });
        listed.collect()
    }

    /// A pod on the host network with that port may be a cache on each node, which takes the calls in place of the Service.
    fn dns(&self) -> Vec<(Side<'a>, Port)> {
        let is_dns = |protocol, port: Port| (protocol, port.get()) == (Protocol::Udp, DNS_PORT);
        let mut on_hosts = self.view.last_maps().flat_map(|(_, map)| &map.listeners);
        if on_hosts
            .any(|it| it.owner.pod().is_some() && is_dns(it.binding.protocol, it.binding.port))
        {
            return Vec::new();
        }
        let services = DNS_NAMESPACES
            .iter()
            .flat_map(|it| self.view.services_in(it));
        let ports = services.flat_map(|service| service.ports.iter().map(move |it| (service, it)));
        let of_dns = ports.filter(|(_, it)| is_dns(it.protocol, it.port));
        of_dns
            .flat_map(|(service, port)| self.backends(service, port))
            .collect()
    }

    fn follow_services(&mut self) {
        let mut backends = HashMap::new();
        for it in std::mem::take(&mut self.to_services).into_values() {
            let find = || self.backends(it.service, it.port);
            for &(callee, port) in backends
                .entry(std::ptr::from_ref(it.port))
                .or_insert_with(find)
                .iter()
            {
                self.add(SeenCall {
                    caller: it.caller,
                    callee: Side {
                        end: callee.end.behind(it.dialled),
                        ..callee
                    },
                    protocol: it.port.protocol,
                    port,
                    worked: it.worked,
                });
            }
        }
    }

    /// A caller from outside gets a node's address on its way to a NodePort, a balancer's address or a hostPort, and a policy may
    /// see either address. So such a call is anyone's, unless that node tells of it as its own.
    fn add_calls_from_nodes(&mut self) {
        let of_hosts = self.calls.values().filter(|it| it.caller.end.is_on_host());
        let own = |it: &SeenCall<'a>| (it.caller.end.node, it.callee.party, it.protocol, it.port);
        let told = BTreeSet::from_iter(of_hosts.map(own));
        for mut call in std::mem::take(&mut self.from_nodes) {
            if told.contains(&own(&call)) || !self.is_exposed(&call) {
                self.add(call);
                continue;
            }
            let node = call.callee.end.node.and_then(|it| self.view.nodes.get(it));
            for any in node.map_or(Families::BOTH, Node::families).wildcards() {
                call.caller = Side::of(End::at(IpNet::new_assert(any, 0)));
                self.add(call);
            }
        }
    }

    fn is_exposed(&self, call: &SeenCall) -> bool {
        let Some((pod, labels)) = call.callee.end.pod.and_then(|it| Some((it, it.labels?))) else {
            return false;
        };
        let services = self.view.services_in(pod.namespace);
        let exposed = services.filter(|it| it.is_exposed() && it.selects(pod.namespace, labels));
        let mut ports = exposed.flat_map(|it| &it.ports);
        let map = call.callee.end.node.and_then(|it| self.view.last_map(it));
        let mut claims = map.into_iter().flat_map(|it| &it.claims);
        ports.any(|it| it.protocol == call.protocol && pod.target_of(it) == Some(call.port))
            || claims.any(|it| {
                it.kind == ClaimKind::Mapped
                    && (&*it.pod.namespace, &*it.pod.name) == (pod.namespace, pod.name)
            })
    }
}

fn seen<'a>(record: NodeCalls, call: &Call, caller: Side<'a>, callee: Side<'a>) -> SeenCall<'a> {
    SeenCall {
        caller,
        callee,
        protocol: call.key.protocol,
        port: call.key.port,
        worked: call.worked(record.calls.read).map(|it| record.time(it)),
    }
}
