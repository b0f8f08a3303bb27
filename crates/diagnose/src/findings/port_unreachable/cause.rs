//! The causes of PortUnreachable.

use crate::findings::{causes, fix};

causes! {
    PortUnreachable:
    Loopback = "loopback" ("The probed port is open only on loopback.", fix::LISTEN_ON_ALL),
    OtherFamily = "other-family" ("The probed port is open only in the other IP family.", fix::LISTEN_IN_BOTH),
    OtherPort = "other-port" ("The probed port is closed, and another is open.", "Correct the probe."),
    SlowStart = "slow-start" ("A probe ends it before it listens.", "Add a startupProbe, or lengthen it."),
    HostPort = "host-port" ("Its hostPort leads to no listener.", "Correct the port or the address."),
    /// Only `check` gives it.
    PortName = "port-name",
}
