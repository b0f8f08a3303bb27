use std::collections::BTreeSet;

use portwatch_model::Time;
use portwatch_model::cluster::ClusterView;
use serde_json::{Value, json};

use crate::portmap::tests::{FORMAT_1, read_edited};
use crate::portmap::{load_snapshot, read, read_object, save_snapshot, write};
use crate::time::Stamp;

/// Each value of `stored` is in `rewritten` too.
fn assert_kept(stored: &Value, rewritten: &Value, path: &str) {
    match stored {
        // These are in no set order.
        Value::Array(items) if path.contains(".peers.") => {
            let sorted = |items: &[Value]| {
                let words = |it: &Value| {
                    it.to_string()
                        .split([',', '[', ']'])
                        .map(String::from)
                        .collect::<BTreeSet<_>>()
                };
                BTreeSet::from_iter(items.iter().map(words))
            };
            assert_eq!(
                sorted(items),
                sorted(rewritten.as_array().unwrap()),
                "{path}"
            );
        }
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
    let port_map = include_bytes!("../../../samples/portmap-452c73b.json");
    let read = read_object(port_map).unwrap().1.unwrap();
    let stored: Value = serde_json::from_slice(port_map).unwrap();
    assert_kept(
        &stored["status"],
        &json!(write::status(&read.map, read.heartbeat, read.has_stopped)),
        "status",
    );

    let saved = include_bytes!("../../../samples/maps-452c73b.json");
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
fn the_peers_of_452c73b_are_a_sample_of_incoming_calls() {
    let port_map = read_object(include_bytes!("../../../samples/portmap-452c73b.json"));
    let saved = load_snapshot(include_bytes!("../../../samples/maps-452c73b.json"));
    for stored in saved
        .unwrap()
        .maps
        .into_values()
        .chain([port_map.unwrap().1])
    {
        let map = stored.unwrap().map;
        let calls = map.calls.unwrap();
        let incoming = calls.logs.iter().flat_map(|it| &it.incoming.calls);
        assert!(calls.is_sample && calls.logs.len() > map.pods.len());
        assert!(incoming.clone().count() > 0 && incoming.clone().all(|it| it.open > 0));
    }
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
fn an_older_map_tells_of_so_reuseport_by_leaving_out_a_risk() {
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
    let mut saved: Value =
        serde_json::from_str(include_str!("../../../samples/maps-1.json")).unwrap();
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
fn an_older_map_tells_of_a_static_pod_by_its_uid() {
    for (uid, is_static) in [
        ("0123456789abcdef0123456789abcdef", true),
        ("01234567-89ab-cdef-0123-456789abcdef", false),
    ] {
        let read = read_edited(|status| {
            status["pods"][0]["uid"] = json!(uid);
            status["listeners"][3]["owner"]["podUid"] = json!(uid);
        });
        let map = read.unwrap().map;
        assert_eq!(map.listeners[3].owner.pod().unwrap().is_static, is_static);
    }
}

#[test]
fn an_older_finding_keeps_strangers_out_of_its_event_while_it_is_silenced_too() {
    let read = read_edited(|status| {
        let finding = &status["findings"][0];
        status["silenced"] =
            json!({"findings": [{"by": {"source": "ignore", "entry": "all"}, "finding": finding}]});
    });
    let silenced = read.unwrap().map.silenced.unwrap();
    let words = &silenced.findings[0].open.finding.problem;
    assert_ne!(words.message, words.redacted);
    assert_eq!(words.for_event(false), words.redacted);
}

#[test]
fn a_migrated_map_reads_the_same_once_it_is_written_again() {
    for sample in [
        FORMAT_1,
        include_str!("../../../samples/portmap-452c73b.json"),
    ] {
        let (node, stored) = read_object(sample.as_bytes()).unwrap();
        let map = stored.unwrap().map;
        let again = read::map(&node, write::status(&map, Time(0), false));
        assert_eq!(again.unwrap(), map);
    }
}
