//! The causes of a PortShadowed.

use crate::findings::{causes, fix};

causes! {
    PortShadowed:
    HostPort = "host-port" ("A hostPort takes its traffic.", fix::MOVE),
    NodePort = "node-port" ("A NodePort takes its traffic.", fix::MOVE),
    ExternalIp = "external-ip" ("A Service's external IP takes its traffic.", fix::MOVE),
    OtherService = "other-service" ("Two Services have one external IP and port.", fix::MOVE),
    LoadBalancer = "load-balancer" ("A LoadBalancer's address takes its traffic.", fix::MOVE),
    /// Only `check` gives it.
    Planned = "planned",
}
