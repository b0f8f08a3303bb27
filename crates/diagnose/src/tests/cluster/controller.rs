use super::*;
use crate::{Silencing, Topic, cluster_findings};

impl Cluster {
    pub(super) fn waits(
        mut self,
        pod: Arc<PodRef>,
        claim: HostPort,
        change: impl FnOnce(&mut PendingPod),
    ) -> Cluster {
        let template = Template {
            claims: vec![claim],
            ..Template::default()
        };
        let mut pending = PendingPod {
            pod,
            template,
            since: Time(NOW.0 - 15_000),
            lacks_ports: true,
        };
        change(&mut pending);
        self.0.pending.insert(pending.pod.uid.clone(), pending);
        self
    }

    pub(super) fn says(&self, reason: Reason) -> Vec<String> {
        let found = cluster_findings(&self.0)
            .into_iter()
            .map(|found| found.draft.worded());
        found
            .filter(|it| {
                it.reason == reason && Silencing::of(&self.0).rule(Topic::of(it)).is_none()
            })
            .map(|it| line(&it))
            .collect()
    }
}

fn locked(nodes: u8) -> Cluster {
    Cluster::of(nodes)
        .claims(1, tcp(1985), pod("", "first"))
        .map(1, |map| map.claims[0].bound = false)
}

#[test]
fn a_lock_is_named_as_not_bound() {
    assert_eq!(
        locked(1)
            .waits(pod("", "second"), tcp(1985), |_| {})
            .says(Reason::HostPortBlocked),
        [
            "HostPortBlocked Pod/second: This pod is Pending because a host port is taken on the only node that it may use: \
          pod shop/first claims tcp 0.0.0.0:1985 on node-1 (not bound). Nothing listens there, so the claim only acts \
          as a lock. If both pods should run, give one another port."
        ]
    );
}

#[test]
fn an_unbound_claim_on_the_pod_network_may_be_a_balancer() {
    let balancer = locked(1).map(1, |map| map.claims[0].kind = ClaimKind::Mapped);
    let said = balancer
        .waits(pod("", "second"), tcp(1985), |_| {})
        .says(Reason::HostPortBlocked)
        .concat();
    assert!(said.ends_with("(not bound). No socket is behind that claim, but its pod may forward by NAT. Move one of them to another port, or to other nodes."), "{said}");
}

#[test]
fn a_pod_is_not_blocked_early_or_by_what_the_scheduler_would_allow() {
    let second = |cluster: Cluster, claim, change: fn(&mut PendingPod)| {
        cluster
            .waits(pod("", "second"), claim, change)
            .says(Reason::HostPortBlocked)
            .len()
    };
    let at = |ip: &str| HostPort {
        host_ip: ip.parse().ok(),
        ..tcp(1985)
    };
    let narrow = |ip| Cluster::of(1).claims(1, at(ip), pod("", "first"));
    assert_eq!(
        second(locked(1), tcp(1985), |pending| pending.since =
            Time(NOW.0 - 14_000)),
        0
    );
    assert_eq!(
        second(
            locked(1).map(1, |map| map.claims[0].terminating = true),
            tcp(1985),
            |_| {}
        ),
        0
    );
    assert_eq!(second(locked(1).stale(1), tcp(1985), |_| {}), 0);
    assert_eq!(
        second(
            locked(1),
            HostPort {
                protocol: Protocol::Udp,
                ..tcp(1985)
            },
            |_| {}
        ),
        0
    );
    assert_eq!(second(locked(1), at("10.0.0.1"), |_| {}), 1);
    assert_eq!(second(narrow("10.0.0.1"), at("127.0.0.1"), |_| {}), 0);
    assert_eq!(second(narrow("::"), at("10.0.0.1"), |_| {}), 0);
    assert_eq!(second(narrow("::"), tcp(1985), |_| {}), 1);
    assert_eq!(
        second(locked(2), tcp(1985), |pending| pending.lacks_ports = false),
        0
    );
    assert_eq!(second(locked(2), tcp(1985), |_| {}), 1);
    let elsewhere = |pending: &mut PendingPod| {
        pending.template.placement.node_selector = Selector::exactly(labels("a", "b"))
    };
    assert_eq!(second(locked(1), tcp(1985), elsewhere), 0);
}

