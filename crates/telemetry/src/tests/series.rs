use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::Temporality;

use super::*;
use crate::instruments::{Instrument, MAX_SERIES, MAX_VANISHED};
use crate::sdk::Sdk;
use crate::series::{ClusterState, Series, Shown, View};

fn of_node(map: NodeMap, stats: NodeStats) -> Series {
    Series::new(&Shown {
        view: Some(View::Node(Box::new((map, stats)))),
        dropped: crate::Dropped {
            events: 2,
            log_lines: 3,
        },
    })
}

fn samples(series: Series, prefix: &str) -> Vec<String> {
    let metrics = Sdk::new(Resource::builder_empty().build(), Temporality::Cumulative)
        .collect(&Arc::new(series));
    let page: String = metrics.iter().map(crate::prometheus::text).collect();
    let mut lines: Vec<String> = page
        .lines()
        .filter(|line| line.starts_with(prefix))
        .map(String::from)
        .collect();
    lines.sort();
    lines
}

#[test]
fn a_node_makes_these_series() {
    let mut map = node(
        vec![listener(8888, process("otelsvc"))],
        vec![finding(Reason::PortConflict, 8888)],
    );
    map.claims.push(Claim {
        wanted: HostPort {
            port: Port::new(1985).unwrap(),
            protocol: Protocol::Udp,
            host_ip: None,
        },
        pod: pod(),
        container: "main".into(),
        kind: ClaimKind::Mapped,
        bound: false,
        terminating: false,
    });
    let refusal = |port, pod| Refusal {
        pod,
        is_host_port: false,
        called: listener(port, process("")).binding,
        since: map.findings[0].since,
        callers: vec![Caller::Address([10, 0, 0, 9].into())],
    };
    map.refusals = vec![
        refusal(50051, Some(pod())),
        refusal(9100, None),
        refusal(50052, None),
    ];
    map.agent.ebpf = Ebpf::Unavailable("no BTF".into());
    let stats = NodeStats {
        probes_missed: 3,
        connections: [(map.listeners[0].binding, 7)].into(),
        pod_listeners: vec![listener(
            80,
            Owner::Pod {
                pod: pod(),
                container: None,
                program: None,
            },
        )],
        queues: vec![DroppingListener {
            listener: map.listeners[0].clone(),
            is_on_host: true,
            queue: AcceptQueue {
                waiting: 129,
                backlog: 128,
                drops: 9,
            },
        }],
        bind_failures: [(BindError::InUse, 3)].into(),
        verdicts: [(
            VerdictName {
                kind: "excuse",
                name: "own-container",
            },
            6,
        )]
        .into(),
        calls: vec![(
            CallSeries {
                owner: Owner::Object(ObjectRef::node("node-a")).into(),
                direction: Direction::Outgoing,
                protocol: Protocol::Tcp,
                outcome: Outcome::NoSourcePort,
            },
            8,
        )],
        calls_uncounted: 2,
        busiest_peer: 120,
        silenced: [(Reason::PortShared, 4)].into(),
        reports_dropped: 5,
        scan_time: Duration::from_millis(21),
        scan_interval: Duration::from_secs(30),
    };
    assert_eq!(
        samples(of_node(map, stats), "portwatch"),
        include_str!("node.prom").lines().collect::<Vec<_>>()
    );
}

#[test]
fn the_manual_lists_every_instrument() {
    let manual = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/metrics.md"
    ))
    .unwrap();
    let listed: Vec<&str> = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next())
        .flat_map(|names| names.split('`'))
        .collect();
    for instrument in Instrument::ALL {
        assert!(listed.contains(&instrument.name()), "{instrument:?}");
    }
}

#[test]
fn no_pid_peer_or_kernel_chosen_port_is_an_attribute() {
    let unit = Some("sshd@3-10.0.0.1:22-10.0.0.9:51234.service".into());
    let session = Owner::Host {
        unit,
        program: Program {
            name: "sshd".into(),
            executable: None,
            pid: Some(4242),
        },
    };
    let listeners = vec![
        listener(6010, session),
        Listener {
            fixed: false,
            ..listener(41234, process("statd"))
        },
    ];
    let map = node(
        listeners.clone(),
        vec![finding(Reason::PortOrphaned, 41234)],
    );
    let page = samples(
        of_node(
            map,
            NodeStats {
                pod_listeners: listeners,
                ..NodeStats::default()
            },
        ),
        "",
    )
    .concat();
    assert!(
        page.contains("sshd@.service") && page.contains("PortOrphaned"),
        "{page}"
    );
    for churning in ["4242", "41234", "10.0.0.9"] {
        assert!(!page.contains(churning), "{churning} in {page}");
    }
}

