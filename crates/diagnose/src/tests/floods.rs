use std::time::Duration;

use super::stage::*;

#[test]
fn a_flood_of_failed_binds_gets_ten_findings_and_leaves_room_for_others() {
    let mut stage = Stage::new();
    let (holder, flooder, victim) = (
        stage.daemon("holder", None),
        stage.pod("flooder", on_host),
        stage.pod("victim", on_host),
    );
    for number in 10_000..10_300 {
        stage.listen(&holder, &format!("tcp 0.0.0.0:{number}"));
    }
    for number in 10_000..10_300 {
        stage.fail(&flooder, &format!("tcp 0.0.0.0:{number}"));
        stage.pass(0.1);
    }
    assert_eq!(
        (
            stage.open(Reason::PortConflict),
            stage.tracker.stats().reports_dropped
        ),
        (10, 290)
    );
    stage.lose(&victim, "tcp 0.0.0.0:10000");
    assert_eq!(stage.open(Reason::PortConflict), 11);
}

#[test]
fn costly_queries_for_one_loser_stay_within_its_budget() {
    let mut stage = Stage::new();
    let flooder = stage.pod("flooder", on_host);
    stage.cost = Duration::from_millis(40);
    for _ in 0..3000 {
        let attempt = stage.child(&flooder);
        stage.fail(&attempt, "tcp 0.0.0.0:40000");
        stage.exit(&attempt, Exit::Clean);
        stage.pass(0.1);
    }
    let spent = stage.cost
        * stage
            .asked
            .iter()
            .filter(|(_, query)| matches!(query, Query::Port(_)))
            .count() as u32;
    assert!(spent < Duration::from_secs(2), "{spent:?} in five minutes");
}

#[test]
fn many_losers_share_one_total_and_a_newcomer_is_still_explained_at_once() {
    let mut stage = Stage::new();
    let flooders = Vec::from_iter((0..40).map(|it| stage.pod(&format!("flooder-{it}"), on_host)));
    stage.cost = Duration::from_millis(10);
    let mut flood = |seconds| {
        stage.asked.clear();
        for _ in 0..seconds {
            for flooder in &flooders {
                let attempt = stage.child(flooder);
                stage.fail(&attempt, "tcp 0.0.0.0:40000");
                stage.exit(&attempt, Exit::Clean);
            }
            stage.pass(1.0);
        }
        stage.cost * stage.asked.len() as u32
    };
    flood(120);
    // Their own shares come to 20% of a core, and the total is 2.5%.
    let spent = flood(240);
    assert!(
        (5..7).contains(&spent.as_secs()),
        "{spent:?} in four minutes"
    );

    let (holder, loser) = (stage.daemon("holder", None), stage.pod("loser", on_host));
    stage.listen(&holder, "tcp 0.0.0.0:8080");
    stage.lose(&loser, "tcp 0.0.0.0:8080");
    let said = stage.said(Reason::PortConflict);
    assert!(
        said.iter().any(|it| it.contains("host process holder")),
        "{said:?}"
    );
}

#[test]
fn a_pod_with_more_ports_than_are_kept_is_cut_and_partial() {
    let mut stage = Stage::new();
    let relay = stage.pod("relay", |pod| {
        on_host(pod);
        (10_000..11_500).for_each(|port| declare(pod, port, Some(port)));
        pod.trim();
    });
    stage.listen(&relay, "tcp 0.0.0.0:11499");
    stage.pass(30.0);
    let map = stage.map();
    assert_eq!((map.claims.len(), map.cuts[0].ports), (1000, 500));
    assert!(map.pods[0].ports.is_partial && map.findings.is_empty());
}

#[test]
fn pods_with_thousands_of_host_ports_hide_no_other_pods() {
    let mut stage = Stage::new();
    for first in (10_000..16_000).step_by(1000) {
        stage.pod(&format!("greedy-{first}"), |pod| {
            (first..first + 1000).for_each(|port| declare(pod, port, Some(port)));
        });
    }
    let sshd = stage.daemon("sshd", None);
    stage.listen(&sshd, "tcp 0.0.0.0:22");
    stage.pod("modest", |pod| declare(pod, 22, Some(22)));
    stage.pass(30.0);
    assert_eq!(stage.finding(Reason::PortShadowed).port, Port::new(22));
    let map = stage.map();
    assert!(map.claims.iter().any(|it| it.pod.name == "modest"));
    let cut: u32 = map.cuts.iter().map(|it| it.ports).sum();
    assert_eq!((map.claims.len(), cut), (4093, 1908));
}

#[test]
fn only_the_owner_of_too_many_listeners_is_cut() {
    let mut stage = Stage::new();
    let (hog, modest) = (stage.pod("hog", on_host), stage.daemon("modest", None));
    stage.edit(&hog, |pod| declare(pod, 44_999, None));
    for number in 40_000..45_000 {
        stage.listen(&hog, &format!("tcp 0.0.0.0:{number}"));
    }
    stage.listen(&modest, "tcp 0.0.0.0:60000");
    stage.pass(5.0);
    let map = stage.map();
    let last: Vec<_> = map
        .listeners
        .iter()
        .rev()
        .take(2)
        .map(|listener| listener.binding.port.get())
        .collect();
    assert_eq!((map.listeners.len(), last), (257, vec![60_000, 44_999]));
    assert_eq!(
        map.cuts
            .iter()
            .map(|cut| (cut.owner.key().to_string(), cut.ports))
            .collect::<Vec<_>>(),
        [("pod uid-hog".into(), 4744)]
    );
    assert_eq!((map.findings.len(), map.findings_cut), (2, 255));
    let summary = map
        .findings
        .iter()
        .map(|open| &open.finding)
        .find(|it| it.owner.pod().is_some())
        .unwrap();
    assert_eq!((summary.port, summary.cause.as_str()), (None, "many-ports"));
    assert!(
        summary
            .problem
            .message
            .ends_with("This finding also stands for at least 255 more such ports.")
    );
}

