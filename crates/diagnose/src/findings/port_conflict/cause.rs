//! Why the holder has the port, with the facts that decide which fix is possible.

use std::time::Duration;

use portwatch_model::{Ephemeral, ObjectKey, Owner, Pod, Port, Socket, State, WorkloadKind};

use crate::facts::declared::claims_port;
use crate::facts::ownership::{Relation, Runs, relation, runs_of_one_template};
use crate::facts::programs::refuses_node_ports;
use crate::views::binds::failure::Failure;
use crate::views::binds::harm::Harm;
use crate::views::node::NodeView;

/// The cause of a PortConflict.
pub(super) enum Cause {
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

impl Cause {
    pub(super) fn as_str(&self) -> &'static str {
        match self {
            Cause::Exhausted => "exhausted",
            Cause::Gone => "holder-gone",
            Cause::NodePort => "cilium-node-port",
            Cause::Unknown => "unknown-holder",
            Cause::Kernel => "kernel-socket",
            Cause::TimeWait { .. } => "time-wait",
            Cause::Outgoing => "outgoing-connection",
            Cause::Connection => "open-connection",
            Cause::KernelChosen => "kernel-chosen-port",
            Cause::SameContainer { .. } => "same-container",
            Cause::SamePod { .. } => "same-pod",
            Cause::Terminating { .. } => "terminating-pod",
            Cause::OldRevision(_) => "old-revision",
            Cause::Replica(_) => "replica",
            Cause::OtherRun(_) | Cause::OtherPod => "other-pod",
            Cause::HostProcess { .. } => "host-process",
        }
    }

    pub(super) fn of(node: &NodeView, failure: &Failure, harm: Harm) -> Cause {
        let Some(socket) = &failure.scene.blocker else {
            return match failure.attempt.port {
                None => Cause::Exhausted,
                Some(_) if failure.scene.is_out_of_sight => Cause::Unknown,
                Some(port) if is_refused_by_cilium(node, failure, port) => Cause::NodePort,
                Some(_) => Cause::Gone,
            };
        };
        let was_handed_out = was_handed_out(socket, &node.ephemeral_of(Some(failure.netns)));
        match (socket.state, node.holder(&socket.holders)) {
            (State::TimeWait(_), _) => Cause::TimeWait { was_handed_out },
            (State::Connected(_), _) if was_handed_out => Cause::Outgoing,
            (State::Connected(_), _) => Cause::Connection,
            (_, Owner::Kernel) => Cause::Kernel,
            (_, Owner::Unknown) => Cause::Unknown,
            _ if was_handed_out => Cause::KernelChosen,
            (_, holder) => Cause::of_holder(node, failure, harm, &holder),
        }
    }

    fn of_holder(node: &NodeView, failure: &Failure, harm: Harm, holder: &Owner) -> Cause {
        let loser = failure.loser.owner(node);
        let (relation, is_twin) = (relation(&loser, holder), failure.is_held_by_orphaned_copy());
        let Some(uid) = holder.pod_uid() else {
            return Cause::HostProcess {
                is_leftover: is_twin && relation == Relation::Same,
            };
        };
        if failure.scene.is_held_within {
            // A container that ends takes its leftovers with it, so there the two were started side by side.
            return Cause::SameContainer {
                is_leftover: is_twin && harm == Harm::Dies,
            };
        }
        if relation == Relation::Same {
            let is_of_earlier_run =
                holder.container().is_some() && holder.container() == loser.container();
            return Cause::SamePod {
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
            return Cause::Terminating {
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
            return Cause::OtherRun(runs);
        }
        let siblings = ours.zip(theirs).filter(|_| relation == Relation::Siblings);
        siblings
            .and_then(|(ours, theirs)| Cause::of_siblings(ours, theirs, declared))
            .unwrap_or(Cause::OtherPod)
    }

    fn of_siblings(ours: &Pod, theirs: &Pod, declared: Declared) -> Option<Cause> {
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
            Cause::OldRevision(siblings)
        } else {
            Cause::Replica(siblings)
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
