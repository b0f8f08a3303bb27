//! hostPorts whose NAT rule is lost, or leads to a pod that is gone.

use std::net::SocketAddr;
use std::time::Duration;

use super::stage::*;

const DEAD: &str = "10.244.0.4";

/// In the block of this node's pods, and behind a gateway.
const OF_ANOTHER_NODE: &str = "10.244.0.70";

fn edge(protocol: Protocol) -> (Stage, Actor) {
    let mut stage = Stage::new();
    let app = claimant(&mut stage, "edge", protocol);
    (stage, app)
}

fn claimant(stage: &mut Stage, name: &str, protocol: Protocol) -> Actor {
    let now = stage.now;
    let app = stage.pod(name, |pod| {
        declare(pod, 8080, Some(80));
        (pod.containers[0].ports[0].protocol, pod.readiness_changed) = (protocol, now);
    });
    stage.listen(&app, &format!("{protocol} 0.0.0.0:8080"));
    app
}

/// Each second, conntrack has what `flow` gives: how many sources, and how many seconds are left.
pub(super) fn lead_to(
    stage: &mut Stage,
    address: &str,
    seconds: u16,
    flow: impl Fn(u16) -> (u16, u16),
) {
    for second in 0..seconds {
        let (sources, left) = flow(second);
        let sources = (0..sources).map(|number| SocketAddr::from(([192, 0, 2, 7], 60000 - number)));
        let flows = Flows {
            called: [192, 0, 2, 10].into(),
            leads_to: address.parse().unwrap(),
            is_on_inner_link: address != OF_ANOTHER_NODE,
            sources: sources.rev().take(Flows::MAX_SOURCES).collect(),
            time_left: Duration::from_secs(left.into()),
        };
        stage.kernel.flows.insert(port(80), vec![flows]);
        stage.pass(1.0);
    }
    stage.kernel.flows.clear();
}

#[test]
fn a_node_that_refuses_a_ready_pods_host_port_has_lost_its_rule() {
    let (mut stage, _) = edge(Protocol::Tcp);
    stage.keep_calling(HOST, "tcp 192.0.2.10:80", 16);
    assert_eq!(
        stage.said(Reason::HostPortBroken),
        [
            "Container main is Ready, but its tcp hostPort 80 on node-a does not reach it: the node itself refuses the calls, so the port's NAT rule is \
          missing. Callers have been turned away since 08:00:00 UTC, among them 10.244.0.9. A new pod gets a new rule: replace the \
         pod from its manifest, since no controller would make it again. If that does not help, the network plugin lacks portmap."
        ]
    );
    stage.pass(26.0);
    assert_eq!(stage.open(Reason::HostPortBroken), 0);
}

#[test]
fn a_handover_another_family_and_another_host_ip_are_no_lost_rule() {
    let mut stage = Stage::new();
    stage.keep_calling(HOST, "tcp 192.0.2.10:80", 62);
    assert_eq!(stage.map().refusals.len(), 1);
    let app = claimant(&mut stage, "edge", Protocol::Tcp);
    stage.keep_calling(HOST, "tcp 192.0.2.10:80", 5);
    stage.keep_calling(HOST, "tcp [2001:db8::10]:80", 60);
    stage.edit(&app, |pod| {
        pod.containers[0].ports[0].host_ip = Some([192, 0, 2, 11].into())
    });
    stage.keep_calling(HOST, "tcp 192.0.2.10:80", 60);
    stage.assert_no_warning();
}

#[test]
fn new_flows_to_a_dead_address_show_a_stale_rule_and_renewed_ones_stale_conntrack() {
    let (mut stage, _) = edge(Protocol::Tcp);
    lead_to(&mut stage, DEAD, 25, |second| (100 + second, 120));
    assert_eq!(
        stage.said(Reason::HostPortBroken),
        [
            "Container main is Ready, but its tcp hostPort 80 on node-a does not reach it: a stale NAT rule leads it to 10.244.0.4, which \
          no pod has. On the node, run `iptables -t nat -S | grep -F 'tcp --dport 80 -j DNAT --to-destination 10.244.0.4:' | sed s/^-A/-D/ \
         | xargs -rL1 iptables -t nat`, or where portmap uses nftables `nft -a list table ip cni_hostport | awk '$1 == \"chain\" {c = $2} \
         index($0, \"tcp dport 80 dnat to 10.244.0.4:\") {print c, \"handle\", $NF}' | xargs -rL1 nft delete rule ip cni_hostport`."
        ]
    );
    let before = stage.map().findings;
    stage.restart_agent(settings(), before.clone());
    lead_to(&mut stage, DEAD, 100, |second| (200 + second, 120));
    assert!(
        stage
            .stored
            .iter()
            .all(|it| it.len() == 1 && it[0].since == before[0].since)
    );
    lead_to(&mut stage, DEAD, 50, |second| (299, 120 - second));
    assert_eq!(stage.open(Reason::HostPortBroken), 0);

    let (mut stage, _) = edge(Protocol::Udp);
    lead_to(&mut stage, DEAD, 25, |_| (1, 30));
    assert!(
        stage.said(Reason::HostPortBroken)[0]
            .ends_with("run `conntrack -D -p udp --orig-port-dst 80 --reply-src 10.244.0.4`.")
    );
}

