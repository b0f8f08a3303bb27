use super::*;

#[test]
fn a_node_port_shadows_a_listener() {
    let cluster = Cluster::of(1)
        .listens(1, "0.0.0.0:32623", in_pod("", "config"))
        .serves(service("web", 32623));
    assert_eq!(
        cluster.says(Reason::PortShadowed),
        [
            "PortShadowed Pod/config: Container main listens on tcp 0.0.0.0:32623 on node-1, but NodePort 32623 of Service \
          shop/web takes that traffic first. Give the Service another nodePort, or move the listener out of the \
          NodePort range."
        ]
    );
}

#[test]
fn a_node_port_does_not_shadow_what_it_cannot_take_or_is_meant_for() {
    let count = |address, owner, web| {
        Cluster::of(1)
            .listens(1, address, owner)
            .serves(web)
            .says(Reason::PortShadowed)
            .len()
    };
    let web = || service("web", 32623);
    let mut udp = web();
    udp.ports[0].protocol = Protocol::Udp;
    assert_eq!(count("10.0.0.1:32623", on_host("sshd"), web()), 1);
    assert_eq!(count("[::]:32623", on_host("sshd"), web()), 1);
    assert_eq!(count("0.0.0.0:32623", on_host("sshd"), udp), 0);
    assert_eq!(count("127.0.0.1:32623", on_host("sshd"), web()), 0);
    assert_eq!(
        count(
            "0.0.0.0:32623",
            on_host("sshd"),
            Service {
                families: Families {
                    ipv4: false,
                    ipv6: true
                },
                ..web()
            }
        ),
        0
    );
    assert_eq!(count("0.0.0.0:32623", on_host("kube-proxy"), web()), 0);
    assert_eq!(
        count("0.0.0.0:32623", in_pod("DaemonSet", "web-1"), web()),
        0
    );
}

#[test]
fn an_external_ip_shadows_only_the_node_that_has_it() {
    let web = Service {
        external_ips: vec![[10, 0, 0, 2].into()],
        ..service("web", 0)
    };
    let cluster = Cluster::of(2)
        .listens(1, "0.0.0.0:80", on_host("nginx"))
        .listens(2, "0.0.0.0:80", on_host("nginx"));
    assert_eq!(
        cluster
            .clone()
            .serves(web.clone())
            .says(Reason::PortShadowed),
        [
            "PortShadowed Node/node-2: Host process nginx listens on tcp 0.0.0.0:80 on node-2, but external IP 10.0.0.2:80 \
          of Service shop/web takes that traffic first. Give the Service another port or address, or move the listener."
        ]
    );
    let mut by_hand = Service {
        selector: Labels::new(),
        ..web
    };
    by_hand.ports[0].target = TargetPort::Number(port(80));
    assert_eq!(cluster.serves(by_hand).says(Reason::PortShadowed), NONE);
}

#[test]
fn an_external_ip_shadows_the_proxys_own_port() {
    let mut web = Service {
        external_ips: vec![[10, 0, 0, 1].into()],
        ..service("web", 0)
    };
    web.ports[0].port = port(10256);
    let cluster = Cluster::of(1)
        .listens(1, "0.0.0.0:10256", on_host("kube-proxy"))
        .serves(web);
    assert_eq!(cluster.says(Reason::PortShadowed).len(), 1);
}

fn balanced(ip: [u8; 4]) -> Service {
    Service {
        balancer_ips: vec![ip.into()],
        ..service("web", 0)
    }
}

#[test]
fn a_balancers_address_takes_a_port_only_where_it_is_a_nodes() {
    let cluster = Cluster::of(1).listens(1, "0.0.0.0:80", on_host("nginx"));
    assert_eq!(
        cluster
            .clone()
            .serves(balanced([10, 0, 0, 1]))
            .says(Reason::PortShadowed),
        [
            "PortShadowed Node/node-1: Host process nginx listens on tcp 0.0.0.0:80 on node-1, but LoadBalancer address 10.0.0.1:80 \
          of Service shop/web takes that traffic first. Give the Service another port or address, or move the listener."
        ]
    );
    assert_eq!(
        cluster
            .serves(balanced([203, 0, 113, 5]))
            .says(Reason::PortShadowed),
        NONE
    );
    for (ip, uses) in [([10, 0, 0, 1], 1), ([203, 0, 113, 5], 0)] {
        let cluster = Cluster::of(1).serves(balanced(ip));
        assert_eq!(
            crate::answers::uses(&cluster.0, Default::default()).len(),
            uses
        );
    }
}

#[test]
fn a_balancer_that_claims_the_host_port_too_is_the_agents_to_report() {
    let cluster = Cluster::of(1)
        .listens(1, "0.0.0.0:80", on_host("nginx"))
        .claims(1, tcp(80), pod("DaemonSet", "svclb-1"))
        .map(1, |map| map.claims[0].kind = ClaimKind::Mapped);
    assert_eq!(
        cluster
            .serves(balanced([10, 0, 0, 1]))
            .says(Reason::PortShadowed),
        NONE
    );
}

#[test]
fn where_labels_were_cut_the_endpoints_tell_whether_a_service_selects_the_listener() {
    let mut listener = PodRef::clone(&pod("", "web-1"));
    Arc::make_mut(&mut listener.labels)
        .extend((0..500).map(|it| (format!("a-{it}"), "value".into())));
    listener.trim();
    assert!(!listener.labels.contains_key("app"));
    let cluster =
        Cluster::fleet(&[&[]]).listens(1, "0.0.0.0:32623", Owner::in_pod(&listener.into(), None));
    assert_eq!(
        cluster
            .clone()
            .behind(service("web", 32623))
            .says(Reason::PortShadowed),
        NONE
    );
    let mut stranger = cluster.serves(service("other", 32623));
    assert_eq!(stranger.says(Reason::PortShadowed).len(), 1);
    stranger.0.slices = None;
    assert_eq!(stranger.says(Reason::PortShadowed), NONE);
}
