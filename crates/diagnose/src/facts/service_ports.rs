//! The ports that Services take on nodes. A Service takes each of its ports at each of its addresses, and may have thousands
//! of both, so that product is never written out.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, Service, ServicePort};
use portwatch_model::{Binding, Demand, MappingKind, Owner, Port, Protocol, granted};

use super::programs::{Role, is_placeholder};
use super::shadowing::ServiceMapping;

/// In a list of all ports, a Service with more addresses is shown as taking its ports at any address.
const MAX_LISTED_ADDRESSES: usize = 16;
/// The ports that are compared among Services that share addresses, beyond a few times those that they have.
const SPARE_COMPARISONS: usize = 100_000;
const COMPARISONS_PER_PORT: usize = 4;

/// A Service that has external IPs or a balancer's addresses.
struct Addressed<'a> {
    service: &'a Service,
    /// Sorted by number.
    ports: Vec<&'a ServicePort>,
}

impl<'a> Addressed<'a> {
    fn kinds(&self) -> impl Iterator<Item = (IpAddr, MappingKind)> + use<'a> {
        let external = self
            .service
            .external_ips
            .iter()
            .map(|&ip| (ip, MappingKind::ExternalIp(ip)));
        external.chain(
            self.service
                .balancer_ips
                .iter()
                .map(|&ip| (ip, MappingKind::BalancerIp(ip))),
        )
    }

    /// On one port, or on all.
    fn mappings(
        &self,
        kind: MappingKind,
        port: Option<Port>,
    ) -> impl Iterator<Item = ServiceMapping<'a>> {
        let from = &self.ports[self.ports.partition_point(|it| Some(it.port) < port)..];
        let wanted = from
            .iter()
            .take_while(move |it| port.is_none_or(|port| it.port == port));
        wanted.filter_map(move |declared| ServiceMapping::new(self.service, declared, kind))
    }
}

/// A port of a Service in a list.
pub(crate) struct ListedPort<'a> {
    pub(crate) taken: ServiceMapping<'a>,
    /// None for every address.
    pub(crate) ip: Option<IpAddr>,
}

/// Those of some Services.
#[derive(Default)]
pub(crate) struct ServicePorts<'a> {
    node_ports: BTreeMap<Port, Vec<ServiceMapping<'a>>>,
    health_checks: BTreeSet<Port>,
    addressed: Vec<Addressed<'a>>,
    /// Indexes into `addressed`.
    by_address: BTreeMap<IpAddr, Vec<(usize, MappingKind)>>,
}

impl<'a> ServicePorts<'a> {
    pub(crate) fn of(services: impl IntoIterator<Item = &'a Service>) -> ServicePorts<'a> {
        let mut all = ServicePorts::default();
        for service in services.into_iter().filter(|it| it.touches_nodes()) {
            all.health_checks.extend(service.health_check_node_port);
            let node_ports = service
                .ports
                .iter()
                .filter_map(|it| ServiceMapping::new(service, it, MappingKind::NodePort));
            for taken in node_ports {
                all.node_ports
                    .entry(taken.mapping.port)
                    .or_default()
                    .push(taken);
            }
            let mut addressed = Addressed {
                service,
                ports: Vec::new(),
            };
            if addressed.kinds().next().is_some() {
                addressed.ports.extend(&service.ports);
                addressed.ports.sort_by_key(|it| it.port);
                for (ip, kind) in addressed.kinds() {
                    all.by_address
                        .entry(ip)
                        .or_default()
                        .push((all.addressed.len(), kind));
                }
                all.addressed.push(addressed);
            }
        }
        all
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.node_ports.is_empty() && self.addressed.is_empty()
    }

    /// Those that may take the traffic of a socket at `binding`, on a node with these addresses.
    pub(crate) fn near(
        &self,
        binding: Binding,
        node: &[IpAddr],
    ) -> impl Iterator<Item = ServiceMapping<'a>> {
        let own = binding.address.ip();
        let addresses = [own]
            .into_iter()
            .chain(node.iter().copied().filter(move |ip| *ip != own));
        let services = addresses
            .filter_map(|ip| self.by_address.get(&ip))
            .flatten();
        let at_addresses = services.flat_map(move |&(index, kind)| {
            self.addressed[index].mappings(kind, Some(binding.port))
        });
        self.node_ports
            .get(&binding.port)
            .into_iter()
            .flatten()
            .copied()
            .chain(at_addresses)
    }

