//! A server that accepts too slowly, or not at all, makes the kernel drop new connections. Its callers time out.

use portwatch_model::{Address, Binding, OpenFinding, Reason};

use super::Rule;
use crate::facts::callers::TurnedAway;
use crate::views::node::{Acceptance, NodeView};
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    resume,
    #[cfg(test)]
    incident: Some(tests::incident),
    ..Rule::new(
        "A server's accept queue overflows.",
        "Restart it if it hangs, or raise its backlog.",
    )
};

struct Full {
    binding: Binding,
    backlog: u32,
    somaxconn: Option<u32>,
    is_stalled: bool,
    callers: TurnedAway,
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for namespace in node.namespaces.values() {
        for (&binding, overflow) in namespace.overflows.iter() {
            let mut listeners = namespace
                .on_port(binding.port)
                .filter(|it| it.socket.binding == binding);
            let Some(owner) = listeners.next().map(|listener| node.owner(listener)) else {
                continue;
            };
            let problem = Full {
                binding,
                backlog: overflow.queue.backlog,
                somaxconn: namespace.overflows.somaxconn(),
                is_stalled: overflow.acceptance == Acceptance::Stalled,
                callers: node.recent_callers(&owner, binding),
            };
            if !owner.pod_uid().is_some_and(|uid| node.pods.is_leaving(uid)) {
                drafts.push(
                    Draft::on_node(&node.name, owner, problem)
                        .binding(binding)
                        .once(overflow.has_lasted),
                );
            }
        }
    }
    drafts
}

/// The new agent has no earlier count to compare with.
fn resume(node: &mut NodeView, OpenFinding { finding, .. }: &OpenFinding) {
    if finding.reason != Reason::AcceptQueueFull {
        return;
    }
    let now = node.now.moment;
    if let Some(namespace) = node.namespace_of_owner(&finding.owner) {
        let address = finding.address.map(Address::from);
        let is_it =
            |it: Binding| Some(it.port) == finding.port && Some(it.address.ip().into()) == address;
        namespace.overflows.recall(is_it, now);
    }
}

impl Problem for Full {
    fn reason(&self) -> Reason {
        Reason::AcceptQueueFull
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let is_capped = self.somaxconn == Some(self.backlog);
        let bound = if is_capped {
            ", which is all that net.core.somaxconn allows"
        } else {
            ""
        };
        let advice = match (self.is_stalled, is_capped) {
            (true, _) => {
                "It accepts none of them: it is stopped, stuck or out of file descriptors. Send SIGCONT if it is stopped, or restart it."
            }
            (false, true) => {
                "It accepts them more slowly than they come. Add workers or replicas, or raise somaxconn and its backlog."
            }
            (false, false) => {
                "It accepts them more slowly than they come. Add workers or replicas, or raise its backlog."
            }
        };
        format!(
            "{} keeps dropping connections to {}, so callers time out: its accept queue overflows its backlog of {}{bound}. {}{advice}",
            to.subject_with_process(&about.owner),
            self.binding,
            self.backlog,
            self.callers.mention(to),
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::tests::incidents::Scene;
    use crate::tests::stage::*;

    pub(super) fn incident(
        Scene {
            stage,
            victim,
            app,
            other,
            ..
        }: Scene,
    ) {
        let called = format!("tcp {}:8080", victim.address());
        let binding = stage.listen(app, "tcp 0.0.0.0:8080").binding;
        stage
            .connect(app, &called, &format!("{}:4000", other.address()))
            .inode = 0;
        for drops in 1..=12 {
            let all = stage.kernel.queues.entry(app.netns).or_default();
            all.queues.insert(
                binding,
                AcceptQueue {
                    waiting: 129,
                    backlog: 128,
                    drops,
                },
            );
            all.overflows = drops.into();
            stage.pass(10.0);
        }
    }
}
