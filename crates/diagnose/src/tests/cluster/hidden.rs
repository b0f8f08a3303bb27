//! A cluster with faults, of which any part of the evidence is then hidden.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::fleet::{address_on, headless, web};
use super::peers::{INCOMING, call};
use super::why::pods;
use super::*;
use crate::answers::*;
use crate::tests::drawn::holds;

const NODES: u8 = 3;
/// A host process has it on one node.
const HELD: u16 = 21000;
const NODE_PORT: u16 = 31000;

/// What the pods of `web` and their Service are like.
#[derive(Clone, Copy, Debug)]
enum App {
    Healthy,
    /// Healthy: only the leader listens, behind a headless Service, and callers try all.
    Standbys,
    /// Healthy: they have no listener, and pass the port on.
    Forwarders,
    WrongPort,
    Loopback,
    OneClosed,
    Overflowing,
    SilencedOverflow,
}

/// What else the cluster has.
#[derive(Clone, Copy, Debug)]
enum Beside {
    Nothing,
    /// Healthy: a NodePort leads to the pod that listens on it.
    OwnNodePort,
    /// Healthy: a Pending pod waits for a node that an autoscaler has promised.
    PromisedPod,
    ShadowedListener,
    BlockedPod,
}

#[derive(Clone, Copy, Debug)]
enum Hiding {
    Missing,
    Stale,
    Stopped,
    Unreadable,
    NodeDown,
    HostPortsCut,
    PodPortsCut,
    PodLeftOut,
    FindingsCut,
}

/// With the objects that are at fault. `odd` is the node where one differs from the rest.
fn app_cluster(app: App, odd: u8) -> (Cluster, Vec<String>) {
    let fleet = |of_odd: &[&str], of_others: &[&str]| {
        let ports = (1..=NODES).map(|node| if node == odd { of_odd } else { of_others });
        Cluster::fleet(&Vec::from_iter(ports))
    };
    let (right, all) = (&["=0.0.0.0:7300"][..], Vec::from_iter(1..=NODES));
    let others = Vec::from_iter((1..=NODES).filter(|node| *node != odd));
    let broken = |ports| fleet(ports, ports).behind(web("7300")).refuse(&all, 7300);
    let odd_pod = in_pod("Deployment", &format!("web-{odd}"));
    let overflowing = || {
        fleet(right, right).behind(web("7300")).risks(
            odd,
            Reason::AcceptQueueFull,
            7300,
            odd_pod.clone(),
        )
    };
    let cluster = match app {
        App::Healthy => fleet(right, right).behind(web("7300")),
        App::Standbys => fleet(right, &["=none:7300", "0.0.0.0:9090"])
            .behind(headless("7300"))
            .refuse(&others, 7300),
        App::Forwarders => {
            all.iter()
                .fold(fleet(&[], &[]).behind(web("7300")), |cluster, &node| {
                    cluster.map(node, |map| {
                        Arc::make_mut(&mut map.pods[0].ports).has_nat = true
                    })
                })
        }
        App::WrongPort => broken(&["0.0.0.0:7301"]),
        App::Loopback => broken(&["=127.0.0.1:7300"]),
        App::OneClosed => fleet(&["=closed:7300"], right)
            .behind(web("7300"))
            .refuse(&[odd], 7300)
            .risks(odd, Reason::ReadyWithoutListener, 7300, odd_pod),
        App::Overflowing => overflowing(),
        App::SilencedOverflow => overflowing().map(odd, |map| {
            let silenced = map.findings.drain(..).map(|open| SilencedFinding {
                open,
                by: Silencer {
                    source: SilenceSource::Flag,
                    entry: "7300".into(),
                },
            });
            map.silenced = Some(Silenced {
                findings: silenced.collect(),
                ..Silenced::default()
            });
        }),
    };
    let nodes = match app {
        App::Healthy | App::Standbys | App::Forwarders => return (cluster, Vec::new()),
        App::WrongPort | App::Loopback => all,
        _ => vec![odd],
    };
    let pods = nodes.iter().map(|node| format!("Pod/web-{node}"));
    (
        cluster,
        pods.chain(["Service/web".into(), "Deployment/web".into()])
            .collect(),
    )
}

