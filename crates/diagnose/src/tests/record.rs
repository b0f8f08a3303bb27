//! The record of calls, as the agent maps it.

use std::sync::Arc;
use std::time::Duration;

use super::stage::*;
use crate::Settings;

const WEB: &str = "tcp 10.244.0.5:80";
const DB: &str = "tcp 10.96.0.7:5432";

fn serving_on(mut stage: Stage) -> (Stage, Actor) {
    let server = stage.pod("web", |pod| {
        pod.containers[0]
            .probes
            .push(probe(ProbeKind::Readiness, 80))
    });
    stage.listen(&server, "tcp 0.0.0.0:80");
    stage.pass(30.0);
    (stage, server)
}

fn serving() -> (Stage, Actor) {
    serving_on(Stage::new())
}

fn calls(stage: &Stage) -> Arc<Calls> {
    stage.map().calls.unwrap()
}

/// Each call as `OWNER DIRECTION REMOTE PORT OPEN`, and how it fails.
fn rows(stage: &Stage) -> Vec<String> {
    let mut rows = Vec::new();
    for log in &calls(stage).logs {
        let owner = match &log.owner {
            LogOwner::Node => "node".into(),
            LogOwner::Pod(_, name) => name.clone(),
            LogOwner::Departed(it) => format!("departed {}", it.name),
        };
        for (arrow, list) in [("<-", &log.incoming), ("->", &log.outgoing)] {
            for call in &list.calls {
                let remote = match call.key.remote {
                    Remote::One(Caller::Address(ip)) => ip.to_string(),
                    Remote::One(other) => format!("{other:?}"),
                    other => format!("{other:?}"),
                };
                let failure = call.failure.iter().map(|it| {
                    let drop = it.drop.map_or("", |it| it.cause.as_str());
                    format!(" {} {drop} {}", it.outcome.as_str(), it.is_lasting)
                });
                rows.push(format!(
                    "{owner} {arrow} {remote} {} {}{}",
                    call.key.port,
                    call.open,
                    String::from_iter(failure)
                ));
            }
        }
    }
    rows
}

fn dial(stage: &mut Stage, actor: &Actor, text: &str, outcome: Outcome) {
    let closed = (outcome == Outcome::Connected).into();
    stage.count(
        actor.source(),
        made(outcome),
        flow(text, "10.244.0.5"),
        [1, closed],
    );
}

/// How many of so many minutes end with a map that is worth a write. `act` runs every 10 s.
fn writes(stage: &mut Stage, minutes: u32, mut act: impl FnMut(&mut Stage, u32)) -> usize {
    let is_written = |minute: &u32| {
        let last = stage.map();
        for turn in 0..6 {
            act(stage, minute * 6 + turn);
            stage.pass(10.0);
        }
        stage.map().is_worth_writing_over(&last)
    };
    (0..minutes).filter(is_written).count()
}

fn walks(stage: &Stage) -> usize {
    stage
        .asked
        .iter()
        .filter(|(_, it)| matches!(it, Query::Walk(_)))
        .count()
}

#[test]
fn short_calls_are_kept_for_a_day_at_both_ends_and_need_no_walk() {
    let (mut stage, web) = serving();
    stage.asked.clear();
    for caller in [
        "10.244.1.9",
        "127.0.0.6",
        "192.0.2.10",
        "203.0.113.5",
        "203.0.113.6",
    ] {
        stage.call(web.netns, WEB, caller);
    }
    dial(&mut stage, &web, DB, Outcome::Connected);
    stage.pass(3600.0);
    let all = [
        "web <- Within 80 0",
        "web <- Node 80 0",
        "web <- 10.244.1.9 80 0",
        "web <- Network(203.0.113.0) 80 0",
        "web -> 10.96.0.7 5432 0",
    ];
    assert_eq!(
        (rows(&stage), walks(&stage)),
        (all.map(String::from).into(), 0)
    );
    stage.pass(22.9 * 3600.0);
    assert_eq!(rows(&stage), all);
    stage.pass(600.0);
    assert_eq!(rows(&stage), [""; 0]);
}

