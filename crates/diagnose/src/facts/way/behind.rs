//! What is behind one port of a Service. All its failing callers share this.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use portwatch_model::cluster::{ClusterView, Replicas, Service, ServicePort, WorkloadSpec};
use portwatch_model::{LimitKind, ObjectKey, ObjectKind, Part, Reason, Time};

use super::ends::PodAt;
use super::troubles::Troubles;
use crate::facts::routes::{Backend, called_route, last_change};

/// One port of a Service, in one IP family.
pub(super) struct Behind<'a> {
    pub(super) changed: Time,
    /// Its EndpointSlices have been read. Kubernetes makes an empty one for a selector that matches nothing.
    pub(super) is_known: bool,
    /// The endpoints that get its calls.
    pub(super) targets: BTreeMap<SocketAddr, Target<'a>>,
    pub(super) nodes: BTreeSet<&'a str>,
    /// Those with an endpoint of any state.
    pub(super) listed_nodes: BTreeSet<&'a str>,
    /// It has Ready pods, and none has a port of the target's name.
    pub(super) lacks_name: bool,
    /// A finding on the Service, or on the port of a pod that gets its calls. With no such pod, any on a pod that is not Ready.
    pub(super) trouble: Option<Reason>,
    /// Each pod listens.
    pub(super) is_served: bool,
    /// Each pod's node would tell of a drop.
    pub(super) shows_drops: bool,
    /// It keeps calls on their nodes and selects a DaemonSet, and that has yet to cover its nodes.
    pub(super) has_daemons: bool,
    pub(super) awaits_daemons: bool,
}

/// One endpoint.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) node: &'a str,
    /// Empty for an address that is no pod's.
    pod: &'a str,
}

impl<'a> Target<'a> {
    pub(super) fn pod(self, namespace: &'a str) -> Option<PodAt<'a>> {
        (!self.pod.is_empty()).then(|| PodAt::named(namespace, self.pod, self.node))
    }
}

/// The Deployments, StatefulSets and DaemonSets of the Service's namespace.
pub(crate) fn workloads_beside<'a>(
    view: &'a ClusterView,
    service: &Service,
) -> impl Iterator<Item = &'a WorkloadSpec> + use<'a> {
    let first = ObjectKey {
        kind: ObjectKind::Node,
        name: String::new(),
        ..service.object.key()
    };
    let namespace = first.namespace.clone();
    let own = view
        .workloads
        .range(first..)
        .take_while(move |(key, _)| key.namespace == namespace);
    own.map(|(_, it)| it)
        .filter(|it| !it.is_deleted && it.servers.is_some())
}

/// Whether the Service selects the pods that the workload makes.
pub(crate) fn selects(service: &Service, workload: &WorkloadSpec) -> bool {
    let namespace = workload.object.namespace.as_deref().unwrap_or_default();
    workload
        .servers
        .as_ref()
        .is_some_and(|it| service.selects(namespace, &it.labels))
}

fn tells_of_drops(view: &ClusterView, node: &str, namespace: &str) -> bool {
    view.live_map(node).is_some_and(|map| {
        let is_blind = map
            .agent
            .limits
            .iter()
            .any(|it| it.kind == LimitKind::Refusals);
        map.failing.is_some()
            && !is_blind
            && map.left_out.count(Some(namespace), &[Part::FailingCalls]) == 0
    })
}

impl<'a> Behind<'a> {
    pub(super) fn of(
        view: &'a ClusterView,
        troubles: &Troubles,
        service: &'a Service,
        port: &'a ServicePort,
        is_ipv4: bool,
    ) -> Behind<'a> {
        let key = service.object.key();
        let route = called_route(view, service, port, is_ipv4);
        let backends = route.as_ref().map_or(&[][..], |it| &it.backends);
        let endpoints = || view.slices_of(service).flat_map(|it| &it.endpoints);
        let on_backend = |it: &Backend| {
            let port = Some(it.called.port);
            troubles
                .on_pod(&key.namespace, it.pod, port)
                .or_else(|| troubles.on(&key, port))
        };
        let trouble = if backends.is_empty() {
            let selected = view
                .selections
                .get(&key)
                .into_iter()
                .flat_map(|it| it.pods.iter().flatten());
            let mut pods = endpoints()
                .map(|it| &*it.pod)
                .chain(selected.map(|it| it.id.name.as_str()));
            pods.find_map(|pod| troubles.on_pod(&key.namespace, pod, None))
        } else {
            backends.iter().find_map(on_backend)
        };
        let beside = workloads_beside(view, service).take_while(|_| service.is_internally_local);
        let daemons = Vec::from_iter(
            beside.filter(|it| it.replicas == Replicas::EveryNode && selects(service, it)),
        );
        Behind {
            changed: last_change(view, service),
            is_known: view.slices_of(service).next().is_some(),
            targets: backends
                .iter()
                .map(|it| {
                    (
                        it.called.socket_address(),
                        Target {
                            node: it.node,
                            pod: it.pod,
                        },
                    )
                })
                .collect(),
            nodes: backends.iter().map(|it| it.node).collect(),
            listed_nodes: endpoints().map(|it| &*it.node).collect(),
            lacks_name: backends.is_empty() && route.is_some(),
            trouble,
            is_served: backends.iter().all(Backend::is_served),
            shows_drops: backends
                .iter()
                .all(|it| tells_of_drops(view, it.node, &key.namespace)),
            has_daemons: !daemons.is_empty(),
            awaits_daemons: daemons
                .iter()
                .flat_map(|it| &it.servers)
                .any(|it| it.lacks_some),
        }
    }
}
