//! Whom refused calls were meant for, and what each pod offers its callers.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    Binding, Caller, ClaimKind, Families, Network, Owner, OwnerKey, Pod, PodPort, PodPorts, Port,
    PortSocket, Protocol, Refusal, Remote,
};

use super::NodeView;
use super::listening::Listening;
use super::namespace::Namespace;
use super::pods::Pods;
use super::record::{Lasting, Ports, RefusedPort, Who};
use crate::facts::callers::{CallerName, NAMED_CALLERS, TurnedAway};
use crate::facts::declared;
use crate::facts::serving::{silent_server, takes};

const LATELY: Duration = Duration::from_secs(120);

/// The pod that a call to this namespace is meant for. On the host, that is the one that claims the port.
pub(super) fn callee<'a>(pods: &'a Pods, network: &Network, called: Binding) -> Option<&'a Pod> {
    if let Network::Pod(uid) = network {
        return pods.get(uid);
    }
    let ip = called.address.ip();
    let claims_it = |pod: &&Pod| {
        declared::claims(pod).any(|(claim, _)| {
            claim.kind != ClaimKind::Unmapped
                && claim.wanted.binding().same_port(called)
                && claim.wanted.maps(ip)
                && Families::of(&pod.ips).include(ip)
        })
    };
    pods.all()
        .filter(claims_it)
        .min_by_key(|pod| pod.terminating)
}

pub(super) fn is_declared(pod: Option<&Pod>, network: &Network, called: Binding) -> bool {
    pod.is_some_and(|pod| {
        *network == Network::Host || declared::lists(pod, called.protocol, called.port)
    })
}

pub(super) fn is_open(namespace: &Namespace, called: Binding) -> bool {
    namespace
        .on_port(called.port)
        .any(|it| takes(it.socket.binding, called))
}

impl Ports for NodeView {
    fn refuses(&self, port: &RefusedPort) -> bool {
        let Some(namespace) = self.namespaces.get(&port.netns) else {
            return false;
        };
        let pod = callee(&self.pods, &namespace.network, port.called);
        let is_served = is_open(namespace, port.called) && !namespace.has_changed;
        pod.map(|pod| &pod.id.uid) == port.who.pod() && pod.is_none_or(Pod::is_ready) && !is_served
    }

    fn is_declared(&self, port: &RefusedPort) -> bool {
        let pod = port.who.pod().and_then(|uid| self.pods.get(uid));
        let namespace = self.namespaces.get(&port.netns);
        namespace.is_some_and(|it| is_declared(pod, &it.network, port.called))
    }

    fn name(&self, caller: IpAddr, called: IpAddr) -> Caller {
        Caller::of(caller, called, &self.addresses)
    }

    fn is_local_pod(&self, caller: Caller) -> bool {
        matches!(caller, Caller::Address(ip) if self.pods.at(ip).is_some())
    }
}

impl NodeView {
    pub(crate) fn recall_refusal(&mut self, refusal: &Refusal) {
        let pod = refusal.pod.as_ref().and_then(|pod| self.pods.get(&pod.uid));
        let netns = pod
            .filter(|_| !refusal.is_host_port)
            .map_or(self.host_id, |pod| self.netns_of(pod));
        let Some(netns) = netns else { return };
        let port = RefusedPort {
            netns,
            who: refusal
                .pod
                .as_ref()
                .map_or(Who::Node, |it| Who::Pod(it.uid.clone().into())),
            called: refusal.called,
        };
        self.record
            .refusals
            .recall(port, refusal.since, &refusal.callers, self.now.moment);
    }

    /// Ends the streaks that are over, and finds the ports that keep turning callers away.
    pub(crate) fn review_calls(&mut self) {
        let mut record = std::mem::take(&mut self.record);
        record.follow_callers(|uid| self.pods.get(uid), self.now);
        record.review(self, self.now.moment);
        self.record = record;
        let mut losses = std::mem::take(&mut self.losses);
        let has_opened =
            |pod: &Pod, called| self.namespace_of(pod).is_some_and(|it| is_open(it, called));
        losses.review(&self.pods, has_opened, self.now.time);
        self.losses = losses;
    }

    fn refusal(&self, port: &RefusedPort, lasting: &Lasting) -> Refusal {
        let pod = port.who.pod().and_then(|uid| self.pods.get(uid));
        Refusal {
            pod: pod.map(|pod| pod.id.clone()),
            is_host_port: Some(port.netns) == self.host_id
                && pod.is_some_and(|pod| !pod.host_network),
            called: port.called,
            since: lasting.since,
            callers: lasting.callers(),
        }
    }

    /// Each pod's come in the order in which they are to be kept.
    pub(super) fn refusals(&self) -> Vec<Refusal> {
        let mut all = Vec::from_iter(self.record.refusals.all());
        all.sort_by_key(|(port, it)| (&port.who, !self.is_declared(port), it.since, port.called));
        all.into_iter()
            .map(|(port, it)| self.refusal(port, it))
            .collect()
    }

