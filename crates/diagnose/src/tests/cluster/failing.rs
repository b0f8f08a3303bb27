//! The verdicts on failing calls. Each fault stands beside the healthy thing that looks most like it.

use super::failing_scenes::*;
use super::why::pods;
use super::*;

const BLOCKED: &str = "CallsBlocked filter Service/web";

fn rejected() -> FailingCall {
    dropped(
        FailingCall {
            outcome: Outcome::Refused,
            ..call(SERVICE)
        },
        DropCause::Filter,
        SERVICE,
    )
}

fn crashing(to: &str) -> FailingCall {
    FailingCall {
        fate: Some(CallerFate::Crashes),
        ..call(to)
    }
}

#[test]
fn a_finding_at_the_callee_explains_the_call_also_when_it_is_silenced() {
    let lost = sound(1).fails(1, call(SERVICE));
    assert_eq!(lost.verdicts(), ["ServiceUnreachable lost Service/web"]);
    let full = lost.clone().risks(
        1,
        Reason::AcceptQueueFull,
        7300,
        in_pod("Deployment", "web-1"),
    );
    full.assert_quiet();
    let silenced = full.map(1, |map| {
        let by = Silencer {
            source: SilenceSource::Ignore,
            entry: "all".into(),
        };
        let findings = vec![SilencedFinding {
            open: map.findings.remove(0),
            by,
        }];
        map.silenced = Some(Silenced {
            findings,
            ..Silenced::default()
        });
    });
    silenced.assert_quiet();
    let on_other_port = lost.risks(
        1,
        Reason::AcceptQueueFull,
        9090,
        in_pod("Deployment", "web-1"),
    );
    assert_eq!(on_other_port.verdicts().len(), 1);
}

#[test]
fn a_port_that_the_service_lacks_is_the_callers_fault_unless_the_service_has_just_changed() {
    let mut cluster = sound(1).fails(1, call("10.96.0.7:7300"));
    cluster.assert_says(
        "CallsFailing no-such-port Deployment/front",
        "Call port 80.",
    );
    cluster
        .0
        .services
        .values_mut()
        .for_each(|it| it.changed = ago(10));
    cluster.assert_quiet();
}

#[test]
fn a_caller_in_another_namespace_learns_the_services_ports_and_nothing_of_its_pods() {
    let words = &sound(1)
        .fails(1, in_namespace("bank", call("10.96.0.7:7300")))
        .warnings()[0]
        .problem;
    assert!(
        words
            .for_event(false)
            .ends_with("It has only 80/tcp. Call one of those."),
        "{words:?}"
    );
    assert!(
        !words.for_event(true).contains("80/") && !words.for_event(true).contains("web"),
        "{words:?}"
    );
}

#[test]
fn a_selector_that_matches_no_pod_is_reported_after_a_minute_with_the_workload_that_may_be_meant() {
    let empty = || sound(1).endpoints(Vec::clear).fails(1, rejected());
    for (workload, words) in [
        (
            deployment("web", 0),
            "Deployment shop/web is scaled to zero",
        ),
        (
            deployment("web", 2),
            "should have pods, but has created none",
        ),
        (
            deployment("WEB", 2),
            "The pods of Deployment shop/WEB come nearest",
        ),
        (deployment("ledger", 2), "or start the pods"),
    ] {
        empty()
            .changed(61)
            .selects(Some(Vec::new()))
            .runs(workload)
            .assert_says("ServiceUnreachable no-pods Service/web", words);
    }
    empty().changed(50).selects(Some(Vec::new())).assert_quiet();
    // A pod that waits for a node or a volume is in no EndpointSlice.
    let pending = Pod::named(pod("Deployment", "web-1"));
    empty().changed(200).assert_quiet();
    empty().changed(200).selects(None).assert_quiet();
    empty()
        .changed(200)
        .selects(Some(vec![pending.clone()]))
        .assert_quiet();
    empty()
        .changed(301)
        .selects(Some(vec![pending]))
        .assert_says(
            "ServiceUnreachable none-ready Service/web",
            "is Pending, with no node",
        );
}

