use super::*;
use crate::answers::{Given, check};

impl Cluster {
    /// A note's line begins with `note:`.
    pub(super) fn checks(&self, workloads: &[WorkloadSpec], services: &[Service]) -> Vec<String> {
        let workloads = workloads.iter().cloned().map(Planned::Workload);
        let planned = workloads.chain(services.iter().cloned().map(Planned::Service));
        let input = Vec::from_iter(planned.map(|planned| Given { planned, folder: 0 }));
        check(&input, &self.0, None)
            .unwrap()
            .iter()
            .map(|it| {
                format!(
                    "{}{}",
                    if it.is_note { "note:" } else { "" },
                    line(&it.finding)
                )
            })
            .collect()
    }

    pub(super) fn reasons(&self, workloads: &[WorkloadSpec]) -> String {
        let lines = self.checks(workloads, &[]);
        lines
            .iter()
            .filter_map(|line| line.split(' ').next())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

pub(super) fn set(name: &str, replicas: u32, number: u16) -> WorkloadSpec {
    workload("StatefulSet", name, replicas, &[tcp(number)])
}

fn in_pool(workload: WorkloadSpec, pool: &str) -> WorkloadSpec {
    with(workload, |template| {
        template.placement.node_selector = Selector::exactly(labels("pool", pool))
    })
}

#[test]
fn more_replicas_than_nodes_would_stay_pending() {
    assert_eq!(
        Cluster::of(1).checks(&[set("hook", 3, 5000)], &[]),
        [
            "HostPortBlocked StatefulSet/hook: 2 pods would stay Pending: each of its 3 replicas claims host port \
          tcp 0.0.0.0:5000, and it may use only 1 node. Lower the replicas, or add nodes."
        ]
    );
    assert_eq!(Cluster::of(3).reasons(&[set("hook", 3, 5000)]), "");
    assert_eq!(Cluster::of(0).reasons(&[set("hook", 3, 5000)]), "");
}

#[test]
fn an_undeclared_port_is_known_by_a_probe_or_the_running_self() {
    let silent = || workload("StatefulSet", "hook", 3, &[]);
    let probed = || with(silent(), |template| template.probed.push(tcp(5000)));
    let conflict = [
        "PortConflict StatefulSet/hook: It listens on tcp 0.0.0.0:5000 on the host network, and its 3 replicas \
                     must share 1 node, so some would fail to bind. Lower the replicas, or add nodes.",
    ];
    assert_eq!(Cluster::of(1).checks(&[probed()], &[]), conflict);
    let running = Cluster::of(1).listens(1, "0.0.0.0:5000", in_pod("StatefulSet", "hook-0"));
    assert_eq!(running.checks(&[silent()], &[]), conflict);
    assert_eq!(Cluster::of(3).reasons(&[probed()]), "HostPortUndeclared");
    assert_eq!(Cluster::of(1).reasons(&[silent()]), "HostPortUndeclared");
    assert_eq!(Cluster::of(3).reasons(&[silent()]), "");
    assert_eq!(
        Cluster::of(3).reasons(&[with(probed(), |template| template.repels = Repels::Siblings)]),
        ""
    );
}

#[test]
fn a_rolling_update_needs_a_spare_node() {
    let reasons =
        |nodes| Cluster::of(nodes).reasons(&[workload("Deployment", "web", 1, &[tcp(8888)])]);
    assert_eq!(
        [0, 1, 2].map(reasons),
        ["note:RolloutWillConflict", "RolloutWillConflict", ""]
    );
}

#[test]
fn the_wildcard_collides_with_a_loopback_listener_where_it_could_land() {
    let cluster = Cluster::of(3).node(3, |node| node.labels = labels("pool", "edge"));
    let cluster = (1..=2).fold(cluster, |it, n| {
        it.listens(
            n,
            "127.0.0.1:8888",
            in_pod("DaemonSet", &format!("otel-{n}")),
        )
    });
    assert_eq!(
        cluster.checks(&[set("recorder", 1, 8888)], &[]),
        [
            "PortConflict StatefulSet/recorder: It would fail to bind tcp 0.0.0.0:8888 on node-1 and node-2: 127.0.0.1:8888 \
          is held by pod shop/otel-1 (process server). Move one of them to another port."
        ]
    );
    let changed =
        |change: fn(&mut Template)| cluster.reasons(&[with(set("recorder", 1, 8888), change)]);
    assert_eq!(
        changed(
            |template| (template.host_network, template.mapped) = (false, template.claims.clone())
        ),
        "PortShadowed"
    );
    assert_eq!(
        changed(|template| template.host_network = false),
        "",
        "a sidecar's hostPort has no rule"
    );
    assert_eq!(
        changed(|template| template.claims[0].host_ip = Some([10, 0, 0, 1].into())),
        ""
    );
    assert_eq!(
        changed(|template| template.claims[0].protocol = Protocol::Udp),
        ""
    );
    assert_eq!(
        cluster.reasons(&[in_pool(set("recorder", 1, 8888), "edge")]),
        ""
    );
}

#[test]
fn a_workload_does_not_collide_with_the_self_that_it_replaces() {
    let cluster = Cluster::of(1).claims(1, tcp(8888), pod("StatefulSet", "web-0"));
    let cluster = cluster.listens(1, "0.0.0.0:8888", in_pod("StatefulSet", "web-0"));
    assert_eq!(cluster.reasons(&[set("web", 1, 8888)]), "");
    assert_eq!(
        cluster.reasons(&[set("web", 1, 8889), set("heir", 1, 8888)]),
        ""
    );
    assert_eq!(
        cluster.checks(&[set("other", 1, 8888)], &[]),
        [
            "HostPortBlocked StatefulSet/other: 1 pod would stay Pending: host port tcp 0.0.0.0:8888 is claimed on node-1 \
          by pod shop/web-0. Move one of them to another port, or to other nodes."
        ]
    );
    let mut namesake = set("web", 1, 8888);
    namesake.object.namespace = Some("elsewhere".into());
    assert_eq!(cluster.reasons(&[namesake]), "HostPortBlocked");
    let nightly = Cluster::of(1).claims(1, tcp(8888), pod("Job", "nightly-29000000-x"));
    assert_eq!(
        nightly.reasons(&[workload("CronJob", "nightly", 1, &[tcp(8888)])]),
        ""
    );
}

#[test]
fn planned_workloads_with_one_host_port_need_a_node_each() {
    let (a, b, c) = (set("a", 1, 1985), set("b", 1, 1985), set("c", 1, 1985));
    assert_eq!(
        Cluster::of(1).checks(&[a.clone(), b.clone()], &[]),
        [
            "HostPortBlocked StatefulSet/b: It claims host port tcp 0.0.0.0:1985, as StatefulSet shop/a does, so 2 pods \
          need a node each, and they may use only 1 node. Move one of them to another port, or to other nodes."
        ]
    );
    assert_eq!(Cluster::of(2).reasons(&[a.clone(), b.clone()]), "");
    assert_eq!(
        Cluster::of(2).reasons(&[a.clone(), b.clone(), c]),
        "HostPortBlocked"
    );
    assert_eq!(
        Cluster::of(9).reasons(&[a.clone(), workload("DaemonSet", "d", 0, &[tcp(1985)])]),
        "HostPortBlocked"
    );
    assert_eq!(
        Cluster::of(0).reasons(&[a.clone(), b.clone()]),
        "note:HostPortBlocked"
    );
    assert_eq!(Cluster::of(1).reasons(&[a.clone(), a.clone()]), "");
    assert_eq!(
        Cluster::of(0).reasons(&[in_pool(a, "x"), in_pool(b, "y")]),
        ""
    );
}

#[test]
fn a_probed_port_collides_with_a_declared_one_however_many_nodes_there_are() {
    let probed = with(workload("DaemonSet", "b", 0, &[]), |template| {
        template.probed.push(tcp(1985))
    });
    assert_eq!(
        Cluster::of(9).reasons(&[set("a", 1, 1985), probed]),
        "PortConflict"
    );
}

#[test]
fn ports_in_either_range_are_risks() {
    assert_eq!(
        Cluster::of(1).checks(&[set("a", 1, 49500), set("b", 1, 32623)], &[]),
        [
            "PortInEphemeralRange StatefulSet/a: Host port tcp 49500 is in the ephemeral range 32768-60999 of node-1, so \
             an outgoing connection can take it first. Pick a port with `portwatch free`, or reserve this one: \
             sysctl -w net.ipv4.ip_local_reserved_ports=49500",
            "PortInNodePortRange StatefulSet/b: Host port tcp 32623 is in the NodePort range 30000-32767, so a Service \
             can take its traffic. Pick a port with `portwatch free`."
        ]
    );
    let reserved = Cluster::of(1).map(1, |map| {
        map.ephemeral.reserved.push("49500".parse().unwrap())
    });
    assert_eq!(reserved.reasons(&[set("a", 1, 49500)]), "");
    assert_eq!(
        Cluster::of(0).reasons(&[set("a", 1, 49500)]),
        "PortInEphemeralRange"
    );
    assert_eq!(
        Cluster::of(0).reasons(&[WorkloadSpec {
            ignore: Some("49500".into()),
            ..set("a", 1, 49500)
        }]),
        ""
    );
}

#[test]
fn a_planned_node_port_collides_with_listeners_and_other_services() {
    let cluster = Cluster::of(1)
        .listens(1, "0.0.0.0:32623", on_host("sshd"))
        .serves(service("live", 31000));
    assert_eq!(
        cluster.checks(&[], &[service("a", 32623), service("b", 31000)]),
        [
            "PortShadowed Service/a: Its NodePort 32623 would take the traffic of host process sshd, which listens on \
             tcp 0.0.0.0:32623 on node-1. Give the Service another nodePort, or move the listener out of the NodePort range.",
            "PortConflict Service/b: The API server would refuse it: Service shop/live has NodePort 31000. Pick another, \
             or leave nodePort out."
        ]
    );
    assert_eq!(cluster.checks(&[], &[service("live", 31000)]), NONE);
    assert_eq!(
        cluster.reasons(&[set("a", 1, 31000)]),
        "PortShadowed PortInNodePortRange"
    );
}

#[test]
fn a_udp_port_in_anothers_pool_is_at_risk() {
    let pool = Pool {
        ports: "19968-20223".parse().unwrap(),
        owner: in_pod("DaemonSet", "relay-1"),
    };
    let cluster = Cluster::of(1).map(1, |map| map.pools.push(pool));
    let udp = [HostPort {
        protocol: Protocol::Udp,
        ..tcp(20100)
    }];
    assert_eq!(
        cluster.checks(&[workload("StatefulSet", "dns", 1, &udp)], &[]),
        [
            "PortInEphemeralRange StatefulSet/dns: Host port udp 20100 is among the ports 19968-20223 that pod shop/relay-1 \
          (process server) keeps opening and closing on node-1, so that program can take it first. Pick a port with `portwatch free`."
        ]
    );
    assert_eq!(
        cluster.reasons(&[
            set("web", 1, 20100),
            workload("DaemonSet", "relay", 0, &udp)
        ]),
        ""
    );
}
