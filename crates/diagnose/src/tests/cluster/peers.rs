//! Who calls whom, joined from both ends' nodes.

use std::time::Duration;

use super::fleet::{address_on, web};
use super::why::pods;
use super::*;
use crate::answers::*;

pub(super) const INCOMING: Asking = Asking {
    direction: Some(Direction::Incoming),
    port: None,
    protocol: None,
    since: None,
};
const OUTGOING: Asking = Asking {
    direction: Some(Direction::Outgoing),
    ..INCOMING
};
const CLUSTER_IP: &str = "10.96.0.7";

fn ago(seconds: u64) -> Time {
    NOW.before(Duration::from_secs(seconds))
}

/// It worked 10 s ago.
pub(super) fn call(remote: &str, number: u16, open: u32) -> Call {
    let remote = remote.parse().map_or(Remote::One(Caller::Node), Remote::at);
    Call {
        key: CallKey {
            port: port(number),
            protocol: Protocol::Tcp,
            remote,
        },
        open,
        last: ago(10),
        tried: ago(10),
        failure: None,
    }
}

pub(super) fn failing(call: Call) -> Call {
    let failure = CallFailure {
        outcome: Outcome::Unanswered,
        drop: None,
        since: ago(90),
        worked: None,
        is_lasting: true,
    };
    Call {
        failure: Some(failure.into()),
        ..call
    }
}

impl Cluster {
    /// Each node has watched its own and its pods' calls for an hour, and seen none.
    pub(super) fn watched(mut self) -> Cluster {
        for StoredMap { map, .. } in self.0.maps.values_mut().flatten() {
            let of_pod = |pod: &MappedPod| CallLog {
                labels: pod.ports.labels.clone(),
                host_network: pod.ports.host_network,
                leases: pod
                    .addresses()
                    .map(|ip| Lease {
                        ip,
                        from: Time(0),
                        until: None,
                    })
                    .collect(),
                ..CallLog::empty(LogOwner::Pod(pod.party(), pod.name.to_string()))
            };
            let logs = [CallLog::empty(LogOwner::Node)]
                .into_iter()
                .chain(map.pods.iter().map(of_pod))
                .collect();
            map.calls = Some(
                Calls {
                    since: ago(3600),
                    read: NOW,
                    logs,
                    ..Calls::default()
                }
                .into(),
            );
        }
        self
    }

    pub(super) fn calls(&mut self, node: u8) -> &mut Calls {
        Arc::make_mut(self.stored(node).map.calls.as_mut().unwrap())
    }

    /// That of the workload's first pod there, or the node's own.
    pub(super) fn log(&mut self, node: u8, workload: Option<&str>) -> &mut CallLog {
        let mut logs = self.calls(node).logs.iter_mut();
        logs.find(|it| it.owner.party().map(|it| it.name.as_str()) == workload)
            .unwrap()
    }

    /// A Job of the namespace `batch`, whose pod had the address between those ages.
    fn had_job(
        &mut self,
        name: &str,
        ip: &str,
        [from, until]: [u64; 2],
        outgoing: Vec<Call>,
    ) -> &mut CallLog {
        let party = CallParty {
            namespace: "batch".into(),
            kind: Some(WorkloadKind::Job),
            name: name.into(),
        };
        self.calls(3).logs.push_mut(CallLog {
            leases: vec![Lease {
                ip: ip.parse().unwrap(),
                from: ago(from),
                until: Some(ago(until)),
            }],
            outgoing: CallList {
                calls: outgoing,
                cut_until: None,
            },
            ..CallLog::empty(LogOwner::Departed(party))
        })
    }

