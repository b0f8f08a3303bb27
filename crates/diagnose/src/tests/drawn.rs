//! Nodes, pods and Services that are drawn at random, and how a property is run on them.

use std::net::IpAddr;
use std::sync::Arc;

use portwatch_model::cluster::*;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::stage::*;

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
pub(super) struct Drawn {
    pub(super) node_ips: Vec<IpAddr>,
    pub(super) listeners: Vec<DrawnListener>,
    pub(super) wanted: HostPort,
}

#[derive(Clone, Debug)]
pub(super) struct DrawnListener {
    pub(super) holder: &'static str,
    pub(super) protocol: Protocol,
    pub(super) address: &'static str,
    pub(super) port: u16,
    pub(super) fixed: bool,
}

/// Runs a property on seeded draws. It gives whether anything was found, and both answers must be common.
pub(super) fn holds<S: Strategy>(
    strategy: S,
    property: impl Fn(S::Value) -> Result<bool, TestCaseError>,
) {
    holds_for(600, strategy, property);
}

/// The same with fewer draws, where each is large.
pub(super) fn holds_for<S: Strategy>(
    cases: u32,
    strategy: S,
    property: impl Fn(S::Value) -> Result<bool, TestCaseError>,
) {
    let config = ProptestConfig {
        cases,
        max_shrink_iters: cases * 4,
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
        (cases / 15..cases - cases / 15).contains(&found.get()),
        "{} of {cases} draws found something",
        found.get()
    );
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn protocols() -> impl Strategy<Value = Protocol> {
    prop_oneof![3 => Just(Protocol::Tcp), 1 => Just(Protocol::Udp)]
}

pub(super) fn drawn() -> impl Strategy<Value = Drawn> {
    let (v4, v6) = (ip("192.0.2.10"), ip("2001:db8::10"));
    let host_ips = select(vec![
        None,
        None,
        None,
        Some(v4),
        Some(v6),
        Some(ip("::")),
        Some(ip("0.0.0.0")),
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

pub(super) fn object(kind: &str, name: &str) -> ObjectRef {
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
    pub(super) fn stage(&self) -> Stage {
        let mut stage = Stage::new();
        let mut actors = std::collections::BTreeMap::new();
        for drawn in &self.listeners {
            let actor = actors.entry(drawn.holder).or_insert_with(|| {
                match drawn.holder.strip_prefix("pod/") {
                    Some(app) => stage.pod(app, |pod| {
                        (pod.host_network, Arc::make_mut(&mut pod.id).labels) =
                            (true, labelled(app).into())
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

    pub(super) fn view(&self, stage: &Stage, service: Option<&Service>) -> ClusterView {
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
                    has_stopped: false,
                    accepted: Vec::new(),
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
    pub(super) fn start(&self, stage: &mut Stage, newcomer: Newcomer) -> Actor {
        let HostPort {
            port,
            protocol,
            host_ip,
        } = self.wanted;
        stage.pod("web-0", |pod| {
            of("StatefulSet", "a")(pod);
            Arc::make_mut(&mut pod.id).labels = labelled(newcomer.app).into();
            (pod.host_network, pod.ips) = (
                newcomer.kind == ClaimKind::HostNetwork,
                self.node_ips.clone(),
            );
            pod.containers[0].ports = vec![DeclaredPort {
                name: String::new(),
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
    pub(super) fn manifest(&self, newcomer: Newcomer) -> Planned {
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

    pub(super) fn binding_text(&self) -> String {
        self.wanted.binding().to_string()
    }
}

pub(super) fn set(template: Template) -> WorkloadSpec {
    WorkloadSpec::single(object("StatefulSet", "web"), Some(template))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Newcomer {
    pub(super) kind: ClaimKind,
    pub(super) app: &'static str,
}

pub(super) fn newcomers(kinds: &'static [ClaimKind]) -> impl Strategy<Value = Newcomer> {
    (select(kinds), select(&["backend", "web"][..])).prop_map(|(kind, app)| Newcomer { kind, app })
}

/// A Service that takes the wanted port, for the pods labelled `backend` or for endpoints that are set by hand.
pub(super) fn service(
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
        selector: if has_selector {
            labelled("backend")
        } else {
            Labels::new()
        },
        ports: vec![ServicePort {
            protocol,
            port,
            node_port: is_node_port.then_some(port),
            name: String::new(),
            target: TargetPort::Number(port),
        }],
        external_ips: if is_node_port {
            Vec::new()
        } else {
            vec![external]
        },

        families: Families {
            ipv4: families.0 || !families.1,
            ipv6: families.1,
        },
        ..Service::named(object("Service", "shop"))
    }
}
