use super::*;
use crate::answers::{Offer, PortFilter, Safety, unseen, uses};

fn objections(cluster: &Cluster, number: u16) -> Vec<String> {
    Safety::new(&cluster.0, None, None)
        .objections(port(number))
        .into_iter()
        .map(|it| it.message)
        .collect()
}

#[test]
fn a_daemon_set_is_one_row_even_on_each_nodes_own_address() {
    let listens = |it: Cluster, n| {
        it.listens(
            n,
            &format!("10.0.0.{n}:9100"),
            in_pod("DaemonSet", &format!("exporter-{n}")),
        )
    };
    let cluster =
        (1..=250)
            .fold(Cluster::of(250), listens)
            .listens(7, "127.0.0.1:9100", on_host("rogue"));
    let cluster = cluster
        .claims(9, tcp(9100), pod("", "lock"))
        .serves(service("web", 9100))
        .listens(1, "0.0.0.0:22", on_host("sshd"));
    let rows = uses(
        &cluster.0,
        PortFilter {
            port: Some(port(9100)),
            protocol: None,
        },
    );
    let rows: Vec<_> = rows
        .iter()
        .map(|it| format!("{} {} {}", it.way.as_str(), it.party, it.nodes.len()))
        .collect();
    assert_eq!(
        rows,
        [
            "listener daemonset shop/exporter 250",
            "listener host process 1",
            "hostPort pod shop/lock 1",
            "nodePort service shop/web 0"
        ]
    );
}

#[test]
fn a_port_is_not_safe_for_each_of_its_reasons() {
    let cluster = Cluster::of(2)
        .listens(2, "127.0.0.1:9100", on_host("exporter"))
        .serves(service("web", 32623));
    assert_eq!(objections(&cluster, 22623), NONE);
    assert_eq!(
        objections(&cluster, 48797),
        [
            "It is in the ephemeral range 32768-60999 of node-1 and node-2, so an outgoing connection can take it first. \
          To reserve it: sysctl -w net.ipv4.ip_local_reserved_ports=48797"
        ]
    );
    assert_eq!(
        objections(&cluster, 32623),
        [
            "It is the nodePort (tcp) of service shop/web.",
            "It is in the NodePort range 30000-32767, so a Service can take its traffic."
        ]
    );
    assert_eq!(
        objections(&cluster, 9100),
        [
            "It is bound (tcp) by host process exporter on node-2.",
            "It is a default port of node-exporter."
        ]
    );
}

#[test]
fn a_port_must_be_reserved_on_every_node() {
    let reserve = |map: &mut NodeMap| map.ephemeral.reserved.push("48797".parse().unwrap());
    let one = Cluster::of(2).map(1, reserve);
    assert_eq!(objections(&one, 48797).len(), 1);
    assert_eq!(objections(&one.map(2, reserve), 48797), NONE);
}

#[test]
fn every_port_on_offer_is_safe_and_every_safe_port_is_on_offer() {
    let external = Service {
        external_ips: vec![[10, 9, 9, 9].into()],
        ..service("web", 20002)
    };
    let cluster = Cluster::of(2)
        .listens(1, "127.0.0.1:20000", on_host("a"))
        .claims(2, tcp(20001), pod("", "b"))
        .serves(external);
    let cluster = cluster.map(2, |map| {
        map.ephemeral.range = "25000-26000".parse().unwrap()
    });
    let safety = Safety::new(&cluster.0, None, None);
    assert_eq!(
        safety.offer(2, None),
        Offer::Ports(vec![port(20003), port(20004)])
    );
    let safe = (1..=u16::MAX)
        .map(port)
        .filter(|port| safety.objections(*port).is_empty())
        .collect();
    assert_eq!(
        safety.offer(usize::MAX, "1-65535".parse().ok()),
        Offer::Ports(safe)
    );
}

#[test]
fn where_the_range_leaves_nothing_the_offer_is_a_reservation() {
    let ephemeral = Ephemeral {
        range: "1024-65535".parse().unwrap(),
        reserved: vec!["30000-32767".parse().unwrap()],
    };
    let cluster = Cluster::of(1).map(1, |map| map.ephemeral = ephemeral);
    assert_eq!(
        Safety::new(&cluster.0, None, None).offer(5, None),
        Offer::Reserve(
            port(20000),
            "sysctl -w net.ipv4.ip_local_reserved_ports=20000,30000-32767".into()
        )
    );
}

#[test]
fn only_a_node_that_could_run_the_agent_is_unseen() {
    let mut cluster = Cluster::of(6).stale(2).map(3, |map| {
        map.cuts.push(Cut {
            owner: on_host("flood"),
            ports: 9,
        })
    });
    cluster = cluster.node(5, |node| {
        node.labels = labels("kubernetes.io/os", "windows")
    });
    cluster = cluster.node(6, |node| {
        node.labels = labels("eks.amazonaws.com/compute-type", "fargate")
    });
    cluster.0.maps.retain(|node, _| node.as_str() < "node-4");
    let found: Vec<_> = unseen(&cluster.0)
        .iter()
        .map(|it| format!("{} {}", it.node, it.why.as_str()))
        .collect();
    assert_eq!(found, ["node-2 stale", "node-3 cut", "node-4 missing"]);
}

#[test]
fn a_pool_takes_its_ports_for_udp_and_leaves_the_node_seen() {
    let pool = Pool {
        ports: "19968-20223".parse().unwrap(),
        owner: in_pod("DaemonSet", "relay-1"),
    };
    let cluster = Cluster::of(1).map(1, |map| map.pools.push(pool));
    assert_eq!(unseen(&cluster.0), []);
    assert_eq!(
        objections(&cluster, 20100),
        [
            "It is among the ports 19968-20223 (udp) that daemonset shop/relay (process server) keeps opening and closing on node-1."
        ]
    );
    let first_offer = |protocol| Safety::new(&cluster.0, protocol, None).offer(1, None);
    assert_eq!(first_offer(None), Offer::Ports(vec![port(20224)]));
    assert_eq!(
        first_offer(Some(Protocol::Tcp)),
        Offer::Ports(vec![port(20000)])
    );
}