#[test]
fn entries_that_only_linger_after_a_handover_are_no_fault() {
    let (mut stage, _) = edge(Protocol::Udp);
    lead_to(&mut stage, DEAD, 110, |second| (40, 120 - second));
    assert!(
        stage
            .asked
            .iter()
            .any(|(_, query)| matches!(query, Query::Flows(_)))
    );
    stage.assert_no_warning();
    // A TCP caller that began before the handover sends its SYN again.
    let (mut stage, _) = edge(Protocol::Tcp);
    lead_to(&mut stage, DEAD, 120, |_| (1, 120));
    stage.assert_no_warning();
}

#[test]
fn a_service_on_the_nodes_address_leads_to_live_pods_and_only_a_former_claimant_is_dead() {
    let (mut stage, app) = edge(Protocol::Udp);
    stage.pod("backend", |pod| pod.ips = vec![DEAD.parse().unwrap()]);
    for address in ["10.244.0.5", DEAD, "10.244.7.7", OF_ANOTHER_NODE] {
        lead_to(&mut stage, address, 100, |second| (1 + second, 30));
    }
    stage.assert_no_warning();
    stage.edit(&app, |pod| pod.ips = vec![[10, 244, 7, 7].into()]);
    stage.delete(&app);
    claimant(&mut stage, "successor", Protocol::Udp);
    lead_to(&mut stage, "10.244.7.7", 25, |second| (1 + second, 30));
    assert_eq!(stage.open(Reason::HostPortBroken), 1);
}

#[test]
fn a_wildcard_host_ip_maps_its_own_family_alone() {
    for (host_ip, mapped, unmapped) in [
        ("0.0.0.0", "192.0.2.10", "[2001:db8::10]"),
        ("::", "[2001:db8::10]", "192.0.2.10"),
    ] {
        let (mut stage, app) = edge(Protocol::Tcp);
        stage.edit(&app, |pod| {
            pod.ips.push("fd00:244::5".parse().unwrap());
            pod.containers[0].ports[0].host_ip = host_ip.parse().ok();
        });
        let server = stage.daemon("server", None);
        let other_wildcard = if host_ip == "::" {
            "0.0.0.0:80"
        } else {
            "[::]:80 v6only"
        };
        stage.listen(&server, &format!("tcp {other_wildcard}"));
        stage.assert_no_warning();
        stage.close(&server);
        stage.keep_calling(HOST, &format!("tcp {unmapped}:80"), 30);
        assert_eq!(stage.map().refusals.len(), 1);
        stage.assert_no_warning();
        stage.keep_calling(HOST, &format!("tcp {mapped}:80"), 30);
        assert_eq!(stage.open(Reason::HostPortBroken), 1);
    }
}

#[test]
fn only_a_pod_that_will_be_made_again_is_to_be_deleted() {
    let (mut stage, app) = edge(Protocol::Udp);
    stage.edit(&app, |pod| {
        of("DaemonSet", "a")(pod);
        pod.host_network = false;
    });
    stage.keep_calling(HOST, "udp 192.0.2.10:80", 16);
    let said = stage.said(Reason::HostPortBroken).concat();
    assert!(said.contains("run `kubectl delete pod -n ns edge`. Then run `conntrack -D -p udp --orig-port-dst 80 --orig-dst 192.0.2.10`"), "{said}");
}

fn on_host_network(stage: &mut Stage) {
    let now = stage.now;
    let app = stage.pod("sink", |pod| {
        on_host(pod);
        declare_udp(pod, 80);
        pod.readiness_changed = now;
    });
    stage.listen(&app, "udp 0.0.0.0:80");
}

#[test]
fn a_stale_entry_is_found_for_a_successor_on_the_host_network() {
    let (mut stage, app) = edge(Protocol::Udp);
    stage.pass(10.0);
    stage.delete(&app);
    on_host_network(&mut stage);
    stage.pass(20.0);
    lead_to(&mut stage, "10.244.0.5", 25, |_| (1, 30));
    assert_eq!(stage.finding(Reason::HostPortBroken).on.name, "sink");

    // The agent never saw the predecessor.
    let mut stage = Stage::new();
    stage.pod("neighbour", |_| {});
    on_host_network(&mut stage);
    lead_to(&mut stage, DEAD, 60, |_| (1, 30));
    assert_eq!(
        stage.finding(Reason::HostPortBroken).cause.as_str(),
        "stale-conntrack"
    );
}

#[test]
fn a_port_that_never_had_a_rule_costs_one_reading_of_conntrack() {
    let mut stage = Stage::new();
    on_host_network(&mut stage);
    stage.pass(600.0);
    let readings = stage
        .asked
        .iter()
        .filter(|(_, query)| matches!(query, Query::Flows(_)));
    assert_eq!(readings.count(), 1);
}