#[test]
fn probes_are_no_calls_also_where_a_reading_parts_their_ends_and_they_hide_no_caller() {
    let (mut stage, web) = serving();
    for turn in 0..30 {
        stage.probe(web.netns, WEB);
        // Now the kubelet's end comes a reading late, and now the pod's.
        let late = (turn % 3 > 0).then(|| stage.kernel.calls.counted.remove(turn % 3 - 1));
        stage.pass(5.0);
        stage.kernel.calls.counted.extend(late);
        stage.pass(5.0);
    }
    stage.pass(30.0);
    assert_eq!(
        (rows(&stage), stage.tracker.stats().calls),
        (vec![], vec![])
    );
    stage.probe(web.netns, WEB);
    stage.call(web.netns, WEB, "192.0.2.10");
    stage.pass(10.0);
    assert_eq!(rows(&stage), ["web <- Node 80 0"]);
    assert_eq!(stage.tracker.stats().calls[0].1, 1);
}

#[test]
fn the_runs_of_a_cron_job_are_one_caller_though_no_run_is_ever_seen_in_its_namespace() {
    let mut stage = Stage::new();
    for run in 0..3u8 {
        let (kind, name) = (
            WorkloadKind::Job,
            format!("backup-{}", stage.now.0 / 60_000),
        );
        let job = stage.pod(&format!("backup-{run}"), |pod| {
            pod.ips = vec![[10, 244, 0, 20 + run].into()];
            Arc::make_mut(&mut pod.id).workload = Some(Workload {
                kind,
                name,
                api_version: String::new(),
                uid: None,
            });
        });
        stage.kernel.networks.remove(&job.netns);
        dial(&mut stage, &job, DB, Outcome::Connected);
        stage.delete(&job);
        stage.pass(120.0);
    }
    assert_eq!(rows(&stage), ["departed backup -> 10.96.0.7 5432 0"]);
    let leases = calls(&stage).logs[1].leases.clone();
    assert!(leases.len() == 3 && leases.iter().all(|it| it.until == Some(it.from)));
    let counted = stage.tracker.stats().calls;
    assert_eq!((counted.len(), counted[0].1), (1, 3));
}

#[test]
fn a_call_counts_for_its_cgroups_pod_though_another_has_the_namespaces_number_now() {
    let (mut stage, web) = serving();
    let gone = stage.pod("gone", |pod| pod.ips = vec![[10, 244, 0, 6].into()]);
    stage.delete(&gone);
    dial(
        &mut stage,
        &Actor {
            netns: web.netns,
            ..gone
        },
        DB,
        Outcome::Connected,
    );
    let ztunnel = stage.pod("ztunnel", |pod| pod.ips = vec![[10, 244, 0, 7].into()]);
    stage.pass(5.0);
    dial(
        &mut stage,
        &Actor {
            netns: web.netns,
            ..ztunnel
        },
        "tcp 10.244.1.7:15008",
        Outcome::Connected,
    );
    stage.pass(5.0);
    assert_eq!(
        rows(&stage),
        [
            "web -> 10.244.1.7 15008 0",
            "departed gone -> 10.96.0.7 5432 0"
        ]
    );
}

#[test]
fn another_nodes_calls_on_the_same_kernel_are_nobodys() {
    let (mut stage, web) = serving();
    let pod = Some(PodUid("elsewhere".into()).into());
    for pod in [pod, None] {
        stage.count(
            CallSource {
                netns: NetnsId(9999),
                pod,
            },
            made(Outcome::Connected),
            flow(DB, "10.244.1.5"),
            [1, 1],
        );
    }
    dial(&mut stage, &web, "tcp 10.96.0.8:80", Outcome::Connected);
    stage.pass(60.0);
    assert_eq!(rows(&stage), ["web -> 10.96.0.8 80 0"]);
}

#[test]
fn a_call_keeps_failing_after_thirty_seconds_until_it_works_or_its_caller_gives_up() {
    for works_again in [true, false] {
        let (mut stage, web) = serving();
        let mut fail_for = |seconds| {
            for _ in 0..seconds {
                dial(&mut stage, &web, DB, Outcome::Refused);
                stage.pass(1.0);
            }
            rows(&stage)
        };
        assert_eq!(fail_for(25), ["web -> 10.96.0.7 5432 0 refused  false"]);
        assert_eq!(fail_for(15), ["web -> 10.96.0.7 5432 0 refused  true"]);
        if works_again {
            dial(&mut stage, &web, DB, Outcome::Connected);
        }
        stage.pass(if works_again { 5.0 } else { 25.0 });
        let end = if works_again { "" } else { " refused  false" };
        assert_eq!(rows(&stage), [format!("web -> 10.96.0.7 5432 0{end}")]);
    }
}

