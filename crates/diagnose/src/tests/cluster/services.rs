//! Services whose pods do not listen where they are called.

use super::fleet::{headless, web};
use super::*;
use crate::runners::cluster::continued_findings;
use crate::{Judge, Ledger, Silence, Silencing, Topic, cluster_findings};

const WRONG: &[&str] = &["0.0.0.0:7301"];
const RIGHT: &[&str] = &["=0.0.0.0:7300"];
const STANDBY: &[&str] = &["=none:7300", "0.0.0.0:7301"];

fn said(cluster: &Cluster) -> Vec<String> {
    Vec::from_iter(
        cluster_findings(&cluster.0)
            .iter()
            .map(|it| line(&it.draft.worded())),
    )
}

fn causes(cluster: &Cluster) -> Vec<String> {
    Vec::from_iter(cluster_findings(&cluster.0).iter().map(|it| {
        format!(
            "{} {} {}",
            it.draft.reason, it.draft.on.name, it.draft.cause
        )
    }))
}

#[test]
fn fifty_wrong_pods_behind_two_services_are_one_event() {
    let all = Vec::from_iter(1..=50);
    let cluster = Cluster::fleet(&[WRONG; 50])
        .behind(web("7300"))
        .behind(headless("7300"))
        .changed(1)
        .refuse(&all, 7300);
    assert_eq!(
        said(&cluster),
        [
            "ServiceUnreachable Service/web: Port 80/tcp -> 7300 reaches no listener: its 50 Ready pods listen on tcp 0.0.0.0:7301 (container \
          main, process java). Callers have been turned away since 02:46:20 UTC, among them node node-1. Set targetPort to 7301, or \
          listen on 7300."
        ]
    );
}

#[test]
fn each_near_miss_is_a_risk_and_with_callers_a_warning() {
    for (open, risk, warning, fix) in [
        (
            "127.0.0.1:7300",
            "loopback",
            "loopback",
            "Listen on 0.0.0.0.",
        ),
        (
            "[::]:7300",
            "other-family",
            "other-family",
            "which takes both families.",
        ),
        (
            "0.0.0.0:7300/udp",
            "other-protocol",
            "no-listener",
            "Set the port's protocol to UDP.",
        ),
        (
            "127.0.0.1:7301",
            "no-listener",
            "no-listener",
            "Listen on 0.0.0.0:7300.",
        ),
    ] {
        let cluster = Cluster::fleet(&[&[open]]).behind(web("7300"));
        assert_eq!(
            causes(&cluster),
            [format!("ServicePortUnserved web {risk}")]
        );
        let called = cluster.clone().refuse(&[1], 7300);
        assert_eq!(
            causes(&called),
            [format!("ServiceUnreachable web {warning}")]
        );
        assert!(
            said(&cluster)[0].ends_with(fix) && said(&called)[0].ends_with(fix),
            "{open}"
        );
    }
}

#[test]
fn a_name_that_no_pod_has_lists_those_that_they_do() {
    assert_eq!(
        said(&Cluster::fleet(&[&["site=0.0.0.0:7330"]]).behind(web("http"))),
        [
            "ServicePortUnserved Service/web: Port 80/tcp -> http has no endpoints, so its callers will be turned away: no Ready pod has a \
          port named http. The pods declare site (7330/tcp). Set targetPort to one of them, or give a containerPort the name http."
        ]
    );
    let mut lagging = Cluster::fleet(&[&["http=0.0.0.0:7330"]]).behind(web("http"));
    lagging
        .0
        .slices
        .iter_mut()
        .flatten()
        .for_each(|(_, it)| it.ports.clear());
    assert_eq!(said(&lagging.clone().changed(5)), NONE);
    assert!(said(&lagging)[0].ends_with("Before Kubernetes 1.33, EndpointSlices leave out a native sidecar's named port. Set targetPort to 7330."));
}

#[test]
fn a_risk_waits_a_minute_and_for_the_maps_and_stays_open_through_a_rollout() {
    let cluster = Cluster::fleet(&[WRONG]).behind(web("7300"));
    let written_before = |seconds: u64| {
        let mut cluster = cluster.clone().changed(seconds);
        cluster.stored(1).heartbeat = Time(NOW.0 - seconds * 1000);
        cluster
    };
    let counts = [
        cluster.clone().changed(59),
        cluster.clone().changed(60),
        written_before(124),
        written_before(125),
    ];
    assert_eq!(counts.map(|it| said(&it).len()), [0, 1, 0, 1]);
    assert_eq!(
        said(&cluster.clone().serves(Service {
            changed: NOW,
            ..web("7300")
        })),
        NONE
    );
    let mut ledger = Ledger::default();
    ledger.reconcile(
        NOW,
        cluster_findings(&cluster.0).iter().map(|it| &it.draft),
        |_| None,
    );
    assert_eq!(continued_findings(&cluster.changed(1).0, &ledger).len(), 1);
}

