//! A container that outlives its pod keeps a host port that no pod accounts for.

use std::time::Duration;

use portwatch_model::{Binding, ObjectRef, Origin, Reason};

use super::{Needs, Rule};
use crate::views::node::{Listening, NodeView};
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    needs: Needs::LivePods,
    ..Rule::new(
        "A deleted pod's container still holds a port.",
        "Stop the container.",
    )
};

/// The default, for a pod that was gone before the agent saw it.
const USUAL_GRACE: Duration = Duration::from_secs(30);
/// For the kubelet to act, and the next poll to show it.
const SLACK: Duration = Duration::from_secs(5);
/// For the watch to tell of a new pod.
const NEWCOMER: Duration = Duration::from_secs(15);
/// What `crictl` shows of a container's id.
const SHORT_ID: usize = 13;

struct Orphan {
    binding: Binding,
    container_id: String,
    pid: u32,
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    if node.lists_another_machine() {
        return Vec::new();
    }
    node.host_listeners()
        .iter()
        .filter_map(|listener| orphan(node, listener))
        .collect()
}

fn orphan(node: &NodeView, listener: &Listening) -> Option<Draft> {
    let process = listener.socket.process()?;
    let Origin::Pod {
        uid,
        container_id: Some(id),
    } = &process.origin
    else {
        return None;
    };
    // A static pod runs whether or not the API server has its mirror.
    if node.pods.get(uid).is_some() || node.pods.is_static(uid) {
        return None;
    }
    let (seen, listed) = (node.host()?.polled?, node.pods.live_since?);
    let is_overdue = match node.pods.departed(uid) {
        Some((pod, deleted)) => seen.since(deleted) >= pod.grace + SLACK,
        None => seen.since(listed) >= USUAL_GRACE && node.has_lasted(listener, NEWCOMER),
    };
    let binding = listener.socket.binding;
    let problem = Orphan {
        binding,
        container_id: id.get(..SHORT_ID).unwrap_or(id).into(),
        pid: process.pid,
    };
    let draft = Draft::new(ObjectRef::node(&node.name), node.owner(listener), problem);
    Some(
        draft
            .node(&node.name)
            .binding(binding)
            .once(is_overdue && node.is_serving(listener)),
    )
}

impl Problem for Orphan {
    fn reason(&self) -> Reason {
        Reason::PortOrphaned
    }

    fn is_among_rivals(&self) -> bool {
        true
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let Orphan {
            binding,
            container_id: id,
            pid,
        } = self;
        format!(
            "Container {id} still holds {binding} on {}, though its pod is gone: it was {}. \
             Stop it with `crictl stop {id}`, or end pid {pid}.",
            about.node_name(),
            to.owner(&about.owner),
        )
    }
}
