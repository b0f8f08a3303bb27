use portwatch_model::cluster::{ClusterView, Node};
use portwatch_model::{NodeMap, Owner, Time};
use serde_json::{Value, json};

use super::*;

/// As release 0.1 stores it, with every field. It must never be edited.
pub(super) const FORMAT_1: &str = include_str!("../../samples/portmap-1.json");

pub(super) fn read_edited(edit: impl FnOnce(&mut Value)) -> Result<StoredMap, String> {
    let mut json: Value = serde_json::from_str(FORMAT_1).unwrap();
    edit(&mut json["status"]);
    read_object(json.to_string().as_bytes()).unwrap().1
}

#[test]
fn format_1_is_read_and_written_without_loss() {
    let StoredMap {
        map,
        heartbeat,
        has_stopped,
        ..
    } = read_edited(|_| {}).unwrap();
    assert_eq!(heartbeat, Time(1_767_323_045_000));
    let owners: Vec<_> = map
        .listeners
        .iter()
        .map(|it| format!("{} {}", it.binding, it.owner.key()))
        .collect();
    assert_eq!(
        owners,
        [
            "tcp [::]:22 unit ssh.service",
            "tcp 0.0.0.0:111 unknown",
            "udp 0.0.0.0:8472 kernel",
            "tcp 127.0.0.1:8888 pod 2-2",
            "tcp [::]:40001 pod 3-3"
        ]
    );
    assert!(matches!(map.listeners[4].owner, Owner::UnlistedPod { .. }) && !map.listeners[4].fixed);
    assert_eq!((map.claims[0].bound, map.claims[1].bound), (true, false));
    assert_eq!(
        map.findings[0].finding.key().to_string(),
        "PortConflict\nPod billing/recorder-7d4-hhn 1-1\n\ntcp\n8888\npod\npod 2-2"
    );
    let mut original: Value = serde_json::from_str(FORMAT_1).unwrap();
    let conflict = &mut original["status"]["findings"][0];
    conflict["withoutStrangers"] = conflict["redacted"].clone();
    assert_eq!(
        serde_json::to_value(write::status(&map, heartbeat, has_stopped)).unwrap(),
        original["status"]
    );
}

#[test]
fn the_fields_added_to_format_1_are_read_and_written_without_loss() {
    let mut expected = Value::Null;
    let StoredMap { map, heartbeat, has_stopped, .. } = read_edited(|status| {
        status["pools"] = json!([{"ports": "49152-65535", "owner": {"process": "turnserver"}}]);
        status["pods"][0]["workload"] = json!({"kind": "ReplicaSet", "name": "recorder", "apiVersion": "apps/v1", "uid": "5-5"});
        status["pods"][1]["static"] = json!(true);
        status["listeners"][0]["owner"]["executable"] = json!("sshd-with-a-long-name");
        status["listeners"][0]["reusePort"] = json!(true);
        status["claims"][0]["unmapped"] = json!(true);
        status["findings"][0]["others"] = json!(3);
        status["leftOut"] = json!([{"node": true, "counts": {"hostPorts": 1}}, {"namespace": "jobs", "counts": {"peers": 9, "warnings": 2}},
            {"counts": {"pods": 4}}]);
        status["agent"]["omissions"] = json!([{"kind": "refusals", "detail": "Refused callers are not counted."}]);
        status["podPorts"] = json!([{"namespace": "shop", "pods": ["web 10.244.0.5 fd00::5"], "hostNetwork": true, "partial": true,
            "nat": true, "silentServer": "main"}]);
        status["refusals"] = json!([{"podUid": "1-1", "port": 80, "protocol": "tcp", "hostPort": true, "address": "192.0.2.10",
            "since": "2026-01-02T03:04:05.000000Z", "callers": ["within", "node", "10.244.0.9"]}]);
        let at = "2026-01-02T03:04:05.000000Z";
        status["failingCalls"] = json!([
            {"podUid": "1-1", "from": "10.244.0.5", "to": "10.96.0.7", "port": 80, "protocol": "tcp", "outcome": "unanswered", "drop": "filter",
                "inPod": true, "leadsTo": "[fd00::9]:8080", "since": at, "last": at, "worked": at, "intermittent": true, "otherWay": true, "nat": true, "caller": "crashes"},
            {"incoming": true, "from": "203.0.113.0", "network": true, "to": "192.0.2.10", "port": 53, "protocol": "udp", "outcome": "dropped",
                "leadsTo": "192.0.2.10:53", "since": at, "last": at}]);
        status["losses"] = json!([{"podUid": "1-1", "podCreated": at, "phase": "stop", "port": 80, "protocol": "tcp", "portName": "http", "guarded": true, "at": at}]);
        status["findings"][0]["rivals"] = json!(true);
        let finding = &status["findings"][0];
        status["silenced"] = json!({"ignore": ["53/udp"], "ignoreProcesses": ["dnsmasq"], "cut": 2, "findings": [
            {"by": {"source": "ignore", "entry": "all"}, "finding": finding},
            {"by": {"source": "template", "object": "Deployment/recorder", "entry": "8888"}, "finding": finding}]});
        expected = status.clone();
    })
    .unwrap();
    assert_eq!(
        serde_json::to_value(write::status(&map, heartbeat, has_stopped)).unwrap(),
        expected
    );
}

