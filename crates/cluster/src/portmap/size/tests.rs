use portwatch_model::{
    Call, CallKey, Claim, ClosedFinding, Finding, FindingLog, History, LogOwner, OpenFinding,
    PodPort, PodRef, Port, PortRange, PortSocket, Protocol, Remote, Words, Workload,
};
use serde_json::{Value, json};

use super::*;
use crate::portmap::tests::read_edited;
use crate::portmap::{log, read_object};

fn sample() -> NodeMap {
    read_edited(|_| {}).unwrap().map
}

fn pod(namespace: &str, number: usize, labels: usize) -> Arc<PodRef> {
    let labels = (0..labels).map(|it| (format!("label-{it:02}"), "v".repeat(63)));
    let own = ("pod-name".to_owned(), format!("web-{number}"));
    Arc::new(PodRef {
        namespace: namespace.into(),
        name: format!("web-{number}"),
        uid: PodUid(format!("{namespace}-{number}")),
        workload: Some(Workload {
            kind: "StatefulSet".into(),
            name: "web".into(),
            api_version: String::new(),
            uid: None,
        }),
        labels: Arc::new(labels.chain([own]).collect()),
        ignore: Some("8080".into()),
        is_static: false,
    })
}

fn claim(pod: Arc<PodRef>) -> Claim {
    Claim {
        pod,
        ..sample().claims.remove(0)
    }
}

fn warning(pod: &Arc<PodRef>, message: &str) -> OpenFinding {
    let finding = Finding {
        on: pod.object(),
        owner: Owner::in_pod(pod, None),
        holder: None,
        problem: Words::plain(message.into()),
        ..Finding::clone(&sample().findings[0].finding)
    };
    OpenFinding {
        finding: finding.into(),
        since: Time(0),
    }
}

fn mapped(namespace: &str, number: u16, ports: u16) -> MappedPod {
    let port = |offset| PodPort {
        container: "main".into(),
        process: "server".into(),
        port: Port::new(1 + number + offset).unwrap(),
        protocol: Protocol::Tcp,
        socket: PortSocket::Absent,
        declared_as: Some("a-long-name".into()),
    };
    let ports = PodPorts {
        namespace: namespace.into(),
        ports: (0..ports).map(port).collect(),
        ..PodPorts::default()
    };
    MappedPod {
        name: format!("web-{number:03}").into(),
        ip: None,
        second_ip: None,
        ports: ports.into(),
    }
}

/// The status as it is stored, and the map that a reader makes of it.
fn stored(map: &NodeMap) -> (Value, NodeMap) {
    let object =
        json!({"metadata": {"name": map.node}, "status": stored_status(map, Time(0), false)});
    let as_the_server_has_it = object.to_string().replace('&', "\\u0026");
    assert!(
        as_the_server_has_it.len() <= MAX_BYTES,
        "{}",
        as_the_server_has_it.len()
    );
    let read = read_object(as_the_server_has_it.as_bytes())
        .unwrap()
        .1
        .unwrap()
        .map;
    (object["status"].clone(), read)
}

#[test]
fn replicas_labels_are_stored_once_and_read_whole() {
    let claims = Vec::from_iter((0..3).map(|number| claim(pod("shop", number, 20))));
    let (status, read) = stored(&NodeMap {
        claims: claims.clone(),
        ..sample()
    });
    assert_eq!(status["pods"].to_string().matches("label-07").count(), 1);
    assert_eq!(read.claims, claims);
}

#[test]
fn a_pod_that_only_has_a_finding_is_stored_without_its_annotation() {
    let findings = vec![warning(&pod("shop", 1, 1), "It failed.")];
    let (_, read) = stored(&NodeMap {
        findings,
        ..sample()
    });
    let pod = read.findings[0].finding.owner.pod().unwrap();
    assert_eq!((pod.labels.len(), &pod.ignore), (2, &None));
}

