use super::*;
use crate::cluster_findings;

fn at_risk(kind: &str, nodes: u8) -> Cluster {
    let risk = |cluster: Cluster, n| {
        cluster.risks(
            n,
            Reason::PortInEphemeralRange,
            50051,
            in_pod(kind, &format!("cni-{n}")),
        )
    };
    (1..=nodes).fold(Cluster::of(nodes), risk)
}

#[test]
fn a_daemon_set_on_many_nodes_is_one_finding_with_one_key() {
    let cni = || workload("DaemonSet", "cni", 0, &[]);
    let (many, one) = (
        at_risk("DaemonSet", 200).runs(cni()),
        at_risk("DaemonSet", 1).runs(cni()),
    );
    assert_eq!(
        many.says(Reason::PortInEphemeralRange),
        ["PortInEphemeralRange DaemonSet/cni: It is at risk. The same holds on 199 other nodes."]
    );
    assert_eq!(
        cluster_findings(&many.0)[0].draft.key(),
        cluster_findings(&one.0)[0].draft.key()
    );
}

#[test]
fn a_risk_goes_on_what_lasts() {
    let on = |cluster: Cluster| {
        cluster
            .says(Reason::PortInEphemeralRange)
            .join("")
            .replace(": It is at risk.", "")
    };
    let job = WorkloadSpec {
        parent: Some(object("CronJob", "nightly")),
        ..workload("Job", "cni", 1, &[])
    };
    assert_eq!(on(at_risk("", 1)), "PortInEphemeralRange Pod/cni-1");
    assert_eq!(
        on(at_risk("Rollout", 1)),
        "PortInEphemeralRange Rollout/cni"
    );
    assert_eq!(
        on(at_risk("Job", 1).runs(job.clone())),
        "PortInEphemeralRange CronJob/nightly"
    );
    assert_eq!(
        on(at_risk("Job", 1).runs(WorkloadSpec {
            is_deleted: true,
            ..job
        })),
        ""
    );
    assert_eq!(on(at_risk("", 1).stale(1)), "");
    let host = Cluster::of(1).risks(1, Reason::PortInEphemeralRange, 50051, on_host("sshd"));
    assert_eq!(on(host), "PortInEphemeralRange Node/node-1");
}

#[test]
fn a_services_own_port_is_no_risk() {
    let risky =
        || Cluster::of(1).risks(1, Reason::PortInNodePortRange, 31555, on_host("kube-proxy"));
    let count = |cluster: Cluster| cluster.says(Reason::PortInNodePortRange).len();
    let mut just_deleted = risky();
    just_deleted
        .0
        .former_node_ports
        .insert((Protocol::Tcp, port(31555)));
    assert_eq!(count(risky()), 1);
    assert_eq!(
        count(risky().serves(Service {
            health_check_node_port: Port::new(31555),
            ..service("web", 0)
        })),
        0
    );
    assert_eq!(count(risky().serves(service("web", 31555))), 0);
    assert_eq!(count(just_deleted), 0);
}

#[test]
fn a_workloads_annotation_silences_what_it_names_and_a_bad_one_nothing() {
    let annotated = |text: &str| {
        at_risk("DaemonSet", 1).runs(WorkloadSpec {
            ignore: Some(text.into()),
            ..workload("DaemonSet", "cni", 0, &[])
        })
    };
    let counts = |text| {
        [Reason::PortInEphemeralRange, Reason::InvalidIgnore]
            .map(|it| annotated(text).says(it).len())
    };
    assert_eq!(counts("50051"), [0, 0]);
    assert_eq!(counts("50052"), [1, 0]);
    assert_eq!(counts("50051, Ephemeral"), [1, 1]);
}

#[test]
fn a_risk_of_a_kind_that_is_not_watched_has_its_objects_uid() {
    let mut bare = PodRef::clone(&pod("ReplicaSet", "cni-1"));
    let workload = bare.workload.as_mut().unwrap();
    (workload.api_version, workload.uid) = ("v1".into(), Some("uid-cni".into()));
    let cluster = Cluster::of(1).risks(
        1,
        Reason::PortInEphemeralRange,
        50051,
        Owner::in_pod(&bare.into(), None),
    );
    assert_eq!(
        cluster_findings(&cluster.0)[0].draft.on,
        object("ReplicaSet", "cni")
    );
}