#[test]
fn a_pod_that_is_likely_to_get_a_new_node_is_only_waiting() {
    let (own, other) = (pod("", "second").uid.clone(), pod("", "other").uid.clone());
    // Seconds since it began to wait and since the promises were read, who has one, and what follows.
    for (waited, read, promised, is_blocked, is_read_again) in [
        (14, 14, None, false, false),
        (20, 10, None, false, true),
        (20, 0, None, true, false),
        (61, 40, None, true, true),
        (20, 0, Some(&other), false, false),
        (61, 40, Some(&other), false, true),
        (61, 0, Some(&other), true, false),
        (899, 880, Some(&own), false, false),
        (900, 880, Some(&own), true, false),
        (900, 2000, None, true, false),
    ] {
        let ago = |seconds: u64| Time(NOW.0 - seconds * 1000);
        let mut cluster =
            locked(1).waits(pod("", "second"), tcp(1985), |it| it.since = ago(waited));
        let promises = portwatch_model::cluster::Promises {
            as_of: ago(read),
            pods: promised.into_iter().cloned().collect(),
        };
        cluster.0.promises.insert("shop".into(), promises);
        let said = cluster.says(Reason::HostPortBlocked);
        assert_eq!(
            (!said.is_empty(), !cluster.0.outdated_promises().is_empty()),
            (is_blocked, is_read_again),
            "{waited} {read} {promised:?}"
        );
    }
}

#[test]
fn the_last_map_of_an_agent_counts_only_while_a_successor_may_be_starting() {
    for (age, is_live) in [(25_000, true), (25_001, false)] {
        let mut cluster = locked(1);
        let stored = cluster.stored(1);
        (stored.has_stopped, stored.heartbeat) = (true, Time(NOW.0 - age));
        assert_eq!(crate::answers::unseen(&cluster.0).is_empty(), is_live);
    }
}

#[test]
fn one_replica_too_many_names_the_others() {
    let cluster = (1..=4).fold(Cluster::of(4), |cluster, n| {
        cluster.claims(n, tcp(80), pod("Deployment", &format!("web-{n}")))
    });
    let cluster = cluster
        .runs(workload("Deployment", "web", 5, &[tcp(80)]))
        .waits(pod("Deployment", "web-5"), tcp(80), |_| {});
    assert_eq!(
        cluster.says(Reason::HostPortBlocked),
        [
            "HostPortBlocked Pod/web-5: This pod is Pending because a host port is taken on all 4 nodes that it may use: \
          pod shop/web-1 claims tcp 0.0.0.0:80 on node-1, pod shop/web-2 claims tcp 0.0.0.0:80 on node-2, pod shop/web-3 \
          claims tcp 0.0.0.0:80 on node-3 and 1 more. A node has room for one replica. Lower the replicas, or add a node."
        ]
    );
}

#[test]
fn a_surge_pod_is_blocked_only_if_its_rollout_cannot_progress() {
    let surge = |unavailable| {
        let web = WorkloadSpec {
            rollout: Some(RollingUpdate {
                surge: 1,
                unavailable,
            }),
            ..workload("Deployment", "web", 1, &[tcp(80)])
        };
        let cluster = Cluster::of(1)
            .runs(web)
            .claims(1, tcp(80), pod("Deployment", "web-old"));
        cluster
            .waits(pod("Deployment", "web-new"), tcp(80), |_| {})
            .says(Reason::HostPortBlocked)
    };
    assert_eq!(surge(1), NONE);
    assert_eq!(
        surge(0),
        [
            "HostPortBlocked Pod/web-new: This pod is Pending because a host port is taken on the only node that it may use: \
          pod shop/web-old claims tcp 0.0.0.0:80 on node-1. No old pod stops until this one is ready. Set maxSurge to 0 and \
          maxUnavailable to 1, or use the strategy Recreate without rollingUpdate."
        ]
    );
}

#[test]
fn a_claimant_in_another_namespace_is_redacted() {
    let stranger = Arc::new(PodRef {
        namespace: "secret".into(),
        ..PodRef::clone(&pod("", "vault"))
    });
    let cluster =
        Cluster::of(1)
            .claims(1, tcp(80), stranger)
            .waits(pod("", "web"), tcp(80), |_| {});
    let Words {
        message, redacted, ..
    } = cluster_findings(&cluster.0)[0].draft.worded().problem;
    assert!(
        message.contains("secret/vault")
            && !redacted.contains("secret")
            && !redacted.contains("vault"),
        "{redacted}"
    );
}

#[test]
fn a_rollout_with_no_spare_node_would_stall() {
    assert_eq!(
        Cluster::of(2)
            .runs(workload("Deployment", "web", 2, &[tcp(8888)]))
            .says(Reason::RolloutWillConflict),
        [
            "RolloutWillConflict Deployment/web: The next rollout cannot finish: it starts a new pod before it stops an old \
          one, and with 2 replicas on 2 nodes and none spare the new pod would stay Pending, as the old pod claims host \
          port tcp 8888. Set maxSurge to 0 and maxUnavailable to 1, or use the strategy Recreate without rollingUpdate."
        ]
    );
}

