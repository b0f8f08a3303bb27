//! The causes of CallsFailing.

use crate::findings::causes;

causes! {
    CallsFailing:
    NoSuchPort = "no-such-port" ("It calls a port that the Service lacks.", "Call one of the Service's ports."),
    NatFull = "nat-full" ("Its node has no free port for source NAT.", "Reuse connections."),
    ConntrackFull = "conntrack-full" ("A node's conntrack table is full.", "Raise nf_conntrack_max."),
    Refused = "refused",
    Unanswered = "unanswered",
    Unreachable = "unreachable",
}
