//! Not seen is not closed, and not free.

use super::conflict_life::WANTED;
use super::excuses::beside;
use super::readiness::{closing_server, probed};
use super::stage::*;

#[test]
fn a_declared_udp_port_in_the_ephemeral_range_is_seen_as_soon_as_it_reopens() {
    let mut stage = Stage::new();
    let tunnel = stage.pod("tunnel", |pod| {
        on_host(pod);
        declare_udp(pod, 51820);
    });
    for _ in 0..3 {
        stage.close(&tunnel);
        stage.listen(&tunnel, "udp 0.0.0.0:51820");
        stage.pass(5.0);
        assert!(stage.map().claims[0].bound && stage.map().listeners.len() == 1);
        stage.assert_no_warning();
    }
}

#[test]
fn an_undeclared_udp_port_in_the_ephemeral_range_is_mapped_after_30_seconds() {
    let mut stage = Stage::new();
    let daemon = stage.daemon("statd", None);
    stage.take_any(&daemon, "udp 0.0.0.0:45000");
    stage.pass(30.0);
    assert_eq!(stage.map().listeners.len(), 0);
    stage.pass(5.0);
    assert_eq!(
        stage.map().listeners[0].owner.key(),
        OwnerKey::Process("statd".into())
    );
}

#[test]
fn a_socket_for_each_core_counts_once() {
    for shape in [|_: &mut Pod| {}, on_host] {
        let mut stage = Stage::with(crate::Settings {
            pod_listeners: true,
            ..settings()
        });
        let proxy = stage.pod("proxy", |pod| {
            shape(pod);
            (7500..7580).for_each(|number| declare(pod, number, None));
        });
        for numbers in [7501..7580, 7500..7501] {
            for number in numbers.flat_map(|number| [number; 64]) {
                stage.listen(&proxy, &format!("tcp 0.0.0.0:{number}"));
            }
            stage.pass(20.0);
        }
        stage.assert_no_warning();
        let map = stage.map();
        assert_eq!(
            (
                map.listeners.len() + stage.tracker.stats().pod_listeners.len(),
                map.cuts.len()
            ),
            (80, 0)
        );
    }
}

#[test]
fn many_addresses_of_one_port_hide_neither_the_holder_of_one_nor_its_other_ports() {
    let mut stage = Stage::new();
    let (holder, loser) = (stage.daemon("vips", None), stage.pod("site", on_host));
    for host in 0..600 {
        stage.listen(
            &holder,
            &format!("tcp 127.1.{}.{}:443", host / 256, host % 256),
        );
    }
    stage.listen(&holder, "tcp 0.0.0.0:9000");
    stage.lose(&loser, "tcp 127.1.2.80:443");
    stage.pass(5.0);
    assert_eq!(
        stage.finding(Reason::PortConflict).cause.as_str(),
        "host-process"
    );
    assert_eq!(
        (
            stage.map().listeners.last().unwrap().binding.port,
            stage.map().cuts[0].ports
        ),
        (port(9000), 601 - 256)
    );
}

#[test]
fn a_port_that_may_be_behind_a_hoard_is_neither_closed_nor_unreachable_nor_unbound() {
    let (closing, unreachable) = (
        closing_server(|_| {}),
        probed("tcp 127.0.0.1:8080", ProbeKind::Readiness, |_| {}),
    );
    for (mut stage, app) in [closing, unreachable] {
        stage.edit(&app, |pod| declare(pod, 8080, Some(8080)));
        let hoarder = stage.sidecar(&app, "hoarder");
        for number in 10_000..37_000 {
            stage.listen(&hoarder, &format!("tcp 0.0.0.0:{number}"));
        }
        stage.assert_no_warning();
        assert!(stage.map().claims[0].bound);
    }
}

#[test]
fn a_failed_read_neither_opens_nor_closes_a_finding() {
    for was_open in [false, true] {
        let (mut stage, app) = closing_server(|_| {});
        stage.pass(if was_open { 30.0 } else { 6.0 });
        stage.kernel.unreadable.insert(app.netns);
        stage.pass(120.0);
        assert_eq!(
            stage.open(Reason::ReadyWithoutListener),
            usize::from(was_open)
        );
        stage.kernel.unreadable.clear();
        stage.pass(20.0);
        assert_eq!(
            stage
                .events
                .iter()
                .map(|change| change.kind)
                .collect::<Vec<_>>(),
            [ChangeKind::Opened]
        );
    }
}

#[test]
fn a_port_that_cannot_be_read_is_not_free_and_its_holder_has_not_gone() {
    let (mut stage, app) = beside(&[WANTED]);
    stage.kernel.unreadable.insert(HOST);
    stage.fail(&app, WANTED);
    stage.pass(3600.0);
    assert_eq!(
        (
            stage.finding(Reason::PortConflict).cause.as_str(),
            stage.open(Reason::PortConflict)
        ),
        ("unknown-holder", 1)
    );
}

#[test]
fn a_scan_of_one_port_shows_its_finding_however_many_its_owner_has() {
    let mut stage = Stage::new();
    let hog = stage.daemon("hog", None);
    let sockets = (40_000..40_050)
        .map(|number| stage.listen(&hog, &format!("tcp 0.0.0.0:{number}")).clone())
        .collect();
    let answer = |exchange| Answer {
        exchange,
        cost: Default::default(),
    };
    let listeners = Listeners {
        network: Network::Host,
        sockets: Some(sockets),
        counts: ListenerCounts::default(),
        ephemeral: Ephemeral::default(),
        queues: None,
        unread: None,
        has_nat: false,
        sockets_in_use: 0,
    };
    let list = NamespaceList {
        all: stage.kernel.networks,
        changed: Vec::new(),
    };
    let of_host = AskListeners {
        netns: HOST,
        detail: Detail::Full,
        room: usize::MAX,
    };
    let answers = vec![
        answer(Exchange::Namespaces(
            AskNamespaces { depth: Depth::All },
            Some(list),
        )),
        answer(Exchange::Listeners(of_host, Some(listeners))),
    ];
    let scan = crate::Snapshot::new("node-a", PortRange::NODE_PORTS, &[], answers);
    let ports = |only| {
        scan.findings(only, &Default::default())
            .iter()
            .map(|it| it.port)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (ports(None), ports(Port::new(40_049))),
        (vec![None], vec![Port::new(40_049)])
    );
}

#[test]
fn only_a_limit_on_the_hosts_own_listeners_makes_the_map_say_that_it_misses_some() {
    let mut stage = Stage::new();
    let app = stage.pod("app", |_| {});
    for (unreadable, misses) in [(app.netns, false), (HOST, true), (app.netns, false)] {
        stage.kernel.unreadable = [unreadable].into();
        stage.pass(35.0);
        assert_eq!(stage.map().agent.misses_listeners, misses);
    }
}
