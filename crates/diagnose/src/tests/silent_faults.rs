use super::stage::*;

fn shadowed(name: &str, listens: &str, shape: impl Fn(&mut Pod)) -> Vec<String> {
    let mut stage = Stage::new();
    let daemon = stage.daemon(name, None);
    stage.listen(&daemon, listens);
    stage.pod("balancer", |pod| {
        declare(pod, 80, Some(8081));
        shape(pod);
    });
    stage.pass(5.0);
    stage
        .said(Reason::PortShadowed)
        .into_iter()
        .map(String::from)
        .collect()
}

#[test]
fn a_host_port_shadows_a_host_listener() {
    assert_eq!(
        shadowed("web", "tcp 0.0.0.0:8081", |_| {}),
        [
            "Host process web listens on tcp 0.0.0.0:8081 on node-a, but its traffic goes to pod ns/balancer, \
          whose hostPort 8081 is a NAT rule that comes first. Move one of them to another port."
        ]
    );
    assert_eq!(shadowed("web", "tcp [::]:8081", |_| {}).len(), 1);
}

#[test]
fn nothing_is_shadowed_where_the_rule_does_not_reach() {
    let at = |ip: &'static str| {
        move |pod: &mut Pod| pod.containers[0].ports[0].host_ip = ip.parse().ok()
    };
    assert_eq!(
        shadowed("web", "tcp 192.0.2.10:8081", at("192.0.2.10")).len(),
        1
    );
    assert!(shadowed("web", "tcp 127.0.0.1:8081", at("192.0.2.10")).is_empty());
    assert!(shadowed("web", "udp 0.0.0.0:8081", |_| {}).is_empty());
    assert!(shadowed("web", "tcp [::]:8081 v6only", |_| {}).is_empty());
    assert!(shadowed("web", "tcp 0.0.0.0:8081", on_host).is_empty());
    assert!(shadowed("web", "tcp 0.0.0.0:8081", |pod| pod.finished = true).is_empty());
    for placeholder in ["crio", "docker-proxy", "kubelet"] {
        assert!(shadowed(placeholder, "tcp 0.0.0.0:8081", |_| {}).is_empty());
    }
}

#[test]
fn a_native_sidecars_host_port_has_no_rule() {
    assert!(
        shadowed("web", "tcp 0.0.0.0:8081", |pod| pod.containers[0].kind =
            ContainerKind::Sidecar)
        .is_empty()
    );
}

#[test]
fn a_placeholder_is_one_only_for_its_own_kind_of_mapping_and_not_on_its_own_port() {
    for (name, number) in [
        ("kube-proxy", 10256),
        ("kube-proxy", 31555),
        ("kubelet", 10250),
        ("k3s-server", 6443),
    ] {
        let mut stage = Stage::new();
        let daemon = stage.daemon(name, None);
        stage.listen(&daemon, &format!("tcp [::]:{number}"));
        stage.pod("taker", |pod| declare(pod, 80, Some(number)));
        stage.pass(5.0);
        assert_eq!(stage.open(Reason::PortShadowed), 1, "{name} {number}");
    }
}

#[test]
fn the_revisions_of_a_rollout_share_a_port_as_one_workload() {
    let mut stage = Stage::new();
    let (old, new) = (
        stage.pod("old", of("Rollout", "a")),
        stage.pod("new", of("Rollout", "b")),
    );
    share(&mut stage, [&old, &new], ["tcp 0.0.0.0:443"; 2]);
    stage.assert_no_warning();
    assert_eq!(stage.map().listeners.len(), 2);
}

pub(super) fn share(stage: &mut Stage, actors: [&Actor; 2], texts: [&str; 2]) {
    for (actor, text) in actors.into_iter().zip(texts) {
        let is_udp = text.starts_with("udp");
        stage.listen(actor, text).options = Some(Options {
            fixed: true,
            reuse_port: !is_udp,
            reuse_addr: true,
            ..Options::default()
        });
    }
}

#[test]
fn strangers_that_share_a_port_each_hear_of_it_after_ten_seconds() {
    let mut stage = Stage::new();
    let (shop, blog) = (stage.pod("shop", on_host), stage.pod("blog", on_host));
    share(&mut stage, [&shop, &blog], ["tcp 0.0.0.0:8443"; 2]);
    stage.pass(14.0);
    assert_eq!(stage.open(Reason::PortShared), 0);
    stage.pass(1.0);
    assert_eq!(
        stage.said(Reason::PortShared)[1],
        "Container main shares tcp 0.0.0.0:8443 on node-a with pod ns/blog (process app, pid 102). Both set SO_REUSEPORT, \
         so the kernel splits the traffic between them. Move one of them to another port."
    );
    assert_eq!(stage.open(Reason::PortShared), 2);
}

#[test]
fn a_udp_newcomer_takes_the_traffic() {
    let mut stage = Stage::new();
    let (first, second) = (stage.daemon("statsd", None), stage.daemon("agent", None));
    share(&mut stage, [&first, &second], ["udp 0.0.0.0:8125"; 2]);
    stage.pass(15.0);
    assert!(
        stage.said(Reason::PortShared)[0]
            .contains("Both set SO_REUSEADDR, so one of them takes the other's traffic.")
    );
}