    /// The rows, and why the answer is not complete. `name` is `KIND/NAME`, or empty for the namespace.
    fn peers(&self, name: &str, asking: Asking) -> (Vec<String>, Vec<Unread>) {
        let (view, pods) = (&self.0, pods(self));
        let (kind, name) = name.split_once('/').unwrap_or_default();
        let namespace = Some(if kind == "Job" { "batch" } else { "shop" }.into());
        let object = ObjectRef {
            namespace,
            ..object(kind, name)
        };
        let subject = match kind {
            "" => Some(Subject::namespace("shop", &pods)),
            "Node" => Some(Subject::node(name)),
            "Service" => Subject::service(&view.services[&object.key()], &pods, asking.port),
            _ => Subject::object(&object, view, &pods),
        };
        let answer = Peers::of(&subject.unwrap(), asking, view, &[]);
        let line = |it: &Peer| {
            let name = match &it.name {
                PeerName::Object(party) => party.to_string(),
                other => format!("{other:?}"),
            };
            let state = match it.state {
                CallState::Worked => "",
                CallState::Unproven => " unproven",
                CallState::Failed(_) => " failed",
            };
            format!("{} {name} {}{state}", it.port, it.connections)
        };
        (
            answer.peers.iter().map(line).collect(),
            answer.coverage.unread.into_keys().collect(),
        )
    }
}

/// Three pods of `web` behind a Service with the port 80, the NodePort 31000 and the target 7300.
fn shop() -> Cluster {
    let mut service = Service {
        cluster_ips: vec![CLUSTER_IP.parse().unwrap()],
        ..web("7300")
    };
    service.ports[0].node_port = Port::new(31000);
    Cluster::fleet(&[&["0.0.0.0:7300"][..]; 3])
        .behind(service)
        .watched()
}

fn whole(rows: &[&str]) -> (Vec<String>, Vec<Unread>) {
    (rows.iter().map(|it| it.to_string()).collect(), Vec::new())
}

#[test]
fn a_call_that_both_ends_have_is_one_row_and_the_rest_are_nodes_and_addresses() {
    let mut cluster = shop();
    let third = address_on(3).to_string();
    cluster.log(3, Some("web")).outgoing.calls = vec![call(CLUSTER_IP, 80, 5)];
    cluster.log(1, Some("web")).incoming.calls =
        vec![call(&third, 7300, 2), call("10.0.0.2", 7300, 1)];
    cluster.log(2, Some("web")).incoming.calls = vec![
        call(&third, 7300, 3),
        call("node", 7300, 2),
        call("172.16.0.5", 7300, 0),
    ];
    let rows = whole(&[
        "7300 deployment shop/web 5",
        "7300 Node(\"node-2\") 3",
        "7300 Address(172.16.0.5) 0",
    ]);
    for name in ["Service/web", "Deployment/web"] {
        assert_eq!(cluster.peers(name, INCOMING), rows);
    }
    assert_eq!(
        cluster.peers(
            "Service/web",
            Asking {
                port: Port::new(80),
                ..INCOMING
            }
        ),
        rows
    );
    assert_eq!(
        cluster.peers(
            "Deployment/web",
            Asking {
                port: Port::new(81),
                ..INCOMING
            }
        ),
        whole(&[])
    );
    assert_eq!(cluster.peers("Pod/web-3", INCOMING), whole(&[]));
    assert_eq!(
        cluster.peers("Pod/web-3", OUTGOING),
        whole(&["80 service shop/web 5"])
    );
    assert_eq!(
        cluster.peers(
            "",
            Asking {
                direction: None,
                ..INCOMING
            }
        ),
        whole(&[
            "7300 Node(\"node-2\") 3",
            "7300 Address(172.16.0.5) 0",
            "80 service shop/web 5"
        ])
    );
}

#[test]
fn an_address_is_whose_it_was_at_the_time_and_a_caller_whom_the_next_hides_is_still_named() {
    let mut cluster = shop();
    let at = |age, call: Call| Call {
        last: ago(age),
        ..call
    };
    cluster.had_job(
        "first",
        "10.244.3.9",
        [900, 800],
        vec![at(850, call(CLUSTER_IP, 80, 0))],
    );
    cluster.had_job(
        "second",
        "10.244.3.9",
        [820, 500],
        vec![at(600, call(CLUSTER_IP, 80, 0))],
    );
    cluster.had_job("third", "10.244.3.9", [400, 100], Vec::new());
    cluster.log(1, Some("web")).incoming.calls = vec![at(600, call("10.244.3.9", 7300, 0))];
    let both = whole(&["7300 job batch/first 0", "7300 job batch/second 0"]);
    assert_eq!(
        [
            cluster.peers("Service/web", INCOMING),
            cluster.peers("Pod/web-1", INCOMING)
        ],
        [both.clone(), both]
    );
    let lately = Asking {
        since: Some(Duration::from_secs(700)),
        ..INCOMING
    };
    assert_eq!(
        cluster.peers("Service/web", lately),
        whole(&["7300 job batch/second 0"])
    );
    assert_eq!(
        cluster.peers("Job/first", OUTGOING),
        whole(&["80 service shop/web 0"])
    );
}