#[test]
fn the_tenth_conflict_of_a_pod_stands_for_the_rest_and_silenced_ones_take_no_room() {
    let mut stage = Stage::new();
    let holder = stage.daemon("holder", None);
    let app = stage.pod("app", |pod| {
        on_host(pod);
        std::sync::Arc::make_mut(&mut pod.id).ignore = Some("9000-9099".into());
    });
    for number in (9000..9015).chain(8000..8015) {
        stage.listen(&holder, &format!("tcp 0.0.0.0:{number}"));
        stage.fail(&app, &format!("tcp 0.0.0.0:{number}"));
        stage.pass(3.0);
    }
    let ports: Vec<_> = stage
        .events
        .iter()
        .map(|it| it.finding.port.map(Port::get))
        .collect();
    assert_eq!(
        ports,
        (8000..8009).map(Some).chain([None]).collect::<Vec<_>>()
    );
    assert_eq!(
        stage.tracker.stats().silenced,
        [(Reason::PortConflict, 10)].into()
    );
    let findings = stage.map().findings;
    let last = &findings
        .iter()
        .find(|it| it.finding.port.is_none())
        .unwrap()
        .finding;
    assert!(
        last.problem
            .message
            .ends_with("This finding also stands for at least 5 more such ports."),
        "{last:?}"
    );
}

#[test]
fn workers_that_race_for_a_port_hide_no_conflict_of_their_pod() {
    let mut stage = Stage::new();
    let (holder, app) = (stage.daemon("holder", None), stage.pod("app", on_host));
    stage.listen(&app, "tcp 0.0.0.0:9100");
    stage.listen(&holder, "tcp 0.0.0.0:8080");
    for _ in 0..100 {
        let worker = stage.child(&app);
        stage.fail(&worker, "tcp 0.0.0.0:9100");
        stage.pass(0.1);
    }
    stage.lose(&app, "tcp 0.0.0.0:8080");
    assert_eq!(
        (
            stage.open(Reason::PortConflict),
            stage.tracker.stats().reports_dropped
        ),
        (1, 0)
    );
}

#[test]
fn many_large_owners_share_the_map_and_a_small_one_keeps_its_port() {
    let mut stage = Stage::new();
    for index in 0..20 {
        let hog = stage.daemon(&format!("hog{index}"), None);
        for offset in 0..250 {
            stage.listen(
                &hog,
                &format!("tcp 0.0.0.0:{}", 2000 + 250 * index + offset),
            );
        }
    }
    let modest = stage.daemon("modest", None);
    stage.listen(&modest, "tcp 0.0.0.0:29000");
    stage.pass(5.0);
    let map = stage.map();
    assert_eq!(
        (map.listeners.len(), map.listeners[4095].binding.port),
        (4096, port(29_000))
    );
    assert_eq!(
        map.cuts.iter().map(|cut| cut.ports).sum::<u32>(),
        5001 - 4096
    );
}

#[test]
fn settled_pods_are_polled_less_and_less_often_on_a_crowded_node() {
    let polls = |stage: &mut Stage, netns| {
        stage.asked.clear();
        stage.pass(600.0);
        stage
            .asked
            .iter()
            .filter(
                |(_, query)| matches!(query, Query::Listeners(AskListeners { netns: id, .. }) if *id == netns),
            )
            .count()
    };
    let mut stage = Stage::new();
    let (settled, unready) = (
        stage.pod("settled", |_| {}),
        stage.pod("unready", |pod| pod.containers[0].ready = false),
    );
    stage.pass(90.0);
    assert_eq!(
        [HOST, settled.netns, unready.netns].map(|netns| polls(&mut stage, netns)),
        [120, 20, 120]
    );
    stage
        .kernel
        .networks
        .extend((1000..2000).map(|id| (NetnsId(id), Network::Pod(PodUid(id.to_string())))));
    stage.cost = Duration::from_micros(800);
    stage.pass(400.0);
    assert_eq!(stage.tracker.stats().scan_interval.as_secs(), 120);
    assert_eq!(
        [HOST, settled.netns].map(|netns| polls(&mut stage, netns)),
        [120, 5]
    );
}

#[test]
fn after_one_costly_batch_the_rest_of_the_sweep_shares_one_search() {
    for (microseconds, expected) in [(100, 32), (5000, 201 - 32)] {
        let mut stage = Stage::new();
        stage
            .kernel
            .networks
            .extend((1000..1200).map(|id| (NetnsId(id), Network::Pod(PodUid(id.to_string())))));
        (stage.cost, stage.largest_batch) = (Duration::from_micros(microseconds), 0);
        stage.pass(5.0);
        assert_eq!(stage.largest_batch, expected);
    }
}

#[test]
fn only_the_latest_finished_pods_are_kept() {
    let mut stage = Stage::new();
    for index in 0..MAX_FINISHED_PODS + 10 {
        stage.pod(&format!("job-{index}"), |pod| {
            on_host(pod);
            pod.finished = true;
            std::sync::Arc::make_mut(&mut pod.id).ignore =
                Some(format!("malformed-{index}").into());
        });
        stage.pass(0.01);
    }
    let closed = stage
        .changes
        .iter()
        .filter(|it| it.kind == ChangeKind::Closed);
    assert_eq!(
        Vec::from_iter(closed.map(|it| it.finding.on.name.clone())),
        Vec::from_iter((0..10).map(|index| format!("job-{index}")))
    );
}