#[test]
fn a_drop_on_the_node_counts_for_the_caller_as_it_dialled_and_for_the_pod_that_it_was_meant_for() {
    let (mut stage, _) = serving();
    let shop = stage.pod("shop", |pod| pod.ips = vec![[10, 244, 0, 9].into()]);
    let dropped = Sighting::Dropped {
        cause: DropCause::Filter,
        dialled: "10.96.0.7:5432".parse().ok(),
    };
    for _ in 0..20 {
        stage.count(
            CallSource {
                netns: HOST,
                pod: None,
            },
            dropped,
            flow(WEB, "10.244.0.9"),
            [2, 0],
        );
        dial(&mut stage, &shop, DB, Outcome::Unanswered);
        stage.pass(2.0);
    }
    assert_eq!(
        rows(&stage),
        [
            "shop -> 10.96.0.7 5432 0 unanswered filter true",
            "web <- 10.244.0.9 80 0 dropped filter true"
        ]
    );
    let counted = stage.tracker.stats().calls.into_iter();
    let counted = Vec::from_iter(counted.map(|(it, count)| (it.direction, it.outcome, count)));
    assert_eq!(
        counted,
        [
            (Direction::Outgoing, Outcome::Unanswered, 20),
            (Direction::Incoming, Outcome::Dropped, 40)
        ]
    );
}

#[test]
fn a_held_connection_is_news_when_it_first_opens_and_first_closes_and_then_never() {
    let (mut stage, web) = serving();
    for _ in 0..2 {
        stage.call(web.netns, WEB, "10.244.1.9");
        stage.pass(90.0);
    }
    let now_and_then = |stage: &mut Stage, turn: u32| match turn % 24 {
        0 => stage.count(
            web.source(),
            Sighting::Accepted,
            flow(WEB, "10.244.1.9"),
            [3, 0],
        ),
        12 => stage.count(
            web.source(),
            Sighting::Accepted,
            flow(WEB, "10.244.1.9"),
            [0, 3],
        ),
        _ => {}
    };
    assert_eq!(writes(&mut stage, 4, now_and_then), 2);
    assert_eq!(writes(&mut stage, 201, now_and_then), 0);
    assert_eq!(rows(&stage), ["web <- 10.244.1.9 80 3"]);
}

#[test]
fn a_port_that_strangers_call_all_day_is_soon_no_news() {
    let (mut stage, web) = serving();
    let mut stranger = 0u32;
    let mut strangers = |stage: &mut Stage, _| {
        stranger += 1;
        stage.call(
            web.netns,
            WEB,
            &format!("203.{}.{}.7", stranger / 256, stranger % 256),
        );
    };
    assert_eq!(writes(&mut stage, 6, &mut strangers), 6);
    assert_eq!(writes(&mut stage, 120, &mut strangers), 0);
    assert_eq!(rows(&stage).len(), 126 * 6);
}

/// 110 pods that each call 10 Services, and are called by 10 pods.
fn full_node() -> (Stage, impl Fn(&mut Stage)) {
    let mut stage = Stage::new();
    stage.stores_maps = false;
    let pod = |index| {
        stage.pod(&format!("web-{index}"), |pod| {
            pod.ips = vec![[10, 244, 0, index].into()]
        })
    };
    let pods = Vec::from_iter((1..=110).map(pod));
    let all_call = move |stage: &mut Stage| {
        let counted =
            |pod: &Actor, sighting, flow| stage.counted(pod.source(), sighting, flow, [1, 1]);
        let both_ways = pods.iter().flat_map(|pod| {
            (1..=10).flat_map(move |other| {
                let (service, caller) = (
                    format!("tcp 10.96.0.{other}:80"),
                    format!("10.244.1.{other}"),
                );
                [
                    counted(pod, made(Outcome::Connected), flow(&service, "10.244.0.1")),
                    counted(pod, Sighting::Accepted, flow(WEB, &caller)),
                ]
            })
        });
        let all = Vec::from_iter(both_ways);
        stage.kernel.calls.counted.extend(all);
    };
    (stage, all_call)
}

