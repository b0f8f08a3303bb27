"""Each reason and cause in a few words, with what to do. `docs/findings.md` has them in full."""

from typing import NamedTuple


class Reason(NamedTuple):
    """What a reason means. `causes` has better words for some, where the empty cause is no exception."""

    summary: str
    fix: str
    causes: dict[str, str] = {}


MOVE = "Move one of them to another port."
RESERVE = "Reserve the port, or leave the ephemeral range."
LOOPBACK = "Listen on 0.0.0.0."
FAMILY = "Listen on [::] in both families."
OLD_FIRST = "Stop old pods first."

WARNINGS = {
    "PortConflict": Reason("A program cannot bind its port.", MOVE, {
        "replica": "Port held by another replica. Declare the containerPort.",
        "old-revision": f"Port held by the pod that a rollout is to replace. {OLD_FIRST}",
        "terminating-pod": "Port held by a pod that is shutting down. Declare the containerPort.",
        "same-pod": f"Port held within the same pod. {MOVE}",
        "same-container": "Port held within the same container. End the leftover, or use another port.",
        "other-pod": f"Port held by another pod. {MOVE}",
        "host-process": f"Port held by a host process. {MOVE}",
        "outgoing-connection": f"Port taken by an outgoing connection. {RESERVE}",
        "kernel-chosen-port": f"Port given to another socket by the kernel. {RESERVE}",
        "time-wait": "Port held by a closed connection. Set SO_REUSEADDR, or reserve the port.",
        "open-connection": "Port held by an old connection. Set SO_REUSEADDR, or end it.",
        "kernel-socket": "Port held by the kernel, as for VXLAN. Use another port.",
        "exhausted": "No ephemeral port is left. Pool connections.",
        "cilium-node-port": "Cilium refuses the bind, as for a NodePort. Leave the NodePort range.",
        "holder-gone": "Port held by something that has gone. Look for a short-lived process.",
        "unknown-holder": "Port held by something out of sight. Give the agent its privileges.",
        "unix-name": "A Unix socket's name is taken. Give one of them another name.",
        "unix-stale-file": "A Unix socket's file is left over. Remove it before each start.",
        "unix-file": "A Unix socket's file is in use. Stop the holder, or use another path.",
    }),
    "BindFailed": Reason("A program may not bind its port.", "Its Event has the fix.", {
        "EACCES": "No right to bind a low port. Use a high one, or lower ip_unprivileged_port_start.",
        "EADDRNOTAVAIL": "It binds an address that is not there. Bind the wildcard.",
        "EPERM": "A policy refused the bind. Use another port.",
    }),
    "PortShadowed": Reason("A NAT rule takes a listener's traffic.", MOVE, {
        "host-port": f"A hostPort takes its traffic. {MOVE}",
        "node-port": f"A NodePort takes its traffic. {MOVE}",
        "external-ip": f"A Service's external IP takes its traffic. {MOVE}",
        "other-service": f"Two Services have one external IP and port. {MOVE}",
    }),
    "PortShared": Reason("Unrelated programs share a port and its traffic.", MOVE),
    "PortOrphaned": Reason("A deleted pod's container still holds a port.", "Stop the container."),
    "EphemeralPortsLow": Reason("Ephemeral ports are running out.", "Pool connections."),
    "TrafficBeforeReady": Reason("A restarted container gets traffic before it is Ready.", "Open the port later."),
    "ReadyWithoutListener": Reason("A Ready pod has closed its port.", "Restart it, and add a readiness probe.", {
        "never-opened": "A Ready pod has not opened its port. Add a readiness probe.",
    }),
    "PortUnreachable": Reason("A probe or a hostPort reaches no listener.", "Its Event has the fix.", {
        "loopback": f"The probed port is open only on loopback. {LOOPBACK}",
        "other-family": f"The probed port is open only in the other IP family. {FAMILY}",
        "other-port": "The probed port is closed, and another is open. Correct the probe.",
        "host-port": "Its hostPort leads to no listener. Correct the port or the address.",
    }),
    "ServiceUnreachable": Reason("A Service's callers are turned away.", "Its Event has the fix.", {
        "no-listener": "Callers are turned away: the pods listen elsewhere. Correct targetPort.",
        "loopback": f"Callers are turned away: the pods listen on loopback. {LOOPBACK}",
        "other-family": f"Callers are turned away: the pods have the other IP family. {FAMILY}",
    }),
    "HostPortBroken": Reason("Calls to a hostPort do not reach its pod.", "Its Event has the command.", {
        "no-rule": "Its hostPort has lost its NAT rule. Delete the pod.",
        "stale-rule": "Its hostPort leads to a dead pod. Delete the old rule.",
        "stale-conntrack": "Old flows to its hostPort lead to a dead pod. Delete them from conntrack.",
    }),
    "AcceptQueueFull": Reason("A server's accept queue overflows.", "Restart it if it hangs, or raise its backlog."),
    "HostPortBlocked": Reason("A pod is Pending for a host port.", MOVE, {
        "claimed": "Pending, as another pod claims its host port. Move one to another port or node.",
        "replica": "Pending, as each node has a replica. Lower the replicas, or add a node.",
        "rollout": f"Pending, as the old pod has its host port. {OLD_FIRST}",
    }),
    "InvalidIgnore": Reason("An ignore annotation is malformed, and silences nothing.", "Correct it."),
}

RISKS = {
    "PortInEphemeralRange": Reason("An outgoing connection can take this port.", RESERVE),
    "PortInNodePortRange": Reason("A new Service can take this port.", "Leave the NodePort range."),
    "HostPortUndeclared": Reason("Two replicas can land on one node.", "Declare the containerPort."),
    "RolloutWillConflict": Reason("The next rollout cannot finish.", OLD_FIRST),
    "ServicePortUnserved": Reason("A Service's port reaches no listener.", "Correct targetPort.", {
        "loopback": f"A Service's pods listen only on loopback. {LOOPBACK}",
        "other-family": f"A Service's pods listen in the other IP family. {FAMILY}",
        "other-protocol": "A Service's pods listen in the other protocol. Correct its protocol.",
        "port-name": "No pod has the port that a Service names. Correct targetPort.",
    }),
    "NodePortsInEphemeralRange": Reason("The NodePort and ephemeral ranges overlap.", "Reserve the NodePorts."),
}

REASONS = WARNINGS | RISKS
