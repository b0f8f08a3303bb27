//! A server thread can die and leave its process, and so its pod's readiness, standing. And with no probe, a pod is Ready
//! before its server has started.

use std::collections::BTreeMap;
use std::net::IpAddr;

use portwatch_model::{
    Address, Binding, CauseName, MappedPod, NodeMap, OpenFinding, Owner, Reason, Refusal, Time,
    WorkloadKind,
};

use super::{Needs, Rule, causes};
use crate::facts::callers::TurnedAway;
use crate::facts::routes::{Backend, Route};
use crate::facts::serving::{Gap, Miss, listener_for, miss};
use crate::views::node::{ClosedPort, Idleness, Namespace, NodeView};
use crate::views::routing::Routing;
use crate::{Audience, ClusterDraft, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    on_node,
    needs: Needs::LivePods,
    resume,
    in_namespace,
    needs_maps: Some("ReadyWithoutListener for a port that never opened"),
    ..Rule::new(
        "A Ready pod has closed its port.",
        "Restart it, and add a readiness probe.",
    )
};

causes! {
    ReadyWithoutListener:
    NeverOpened = "never-opened" ("A Ready pod has not opened its port.", "Add a readiness probe."),
}

struct Closed {
    binding: Binding,
    since: Time,
    callers: Option<TurnedAway>,
}

struct NeverOpened {
    miss: Miss,
    /// A Service that sends it callers, and whose other pods serve.
    among_servers_of: Option<Owner>,
    callers: TurnedAway,
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let closed = node.namespaces.values().flat_map(|namespace| {
        namespace
            .closed
            .iter()
            .map(move |closed| (namespace, closed))
    });
    closed
        .filter_map(|(namespace, closed)| unserved(node, namespace, closed))
        .collect()
}

fn unserved(node: &NodeView, namespace: &Namespace, closed: &ClosedPort) -> Option<Draft> {
    let pod = node.pods.get(&closed.pod).filter(|pod| !pod.terminating)?;
    let refused = node.turned_away(namespace, pod, closed.binding.protocol, closed.binding.port);
    let is_sure = match closed.idleness {
        _ if refused.is_some() => true,
        // A leader's port closes when it steps down, and a debugger's while it is attached.
        Idleness::ListensElsewhere | Idleness::Connected { .. } => return None,
        Idleness::Unchecked { .. } => false,
        Idleness::Idle => true,
    };
    let container = pod
        .containers
        .iter()
        .find(|it| it.id.as_ref() == Some(&closed.container_id) && it.ready)?;
    let (container, program) = (Some(container.name.clone()), Some(closed.program.clone()));
    let problem = Closed {
        binding: closed.binding,
        // Callers notice before the next poll does.
        since: refused
            .iter()
            .map(|(_, it)| it.since)
            .fold(closed.since, Time::min),
        callers: refused.map(|(_, callers)| callers),
    };
    let draft = Draft::on_node(
        &node.name,
        Owner::Pod {
            pod: pod.id.clone(),
            container,
            program,
        },
        problem,
    );
    Some(draft.binding(closed.binding).once(is_sure))
}

/// A port that never opened may be a standby's, which only the Services tell.
fn in_namespace(routing: &Routing) -> Vec<ClusterDraft> {
    let mut routes = BTreeMap::<_, Vec<&Route>>::new();
    for route in routing.troubled_routes() {
        for backend in route.refusing() {
            routes
                .entry((backend.node, backend.called))
                .or_default()
                .push(route);
        }
    }
    let knows_services = routing.view.slices.is_some() && !routing.view.coverage.lacks_services();
    let refusals = routing
        .refusals()
        .iter()
        .copied()
        .filter(|_| knows_services);
    let mut replicas = None;
    let found = refusals
        .filter(|(_, it)| !it.is_host_port)
        .filter_map(|(map, refusal)| {
            let pod = refusal.pod.as_ref()?;
            let ports = &map.pod(&pod.namespace, &pod.name)?.ports;
            let miss = miss(ports, refusal.called).filter(|it| it.gap != Gap::Closed)?;
            let backend = Backend::of(
                routing.view,
                &pod.namespace,
                &pod.name,
                &map.node,
                refusal.called,
            );
            if routing.is_only_checked(&backend) {
                return None;
            }
            if let Some(routes) = routes.get(&(map.node.as_str(), refusal.called)) {
                return behind_services(routing, map, refusal, miss, routes);
            }
            if miss.gap != Gap::Nowhere || miss.declarer.is_none() || ports.is_partial {
                return None;
            }
            // Whoever calls it by its address calls its replicas too, and if one of those serves, this is a standby.
            let replicas = replicas.get_or_insert_with(|| replicas_of_refusers(routing));
            let serves = |it: &&MappedPod| {
                it.ports.is_partial
                    || it.ip.is_some_and(|ip| {
                        listener_for(
                            &it.ports,
                            Binding {
                                address: ip.into(),
                                ..refusal.called
                            },
                        )
                        .is_some()
                    })
            };
            let is_standby = replicas
                .get(&(pod.namespace.as_str(), ports.workload.as_ref()))
                .is_some_and(|all| all.iter().any(serves));
            let mut found =
                never_opened(routing, map, refusal, miss, None).filter(|_| !is_standby)?;
            found.draft = found
                .draft
                .once(ports.workload.is_none() || routing.survey.has_every_map());
            Some(found)
        });
    found.collect()
}

