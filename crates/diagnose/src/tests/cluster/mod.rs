//! Small clusters, and what the rules say of them.

mod advice;
mod answers;
mod check;
mod controller;
mod day_two;
mod failing;
mod failing_rollouts;
mod failing_scenes;
mod failing_why;
mod fleet;
mod gate;
mod hidden;
mod idle_ports;
mod increments;
mod judge;
mod on_call;
mod peers;
mod policies_blocking;
mod policies_breached;
mod policies_planned;
mod policy_scenes;
mod risks;
mod services;
mod shadows;
mod slips;
mod tenants;
mod why;
mod why_evidence;
mod why_forms;

use std::sync::Arc;

use portwatch_model::cluster::*;
use portwatch_model::*;

const NOW: Time = Time(10_000_000);

fn port(number: u16) -> Port {
    Port::new(number).unwrap()
}

fn tcp(number: u16) -> HostPort {
    HostPort {
        port: port(number),
        protocol: Protocol::Tcp,
        host_ip: None,
    }
}

fn labels(key: &str, value: &str) -> Labels {
    [(key.into(), value.into())].into()
}

fn object(kind: &str, name: &str) -> ObjectRef {
    let (namespace, uid) = (Some("shop".into()), Some(format!("uid-{name}")));
    ObjectRef {
        api_version: "v1".into(),
        kind: kind.into(),
        namespace,
        name: name.into(),
        uid,
    }
}

/// `web-1` belongs to `web`, whose kind is `kind`. With an empty kind the pod is bare.
fn pod(kind: &str, name: &str) -> Arc<PodRef> {
    let app = name.rsplit_once('-').map_or(name, |(app, _)| app);
    let workload = (!kind.is_empty()).then(|| Workload {
        kind: kind.into(),
        name: app.into(),
        api_version: String::new(),
        uid: None,
    });
    let uid = PodUid(format!("uid-{name}"));
    Arc::new(PodRef {
        namespace: "shop".into(),
        name: name.into(),
        uid,
        workload,
        labels: labels("app", app).into(),
        ..PodRef::default()
    })
}

fn in_pod(kind: &str, name: &str) -> Owner {
    Owner::Pod {
        pod: pod(kind, name),
        container: Some("main".into()),
        program: Some(Program::named("server")),
    }
}

fn on_host(process: &str) -> Owner {
    Owner::Host {
        unit: None,
        program: Program::named(process),
    }
}

/// On the host network, with a default Deployment's rollout.
fn workload(kind: &str, name: &str, replicas: u32, claims: &[HostPort]) -> WorkloadSpec {
    let template = Template {
        labels: labels("app", name),
        host_network: true,
        claims: claims.into(),
        ..Template::default()
    };
    WorkloadSpec {
        replicas: if kind == "DaemonSet" {
            Replicas::EveryNode
        } else {
            Replicas::Count(replicas)
        },
        rollout: (kind == "Deployment").then_some(RollingUpdate {
            surge: 1,
            unavailable: 0,
        }),
        ..WorkloadSpec::single(object(kind, name), Some(template))
    }
}

fn with(mut workload: WorkloadSpec, change: impl FnOnce(&mut Template)) -> WorkloadSpec {
    change(workload.template.as_mut().unwrap());
    workload
}

/// With port 80, and the NodePort unless that is 0.
fn service(name: &str, node_port: u16) -> Service {
    let ports = vec![ServicePort {
        protocol: Protocol::Tcp,
        port: port(80),
        node_port: Port::new(node_port),
        name: String::new(),
        target: TargetPort::Name("http".into()),
    }];
    let (object, selector) = (object("Service", name), labels("app", name));
    Service {
        selector,
        ports,
        families: Families {
            ipv4: true,
            ipv6: false,
        },
        ..Service::named(object)
    }
}

/// Its nodes are node-1, node-2 and so on, at 10.0.0.1, 10.0.0.2 and so on.
#[derive(Clone)]
struct Cluster(ClusterView);

impl Cluster {
    fn of(nodes: u8) -> Cluster {
        let mut view = ClusterView {
            now: NOW,
            ..ClusterView::default()
        };
        for index in 1..=nodes {
            let name = format!("node-{index}");
            let agent = AgentState {
                misses_listeners: false,
                version: String::new(),
                ebpf: Ebpf::Fexit,
                limits: Vec::new(),
            };
            let map = NodeMap::empty(name.clone(), agent);
            view.maps.insert(
                name.clone(),
                Ok(StoredMap {
                    has_stopped: false,
                    accepted: Vec::new(),
                    map,
                    heartbeat: NOW,
                }),
            );
            view.nodes.insert(
                name.clone(),
                Node {
                    name,
                    addresses: vec![[10, 0, 0, index].into()],
                    ..Node::default()
                },
            );
        }
        Cluster(view)
    }

    fn stored(&mut self, node: u8) -> &mut StoredMap {
        self.0
            .maps
            .get_mut(&format!("node-{node}"))
            .unwrap()
            .as_mut()
            .unwrap()
    }

    fn map(mut self, node: u8, change: impl FnOnce(&mut NodeMap)) -> Cluster {
        change(&mut self.stored(node).map);
        self
    }

    fn node(mut self, node: u8, change: impl FnOnce(&mut Node)) -> Cluster {
        change(self.0.nodes.get_mut(&format!("node-{node}")).unwrap());
        self
    }

    fn stale(mut self, node: u8) -> Cluster {
        self.stored(node).heartbeat = Time(NOW.0 - 901_000);
        self
    }

    fn listens(self, node: u8, address: &str, owner: Owner) -> Cluster {
        let address: std::net::SocketAddr = address.parse().unwrap();
        let binding = Binding {
            port: port(address.port()),
            protocol: Protocol::Tcp,
            address: address.ip().into(),
        };
        self.map(node, |map| {
            map.listeners.push(Listener {
                binding,
                owner,
                fixed: true,
                reuse_port: false,
            })
        })
    }

    fn claims(self, node: u8, wanted: HostPort, pod: Arc<PodRef>) -> Cluster {
        let container = "main".into();
        let claim = Claim {
            wanted,
            pod,
            container,
            kind: ClaimKind::HostNetwork,
            bound: true,
            terminating: false,
        };
        self.map(node, |map| map.claims.push(claim))
    }

    fn risks(self, node: u8, reason: Reason, number: u16, owner: Owner) -> Cluster {
        let words = Words::plain("It is at risk.".into());
        let name = format!("node-{node}");
        let finding = Arc::new(Finding {
            reason,
            on: owner
                .pod()
                .map_or(ObjectRef::node(&name), |pod| pod.object()),
            node: Some(name),
            owner,
            holder: None,
            protocol: Some(Protocol::Tcp),
            address: None,
            port: Port::new(number),
            cause: Default::default(),
            occurred: None,
            others: 0,
            problem: words,
        });
        self.map(node, |map| {
            map.findings.push(OpenFinding {
                finding,
                since: Time(node.into()),
            })
        })
    }

    fn runs(mut self, workload: WorkloadSpec) -> Cluster {
        self.0.workloads.insert(workload.object.key(), workload);
        self
    }

    fn serves(mut self, service: Service) -> Cluster {
        self.0.services.insert(service.object.key(), service);
        self
    }
}

fn line(finding: &Finding) -> String {
    format!(
        "{} {}/{}: {}",
        finding.reason, finding.on.kind, finding.on.name, finding.problem.message
    )
}

const NONE: [&str; 0] = [];
