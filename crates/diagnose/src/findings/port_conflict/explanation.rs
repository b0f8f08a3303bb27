//! Why the holder has the port, with the facts that decide which fix is possible.

use std::time::Duration;

use portwatch_model::{Ephemeral, ObjectKey, Owner, Pod, Port, Socket, State, WorkloadKind};

use super::cause::Cause;
use crate::facts::declared::claims_port;
use crate::facts::ownership::{Relation, Runs, relation, runs_of_one_template};
use crate::facts::programs::refuses_node_ports;
use crate::views::binds::failure::Failure;
use crate::views::binds::harm::Harm;
use crate::views::node::NodeView;

/// The cause of a PortConflict, with its details.
pub(super) enum Explanation {
    Exhausted,
    Gone,
    /// Cilium refused the bind, and no socket has the port.
    NodePort,
    Unknown,
    Kernel,
    TimeWait {
        was_handed_out: bool,
    },
    Outgoing,
    Connection,
    KernelChosen,
    SameContainer {
        is_leftover: bool,
    },
    SamePod {
        is_leftover: bool,
        is_of_earlier_run: bool,
    },
    /// With its grace period, unless it has been deleted.
    Terminating {
        grace: Option<Duration>,
        declared: Declared,
    },
    OldRevision(Siblings),
    Replica(Siblings),
    OtherRun(Runs),
    OtherPod,
    HostProcess {
        is_leftover: bool,
    },
}

/// The workload of both parties.
pub(super) struct Siblings {
    pub(super) workload: ObjectKey,
    pub(super) kind: WorkloadKind,
    pub(super) declared: Declared,
}

/// Which of the two pods the scheduler counts the port against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Declared {
    Neither,
    Loser,
    Holder,
    Both,
}

impl Explanation {
    pub(super) fn cause(&self) -> Cause {
        match self {
            Explanation::Exhausted => Cause::Exhausted,
            Explanation::Gone => Cause::HolderGone,
            Explanation::NodePort => Cause::CiliumNodePort,
            Explanation::Unknown => Cause::UnknownHolder,
            Explanation::Kernel => Cause::KernelSocket,
            Explanation::TimeWait { .. } => Cause::TimeWait,
            Explanation::Outgoing => Cause::OutgoingConnection,
            Explanation::Connection => Cause::OpenConnection,
            Explanation::KernelChosen => Cause::KernelChosenPort,
            Explanation::SameContainer { .. } => Cause::SameContainer,
            Explanation::SamePod { .. } => Cause::SamePod,
            Explanation::Terminating { .. } => Cause::TerminatingPod,
            Explanation::OldRevision(_) => Cause::OldRevision,
            Explanation::Replica(_) => Cause::Replica,
            Explanation::OtherRun(_) | Explanation::OtherPod => Cause::OtherPod,
            Explanation::HostProcess { .. } => Cause::HostProcess,
        }
    }

    pub(super) fn of(node: &NodeView, failure: &Failure, harm: Harm) -> Explanation {
        let Some(socket) = &failure.scene.blocker else {
            return match failure.attempt.port {
                None => Explanation::Exhausted,
                Some(_) if failure.scene.is_out_of_sight => Explanation::Unknown,
                Some(port) if is_refused_by_cilium(node, failure, port) => Explanation::NodePort,
                Some(_) => Explanation::Gone,
            };
        };
        let was_handed_out = was_handed_out(socket, &node.ephemeral_of(Some(failure.netns)));
        match (socket.state, node.holder(&socket.holders)) {
            (State::TimeWait(_), _) => Explanation::TimeWait { was_handed_out },
            (State::Connected(_), _) if was_handed_out => Explanation::Outgoing,
            (State::Connected(_), _) => Explanation::Connection,
            (_, Owner::Kernel) => Explanation::Kernel,
            (_, Owner::Unknown) => Explanation::Unknown,
            _ if was_handed_out => Explanation::KernelChosen,
            (_, holder) => Explanation::of_holder(node, failure, harm, &holder),
        }
    }

