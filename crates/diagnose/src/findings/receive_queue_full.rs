//! A UDP server that has stopped reading makes the kernel drop its datagrams. Nothing tells their senders.

use portwatch_model::{Binding, OpenFinding, Reason};

use super::Rule;
use crate::facts::callers::TurnedAway;
use crate::views::node::NodeView;
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    resume,
    #[cfg(test)]
    incident: Some(tests::incident),
    ..Rule::new(
        "A UDP server does not read its socket.",
        "Restart it if it hangs.",
    )
};

struct Unread {
    binding: Binding,
    callers: TurnedAway,
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for namespace in node.namespaces.values() {
        for binding in namespace.receive_queues.stuck() {
            // A client that only sends has a port of the kernel's choice, and may never read the replies.
            let mut servers = namespace
                .on_port(binding.port)
                .filter(|it| it.socket.binding == binding && namespace.is_fixed(it, &node.pods));
            let Some(owner) = servers.next().map(|it| node.owner(it)) else {
                continue;
            };
            if !owner.pod_uid().is_some_and(|uid| node.pods.is_leaving(uid)) {
                let callers = node.recent_callers(&owner, binding);
                drafts.push(
                    Draft::on_node(&node.name, owner, Unread { binding, callers }).binding(binding),
                );
            }
        }
    }
    drafts
}

fn resume(node: &mut NodeView, OpenFinding { finding, .. }: &OpenFinding) {
    let now = node.now.moment;
    if finding.reason == Reason::ReceiveQueueFull
        && let Some(namespace) = node.namespace_of_owner(&finding.owner)
    {
        let mut sockets = namespace.listeners.iter().map(|it| it.socket.binding);
        let is_it = |it: &Binding| {
            (Some(it.protocol), Some(it.port), Some(it.address.ip()))
                == (finding.protocol, finding.port, finding.address)
        };
        if let Some(socket) = sockets.find(is_it) {
            namespace.receive_queues.recall(socket, now);
        }
    }
}

impl Problem for Unread {
    fn reason(&self) -> Reason {
        Reason::ReceiveQueueFull
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        format!(
            "{} keeps dropping datagrams to {}: the socket's receive queue is full, and does not move. {}The program is stopped or stuck, or reads far too slowly. Send SIGCONT if it is stopped. Otherwise restart it, or add replicas.",
            to.subject_with_process(&about.owner),
            self.binding,
            self.callers.mention(to),
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::tests::incidents::Scene;

    pub(super) fn incident(
        Scene {
            stage,
            victim,
            app,
            other,
            ..
        }: Scene,
    ) {
        let binding = stage.listen(app, "udp 0.0.0.0:8125").binding;
        stage
            .kernel
            .unread
            .entry(app.netns)
            .or_default()
            .insert(binding, 212_992);
        for _ in 0..60 {
            stage.overflow(
                app.netns,
                &format!("udp {}:8125", victim.address()),
                other.address(),
            );
            stage.pass(1.0);
        }
    }
}
