//! Who is at the two ends of a failing call.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;

use portwatch_model::cluster::{ClusterView, EndpointState, Service, ServicePort};
use portwatch_model::{
    CallKey, FailingCall, Flow, MappedPod, ObjectKey, ObjectKind, ObjectRef, Owner, Pod, PodRef,
    Remote, WorkloadKind,
};

use crate::facts::addresses::{Addresses, OtherPods, Target, pod_on_port};
use crate::facts::callers::CallerName;
use crate::facts::ownership::workload_for_events;

/// A pod, as far as the maps tell of it.
#[derive(Clone, Copy)]
pub(crate) struct PodAt<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
    pub(crate) node: &'a str,
    pub(crate) workload: Option<(&'a WorkloadKind, &'a str)>,
    /// None where a map has only its name and ports.
    pub(crate) id: Option<&'a Arc<PodRef>>,
    /// It is known not to be Ready.
    pub(crate) is_unready: bool,
}

impl<'a> PodAt<'a> {
    pub(super) fn of(id: &'a Arc<PodRef>, node: &'a str) -> PodAt<'a> {
        PodAt {
            namespace: &id.namespace,
            name: &id.name,
            node,
            workload: id.workload.as_ref().map(|it| (&it.kind, it.name.as_str())),
            id: Some(id),
            is_unready: false,
        }
    }

    pub(super) fn named(namespace: &'a str, name: &'a str, node: &'a str) -> PodAt<'a> {
        PodAt {
            namespace,
            name,
            node,
            workload: None,
            id: None,
            is_unready: false,
        }
    }

    fn mapped(pod: &'a MappedPod, node: &'a str) -> PodAt<'a> {
        PodAt {
            namespace: &pod.ports.namespace,
            name: &pod.name,
            node,
            workload: pod
                .ports
                .workload
                .as_ref()
                .map(|(kind, name)| (kind, name.as_str())),
            id: None,
            is_unready: false,
        }
    }

    /// Its workload, or itself if it has none.
    pub(crate) fn family(self) -> ObjectKey {
        let (kind, name) = match self.workload {
            Some((kind, name)) => (ObjectKind::Workload(kind.clone()), kind.stem(name)),
            None => (ObjectKind::Pod, self.name),
        };
        ObjectKey {
            namespace: self.namespace.into(),
            kind,
            name: name.into(),
        }
    }

    /// The object that an Event about it goes on, and who is affected. None if its workload has been deleted.
    pub(crate) fn for_events(self, view: &ClusterView) -> Option<(ObjectRef, Owner)> {
        if let Some(id) = self.id {
            return Some((workload_for_events(view, id)?.0, Owner::in_pod(id, None)));
        }
        let key = self.family();
        let object = match view.workloads.get(&key) {
            Some(workload) if workload.is_deleted => return None,
            Some(workload) => workload.object.clone(),
            None => ObjectRef {
                api_version: if self.workload.is_none() {
                    "v1".into()
                } else {
                    String::new()
                },
                kind: key.kind,
                namespace: Some(key.namespace),
                name: key.name,
                uid: None,
            },
        };
        Some((object.clone(), Owner::Object(object)))
    }
}

/// Who makes a call.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Pod(PodAt<'a>),
    /// One of its processes that is in no pod.
    Node(&'a str),
    /// It has a node's address, as a caller from outside gets on its way through a NodePort.
    Via(&'a str),
    Outside,
}

impl<'a> Origin<'a> {
    pub(crate) fn pod(self) -> Option<PodAt<'a>> {
        match self {
            Origin::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    pub(crate) fn node(self) -> Option<&'a str> {
        match self {
            Origin::Pod(pod) => Some(pod.node),
            Origin::Node(node) => Some(node),
            Origin::Via(_) | Origin::Outside => None,
        }
    }

    pub(crate) fn name(self, call: &FailingCall) -> CallerName {
        let ip = call.flow.caller;
        match self {
            Origin::Pod(pod) => CallerName::Pod {
                namespace: pod.namespace.into(),
                name: pod.name.into(),
                ip,
            },
            Origin::Node(node) | Origin::Via(node) => CallerName::Node(node.into()),
            Origin::Outside if call.is_from_network => CallerName::Network(ip),
            Origin::Outside => CallerName::Address(ip),
        }
    }
}

/// What a call is meant for.
#[derive(Clone, Copy)]
pub(crate) enum Callee<'a> {
    /// With no port, the Service lacks the one that was dialled.
    Service(&'a Service, Option<&'a ServicePort>),
    Pod(PodAt<'a>),
    Node(&'a str),
    Loopback,
    /// Nothing that is known has the address.
    Address,
}

impl<'a> Callee<'a> {
    pub(crate) fn service(self) -> Option<&'a Service> {
        match self {
            Callee::Service(service, _) => Some(service),
            _ => None,
        }
    }

    pub(crate) fn namespace(self) -> Option<&'a str> {
        match self {
            Callee::Service(service, _) => service.object.namespace.as_deref(),
            Callee::Pod(pod) => Some(pod.namespace),
            _ => None,
        }
    }
}