fn unready_for(seconds: u64) -> Cluster {
    let mut pods = pods(&sound(1));
    pods[0].containers[0].ready = false;
    pods[0].containers[0]
        .probes
        .push(crate::tests::stage::probe(ProbeKind::Readiness, 7300));
    sound(1)
        .none_ready()
        .changed(seconds)
        .selects(Some(pods))
        .fails(1, rejected())
}

#[test]
fn pods_get_five_minutes_to_become_ready_and_the_proxys_reject_is_no_firewall() {
    unready_for(290).assert_quiet();
    unready_for(301).assert_says(
        "ServiceUnreachable none-ready Service/web",
        "fails the readiness probe of container main",
    );
    unready_for(301)
        .risks(1, Reason::PortConflict, 9, in_pod("Deployment", "web-1"))
        .assert_quiet();
}

#[test]
fn a_service_whose_pods_wait_for_another_is_not_blamed_unless_they_wait_for_itself() {
    let of_server = |to| FailingCall {
        pod: Some(pod("Deployment", "web-1")),
        ..crashing(to)
    };
    assert_eq!(
        unready_for(301).fails(1, of_server(OUTSIDE)).verdicts(),
        ["CallsFailing unanswered Deployment/web"]
    );
    assert_eq!(
        unready_for(301).fails(1, of_server(SERVICE)).verdicts(),
        ["ServiceUnreachable none-ready Service/web"]
    );
}

#[test]
fn what_was_seen_before_a_service_gained_its_endpoint_blames_nothing() {
    let seen = |last| {
        sound(1).fails(
            1,
            FailingCall {
                last: ago(last),
                ..rejected()
            },
        )
    };
    seen(1).changed(20).assert_quiet();
    // Its caller has been in a back-off since.
    seen(125).changed(120).assert_quiet();
    seen(1)
        .changed(120)
        .assert_says(BLOCKED, "service proxy has failed to update");
}

#[test]
fn a_node_with_no_local_pod_is_reported_at_once_unless_one_is_due_there() {
    let local = |change: fn(&mut Vec<Endpoint>)| {
        let mut cluster = sound(2)
            .endpoints(change)
            .fails(1, dropped(call(SERVICE), DropCause::Filter, SERVICE));
        cluster
            .0
            .services
            .values_mut()
            .for_each(|it| it.is_internally_local = true);
        cluster
    };
    let without = local(|all| _ = all.remove(0));
    without.assert_says(
        "ServiceUnreachable no-local-pod Service/web",
        "no Ready pod on node-1",
    );
    let mut starting = local(|all| all[0].state = EndpointState::Withheld);
    starting.assert_quiet();
    starting.0.now = NOW + std::time::Duration::from_secs(101);
    assert_eq!(starting.verdicts().len(), 1);
    let mut daemons = WorkloadSpec {
        replicas: Replicas::EveryNode,
        ..deployment("web", 0)
    };
    assert_eq!(without.clone().runs(daemons.clone()).verdicts().len(), 1);
    daemons
        .servers
        .iter_mut()
        .for_each(|it| it.lacks_some = true);
    without.runs(daemons).assert_quiet();
}

#[test]
fn a_full_table_is_the_callers_finding_with_the_node_and_the_setting() {
    for (cause, verdict, words) in [
        (
            DropCause::NatFull,
            "CallsFailing nat-full Deployment/front",
            "source NAT on node-1",
        ),
        (
            DropCause::ConntrackFull,
            "CallsFailing conntrack-full Deployment/front",
            "nf_conntrack_max",
        ),
    ] {
        for (to, leads_to) in [(OUTSIDE, OUTSIDE), (SERVICE, SECOND)] {
            let call = FailingCall {
                is_intermittent: true,
                ..dropped(call(to), cause, leads_to)
            };
            sound(2).fails(1, call).assert_says(verdict, words);
        }
    }
}