#[test]
fn a_rollout_that_can_progress_is_no_risk() {
    let web = || workload("Deployment", "web", 1, &[tcp(8888)]);
    let count = |cluster: Cluster, web| cluster.runs(web).says(Reason::RolloutWillConflict).len();
    let rolling = |surge, unavailable| WorkloadSpec {
        rollout: Some(RollingUpdate { surge, unavailable }),
        ..web()
    };
    assert_eq!(count(Cluster::of(1), rolling(1, 1)), 0);
    assert_eq!(count(Cluster::of(1), rolling(0, 1)), 0);
    assert_eq!(
        count(
            Cluster::of(1),
            WorkloadSpec {
                rollout: None,
                ..web()
            }
        ),
        0
    );
    assert_eq!(
        count(
            Cluster::of(1),
            WorkloadSpec {
                replicas: Replicas::Count(0),
                ..web()
            }
        ),
        0
    );
    assert_eq!(
        count(
            Cluster::of(2).claims(1, tcp(8888), pod("Deployment", "web-1")),
            web()
        ),
        0
    );

    let taint = Taint {
        key: "gpu".into(),
        value: "yes".into(),
        effect: "NoSchedule".into(),
    };
    let tainted = || Cluster::of(2).node(2, |node| node.taints.push(taint.clone()));
    let tolerating = |value: &str| {
        let toleration = Toleration {
            key: Some("gpu".into()),
            value: Some(value.into()),
            effect: None,
        };
        with(web(), |template| {
            template.placement.tolerations.push(toleration)
        })
    };
    assert_eq!(count(tainted(), tolerating("yes")), 0);
    assert_eq!(
        count(tainted(), tolerating("no")),
        1,
        "a tainted node is not spare"
    );
    assert_eq!(
        count(Cluster::of(2).claims(2, tcp(8888), pod("", "other")), web()),
        1,
        "nor is one whose port is claimed"
    );
}

#[test]
fn a_surging_daemon_set_would_crash_on_its_undeclared_port() {
    let edge = WorkloadSpec {
        rollout: Some(RollingUpdate {
            surge: 1,
            unavailable: 0,
        }),
        ..workload("DaemonSet", "edge", 0, &[])
    };
    let cluster = Cluster::of(3).runs(edge);
    assert_eq!(cluster.says(Reason::RolloutWillConflict), NONE);
    assert_eq!(
        cluster
            .listens(1, "0.0.0.0:9402", in_pod("DaemonSet", "edge-1"))
            .says(Reason::RolloutWillConflict),
        [
            "RolloutWillConflict DaemonSet/edge: The next rollout cannot finish: it starts a new pod before it stops an old \
          one, and on each node the new pod would fail to bind without SO_REUSEPORT, as the old pod listens on host port \
          tcp 9402. Set maxSurge to 0 and maxUnavailable to 1."
        ]
    );
}

#[test]
fn a_deployment_that_shares_its_port_can_roll() {
    let cluster = Cluster::of(1)
        .runs(workload("Deployment", "web", 1, &[]))
        .listens(1, "0.0.0.0:9402", in_pod("Deployment", "web-1"));
    assert_eq!(cluster.says(Reason::RolloutWillConflict).len(), 1);
    let sharing = cluster.map(1, |map| map.listeners[0].reuse_port = true);
    assert_eq!(sharing.says(Reason::RolloutWillConflict), NONE);
}

#[test]
fn with_no_maps_a_blocked_pod_is_judged_by_the_specs_of_the_pods_that_have_a_node() {
    let mut stage = crate::tests::stage::Stage::new();
    let first = stage.pod("first", |pod| {
        crate::tests::stage::declare(pod, 80, Some(1985))
    });
    let placed = Pod {
        node: "node-1".into(),
        ..stage.pods[&first.uid()].clone()
    };
    let mut cluster = locked(1).waits(pod("", "second"), tcp(1985), |_| {});
    cluster.0.maps.clear();
    assert_eq!(cluster.says(Reason::HostPortBlocked), NONE);
    cluster.0.placed = Some([(first.uid(), placed.into())].into());
    let said = cluster.says(Reason::HostPortBlocked).concat();
    assert!(
        said.contains("pod ns/first claims tcp 0.0.0.0:1985 on node-1. Move"),
        "{said}"
    );
}

#[test]
fn surplus_replicas_share_one_list_of_nodes_and_a_pod_with_another_placement_has_its_own() {
    let waiting = |name| pod("Deployment", name);
    let cluster = locked(2)
        .claims(2, tcp(1985), pod("", "other"))
        .waits(waiting("web-1"), tcp(1985), |_| {})
        .waits(waiting("web-2"), tcp(1985), |_| {})
        .waits(waiting("web-3"), tcp(1985), |it| {
            it.template.placement.node_name = Some("node-2".into())
        });
    let found = cluster_findings(&cluster.0);
    assert!(std::rc::Rc::ptr_eq(&found[0].nodes, &found[1].nodes));
    assert_eq!(
        (found[1].nodes.len(), &*found[2].nodes),
        (2, &["node-2".to_owned()][..])
    );
}
