//! The agent, the controller and `check` say the same wherever they have the same facts.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use portwatch_model::cluster::*;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::stage::*;
use crate::answers::check;
use crate::{blockers, cluster_findings};

/// An ordinary port, one of each range, and two that programs of the node have for themselves.
const PORTS: [u16; 5] = [8080, 31000, 45000, 10250, 10256];
const ADDRESSES: [&str; 8] = [
    "0.0.0.0",
    "[::]",
    "[::] v6only",
    "127.0.0.1",
    "[::1]",
    "192.0.2.10",
    "[2001:db8::10]",
    "192.0.2.99",
];
/// Host programs, and host-network pods by their label.
const HOLDERS: [&str; 8] = [
    "sshd",
    "kube-proxy",
    "kubelet",
    "crio",
    "k3s-server",
    "pod/backend",
    "pod/other",
    "unknown",
];

#[derive(Clone, Debug)]
struct Drawn {
    node_ips: Vec<IpAddr>,
    listeners: Vec<DrawnListener>,
    wanted: HostPort,
}

#[derive(Clone, Debug)]
struct DrawnListener {
    holder: &'static str,
    protocol: Protocol,
    address: &'static str,
    port: u16,
    fixed: bool,
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn protocols() -> impl Strategy<Value = Protocol> {
    prop_oneof![3 => Just(Protocol::Tcp), 1 => Just(Protocol::Udp)]
}

fn drawn() -> impl Strategy<Value = Drawn> {
    let (v4, v6) = (ip("192.0.2.10"), ip("2001:db8::10"));
    let host_ips = select(vec![
        None,
        None,
        None,
        Some(v4),
        Some(v6),
        Some(ip("::")),
        Some(ip("127.0.0.1")),
    ]);
    (
        select(vec![vec![v4], vec![v6], vec![v4, v6]]),
        select(&PORTS[..]),
        protocols(),
        host_ips,
    )
        .prop_flat_map(|(node_ips, number, protocol, host_ip)| {
            let ports = prop_oneof![4 => Just(number), 1 => select(&PORTS[..])];
            let listener = (
                select(&HOLDERS[..]),
                protocols(),
                select(&ADDRESSES[..]),
                ports,
                prop::bool::weighted(0.8),
            )
                .prop_map(|(holder, protocol, address, port, fixed)| DrawnListener {
                    holder,
                    protocol,
                    address,
                    port,
                    fixed,
                });
            let wanted = HostPort {
                port: port(number),
                protocol,
                host_ip,
            };
            prop::collection::vec(listener, 1..4).prop_map(move |listeners| Drawn {
                node_ips: node_ips.clone(),
                listeners,
                wanted,
            })
        })
}

fn labelled(app: &str) -> Labels {
    [("app".into(), app.into())].into()
}

fn object(kind: &str, name: &str) -> ObjectRef {
    ObjectRef {
        api_version: "v1".into(),
        kind: kind.into(),
        namespace: Some("ns".into()),
        name: name.into(),
        uid: None,
    }
}

impl Drawn {
    /// The node with its listeners, once the agent has mapped them all.
    fn stage(&self) -> Stage {
        let mut stage = Stage::new();
        let mut actors = std::collections::BTreeMap::new();
        for drawn in &self.listeners {
            let actor = actors.entry(drawn.holder).or_insert_with(|| {
                match drawn.holder.strip_prefix("pod/") {
                    Some(app) => stage.pod(app, |pod| {
                        (pod.host_network, Arc::make_mut(&mut pod.id).labels) =
                            (true, labelled(app))
                    }),
                    None => stage.daemon(drawn.holder, None),
                }
            });
            let (address, flag) = drawn
                .address
                .split_once(' ')
                .map_or((drawn.address, ""), |(it, _)| (it, " v6only"));
            let socket = stage.listen(
                actor,
                &format!("{} {address}:{}{flag}", drawn.protocol, drawn.port),
            );
            socket.options.as_mut().unwrap().fixed = drawn.fixed;
            if drawn.holder == "unknown" {
                socket.holders = Holders::Unknown;
            }
        }
        stage.pass(40.0);
        stage
    }

