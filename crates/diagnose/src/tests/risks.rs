use super::stage::*;
use crate::Settings;

#[test]
fn only_a_chosen_and_unreserved_port_is_at_risk_in_the_ephemeral_range() {
    let mut stage = Stage::new();
    stage.kernel.ephemeral.reserved = vec!["50051".parse().unwrap()];
    let (app, inside) = (stage.pod("app", on_host), stage.pod("inside", |_| {}));
    stage.listen(&app, "tcp [::]:49500");
    stage.listen(&app, "tcp [::]:50051");
    stage.listen(&app, "tcp [::]:41000").options = Some(Options::default());
    stage.listen(&inside, "tcp [::]:49501");
    stage.assert_no_warning();
    assert_eq!(
        stage.said(Reason::PortInEphemeralRange),
        [
            "Container main listens on tcp [::]:49500, inside the ephemeral range 32768-60999, so an outgoing connection can take \
          the port before its next start. Add 49500 to net.ipv4.ip_local_reserved_ports, or use a port outside the range."
        ]
    );
    assert!(
        stage.events.is_empty(),
        "a risk's Event is the controller's"
    );
}

#[test]
fn a_port_that_copies_one_that_the_kernel_chose_was_chosen_by_nobody() {
    for (first, twin) in [("tcp", "udp"), ("udp", "tcp")] {
        let mut stage = Stage::new();
        let (proxy, other) = (stage.pod("proxy", on_host), stage.daemon("other", None));
        stage.take_any(&proxy, &format!("{first} 127.0.0.1:41000"));
        stage.listen(&proxy, &format!("{twin} 127.0.0.1:41000"));
        stage.listen(&other, "tcp 127.0.0.2:41000");
        stage.pass(60.0);
        let said = stage.said(Reason::PortInEphemeralRange);
        assert!(
            said.len() == 1 && said[0].starts_with("Host process other"),
            "{said:?}"
        );
    }
}

#[test]
fn without_ebpf_a_port_in_the_ephemeral_range_is_fixed_only_if_declared() {
    let mut stage = Stage::with(Settings {
        has_tracer: false,
        ..settings()
    });
    let app = stage.pod("app", |pod| {
        on_host(pod);
        declare(pod, 48797, None);
    });
    stage.listen(&app, "tcp [::]:48797");
    stage.listen(&app, "tcp [::]:49500");
    stage.pass(5.0);
    assert_eq!(
        stage
            .map()
            .listeners
            .iter()
            .map(|listener| listener.fixed)
            .collect::<Vec<_>>(),
        [true, false]
    );
    assert_eq!(stage.said(Reason::PortInEphemeralRange).len(), 1);
}

#[test]
fn the_node_port_range_is_a_risk_for_all_but_the_service_proxy() {
    let mut stage = Stage::new();
    let (app, proxy) = (stage.pod("app", on_host), stage.daemon("kube-proxy", None));
    stage.listen(&app, "tcp 0.0.0.0:32623");
    stage.listen(&proxy, "tcp 0.0.0.0:31555");
    stage.pass(5.0);
    stage.pod("mapped", |pod| declare(pod, 80, Some(30080)));
    let rest = "inside the NodePort range 30000-32767, so a new Service can be given the port and take its traffic. \
                Use a port outside the range.";
    assert_eq!(
        stage.said(Reason::PortInNodePortRange),
        [
            format!("Container main listens on tcp 0.0.0.0:32623, {rest}"),
            format!("Container main has the tcp hostPort 30080, {rest}")
        ]
    );
}

#[test]
fn an_undeclared_host_port_is_a_risk_unless_replicas_are_kept_apart() {
    let said = |kind, shape: fn(&mut Pod)| {
        let mut stage = Stage::new();
        let app = stage.pod("app", |pod| {
            of(kind, "a")(pod);
            shape(pod);
        });
        stage.listen(&app, "tcp 0.0.0.0:9402");
        stage.listen(&app, "tcp 0.0.0.0:41000").options = Some(Options::default());
        stage.pass(5.0);
        stage.said(Reason::HostPortUndeclared).concat()
    };
    assert_eq!(
        said("Deployment", |_| {}),
        "Container main listens on tcp 0.0.0.0:9402 on the host network, and its spec omits the port, so the scheduler can \
         put another pod of Deployment ns/web on the same node. Declare containerPort 9402. Use the strategy Recreate, without rollingUpdate, \
         so that the pods without it stop first."
    );
    assert_eq!(said("DaemonSet", |_| {}), "");
    assert_eq!(said("Deployment", |pod| pod.repels_siblings = true), "");
    assert_eq!(said("StatefulSet", |pod| declare(pod, 9000, None)), "");
}

#[test]
fn a_resolvers_passing_source_port_is_neither_a_risk_nor_in_the_map() {
    let mut stage = Stage::new();
    let unbound = stage.daemon("unbound", None);
    for number in 31000..31010 {
        stage.close(&unbound);
        stage.listen(&unbound, &format!("udp 0.0.0.0:{number}"));
        stage.pass(5.0);
        assert!(stage.map().listeners.is_empty() && stage.changes.is_empty());
    }
}

#[test]
fn a_claim_says_whether_anything_listens_behind_it() {
    let mut stage = Stage::new();
    let web = stage.pod("web", |pod| declare(pod, 80, Some(8080)));
    stage.listen(&web, "tcp 0.0.0.0:80");
    stage.pod("lock", |pod| declare(pod, 1985, Some(1985)));
    stage.pod("kata", |pod| {
        declare(pod, 80, Some(9090));
        pod.runtime_class = Some("kata-qemu".into());
    });
    stage.pass(10.0);
    let map = stage.map();
    assert_eq!(
        map.claims
            .iter()
            .map(|it| (it.wanted.port.get(), it.bound))
            .collect::<Vec<_>>(),
        [(1985, false), (8080, true), (9090, true)]
    );
    assert!(
        map.agent.limits[0]
            .detail
            .ends_with("out of sight: ns/kata.")
    );
    stage.pass(600.0);
    assert!(
        !stage.map().is_worth_writing_over(&map),
        "a quiet node's map does not change"
    );
}

#[test]
fn map_changes_are_told_on_request_and_once_a_minute_at_most() {
    for (map_events, expected) in [(false, 0), (true, 2)] {
        let mut stage = Stage::with(Settings {
            map_events,
            ..settings()
        });
        let (web, mail) = (stage.daemon("web", None), stage.daemon("mail", None));
        stage.listen(&web, "tcp 0.0.0.0:80");
        stage.pass(10.0);
        stage.close(&web);
        stage.listen(&mail, "tcp 0.0.0.0:25");
        stage.pass(50.0);
        assert_eq!(stage.said(Reason::PortMapChanged).len(), expected / 2);
        stage.pass(300.0);
        let both = [
            "Opened tcp 0.0.0.0:80 of host process web.",
            "Opened tcp 0.0.0.0:25 of host process mail. Closed tcp 0.0.0.0:80 of host process web.",
        ];
        assert_eq!(stage.said(Reason::PortMapChanged), both[..expected]);
    }
}
