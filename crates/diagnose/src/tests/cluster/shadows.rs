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