#[test]
fn an_hour_of_the_same_calls_on_a_full_node_causes_one_write_which_shows_that_they_go_on() {
    let (mut stage, all_call) = full_node();
    all_call(&mut stage);
    stage.pass(60.0);
    let each_minute = |stage: &mut Stage, turn: u32| {
        if turn.is_multiple_of(6) {
            all_call(stage);
        }
    };
    assert_eq!(
        (writes(&mut stage, 60, each_minute), rows(&stage).len()),
        (1, 2200)
    );
}

#[test]
fn a_pod_with_a_hundred_thousand_destinations_loses_only_its_own_calls_and_is_soon_no_news() {
    let (mut stage, all_call) = full_node();
    let scraper = stage.pod("scraper", |_| {});
    let scrape = |stage: &mut Stage, turn: u32| {
        let call = |index: u32| Flow {
            called: std::net::Ipv4Addr::from_bits(0x0ac8_0000 + index).into(),
            ..flow(DB, "10.244.0.5")
        };
        let counted = (0..2000).map(|it| {
            stage.counted(
                scraper.source(),
                made(Outcome::Connected),
                call(turn * 2000 + it),
                [1, 1],
            )
        });
        let counted = Vec::from_iter(counted);
        stage.kernel.calls.counted.extend(counted);
    };
    writes(&mut stage, 1, scrape);
    all_call(&mut stage);
    stage.pass(5.0);
    assert_eq!(
        writes(&mut stage, 8, |stage, turn| scrape(stage, 6 + turn)),
        0
    );
    let calls = calls(&stage);
    let cut = calls
        .logs
        .iter()
        .filter(|it| it.incoming.cut_until.or(it.outgoing.cut_until).is_some());
    assert_eq!(
        Vec::from_iter(cut.map(|it| it.owner.pod())),
        [Some("scraper")]
    );
    let rows = rows(&stage);
    assert_eq!(
        rows.iter().filter(|it| it.starts_with("web-")).count(),
        2200
    );
    assert!(rows.len() <= 8192, "{}", rows.len());
}

#[test]
fn what_the_kernel_had_no_room_for_spoils_one_list_of_one_owner_and_brings_a_walk() {
    let (mut stage, web) = serving();
    stage.asked.clear();
    for direction in [Some(Direction::Outgoing), None] {
        stage.kernel.calls.uncounted.push(Uncounted {
            source: web.source(),
            direction,
            count: 7,
        });
    }
    stage.pass(60.0);
    let cuts = calls(&stage)
        .logs
        .iter()
        .map(|it| [&it.incoming, &it.outgoing].map(|it| it.cut_until.is_some()))
        .collect::<Vec<_>>();
    assert_eq!(cuts, [[false, false], [false, true]]);
    assert_eq!(
        (stage.tracker.stats().calls_uncounted, walks(&stage)),
        (14, 1)
    );
}

#[test]
fn a_new_agent_keeps_what_was_stored_and_counts_the_open_connections_again() {
    for (pause, goes_on) in [(20.0, true), (600.0, false)] {
        let (mut stage, web) = serving();
        stage.call(web.netns, WEB, "10.244.1.8");
        for (caller, is_kept) in [("10.244.1.9", true), ("10.244.1.10", false)] {
            stage.count(web.source(), Sighting::Accepted, flow(WEB, caller), [1, 0]);
            if is_kept {
                stage.connect(&web, WEB, &format!("{caller}:40000"));
            }
        }
        stage.pass(60.0);
        let before = calls(&stage);
        stage.go_without_agent(pause);
        stage.restart_agent(settings(), Vec::new());
        let after = calls(&stage);
        assert_eq!(
            rows(&stage),
            [
                "web <- 10.244.1.8 80 0",
                "web <- 10.244.1.9 80 1",
                "web <- 10.244.1.10 80 0"
            ]
        );
        assert_eq!(
            (after.since == before.since, after.pauses.len()),
            (goes_on, goes_on.into())
        );
        assert!(after.logs.iter().all(|it| !it.is_unread));
    }
}