#[test]
fn idle_ports_meshes_forwarders_and_headless_services_are_no_risk() {
    let with = |protocol, target| {
        let mut service = web("7300");
        service.ports.push(ServicePort {
            name: "second".into(),
            protocol,
            target: TargetPort::Number(port(target)),
            ..service.ports[0].clone()
        });
        service
    };
    for (ports, service) in [
        (RIGHT, with(Protocol::Tcp, 7443)),
        (RIGHT, with(Protocol::Udp, 7300)),
        (RIGHT, with(Protocol::Sctp, 7300)),
        (&["127.0.0.1:7300", "proxy 0.0.0.0:15006"], web("7300")),
        (&["=none:7300"], web("7300")),
        (&["=none:7300", "exporter 0.0.0.0:9102"], web("7300")),
        (&["=closed:7300", "0.0.0.0:7301"], web("7300")),
        (&["0.0.0.0:67/udp"], web("7300")),
        (WRONG, headless("7300")),
    ] {
        assert_eq!(
            said(&Cluster::fleet(&[ports]).behind(service)),
            NONE,
            "{ports:?}"
        );
    }
}

#[test]
fn what_is_not_seen_is_not_taken_for_closed() {
    let cluster = Cluster::fleet(&[WRONG, WRONG]).behind(web("7300"));
    let unseen = [
        cluster.clone().stale(2),
        cluster.clone().map(2, |map| map.pods.clear()),
        cluster
            .clone()
            .map(2, |map| map.pods[0].ip = Some([10, 244, 2, 99].into())),
        cluster.clone().map(2, |map| {
            Arc::make_mut(&mut map.pods[0].ports).is_partial = true
        }),
    ];
    for cluster in unseen {
        assert_eq!(said(&cluster), NONE);
        assert!(said(&cluster.refuse(&[1], 7300))[0].contains(
            "of its 2 Ready pods, of which portwatch cannot see 1, the others listen on"
        ));
    }
    let mut old_role = Cluster::fleet(&[&["=none:7300"]])
        .behind(web("7300"))
        .refuse(&[1], 7300);
    old_role.0.slices = None;
    assert_eq!(said(&old_role), NONE);
}

#[test]
fn a_pod_that_listens_nowhere_yet_has_the_event_even_beside_a_sidecar() {
    for ports in [
        &["=none:7300"][..],
        &["=none:7300", "exporter 0.0.0.0:9102"],
    ] {
        let alone = Cluster::fleet(&[ports]).refuse(&[1], 7300);
        for cluster in [alone.clone().behind(web("7300")), alone] {
            assert_eq!(
                said(&cluster),
                [
                    "ReadyWithoutListener Pod/web-1: Container main is Ready, but does not serve tcp port 7300: it listens nowhere. Callers \
                  have been turned away since 02:46:20 UTC, among them node node-1. Add a readiness probe of port 7300, so \
                  that it gets no callers before it listens."
                ]
            );
        }
    }
    assert_eq!(said(&Cluster::fleet(&[&[]]).refuse(&[1], 7300)), NONE);
}

#[test]
fn a_standby_is_a_fault_only_where_a_service_sends_it_callers() {
    for standby in [STANDBY, &["=none:7300"]] {
        let pair = Cluster::fleet(&[standby, RIGHT]).refuse(&[1], 7300);
        assert_eq!(said(&pair), NONE);
        let pair = pair.behind(headless("7300"));
        assert_eq!(said(&pair), NONE);
        assert_eq!(said(&pair.clone().stale(2)), NONE);
        assert_eq!(
            causes(&pair.behind(web("7300"))),
            ["ReadyWithoutListener web-1 never-opened"]
        );
    }
}

#[test]
fn standbys_get_a_minute_to_elect_a_leader() {
    let leaderless = Cluster::fleet(&[STANDBY, STANDBY])
        .behind(headless("7300"))
        .refuse(&[1, 2], 7300);
    assert_eq!(said(&leaderless.clone().changed(30)), NONE);
    assert_eq!(
        causes(&leaderless),
        ["ServiceUnreachable peers no-listener"]
    );
}

#[test]
fn a_closed_port_is_the_agents_to_report() {
    let cluster = Cluster::fleet(&[&["=closed:7300", "0.0.0.0:7301"]])
        .behind(web("7300"))
        .refuse(&[1], 7300);
    assert_eq!(said(&cluster), NONE);
}

#[test]
fn a_services_annotation_silences_by_either_port_and_a_malformed_one_is_reported() {
    for (annotation, expected) in [
        ("ServiceUnreachable:80", true),
        ("7300/tcp", true),
        ("81", false),
        ("ServicePortUnserved", false),
    ] {
        let cluster = Cluster::fleet(&[WRONG])
            .behind(Service {
                ignore: Some(annotation.into()),
                ..web("7300")
            })
            .refuse(&[1], 7300);
        assert_eq!(
            Silencing::of(&cluster.0)
                .rule(Topic::of(&cluster_findings(&cluster.0)[0].draft))
                .is_some(),
            expected,
            "{annotation}"
        );
    }
    assert_eq!(
        causes(&Cluster::of(1).serves(Service {
            ignore: Some("x".into()),
            ..web("80")
        })),
        ["InvalidIgnore web "]
    );
}

