//! The cluster as it would be with some manifests applied.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use portwatch_model::cluster::{
    ClusterView, Labels, NetworkPolicy, Node, Planned, Referrer, Repels, Replicas, Service,
    Template, WorkloadSpec,
};
use portwatch_model::{
    Claim, ClaimKind, HostPort, Listener, NodeMap, ObjectKey, Owner, PodRef, Port, PortRange,
};

use super::planned_pods::PlannedPods;
use crate::facts::ownership::{Family, makes};
use crate::facts::policy::Traffic;
use crate::facts::programs::{Role, is_placeholder};
use crate::facts::ranges::Ranges;
use crate::facts::scheduling::{are_compatible, contested, exclusive_ports, rivals};
use crate::facts::service_ports::ServicePorts;
use crate::facts::well_known::{stands_for, usual_listeners, usual_nodes};
use crate::wording::phrases::{counted, name_nodes};

/// What a rule for manifests is given.
pub(crate) struct Plan<'a> {
    pub(crate) view: &'a ClusterView,
    pub(crate) workloads: Vec<&'a WorkloadSpec>,
    pub(crate) pods: PlannedPods<'a>,
    pub(crate) referrers: Vec<&'a Referrer>,
    pub(crate) policies: Vec<&'a NetworkPolicy>,
    /// The labels of the planned Namespaces, by name.
    pub(crate) namespaces: Vec<(&'a str, &'a Labels)>,
    /// That of the namespaces whose policies change.
    pub(crate) traffic: &'a Traffic<'a>,
    /// The cluster's idle workloads that stay, and then the planned ones.
    subjects: Vec<Subject<'a>>,
    /// The indexes of the subjects that have each port.
    by_port: BTreeMap<Port, Vec<usize>>,
    /// The planned workloads of every overlay.
    replacing: &'a [&'a WorkloadSpec],
    /// Empty unless they stand in for the maps.
    usual_listeners: Vec<Listener>,
    /// The live ones that stay, and then the planned ones.
    services: Vec<&'a Service>,
    live_services: usize,
    pub(crate) service_ports: ServicePorts<'a>,
    exclusive_ports: BTreeMap<ObjectKey, HostPort>,
    node_ports: Option<PortRange>,
    /// Stands for every node where there is no cluster.
    any_node: Node,
}

/// A workload that uses the host's network or ports.
pub(crate) struct Subject<'a> {
    pub(crate) workload: &'a WorkloadSpec,
    pub(crate) template: &'a Template,
    /// The nodes that its placement admits.
    pub(crate) candidates: Vec<&'a Node>,
    /// Those of them where no pod that stays claims one of its ports.
    pub(crate) open: Vec<&'a Node>,
    /// It is not planned, but in the cluster with no pod on these ports.
    pub(crate) is_idle: bool,
    index: usize,
}

impl Subject<'_> {
    /// Those that it would bind on the host network.
    pub(crate) fn bound_ports(&self) -> impl Iterator<Item = HostPort> {
        let named = self.template.claims.iter().chain(&self.template.probed);
        let named = named.chain(&self.template.at_start);
        named.copied().filter(|_| self.template.host_network)
    }

    /// Those on which it would get traffic, by a socket or by a NAT rule.
    pub(crate) fn ports(&self) -> impl Iterator<Item = HostPort> {
        self.bound_ports()
            .chain(self.template.mapped.iter().copied())
    }

    pub(crate) fn owns(&self, owner: &Owner) -> bool {
        owner.pod().is_some_and(|pod| makes(self.workload, pod))
    }

    pub(crate) fn has_pods(&self) -> bool {
        self.workload.replicas != Replicas::Count(0)
    }

    pub(crate) fn owner(&self) -> Owner {
        Owner::Object(self.workload.object.clone())
    }

    /// One of its pods, as a Service would see it.
    pub(crate) fn pod(&self) -> Owner {
        let namespace = self.workload.object.namespace.clone().unwrap_or_default();
        let pod = PodRef {
            namespace,
            labels: self.template.labels.clone().into(),
            ..PodRef::default()
        };
        Owner::in_pod(&Arc::new(pod), None)
    }

    /// How many replicas and nodes it has, if that puts two on one node.
    pub(crate) fn crowding(&self) -> Option<Crowding> {
        let Replicas::Count(replicas) = self.workload.replicas else {
            return None;
        };
        let nodes = self.candidates.len();
        let is_crowded =
            (1..replicas as usize).contains(&nodes) && self.template.repels == Repels::Nobody;
        is_crowded.then_some(Crowding { replicas, nodes })
    }
}

