//! Which ports are safe on every node.

use std::collections::BTreeSet;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{HostPort, NodeMap, ObjectRef, Owner, Port, PortRange, Protocol};

use super::who::{Party, PortFilter, Use, Way, service_uses, uses};
use crate::facts::idle;
use crate::facts::ranges::Ranges;
use crate::facts::well_known::default_of;
use crate::wording::phrases::name_nodes;

/// Few programs have a default from here up to the NodePort range, so offers start here.
const FIRST_OFFER: u16 = 20000;

/// One reason why a port is not safe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    /// `in-use`, `declared`, `ephemeral-range`, `node-port-range` or `well-known`.
    pub kind: &'static str,
    pub message: String,
}

/// What `free` can offer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offer {
    Ports(Vec<Port>),
    /// The ephemeral range leaves nothing. The port is safe once the command has run on every node.
    Reserve(Port, String),
    Nothing,
}

/// Judges ports by the maps that there are. The caller answers for unseen nodes.
pub struct Safety<'a> {
    view: &'a ClusterView,
    ranges: Ranges<'a>,
    /// None for all.
    protocol: Option<Protocol>,
}

impl<'a> Safety<'a> {
    pub fn new(
        view: &'a ClusterView,
        protocol: Option<Protocol>,
        node_ports: Option<PortRange>,
    ) -> Safety<'a> {
        Safety {
            view,
            ranges: Ranges::of(maps(view), node_ports),
            protocol,
        }
    }

    fn counts(&self, protocol: Protocol) -> bool {
        self.protocol.is_none_or(|wanted| wanted == protocol)
    }

    /// The ports that workloads will want when they next have a pod.
    fn declared(&self) -> impl Iterator<Item = (&ObjectRef, HostPort)> {
        let workloads = self.view.idle.iter();
        workloads
            .flat_map(|it| idle::claims(it).iter().map(|port| (&it.object, *port)))
            .filter(|(_, port)| self.counts(port.protocol))
    }

    /// Empty if the port is safe.
    pub fn objections(&self, port: Port) -> Vec<Objection> {
        let uses = uses(
            self.view,
            PortFilter {
                port: Some(port),
                protocol: self.protocol,
            },
        );
        let ephemeral = self.ranges.ephemeral_with(port).map(|range| {
            format!(
                "It is in {range}, so an outgoing connection can take it first. To reserve it: {}",
                self.ranges.reserving(PortRange::only(port))
            )
        });
        let node_ports = self.ranges.node_ports_with(port);
        let node_ports = node_ports.map(|range| {
            format!("It is in the NodePort range {range}, so a Service can take its traffic.")
        });
        let well_known = default_of(port).map(|name| format!("It is a default port of {name}."));
        let declared = self.declared().filter(|(_, it)| it.port == port);
        let declared = declared.map(|(object, it)| {
            let party = Party::of(&Owner::Object(object.clone()), "");
            let message = format!(
                "It is declared ({}) by {party}, which has no running pod with this port now.",
                it.protocol
            );
            ("declared", Some(message))
        });
        let others = [
            ("ephemeral-range", ephemeral),
            ("node-port-range", node_ports),
            ("well-known", well_known),
        ];
        let all = uses
            .iter()
            .map(|used| ("in-use", Some(describe(used))))
            .chain(declared)
            .chain(others);
        all.filter_map(|(kind, message)| {
            Some(Objection {
                kind,
                message: message?,
            })
        })
        .collect()
    }

    pub fn offer(&self, count: usize, within: Option<PortRange>) -> Offer {
        let (mut used, mut pools) = (BTreeSet::new(), BTreeSet::new());
        for map in maps(self.view) {
            used.extend(
                map.listeners
                    .iter()
                    .map(|it| it.binding)
                    .filter(|it| self.counts(it.protocol))
                    .map(|it| it.port),
            );
            let claimed = map.claims.iter().map(|claim| claim.wanted);
            used.extend(
                claimed
                    .filter(|it| self.counts(it.protocol))
                    .map(|it| it.port),
            );
            pools.extend(
                map.pools
                    .iter()
                    .map(|pool| pool.ports)
                    .filter(|_| self.counts(Protocol::Udp)),
            );
        }
        used.extend(pools.into_iter().flat_map(PortRange::ports));
        used.extend(self.declared().map(|(_, it)| it.port));
        let of_services = service_uses(
            self.view,
            PortFilter {
                port: None,
                protocol: self.protocol,
            },
        );
        used.extend(of_services.iter().map(|it| it.port));
        let numbers: Vec<u16> = match within {
            Some(range) => (range.first..=range.last).collect(),
            None => (FIRST_OFFER..=u16::MAX)
                .chain((Port::FIRST_UNPRIVILEGED..FIRST_OFFER).rev())
                .collect(),
        };
        let mut unused = numbers.into_iter().filter_map(Port::new).filter(|port| {
            !used.contains(port)
                && self.ranges.node_ports_with(*port).is_none()
                && default_of(*port).is_none()
        });
        let safe: Vec<Port> = unused
            .clone()
            .filter(|port| !self.ranges.hands_out(*port))
            .take(count)
            .collect();
        if !safe.is_empty() {
            return Offer::Ports(safe);
        }
        unused.next().map_or(Offer::Nothing, |port| {
            Offer::Reserve(port, self.ranges.reserving(PortRange::only(port)))
        })
    }
}

fn maps(view: &ClusterView) -> impl Iterator<Item = &NodeMap> {
    view.last_maps().map(|(_, map)| map)
}

fn describe(used: &Use) -> String {
    let Use {
        protocol, party, ..
    } = used;
    let places = name_nodes(&used.nodes.iter().collect::<Vec<_>>());
    let who = party.with_process();
    match used.way {
        Way::Listener => format!("It is bound ({protocol}) by {who} on {places}."),
        Way::HostPort | Way::UnboundHostPort => {
            format!("It is claimed ({protocol}) by {who} on {places}.")
        }
        Way::Pool(ports) => format!(
            "It is among the ports {ports} ({protocol}) that {who} keeps opening and closing on {places}."
        ),
        Way::ExternalIp => format!("It is a port ({protocol}) on an external IP of {who}."),
        Way::BalancerIp => {
            format!("It is a port ({protocol}) of {who}, whose balancer has a node's address.")
        }
        way => format!("It is the {} ({protocol}) of {who}.", way.as_str()),
    }
}
