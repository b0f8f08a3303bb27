//! Calls that a policy denies, and that succeed.

use std::time::Duration;

use super::peers::{call, failing};
use super::policy_scenes::*;
use super::*;
use crate::answers::open_findings;
use crate::{Judge, Silence};

fn at(seconds: u64) -> Time {
    NOW + Duration::from_secs(seconds)
}

/// node-2 writes its map at that second, with a call of `front` to `web-2`.
fn written(cluster: &Cluster, second: u64, call: Call) -> Cluster {
    let mut cluster = cluster.clone().watched();
    cluster.calls(2).read = at(second);
    cluster.log(2, Some("web")).incoming.calls.push(call);
    let stored = cluster.stored(2);
    stored.heartbeat = at(second);
    stored.accepted = Accepted::all_in(&stored.map, stored.heartbeat);
    cluster
}

fn tried_at(second: u64) -> Call {
    Call {
        last: at(second),
        tried: at(second),
        ..call(FRONT, 7300, 0)
    }
}

fn calling(cluster: &Cluster, second: u64) -> Cluster {
    written(cluster, second, tried_at(second))
}

/// The open findings after a pass at that second.
fn pass(judge: &mut Judge, cluster: &Cluster, second: u64) -> Vec<Finding> {
    let view = ClusterView {
        now: at(second),
        ..cluster.0.clone()
    };
    judge.find(&view, Touched::everything());
    judge.pass(&view);
    judge
        .ledger()
        .open()
        .map(|it| Finding::clone(&it.finding))
        .collect()
}

/// Of a cluster whose call goes on for 80 s.
fn watch(cluster: &Cluster) -> (Judge, Vec<Finding>) {
    let mut judge = Judge::new(Silence::default());
    judge.inherit(None, NOW);
    assert_eq!(pass(&mut judge, &calling(cluster, 0), 0), []);
    assert_eq!(pass(&mut judge, &calling(cluster, 60), 60), []);
    let found = pass(&mut judge, &calling(cluster, 60), 80);
    (judge, found)
}

fn denying() -> Cluster {
    shop().applies(ingress(&[]))
}

#[test]
fn a_denied_call_that_goes_on_is_a_risk_on_the_policy_until_it_fails_or_is_admitted() {
    let (_, found) = watch(&denying());
    let [finding] = &found[..] else {
        panic!("{found:?}")
    };
    let start = "PolicyNotEnforced NetworkPolicy/into-web: Its ingress rules deny calls that go on succeeding: pod shop/front-1 connected to port 7300/tcp of pod shop/web-2";
    assert!(line(finding).starts_with(start), "{}", line(finding));
    assert_eq!(
        watch(&shop().applies(egress(&[]))).1[0].on.name,
        "out-of-front"
    );

    for mended in [
        written(&denying(), 90, failing(tried_at(90))),
        calling(&shop().applies(ingress(&["app=front"])), 60),
        calling(&shop(), 60),
    ] {
        assert_eq!(pass(&mut watch(&denying()).0, &mended, 100), []);
    }
}

#[test]
fn a_call_from_before_it_was_denied_proves_nothing_and_nor_does_the_end_of_its_connection() {
    let mut judge = Judge::new(Silence::default());
    assert_eq!(pass(&mut judge, &calling(&shop(), 100), 100), []);
    assert_eq!(pass(&mut judge, &calling(&denying(), 100), 110), []);
    let closed = Call {
        last: at(390),
        ..tried_at(112)
    };
    assert_eq!(pass(&mut judge, &written(&denying(), 400, closed), 400), []);
    assert_eq!(pass(&mut judge, &calling(&denying(), 410), 410).len(), 1);
}

#[test]
fn it_is_not_given_in_a_mesh_on_the_host_network_or_beside_kinds_that_were_not_read() {
    let changed = |node, workload, change: fn(&mut PodPorts)| {
        let mut cluster = denying();
        cluster.change_pod(node, workload, change);
        cluster
    };
    let mut undiscovered = denying();
    undiscovered.0.policies.other_kinds = None;
    for cluster in [
        changed(1, "front", |it| it.has_nat = true),
        changed(2, "web", |it| it.has_nat = true),
        changed(1, "front", |it| it.host_network = true),
        changed(2, "web", |it| it.labels = None),
        denying().has_pod(2, "shop/twin-1", FRONT, "app=twin"),
        denying().with_ciliums_kinds(),
        undiscovered,
        shop().applies(NetworkPolicy {
            ignore: Some("PolicyNotEnforced".into()),
            ..ingress(&[])
        }),
    ] {
        assert_eq!(watch(&cluster).1, []);
    }
}

#[test]
fn its_event_names_no_pod_of_another_namespace() {
    let (_, found) = watch(&with_front_in("bank").applies(ingress(&[])));
    assert!(found[0].problem.message.contains("bank/front-1"));
    let note = found[0].problem.for_event(false);
    assert!(!note.contains("bank") && !note.contains("front"), "{note}");
}

#[test]
fn it_outlasts_the_calls_that_the_view_has_dropped_and_the_commands_and_a_new_controller_keep_it() {
    let (mut judge, found) = watch(&denying());
    let mut thinned = calling(&denying(), 60);
    thinned.stored(2).accepted.clear();
    assert_eq!(pass(&mut judge, &thinned, 200), found);

    let mut cluster = calling(&denying(), 60);
    assert_eq!(open_findings(&cluster.0).len(), 0);
    cluster.0.log = judge.log();
    assert_eq!(
        open_findings(&cluster.0)[0].found.draft.key(),
        found[0].key()
    );
    let mut next = Judge::new(Silence::default());
    next.inherit(judge.log(), at(300));
    assert_eq!(pass(&mut next, &cluster, 300), found);
}