    /// The address at which this port of the namespace turns the pod's callers away, and who they are.
    pub(crate) fn turned_away(
        &self,
        namespace: &Namespace,
        pod: &Pod,
        protocol: Protocol,
        port: Port,
    ) -> Option<(Binding, TurnedAway)> {
        let is_it = |(it, _): &(&RefusedPort, &Lasting)| {
            (it.called.protocol, it.called.port) == (protocol, port)
                && it.who.pod() == Some(&pod.id.uid)
                && self
                    .namespaces
                    .get(&it.netns)
                    .is_some_and(|it| it.network == namespace.network)
        };
        let (refused, lasting) = self.record.refusals.all().find(is_it)?;
        let name_of = |ip| self.local_pod_at(ip);
        Some((
            refused.called,
            TurnedAway::of(&self.refusal(refused, lasting), &self.name, name_of),
        ))
    }

    /// A few of those who have lately called the owner's socket, or tried to.
    pub(crate) fn recent_callers(&self, owner: &Owner, socket: Binding) -> TurnedAway {
        let who = owner
            .pod_uid()
            .map_or(Who::Node, |uid| Who::Pod(uid.clone().into()));
        let since = self.now.time.before(LATELY);
        let name = |remote| match remote {
            Remote::One(Caller::Address(ip)) if self.addresses.contains(&ip) => {
                Some(CallerName::Node(self.name.to_string()))
            }
            Remote::One(caller) => Some(CallerName::of(caller, &self.name, |ip| {
                self.local_pod_at(ip)
            })),
            Remote::Network(network) => Some(CallerName::Network(network)),
            Remote::Unnamed => None,
        };
        let callers = self.record.callers_at(&who, socket, since).filter_map(name);
        TurnedAway {
            since,
            callers: callers.take(NAMED_CALLERS).collect(),
        }
    }

    fn local_pod_at(&self, ip: IpAddr) -> Option<CallerName> {
        let pod = &self.pods.at(ip)?.id;
        Some(CallerName::Pod {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            ip,
        })
    }

    /// What the pod listens on, without the ports that the kernel chose, and what it declares.
    pub(crate) fn ports_of(&self, pod: &Pod) -> Option<PodPorts> {
        let (namespace, uid) = (self.namespace_of(pod)?, &pod.id.uid);
        let is_offered = |it: &&Listening| {
            let is_chosen = it.socket.options.is_none_or(|options| options.fixed);
            let is_server = it.opened_after.is_none() || self.is_serving(it);
            (!pod.host_network || it.is_held_by(uid))
                && (is_chosen && is_server || self.pods.holder_names(&it.socket))
        };
        let open = namespace
            .listeners
            .iter()
            .filter(is_offered)
            .map(|listener| {
                let (owner, binding) = (self.owner(listener), listener.socket.binding);
                PodPort {
                    container: owner
                        .container()
                        .filter(|_| owner.pod_uid() == Some(uid))
                        .unwrap_or_default()
                        .into(),
                    process: owner
                        .program()
                        .map(|it| it.whole_name().into())
                        .unwrap_or_default(),
                    port: binding.port,
                    protocol: binding.protocol,
                    socket: PortSocket::Open(binding.address),
                    declared_as: None,
                }
            });
        let mut ports = Vec::from_iter(open.collect::<BTreeSet<_>>());
        let listening = ports.len();
        for container in pod.containers.iter().filter(|it| it.kind.is_lasting()) {
            for declared in &container.ports {
                let (protocol, port) = (declared.protocol, declared.container_port);
                let is_its = |it: &&mut PodPort| {
                    (it.protocol, it.port, &it.container) == (protocol, port, &container.name)
                        && it.declared_as.is_none()
                };
                if let Some(listener) = ports[..listening].iter_mut().find(is_its) {
                    listener.declared_as = Some(declared.name.clone());
                    continue;
                }
                let mut closed = namespace.closed.iter().filter(|it| it.pod == *uid);
                let has_closed =
                    closed.any(|it| (it.binding.protocol, it.binding.port) == (protocol, port));
                ports.push(PodPort {
                    container: container.name.clone(),
                    process: String::new(),
                    port,
                    protocol,
                    socket: if has_closed {
                        PortSocket::Closed
                    } else {
                        PortSocket::Absent
                    },
                    declared_as: Some(declared.name.clone()),
                });
            }
        }
        ports.sort();
        Some(PodPorts {
            namespace: pod.id.namespace.clone(),
            workload: pod
                .id
                .workload
                .as_ref()
                .map(|it| (it.kind.clone(), it.name.clone())),
            labels: self.record.keeps_rows.then(|| pod.id.labels.clone()),
            host_network: pod.host_network,
            has_nat: namespace.has_nat,
            silent_server: silent_server(pod, &ports),
            is_partial: pod.has_ports_cut
                || !self.sees_all_of(pod)
                || namespace.pools.has_one_of(&OwnerKey::Pod(uid.clone())),
            ports,
        })
    }
}