#[test]
fn a_caller_behind_source_nat_or_on_the_host_network_is_named_by_its_own_node() {
    let mut cluster = shop();
    cluster.had_job(
        "through",
        "10.244.3.9",
        [90, 5],
        vec![call("10.0.0.2", 31000, 0)],
    );
    cluster
        .had_job(
            "host",
            "10.244.3.8",
            [90, 5],
            vec![call(&address_on(1).to_string(), 7300, 4)],
        )
        .host_network = true;
    cluster.log(1, Some("web")).incoming.calls = vec![call("10.0.0.3", 7300, 4)];
    assert_eq!(
        cluster.peers("Service/web", INCOMING),
        whole(&[
            "7300 job batch/host 4",
            "7300 job batch/through 0",
            "7300 Node(\"node-3\") 0"
        ])
    );
}

#[test]
fn a_call_that_never_arrives_fails_and_one_through_a_proxy_is_unproven_until_it_arrives() {
    let mut cluster = shop();
    cluster.had_job(
        "lost",
        "10.244.3.9",
        [90, 5],
        vec![
            failing(call(CLUSTER_IP, 80, 0)),
            failing(call(CLUSTER_IP, 81, 0)),
        ],
    );
    cluster
        .had_job(
            "meshed",
            "10.244.3.8",
            [90, 5],
            vec![call(CLUSTER_IP, 80, 0)],
        )
        .has_nat = true;
    let lost = ["81 job batch/lost 0 failed", "7300 job batch/lost 0 failed"];
    assert_eq!(
        cluster.peers("Service/web", INCOMING),
        whole(&[lost[0], lost[1], "7300 job batch/meshed 0 unproven"])
    );
    cluster.log(2, Some("web")).incoming.calls = vec![call("10.244.3.8", 7300, 0)];
    assert_eq!(
        cluster.peers("Service/web", INCOMING),
        whole(&[lost[0], lost[1], "7300 job batch/meshed 0"])
    );
}

#[test]
fn the_callers_of_a_workloads_earlier_pods_are_its_own_and_no_single_pods() {
    let mut cluster = shop();
    let party = cluster.log(1, Some("web")).owner.party().unwrap().clone();
    let earlier = cluster
        .calls(1)
        .logs
        .push_mut(CallLog::empty(LogOwner::Departed(party)));
    earlier.incoming.calls = vec![call("172.16.0.5", 7300, 0), call("172.16.0.6", 9090, 0)];
    assert_eq!(
        cluster.peers("Service/web", INCOMING),
        whole(&["7300 Address(172.16.0.5) 0"])
    );
    assert_eq!(cluster.peers("Deployment/web", INCOMING).0.len(), 2);
    assert_eq!(cluster.peers("Pod/web-1", INCOMING), whole(&[]));
}

#[test]
fn what_is_lost_or_only_sampled_spoils_the_answers_that_it_touches_and_no_others() {
    type Change = fn(&mut Cluster);
    let changes: [(Change, [Option<Unread>; 2]); 8] = [
        (
            |it| it.log(1, Some("web")).incoming.cut_until = Some(NOW),
            [Some(Unread::Cut), None],
        ),
        (
            |it| it.log(1, Some("web")).outgoing.cut_until = Some(NOW),
            [None, Some(Unread::Cut)],
        ),
        (
            |it| it.calls(1).cuts.add(Whose::Anyone, NOW),
            [Some(Unread::Cut); 2],
        ),
        (
            |it| it.calls(1).cuts.add(Some("batch").into(), NOW),
            [None; 2],
        ),
        (
            |it| it.log(1, Some("web")).is_unread = true,
            [Some(Unread::NotYet); 2],
        ),
        (|it| it.calls(1).is_sample = true, [Some(Unread::Sample); 2]),
        (|it| it.stored(1).map.calls = None, [Some(Unread::Off); 2]),
        (
            |it| it.stored(1).heartbeat = Time(0),
            [Some(Unread::NoMap); 2],
        ),
    ];
    for (change, wanted) in changes {
        let mut cluster = shop();
        change(&mut cluster);
        for (asking, wanted) in [INCOMING, OUTGOING].into_iter().zip(wanted) {
            assert_eq!(
                cluster.peers("Deployment/web", asking).1,
                Vec::from_iter(wanted)
            );
            assert_eq!(cluster.peers("Pod/web-2", asking).1, []);
        }
    }
}