#[test]
fn a_later_releases_fields_are_passed_over_and_its_reasons_are_kept() {
    for (warnings, risks, expected) in [(1, 1, "warning"), (0, 2, "risk"), (0, 1, "warning")] {
        let later = read_edited(|status| {
            status["novelty"] = json!({"a": 1});
            status["findings"][0]["reason"] = json!("PortHaunted");
            status["findings"][0]["protocol"] = json!("quic");
            status["counts"] = json!({"warnings": warnings, "risks": risks});
        });
        let map = later.unwrap().map;
        let (finding, known) = (&map.findings[0].finding, read_edited(|_| {}).unwrap().map);
        assert_eq!(finding.problem, known.findings[0].finding.problem);
        assert_eq!(finding.reason.severity().as_str(), expected);
        let saved = json!(write::status(&map, Time(0), false));
        assert_eq!(saved["findings"][0]["reason"], "PortHaunted");
    }
}

#[test]
fn a_later_releases_cause_keeps_its_spelling() {
    let later = read_edited(|status| status["findings"][0]["cause"] = json!("Ghost-of-2040"));
    let map = later.unwrap().map;
    assert_eq!(map.findings[0].finding.cause.to_string(), "Ghost-of-2040");
    let saved = json!(write::status(&map, Time(0), false));
    assert_eq!(saved["findings"][0]["cause"], "Ghost-of-2040");
}

#[test]
fn another_format_is_refused_by_its_number() {
    let expected = Err("it has format 2, which needs a newer portwatch".into());
    assert_eq!(read_edited(|status| status["format"] = json!(2)), expected);
    assert_eq!(
        read_edited(|status| *status = json!({"format": 2})),
        expected
    );
}

#[test]
fn text_from_a_map_cannot_drive_a_terminal() {
    let map = read_edited(|status| status["listeners"][0]["owner"]["process"] = json!("\x1b[2J\n"))
        .unwrap()
        .map;
    assert_eq!(
        map.listeners[0].owner.program().unwrap().name,
        r"\x1b[2J\x0a"
    );
}

#[test]
fn a_pods_labels_cannot_swell_the_map() {
    let labels: Value = (0..10_000)
        .map(|index| (format!("key-{index}"), "value"))
        .collect();
    let StoredMap {
        map,
        heartbeat,
        has_stopped,
        ..
    } = read_edited(|status| status["pods"][0]["labels"] = labels).unwrap();
    assert!(
        serde_json::to_vec(&write::status(&map, heartbeat, has_stopped))
            .unwrap()
            .len()
            < 5000
    );
}

#[test]
fn a_saved_view_loads_as_it_was_also_from_release_0_1() {
    let service = json!({"metadata": {"namespace": "shop", "name": "web"}, "spec": {"selector": {"app": "web"},
        "ports": [{"port": 80, "nodePort": 31000}], "externalIPs": ["10.0.0.1"], "healthCheckNodePort": 31001, "ipFamilies": ["IPv4"]}});
    let service = serde_json::from_value::<crate::objects::Service>(service)
        .unwrap()
        .into_model();
    let node = json!({"metadata": {"name": "node-a", "labels": {"pool": "edge"}}, "spec": {"unschedulable": true},
        "status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.1"}]}});
    let node = serde_json::from_value::<crate::objects::Node>(node)
        .unwrap()
        .into_model();
    let mut view = ClusterView {
        now: Time(5000),
        nodes: [
            ("node-a".into(), node),
            (
                "node-b".into(),
                Node {
                    name: "node-b".into(),
                    ..Node::default()
                },
            ),
        ]
        .into(),
        maps: [("node-a".into(), read_edited(|_| {}))].into(),
        services: [(service.object.key(), service)].into(),
        ..ClusterView::default()
    };
    assert_eq!(
        load_snapshot(&serde_json::to_vec(&save_snapshot(&view)).unwrap()),
        Ok(view.clone())
    );
    view.maps.clear();
    view.coverage.unlisted = vec!["workloads".into()];
    assert_eq!(
        load_snapshot(include_bytes!("../../samples/maps-1.json")),
        Ok(view)
    );
}