#[test]
fn a_drop_that_both_ends_see_is_one_event_on_what_was_dialled() {
    sound(2)
        .fails(1, call(SERVICE))
        .fails(2, arrival())
        .assert_says(BLOCKED, "A filter on node-2");
    assert_eq!(
        sound(2)
            .fails(1, call(SECOND))
            .fails(2, arrival())
            .verdicts(),
        ["CallsBlocked filter Deployment/web"]
    );
    let mut masqueraded = arrival();
    masqueraded.flow.caller = [10, 0, 0, 1].into();
    sound(2)
        .fails(1, call(SERVICE))
        .fails(2, masqueraded.clone())
        .assert_says(BLOCKED, "pod shop/front-1");
    // With no caller to tell of it, it may be an outsider's that came through a NodePort.
    sound(2).fails(2, masqueraded).assert_quiet();
}

#[test]
fn one_blocked_replica_is_found_by_its_own_node_once_the_callers_node_has_had_its_say() {
    sound(2).with_caller().fails(2, arrival()).assert_says(
        BLOCKED,
        "on their way to its pod web-2. Some calls from pod shop/front-1",
    );
    sound(2)
        .with_caller()
        .fails(
            2,
            FailingCall {
                since: ago(35),
                ..arrival()
            },
        )
        .assert_quiet();
    // Nothing in the cluster has the caller's address.
    sound(2).fails(2, arrival()).assert_quiet();
}

#[test]
fn a_stranger_that_never_got_through_is_kept_out_in_silence_and_is_never_named() {
    let blocked = |call| {
        sound(2).fails(
            1,
            in_namespace("bank", dropped(call, DropCause::Filter, SECOND)),
        )
    };
    blocked(call(SERVICE)).assert_quiet();
    for call in [cut_off(SERVICE), crashing(SERVICE)] {
        let cluster = blocked(call);
        cluster.assert_says(BLOCKED, "pod bank/front-1");
        let note = cluster.warnings()[0].problem.for_event(false).to_owned();
        assert!(
            note.contains("a pod in another namespace (10.244.1.9)") && !note.contains("front"),
            "{note}"
        );
    }
}

#[test]
fn two_hundred_calling_workloads_are_one_event() {
    let cluster = (0..200).fold(sound(2), |cluster, index| {
        let pod = Some(pod("Deployment", &format!("client{index}-1")));
        cluster.fails(
            1 + index % 2,
            FailingCall {
                pod,
                ..dropped(call(SERVICE), DropCause::Filter, SECOND)
            },
        )
    });
    cluster.assert_says(
        BLOCKED,
        "Calls from 200 workloads, among them pod shop/client0-1",
    );
}

#[test]
fn a_node_that_is_cut_off_is_one_event_and_none_once_it_is_not_ready_or_has_just_come_back() {
    let cluster = (1..=3).fold(sound(2), |cluster, last| {
        let (name, ip) = (format!("part{last}"), [10, 96, 1, last].into());
        let service = Service {
            object: object("Service", &name),
            cluster_ips: vec![ip],
            ..super::fleet::web("7300")
        };
        cluster.behind(service).fails(
            1,
            dropped(cut_off(&format!("{ip}:80")), DropCause::Filter, SECOND),
        )
    });
    cluster.assert_says(
        "CallsBlocked filter Node/node-1",
        "between it and other nodes, to 3 Services",
    );
    cluster
        .clone()
        .node(2, |it| it.readiness_changed = ago(10))
        .assert_quiet();
    cluster.node(2, |it| it.is_down = true).assert_quiet();
}

#[test]
fn an_untranslated_call_blames_the_nodes_rules_but_not_under_a_mesh() {
    let untranslated = FailingCall {
        translation: Translation::Untranslated,
        since: ago(35),
        ..call(SERVICE)
    };
    sound(2).fails(1, untranslated.clone()).assert_says(
        "ServiceUnreachable no-rule Service/web",
        "no rule on node-1",
    );
    sound(2)
        .fails(
            1,
            FailingCall {
                has_own_nat: true,
                since: ago(600),
                ..untranslated
            },
        )
        .assert_quiet();
}

