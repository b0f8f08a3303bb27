//! Whom refused calls were meant for, and what each pod offers its callers.

use std::collections::BTreeSet;

use portwatch_model::{
    Binding, ClaimKind, Families, Network, OwnerKey, Pod, PodPort, PodPorts, Port, PortSocket,
    Protocol, Refusal, RefusedCalls, looks_like_client,
};

use super::NodeView;
use super::listening::Listening;
use super::namespace::Namespace;
use super::pods::Pods;
use super::refusals::{RefusalStreak, without_scans};
use crate::facts::callers::{CallerName, TurnedAway};
use crate::facts::declared;
use crate::facts::serving::{silent_server, takes};

/// The pod that a call to this namespace is meant for. On the host, that is the one that claims the port.
fn callee<'a>(pods: &'a Pods, network: &Network, called: Binding) -> Option<&'a Pod> {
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

fn is_declared(pod: Option<&Pod>, network: &Network, called: Binding) -> bool {
    pod.is_some_and(|pod| {
        *network == Network::Host || declared::lists(pod, called.protocol, called.port)
    })
}

fn is_open(namespace: &Namespace, called: Binding) -> bool {
    namespace
        .on_port(called.port)
        .any(|it| takes(it.socket.binding, called))
}

impl NodeView {
    pub(crate) fn hear_refusals(&mut self, all: Vec<RefusedCalls>) {
        for calls in without_scans(all) {
            let Some(namespace) = self.namespaces.get_mut(&calls.netns) else {
                continue;
            };
            let pod = callee(&self.pods, &namespace.network, calls.called);
            let is_declared = is_declared(pod, &namespace.network, calls.called);
            let is_late_reply =
                !is_declared && looks_like_client(calls.called, &namespace.ephemeral);
            if pod.map_or(namespace.network == Network::Host, Pod::is_ready) && !is_late_reply {
                // No hook sees a port close.
                namespace.has_changed |= is_open(namespace, calls.called);
                let is_from_local_pod = self.pods.at(calls.caller).is_some();
                namespace
                    .streaks
                    .hear(calls, is_from_local_pod, pod, is_declared, self.now);
            }
        }
    }

    pub(crate) fn recall_refusal(&mut self, refusal: &Refusal) {
        let pod = refusal.pod.as_ref().and_then(|pod| self.pods.get(&pod.uid));
        let netns = pod
            .filter(|_| !refusal.is_host_port)
            .map_or(self.host_id, |pod| self.netns_of(pod));
        if let Some(namespace) = netns.and_then(|netns| self.namespaces.get_mut(&netns)) {
            let is_declared = is_declared(pod, &namespace.network, refusal.called);
            namespace.streaks.recall(refusal, is_declared, self.now);
        }
    }

    /// Ends the streaks that are over, and marks those that have lasted.
    pub(crate) fn review_refusals(&mut self) {
        for namespace in self.namespaces.values_mut() {
            let mut streaks = std::mem::take(&mut namespace.streaks);
            streaks.keep(self.now.moment, |streak| {
                let pod = callee(&self.pods, &namespace.network, streak.called);
                let is_served = is_open(namespace, streak.called) && !namespace.has_changed;
                pod.map(|pod| &pod.id.uid) == streak.pod.as_ref()
                    && pod.is_none_or(Pod::is_ready)
                    && !is_served
            });
            streaks.mark_lasting(|uid| self.pods.get(uid), &self.addresses, self.now.time);
            namespace.streaks = streaks;
        }
    }

    pub(crate) fn refusal(&self, namespace: &Namespace, streak: &RefusalStreak) -> Refusal {
        let pod = streak.pod.as_ref().and_then(|uid| self.pods.get(uid));
        Refusal {
            pod: pod.map(|pod| pod.id.clone()),
            is_host_port: namespace.network == Network::Host
                && pod.is_some_and(|pod| !pod.host_network),
            called: streak.called,
            since: streak.since,
            callers: streak.callers(),
        }
    }

    /// The address at which this port of the namespace turns the pod's callers away, and who they are.
    pub(crate) fn turned_away(
        &self,
        namespace: &Namespace,
        pod: &Pod,
        protocol: Protocol,
        port: Port,
    ) -> Option<(Binding, TurnedAway)> {
        let is_it = |it: &&RefusalStreak| {
            (it.called.protocol, it.called.port) == (protocol, port)
                && it.pod.as_ref() == Some(&pod.id.uid)
        };
        let streak = namespace.streaks.lasting().find(is_it)?;
        let name_of = |ip| {
            let caller = &self.pods.at(ip)?.id;
            Some(CallerName::Pod {
                namespace: caller.namespace.clone(),
                name: caller.name.clone(),
                ip,
            })
        };
        Some((
            streak.called,
            TurnedAway::of(&self.refusal(namespace, streak), &self.name, name_of),
        ))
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