/// More replicas than nodes.
#[derive(Clone, Copy)]
pub(crate) struct Crowding {
    replicas: u32,
    nodes: usize,
}

impl std::fmt::Display for Crowding {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "its {} replicas must share {}",
            self.replicas,
            counted(self.nodes, "node")
        )
    }
}

/// A listener with its node.
pub(crate) type Placed<'a> = (&'a Listener, &'a Node);

/// The listeners of one workload, unit or program, on the nodes that have one.
pub(crate) struct Incumbent<'a> {
    pub(crate) listener: &'a Listener,
    /// `node-1 and node-2`
    pub(crate) nodes: String,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(
        view: &'a ClusterView,
        planned: impl Iterator<Item = &'a Planned>,
        replacing: &'a [&'a WorkloadSpec],
        traffic: &'a Traffic<'a>,
        node_ports: Option<PortRange>,
    ) -> Plan<'a> {
        let (mut workloads, mut new_services) = (Vec::new(), Vec::new());
        let (mut policies, mut namespaces, mut referrers) = (Vec::new(), Vec::new(), Vec::new());
        for object in planned {
            match object {
                Planned::Workload(workload) => workloads.push(workload),
                Planned::Service(service) => new_services.push(service),
                Planned::Policy(policy) => policies.push(policy),
                Planned::Referrer(referrer) => referrers.push(referrer),
                Planned::Namespace(object, labels) => {
                    namespaces.push((object.name.as_str(), labels))
                }
            }
        }
        let replaced: BTreeSet<_> = new_services
            .iter()
            .map(|service| service.object.key())
            .collect();
        let kept = view
            .services
            .iter()
            .filter(|(key, _)| !replaced.contains(key));
        let mut services: Vec<_> = kept.map(|(_, service)| service).collect();
        let live_services = services.len();
        services.extend(new_services);
        let mut plan = Plan {
            view,
            pods: PlannedPods::of(view, &workloads),
            referrers,
            workloads,
            policies,
            namespaces,
            traffic,
            subjects: Vec::new(),
            by_port: BTreeMap::new(),
            replacing,
            usual_listeners: match view.last_maps().next() {
                Some(_) => Vec::new(),
                None => usual_listeners(),
            },
            service_ports: ServicePorts::of(services.iter().copied()),
            services,
            live_services,
            exclusive_ports: exclusive_ports(view),
            node_ports,
            any_node: Node::default(),
        };
        let stays = |idle: &&WorkloadSpec| {
            let pod = PodRef {
                namespace: idle.object.namespace.clone().unwrap_or_default(),
                labels: Arc::new(
                    idle.template
                        .iter()
                        .flat_map(|it| it.labels.clone())
                        .collect(),
                ),
                ..PodRef::default()
            };
            let replaces =
                |it: &&WorkloadSpec| it.object.key() == idle.object.key() || makes(it, &pod);
            !replacing.iter().any(replaces)
        };
        for workload in view.idle.iter().filter(stays) {
            plan.add_subject(workload, true);
        }
        for workload in plan.workloads.clone() {
            plan.add_subject(workload, false);
        }
        plan
    }

    fn add_subject(&mut self, workload: &'a WorkloadSpec, is_idle: bool) {
        let Some(template) = workload.template.as_deref() else {
            return;
        };
        let candidates: Vec<_> = self
            .view
            .nodes
            .values()
            .filter(|node| template.placement.admits(node))
            .collect();
        let open = candidates
            .iter()
            .copied()
            .filter(|node| self.blocker(node, template).is_none())
            .collect();
        let subject = Subject {
            workload,
            template,
            candidates,
            open,
            is_idle,
            index: self.subjects.len(),
        };
        for port in subject.ports() {
            self.by_port
                .entry(port.port)
                .or_default()
                .push(subject.index);
        }
        // A sidecar's hostPort is claimed, and gets no traffic.
        for claim in &template.claims {
            self.by_port
                .entry(claim.port)
                .or_default()
                .push(subject.index);
        }
        self.subjects.push(subject);
    }

    /// The planned ones.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = &Subject<'a>> {
        self.subjects.iter().filter(|it| !it.is_idle)
    }

    pub(crate) fn idle_subjects(&self) -> impl Iterator<Item = &Subject<'a>> {
        self.subjects.iter().take_while(|it| it.is_idle)
    }

    /// The idle and planned subjects that come before this one, and have one of its ports' numbers.
    pub(crate) fn earlier(&self, subject: &Subject) -> impl Iterator<Item = &Subject<'a>> {
        let ports = subject
            .ports()
            .chain(subject.template.claims.iter().copied());
        let sharing = ports.filter_map(|port| self.by_port.get(&port.port));
        let indexes: BTreeSet<_> = sharing
            .flat_map(|all| all.iter().take_while(|index| **index < subject.index))
            .collect();
        Vec::from_iter(indexes.into_iter().map(|index| &self.subjects[*index])).into_iter()
    }

    /// The planned ones.
    pub(crate) fn services(&self) -> impl Iterator<Item = &'a Service> {
        self.services[self.live_services..].iter().copied()
    }

    /// The live ones that stay.
    pub(crate) fn live_services(&self) -> impl Iterator<Item = &'a Service> {
        self.services[..self.live_services].iter().copied()
    }

    pub(crate) fn has_cluster(&self) -> bool {
        !self.view.nodes.is_empty()
    }

    /// Where its pods may land.
    pub(crate) fn places(&self, subject: &Subject<'a>) -> Vec<&Node> {
        if self.has_cluster() {
            subject.open.clone()
        } else {
            vec![&self.any_node]
        }
    }

    /// Whether the claim outlasts the change.
    pub(crate) fn keeps(&self, claim: &Claim) -> bool {
        !claim.terminating
            && !self
                .replacing
                .iter()
                .any(|workload| makes(workload, &claim.pod))
    }

    pub(crate) fn blocker(&self, node: &Node, template: &'a Template) -> Option<&'a Claim> {
        rivals(&self.view.last_map(&node.name)?.claims, &template.claims)
            .find(|claim| self.keeps(claim))
    }

    /// The listeners that are not the subject's own, on the nodes where it may land, and that `is_hit` picks.
    pub(crate) fn strangers(
        &self,
        subject: &Subject<'a>,
        port: HostPort,
        is_hit: impl Fn(&Listener, &Node) -> bool,
    ) -> Vec<Incumbent<'_>> {
        let is_own = |listener: &Listener| {
            if self.usual_listeners.is_empty() {
                return subject.owns(&listener.owner);
            }
            // A probe of such a port is more likely to watch the usual listener than a new one.
            subject.template.probed.contains(&port)
                || stands_for(&subject.workload.object.name, listener)
        };
        let all = self.listeners(subject.open.iter().copied());
        self.incumbents(all.filter(|(listener, node)| is_hit(listener, node) && !is_own(listener)))
    }

    /// Those on `nodes`, or the usual ones where there are no maps.
    pub(crate) fn listeners(
        &self,
        nodes: impl Iterator<Item = &'a Node>,
    ) -> impl Iterator<Item = Placed<'_>> {
        let maps = nodes.filter_map(|node| Some((self.view.last_map(&node.name)?, node)));
        let mapped = maps.flat_map(|(map, node)| map.listeners.iter().map(move |it| (it, node)));
        mapped.chain(self.usual_listeners.iter().map(|it| (it, &self.any_node)))
    }

    /// The owners of those of these listeners that outlast the change.
    pub(crate) fn incumbents<'p>(
        &self,
        listeners: impl IntoIterator<Item = Placed<'p>>,
    ) -> Vec<Incumbent<'p>> {
        let (mut families, mut usual) = (
            BTreeMap::<Family, (&Listener, Vec<&str>)>::new(),
            Vec::new(),
        );
        for (listener, node) in listeners {
            let Some(map) = self.view.last_map(&node.name) else {
                usual.push(Incumbent {
                    listener,
                    nodes: usual_nodes(listener).into(),
                });
                continue;
            };
            if self.closes(listener, map) {
                continue;
            }
            let (_, names) = families
                .entry((&listener.owner).into())
                .or_insert((listener, Vec::new()));
            if names.last() != Some(&node.name.as_str()) {
                names.push(&node.name);
            }
        }
        let mapped = families.into_values().map(|(listener, names)| Incumbent {
            listener,
            nodes: name_nodes(&names),
        });
        mapped.chain(usual).collect()
    }

    /// A listener that a replaced pod declares, or that the runtime holds for it, is judged by the new spec instead.
    fn closes(&self, listener: &Listener, map: &NodeMap) -> bool {
        let mut on_port = map
            .claims
            .iter()
            .filter(|claim| claim.wanted.binding().same_port(listener.binding));
        on_port.any(|claim| {
            let is_held_for_it = claim.kind == ClaimKind::Mapped
                && is_placeholder(&listener.owner, claim.wanted.port, Role::Runtime);
            (is_held_for_it || listener.owner.pod_uid() == Some(&claim.pod.uid))
                && !self.keeps(claim)
        })
    }

    /// What a probe connects to, or else what the running self listens on.
    pub(crate) fn undeclared_port(&self, subject: &Subject) -> Option<HostPort> {
        let running = || self.exclusive_ports.get(&subject.workload.object.key());
        subject.template.probed.first().or_else(running).copied()
    }

    /// Those of the nodes that it may land on. A pool that has no node now most likely has the ranges of the others.
    pub(crate) fn ranges(&self, subject: &Subject) -> Ranges<'a> {
        let is_candidate =
            |node: &Node| subject.candidates.is_empty() || subject.template.placement.admits(node);
        let maps = self.view.last_maps().filter(|(node, _)| is_candidate(node));
        Ranges::of(maps.map(|(_, map)| map), self.node_ports)
    }

    /// Whether both may land on one node, whatever they claim.
    pub(crate) fn may_meet(&self, a: &Subject, b: &Subject) -> bool {
        if !a.has_pods() || !b.has_pods() {
            return false;
        }
        if self.has_cluster() {
            return a.open.iter().any(|node| {
                b.open
                    .binary_search_by_key(&&node.name, |node| &node.name)
                    .is_ok()
            });
        }
        are_compatible(&a.template.placement, &b.template.placement)
    }

    /// The earlier subjects that the scheduler may put on one node with this one.
    pub(crate) fn neighbours(&self, subject: &Subject) -> Vec<&Subject<'a>> {
        let is_kept_away =
            |other: &Subject| contested(&subject.template.claims, &other.template.claims).is_some();
        let shares_a_port = |other: &Subject| {
            other
                .ports()
                .any(|a| subject.ports().any(|b| a.binding().same_port(b.binding())))
        };
        self.earlier(subject)
            .filter(|other| {
                shares_a_port(other) && !is_kept_away(other) && self.may_meet(subject, other)
            })
            .collect()
    }
}
