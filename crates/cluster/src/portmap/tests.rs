use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use portwatch_model::cluster::{ClusterView, Node};
use portwatch_model::{MappedPod, NodeMap, Owner, Time};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::*;
use crate::lock::lock;
use crate::time::Stamp;
use crate::{Cluster, scripted};

/// As release 0.1 stores it, with every field. It must never be edited.
const FORMAT_1: &str = include_str!("../../samples/portmap-1.json");

fn read_edited(edit: impl FnOnce(&mut Value)) -> Result<StoredMap, String> {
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
    let StoredMap { map, heartbeat, has_stopped } = read_edited(|status| {
        status["pools"] = json!([{"ports": "49152-65535", "owner": {"process": "turnserver"}}]);
        status["pods"][0]["workload"] = json!({"kind": "ReplicaSet", "name": "recorder", "apiVersion": "apps/v1", "uid": "5-5"});
        status["pods"][1]["static"] = json!(true);
        status["listeners"][0]["owner"]["executable"] = json!("sshd-with-a-long-name");
        status["listeners"][0]["reusePort"] = json!(true);
        status["claims"][0]["unmapped"] = json!(true);
        status["agent"]["omissions"] = json!([{"kind": "refusals", "detail": "Refused callers are not counted."}]);
        status["podPorts"] = json!([{"namespace": "shop", "pods": ["web 10.244.0.5 fd00::5"], "hostNetwork": true, "partial": true,
            "nat": true, "silentServer": "main"}]);
        status["refusals"] = json!([{"podUid": "1-1", "port": 80, "protocol": "tcp", "hostPort": true, "address": "192.0.2.10",
            "since": "2026-01-02T03:04:05.000000Z", "callers": ["within", "node", "10.244.0.9"]}]);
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

/// Each value of `stored` is in `rewritten` too.
fn assert_kept(stored: &Value, rewritten: &Value, path: &str) {
    match stored {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, it)| assert_kept(it, &rewritten[key], &format!("{path}.{key}"))),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, it)| {
            assert_kept(it, &rewritten[index], &format!("{path}[{index}]"))
        }),
        _ => assert_eq!(stored, rewritten, "{path}"),
    }
}

/// Both are from the lab, and must never be edited.
#[test]
fn the_port_map_and_the_saved_map_of_452c73b_open_whole() {
    let port_map = include_bytes!("../../samples/portmap-452c73b.json");
    let read = read_object(port_map).unwrap().1.unwrap();
    let stored: Value = serde_json::from_slice(port_map).unwrap();
    assert_kept(
        &stored["status"],
        &json!(write::status(&read.map, read.heartbeat, read.has_stopped)),
        "status",
    );

    let saved = include_bytes!("../../samples/maps-452c73b.json");
    let mut stored: Value = serde_json::from_slice(saved).unwrap();
    stored
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !["notes", "unseen"].contains(&key.as_str()));
    assert_kept(
        &stored,
        &json!(save_snapshot(&load_snapshot(saved).unwrap())),
        "",
    );
}

#[test]
fn an_earlier_finding_keeps_its_strangers_names_for_its_event_only_between_rivals() {
    for (reason, opening, is_whole) in [
        (
            "PortConflict",
            "Container main cannot bind tcp [::]:8888 on node-a: ",
            true,
        ),
        (
            "PortConflict",
            "Container main cannot bind tcp [::]:8888: ",
            false,
        ),
        ("PortShared", "", true),
        ("ReadyWithoutListener", "", false),
        ("EphemeralPortsLow", "", false),
    ] {
        let read = read_edited(|status| {
            status["findings"][0]["reason"] = json!(reason);
            status["findings"][0]["message"] = json!(format!("{opening}pod kube-system/metrics"));
        });
        let finding = read.unwrap().map.findings.remove(0).finding;
        assert_eq!(
            finding.problem.for_event(false).contains("kube-system"),
            is_whole,
            "{reason} {opening}"
        );
        assert_eq!(finding.related_pod(false).is_some(), is_whole);
    }
}

