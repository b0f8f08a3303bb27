//! A restarted server that opens its port early gets traffic from load balancers with stale endpoints.

use std::net::IpAddr;

use portwatch_model::{OpenFinding, Owner, Port, Protocol, Reason};

use super::{Needs, Rule};
use crate::views::node::{EarlyTraffic, NodeView, ServerPort};
use crate::wording::phrases::some_of;
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    needs: Needs::LivePods,
    resume,
    ..Rule::new(
        "A restarted container gets traffic before it is Ready.",
        "Open the port later.",
    )
};

struct TooEarly {
    port: Port,
    connections: u32,
    callers: Vec<IpAddr>,
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let draft = |(server, early): (&ServerPort, &EarlyTraffic)| {
        let owner = Owner::in_pod(&node.pods.get(&server.pod)?.id, Some(&server.container));
        let draft = Draft::on_node(
            &node.name,
            owner,
            TooEarly {
                port: server.port,
                connections: early.connections,
                callers: early.callers.iter().copied().collect(),
            },
        );
        Some(draft.port(Protocol::Tcp, server.port).occurred(early.time))
    };
    node.traffic.early.iter().filter_map(draft).collect()
}

/// The traffic is over, and the finding stays for the rest of its time.
fn resume(node: &mut NodeView, open: &OpenFinding) {
    let finding = &open.finding;
    let Some(((pod, container), port)) =
        node.pods.container_named(&finding.owner).zip(finding.port)
    else {
        return;
    };
    if finding.reason == Reason::TrafficBeforeReady {
        let server = ServerPort {
            pod: pod.id.uid.clone(),
            container: container.name.clone(),
            port,
        };
        node.traffic.recall(server, open.since, node.now);
    }
}

impl Problem for TooEarly {
    fn reason(&self) -> Reason {
        Reason::TrafficBeforeReady
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let from = if to.is_redacting() {
            String::new()
        } else {
            format!(" from {}", some_of(&self.callers, 3))
        };
        format!(
            "{} restarted, and took at least {} connections on tcp port {}{from} before it was Ready. Open the port \
             only when it can serve, or give the load balancer a health check of its own.",
            to.subject(&about.owner),
            self.connections,
            self.port,
        )
    }
}
