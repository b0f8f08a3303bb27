//! What keeps `why` from calling an object well, although its pods' last maps look right.

use super::fleet::{headless, web};
use super::why::{ask, of_service, pods, verdict};
use super::*;
use crate::answers::Health::{self, Broken, Unknown, Well};

const RIGHT: &[&str] = &["=0.0.0.0:7300"];

fn judged(cluster: &Cluster) -> (Health, String) {
    verdict(&of_service(cluster, &pods(cluster)))
}

fn endpoint(mut cluster: Cluster, node: usize, state: EndpointState) -> Cluster {
    let slices = cluster.0.slices.iter_mut().flatten();
    slices.for_each(|(_, it)| it.endpoints[node - 1].state = state);
    cluster
}

#[test]
fn a_node_that_is_not_ready_outweighs_its_map() {
    let cluster = Cluster::fleet(&[RIGHT])
        .behind(web("7300"))
        .node(1, |node| node.is_down = true);
    let mut known = pods(&cluster);
    for (is_marked_unready, expected) in [(false, Unknown), (true, Broken)] {
        known[0].is_marked_unready = is_marked_unready;
        let walks = ask(&cluster, &known, &object("Pod", "web-1")).unwrap();
        assert_eq!(verdict(&walks).0, expected);
        assert!(walks[0].facts.contains(&"Node node-1 is not Ready.".into()));
    }
    assert_eq!(judged(&cluster).0, Unknown);
}

#[test]
fn a_pod_with_a_warning_is_never_well_also_if_that_is_silenced_or_cut() {
    let warned = Cluster::fleet(&[RIGHT]).risks(
        1,
        Reason::EphemeralPortsLow,
        5432,
        in_pod("Deployment", "web-1"),
    );
    let silenced = warned.clone().map(1, |map| {
        let by = Silencer {
            source: SilenceSource::Flag,
            entry: "5432".into(),
        };
        let findings = vec![SilencedFinding {
            open: map.findings.remove(0),
            by,
        }];
        map.silenced = Some(Silenced {
            findings,
            ..Silenced::default()
        });
    });
    let cut = warned.clone().map(1, |map| {
        map.findings.clear();
        map.left_out.add(Some("shop"), Part::Warnings, 1);
    });
    for (cluster, expected, fact) in [
        (warned, Broken, "It is at risk."),
        (
            silenced,
            Broken,
            "It gets no Event, because of --ignore 5432.",
        ),
        (
            cut,
            Unknown,
            "It cannot be judged: the port map of node-1 has no room for all its findings.",
        ),
    ] {
        for (kind, name) in [("Pod", "web-1"), ("Deployment", "web")] {
            let walks = ask(&cluster, &pods(&cluster), &object(kind, name)).unwrap();
            assert_eq!(verdict(&walks).0, expected);
            assert!(
                walks.iter().any(|it| it.facts.contains(&fact.into())),
                "{fact}"
            );
        }
    }
}

#[test]
fn an_unready_pod_counts_only_if_its_address_is_published() {
    for (service, state, expected) in [
        (web("7300"), EndpointState::Withheld, (Well, "")),
        (web("7300"), EndpointState::Published, (Broken, "not-ready")),
        (
            headless("7300"),
            EndpointState::Published,
            (Unknown, "not-ready"),
        ),
    ] {
        let cluster = endpoint(
            Cluster::fleet(&[RIGHT, &["=none:7300"]]).behind(service),
            2,
            state,
        );
        let mut known = pods(&cluster);
        known[1].containers[0].ready = false;
        assert_eq!(
            verdict(&of_service(&cluster, &known)),
            (expected.0, expected.1.into())
        );
    }
}

#[test]
fn a_local_traffic_policy_fails_the_callers_of_a_node_that_has_no_pod() {
    let internal = Service {
        is_internally_local: true,
        ..web("7300")
    };
    let external = Service {
        is_externally_local: true,
        ..web("7300")
    };
    let at = |node: u8| Service {
        external_ips: vec![[10, 0, 0, node].into()],
        ..external.clone()
    };
    let balanced = Service {
        is_load_balancer: true,
        ..external.clone()
    };
    for (service, expected) in [
        (internal, Broken),
        (at(2), Broken),
        (balanced, Well),
        (external.clone(), Unknown),
    ] {
        let everywhere = Cluster::fleet(&[RIGHT, RIGHT]).behind(service);
        assert_eq!(judged(&everywhere).0, Well);
        assert_eq!(
            judged(&endpoint(everywhere, 2, EndpointState::Withheld)).0,
            expected
        );
    }
}

#[test]
fn a_pod_with_nat_rules_may_pass_its_port_on_unless_it_refuses_calls() {
    let cluster = Cluster::fleet(&[&["=none:7300"]]).behind(web("7300"));
    let forwarder = cluster.map(1, |map| {
        Arc::make_mut(&mut map.pods[0].ports).has_nat = true
    });
    assert_eq!(judged(&forwarder), (Unknown, "nat".into()));
    assert_eq!(judged(&forwarder.refuse(&[1], 7300)).0, Broken);
}
