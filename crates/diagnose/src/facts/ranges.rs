//! The ephemeral and NodePort ranges of several nodes.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::{Ephemeral, NodeMap, Port, PortRange};

use crate::wording::phrases::name_nodes;

/// The ranges that nodes have, each with the nodes that have it.
pub(crate) struct Ranges<'a> {
    ephemeral: Vec<(Ephemeral, Vec<&'a str>)>,
    node_ports: BTreeSet<PortRange>,
}

impl<'a> Ranges<'a> {
    /// With no map, the defaults of Linux and Kubernetes hold. `node_ports` overrides what the maps say.
    pub(crate) fn of(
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

    pub(crate) fn hands_out(&self, port: Port) -> bool {
        self.ephemeral
            .iter()
            .any(|(ephemeral, _)| ephemeral.hands_out(port))
    }

    /// `the ephemeral range 32768-60999 of node-a`
    pub(crate) fn ephemeral_with(&self, port: Port) -> Option<String> {
        let (ephemeral, names) = self
            .ephemeral
            .iter()
            .find(|(ephemeral, _)| ephemeral.hands_out(port))?;
        Some(match names[..] {
            [] => format!("Linux's default ephemeral range {}", ephemeral.range),
            _ => format!(
                "the ephemeral range {} of {}",
                ephemeral.range,
                name_nodes(names)
            ),
        })
    }

    pub(crate) fn node_ports_with(&self, port: Port) -> Option<PortRange> {
        self.node_ports
            .iter()
            .copied()
            .find(|range| range.contains(port))
    }

    /// The sysctl replaces its whole list, so the command repeats what any node reserves now.
    pub(crate) fn reserving(&self, ports: PortRange) -> String {
        let mut reserved: BTreeSet<_> = self
            .ephemeral
            .iter()
            .flat_map(|(it, _)| it.reserved.iter().copied())
            .collect();
        reserved.insert(ports);
        let list: Vec<String> = reserved.iter().map(ToString::to_string).collect();
        format!(
            "sysctl -w net.ipv4.ip_local_reserved_ports={}",
            list.join(",")
        )
    }
}
