//! What a node's map tells of the calls that keep failing.

use super::stage::*;
use crate::Settings;

const OWN: &str = "10.244.0.5";
const SERVICE: &str = "tcp 10.96.0.7:80";
const OUTSIDE: &str = "tcp 198.51.100.14:5432";

fn caller() -> (Stage, Actor) {
    let mut stage = Stage::new();
    let app = stage.pod("app", |_| {});
    stage.pass(10.0);
    (stage, app)
}

fn failing(stage: &Stage) -> Vec<FailingCall> {
    stage.map().failing.unwrap()
}

fn only(stage: &Stage) -> FailingCall {
    let all = failing(stage);
    assert_eq!(all.len(), 1, "{all:#?}");
    all[0].clone()
}

#[test]
fn a_call_is_listed_from_30_seconds_of_failure_until_it_works() {
    let (mut stage, app) = caller();
    stage.keep_dialling(&app, OWN, SERVICE, Outcome::Refused, 25);
    assert_eq!(failing(&stage), []);
    stage.keep_dialling(&app, OWN, SERVICE, Outcome::Refused, 15);
    let call = only(&stage);
    assert_eq!(
        (call.flow, call.outcome, call.worked),
        (flow(SERVICE, OWN), Outcome::Refused, None)
    );
    stage.dial(&app, OWN, SERVICE, Outcome::Connected);
    stage.pass(5.0);
    assert_eq!(failing(&stage), []);
}

#[test]
fn no_list_is_kept_without_ebpf_or_where_calls_are_to_stay_out_of_the_map() {
    for settings in [
        Settings {
            has_tracer: false,
            ..settings()
        },
        Settings {
            peers: false,
            ..settings()
        },
    ] {
        let mut stage = Stage::with(settings);
        stage.pass(10.0);
        assert_eq!(stage.map().failing, None);
    }
}

#[test]
fn an_hour_of_the_same_failure_is_worth_few_writes() {
    let (mut stage, app) = caller();
    let (mut written, mut writes) = (stage.map(), 0);
    for _ in 0..360 {
        stage.keep_dialling(&app, OWN, OUTSIDE, Outcome::Unanswered, 10);
        if stage.map().is_worth_writing_over(&written) {
            (written, writes) = (stage.map(), writes + 1);
        }
    }
    assert!((2..=7).contains(&writes), "{writes}");
}

/// Each run tries once after so many seconds, and ends so many later. The back-off grows to five minutes.
fn crash_loop(tries_after: u64, ends_after: u64) -> Vec<FailingCall> {
    let (mut stage, mut app) = caller();
    for back_off in [10.0, 20.0, 80.0, 300.0, 300.0] {
        app = stage.restart(&app);
        stage.pass(tries_after as f64);
        stage.dial(&app, OWN, OUTSIDE, Outcome::Unanswered);
        stage.pass(ends_after as f64);
        stage.crash(&app, tries_after + ends_after, 1);
        stage.pass(back_off);
    }
    failing(&stage)
}

#[test]
fn a_crashing_callers_back_off_is_no_pause_but_only_if_it_ends_right_after_the_call() {
    for tries_after in [1, 80] {
        assert_eq!(
            Vec::from_iter(crash_loop(tries_after, 2).iter().map(|it| it.fate)),
            [Some(CallerFate::Crashes)]
        );
    }
    assert_eq!(crash_loop(1, 25), []);
}

#[test]
fn a_caller_that_has_been_ready_while_the_call_failed_does_not_crash_of_it() {
    let (mut stage, mut app) = caller();
    stage.keep_dialling(&app, OWN, OUTSIDE, Outcome::Unanswered, 45);
    for _ in 0..3 {
        stage.crash(&app, 5, 1);
        stage.pass(10.0);
        app = stage.restart(&app);
        stage.keep_dialling(&app, OWN, OUTSIDE, Outcome::Unanswered, 5);
    }
    assert_eq!(only(&stage).fate, Some(CallerFate::CarriesOn));
}

#[test]
fn a_caller_stays_unready_after_five_minutes() {
    let mut stage = Stage::new();
    let app = stage.pod("app", |pod| pod.containers[0].ready = false);
    stage.keep_dialling(&app, OWN, OUTSIDE, Outcome::Unanswered, 280);
    assert_eq!(only(&stage).fate, None);
    stage.keep_dialling(&app, OWN, OUTSIDE, Outcome::Unanswered, 30);
    assert_eq!(only(&stage).fate, Some(CallerFate::StaysUnready));
    stage.edit(&app, |pod| pod.terminating = true);
    assert_eq!(failing(&stage), []);
}

