//! Connections to one peer each need a port of their own, and so does each socket that binds before it connects.

use portwatch_model::{CauseName, ObjectRef, Owner, PodUid, PortUse, Reason};

use super::{Rule, causes};
use crate::views::node::{Namespace, NodeView};
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    on_node,
    #[cfg(test)]
    incident: Some(tests::incident),
    ..Rule::new("Ephemeral ports are running out.", "Pool connections.")
};

causes! {
    EphemeralPortsLow:
    OnePeer = "one-peer",
    BoundSockets = "bound-sockets",
}

struct PortsLow {
    high: PortUse,
    range_size: u32,
    /// None for the host's namespace.
    pod: Option<PodUid>,
    /// Who has most of the ports.
    top: Option<Owner>,
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    node.namespaces
        .values()
        .filter_map(|namespace| in_namespace(node, namespace))
        .collect()
}

fn in_namespace(node: &NodeView, namespace: &Namespace) -> Option<Draft> {
    let connections = namespace.connections.as_ref()?;
    let high = connections.high_use(&namespace.ephemeral)?.clone();
    let top = connections
        .top
        .as_ref()
        .map(|holders| node.holder(holders))
        .filter(|top| *top != Owner::Unknown);
    // A pod's top owner is the pod itself, or nobody while only TIME_WAIT is left, and that is one finding.
    let (owner, holder) = match namespace.pod().map(|uid| node.pods.get(uid)) {
        Some(Some(pod)) => (Owner::in_pod(&pod.id, None), None),
        Some(None) => (top.clone()?, None),
        None => (Owner::Object(ObjectRef::node(&node.name)), top.clone()),
    };
    let protocol = high.protocol;
    let problem = PortsLow {
        high,
        range_size: namespace.ephemeral.size(),
        pod: namespace.pod().cloned(),
        top,
    };
    Some(
        Draft::on_node(&node.name, owner, problem)
            .port(protocol, None)
            .holder(holder),
    )
}

impl Problem for PortsLow {
    fn reason(&self) -> Reason {
        Reason::EphemeralPortsLow
    }

    fn is_among_rivals(&self) -> bool {
        self.pod.is_none()
    }

    fn cause(&self) -> CauseName {
        match self.high.peer {
            Some(_) => Cause::OnePeer.into(),
            None => Cause::BoundSockets.into(),
        }
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let (users, advice) = match self.high.peer {
            Some(peer) => (
                format!("Connections to {}", to.peer(peer)),
                "Reuse connections",
            ),
            None => (
                format!("Bound {} sockets", self.high.protocol),
                "Close sockets sooner or set IP_BIND_ADDRESS_NO_PORT",
            ),
        };
        let place = match &self.pod {
            Some(_) if about.owner.pod().is_some() => "in this pod".into(),
            Some(uid) => format!("in the pod with uid {uid}"),
            None => format!("on {}", about.node_name()),
        };
        let but = if self.pod.is_none() {
            ", but not into the NodePort range"
        } else {
            ""
        };
        let most = match &self.top {
            Some(top) => format!("Most belong to {}.", to.owner(top)),
            None => "Most are closed, and wait in TIME_WAIT.".into(),
        };
        format!(
            "{users} use {} of the {} ephemeral ports {place}. {most} {advice}, or widen \
             net.ipv4.ip_local_port_range{but}.",
            self.high.ports, self.range_size,
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::tests::incidents::Scene;
    use crate::tests::stage::*;

    pub(super) fn incident(
        Scene {
            stage, app, other, ..
        }: Scene,
    ) {
        let peer = format!("{}:9999", other.address()).parse().ok();
        let busiest_peer = Some(PortUse {
            protocol: Protocol::Tcp,
            peer,
            ports: 28_000,
        });
        stage.kernel.connections.insert(
            app.netns,
            Connections {
                busiest_peer,
                ..Connections::default()
            },
        );
        stage.pass(300.0);
    }
}
