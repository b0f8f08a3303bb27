//! Who is connected, as the agent maps it.

use std::time::Duration;

use super::stage::*;
use crate::Settings;

const LOCAL: &str = "tcp 10.244.0.5:80";

fn serving() -> (Stage, Actor) {
    let mut stage = Stage::new();
    let server = stage.pod("web", |_| {});
    stage.listen(&server, "tcp 0.0.0.0:80");
    (stage, server)
}

fn hang_up(stage: &mut Stage) {
    stage
        .kernel
        .sockets
        .retain(|(_, it)| it.state == State::Listening);
}

fn served(stage: &Stage) -> Vec<String> {
    let line = |it: &Served| {
        format!(
            "{:?} {} {:?} {}",
            it.pod.as_ref().map(|it| &it.name),
            it.port,
            it.callers,
            it.others
        )
    };
    stage.map().peers.unwrap().served.iter().map(line).collect()
}

/// How many of so many minutes end with a map that is worth a write. Each begins with new connections.
fn writes(stage: &mut Stage, minutes: u32, mut connect: impl FnMut(&mut Stage, u32)) -> usize {
    let is_written = |minute: &u32| {
        let last = stage.map();
        hang_up(stage);
        connect(stage, *minute);
        stage.pass(60.0);
        stage.map().is_worth_writing_over(&last)
    };
    (0..minutes).filter(is_written).count()
}

#[test]
fn callers_are_counted_by_port_and_a_connection_that_a_pod_makes_is_none() {
    let (mut stage, server) = serving();
    let sshd = stage.daemon("sshd", None);
    stage.listen(&sshd, "tcp 0.0.0.0:22");
    for peer in [
        "10.244.1.9:1",
        "10.244.1.9:2",
        "127.0.0.6:1",
        "192.0.2.10:1",
    ] {
        stage.connect(&server, LOCAL, peer);
    }
    stage.connect(&server, "tcp 10.244.0.5:40000", "10.244.1.7:5432");
    stage.connect(&sshd, "tcp 127.0.0.1:22", "127.0.0.1:50000");
    stage.pass(30.0);
    assert_eq!(
        served(&stage),
        [
            "None 22 [(Node, 1)] 0",
            "Some(\"web\") 80 [(Address(10.244.1.9), 2), (Within, 1), (Node, 1)] 0"
        ]
    );
}

#[test]
fn a_caller_is_news_when_it_first_comes_and_first_goes_and_then_never() {
    let (mut stage, server) = serving();
    stage.pass(120.0);
    let now_and_then = |stage: &mut Stage, minute| {
        for source in 1..=minute % 3 {
            stage.connect(&server, LOCAL, &format!("10.244.1.9:{source}"));
        }
    };
    assert_eq!(writes(&mut stage, 4, now_and_then), 2);
    assert_eq!(writes(&mut stage, 200, now_and_then), 0);
    assert_eq!(
        served(&stage),
        ["Some(\"web\") 80 [(Address(10.244.1.9), 1)] 0"]
    );
}

#[test]
fn a_port_that_strangers_call_all_day_is_bounded_and_soon_no_news() {
    let (mut stage, server) = serving();
    let strangers = |hour: u32| {
        let server = server.clone();
        move |stage: &mut Stage, minute| {
            for index in 0..40 + minute % 2 {
                stage.connect(&server, LOCAL, &format!("203.{hour}.{minute}.{index}:1"));
            }
        }
    };
    assert_eq!(writes(&mut stage, 2, strangers(0)), 1);
    assert_eq!(writes(&mut stage, 150, strangers(1)), 0);
    let served = &stage.map().peers.unwrap().served[0];
    assert_eq!((served.callers.len(), served.others), (32, 9));
}

#[test]
fn costly_readings_keep_to_their_share_and_a_pod_that_waits_for_one_is_unread() {
    let mut stage = Stage::new();
    stage.cost = Duration::from_millis(40);
    for index in 0..210 {
        let server = stage.pod(&format!("web-{index}"), |_| {});
        stage.listen(&server, "tcp 0.0.0.0:80");
    }
    stage.pass(120.0);
    assert_eq!(writes(&mut stage, 58, |_, _| {}), 0);
    let readings = stage
        .asked
        .iter()
        .filter(|(_, it)| matches!(it, Query::Accepted(_)))
        .count();
    // The head start, a second of savings and 0.9 s of earnings, and not a whole tick's readings more.
    assert!((197..=198).contains(&readings), "{readings}");
    let late = stage
        .asked
        .iter()
        .filter(|(_, it)| matches!(it, Query::Accepted(_)));
    let late = Vec::from_iter(late.map(|(at, _)| at).skip(176));
    assert!(late.windows(2).all(|pair| pair[0] != pair[1]), "{late:?}");
    assert_eq!(stage.map().peers.unwrap().unread.len(), 210 - readings);
}

#[test]
fn with_peers_off_none_are_read() {
    let mut stage = Stage::with(Settings {
        peers: false,
        ..settings()
    });
    let server = stage.pod("web", |_| {});
    stage.listen(&server, "tcp 0.0.0.0:80");
    stage.pass(60.0);
    assert_eq!((stage.map().pods.len(), stage.map().peers), (1, None));
    assert!(
        !stage
            .asked
            .iter()
            .any(|(_, it)| matches!(it, Query::Accepted(_)))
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
        let is_a_count = |it: &Query| matches!(it, Query::Accepted(_) | Query::Connections(_));
        asked.filter(|(_, it)| is_a_count(it)).count()
    };
    assert_eq!([counts_after(1..3), counts_after(3..50)], [0, 2]);
}