type Replicas<'a> = BTreeMap<(&'a str, Option<&'a (WorkloadKind, String)>), Vec<&'a MappedPod>>;

/// One pod for each set of ports that there is, in each workload that has a pod which turns callers away.
fn replicas_of_refusers<'a>(routing: &Routing<'_, 'a>) -> Replicas<'a> {
    let key = |pod: &'a MappedPod| (pod.ports.namespace.as_str(), pod.ports.workload.as_ref());
    let refusers = routing
        .refusals()
        .iter()
        .filter_map(|(map, it)| map.pod(routing.namespace, &it.pod.as_ref()?.name));
    let mut all: Replicas = refusers
        .filter(|pod| pod.ports.workload.is_some())
        .map(|pod| (key(pod), Vec::new()))
        .collect();
    for pod in routing
        .survey
        .live_maps()
        .iter()
        .flat_map(|map| map.pods_in(routing.namespace))
    {
        if let Some(known) = all
            .get_mut(&key(pod))
            .filter(|known| known.last().is_none_or(|last| last.ports != pod.ports))
        {
            known.push(pod);
        }
    }
    all
}

fn behind_services(
    routing: &Routing,
    map: &NodeMap,
    refusal: &Refusal,
    miss: Miss,
    routes: &[&Route],
) -> Option<ClusterDraft> {
    // That is the Service's fault, and its Event.
    if routes.iter().any(|route| {
        route.refused_mismatch().is_some()
            || route
                .bystanders()
                .iter()
                .any(|it| it.refusal == Some(refusal))
    }) {
        return None;
    }
    let route = routes
        .iter()
        .min_by_key(|route| (route.allows_standby(&miss), !route.is_served()))?;
    let may_be_standby = route.allows_standby(&miss) && route.backends.len() > 1;
    if may_be_standby && route.is_served() {
        return None;
    }
    let service = route
        .is_served()
        .then(|| Owner::Object(route.service.object.clone()));
    let mut found = never_opened(routing, map, refusal, miss, service)?;
    found.draft = found
        .draft
        .once(!may_be_standby || route.is_all_known() && route.is_settled(routing.view));
    Some(found)
}

fn never_opened(
    routing: &Routing,
    map: &NodeMap,
    refusal: &Refusal,
    miss: Miss,
    among_servers_of: Option<Owner>,
) -> Option<ClusterDraft> {
    let owner = Owner::in_pod(refusal.pod.as_ref()?, miss.declarer.as_deref());
    let callers = routing
        .survey
        .caller_names()
        .turned_away(refusal, &map.node);
    let draft = Draft::on_node(
        &map.node,
        owner,
        NeverOpened {
            miss,
            among_servers_of,
            callers,
        },
    );
    Some(
        draft
            .port(refusal.called.protocol, refusal.called.port)
            .since(refusal.since)
            .into(),
    )
}

impl Problem for NeverOpened {
    fn reason(&self) -> Reason {
        Reason::ReadyWithoutListener
    }

    fn cause(&self) -> CauseName {
        Cause::NeverOpened.into()
    }

    fn unnamed_callers(&self) -> Vec<IpAddr> {
        self.callers.unnamed()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let Binding { protocol, port, .. } = self.miss.called;
        let others = self
            .among_servers_of
            .as_ref()
            .map(|service| format!(", unlike other pods of {}", to.owner(service)));
        // A restart would only set a slow starter back.
        let fix = match self.miss.gap {
            Gap::Loopback | Gap::OtherFamily => self.miss.fix(""),
            _ => self.miss.add_probe(),
        };
        format!(
            "{} is Ready, but does not serve {protocol} port {port}{}: it listens {}. {} {fix}",
            to.subject(&about.owner),
            others.unwrap_or_default(),
            self.miss.place(to),
            self.callers.sentence(to),
        )
    }
}

/// The new agent never saw the port open.
fn resume(node: &mut NodeView, open: &OpenFinding) {
    let finding = &open.finding;
    let recalled = || {
        let (pod, container) = node.pods.container_named(&finding.owner)?;
        container
            .running_since
            .filter(|&started| started <= open.since)?;
        let address = finding.address.map_or(Address::ANY, Address::from);
        let closed = ClosedPort {
            binding: Binding {
                port: finding.port?,
                protocol: finding.protocol?,
                address,
            },
            pod: pod.id.uid.clone(),
            container_id: container.id.clone()?,
            program: finding.owner.program()?.clone(),
            since: open.since,
            idleness: Idleness::Unchecked {
                since: node.now.moment,
            },
        };
        Some((node.netns_of(pod)?, closed))
    };
    if let Some((netns, closed)) = (finding.reason == Reason::ReadyWithoutListener)
        .then(recalled)
        .flatten()
    {
        node.recall_closed(netns, closed);
    }
}

impl Problem for Closed {
    fn reason(&self) -> Reason {
        Reason::ReadyWithoutListener
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        format!(
            "{} is Ready, but its declared port {} has been closed since {}.{} Restart it, and give it a probe that \
             checks this port.",
            to.subject(&about.owner),
            self.binding,
            self.since.of_day(),
            self.callers
                .as_ref()
                .map(|it| format!(" {}", it.sentence(to)))
                .unwrap_or_default(),
        )
    }
}
