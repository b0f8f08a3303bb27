//! Which ports are safe on every node.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Ephemeral, NodeMap, Port, PortRange, Protocol};

use super::phrases::nodes;
use super::well_known::default_of;
use super::who::{Use, Way, uses};

/// Few programs have a default from here up to the NodePort range, so offers start here.
const FIRST_OFFER: u16 = 20000;
const FIRST_UNPRIVILEGED: u16 = 1024;

/// One reason why a port is not safe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    /// `in-use`, `ephemeral-range`, `node-port-range` or `well-known`.
    pub kind: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offer {
    Ports(Vec<Port>),
    /// The ephemeral range leaves nothing. The port is safe once the command has run on every node.
    Reserve(Port, String),
    Nothing,
}

/// The ranges that nodes have, each with the nodes that have it.
pub(super) struct Ranges<'a> {
    ephemeral: Vec<(Ephemeral, Vec<&'a str>)>,
    node_ports: BTreeSet<PortRange>,
}

impl<'a> Ranges<'a> {
    /// With no map, the defaults of Linux and Kubernetes hold. `node_ports` overrides what the maps say.
    pub(super) fn of(
        maps: impl Iterator<Item = &'a NodeMap>,
        node_ports: Option<PortRange>,
    ) -> Ranges<'a> {
        let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        let mut reported = BTreeSet::new();
        for map in maps {
            groups
                .entry((map.ephemeral.range, &map.ephemeral.reserved))
                .or_default()
                .push(&map.node);
            reported.insert(map.node_ports);
        }
        let group = |((range, reserved), nodes): ((_, &Vec<_>), _)| {
            (
                Ephemeral {
                    range,
                    reserved: reserved.clone(),
                },
                nodes,
            )
        };
        let mut ephemeral: Vec<_> = groups.into_iter().map(group).collect();
        if ephemeral.is_empty() {
            ephemeral.push((Ephemeral::default(), Vec::new()));
            reported.insert(PortRange::NODE_PORTS);
        }
        Ranges {
            ephemeral,
            node_ports: node_ports.map_or(reported, |range| [range].into()),
        }
    }

    fn hands_out(&self, port: Port) -> bool {
        self.ephemeral
            .iter()
            .any(|(ephemeral, _)| ephemeral.hands_out(port))
    }

    /// `the ephemeral range 32768-60999 of node-a`
    pub(super) fn ephemeral_with(&self, port: Port) -> Option<String> {
        let (ephemeral, names) = self
            .ephemeral
            .iter()
            .find(|(ephemeral, _)| ephemeral.hands_out(port))?;
        Some(match names[..] {
            [] => format!("Linux's default ephemeral range {}", ephemeral.range),
            _ => format!(
                "the ephemeral range {} of {}",
                ephemeral.range,
                nodes(names)
            ),
        })
    }

    pub(super) fn node_ports_with(&self, port: Port) -> Option<PortRange> {
        self.node_ports
            .iter()
            .copied()
            .find(|range| range.contains(port))
    }

    /// The sysctl replaces its whole list, so the command repeats what any node reserves now.
    pub(super) fn reserving(&self, port: Port) -> String {
        let mut reserved: BTreeSet<_> = self
            .ephemeral
            .iter()
            .flat_map(|(it, _)| it.reserved.iter().copied())
            .collect();
        reserved.insert(PortRange {
            first: port.get(),
            last: port.get(),
        });
        let list: Vec<String> = reserved.iter().map(ToString::to_string).collect();
        format!(
            "sysctl -w net.ipv4.ip_local_reserved_ports={}",
            list.join(",")
        )
    }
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

    /// Empty if the port is safe.
    pub fn objections(&self, port: Port) -> Vec<Objection> {
        let uses = uses(self.view, &|used, protocol| {
            used == port && self.counts(protocol)
        });
        let ephemeral = self.ranges.ephemeral_with(port).map(|range| {
            format!(
                "It is in {range}, so an outgoing connection can take it first. To reserve it: {}",
                self.ranges.reserving(port)
            )
        });
        let node_ports = self.ranges.node_ports_with(port);
        let node_ports = node_ports.map(|range| {
            format!("It is in the NodePort range {range}, so a Service can take its traffic.")
        });
        let well_known = default_of(port).map(|name| format!("It is a default port of {name}."));
        let others = [
            ("ephemeral-range", ephemeral),
            ("node-port-range", node_ports),
            ("well-known", well_known),
        ];
        let all = uses
            .iter()
            .map(|used| ("in-use", Some(describe(used))))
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
        let mut used = BTreeSet::new();
        for map in maps(self.view) {
            used.extend(
                map.listeners
                    .iter()
                    .map(|it| it.binding)
                    .filter(|it| self.counts(it.protocol))
                    .map(|it| it.port),
            );
            used.extend(
                map.claims
                    .iter()
                    .filter(|claim| self.counts(claim.protocol))
                    .map(|claim| claim.port),
            );
        }
        for service in self.view.services.values() {
            let external = service
                .ports
                .iter()
                .filter(|_| !service.external_ips.is_empty())
                .map(|it| (it.protocol, it.port));
            used.extend(
                service
                    .node_ports()
                    .chain(external)
                    .filter(|it| self.counts(it.0))
                    .map(|(_, port)| port),
            );
        }
        let numbers: Vec<u16> = match within {
            Some(range) => (range.first..=range.last).collect(),
            None => (FIRST_OFFER..=u16::MAX)
                .chain((FIRST_UNPRIVILEGED..FIRST_OFFER).rev())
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
            Offer::Reserve(port, self.ranges.reserving(port))
        })
    }
}

fn maps(view: &ClusterView) -> impl Iterator<Item = &NodeMap> {
    view.nodes
        .keys()
        .filter_map(|node| Some(&view.maps.get(node)?.as_ref().ok()?.map))
}

fn describe(used: &Use) -> String {
    let Use {
        protocol, party, ..
    } = used;
    let places = nodes(&used.nodes.iter().collect::<Vec<_>>());
    let who = match &party.process {
        Some(process) if party.name.is_none() => format!("{party} {process}"),
        Some(process) => format!("{party} (process {process})"),
        None => party.to_string(),
    };
    match used.way {
        Way::Listener => format!("It is bound ({protocol}) by {who} on {places}."),
        Way::HostPort | Way::UnboundHostPort => {
            format!("It is claimed ({protocol}) by {who} on {places}.")
        }
        Way::ExternalIp => format!("It is a port ({protocol}) on an external IP of {who}."),
        way => format!("It is the {} ({protocol}) of {who}.", way.as_str()),
    }
}
