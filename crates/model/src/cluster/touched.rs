//! What has changed in a view since it was last judged.

use std::collections::{BTreeMap, BTreeSet};

use super::{ClusterView, EndpointSlice, Node, Service, SliceKey, WorkloadSpec};
use crate::{NodeMap, ObjectKey, Silenced};

/// A kind of fact that a rule for the whole cluster can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    /// Their labels, taints and addresses, and which of them have a map that counts.
    Nodes,
    /// The maps' listeners, claims and ranges.
    HostPorts,
    /// The findings in the maps.
    AgentFindings,
    /// The Services that take ports on nodes.
    Exposure,
    /// Those that use the host's network or ports.
    Workloads,
    /// The pods that wait for a node, and what autoscalers have promised them.
    Pending,
    /// The ignore annotations and settings.
    Silencing,
    /// Which pod or node has which address.
    Addresses,
    /// The maps' failing calls, and the selections that were read for them.
    FailingCalls,
    /// The maps' losses, and the workloads and Services that they are judged by.
    Losses,
    /// The NetworkPolicies, the Namespaces' labels, and which other kinds of policy there are.
    Policies,
}

impl Aspect {
    pub const ALL: &[Aspect] = &[
        Aspect::Nodes,
        Aspect::HostPorts,
        Aspect::AgentFindings,
        Aspect::Exposure,
        Aspect::Workloads,
        Aspect::Pending,
        Aspect::Silencing,
        Aspect::Addresses,
        Aspect::FailingCalls,
        Aspect::Losses,
        Aspect::Policies,
    ];
}

/// The changes of a view. Each method takes an object as it was and as it is, which differ.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Touched {
    /// As after a new list.
    pub is_everything: bool,
    pub aspects: BTreeSet<Aspect>,
    /// Those whose spec or endpoints have changed.
    pub services: BTreeSet<ObjectKey>,
    /// By namespace, the nodes on which a call to its pods may now find something else.
    pub pods: BTreeMap<String, BTreeSet<String>>,
}

impl Touched {
    pub fn everything() -> Touched {
        Touched {
            is_everything: true,
            ..Touched::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Touched::default()
    }

    pub fn has(&self, aspect: Aspect) -> bool {
        self.is_everything || self.aspects.contains(&aspect)
    }

    fn add_if(&mut self, has_changed: bool, aspect: Aspect) {
        self.aspects.extend(has_changed.then_some(aspect));
    }

    fn add_pods(&mut self, namespace: &str, node: &str) {
        self.pods
            .entry(namespace.into())
            .or_default()
            .insert(node.into());
    }

    /// The map has come or gone, or has begun or ceased to count.
    pub fn whole_map(&mut self, map: &NodeMap) {
        self.aspects.extend(Aspect::ALL);
        let refusers = map
            .refusals
            .iter()
            .flat_map(|it| &it.pod)
            .map(|it| &it.namespace);
        for namespace in map
            .pods
            .iter()
            .map(|it| &it.ports.namespace)
            .chain(refusers)
        {
            self.add_pods(namespace, &map.node);
        }
    }

    pub fn map(&mut self, before: Option<&NodeMap>, after: Option<&NodeMap>) {
        let Some((old, new)) = before.zip(after) else {
            return before
                .into_iter()
                .chain(after)
                .for_each(|map| self.whole_map(map));
        };
        let have_ports_changed = (&old.listeners, &old.claims) != (&new.listeners, &new.claims);
        let have_ranges_changed =
            (&old.ephemeral, old.node_ports) != (&new.ephemeral, new.node_ports);
        let have_refusals_changed = old.refusals != new.refusals;
        self.add_if(have_ports_changed || have_ranges_changed, Aspect::HostPorts);
        self.add_if(old.findings != new.findings, Aspect::AgentFindings);
        self.add_if(
            old.silenced.as_ref().map(settings) != new.silenced.as_ref().map(settings),
            Aspect::Silencing,
        );
        self.add_if(old.pods != new.pods, Aspect::Addresses);
        self.add_if(old.failing != new.failing, Aspect::FailingCalls);
        self.add_if(old.losses != new.losses, Aspect::Losses);
        for map in [old, new] {
            for pods in map
                .pods
                .chunk_by(|a, b| a.ports.namespace == b.ports.namespace)
            {
                let namespace = &pods[0].ports.namespace;
                let is_on_host = pods.iter().any(|it| it.ports.host_network);
                if is_on_host && (have_ports_changed || have_refusals_changed)
                    || old.pods_in(namespace) != new.pods_in(namespace)
                {
                    self.add_pods(namespace, &map.node);
                }
            }
            let claimants = map
                .claims
                .iter()
                .map(|it| &it.pod)
                .filter(|_| have_ports_changed);
            let refusers = map
                .refusals
                .iter()
                .flat_map(|it| &it.pod)
                .filter(|_| have_refusals_changed);
            claimants
                .chain(refusers)
                .for_each(|pod| self.add_pods(&pod.namespace, &map.node));
        }
    }

    /// `map` is the node's.
    pub fn node(&mut self, before: Option<&Node>, after: Option<&Node>, map: Option<&NodeMap>) {
        self.aspects.extend([Aspect::Nodes, Aspect::Addresses]);
        if before.map(|it| it.is_down) != after.map(|it| it.is_down) {
            map.into_iter().for_each(|map| self.whole_map(map));
        }
    }

    pub fn service(&mut self, before: Option<&Service>, after: Option<&Service>) {
        let exposure = |it: Option<&Service>| {
            let exposed = it.filter(|it| it.touches_nodes())?;
            Some(Service {
                changed: Default::default(),
                ignore: None,
                ..exposed.clone()
            })
        };
        self.add_if(exposure(before) != exposure(after), Aspect::Exposure);
        for service in before.into_iter().chain(after) {
            self.add_if(service.ignore.is_some(), Aspect::Silencing);
            self.services.insert(service.object.key());
            self.aspects.insert(Aspect::Losses);
        }
    }

    pub fn slice(
        &mut self,
        view: &ClusterView,
        key: &SliceKey,
        before: Option<&EndpointSlice>,
        after: Option<&EndpointSlice>,
    ) {
        self.aspects.insert(Aspect::Addresses);
        self.services.insert(key.service.clone());
        // They tell whether a Service leads to a host listener whose labels were cut.
        let mut endpoints = before.into_iter().chain(after).flat_map(|it| &it.endpoints);
        let may_be_on_host =
            |node: &Node, ip| node.addresses.is_empty() || node.addresses.contains(ip);
        let is_exposed = view
            .services
            .get(&key.service)
            .is_some_and(Service::touches_nodes);
        let leads_to_host = is_exposed
            && endpoints.any(|it| {
                view.nodes
                    .get(&*it.node)
                    .is_some_and(|node| may_be_on_host(node, &it.ip))
            });
        self.add_if(leads_to_host, Aspect::Exposure);
    }

    /// Call it with the workload as it was, and as it is.
    pub fn workload(&mut self, workload: &WorkloadSpec) {
        let has_host_ports = workload.template.is_some();
        self.add_if(has_host_ports, Aspect::Workloads);
        self.add_if(workload.servers.is_some(), Aspect::Losses);
        self.add_if(
            has_host_ports || workload.ignore.is_some() || workload.parent.is_some(),
            Aspect::Silencing,
        );
    }
}

fn settings(silenced: &Silenced) -> (&[String], &[String]) {
    (&silenced.ignore, &silenced.ignore_processes)
}