/// The cluster, its pods, and the objects that are at fault, each as `KIND/NAME`.
fn world(app: App, beside: Beside, odd: u8) -> (Cluster, Vec<Pod>, Vec<String>) {
    let (cluster, mut faulty) = app_cluster(app, odd);
    let mut pods = pods(&cluster);
    let mut cluster = cluster.watched();
    let from_first = call(&address_on(1).to_string(), 7300, 1);
    cluster
        .log(odd, Some("web"))
        .incoming
        .calls
        .push(from_first);
    let cluster = cluster.listens(odd, &format!("0.0.0.0:{HELD}"), on_host("daemon"));
    let on_node_port = |cluster: Cluster, app: &str| {
        let listener = in_pod("Deployment", &format!("{app}-1"));
        cluster
            .listens(odd, &format!("0.0.0.0:{NODE_PORT}"), listener)
            .serves(service("edge", NODE_PORT))
    };
    let waiting = |cluster: Cluster, promised: &[&str]| {
        let claimed =
            |it: Cluster, node| it.claims(node, tcp(1985), pod("", &format!("first-{node}")));
        let mut cluster =
            (1..=NODES)
                .fold(cluster, claimed)
                .waits(pod("", "second"), tcp(1985), |it| {
                    it.since = Time(NOW.0 - 120_000)
                });
        let pods = promised.iter().map(|it| pod("", it).uid.clone()).collect();
        cluster
            .0
            .promises
            .insert("shop".into(), Promises { as_of: NOW, pods });
        cluster
    };
    let cluster = match beside {
        Beside::Nothing => cluster,
        Beside::OwnNodePort => on_node_port(cluster, "edge"),
        Beside::PromisedPod => waiting(cluster, &["second"]),
        Beside::ShadowedListener => {
            faulty.push("Pod/config-1".into());
            let id = pod("Deployment", "config-1");
            let mut config = Pod {
                id,
                host_network: true,
                ..pods[usize::from(odd) - 1].clone()
            };
            config.containers[0].ports.clear();
            pods.push(config);
            on_node_port(cluster, "config").map(odd, |map| {
                map.pods.push(MappedPod {
                    name: "config-1".into(),
                    ..map.pods[0].clone()
                })
            })
        }
        Beside::BlockedPod => {
            faulty.push("Pod/second".into());
            let mut second = Pod {
                id: pod("", "second"),
                node: String::new(),
                ..pods[0].clone()
            };
            let main = &mut second.containers[0];
            (main.ready, main.running_since, main.ports[0].host_port) =
                (false, None, Some(port(1985)));
            pods.push(second);
            waiting(cluster, &[])
        }
    };
    (cluster, pods, faulty)
}

/// As an agent or the API server would have it. A map says what it has cut.
fn hide(cluster: &mut Cluster, node: u8, hiding: Hiding) {
    let name = format!("node-{node}");
    let Some(Ok(stored)) = cluster.0.maps.get_mut(&name) else {
        return;
    };
    let map = &mut stored.map;
    match hiding {
        Hiding::Missing => _ = cluster.0.maps.remove(&name),
        Hiding::Stale => stored.heartbeat = NOW.before(STALE_AFTER * 2),
        Hiding::Stopped => {
            (stored.has_stopped, stored.heartbeat) = (true, NOW.before(STALE_AFTER / 10))
        }
        Hiding::Unreadable => {
            _ = cluster
                .0
                .maps
                .insert(name.clone(), Err("it has format 9".into()))
        }
        Hiding::NodeDown => cluster.0.nodes.get_mut(&name).unwrap().is_down = true,
        Hiding::HostPortsCut => {
            let claimants = map.claims.drain(..).map(|it| in_pod("", &it.pod.name));
            let owners = map.listeners.drain(..).map(|it| it.owner).chain(claimants);
            map.cuts.extend(owners.map(|owner| Cut { owner, ports: 1 }));
        }
        Hiding::PodPortsCut => map.pods.iter_mut().for_each(|it| {
            let ports = Arc::make_mut(&mut it.ports);
            (ports.ports, ports.is_partial) = (Vec::new(), true);
        }),
        // The agent's own pod is always there.
        Hiding::PodLeftOut => map
            .pods
            .iter_mut()
            .for_each(|it| (it.name, it.ip) = ("agent".into(), None)),
        Hiding::FindingsCut => {
            let silenced = map.silenced.iter_mut().flat_map(|it| it.findings.drain(..));
            let silenced = silenced.map(|it| (it.open, Part::Silenced));
            let open = map
                .findings
                .drain(..)
                .map(|it| (it.clone(), Part::of(it.finding.reason)));
            for (it, part) in open.chain(silenced) {
                map.left_out
                    .add(it.finding.on.namespace.as_deref(), part, 1);
            }
        }
    }
    // What has happened since a map was last written is not in it.
    if let (Hiding::Stale | Hiding::Stopped | Hiding::NodeDown, Some(Ok(stored))) =
        (hiding, cluster.0.maps.get_mut(&name))
    {
        let mut earlier = app_cluster(App::Healthy, node).0.watched();
        stored.map = earlier.stored(node).map.clone();
    }
}

fn refuse_list(view: &mut ClusterView, resource: &str) {
    match resource {
        Coverage::SERVICES => view.services.clear(),
        Coverage::SLICES => view.slices = None,
        Coverage::PODS => view.pending.clear(),
        _ => view
            .promises
            .values_mut()
            .for_each(|it| *it = Promises::default()),
    }
    view.coverage.unlisted.push(resource.into());
}

fn warned(view: &ClusterView, wanted: impl Fn(&ListedFinding) -> bool) -> BTreeSet<String> {
    let faults = open_findings(view)
        .into_iter()
        .filter(wanted)
        .map(|it| it.found.draft);
    let warnings = faults.filter(|it| it.reason.severity() == Severity::Warning);
    warnings
        .map(|it| format!("{}/{}", it.on.kind, it.on.name))
        .collect()
}

