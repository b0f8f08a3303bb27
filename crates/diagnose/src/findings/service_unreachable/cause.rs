//! The causes of ServiceUnreachable.

use crate::findings::{causes, fix};

causes! {
    ServiceUnreachable:
    NoListener = "no-listener" ("Callers are turned away: the pods listen elsewhere.", "Correct targetPort."),
    Loopback = "loopback" ("Callers are turned away: the pods listen on loopback.", fix::LISTEN_ON_ALL),
    OtherFamily = "other-family" ("Callers are turned away: the pods have the other IP family.", fix::LISTEN_IN_BOTH),
    Selector = "selector" ("Callers are turned away: the selector takes in pods that never serve.", "Narrow it."),
    NoPods = "no-pods" ("Calls fail: the selector matches no pod.", "Correct it, or start the pods."),
    NoneReady = "none-ready" ("Calls fail: no pod is Ready.", fix::SEE_EVENT),
    NoLocalPod = "no-local-pod" ("Calls fail: the caller's node has no pod of it.", "Set internalTrafficPolicy to Cluster."),
    NoRule = "no-rule" ("Calls fail: the caller's node has no rule for it.", "Look at that node's service proxy."),
    Lost = "lost" ("Calls never arrive.", "Look at the service proxy, and at the network between nodes."),
}