#[test]
fn history_and_peers_are_written_as_they_were_read() {
    let time = "2026-01-02T03:04:05.000000Z";
    let peers = json!({"read": time, "unread": ["shop/new"], "hostUnread": true, "served": [
        {"port": 22, "callers": ["203.0.113.5 1"]},
        {"pod": "shop/db-0", "port": 5432, "callers": ["10.0.0.7 12", "fd00::7 3", "node 2", "within 1"], "others": 4}]});
    let mut history = Value::Null;
    let stored = read_edited(|status| {
        let mut finding = status["findings"][0].clone();
        finding.as_object_mut().unwrap().remove("redacted");
        history = json!({"began": time, "cutUntil": time, "findings": [{"closed": time, "finding": finding}],
            "cuts": [{"node": true, "until": time}, {"namespace": "shop", "until": time}, {"until": time}]});
        (status["peers"], status["history"]) = (peers.clone(), history.clone());
    });
    let written = json!(write::status(&stored.unwrap().map, Time(0), false));
    assert_eq!((&written["peers"], &written["history"]), (&peers, &history));
}

#[test]
fn calls_are_written_as_they_were_read_and_those_that_are_open_are_the_peers() {
    let time = "2026-01-02T03:04:05.000000Z";
    let calls = json!({"since": time, "read": time, "pauses": [{"from": time, "until": time}], "cuts": [{"namespace": "jobs", "until": time}], "logs": [
        {"incoming": ["203.0.113.0/24 22 0 open=2"], "outgoingCut": time},
        {"namespace": "shop", "workload": "StatefulSet/db", "pod": "db-0", "nat": true, "unread": true, "addresses": ["10.0.0.5 900"],
            "incoming": ["within 5432 7", "node 5432 -3 open=1", "fd00::7 5432 60 open=3", "10.0.0.7 5433/udp 1 failed=dropped since=50 drop=filter in-pod lasting"],
            "outgoing": ["10.96.0.1 443 2 failed=refused since=9 worked=30"]},
        {"namespace": "shop", "pod": "once", "departed": true, "hostNetwork": true},
        {"namespace": "shop", "workload": "CronJob/backup", "departed": true, "addresses": ["10.0.0.9 500 400"], "incomingCut": time}]});
    let stored = read_edited(|status| status["calls"] = calls.clone());
    let written = json!(write::status(&stored.unwrap().map, Time(0), false));
    assert_eq!(written["calls"], calls);
    assert_eq!(
        written["peers"],
        json!({"read": time, "unread": ["shop/db-0"], "served": [
            {"port": 22, "others": 2}, {"pod": "shop/db-0", "port": 5432, "callers": ["fd00::7 3", "node 1"]}]})
    );
}

#[test]
fn a_call_in_a_later_releases_form_counts_as_cut_and_a_later_word_is_passed_over() {
    let time = "2026-01-02T03:04:05.000000Z";
    let log = json!({"incoming": ["node 22 0 open=2 bytes=9"], "outgoing": ["10.0.0.1 80 0 failed=throttled since=0", "unix:x", ""]});
    let stored =
        read_edited(|status| status["calls"] = json!({"since": time, "read": time, "logs": [log]}));
    let calls = stored.unwrap().map.calls.unwrap();
    let (incoming, outgoing) = (&calls.logs[0].incoming, &calls.logs[0].outgoing);
    assert_eq!((incoming.calls[0].open, incoming.cut_until), (2, None));
    assert_eq!(
        (outgoing.calls.len(), outgoing.cut_until),
        (0, Some(calls.read))
    );
}

#[test]
fn a_cut_in_the_history_that_names_no_namespace_may_be_anyones() {
    let time = "1970-01-01T00:00:02.000000Z";
    let stored = read_edited(|status| status["history"] = json!({"began": time, "cutUntil": time}));
    let cuts = stored.unwrap().map.history.unwrap().cuts;
    assert!(cuts.until(Some("shop")).is_some() && cuts.until(Some("shop")) == cuts.until(None));
}

#[test]
fn the_host_part_of_a_map_has_all_its_host_ports() {
    let whole = read_edited(|_| {}).unwrap().map;
    let part = read_host_part(FORMAT_1.as_bytes()).unwrap().1.unwrap().map;
    let bindings = |map: &NodeMap| {
        Vec::from_iter(
            map.listeners
                .iter()
                .map(|it| (it.binding, it.owner.clone())),
        )
    };
    assert_eq!(bindings(&part), bindings(&whole));
    let rest = NodeMap {
        listeners: part.listeners.clone(),
        findings: Vec::new(),
        findings_cut: 0,
        left_out: Default::default(),
        ..whole
    };
    assert_eq!(part, rest);
}

#[test]
fn a_port_that_cannot_be_read_is_not_taken_for_free() {
    let misses = |edit: fn(&mut Value)| read_edited(edit).unwrap().map.agent.misses_listeners;
    assert!(!misses(|_| {}));
    assert!(misses(
        |status| status["listeners"][0]["protocol"] = json!("tpc")
    ));
    assert!(misses(
        |status| status["claims"][0]["podUid"] = json!("nobody")
    ));
}
