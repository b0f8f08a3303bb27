use portwatch_model::{
    Direction, FailingCall, Flow, Listener, MappedPod, Outcome, Port, Protocol, Refusal, Time,
    Translation,
};

use super::*;
use crate::lock::lock;
use crate::portmap::read_object;
use crate::portmap::tests::{FORMAT_1, read_edited};
use crate::scripted::{self, Answer, END_OF_LIST, Request};

/// Changes a map at a second.
type Edit<'a> = &'a dyn Fn(&mut NodeMap, u16);

fn with_listener(map: &NodeMap, port: u16, fixed: bool) -> NodeMap {
    let (mut map, mut listener) = (
        map.clone(),
        Listener {
            fixed,
            ..map.listeners[0].clone()
        },
    );
    listener.binding.port = Port::new(port).unwrap();
    map.listeners.push(listener);
    map
}

/// The seconds of the writes, where the map is made anew in each of 300.
async fn writes_of(map_at: impl Fn(&NodeMap, u16) -> NodeMap) -> Vec<u64> {
    let (client, requests) =
        scripted::server(|_| (200, serde_json::from_str::<Value>(FORMAT_1).unwrap()));
    let (writer, map) = (
        Cluster::with(client).write_port_map("node-a"),
        read_edited(|_| {}).unwrap().map,
    );
    for second in 0..300 {
        writer.show(map_at(&map, second));
        sleep(Duration::from_secs(1)).await;
    }
    seconds_of_writes(&lock(&requests))
}

#[tokio::test(start_paused = true)]
async fn ports_that_the_kernel_chose_are_written_once_a_minute() {
    let writes = writes_of(|map, second| with_listener(map, 40_000 + second, false)).await;
    assert_eq!(writes, [0, 60, 120, 180, 240]);
}

#[tokio::test(start_paused = true)]
async fn what_comes_and_goes_is_news_only_the_first_time_unless_it_is_a_finding() {
    let refusal = |map: &NodeMap, second: u16| Refusal {
        pod: None,
        is_host_port: false,
        called: map.listeners[0].binding,
        since: Time(u64::from(second / 25) * 25_000),
        callers: Vec::new(),
    };
    let flapping = |change: Edit, map: &NodeMap, second: u16| {
        let mut map = map.clone();
        if second / 25 % 2 == 1 {
            change(&mut map, second);
        }
        map
    };
    let fail_a_call = |map: &mut NodeMap, _| {
        map.failing = Some(vec![failing_call(0)]);
    };
    let harmless: [Edit; 4] = [
        &fail_a_call,
        &|map, _| *map = with_listener(map, 8080, true),
        &|map, _| map.claims[0].bound = false,
        &|map, second| map.refusals.push(refusal(map, second)),
    ];
    for change in harmless {
        let writes = writes_of(|map, second| flapping(change, map, second)).await;
        assert_eq!(writes[..3], [0, 25, 50]);
        assert!(
            writes.len() > 4 && writes[2..].windows(2).all(|it| it[1] - it[0] >= 60),
            "{writes:?}"
        );
    }
    let writes =
        writes_of(|map, second| flapping(&|map, _| map.findings.clear(), map, second)).await;
    assert_eq!(writes, Vec::from_iter((0..300).step_by(25)));
}

