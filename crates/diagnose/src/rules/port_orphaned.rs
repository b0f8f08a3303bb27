use std::time::Duration;

use portwatch_model::{Finding, ObjectRef, Origin, Reason};

use crate::Draft;
use crate::view::NodeView;

/// The default, for a pod that was gone before the agent saw it.
const USUAL_GRACE: Duration = Duration::from_secs(30);
/// For the kubelet to act, and the next poll to show it.
const SLACK: Duration = Duration::from_secs(5);
/// For the watch to tell of a new pod.
const NEWCOMER_SECONDS: u64 = 15;

/// A container that outlives its pod keeps a host port that no pod accounts for.
pub(super) fn find(node: &NodeView) -> impl Iterator<Item = Finding> {
    node.host_listeners().iter().filter_map(|listener| {
        let process = listener.process()?;
        let Origin::Pod {
            uid,
            container_id: Some(id),
        } = &process.origin
        else {
            return None;
        };
        // A static pod's uid is a hash with no dashes. It runs whether or not the API server has its mirror.
        if node.pods.get(uid).is_some() || !uid.0.contains('-') {
            return None;
        }
        let (seen, listed) = (node.host()?.polled?, node.pods.live_since?);
        let is_overdue = match node.pods.departed(uid) {
            Some((pod, deleted)) => !pod.is_static && seen.since(deleted) >= pod.grace + SLACK,
            None => {
                seen.since(listed) >= USUAL_GRACE && node.has_lasted(listener, NEWCOMER_SECONDS)
            }
        };
        let (owner, binding) = (
            is_overdue.then(|| node.owner(listener))?,
            listener.socket.binding,
        );
        let draft = Draft::new(
            Reason::PortOrphaned,
            ObjectRef::node(&node.name),
            owner.clone(),
        );
        Some(draft.node(&node.name).binding(binding).says(|voice| {
            let id = id.get(..13).unwrap_or(id);
            format!(
                "Container {id} still holds {binding} on {}, though its pod is gone: it was {}. \
                 Stop it with `crictl stop {id}`, or end pid {}.",
                node.name,
                voice.owner(&owner),
                process.pid,
            )
        }))
    })
}