#[test]
fn sharing_by_design_is_no_fault() {
    let mut stage = Stage::new();
    let (one, two) = (
        stage.pod("one", of("Deployment", "a")),
        stage.pod("two", of("Deployment", "b")),
    );
    share(&mut stage, [&one, &two], ["tcp 0.0.0.0:443"; 2]);
    let (a, b) = (
        stage.daemon("a", Some("relay@1.service")),
        stage.daemon("b", Some("relay@2.service")),
    );
    share(&mut stage, [&a, &b], ["tcp 0.0.0.0:25"; 2]);
    let (x, y) = (stage.daemon("x", None), stage.daemon("y", None));
    for texts in [
        ["udp 0.0.0.0:5353"; 2],
        ["udp 0.0.0.0:68"; 2],
        ["udp 239.1.1.1:7000"; 2],
        ["udp 0.0.0.0:53", "udp 127.0.0.53:53"],
    ] {
        share(&mut stage, [&x, &y], texts);
    }
    share(&mut stage, [&x, &y], ["udp 0.0.0.0:7400"; 2]);
    stage
        .kernel
        .sockets
        .last_mut()
        .unwrap()
        .1
        .options
        .as_mut()
        .unwrap()
        .multicast = true;
    share(&mut stage, [&x, &y], ["tcp 0.0.0.0:179"; 2]);
    stage.kernel.sockets.last_mut().unwrap().1.device = 7;
    // ztunnel, inside a pod's own namespace.
    let meshed = stage.pod("meshed", |_| {});
    share(
        &mut stage,
        [
            &meshed,
            &Actor {
                netns: meshed.netns,
                ..one
            },
        ],
        ["tcp 0.0.0.0:15008"; 2],
    );
    stage.assert_no_warning();
}

#[test]
fn a_container_is_orphaned_once_its_pods_grace_has_passed() {
    let mut stage = Stage::new();
    let app = stage.pod("app", on_host);
    stage.listen(&app, "tcp 0.0.0.0:9000");
    stage.pass(5.0);
    stage.delete(&app);
    stage.pass(30.0);
    assert_eq!(stage.open(Reason::PortOrphaned), 0);
    stage.pass(600.0);
    assert_eq!(
        stage.said(Reason::PortOrphaned),
        [
            "Container app-main still holds tcp 0.0.0.0:9000 on node-a, though its pod is gone: it was pod ns/app \
          (process app, pid 101). Stop it with `crictl stop app-main`, or end pid 101."
        ]
    );
    assert_eq!(
        stage.finding(Reason::PortOrphaned).on,
        ObjectRef::node("node-a")
    );
}

#[test]
fn an_unlisted_pod_is_an_orphan_unless_it_is_static_or_the_watch_is_down() {
    for (uid, is_live, expected) in [("a-b", true, 1), ("9d2f9d2f", true, 0), ("a-b", false, 0)] {
        let mut stage = Stage::new();
        let mut stray = stage.daemon("etcd", None);
        stray.process.origin = Origin::Pod {
            uid: PodUid(uid.into()),
            container_id: Some("c".into()),
        };
        stage.listen(&stray, "tcp 0.0.0.0:2379");
        if !is_live {
            stage.tell(PodChange::Lost);
        }
        stage.pass(60.0);
        assert_eq!(stage.open(Reason::PortOrphaned), expected, "{uid}");
    }
}

#[test]
fn ephemeral_ports_are_low_from_80_percent() {
    for (ports, expected) in [(22_585, 0), (22_586, 1)] {
        let mut stage = Stage::new();
        let app = stage.pod("app", |_| {});
        let busiest_peer = Some(PortUse {
            protocol: Protocol::Tcp,
            peer: "10.96.0.7:5432".parse().ok(),
            ports,
        });
        let top = Some(Holders::Processes([app.process.clone()].into()));
        stage.kernel.connections.insert(
            app.netns,
            Connections {
                busiest_peer,
                top,
                ..Connections::default()
            },
        );
        stage.pass(5.0);
        let message = "Connections to 10.96.0.7:5432 use 22586 of the 28232 ephemeral ports in this pod. Most belong to \
                       pod ns/app (process app, pid 101). Reuse connections, or widen net.ipv4.ip_local_port_range.";
        assert_eq!(
            stage.said(Reason::EphemeralPortsLow),
            vec![message; expected]
        );
        stage.kernel.connections.clear();
        stage.pass(5.0);
        assert_eq!(stage.open(Reason::EphemeralPortsLow), 0);
    }
}

#[test]
fn another_nodes_pods_make_no_orphans_of_this_ones() {
    let mut stage = Stage::new();
    let (here, elsewhere) = (stage.pod("here", on_host), stage.pod("elsewhere", |_| {}));
    stage.listen(&here, "tcp 0.0.0.0:9000");
    stage.pods.remove(&here.uid());
    let network = stage.kernel.networks.remove(&elsewhere.netns).unwrap();
    stage.restart_agent(settings(), Vec::new());
    stage.assert_no_warning();
    assert!(
        stage.map().agent.limits[0]
            .detail
            .ends_with("Check --node-name.")
    );
    stage.kernel.networks.insert(elsewhere.netns, network);
    stage.pass(60.0);
    assert_eq!(stage.open(Reason::PortOrphaned), 1);
}