#[test]
fn an_answer_is_not_complete_for_udp_or_for_a_time_before_the_watch_and_is_for_one_after_a_cut() {
    let mut cluster = shop();
    cluster.log(1, Some("web")).incoming.cut_until = Some(ago(1000));
    let within = |seconds| Asking {
        since: Some(Duration::from_secs(seconds)),
        ..INCOMING
    };
    assert_eq!(cluster.peers("Service/web", within(900)).1, []);
    assert_eq!(
        cluster.peers("Service/web", within(4000)).1,
        [Unread::Cut, Unread::Earlier]
    );
    (1..=3).for_each(|node| {
        (cluster.calls(node).since, cluster.calls(node).read) = (Time(0), ago(node.into()))
    });
    cluster.log(1, Some("web")).incoming.cut_until = None;
    assert_eq!(
        [86_400, 86_401].map(|it| cluster.peers("Service/web", within(it)).1),
        [vec![], vec![Unread::Earlier]]
    );
    let udp = Asking {
        protocol: Some(Protocol::Udp),
        ..within(900)
    };
    assert_eq!(cluster.peers("Pod/web-2", udp).1, [Unread::Udp]);
}

#[test]
fn an_answer_goes_back_no_further_than_the_first_pod_that_a_map_still_has() {
    let mut cluster = shop();
    for node in 1..=3 {
        cluster.log(node, Some("web")).leases[0].from = ago(600);
    }
    let mut listed = pods(&cluster);
    listed.iter_mut().for_each(|it| it.created = ago(600));
    let since = |cluster: &Cluster| {
        let service = cluster.0.services.values().next().unwrap();
        let subject = Subject::service(service, &listed, None).unwrap();
        Peers::of(&subject, INCOMING, &cluster.0, &[])
            .coverage
            .since
    };
    assert_eq!(since(&cluster), Some(ago(600)));
    let web = cluster.log(1, Some("web")).owner.party().cloned().unwrap();
    cluster
        .had_job("", "10.244.3.9", [2000, 600], Vec::new())
        .owner = LogOwner::Departed(web);
    assert_eq!(since(&cluster), Some(ago(2000)));
}

#[test]
fn a_node_with_a_wrong_clock_hides_no_caller_and_misnames_none() {
    let mut cluster = shop();
    cluster.had_job("once", "10.244.3.9", [20, 5], Vec::new());
    cluster.calls(1).read = ago(7200);
    cluster.log(1, Some("web")).incoming.calls = vec![Call {
        last: ago(7210),
        ..call("10.244.3.9", 7300, 0)
    }];
    let lately = Asking {
        since: Some(Duration::from_secs(60)),
        ..INCOMING
    };
    assert_eq!(
        cluster.peers("Pod/web-1", lately).0,
        ["7300 job batch/once 0"]
    );
}

#[test]
fn a_nodes_callers_are_those_of_its_own_ports() {
    let mut cluster = shop();
    cluster.log(1, None).incoming.calls = vec![call("10.0.0.3", 22, 0)];
    cluster.had_job(
        "backup",
        "10.244.3.9",
        [90, 5],
        vec![call("10.0.0.1", 22, 0), call("10.0.0.1", 31000, 0)],
    );
    assert_eq!(
        cluster.peers("Node/node-1", INCOMING),
        whole(&["22 job batch/backup 0", "22 Node(\"node-3\") 0"])
    );
}