#[test]
fn a_second_address_on_that_port_is_another_way_and_one_on_another_port_is_none() {
    for (second, has_other_way) in [
        ("tcp 198.51.100.15:5432", true),
        ("tcp 198.51.100.14:443", false),
    ] {
        let (mut stage, app) = caller();
        stage.dial(&app, OWN, OUTSIDE, Outcome::Connected);
        stage.pass(5.0);
        for _ in 0..8 {
            stage.keep_dialling(&app, OWN, OUTSIDE, Outcome::Unanswered, 5);
            stage.dial(&app, OWN, second, Outcome::Connected);
        }
        let call = only(&stage);
        assert_eq!(
            (call.worked.is_some(), call.has_other_way),
            (true, has_other_way)
        );
    }
}

#[test]
fn of_a_scanners_ports_only_one_that_it_tries_much_more_often_is_listed() {
    let (mut stage, app) = caller();
    for _ in 0..8 {
        for number in 7000..7012 {
            stage.dial(
                &app,
                OWN,
                &format!("tcp 10.96.0.7:{number}"),
                Outcome::Unanswered,
            );
        }
        stage.keep_dialling(&app, OWN, SERVICE, Outcome::Unanswered, 6);
    }
    assert_eq!(only(&stage).flow.port, port(80));
}

#[test]
fn a_drop_is_forgotten_once_the_call_fails_without_it() {
    let (mut stage, app) = caller();
    for _ in 0..40 {
        stage.drop_call(OWN, SERVICE, Some("10.96.0.7:80"), DropCause::Filter);
        stage.keep_dialling(&app, OWN, SERVICE, Outcome::Refused, 1);
    }
    let call = only(&stage);
    assert_eq!(
        (call.drop.map(|it| it.cause), call.translation),
        (Some(DropCause::Filter), Translation::Untranslated)
    );
    stage.keep_dialling(&app, OWN, SERVICE, Outcome::Refused, 15);
    let later = only(&stage);
    assert_eq!(
        (later.drop, later.translation, later.since),
        (None, Translation::Unknown, call.since)
    );
}

#[test]
fn refusals_and_timeouts_in_turn_are_one_outcome() {
    let (mut stage, app) = caller();
    for round in 0..12 {
        stage.keep_dialling(
            &app,
            OWN,
            OUTSIDE,
            [Outcome::Refused, Outcome::Unanswered][round % 2],
            10,
        );
        assert!(
            failing(&stage)
                .iter()
                .all(|it| it.outcome == Outcome::Refused)
        );
    }
    assert_eq!(failing(&stage).len(), 1);
}

#[test]
fn a_call_keeps_the_outcome_that_it_is_first_listed_with_after_a_dying_pods_refusals_or_beside_a_rare_error()
 {
    for (first, then, rare) in [
        (Outcome::Refused, Outcome::Unreachable, None),
        (Outcome::Refused, Outcome::Unanswered, None),
        (
            Outcome::Unanswered,
            Outcome::Unanswered,
            Some(Outcome::Unreachable),
        ),
    ] {
        let (mut stage, app) = caller();
        stage.keep_dialling(&app, OWN, OUTSIDE, first, 3);
        for _ in 0..4 {
            stage.keep_dialling(&app, OWN, OUTSIDE, then, 40);
            assert_eq!(only(&stage).outcome, then);
            stage.keep_dialling(&app, OWN, OUTSIDE, rare.unwrap_or(then), 1);
        }
    }
}

#[test]
fn drops_for_one_replica_or_for_want_of_a_nat_port_are_listed_though_other_tries_work() {
    for cause in [
        DropCause::Filter,
        DropCause::NatFull,
        DropCause::ConntrackFull,
    ] {
        let (mut stage, app) = caller();
        for _ in 0..20 {
            stage.drop_call(OWN, "tcp 10.244.1.7:8080", Some("10.96.0.7:80"), cause);
            stage.pass(1.0);
            stage.keep_dialling(&app, OWN, SERVICE, Outcome::Connected, 2);
        }
        let call = only(&stage);
        assert!(
            call.is_intermittent && call.flow == flow(SERVICE, OWN),
            "{call:?}"
        );
        assert_eq!(call.translation.address(), "10.244.1.7:8080".parse().ok());
        stage.keep_dialling(&app, OWN, SERVICE, Outcome::Connected, 30);
        assert_eq!(failing(&stage), []);
    }
}

#[test]
fn conntrack_is_asked_where_a_vanishing_call_leads_but_seldom_and_never_of_a_public_address() {
    let (mut stage, app) = caller();
    stage
        .kernel
        .leads
        .insert(flow(SERVICE, OWN), "10.96.0.7:80".parse().unwrap());
    for second in 0..600 {
        stage.dial(&app, OWN, OUTSIDE, Outcome::Unanswered);
        stage.keep_dialling(&app, OWN, SERVICE, Outcome::Unanswered, 1);
        if second == 40 {
            let translations = Vec::from_iter(failing(&stage).iter().map(|it| it.translation));
            assert_eq!(
                translations,
                [Translation::Untranslated, Translation::Unknown]
            );
        }
    }
    let asked = stage
        .asked
        .iter()
        .filter(|(_, it)| matches!(it, Query::Lead(_)));
    assert!((2..=7).contains(&asked.count()));
}