    fn of_holder(node: &NodeView, failure: &Failure, harm: Harm, holder: &Owner) -> Explanation {
        let loser = failure.loser.owner(node);
        let (relation, is_twin) = (relation(&loser, holder), failure.is_held_by_orphaned_copy());
        let Some(uid) = holder.pod_uid() else {
            return Explanation::HostProcess {
                is_leftover: is_twin && relation == Relation::Same,
            };
        };
        if failure.scene.is_held_within {
            // A container that ends takes its leftovers with it, so there the two were started side by side.
            return Explanation::SameContainer {
                is_leftover: is_twin && harm == Harm::Dies,
            };
        }
        if relation == Relation::Same {
            let is_of_earlier_run =
                holder.container().is_some() && holder.container() == loser.container();
            return Explanation::SamePod {
                is_leftover: is_of_earlier_run && is_twin,
                is_of_earlier_run,
            };
        }
        let (ours, theirs) = (
            loser.pod_uid().and_then(|uid| node.pods.get(uid)),
            node.pods.get(uid),
        );
        let declared = Declared::of(
            failure,
            ours,
            theirs.or(node.pods.departed(uid).map(|(pod, _)| pod)),
        );
        if node.pods.is_leaving(uid) {
            return Explanation::Terminating {
                grace: theirs.map(|pod| pod.grace),
                declared,
            };
        }
        if let Some((ours, theirs)) = ours.zip(theirs)
            && let Some(runs) = runs_of_one_template(
                [&ours.id, &theirs.id],
                loser.container() == holder.container(),
                |_| None,
            )
        {
            return Explanation::OtherRun(runs);
        }
        let siblings = ours.zip(theirs).filter(|_| relation == Relation::Siblings);
        siblings
            .and_then(|(ours, theirs)| Explanation::of_siblings(ours, theirs, declared))
            .unwrap_or(Explanation::OtherPod)
    }

    fn of_siblings(ours: &Pod, theirs: &Pod, declared: Declared) -> Option<Explanation> {
        let siblings = Siblings {
            workload: ours.id.workload_key()?,
            kind: ours.id.workload_kind()?.clone(),
            declared,
        };
        let surges = matches!(
            siblings.kind,
            WorkloadKind::Deployment | WorkloadKind::DaemonSet | WorkloadKind::Rollout
        );
        Some(if surges && ours.id.revision() != theirs.id.revision() {
            Explanation::OldRevision(siblings)
        } else {
            Explanation::Replica(siblings)
        })
    }
}

impl Declared {
    fn of(failure: &Failure, loser: Option<&Pod>, holder: Option<&Pod>) -> Declared {
        let declares = |pod: Option<&Pod>| {
            pod.zip(failure.attempt.port)
                .is_some_and(|(pod, port)| claims_port(pod, failure.attempt.protocol, port))
        };
        match (declares(loser), declares(holder)) {
            (false, false) => Declared::Neither,
            (true, false) => Declared::Loser,
            (false, true) => Declared::Holder,
            (true, true) => Declared::Both,
        }
    }
}

/// Cilium's agent always has a listener on the host, for its health checks.
fn is_refused_by_cilium(node: &NodeView, failure: &Failure, port: Port) -> bool {
    let mut processes = node
        .host_listeners()
        .iter()
        .filter_map(|it| it.socket.process());
    Some(failure.netns) == node.host_id
        && node.node_ports.contains(port)
        && processes.any(refuses_node_ports)
}

/// Whether the kernel gave the holder this port.
fn was_handed_out(socket: &Socket, ephemeral: &Ephemeral) -> bool {
    match socket.options.filter(|_| socket.inode != 0) {
        Some(options) => !options.fixed && ephemeral.range.contains(socket.binding.port),
        None => socket.state != State::Listening && ephemeral.hands_out(socket.binding.port),
    }
}
