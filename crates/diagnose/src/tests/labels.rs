//! What the map has for NetworkPolicies to be judged by.

use std::sync::Arc;
use std::time::Duration;

use super::stage::*;
use crate::Settings;

fn labelled(stage: &mut Stage) -> Actor {
    let server = stage.pod("web", |pod| {
        Arc::make_mut(&mut pod.id).labels = Arc::new([("tier".into(), "front".into())].into())
    });
    stage.listen(&server, "tcp 0.0.0.0:80");
    stage.pass(30.0);
    server
}

fn pods_log(stage: &Stage) -> CallLog {
    let calls = stage.map().calls.unwrap();
    let mut logs = calls.logs.iter();
    logs.rfind(|it| it.owner != LogOwner::Node).unwrap().clone()
}

#[test]
fn a_pods_labels_follow_its_changes_and_outlive_it() {
    let mut stage = Stage::new();
    let server = labelled(&mut stage);
    let tier = |labels: &Option<Arc<cluster::Labels>>| labels.as_ref().unwrap()["tier"].clone();
    assert_eq!(tier(&stage.map().pods[0].ports.labels), "front");
    stage.edit(&server, |pod| {
        Arc::make_mut(&mut pod.id).labels = Arc::new([("tier".into(), "back".into())].into())
    });
    stage.pass(30.0);
    assert_eq!(tier(&stage.map().pods[0].ports.labels), "back");
    stage.delete(&server);
    stage.pass(60.0);
    let log = pods_log(&stage);
    assert!(matches!(log.owner, LogOwner::Departed(_)));
    assert_eq!(tier(&log.labels), "back");
}

#[test]
fn a_map_that_keeps_calls_out_has_no_labels_of_its_pods() {
    let mut stage = Stage::with(Settings {
        peers: false,
        ..settings()
    });
    labelled(&mut stage);
    assert_eq!(stage.map().pods[0].ports.labels, None);
}

#[test]
fn the_end_of_an_old_connection_is_no_new_try() {
    let mut stage = Stage::new();
    let server = labelled(&mut stage);
    let call = flow("tcp 10.244.0.5:80", "10.244.0.9");
    stage.count(server.source(), Sighting::Accepted, call, [1, 0]);
    stage.pass(300.0);
    stage.count(server.source(), Sighting::Accepted, call, [0, 1]);
    stage.pass(40.0);
    let call = &pods_log(&stage).incoming.calls[0];
    assert_eq!(call.last.since(call.tried), Duration::from_secs(300));
}
