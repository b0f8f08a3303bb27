//! A server thread can die and leave its process, and so its pod's readiness, standing.

use portwatch_model::{Address, Binding, OpenFinding, Owner, Reason, Time};

use super::{Needs, Rule};
use crate::node::view::{ClosedPort, Idleness, NodeView};
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    needs: Needs::LivePods,
    resume,
    ..Rule::NONE
};

struct Closed {
    binding: Binding,
    since: Time,
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let closed = node
        .namespaces
        .values()
        .flat_map(|namespace| namespace.closed.iter());
    closed.filter_map(|closed| unserved(node, closed)).collect()
}

fn unserved(node: &NodeView, closed: &ClosedPort) -> Option<Draft> {
    let is_sure = match closed.idleness {
        // A leader's port closes when it steps down, and a debugger's while it is attached.
        Idleness::ListensElsewhere | Idleness::Connected { .. } => return None,
        Idleness::Unchecked { .. } => false,
        Idleness::Idle => true,
    };
    let pod = node.pods.get(&closed.pod).filter(|pod| !pod.terminating)?;
    let container = pod
        .containers
        .iter()
        .find(|it| it.id.as_ref() == Some(&closed.container_id) && it.ready)?;
    let (container, program) = (Some(container.name.clone()), Some(closed.program.clone()));
    let problem = Closed {
        binding: closed.binding,
        since: closed.since,
    };
    let draft = Draft::on_node(
        &node.name,
        Owner::Pod {
            pod: pod.id.clone(),
            container,
            program,
        },
        problem,
    );
    Some(draft.binding(closed.binding).once(is_sure))
}

/// The new agent never saw the port open.
fn resume(node: &mut NodeView, open: &OpenFinding) {
    let finding = &open.finding;
    let recalled = || {
        let (pod, container) = node.pods.container_named(&finding.owner)?;
        container
            .running_since
            .filter(|&started| started <= open.since)?;
        let address = finding.address.map_or(Address::ANY, Address::from);
        let closed = ClosedPort {
            binding: Binding {
                port: finding.port?,
                protocol: finding.protocol?,
                address,
            },
            pod: pod.id.uid.clone(),
            container_id: container.id.clone()?,
            program: finding.owner.program()?.clone(),
            since: open.since,
            idleness: Idleness::Unchecked {
                since: node.now.moment,
            },
        };
        Some((node.netns_of(pod)?, closed))
    };
    if let Some((netns, closed)) = (finding.reason == Reason::ReadyWithoutListener)
        .then(recalled)
        .flatten()
    {
        node.recall_closed(netns, closed);
    }
}

impl Problem for Closed {
    fn reason(&self) -> Reason {
        Reason::ReadyWithoutListener
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        format!(
            "{} is Ready, but its declared port {} has been closed since {}. Restart it, and give it a probe that \
             checks this port.",
            to.subject(&about.owner),
            self.binding,
            self.since.of_day(),
        )
    }
}