    fn view(&self, stage: &Stage, service: Option<&Service>) -> ClusterView {
        let node = Node {
            name: "node-a".into(),
            addresses: self.node_ips.clone(),
            ..Node::default()
        };
        ClusterView {
            now: stage.now,
            nodes: [(node.name.clone(), node)].into(),
            maps: [(
                "node-a".into(),
                Ok(StoredMap {
                    map: stage.map(),
                    heartbeat: stage.now,
                }),
            )]
            .into(),
            services: service
                .into_iter()
                .map(|service| (service.object.key(), service.clone()))
                .collect(),
            ..ClusterView::default()
        }
    }

    /// Starts the one pod of the StatefulSet `web`, which declares the wanted port.
    fn start(&self, stage: &mut Stage, newcomer: Newcomer) -> Actor {
        let HostPort {
            port,
            protocol,
            host_ip,
        } = self.wanted;
        stage.pod("web-0", |pod| {
            of("StatefulSet", "a")(pod);
            Arc::make_mut(&mut pod.id).labels = labelled(newcomer.app);
            (pod.host_network, pod.ips) = (
                newcomer.kind == ClaimKind::HostNetwork,
                self.node_ips.clone(),
            );
            pod.containers[0].ports = vec![DeclaredPort {
                protocol,
                container_port: port,
                host_port: Some(port),
                host_ip,
            }];
            if newcomer.kind == ClaimKind::Unmapped {
                pod.containers[0].kind = ContainerKind::Sidecar;
            }
        })
    }

    /// The same StatefulSet as a manifest.
    fn manifest(&self, newcomer: Newcomer) -> Planned {
        let template = Template {
            labels: labelled(newcomer.app),
            host_network: newcomer.kind == ClaimKind::HostNetwork,
            claims: vec![self.wanted],
            mapped: if newcomer.kind == ClaimKind::Mapped {
                vec![self.wanted]
            } else {
                Vec::new()
            },
            ..Template::default()
        };
        Planned::Workload(set(template))
    }

