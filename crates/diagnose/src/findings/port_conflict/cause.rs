//! The causes of a PortConflict.

use crate::findings::{causes, fix};

causes! {
    PortConflict:
    Replica = "replica" ("Port held by another replica.", "Declare the containerPort."),
    OldRevision = "old-revision" ("Port held by the pod that a rollout is to replace.", fix::OLD_PODS_FIRST),
    TerminatingPod = "terminating-pod" ("Port held by a pod that is shutting down.", "Declare the containerPort."),
    SamePod = "same-pod" ("Port held within the same pod.", fix::MOVE),
    SameContainer = "same-container" ("Port held within the same container.", fix::MOVE),
    OtherPod = "other-pod" ("Port held by another pod.", fix::MOVE),
    HostProcess = "host-process" ("Port held by a host process.", fix::MOVE),
    OutgoingConnection = "outgoing-connection" ("Port taken by an outgoing connection.", fix::RESERVE),
    KernelChosenPort = "kernel-chosen-port" ("Port given to another socket by the kernel.", fix::RESERVE),
    TimeWait = "time-wait" ("Port held by a closed connection.", "Set SO_REUSEADDR, or reserve the port."),
    OpenConnection = "open-connection" ("Port held by an old connection.", "Set SO_REUSEADDR, or end it."),
    KernelSocket = "kernel-socket" ("Port held by the kernel, as for VXLAN.", "Use another port."),
    Exhausted = "exhausted" ("No ephemeral port is left.", "Pool connections."),
    CiliumNodePort = "cilium-node-port" ("Cilium refuses the bind, as for a NodePort.", "Leave the NodePort range."),
    HolderGone = "holder-gone" ("Port held by something that has gone.", "Look for a short-lived process."),
    UnknownHolder = "unknown-holder" ("Port held by something out of sight.", "Give the agent its privileges."),
    UnixName = "unix-name" ("A Unix socket's name is taken.", "Give one of them another name."),
    UnixStaleFile = "unix-stale-file" ("A Unix socket's file is left over.", "Remove it before each start."),
    UnixFile = "unix-file" ("A Unix socket's file is in use.", "Give one of them another path."),
    /// From here on, only `check` gives them.
    Listener = "listener",
    Planned = "planned",
    NodePort = "node-port",
}