#[test]
fn without_ebpf_walks_give_a_sample_that_keeps_past_callers() {
    let (mut stage, web) = serving_on(Stage::with(Settings {
        has_tracer: false,
        ..settings()
    }));
    stage.connect(&web, WEB, "10.244.1.9:40000");
    stage.connect(&web, "tcp 10.244.0.5:40000", "10.96.0.7:5432");
    stage.pass(30.0);
    assert_eq!(
        rows(&stage),
        ["web <- 10.244.1.9 80 1", "web -> 10.96.0.7 5432 1"]
    );
    stage
        .kernel
        .sockets
        .retain(|(_, it)| it.state == State::Listening);
    stage.pass(60.0);
    assert_eq!(
        rows(&stage),
        ["web <- 10.244.1.9 80 0", "web -> 10.96.0.7 5432 0"]
    );
    assert!(calls(&stage).is_sample);
}

#[test]
fn costly_first_walks_keep_to_their_share_and_a_pod_that_waits_for_one_is_unread() {
    let mut stage = Stage::new();
    (stage.cost, stage.stores_maps) = (Duration::from_millis(40), false);
    (0..210).for_each(|index| _ = stage.pod(&format!("web-{index}"), |_| {}));
    stage.pass(5.0);
    stage.restart_agent(settings(), Vec::new());
    stage.asked.clear();
    stage.pass(1800.0);
    let unread = calls(&stage).logs.iter().filter(|it| it.is_unread).count();
    // The head start, a second of savings and 0.45 s of earnings are 187 walks of the 211.
    assert!((23..=25).contains(&unread), "{unread}");
}

#[test]
fn with_peers_off_nothing_is_walked_or_mapped_and_calls_are_still_counted() {
    let (mut stage, web) = serving_on(Stage::with(Settings {
        peers: false,
        ..settings()
    }));
    stage.call(web.netns, WEB, "10.244.1.9");
    stage.pass(60.0);
    assert_eq!(
        (
            stage.map().calls,
            walks(&stage),
            stage.tracker.stats().calls.len()
        ),
        (None, 0, 1)
    );
}

#[test]
fn many_workloads_of_one_namespace_take_no_series_from_another() {
    let (mut stage, web) = serving();
    stage.stores_maps = false;
    for index in 0..CallSeries::MAX + 50 {
        let pod = stage.pod(&format!("once-{index}"), |pod| {
            Arc::make_mut(&mut pod.id).namespace = "batch".into()
        });
        dial(&mut stage, &pod, DB, Outcome::Connected);
        stage.kernel.networks.remove(&pod.netns);
        stage.delete(&pod);
        stage.pass(f64::from(u8::from(index % 50 == 0)) * 65.0);
    }
    dial(&mut stage, &web, DB, Outcome::Connected);
    stage.pass(5.0);
    let stats = stage.tracker.stats();
    assert_eq!(
        (stats.calls.len(), stats.calls_uncounted),
        (CallSeries::MAX, 51)
    );
    assert!(
        stats
            .calls
            .iter()
            .any(|(it, _)| it.owner.tenant() == Some("ns"))
    );
    assert_eq!(
        [Some("batch"), Some("ns")].map(|it| calls(&stage).cuts.until(it).is_some()),
        [true, false]
    );
}

#[test]
fn a_costly_count_of_connections_stands_until_their_number_moves_far() {
    let mut stage = Stage::new();
    stage.cost = Duration::from_millis(30);
    let sshd = stage.daemon("sshd", None);
    stage.listen(&sshd, "tcp 0.0.0.0:22");
    stage.pass(60.0);
    let mut counts_after = |ports: std::ops::Range<u16>| {
        stage.asked.clear();
        for port in ports {
            stage.connect(&sshd, "tcp 127.0.0.1:22", &format!("127.0.0.1:{port}"));
        }
        stage.pass(120.0);
        let asked = stage.asked.iter();
        let is_a_count = |it: &Query| matches!(it, Query::Walk(_) | Query::Connections(_));
        asked.filter(|(_, it)| is_a_count(it)).count()
    };
    assert_eq!([counts_after(1..3), counts_after(3..50)], [0, 1]);
}
