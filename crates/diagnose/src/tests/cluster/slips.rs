//! What runs in the cluster outweighs a slip that the manifests alone suggest. `agent/tests/slips.rs` has the slips themselves.

use super::fleet::web;
use super::*;

/// It declares and probes 8080.
fn planned(name: &str, app: &str) -> WorkloadSpec {
    let main = OutlinedContainer {
        ports: vec![DeclaredPort {
            name: String::new(),
            protocol: Protocol::Tcp,
            container_port: port(8080),
            host_port: None,
            host_ip: None,
        }],
        probes: vec![(ProbeKind::Readiness, TargetPort::Number(port(8080)))],
        ..OutlinedContainer::default()
    };
    let outline = Outline {
        labels: labels("app", app),
        containers: vec![main],
    };
    WorkloadSpec {
        outline: Some(outline.into()),
        ..WorkloadSpec::single(object("Deployment", name), None)
    }
}

/// The Deployment `web` runs, with the label `app=web`.
fn running(open: &str) -> Cluster {
    Cluster::fleet(&[&[open]]).map(1, |map| {
        Arc::make_mut(&mut map.pods[0].ports).labels = Some(labels("app", "web").into());
    })
}

#[test]
fn a_selector_is_no_slip_while_it_selects_pods_that_stay() {
    let said = |cluster: Cluster, name| cluster.checks(&[planned(name, "wbe")], &[web("8080")]);
    assert_eq!(said(Cluster::of(1), "web-next").len(), 1);
    assert_eq!(said(running("0.0.0.0:8080"), "web-next"), NONE);
    assert!(said(running("0.0.0.0:8080"), "web")[0].starts_with("ServiceUnreachable"));
}

#[test]
fn a_target_is_no_slip_where_the_pods_listen_on_it_undeclared() {
    let said = |open| running(open).checks(&[planned("web", "web")], &[web("7300")]);
    assert_eq!(said("0.0.0.0:7300"), NONE);
    for open in ["0.0.0.0:8080", "=0.0.0.0:7300"] {
        assert!(said(open)[0].starts_with("ServicePortUnserved"), "{open}");
    }
}