#[test]
fn a_call_is_lost_only_after_two_minutes_and_where_each_callees_node_would_tell_of_a_drop() {
    let lost = || sound(2).fails(1, call(SERVICE));
    lost().assert_says(
        "ServiceUnreachable lost Service/web",
        "calls from node-1 never arrive",
    );
    sound(2)
        .fails(
            1,
            FailingCall {
                since: ago(110),
                ..call(SERVICE)
            },
        )
        .assert_quiet();
    sound(2)
        .fails(
            1,
            FailingCall {
                outcome: Outcome::Refused,
                ..call(SERVICE)
            },
        )
        .assert_quiet();
    lost().stale(2).assert_quiet();
    lost().node(2, |it| it.is_down = true).assert_quiet();
    lost().map(2, |map| map.failing = None).assert_quiet();
    lost()
        .map(2, |map| {
            map.left_out.add(Some("shop"), Part::FailingCalls, 1)
        })
        .assert_quiet();
    lost()
        .map(2, |map| {
            map.agent.limits.push(Limit {
                kind: LimitKind::Refusals,
                detail: String::new(),
            })
        })
        .assert_quiet();
}

#[test]
fn any_other_address_needs_harm() {
    const FAILING: &str = "CallsFailing unanswered Deployment/front";
    let one = |call| sound(1).fails(1, call);
    one(cut_off(OUTSIDE)).assert_says(FAILING, "They last worked at");
    one(crashing(OUTSIDE)).assert_says(FAILING, "crashes right after these calls");
    one(FailingCall {
        fate: Some(CallerFate::StaysUnready),
        ..call(OUTSIDE)
    })
    .assert_says(FAILING, "not been Ready");
    assert_eq!(
        one(dropped(cut_off(OUTSIDE), DropCause::Filter, OUTSIDE)).verdicts(),
        ["CallsBlocked filter Deployment/front"]
    );
    for harmless in [
        call(OUTSIDE),
        dropped(call(OUTSIDE), DropCause::Filter, OUTSIDE),
        crashing("127.0.0.1:4317"),
        FailingCall {
            has_other_way: true,
            ..cut_off(OUTSIDE)
        },
        FailingCall {
            has_own_nat: true,
            ..cut_off(OUTSIDE)
        },
        FailingCall {
            since: ago(45),
            ..cut_off(OUTSIDE)
        },
        FailingCall {
            pod: None,
            ..cut_off(OUTSIDE)
        },
    ] {
        one(harmless).assert_quiet();
    }
}

#[test]
fn a_call_is_one_finding_however_its_outcome_differs_between_nodes_or_changes() {
    let ending = |outcome| FailingCall {
        outcome,
        ..cut_off(OUTSIDE)
    };
    let keys = |cluster: Cluster| Vec::from_iter(cluster.warnings().iter().map(Finding::key));
    let first = keys(sound(2).fails(1, ending(Outcome::Unanswered)));
    assert_eq!(first.len(), 1);
    for outcome in [Outcome::Unreachable, Outcome::Refused] {
        assert_eq!(keys(sound(2).fails(1, ending(outcome))), first);
        let both = sound(2)
            .fails(1, ending(outcome))
            .fails(2, ending(Outcome::Unanswered));
        assert_eq!(keys(both), first);
    }
}

#[test]
fn a_crash_is_not_put_down_to_a_call_that_a_ready_replica_fails_too_or_where_there_is_another_cause()
 {
    let crashes = || sound(1).fails(1, crashing(OUTSIDE));
    let of_replica = FailingCall {
        pod: Some(pod("Deployment", "front-2")),
        fate: Some(CallerFate::CarriesOn),
        ..call(OUTSIDE)
    };
    crashes().fails(1, of_replica).assert_quiet();
    crashes()
        .none_ready()
        .changed(100)
        .fails(1, crashing(SERVICE))
        .assert_quiet();
    crashes()
        .risks(1, Reason::PortConflict, 80, in_pod("Deployment", "front-1"))
        .assert_quiet();
}