/// The questions whose answers are a plain all-clear.
fn all_clears(cluster: &Cluster, pods: &[Pod], objects: &[String]) -> BTreeSet<String> {
    let view = &cluster.0;
    let is_whole = |asked| Sight::of(view, asked).is_whole();
    let mut answers = Vec::new();
    let (open, silenced) = (
        warned(view, |it| it.silenced.is_none()),
        warned(view, |it| it.silenced.is_some()),
    );
    answers.push((
        "findings".into(),
        open.is_empty() && is_whole(Asked::Findings(None)),
    ));
    answers.push((
        "findings --silenced".into(),
        silenced.is_empty() && is_whole(Asked::Silenced),
    ));
    for name in objects {
        let (kind, short) = name.split_once('/').unwrap();
        let answer = why(&Evidence::new(view, "shop", pods), &object(kind, short));
        answers.push((
            format!("why {name}"),
            answer.is_some_and(|it| it.health() == Health::Well && it.sight.is_whole()),
        ));
    }
    for number in [HELD, NODE_PORT, 1985, 7300] {
        let filter = PortFilter {
            port: Some(port(number)),
            protocol: None,
        };
        let is_free = Safety::new(view, None, None)
            .objections(port(number))
            .is_empty();
        let given = [Given {
            planned: Planned::Workload(workload("DaemonSet", "new", 1, &[tcp(number)])),
            folder: 0,
        }];
        let objections = check(&given, view, None).unwrap();
        let passes = objections
            .iter()
            .all(|it| it.finding.reason.severity() != Severity::Warning);
        answers.extend([
            (
                format!("who {number}"),
                uses(view, filter).is_empty() && is_whole(Asked::HostPorts),
            ),
            (
                format!("who {number} --pod-network"),
                uses_with_pods(view, filter).is_empty() && is_whole(Asked::PodPorts),
            ),
            (
                format!("free {number}"),
                is_free && is_whole(Asked::HostPorts),
            ),
            (
                format!("check {number}"),
                passes && Sight::of_plan(view, &given, &[], None).is_whole(),
            ),
        ]);
    }
    let web = object("Deployment", "web");
    let peers = Subject::object(&web, view, pods).map(|it| Peers::of(&it, INCOMING, view, pods));
    answers.push((
        "peers".into(),
        peers.is_some_and(|it| it.peers.is_empty() && it.is_complete()),
    ));
    answers
        .into_iter()
        .filter(|it| it.1)
        .map(|it| it.0)
        .collect()
}

#[test]
fn hidden_evidence_turns_no_answer_into_an_all_clear_and_blames_no_healthy_object() {
    use {App::*, Beside::*, Hiding::*};
    let apps = select(
        &[
            Healthy,
            Standbys,
            Forwarders,
            WrongPort,
            Loopback,
            OneClosed,
            Overflowing,
            SilencedOverflow,
        ][..],
    );
    let besides = select(
        &[
            Nothing,
            OwnNodePort,
            PromisedPod,
            ShadowedListener,
            BlockedPod,
        ][..],
    );
    let hidings = select(
        &[
            Missing,
            Stale,
            Stopped,
            Unreadable,
            NodeDown,
            HostPortsCut,
            PodPortsCut,
            PodLeftOut,
            FindingsCut,
        ][..],
    );
    let lists = subsequence(
        vec![
            Coverage::SERVICES,
            Coverage::SLICES,
            Coverage::PODS,
            Coverage::EVENTS,
        ],
        0..=2,
    );
    let draws = (
        apps,
        besides,
        1..=NODES,
        prop::collection::vec((1..=NODES, hidings), 0..4),
        lists,
    );
    holds(draws, |(app, beside, odd, hidings, lists)| {
        let (whole, pods, faulty) = world(app, beside, odd);
        let seen = warned(&whole.0, |_| true);
        let clear = all_clears(&whole, &pods, &faulty);
        prop_assert_eq!(seen.is_empty(), faulty.is_empty());
        prop_assert!(!clear.iter().any(|it| it.starts_with("why")), "{clear:?}");

        let mut part = whole.clone();
        hidings
            .into_iter()
            .for_each(|(node, hiding)| hide(&mut part, node, hiding));
        lists
            .into_iter()
            .for_each(|it| refuse_list(&mut part.0, it));
        let (blamed, now_clear) = (warned(&part.0, |_| true), all_clears(&part, &pods, &faulty));
        prop_assert!(
            blamed.iter().chain(&seen).all(|it| faulty.contains(it)),
            "{blamed:?} {seen:?}"
        );
        prop_assert!(
            now_clear.is_subset(&clear),
            "{:?}",
            now_clear.difference(&clear)
        );
        // It counts the draws in which a Warning went out of sight.
        Ok(!seen.is_subset(&blamed))
    });
}
