//! A gateway's closed port, which a balancer checks.

use super::fleet::{address_on, web};
use super::why::{of_service, pods, verdict};
use super::*;
use crate::answers::Health;
use crate::cluster_findings;

/// Its two pods refuse the node on port 7443.
fn gateway(ports: &[&str], node_port: Option<Port>) -> Cluster {
    let mut service = web("7300");
    service.ports[0].node_port = node_port;
    service.ports.push(ServicePort {
        name: "https".into(),
        port: port(443),
        node_port: node_port.and(Port::new(31443)),
        target: TargetPort::Number(port(7443)),
        ..service.ports[0].clone()
    });
    Cluster::fleet(&[ports, ports])
        .behind(service)
        .refuse(&[1, 2], 7443)
}

fn warnings(cluster: &Cluster) -> Vec<Reason> {
    let reasons = cluster_findings(&cluster.0)
        .into_iter()
        .map(|it| it.draft.reason);
    reasons
        .filter(|it| it.severity() == Severity::Warning)
        .collect()
}

#[test]
fn a_closed_port_among_served_ones_that_no_pod_calls_is_no_warning_and_is_not_called_well() {
    let checked = gateway(&["0.0.0.0:7300"], Port::new(31080));
    assert_eq!(warnings(&checked), []);
    assert_eq!(
        verdict(&of_service(&checked, &pods(&checked))),
        (Health::Unknown, "idle-port".into())
    );
}

#[test]
fn it_is_a_fault_if_a_pod_calls_no_balancer_can_or_the_port_is_not_idle() {
    let (served, exposed) = (&["0.0.0.0:7300"][..], Port::new(31080));
    let called = gateway(served, exposed).map(1, |map| {
        map.refusals[0].callers.push(Caller::Address(address_on(2)))
    });
    for (why, cluster) in [
        ("a pod calls", called),
        ("it is a cluster IP", gateway(served, None)),
        ("no port is served", gateway(&["0.0.0.0:9090"], exposed)),
        (
            "it is open on loopback",
            gateway(&["0.0.0.0:7300", "127.0.0.1:7443"], exposed),
        ),
        (
            "it was open",
            gateway(&["0.0.0.0:7300", "=closed:7443"], exposed),
        ),
    ] {
        assert_eq!(
            verdict(&of_service(&cluster, &pods(&cluster))).0,
            Health::Broken,
            "{why}"
        );
        // A port that has closed is the agent's to report.
        assert_eq!(warnings(&cluster).is_empty(), why == "it was open", "{why}");
    }
}
