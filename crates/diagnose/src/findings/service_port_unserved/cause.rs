//! The causes of ServicePortUnserved.

use crate::findings::{causes, fix};

causes! {
    ServicePortUnserved:
    Loopback = "loopback" ("A Service's pods listen only on loopback.", fix::LISTEN_ON_ALL),
    OtherFamily = "other-family" ("A Service's pods listen in the other IP family.", fix::LISTEN_IN_BOTH),
    OtherProtocol = "other-protocol" ("A Service's pods listen in the other protocol.", "Correct its protocol."),
    PortName = "port-name" ("No pod has the port that a Service names.", "Correct targetPort."),
    NoListener = "no-listener",
}