#[test]
fn a_conflict_names_its_port_even_if_the_kernel_gave_it_to_the_holder() {
    let holder = Listener {
        fixed: false,
        ..listener(49500, process("statd"))
    };
    let map = node(vec![holder], vec![finding(Reason::PortConflict, 49500)]);
    assert!(
        samples(of_node(map, NodeStats::default()), "portwatch_finding_open")[0]
            .contains(r#"port="49500""#)
    );
}

#[test]
fn a_process_name_stays_text() {
    let map = node(vec![listener(80, process("a\"} 9\n\x1b\\"))], Vec::new());
    let lines = samples(of_node(map, NodeStats::default()), "portwatch_port_bound");
    assert!(
        lines[0].ends_with(r#"owner_process="a\"} 9\\x0a\\x1b\\",port_network="host"} 1"#),
        "{lines:?}"
    );
}

#[test]
fn a_cap_on_ports_says_how_many_it_cut() {
    let listeners: Vec<Listener> = (1..=1005)
        .map(|port| listener(port, process("hog")))
        .collect();
    let mut map = node(listeners[..1000].to_vec(), Vec::new());
    map.cuts.push(Cut {
        owner: process("hog"),
        ports: 59_000,
    });
    let series = of_node(
        map,
        NodeStats {
            pod_listeners: listeners,
            ..NodeStats::default()
        },
    );
    assert_eq!(
        samples(series.clone(), "portwatch_port_bound").len(),
        MAX_SERIES
    );
    let cut =
        r#"portwatch_series_cut{k8s_node_name="node-a",metric_name="portwatch.port.bound"} 59005"#;
    assert_eq!(samples(series, cut), [cut]);
}

#[test]
fn the_cap_on_findings_cuts_risks_before_warnings() {
    let mut open: Vec<_> = (1..=2010)
        .map(|port| finding(Reason::HostPortUndeclared, port))
        .collect();
    open.push(finding(Reason::HostPortBlocked, 1985));
    let series = Series::new(&Shown {
        view: Some(View::Cluster(ClusterState {
            open,
            ..ClusterState::default()
        })),
        dropped: Default::default(),
    });
    let lines = samples(series.clone(), "portwatch_finding_open");
    assert_eq!(lines.len(), MAX_SERIES);
    assert!(lines.iter().any(|line| line.contains("HostPortBlocked")));
    assert_eq!(
        samples(series, "portwatch_series_cut"),
        [
            r#"portwatch_series_cut{metric_name="portwatch.calls.failing"} 0"#,
            r#"portwatch_series_cut{metric_name="portwatch.finding.open"} 11"#
        ]
    );
}

#[test]
fn a_namespace_with_many_findings_takes_no_series_from_another() {
    let mut open = Vec::from_iter((1..=3000).map(|port| finding(Reason::HostPortBlocked, port)));
    let mut small = finding(Reason::HostPortUndeclared, 80);
    std::sync::Arc::make_mut(&mut small.finding).on.namespace = Some("small".into());
    open.push(small);
    let series = Series::new(&Shown {
        view: Some(View::Cluster(ClusterState {
            open,
            ..ClusterState::default()
        })),
        dropped: Default::default(),
    });
    let lines = samples(series, "portwatch_finding_open");
    assert!(
        lines.len() == MAX_SERIES && lines.iter().any(|line| line.contains("HostPortUndeclared"))
    );
}

#[test]
fn vanished_series_are_capped_and_never_push_out_a_live_one() {
    let mut known = Series::default();
    for round in 0..12 {
        let listeners = (1..=1000)
            .map(|port| listener(round * 1000 + port, process("churn")))
            .collect();
        let mut series = of_node(node(listeners, Vec::new()), NodeStats::default());
        series.zero_vanished(&known);
        known = series;
    }
    let lines = samples(known, "portwatch_port_bound");
    assert_eq!(
        lines.iter().filter(|line| line.ends_with(" 1")).count(),
        1000
    );
    assert_eq!(lines.len(), 1000 + MAX_VANISHED);
    assert!(!lines.concat().contains("overflow"));
}

#[test]
fn the_controller_says_whether_it_judges_and_when_the_oldest_of_equal_findings_opened() {
    let at = |millis| OpenFinding {
        since: Time(millis),
        ..finding(Reason::HostPortBlocked, 80)
    };
    let series = Series::new(&Shown {
        view: Some(View::Cluster(ClusterState {
            open: vec![at(9000), at(7500)],
            agents_wanted: Some(3),
            ..ClusterState::default()
        })),
        dropped: Default::default(),
    });
    let values = |prefix| {
        Vec::from_iter(
            samples(series.clone(), prefix)
                .iter()
                .filter_map(|it| Some(it.rsplit_once(' ')?.1.to_owned())),
        )
    };
    assert_eq!(values("portwatch_controller_judging"), ["0"]);
    assert_eq!(values("portwatch_controller_agents_wanted"), ["3"]);
    assert_eq!(
        (
            values("portwatch_finding_open"),
            values("portwatch_finding_since")
        ),
        (vec!["2".into()], vec!["7".into()])
    );
}

#[test]
fn a_static_pod_has_a_name_that_is_the_same_on_every_node() {
    let has_it = |is_static| {
        let pod = PodRef {
            name: "haproxy-node-a".into(),
            is_static,
            ..PodRef::default()
        };
        let map = node(
            vec![listener(80, Owner::in_pod(&pod.into(), None))],
            Vec::new(),
        );
        samples(of_node(map, NodeStats::default()), "portwatch_port_bound")[0]
            .contains(r#"owner_static_pod="haproxy""#)
    };
    assert!(has_it(true) && !has_it(false));
}

#[test]
fn what_many_healthy_nodes_lack_is_omitted_and_not_degraded() {
    use portwatch_model::{Limit, LimitKind};
    let mut map = node(Vec::new(), Vec::new());
    map.agent.limits = Vec::from(
        [LimitKind::Refusals, LimitKind::SockDiag].map(|kind| Limit {
            kind,
            detail: String::new(),
        }),
    );
    let series = of_node(map, NodeStats::default());
    for (name, kind) in [("omitted", "refusals"), ("degraded", "sock-diag")] {
        let name = format!("portwatch_agent_{name}");
        assert_eq!(
            samples(series.clone(), &name),
            [format!(
                r#"{name}{{k8s_node_name="node-a",limit_kind="{kind}"}} 1"#
            )]
        );
    }
}