#[test]
fn a_large_namespace_loses_its_details_before_its_warnings_and_a_small_one_loses_nothing() {
    let mut map = sample();
    map.pods = (0..100)
        .map(|number| mapped("large", number, 200))
        .chain([mapped("small", 0, 200)])
        .collect();
    map.findings
        .extend((0..20).map(|number| warning(&pod("large", number, 20), &"x".repeat(1000))));
    let logs = Vec::from_iter(map.pods.iter().map(|it| log_of(it, 1, 0)));
    map.calls = Some(calls_of(logs.clone()));
    let (status, read) = stored(&map);
    assert!(
        status.to_string().len() > MAX_BYTES - 2 * METADATA_BYTES,
        "the room is used"
    );
    assert_eq!(
        (read.findings.len(), &read.listeners, read.pods.len()),
        (map.findings.len(), &map.listeners, 101)
    );
    assert_eq!(read.pods_in("small"), map.pods_in("small"));
    assert!(read.pods_in("large").iter().all(|it| it.ports.is_partial));
    let kept: usize = read
        .pods_in("large")
        .iter()
        .map(|it| it.ports.ports.len())
        .sum();
    assert_eq!(
        read.left_out.count(Some("large"), &[Part::PodPorts]) as usize,
        100 * 200 - kept
    );
    let calls = read.calls.unwrap();
    assert_eq!(calls.logs, logs[100..]);
    assert_eq!(
        ["large", "small"].map(|it| calls.cuts.until(Some(it))),
        [Some(READ), None]
    );
}

const READ: Time = Time(1_800_000_000_000);

/// With so many callers that each hold connections, and so many destinations.
fn log_of(pod: &MappedPod, callers: u32, destinations: u32) -> CallLog {
    let list = |count, first: u32| CallList {
        calls: Vec::from_iter((0..count).map(|it| Call {
            key: CallKey {
                port: Port::new(15_432).unwrap(),
                protocol: Protocol::Tcp,
                remote: Remote::at(std::net::Ipv4Addr::from_bits(first + it).into()),
            },
            open: 12,
            last: Time(READ.0 - 3_600_000),
            tried: Time(READ.0 - 3_600_000 - u64::from(it % 2) * 60_000),
            failure: None,
        })),
        cut_until: None,
    };
    CallLog {
        labels: pod.ports.labels.clone(),
        incoming: list(callers, 0x0af4_6464),
        outgoing: list(destinations, 0x0a60_6464),
        ..CallLog::empty(LogOwner::Pod(pod.party(), pod.name.to_string()))
    }
}

/// Each is as long as those of a Helm chart, and is the pod's own.
fn with_labels(mut pod: MappedPod, count: usize) -> MappedPod {
    let label = |it| {
        (
            format!("app.kubernetes.io/label-{it}"),
            pod.name.to_string(),
        )
    };
    let labels = Arc::new((0..count).map(label).collect());
    Arc::make_mut(&mut pod.ports).labels = Some(labels);
    pod
}

#[test]
fn a_running_pods_labels_are_stored_once_and_those_of_one_that_has_left_are_kept() {
    let mut map = sample();
    let [running, gone] = [1, 2].map(|number| with_labels(mapped("shop", number, 1), 1));
    let departed = CallLog {
        owner: LogOwner::Departed(gone.party()),
        ..log_of(&gone, 1, 1)
    };
    map.calls = Some(calls_of(vec![log_of(&running, 1, 1), departed]));
    map.pods = vec![running];
    let (status, read) = stored(&map);
    assert_eq!((read.pods, read.calls), (map.pods, map.calls));
    assert_eq!(status.to_string().matches("label-0").count(), 2);
}

#[test]
fn a_namespace_with_long_labels_loses_some_of_those_and_another_keeps_its_own() {
    let mut map = sample();
    let crowd = (0..200).map(|number| with_labels(mapped("large", number, 1), 45));
    let quiet = with_labels(mapped("shop", 1, 1), 8);
    map.pods = crowd.chain([quiet.clone()]).collect();
    let (_, read) = stored(&map);
    let without = read.pods.iter().filter(|it| it.ports.labels.is_none());
    assert!(without.count() > 50);
    assert_eq!((read.pods.len(), read.pods.last()), (201, Some(&quiet)));
}