#[tokio::test(start_paused = true)]
async fn a_map_is_written_on_change_at_most_every_ten_seconds_and_else_only_as_a_heartbeat() {
    let (client, requests) =
        scripted::server(|_| (200, serde_json::from_str::<Value>(FORMAT_1).unwrap()));
    let mut writer = Cluster::with(client).write_port_map("node-a");
    let map = read_edited(|_| {}).unwrap().map;
    assert_eq!(writer.inherited().await.findings, map.findings);
    for second in 0..1300 {
        writer.show(with_listener(&map, 1 + second.min(15), true));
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
            ..with_listener(&map, 1 + u16::from(second >= 135), true)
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

/// The scripted server's watches go silent, and so are renewed after this many seconds. That is when they can report a change.
const RENEWAL: u64 = 100;

fn is_watch(request: &Request) -> bool {
    request.query.contains("watch=true")
}

fn version(number: &str) -> Value {
    json!({"metadata": {"name": "node-a", "resourceVersion": number}})
}

/// A watch that lists version 1, and reports this change once.
fn watch_with(request: &Request, change: &str, number: &str) -> Answer {
    let line = |kind, number| scripted::line(kind, version(number));
    match request.second {
        0 => Answer::watch(&[&line("ADDED", "1"), END_OF_LIST]),
        RENEWAL => Answer::watch(&[&line(change, number)]),
        _ => Answer::watch(&[]),
    }
}

/// The requests for a map that does not change, until shortly before its heartbeat, and the limits by then.
async fn quiet_node(
    script: impl Fn(&Request) -> Answer + Send + Sync + 'static,
) -> (Vec<Request>, Vec<portwatch_model::Limit>) {
    let (client, requests) = scripted::server(script);
    let cluster = Cluster::with(client);
    let writer = cluster.write_port_map("node-a");
    writer.show(read_edited(|_| {}).unwrap().map);
    sleep(Duration::from_secs(500)).await;
    (std::mem::take(&mut lock(&requests)), cluster.limits())
}

fn seconds_of_writes(requests: &[Request]) -> Vec<u64> {
    let writes = requests.iter().filter(|it| it.method != "GET");
    writes.map(|it| it.second).collect()
}

#[tokio::test(start_paused = true)]
async fn a_map_that_went_with_its_node_is_back_at_once_under_the_new_node() {
    let (requests, _) = quiet_node(|request| {
        let uid = if request.second < RENEWAL {
            "old"
        } else {
            "new"
        };
        match request.method.as_str() {
            _ if is_watch(request) => watch_with(request, "DELETED", "2"),
            _ if request.path.contains("/nodes/") => {
                (200, json!({"metadata": {"uid": uid}})).into()
            }
            "POST" => (201, version("1")).into(),
            _ => (404, json!({})).into(),
        }
    })
    .await;
    let writes = Vec::from_iter(requests.iter().filter(|it| it.method != "GET").map(|it| {
        let owner = &it.body["metadata"]["ownerReferences"][0]["uid"];
        (it.second, owner.as_str().unwrap())
    }));
    assert_eq!(writes, [(0, "old"), (RENEWAL, "new")]);
}

#[tokio::test(start_paused = true)]
async fn a_map_that_went_while_the_watch_was_broken_is_back_with_the_next_list() {
    let (requests, _) = quiet_node(|request| match request.method.as_str() {
        _ if is_watch(request) && request.second < 60 => (429, json!({})).into(),
        _ if is_watch(request) && request.second < 100 => Answer::watch(&[END_OF_LIST]),
        _ if is_watch(request) => Answer::watch(&[]),
        _ if request.path.contains("/nodes/") => (200, json!({})).into(),
        "POST" => (201, version("1")).into(),
        _ => (404, json!({})).into(),
    })
    .await;
    let writes = seconds_of_writes(&requests);
    assert!(matches!(writes[..], [0, 60..=90]), "{writes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_map_is_written_again_after_a_slow_predecessors_last_and_after_no_other_write() {
    for (status, stopped, expected) in [
        (200, true, &[0, RENEWAL][..]),
        (200, false, &[0]),
        // What cannot be read may be such a last map.
        (500, false, &[0, RENEWAL]),
    ] {
        let (requests, _) = quiet_node(move |request| {
            if is_watch(request) {
                return watch_with(request, "MODIFIED", "2");
            }
            let mut map: Value = serde_json::from_str(FORMAT_1).unwrap();
            let is_anothers = request.second > 0 && request.method == "GET";
            map["metadata"]["resourceVersion"] = json!(if is_anothers { "2" } else { "1" });
            map["status"]["agent"]["stopped"] = json!(is_anothers && stopped);
            (if is_anothers { status } else { 200 }, map).into()
        })
        .await;
        assert_eq!(seconds_of_writes(&requests), expected, "{status} {stopped}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quiet_agent_only_watches_the_metadata_of_its_own_map() {
    let (requests, limits) = quiet_node(|request| {
        if is_watch(request) {
            return watch_with(request, "MODIFIED", "1");
        }
        (200, version("1")).into()
    })
    .await;
    let written = requests.iter().position(|it| it.method == "PUT").unwrap();
    let later = &requests[written + 1..];
    assert!(later.len() > 1 && limits.is_empty());
    for request in later {
        assert!(is_watch(request), "{} {}", request.method, request.path);
        assert!(
            request
                .query
                .contains("fieldSelector=metadata.name%3Dnode-a")
        );
        assert!(request.accept.contains("as=PartialObjectMetadata;"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_may_not_watch_its_map_says_so_and_writes_it_all_the_same() {
    let (requests, limits) =
        quiet_node(|request| (if is_watch(request) { 403 } else { 200 }, version("1")).into())
            .await;
    assert_eq!(seconds_of_writes(&requests), [0]);
    assert_eq!(limits[0].kind, LimitKind::PortMap);
    assert!(limits[0].detail.starts_with("Cannot watch portmaps"));
}

#[tokio::test(start_paused = true)]
async fn a_trial_reports_a_map_that_it_cannot_read_until_it_can_and_then_asks_no_more() {
    let (client, requests) = scripted::server(|request| {
        let status = if request.second < 30 { 403 } else { 404 };
        (status, json!({}))
    });
    let cluster = Cluster::with(client);
    let mut writer = cluster.inherit_port_map("node-a");
    writer.show(read_edited(|_| {}).unwrap().map);
    sleep(Duration::from_secs(20)).await;
    assert!(
        cluster.limits()[0]
            .detail
            .starts_with("Cannot read this node's PortMap")
    );
    writer.inherited().await;
    let asked = lock(&requests).len();
    sleep(Duration::from_secs(500)).await;
    assert_eq!((lock(&requests).len(), cluster.limits()), (asked, vec![]));
}

fn failing_call(second: u64) -> FailingCall {
    FailingCall {
        pod: None,
        direction: Direction::Outgoing,
        flow: Flow {
            caller: [192, 0, 2, 10].into(),
            called: [10, 96, 0, 7].into(),
            port: Port::new(80).unwrap(),
            protocol: Protocol::Tcp,
        },
        is_from_network: false,
        outcome: Outcome::Refused,
        drop: None,
        translation: Translation::Unknown,
        since: Time(0),
        last: Time(second * 1000),
        worked: None,
        is_intermittent: false,
        has_other_way: false,
        has_own_nat: false,
        fate: None,
        confirmations: 0,
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_goes_on_failing_alike_causes_no_write() {
    let writes = writes_of(|map, second| NodeMap {
        failing: Some(vec![failing_call(second.into())]),
        ..map.clone()
    })
    .await;
    assert_eq!(writes, [0]);
}