    /// Those on one port, or on all, that take it from nodes.
    pub(crate) fn listed(&self, view: &ClusterView, port: Option<Port>) -> Vec<ListedPort<'a>> {
        let node_ports = self
            .node_ports
            .iter()
            .filter(|(number, _)| port.is_none_or(|it| it == **number));
        let node_ports = node_ports
            .flat_map(|(_, all)| all)
            .map(|&taken| ListedPort { taken, ip: None });
        let (mut all, of_nodes) = (Vec::from_iter(node_ports), addresses_of_nodes(view));
        for addressed in &self.addressed {
            let kinds = addressed
                .kinds()
                .filter(|(_, kind)| is_on_nodes(*kind, &of_nodes));
            let mut places = Vec::from_iter(kinds.map(|(ip, kind)| (Some(ip), kind)));
            if port.is_none() && places.len() > MAX_LISTED_ADDRESSES {
                places = vec![(None, places[0].1)];
            }
            for (ip, kind) in places {
                all.extend(
                    addressed
                        .mappings(kind, port)
                        .map(|taken| ListedPort { taken, ip }),
                );
            }
        }
        all
    }

    /// Each port that a Service has at the same address as another which leads elsewhere, with that of the other.
    pub(crate) fn contested(&self, view: &ClusterView) -> Vec<[ServiceMapping<'a>; 2]> {
        let mut contested = Vec::new();
        for group in self.sharing_addresses(view) {
            let mut by_port = BTreeMap::<_, Vec<ServiceMapping>>::new();
            for taken in group
                .iter()
                .flat_map(|&(index, kind)| self.addressed[index].mappings(kind, None))
            {
                by_port
                    .entry((taken.mapping.protocol, taken.mapping.port))
                    .or_default()
                    .push(taken);
            }
            let are_rivals = |a: &ServiceMapping, b: &ServiceMapping| {
                a.service.object != b.service.object && !a.leads_alike(b)
            };
            for all in by_port.values() {
                // Whoever is no rival of the first leads as that one does, and so has the same rivals.
                let first_rival = all.iter().find(|it| are_rivals(it, &all[0]));
                for ours in all {
                    let rival = Some(&all[0])
                        .filter(|it| are_rivals(it, ours))
                        .or(first_rival);
                    contested.extend(rival.map(|rival| [*ours, *rival]));
                }
            }
        }
        contested
    }

    /// Each set of Services that have an address in common, once however many they have. Finding every pair among sets that
    /// overlap takes more than linear time, so that work has a total.
    fn sharing_addresses(&self, view: &ClusterView) -> Vec<Vec<(usize, MappingKind)>> {
        let (mut seen, mut groups) = (BTreeSet::new(), Vec::new());
        let mut shared = self
            .by_address
            .iter()
            .filter(|(_, all)| all.len() > 1)
            .peekable();
        let of_nodes = shared
            .peek()
            .map(|_| addresses_of_nodes(view))
            .unwrap_or_default();
        for (ip, all) in shared {
            let takes_it = |&(index, kind): &(usize, MappingKind)| {
                is_on_nodes(kind, &of_nodes) && self.addressed[index].service.families.include(*ip)
            };
            let group = Vec::from_iter(all.iter().copied().filter(takes_it));
            if group.len() > 1 && seen.insert(Vec::from_iter(group.iter().map(|(index, _)| *index)))
            {
                groups.push(group);
            }
        }
        let demands = groups.iter().map(|group| {
            let members = || group.iter().map(|(index, _)| &self.addressed[*index]);
            let largest = members().max_by_key(|it| it.ports.len());
            let tenant = largest.and_then(|it| it.service.object.namespace.as_deref());
            Demand::one(tenant, group[0].0).sized(members().map(|it| it.ports.len()).sum())
        });
        let ports: usize = self.addressed.iter().map(|it| it.ports.len()).sum();
        let room = SPARE_COMPARISONS + COMPARISONS_PER_PORT * ports;
        let mut granted = granted(&Vec::from_iter(demands), room).into_iter();
        groups.retain(|_| granted.next() == Some(true));
        groups
    }

    /// Whether `owner` has this port on a Service's behalf: as its backend, or to answer its health check.
    pub(crate) fn account_for(&self, protocol: Protocol, port: Port, owner: &Owner) -> bool {
        let node_ports = self.node_ports.get(&port).into_iter().flatten();
        protocol == Protocol::Tcp && self.health_checks.contains(&port)
            || node_ports
                .filter(|it| it.mapping.protocol == protocol)
                .any(|it| it.leads_to(owner) || is_placeholder(owner, port, Role::ServiceProxy))
    }
}

fn addresses_of_nodes(view: &ClusterView) -> BTreeSet<IpAddr> {
    view.nodes
        .values()
        .flat_map(|node| &node.addresses)
        .copied()
        .collect()
}

/// Most balancers have an address that no node has, and so take no port from any.
fn is_on_nodes(kind: MappingKind, of_nodes: &BTreeSet<IpAddr>) -> bool {
    match kind {
        MappingKind::BalancerIp(ip) => of_nodes.contains(&ip),
        _ => true,
    }
}