fn calls_of(mut logs: Vec<CallLog>) -> Arc<Calls> {
    logs.sort_by(|a, b| a.owner.cmp(&b.owner));
    Arc::new(Calls {
        read: READ,
        logs,
        ..Calls::default()
    })
}

#[test]
fn a_full_node_whose_pods_each_call_ten_services_fits_and_a_scraper_loses_only_its_own_calls() {
    for scrapers_namespace in [None, Some("shop"), Some("monitoring")] {
        let mut map = sample();
        let pods = (0..110).map(|number| with_labels(mapped("shop", number, 5), 8));
        map.pods = pods.collect();
        let logs = Vec::from_iter(map.pods.iter().map(|it| log_of(it, 10, 10)));
        let scraper = scrapers_namespace.map(|it| log_of(&mapped(it, 999, 0), 1, 5000));
        map.calls = Some(calls_of(logs.iter().cloned().chain(scraper).collect()));
        let (status, read) = stored(&map);
        let calls = read.calls.unwrap();
        let (scraper, others): (Vec<_>, Vec<_>) = calls
            .logs
            .iter()
            .cloned()
            .partition(|it| it.owner.pod() == Some("web-999"));
        assert_eq!((others, calls.cuts.until(None)), (logs, None));
        let cuts = scraper
            .first()
            .map(|it| (it.incoming.cut_until, it.outgoing.cut_until));
        assert_eq!(cuts, scrapers_namespace.map(|_| (None, Some(READ))));
        assert!(status["peers"]["unread"].is_null());
    }
}

#[test]
fn findings_and_host_ports_that_are_cut_are_counted_also_for_an_older_reader() {
    let mut map = sample();
    let pods = Vec::from_iter((0..300).map(|number| pod("large", number, 20)));
    map.findings
        .extend(pods.iter().map(|pod| warning(pod, &"&".repeat(1000))));
    map.claims.extend(pods.into_iter().map(claim));
    let (_, read) = stored(&map);
    let lost = (map.findings.len() - read.findings.len()) as u32;
    assert!(lost > 200 && read.findings[0].finding.key() == map.findings[0].finding.key());
    assert_eq!(read.findings_cut - map.findings_cut, lost);
    assert_eq!(
        read.left_out.0[&Some("large").into()],
        [(Part::Warnings, lost), (Part::HostPorts, 300)].into()
    );
    let ports = |map: &NodeMap| map.cuts.iter().map(|it| it.ports).sum::<u32>();
    assert_eq!(ports(&read) - ports(&map), 300);
}

#[test]
fn neither_many_namespaces_nor_the_nodes_own_settings_swell_the_map() {
    let mut map = sample();
    let namespace = |number| format!("{number:063}");
    map.findings
        .extend((0..2000).map(|number| warning(&pod(&namespace(number), 0, 0), "It failed.")));
    map.ephemeral.reserved = (1..30_000)
        .filter_map(|it| Port::new(2 * it))
        .map(PortRange::only)
        .collect();
    let (_, read) = stored(&map);
    let lost = (map.findings.len() - read.findings.len()) as u32;
    let count = |map: &NodeMap| map.left_out.count(None, &[Part::Warnings, Part::Risks]);
    assert_eq!(count(&read) - count(&map), lost);
    assert!(lost > 1000 && !read.cuts.is_empty());
}

#[test]
fn the_controllers_log_has_a_total_too() {
    let large =
        Vec::from_iter((0..200).map(|number| warning(&pod("large", number, 0), &"&".repeat(1000))));
    let small = warning(&pod("small", 0, 0), "It failed.");
    let closed = large.iter().chain([&small]).map(|it| ClosedFinding {
        finding: it.finding.clone(),
        since: Time(0),
        closed: Time(1000),
    });
    let history = History {
        closed: closed.collect(),
        ..History::default()
    };
    let status = log::stored::Status::fitted(
        &FindingLog {
            open: large,
            history,
            ..FindingLog::default()
        },
        Time(0),
    );
    let json = json!(status);
    assert!((500_000..=512 * 1024).contains(&bytes(&status)) && json["cutUntil"].is_string());
    assert!(json["findings"].to_string().contains("small"));
}
