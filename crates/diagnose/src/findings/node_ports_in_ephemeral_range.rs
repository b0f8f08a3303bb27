//! Where the two ranges overlap, an outgoing connection can get a NodePort as its source port.

use portwatch_model::cluster::Aspect;
use portwatch_model::{ObjectRef, PortRange, Reason};

use super::Rule;
use crate::facts::ranges::Ranges;
use crate::views::survey::Survey;
use crate::{Audience, ClusterDraft, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    in_cluster,
    reads: &[Aspect::HostPorts],
    needs_maps: Some("NodePortsInEphemeralRange"),
    ..Rule::new(
        "The NodePort and ephemeral ranges overlap.",
        "Reserve the NodePorts.",
    )
};

struct Overlap {
    ephemeral: PortRange,
    node_ports: PortRange,
    command: String,
}

fn in_cluster(survey: &Survey) -> Vec<ClusterDraft> {
    let at_risk = survey
        .view
        .live_maps()
        .filter(|(_, map)| map.ephemeral.hands_out_any(map.node_ports));
    let found = at_risk.map(|(node, map)| {
        let problem = Overlap {
            ephemeral: map.ephemeral.range,
            node_ports: map.node_ports,
            command: Ranges::of([map].into_iter(), None).reserving(map.node_ports),
        };
        Draft::on_object(&ObjectRef::node(&node.name), problem)
            .node(&node.name)
            .into()
    });
    found.collect()
}

impl Problem for Overlap {
    fn reason(&self) -> Reason {
        Reason::NodePortsInEphemeralRange
    }

    fn sentence(&self, about: &Draft, _: &Audience) -> String {
        format!(
            "The ephemeral range {} of {} overlaps the NodePort range {}, so the kernel can give a NodePort to a connection \
             or a listener, whose traffic can then go to a Service. Reserve the NodePorts: `{}`.",
            self.ephemeral,
            about.node_name(),
            self.node_ports,
            self.command
        )
    }
}