    fn binding_text(&self) -> String {
        self.wanted.binding().to_string()
    }
}

fn set(template: Template) -> WorkloadSpec {
    let (object, template) = (object("StatefulSet", "web"), Some(template.into()));
    WorkloadSpec {
        object,
        parent: None,
        ignore: None,
        is_deleted: false,
        replicas: Replicas::Count(1),
        rollout: None,
        template,
    }
}

#[derive(Clone, Copy, Debug)]
struct Newcomer {
    kind: ClaimKind,
    app: &'static str,
}

fn newcomers(kinds: &'static [ClaimKind]) -> impl Strategy<Value = Newcomer> {
    (select(kinds), select(&["backend", "web"][..])).prop_map(|(kind, app)| Newcomer { kind, app })
}

/// A Service that takes the wanted port, for the pods labelled `backend` or for endpoints that are set by hand.
fn service(
    drawn: &Drawn,
    is_node_port: bool,
    has_selector: bool,
    families: (bool, bool),
) -> Service {
    let HostPort {
        port,
        protocol,
        host_ip,
    } = drawn.wanted;
    let external = host_ip
        .filter(|ip| !ip.is_unspecified())
        .unwrap_or(drawn.node_ips[0]);
    Service {
        object: object("Service", "shop"),
        selector: if has_selector {
            labelled("backend")
        } else {
            Labels::new()
        },
        ports: vec![ServicePort {
            protocol,
            port,
            node_port: is_node_port.then_some(port),
            target_port: Some(port),
        }],
        external_ips: if is_node_port {
            Vec::new()
        } else {
            vec![external]
        },
        health_check_node_port: None,
        families: Families {
            ipv4: families.0 || !families.1,
            ipv6: families.1,
        },
    }
}

fn of_agent(stage: &Stage) -> Vec<Finding> {
    stage
        .map()
        .findings
        .iter()
        .map(|open| Finding::clone(&open.finding))
        .collect()
}

fn of_controller(view: &ClusterView) -> Vec<Finding> {
    cluster_findings(view)
        .iter()
        .map(|found| found.draft.worded())
        .collect()
}

fn of_check(planned: Planned, view: &ClusterView) -> Vec<Finding> {
    check(&[planned], view, None)
        .into_iter()
        .map(|(_, finding)| finding)
        .collect()
}

fn owners(findings: &[Finding], reason: Reason) -> BTreeSet<OwnerKey> {
    findings
        .iter()
        .filter(|it| it.reason == reason)
        .map(|it| it.owner.key())
        .collect()
}

fn holders(findings: &[Finding], reason: Reason) -> BTreeSet<OwnerKey> {
    findings
        .iter()
        .filter(|it| it.reason == reason)
        .filter_map(|it| Some(it.holder.as_ref()?.key()))
        .collect()
}

/// The reasons of one severity that are about the StatefulSet or its pod.
fn about_web(findings: &[Finding], severity: Severity) -> BTreeSet<Reason> {
    let own = findings
        .iter()
        .filter(|it| it.on.name.starts_with("web") && it.reason.severity() == severity);
    own.map(|it| it.reason).collect()
}

/// Runs a property on seeded draws. It gives whether anything was found, and both answers must be common.
fn holds<S: Strategy>(strategy: S, property: impl Fn(S::Value) -> Result<bool, TestCaseError>) {
    let config = ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let found = std::cell::Cell::new(0);
    let counted =
        |value| property(value).map(|has_found| found.set(found.get() + u32::from(has_found)));
    if let Err(failure) = proptest::test_runner::TestRunner::new(config).run(&strategy, counted) {
        panic!("{failure}");
    }
    assert!(
        (40..560).contains(&found.get()),
        "{} of 600 draws found something",
        found.get()
    );
}

#[test]
fn check_foresees_the_listeners_that_the_agent_finds_shadowed_by_a_host_port() {
    holds(
        (
            drawn(),
            newcomers(&[ClaimKind::Mapped, ClaimKind::Mapped, ClaimKind::Unmapped]),
        ),
        |(drawn, newcomer)| {
            let mut stage = drawn.stage();
            let foreseen = of_check(drawn.manifest(newcomer), &drawn.view(&stage, None));
            drawn.start(&mut stage, newcomer);
            let shadowed = owners(&of_agent(&stage), Reason::PortShadowed);
            prop_assert_eq!(&holders(&foreseen, Reason::PortShadowed), &shadowed);
            Ok(!shadowed.is_empty())
        },
    );
}

#[test]
fn check_foresees_the_listeners_that_the_controller_finds_shadowed_by_a_service() {
    holds(
        (
            drawn(),
            any::<bool>(),
            prop::bool::weighted(0.9),
            any::<(bool, bool)>(),
        ),
        |(drawn, is_node_port, has_selector, families)| {
            let (stage, service) = (
                drawn.stage(),
                service(&drawn, is_node_port, has_selector, families),
            );
            let shadowed = owners(
                &of_controller(&drawn.view(&stage, Some(&service))),
                Reason::PortShadowed,
            );
            let foreseen = of_check(Planned::Service(service), &drawn.view(&stage, None));
            prop_assert_eq!(&holders(&foreseen, Reason::PortShadowed), &shadowed);
            Ok(!shadowed.is_empty())
        },
    );
}

#[test]
fn check_foresees_the_conflict_that_the_kernels_rule_gives_and_the_agent_reports() {
    holds(
        (drawn(), newcomers(&[ClaimKind::HostNetwork])),
        |(drawn, newcomer)| {
            let mut stage = drawn.stage();
            let foreseen = holders(
                &of_check(drawn.manifest(newcomer), &drawn.view(&stage, None)),
                Reason::PortConflict,
            );
            let loser = drawn.start(&mut stage, newcomer);
            let attempt = stage
                .failure(&loser, &drawn.binding_text(), BindError::InUse)
                .attempt;
            let sockets: Vec<_> = stage
                .kernel
                .sockets
                .iter()
                .map(|(_, socket)| socket.clone())
                .collect();
            if !blockers(&attempt, &sockets).is_empty() {
                stage.lose(&loser, &drawn.binding_text());
            }
            let named = holders(&of_agent(&stage), Reason::PortConflict);
            prop_assert!(
                named.is_subset(&foreseen) && named.is_empty() == foreseen.is_empty(),
                "{named:?} {foreseen:?}"
            );
            Ok(!named.is_empty())
        },
    );
}

#[test]
fn check_foresees_what_the_controller_says_of_a_new_pod_beside_a_service() {
    let kinds = &[
        ClaimKind::HostNetwork,
        ClaimKind::Mapped,
        ClaimKind::Unmapped,
    ];
    holds(
        (
            drawn(),
            newcomers(kinds),
            any::<[bool; 3]>(),
            any::<(bool, bool)>(),
        ),
        |(drawn, newcomer, flags, families)| {
            let [has_service, is_node_port, has_selector] = flags;
            let service =
                has_service.then(|| service(&drawn, is_node_port, has_selector, families));
            let mut stage = Stage::new();
            let foreseen = of_check(
                drawn.manifest(newcomer),
                &drawn.view(&stage, service.as_ref()),
            );
            let pod = drawn.start(&mut stage, newcomer);
            stage.listen(&pod, &drawn.binding_text());
            stage.pass(5.0);
            let said = of_controller(&drawn.view(&stage, service.as_ref()));
            prop_assert_eq!(
                about_web(&foreseen, Severity::Risk),
                about_web(&said, Severity::Risk)
            );
            // Which of two NAT rules comes first is not known, so only `check` warns of a hostPort beside a Service's port.
            if newcomer.kind != ClaimKind::Mapped {
                prop_assert_eq!(
                    about_web(&foreseen, Severity::Warning),
                    about_web(&said, Severity::Warning)
                );
            }
            Ok(!said.is_empty())
        },
    );
}

#[test]
fn all_three_agree_on_a_running_workload_that_may_not_declare_its_port() {
    let kinds = select(
        &[
            "Deployment",
            "DaemonSet",
            "StatefulSet",
            "Job",
            "ReplicaSet",
        ][..],
    );
    let repels = select(&[Repels::Nobody, Repels::OwnRevision, Repels::Siblings][..]);
    holds(
        (kinds, repels, any::<[bool; 3]>()),
        |(kind, repels, [declares, reuse_port, surges])| {
            let mut stage = Stage::new();
            let pod = stage.pod("web-0", |pod| {
                of(kind, "a")(pod);
                pod.repels_siblings = repels == Repels::Siblings;
                declares.then(|| declare(pod, 9402, None));
            });
            stage
                .listen(&pod, "tcp 0.0.0.0:9402")
                .options
                .as_mut()
                .unwrap()
                .reuse_port = reuse_port;
            stage.pass(5.0);
            let wanted = HostPort {
                port: port(9402),
                protocol: Protocol::Tcp,
                host_ip: None,
            };
            let claims = declares.then_some(wanted).into_iter().collect();
            let workload = WorkloadSpec {
                object: object(kind, "web"),
                replicas: if kind == "DaemonSet" {
                    Replicas::EveryNode
                } else {
                    Replicas::Count(1)
                },
                rollout: surges.then_some(RollingUpdate {
                    surge: 1,
                    unavailable: 0,
                }),
                ..set(Template {
                    host_network: true,
                    claims,
                    repels,
                    ..Template::default()
                })
            };
            let mut view = Drawn {
                node_ips: Vec::new(),
                listeners: Vec::new(),
                wanted,
            }
            .view(&stage, None);
            let checked = about_web(
                &of_check(Planned::Workload(workload.clone()), &view),
                Severity::Risk,
            );
            view.workloads.insert(workload.object.key(), workload);
            prop_assert_eq!(&checked, &about_web(&of_controller(&view), Severity::Risk));
            prop_assert_eq!(
                checked.contains(&Reason::HostPortUndeclared),
                stage.open(Reason::HostPortUndeclared) == 1
            );
            Ok(!checked.is_empty())
        },
    );
}
