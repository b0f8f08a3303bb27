//! Advice that would do harm if it were the obvious one.

use super::fleet::web;
use super::why::{of_service, pods};
use super::*;

fn fix(cluster: &Cluster) -> String {
    of_service(cluster, &pods(cluster))[0].fix.clone().unwrap()
}

#[test]
fn a_service_is_not_pointed_at_a_helper_while_its_server_listens_nowhere() {
    let beside = |ports: &[&str]| {
        Cluster::fleet(&[ports])
            .behind(web("7300"))
            .refuse(&[1], 7300)
    };
    let silent = beside(&["stats 0.0.0.0:9187"]).map(1, |map| {
        Arc::make_mut(&mut map.pods[0].ports).silent_server = Some("main".into())
    });
    for (cluster, expected) in [
        (
            silent,
            "Container main listens nowhere. If that is the server, it has not opened port 7300, and its log may say why. If not, targetPort is wrong.",
        ),
        (
            beside(&["metrics=0.0.0.0:9187"]),
            "Only metrics ports are reachable, so either the server has not opened port 7300, or targetPort is wrong.",
        ),
        (
            beside(&["exporter 0.0.0.0:9187", "0.0.0.0:7301"]),
            "Set targetPort to 7301, or listen on 7300.",
        ),
    ] {
        assert_eq!(fix(&cluster), expected);
        assert!(cluster.says(Reason::ServiceUnreachable)[0].ends_with(expected));
    }
}

#[test]
fn a_selector_is_blamed_for_a_second_workload_that_never_serves_but_not_for_a_replica() {
    let replicas = Cluster::fleet(&[&["0.0.0.0:7300"], &["0.0.0.0:9090"]])
        .behind(web("7300"))
        .refuse(&[2], 7300);
    assert!(fix(&replicas).contains("readiness probe"));
    let mixed = replicas.map(2, |map| {
        Arc::make_mut(&mut map.pods[0].ports).workload =
            Some((WorkloadKind::Deployment, "worker".into()))
    });
    assert!(
        fix(&mixed).starts_with("The selector app=web also matches Deployment worker"),
        "{}",
        fix(&mixed)
    );
    assert!(mixed.says(Reason::ServiceUnreachable)[0].ends_with(&fix(&mixed)));
    assert_eq!(mixed.says(Reason::ReadyWithoutListener), NONE);
}

#[test]
fn a_run_of_a_cron_job_is_told_to_wait_for_the_one_before() {
    let blocked = |first: &str| {
        let cluster = Cluster::of(1).claims(1, tcp(1985), pod("Job", first));
        cluster
            .waits(pod("Job", "backup-29000001-b"), tcp(1985), |_| {})
            .says(Reason::HostPortBlocked)
            .concat()
    };
    let (twin, other) = (blocked("backup-29000000-a"), blocked("report-29000000-a"));
    assert!(
        twin.contains("concurrencyPolicy") && !twin.contains("another port"),
        "{twin}"
    );
    assert!(
        !other.contains("concurrencyPolicy") && other.contains("another port"),
        "{other}"
    );
}