#[test]
fn a_restarted_agent_goes_on_with_a_failing_call_until_its_caller_gives_up() {
    let (mut stage, app) = caller();
    for _ in 0..40 {
        stage.drop_call(
            "203.0.113.9",
            "tcp 10.244.0.5:8080",
            None,
            DropCause::Filter,
        );
        stage.keep_dialling(&app, OWN, SERVICE, Outcome::Refused, 1);
    }
    let told = |stage: &Stage| {
        Vec::from_iter(
            failing(stage)
                .into_iter()
                .map(|it| (it.flow, it.since, it.drop, it.fate)),
        )
    };
    let before = told(&stage);
    assert_eq!(
        Vec::from_iter(before.iter().map(|it| it.0.caller.to_string())),
        [OWN, "203.0.113.0"]
    );
    stage.restart_agent(settings(), Vec::new());
    assert_eq!(told(&stage), before);
    stage.keep_dialling(&app, OWN, SERVICE, Outcome::Refused, 90);
    assert_eq!(told(&stage), before[..1]);
}

#[test]
fn a_scraper_of_dead_addresses_crowds_out_no_other_pods_failing_call() {
    let (mut stage, app) = caller();
    let scraper = stage.pod("scraper", |pod| {
        pod.ips = vec!["10.244.0.6".parse().unwrap()]
    });
    for _ in 0..5 {
        for index in 0..600 {
            stage.dial(
                &scraper,
                "10.244.0.6",
                &format!("tcp 10.1.{}.{}:9100", index / 200, index % 200),
                Outcome::Refused,
            );
        }
        stage.keep_dialling(&app, OWN, SERVICE, Outcome::Refused, 10);
    }
    let all = failing(&stage);
    assert!(all.len() == 33 && all.iter().any(|it| it.flow == flow(SERVICE, OWN)));
    assert!(
        stage
            .map()
            .left_out
            .count(Some("ns"), &[Part::FailingCalls])
            > 0
    );
}

/// A connect that has waited so long ends with no answer.
fn time_out(stage: &mut Stage, app: &Actor, seconds: u64) {
    stage.dial(app, OWN, OUTSIDE, Outcome::Unanswered);
    let counted = stage.kernel.calls.counted.last_mut().unwrap();
    counted.first = Moment(counted.last.0 - seconds * 1000);
}

#[test]
fn the_wait_of_a_blocking_connect_is_no_pause() {
    let (mut stage, app) = caller();
    for round in 1..=5 {
        stage.pass(127.0);
        assert_eq!(
            failing(&stage).len(),
            usize::from(round > 3),
            "round {round}"
        );
        time_out(&mut stage, &app, 127);
    }
    stage.pass(160.0);
    assert_eq!(failing(&stage), []);
}

#[test]
fn tries_that_began_before_a_success_make_no_streak_of_their_wait() {
    let (mut stage, app) = caller();
    stage.keep_dialling(&app, OWN, OUTSIDE, Outcome::Connected, 100);
    for _ in 0..4 {
        time_out(&mut stage, &app, 60);
        stage.pass(5.0);
    }
    assert_eq!(failing(&stage), []);
}

#[test]
fn a_drop_on_the_host_network_counts_for_the_pod_that_dials_also_on_its_way_to_a_probed_port() {
    let mut stage = Stage::new();
    stage.pod("server", |pod| {
        pod.containers[0]
            .probes
            .push(probe(ProbeKind::Readiness, 8080))
    });
    let client = stage.pod("client", on_host);
    stage.pass(10.0);
    for _ in 0..50 {
        stage.drop_call(
            "192.0.2.10",
            "tcp 10.244.0.5:8080",
            Some("10.96.0.7:80"),
            DropCause::Filter,
        );
        stage.keep_dialling(&client, "192.0.2.10", SERVICE, Outcome::Unanswered, 1);
    }
    let ends = Vec::from_iter(
        failing(&stage)
            .into_iter()
            .map(|it| (it.pod.unwrap().name.clone(), it.drop.is_some())),
    );
    assert_eq!(ends, [("client".into(), true), ("server".into(), true)]);
}

#[test]
fn an_outsider_that_gets_through_with_the_nodes_address_is_another_way_and_a_pod_is_none() {
    for (other, has_other_way) in [
        ("192.0.2.10", true),
        ("198.51.100.7", true),
        ("10.244.1.9", false),
    ] {
        let (mut stage, app) = caller();
        stage.listen(&app, "tcp 0.0.0.0:8080");
        for _ in 0..40 {
            stage.drop_call(
                "203.0.113.9",
                "tcp 10.244.0.5:8080",
                None,
                DropCause::Filter,
            );
            stage.call(app.netns, "tcp 10.244.0.5:8080", other);
            stage.pass(1.0);
        }
        assert_eq!(only(&stage).has_other_way, has_other_way, "{other}");
    }
}
