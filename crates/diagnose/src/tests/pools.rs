use std::collections::VecDeque;
use std::ops::Range;

use super::stage::*;

/// Opens a port of `range` each `every` seconds, and closes each after `life`.
struct Relay {
    actor: Actor,
    range: Range<u32>,
    every: f64,
    life: f64,
    calls: VecDeque<u16>,
    turn: u32,
}

impl Relay {
    fn new(stage: &mut Stage, range: Range<u32>, every: f64, life: f64) -> Relay {
        let actor = stage.pod("relay", of("DaemonSet", "a"));
        stage.listen(&actor, "udp 0.0.0.0:3478");
        Relay {
            actor,
            range,
            every,
            life,
            calls: VecDeque::new(),
            turn: 0,
        }
    }

    fn call(&mut self, stage: &mut Stage) {
        self.turn += 1;
        let number = (self.range.start + self.turn * 7919 % self.range.len() as u32) as u16;
        stage.listen(&self.actor, &format!("udp 0.0.0.0:{number}"));
        self.calls.push_back(number);
        if self.calls.len() as f64 > self.life / self.every {
            stage.close_port(self.calls.pop_front().unwrap());
        }
    }

    fn run(&mut self, stage: &mut Stage, seconds: f64) {
        for _ in 0..(seconds / self.every) as u32 {
            self.call(stage);
            stage.pass(self.every);
        }
    }
}

#[test]
fn a_relay_is_at_most_one_finding_and_one_still_range_on_a_node_that_stays_seen() {
    for (range, life, expected, reasons) in [
        (
            49152..65536,
            60.0,
            "49152-65535",
            &[Reason::PortInEphemeralRange][..],
        ),
        (
            40000..50000,
            60.0,
            "39936-50175",
            &[Reason::PortInEphemeralRange],
        ),
        (
            30000..32768,
            15.0,
            "29952-32767",
            &[Reason::PortInNodePortRange],
        ),
        (10000..20000, 60.0, "9984-20223", &[]),
    ] {
        let mut stage = Stage::new();
        let mut relay = Relay::new(&mut stage, range, 0.1, life);
        (0..(life * 10.0) as u32).for_each(|_| relay.call(&mut stage));
        relay.run(&mut stage, 100.0);
        let map = stage.map();
        for _ in 0..12 {
            relay.run(&mut stage, 5.0);
            assert!(!stage.map().is_worth_writing_over(&map));
        }
        let ports: Vec<_> = map
            .listeners
            .iter()
            .map(|listener| listener.binding.port.get())
            .collect();
        assert_eq!(
            (
                map.pools[0].ports.to_string().as_str(),
                ports,
                map.cuts,
                map.findings_cut
            ),
            (expected, vec![3478], Vec::new(), 0)
        );
        let changes: Vec<_> = stage
            .changes
            .iter()
            .map(|change| (change.finding.reason, change.finding.port))
            .collect();
        assert_eq!(
            changes,
            reasons
                .iter()
                .map(|&reason| (reason, None))
                .collect::<Vec<_>>(),
            "{expected}"
        );
    }
}

#[test]
fn a_quiet_relay_is_one_finding_too() {
    let mut stage = Stage::new();
    let mut relay = Relay::new(&mut stage, 49152..60000, 40.0, 180.0);
    stage.pass(10.0);
    relay.run(&mut stage, 1800.0);
    let said = stage.said(Reason::PortInEphemeralRange);
    assert!(
        said.len() == 1
            && said[0].starts_with("Container main keeps opening and closing udp ports from about"),
        "{said:?}"
    );
}

#[test]
fn a_pool_goes_with_its_pod_or_once_it_has_been_still_for_ten_minutes() {
    for is_deleted in [true, false] {
        let mut stage = Stage::new();
        let mut relay = Relay::new(&mut stage, 10000..20000, 1.0, 60.0);
        relay.run(&mut stage, 90.0);
        assert_eq!(stage.map().pools.len(), 1);
        if is_deleted {
            stage.close(&relay.actor);
            stage.delete(&relay.actor);
        }
        stage.pass(if is_deleted { 5.0 } else { 610.0 });
        assert_eq!(
            (stage.map().pools.len(), stage.map().listeners.len()),
            (0, if is_deleted { 0 } else { 61 })
        );
    }
}

#[test]
fn a_server_with_many_udp_ports_has_no_pool_however_often_it_restarts() {
    let mut stage = Stage::new();
    let server = stage.daemon("games", Some("games.service"));
    for _ in 0..5 {
        stage.close(&server);
        stage.pass(10.0);
        for number in 27000..27040 {
            stage.listen(&server, &format!("udp 0.0.0.0:{number}"));
            stage.pass(0.15);
        }
        stage.pass(60.0);
        assert_eq!(
            (stage.map().pools.len(), stage.map().listeners.len()),
            (0, 40)
        );
    }
}

#[test]
fn a_busy_resolver_has_no_pool_and_no_cut_and_costs_no_search_for_holders() {
    let mut stage = Stage::new();
    let mut resolver = Relay::new(&mut stage, 1024..65536, 0.005, 3.0);
    stage.asked.clear();
    resolver.run(&mut stage, 45.0);
    let map = stage.map();
    assert_eq!(
        (
            map.pools.len(),
            map.listeners.len(),
            map.cuts.len(),
            stage.changes.len()
        ),
        (0, 1, 0, 0)
    );
    assert!(!stage.asked.iter().any(|(_, query)| matches!(
        query,
        Query::Listeners(AskListeners {
            detail: Detail::Full,
            ..
        })
    )));
}