#[test]
fn release_0_1_told_of_so_reuseport_by_leaving_out_a_risk() {
    for (kind, has_risk, stored, expected) in [
        ("Deployment", false, None, true),
        ("Deployment", true, None, false),
        ("DaemonSet", false, None, false),
        ("Deployment", false, Some(false), false),
        ("DaemonSet", false, Some(true), true),
    ] {
        let read = read_edited(|status| {
            status["pods"][0]["workload"]["kind"] = json!(kind);
            status["listeners"][3]["owner"]["podUid"] = json!("1-1");
            status["listeners"][3]["reusePort"] = json!(stored);
            if has_risk {
                status["findings"][0]["reason"] = json!("HostPortUndeclared");
            }
        });
        assert_eq!(
            read.unwrap().map.listeners[3].reuse_port,
            expected,
            "{kind} {has_risk} {stored:?}"
        );
    }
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
fn a_nodes_clock_neither_keeps_a_dead_map_alive_nor_makes_a_live_one_stale() {
    let now = 1_800_000_000;
    let at = |minutes: i64| Time((now + minutes * 60) as u64 * 1000);
    for (heartbeat, manager, written, is_live) in [
        (600, "portwatch", Some(-16), false),
        (600, "portwatch", Some(-14), true),
        (-600, "portwatch", Some(-14), true),
        (-600, "velero", Some(0), false),
        (600, "velero", Some(-16), false),
        (600, "portwatch", None, false),
        (-14, "portwatch", None, true),
    ] {
        let mut json: Value = serde_json::from_str(FORMAT_1).unwrap();
        json["status"]["heartbeat"] = json!(Stamp(at(heartbeat)));
        json["metadata"]["managedFields"] = json!([
            {"manager": "kubectl-label", "time": Stamp(at(0)), "fieldsV1": {"f:metadata": {}}},
            {"manager": manager, "time": written.map(|it| Stamp(at(it))), "fieldsV1": {"f:status": {"f:heartbeat": {}}}},
        ]);
        let view = ClusterView {
            now: at(0),
            maps: [read_object(json.to_string().as_bytes()).unwrap()].into(),
            ..ClusterView::default()
        };
        let case = (heartbeat, manager, written);
        assert_eq!(view.live_map("node-a").is_some(), is_live, "{case:?}");
    }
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

#[tokio::test(start_paused = true)]
async fn a_map_is_written_on_change_at_most_every_ten_seconds_and_else_only_as_a_heartbeat() {
    let (client, requests) =
        scripted::server(|_| (200, serde_json::from_str::<Value>(FORMAT_1).unwrap()));
    let mut writer = Cluster::with(client).write_port_map("node-a");
    let map = read_edited(|_| {}).unwrap().map;
    assert_eq!(writer.inherited().await.findings, map.findings);
    for second in 0..1300 {
        writer.show(NodeMap {
            findings_cut: second.min(15),
            ..map.clone()
        });
        sleep(Duration::from_secs(1)).await;
    }
    let writes: Vec<_> = lock(&requests)
        .iter()
        .filter(|it| it.method != "GET")
        .map(|it| it.second)
        .collect();
    assert!(
        matches!(writes[..], [0, 10, 20, 610..=620, 1200..=1220]),
        "{writes:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn pods_alone_are_written_once_a_minute_and_go_along_with_any_other_change() {
    let (client, requests) =
        scripted::server(|_| (200, serde_json::from_str::<Value>(FORMAT_1).unwrap()));
    let writer = Cluster::with(client).write_port_map("node-a");
    let map = read_edited(|_| {}).unwrap().map;
    for second in 0..200 {
        let pods = vec![MappedPod {
            second_ip: None,
            name: format!("job-{second}").into(),
            ip: None,
            ports: Default::default(),
        }];
        writer.show(NodeMap {
            pods,
            findings_cut: u32::from(second >= 135),
            ..map.clone()
        });
        sleep(Duration::from_secs(1)).await;
    }
    let writes = Vec::from_iter(
        lock(&requests)
            .iter()
            .filter(|it| it.method != "GET")
            .map(|it| it.second),
    );
    assert_eq!(writes, [0, 60, 120, 135, 195]);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_nodes_map_that_went_with_its_node_is_back_within_a_minute_under_the_new_node() {
    let is_stored = AtomicBool::new(false);
    let (client, requests) = scripted::server(move |request| {
        let is_old = request.second < 100;
        match request.method.as_str() {
            _ if request.path.contains("/nodes/") => (
                200,
                json!({"metadata": {"uid": if is_old { "old" } else { "new" }}}),
            ),
            "POST" => {
                is_stored.store(!is_old, Ordering::Relaxed);
                (201, json!({"metadata": {"resourceVersion": "1"}}))
            }
            _ if is_old && request.second > 0 || is_stored.load(Ordering::Relaxed) => {
                (200, json!({"metadata": {"resourceVersion": "1"}}))
            }
            _ => (404, json!({})),
        }
    });
    let writer = Cluster::with(client).write_port_map("node-a");
    writer.show(read_edited(|_| {}).unwrap().map);
    sleep(Duration::from_secs(500)).await;
    let requests = lock(&requests);
    let writes = Vec::from_iter(requests.iter().filter(|it| it.method != "GET").map(|it| {
        let owner = &it.body["metadata"]["ownerReferences"][0]["uid"];
        (it.second, owner.as_str().unwrap())
    }));
    assert!(
        matches!(writes[..], [(0, "old"), (100..=140, "new")]),
        "{writes:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_map_is_written_again_after_a_slow_predecessors_last_and_after_no_other_write() {
    for (stopped, expected) in [(true, 2), (false, 1)] {
        let (client, requests) = scripted::server(move |request| {
            let mut map: Value = serde_json::from_str(FORMAT_1).unwrap();
            let is_anothers = request.second > 0;
            map["metadata"]["resourceVersion"] = json!(if is_anothers { "2" } else { "1" });
            map["status"]["agent"]["stopped"] = json!(is_anothers && stopped);
            (200, map)
        });
        let writer = Cluster::with(client).write_port_map("node-a");
        writer.show(read_edited(|_| {}).unwrap().map);
        sleep(Duration::from_secs(500)).await;
        let writes = lock(&requests)
            .iter()
            .filter(|it| it.method == "PUT")
            .count();
        assert_eq!(writes, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_map_says_that_the_agent_stopped_even_if_nothing_else_changed() {
    let (client, requests) =
        scripted::server(|_| (200, serde_json::from_str::<Value>(FORMAT_1).unwrap()));
    let writer = Cluster::with(client).write_port_map("node-a");
    writer.show(read_edited(|_| {}).unwrap().map);
    sleep(Duration::from_secs(1)).await;
    writer
        .finish(tokio::time::Instant::now() + Duration::from_secs(1))
        .await;
    let requests = lock(&requests);
    let writes = requests.iter().filter(|it| it.method == "PUT");
    let stored = writes.map(|it| {
        read_object(it.body.to_string().as_bytes())
            .unwrap()
            .1
            .unwrap()
    });
    assert_eq!(
        Vec::from_iter(stored.map(|it| it.has_stopped)),
        [false, true]
    );
}

#[test]
fn history_and_peers_are_written_as_they_were_read() {
    let time = "2026-01-02T03:04:05.000000Z";
    let peers = json!({"read": time, "unread": ["shop/new"], "hostUnread": true, "served": [
        {"pod": "shop/db-0", "port": 5432, "callers": ["10.0.0.7 12", "fd00::7 3", "node 2", "within 1"], "others": 4},
        {"port": 22, "callers": ["203.0.113.5 1"]}]});
    let mut history = Value::Null;
    let stored = read_edited(|status| {
        let mut finding = status["findings"][0].clone();
        finding.as_object_mut().unwrap().remove("redacted");
        history = json!({"began": time, "cutUntil": time, "findings": [{"closed": time, "finding": finding}]});
        (status["peers"], status["history"]) = (peers.clone(), history.clone());
    });
    let written = json!(write::status(&stored.unwrap().map, Time(0), false));
    assert_eq!((&written["peers"], &written["history"]), (&peers, &history));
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
        ..whole
    };
    assert_eq!(part, rest);
}

#[test]
fn only_an_old_maps_words_tell_whether_it_misses_listeners() {
    let misses = |detail: &str, flag: Value| {
        let stored = read_edited(|status| {
            status["agent"]["limits"] = json!([{"kind": "sock-diag", "detail": detail}]);
            status["agent"]["missesListeners"] = flag;
        });
        let map = stored.unwrap().map;
        let again = read::map("node-a", write::status(&map, Time(0), false)).unwrap();
        assert_eq!(again.agent, map.agent);
        map.agent.misses_listeners
    };
    let hoard = "A network namespace has over 4096 listeners, and the rest are not read.";
    assert!(misses(hoard, Value::Null) && !misses(hoard, json!(false)));
    assert!(!misses("The kernel has no udp_diag.", Value::Null) && misses("", json!(true)));
}

#[test]
fn an_old_saved_map_tells_in_a_note_that_it_lacks_services() {
    let mut saved: Value = serde_json::from_str(include_str!("../../samples/maps-1.json")).unwrap();
    let lacks = |saved: &Value| {
        load_snapshot(saved.to_string().as_bytes())
            .unwrap()
            .coverage
            .lacks_services()
    };
    assert!(!lacks(&saved));
    saved["notes"] = json!(["NodePorts and external IPs are left out: you may not list services."]);
    assert!(lacks(&saved));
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