#[test]
fn a_caller_of_another_namespace_is_named_to_operators_alone() {
    let cluster = Cluster::fleet(&[WRONG])
        .behind(web("7300"))
        .refuse(&[1], 7300)
        .map(1, |map| {
            let ports = PodPorts {
                namespace: "bank".into(),
                ..PodPorts::default()
            }
            .into();
            map.pods.insert(
                0,
                MappedPod {
                    name: "teller".into(),
                    ip: Some([10, 244, 1, 9].into()),
                    ports,
                    second_ip: None,
                },
            );
            map.refusals[0].callers = [[10, 244, 1, 9], [198, 51, 100, 7]]
                .map(|ip| Caller::Address(ip.into()))
                .into();
        });
    let words = cluster_findings(&cluster.0)[0].draft.worded().problem;
    assert!(
        words
            .message
            .contains("among them pod bank/teller and 198.51.100.7.")
    );
    assert!(
        words
            .for_event(false)
            .contains("among them a pod in another namespace (10.244.1.9) and 198.51.100.7.")
    );
    assert!(
        words
            .redacted
            .contains("among them a pod in another namespace and a peer.")
    );
}

#[test]
fn two_services_on_one_external_address_each_hear_of_the_other_unless_they_lead_alike() {
    let on = |name: &str, ip: [u8; 4]| Service {
        external_ips: vec![ip.into()],
        ..service(name, 0)
    };
    let alpha = Cluster::of(1).serves(on("alpha", [192, 0, 2, 10]));
    let both = alpha.clone().serves(on("beta", [192, 0, 2, 10]));
    assert_eq!(
        causes(&both),
        [
            "PortShadowed alpha other-service",
            "PortShadowed beta other-service"
        ]
    );
    assert_eq!(
        said(&both)[0],
        "PortShadowed Service/alpha: Its external IP 192.0.2.10:80 (tcp) is also that of Service shop/beta, and only one of them gets \
         the traffic. Give one of them another port or address."
    );
    assert_eq!(
        said(&alpha.clone().serves(on("beta", [192, 0, 2, 11]))),
        NONE
    );
    assert_eq!(
        said(&alpha.serves(Service {
            selector: labels("app", "alpha"),
            ..on("alias", [192, 0, 2, 10])
        })),
        NONE
    );
}

#[test]
fn node_ports_in_the_ephemeral_range_are_a_risk_until_all_are_reserved() {
    let with = |reserved: &[&str]| {
        let reserved = reserved.iter().map(|it| it.parse().unwrap()).collect();
        Cluster::of(2).map(2, |map| {
            map.ephemeral = Ephemeral {
                range: "20000-60999".parse().unwrap(),
                reserved,
            }
        })
    };
    assert_eq!(
        said(&with(&["30000-32000", "49500"])),
        [
            "NodePortsInEphemeralRange Node/node-2: The ephemeral range 20000-60999 of node-2 overlaps the NodePort range 30000-32767, so \
          the kernel can give a NodePort to a connection or a listener, whose traffic can then go to a Service. Reserve the NodePorts: \
          `sysctl -w net.ipv4.ip_local_reserved_ports=30000-32000,30000-32767,49500`."
        ]
    );
    assert_eq!(said(&with(&["29000-32767"])), NONE);
}

#[test]
fn a_caller_that_no_map_has_yet_is_asked_about_once_and_named_if_it_runs() {
    let ip = std::net::IpAddr::from([10, 244, 1, 9]);
    let cluster = Cluster::fleet(&[WRONG])
        .behind(web("7300"))
        .refuse(&[1], 7300)
        .map(1, |map| {
            map.refusals[0].callers = [Caller::Address(ip), Caller::Node].into()
        });

    for (finished, is_named) in [(false, true), (true, false)] {
        let caller = Pod {
            ips: vec![ip],
            finished,
            ..Pod::named(pod("Deployment", "teller"))
        };
        let mut judge = Judge::new(Silence::default());
        assert_eq!(judge.find(&cluster.0, Touched::everything()), [ip].into());
        judge.name_callers(&cluster.0, &[caller]);
        let message = judge.pass(&cluster.0).changes[0]
            .finding
            .problem
            .message
            .clone();
        assert_eq!(message.contains("/teller"), is_named, "{message}");
        assert_eq!(message.contains("10.244.1.9"), !is_named, "{message}");
        assert!(judge.find(&cluster.0, Touched::everything()).is_empty());
    }
}