/// Who has the addresses of some calls now.
pub(super) struct Ends<'a> {
    view: &'a ClusterView,
    addresses: Addresses<'a>,
    pods: HashMap<IpAddr, PodAt<'a>>,
}

impl<'a> Ends<'a> {
    /// `listed` are pods as the API server has them now. Each source is surer than the one before.
    pub(super) fn of(
        view: &'a ClusterView,
        wanted: &HashSet<IpAddr>,
        listed: &'a [Pod],
    ) -> Ends<'a> {
        let mut pods = HashMap::new();
        for (_, map) in view.recent_maps() {
            for pod in map.pods.iter().filter(|it| !it.ports.host_network) {
                let own = pod.addresses().filter(|it| wanted.contains(it));
                pods.extend(own.map(|ip| (ip, PodAt::mapped(pod, &map.node))));
            }
        }
        // A map leaves out the pods that have yet to start, and those that are terminating.
        for (key, slice) in view.slices.iter().flatten() {
            for endpoint in slice.endpoints.iter().filter(|it| {
                it.state != EndpointState::Ready && !it.pod.is_empty() && wanted.contains(&it.ip)
            }) {
                let named = PodAt::named(&key.service.namespace, &endpoint.pod, &endpoint.node);
                pods.entry(endpoint.ip).or_insert(named).is_unready = true;
            }
        }
        for pod in view
            .unmapped
            .iter()
            .chain(listed)
            .filter(|it| !it.host_network && !it.finished)
        {
            let at = PodAt {
                is_unready: !pod.is_ready(),
                ..PodAt::of(&pod.id, &pod.node)
            };
            pods.extend(pod.ips.iter().map(|ip| (*ip, at)));
        }
        Ends {
            view,
            addresses: Addresses::of(view, OtherPods::NONE),
            pods,
        }
    }

    pub(super) fn node(&self, ip: IpAddr) -> Option<&'a str> {
        self.addresses.node(ip)
    }

    pub(super) fn pod(&self, ip: IpAddr) -> Option<PodAt<'a>> {
        self.pods
            .get(&ip)
            .copied()
            .filter(|_| self.node(ip).is_none())
    }

    /// Of a call that only its callee's node tells of.
    pub(super) fn origin(&self, call: &FailingCall) -> Origin<'a> {
        let ip = call.flow.caller;
        let known = self
            .pod(ip)
            .map(Origin::Pod)
            .or_else(|| self.node(ip).map(Origin::Via));
        known
            .filter(|_| !call.is_from_network)
            .unwrap_or(Origin::Outside)
    }

    pub(super) fn callee(&self, flow: Flow) -> Callee<'a> {
        let Flow {
            called,
            port,
            protocol,
            ..
        } = flow;
        let key = CallKey {
            port,
            protocol,
            remote: Remote::at(called),
        };
        let of_protocol = |service: &'a Service| {
            service
                .ports
                .iter()
                .filter(move |it| it.protocol == protocol)
        };
        match (
            self.addresses.target(called, key, self.view.now),
            self.node(called),
        ) {
            (Target::Loopback, _) => Callee::Loopback,
            (Target::Service(it), _) => {
                Callee::Service(it, of_protocol(it).find(|it| it.port == port))
            }
            (Target::NodePort(it), _) => {
                Callee::Service(it, of_protocol(it).find(|it| it.node_port == Some(port)))
            }
            (_, Some(node)) => {
                let holder = self
                    .view
                    .last_map(node)
                    .and_then(|map| pod_on_port(map, protocol, port));
                holder.map_or(Callee::Node(node), |(pod, _)| {
                    Callee::Pod(PodAt::of(pod, node))
                })
            }
            (_, None) => self.pod(called).map_or(Callee::Address, Callee::Pod),
        }
    }

    /// The Service whose calls lead to that port of the pod. Charts often put a headless one beside the usual one.
    pub(super) fn service_before(&self, pod: PodAt, flow: Flow) -> Option<Callee<'a>> {
        let slices = self.view.slices_in(pod.namespace);
        let leading = slices
            .filter(|(_, slice)| slice.endpoints.iter().any(|it| it.ip == flow.called))
            .filter_map(|(key, slice)| {
                let target = slice
                    .ports
                    .iter()
                    .find(|it| (it.protocol, it.port) == (flow.protocol, flow.port))?;
                let service = self.view.services.get(&key.service)?;
                Some((
                    service,
                    service
                        .ports
                        .iter()
                        .find(|it| it.name == target.name && it.protocol == flow.protocol)?,
                ))
            });
        let (service, port) = leading.min_by_key(|(service, _)| service.is_headless)?;
        Some(Callee::Service(service, Some(port)))
    }
}
