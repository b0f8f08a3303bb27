//! What `why` says of failing calls, and of one caller's way.

use super::failing_scenes::*;
use super::why::{pods, verdict};
use super::*;
use crate::answers::{Evidence, Health, OneCaller, Why, why, why_from};

pub(super) fn with_front(cluster: &Cluster) -> Vec<Pod> {
    let mut all = pods(cluster);
    let mut front = Pod {
        id: pod("Deployment", "front-1"),
        ips: vec![[10, 244, 1, 9].into()],
        ..all[0].clone()
    };
    front.containers[0].ports.clear();
    all.push(front);
    all
}

pub(super) fn ask(cluster: &Cluster, kind: &str, name: &str) -> Why {
    why(
        &Evidence::new(&cluster.0, "shop", &with_front(cluster)),
        &object(kind, name),
    )
    .unwrap()
}

pub(super) fn from_front(cluster: &Cluster) -> Why {
    let pods = with_front(cluster);
    let caller = OneCaller::with_pods(&object("Deployment", "front"), &pods).unwrap();
    why_from(
        &mut Evidence::new(&cluster.0, "shop", &pods),
        &object("Service", "web"),
        &caller,
    )
    .unwrap()
}

#[track_caller]
pub(super) fn assert_answer(answer: Why, health: Health, cause: &str, words: &str) {
    let facts = Vec::from_iter(answer.walks.iter().flat_map(|it| it.facts.clone())).join(" ");
    assert_eq!(verdict(&answer.walks), (health, cause.into()), "{facts}");
    assert!(facts.contains(words), "{facts}");
}

#[test]
fn a_blocked_call_shows_at_its_caller_its_service_and_the_pod_that_it_was_for() {
    let cluster = sound(2).with_caller().fails(2, arrival());
    for (kind, name) in [
        ("Deployment", "front"),
        ("Service", "web"),
        ("Deployment", "web"),
        ("Pod", "web-2"),
    ] {
        assert_answer(
            ask(&cluster, kind, name),
            Health::Broken,
            "CallsBlocked",
            "A filter on node-2",
        );
    }
    assert_eq!(ask(&cluster, "Pod", "web-1").health(), Health::Well);
}

#[test]
fn one_callers_way_is_not_wholly_seen_where_a_callees_node_tells_of_no_failing_calls() {
    let cluster = || sound(2).with_caller();
    assert!(from_front(&cluster()).sight.is_whole());
    let blind = cluster().map(2, |map| map.failing = None);
    assert!(!from_front(&blind).sight.is_whole());
}

#[test]
fn a_fault_is_a_break_before_it_gets_its_event_and_so_is_a_call_to_a_service_that_nothing_explains()
{
    let young = sound(2).with_caller().fails(
        1,
        FailingCall {
            since: ago(40),
            ..call(SERVICE)
        },
    );
    young.assert_quiet();
    assert_answer(
        ask(&young, "Service", "web"),
        Health::Broken,
        "ServiceUnreachable",
        "pod shop/front-1",
    );
    let meshed = sound(2).with_caller().fails(
        1,
        FailingCall {
            has_own_nat: true,
            ..call(SERVICE)
        },
    );
    assert_answer(
        ask(&meshed, "Service", "web"),
        Health::Broken,
        "failing-call",
        "mesh's proxy",
    );
    let outdated = sound(2).with_caller().changed(100).fails(
        1,
        FailingCall {
            last: ago(120),
            ..call(SERVICE)
        },
    );
    assert_answer(
        ask(&outdated, "Service", "web"),
        Health::Unknown,
        "unseen",
        "has changed since",
    );
}

#[test]
fn an_optional_call_is_listed_and_leaves_the_status_alone() {
    let answer = ask(
        &sound(1).with_caller().fails(1, call(OUTSIDE)),
        "Deployment",
        "front",
    );
    assert!(answer.has_optional_calls());
    assert_answer(answer, Health::Well, "optional-call", "may be optional");
    let on_loopback = FailingCall {
        pod: Some(pod("Deployment", "web-1")),
        ..call("127.0.0.1:7301")
    };
    assert_answer(
        ask(&sound(1).fails(1, on_loopback), "Pod", "web-1"),
        Health::Well,
        "optional-call",
        "has 0.0.0.0:7300 open",
    );
}

#[test]
fn dropped_outsiders_are_a_break_only_if_none_gets_through() {
    let mut outsider = FailingCall {
        is_from_network: true,
        ..arrival()
    };
    outsider.flow.caller = [203, 0, 113, 0].into();
    let answer = |has_other_way| {
        ask(
            &sound(2).fails(
                2,
                FailingCall {
                    has_other_way,
                    ..outsider.clone()
                },
            ),
            "Service",
            "web",
        )
    };
    assert_answer(
        answer(false),
        Health::Broken,
        "outsiders-dropped",
        "203.0.113.0/24",
    );
    assert_answer(
        answer(true),
        Health::Well,
        "optional-call",
        "203.0.113.0/24",
    );
}

#[test]
fn a_node_that_tells_of_no_failing_calls_makes_the_all_clear_a_partial_one() {
    assert!(ask(&sound(2), "Pod", "web-1").sight.is_whole());
    assert!(
        !ask(&sound(2).map(2, |map| map.failing = None), "Pod", "web-1")
            .sight
            .is_whole()
    );
}

#[test]
fn one_callers_way_goes_by_its_own_calls_and_else_by_what_is_configured() {
    let watched = || sound(2).with_caller().watched();
    let having = |change: fn(&mut CallLog)| {
        let mut cluster = watched();
        let log = cluster.log(1, Some("front"));
        log.outgoing
            .calls
            .push(super::peers::call("10.96.0.7", 80, 2));
        change(log);
        from_front(&cluster)
    };
    assert_answer(from_front(&watched()), Health::Well, "", "No call was seen");
    assert_answer(having(|_| {}), Health::Well, "", "Its calls work");
    assert_answer(
        having(|log| log.has_nat = true),
        Health::Unknown,
        "mesh",
        "no further",
    );
    assert_answer(
        having(|log| log.outgoing.note_cut(NOW)),
        Health::Unknown,
        "unseen",
        "no room",
    );
    assert_answer(
        from_front(&watched().map(1, |map| map.failing = None)),
        Health::Unknown,
        "unseen",
        "reports calls on node-1",
    );
    let blocked = |pod| {
        from_front(&watched().fails(
            1,
            FailingCall {
                pod: Some(pod),
                ..dropped(call(SERVICE), DropCause::Filter, SECOND)
            },
        ))
    };
    assert_answer(
        blocked(pod("Deployment", "front-1")),
        Health::Broken,
        "CallsBlocked",
        "A filter on node-1",
    );
    assert_answer(
        blocked(pod("Deployment", "other-1")),
        Health::Well,
        "",
        "No call was seen",
    );
    assert_answer(
        from_front(&watched().fails(1, call("10.96.0.7:7300"))),
        Health::Broken,
        "CallsFailing",
        "Call port 80",
    );
}

#[test]
fn a_local_traffic_policy_breaks_the_way_only_of_a_caller_whose_node_has_no_pod() {
    for (without, health) in [(0, Health::Broken), (1, Health::Well)] {
        let mut cluster = sound(2)
            .with_caller()
            .watched()
            .endpoints(|all| _ = all.remove(without));
        cluster
            .0
            .services
            .values_mut()
            .for_each(|it| it.is_internally_local = true);
        assert_eq!(from_front(&cluster).health(), health);
    }
}