#[test]
fn a_closed_port_of_a_pod_is_spared_where_that_is_a_standby_or_is_not_ready() {
    let refused = FailingCall {
        outcome: Outcome::Refused,
        ..cut_off("10.244.2.5:6000")
    };
    let fleet = |first| Cluster::fleet(&[&[first], &["0.0.0.0:7300"]]).fails(1, refused.clone());
    fleet("0.0.0.0:7300")
        .refuse(&[2], 6000)
        .assert_says("CallsFailing refused Deployment/front", "(pod shop/web-2)");
    fleet("0.0.0.0:6000").refuse(&[2], 6000).assert_quiet();
    fleet("0.0.0.0:7300").assert_quiet();
    // A terminating pod is in no map, and still in its EndpointSlice.
    let leaving = sound(2).map(2, |map| map.pods.clear()).fails(1, refused);
    assert_eq!(leaving.verdicts().len(), 1);
    assert_eq!(
        crate::unnamed_callees(&leaving.0),
        [[10, 244, 2, 5].into()].into()
    );
    let mut asked = leaving.clone();
    asked.0.unmapped.push(Pod {
        terminating: true,
        ..pods(&leaving).remove(1)
    });
    asked.assert_quiet();
    leaving
        .endpoints(|all| all[1].state = EndpointState::Withheld)
        .assert_quiet();
}

#[test]
fn the_controller_opens_a_fault_when_its_time_is_up_asks_for_the_pods_that_it_needs_and_closes_it()
{
    let mut judge = crate::Judge::new(crate::Silence::default());
    let mut pass = |cluster: &Cluster, touched: Touched| {
        judge.find(&cluster.0, touched);
        let changes = judge.pass(&cluster.0).changes;
        (
            Vec::from_iter(changes.iter().map(|it| it.kind)),
            Vec::from_iter(judge.wanted_selections().values().copied()),
        )
    };
    let of_calls = || Touched {
        aspects: [Aspect::FailingCalls].into(),
        ..Touched::default()
    };
    let later = |mut cluster: Cluster, seconds: u64| {
        cluster.0.now = Time(NOW.0 + seconds * 1000);
        cluster
    };
    let lost = sound(1).fails(
        1,
        FailingCall {
            since: ago(100),
            ..call(SERVICE)
        },
    );
    assert_eq!(pass(&lost, Touched::default()), (vec![], vec![]));
    assert_eq!(
        pass(&later(lost, 21), Touched::default()).0,
        [ChangeKind::Opened]
    );
    let empty = later(
        sound(1)
            .endpoints(Vec::clear)
            .changed(70)
            .fails(1, rejected()),
        30,
    );
    assert_eq!(
        pass(&empty, of_calls()),
        (vec![ChangeKind::Closed], vec![ago(10)])
    );
    assert_eq!(
        pass(&later(empty.selects(Some(Vec::new())), 31), of_calls()).0,
        [ChangeKind::Opened]
    );
    assert_eq!(
        pass(&later(sound(1), 40), of_calls()),
        (vec![ChangeKind::Closed], vec![])
    );
}

#[test]
fn the_annotation_of_the_caller_or_the_service_silences() {
    let is_silenced = |cluster: &Cluster| {
        let found = crate::answers::open_findings(&cluster.0);
        Vec::from_iter(found.iter().map(|it| it.silenced.is_some()))
    };
    let annotated = PodRef {
        ignore: Some("CallsFailing:5432".into()),
        ..(*pod("Deployment", "front-1")).clone()
    };
    assert_eq!(
        is_silenced(&sound(1).fails(
            1,
            FailingCall {
                pod: Some(annotated.into()),
                ..cut_off(OUTSIDE)
            }
        )),
        [true]
    );
    let workload = WorkloadSpec {
        ignore: Some("CallsFailing".into()),
        ..deployment("front", 1)
    };
    assert_eq!(
        is_silenced(&sound(1).runs(workload).fails(1, cut_off(OUTSIDE))),
        [true]
    );
    let mut blocked = sound(2).fails(1, dropped(call(SERVICE), DropCause::Filter, SECOND));
    assert_eq!(is_silenced(&blocked), [false]);
    blocked
        .0
        .services
        .values_mut()
        .for_each(|it| it.ignore = Some("CallsBlocked:80".into()));
    assert_eq!(is_silenced(&blocked), [true]);
}
