//! Incidents of every reason, each between two pods.

use std::net::IpAddr;
use std::sync::Arc;

use portwatch_model::cluster::*;

use crate::tests::host_ports::lead_to;
use crate::tests::silent_faults::share;
use crate::tests::stage::*;

const NODE_IP: &str = "192.0.2.10";

/// A pod, whose container, process, workload and labels have its name too.
#[derive(Clone, Debug)]
pub(super) struct Party {
    pub(super) name: &'static str,
    pub(super) namespace: &'static str,
    pub(super) ip: &'static str,
    /// Where the incident leaves that open.
    pub(super) prefers_host: bool,
    pub(super) kind: &'static str,
}

impl Party {
    fn start(&self, stage: &mut Stage, is_on_host: bool, shape: impl FnOnce(&mut Pod)) -> Actor {
        let mut actor = stage.pod(self.name, |pod| {
            let id = Arc::make_mut(&mut pod.id);
            (id.namespace, id.labels) = (self.namespace.into(), self.labels());
            id.workload = Some(Workload {
                kind: self.kind.into(),
                name: self.name.into(),
                api_version: String::new(),
                uid: None,
            });
            (pod.containers[0].name, pod.ips) = (self.name.into(), vec![self.ip.parse().unwrap()]);
            is_on_host.then(|| on_host(pod));
            shape(pod);
        });
        actor.process.name = self.name.into();
        actor
    }

    fn labels(&self) -> Labels {
        [("app".into(), self.name.into())].into()
    }

    fn address(&self) -> &'static str {
        if self.prefers_host { NODE_IP } else { self.ip }
    }

    fn object(&self, kind: &str, name: &str) -> ObjectRef {
        let namespace = Some(self.namespace.into());
        ObjectRef {
            namespace,
            ..crate::tests::drawn::object(kind, name)
        }
    }

    /// A Service's name is no secret.
    fn serve(&self, view: &mut ClusterView, target: u16, node_port: Option<Port>, ip: &str) {
        let (name, protocol) = (String::new(), Protocol::Tcp);
        let service = Service {
            selector: self.labels(),
            ports: vec![ServicePort {
                name: name.clone(),
                protocol,
                port: port(80),
                node_port,
                target: TargetPort::Number(port(target)),
            }],
            families: Families {
                ipv4: true,
                ipv6: false,
            },
            ..Service::named(self.object("Service", "service"))
        };
        let endpoint = Endpoint {
            ip: ip.parse().unwrap(),
            pod: self.name.into(),
            node: "node-a".into(),
            state: EndpointState::Ready,
        };
        let slice = EndpointSlice {
            changed: Time(0),
            ports: vec![SlicePort {
                name,
                protocol,
                port: port(target),
            }],
            endpoints: vec![endpoint],
        };
        let key = SliceKey {
            service: service.object.key(),
            name: "a".into(),
        };
        view.slices.get_or_insert_default().insert(key, slice);
        view.services.insert(service.object.key(), service);
    }

    fn template(&self, number: u16) -> Template {
        let claims = vec![HostPort {
            port: port(number),
            protocol: Protocol::Tcp,
            host_ip: None,
        }];
        Template {
            labels: self.labels(),
            host_network: true,
            claims,
            ..Template::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Incident {
    LostPort,
    LostUnixName,
    LostToAConnection,
    MissingAddress,
    ShadowedByHostPort,
    ShadowedByService,
    Shared,
    Orphaned,
    Blocked,
    EarlyTraffic,
    ClosedPort,
    ProbedElsewhere,
    WrongTarget,
    WrongContainerPort,
    LostRule,
    StaleRule,
    FullQueue,
    PortsRunOut,
    Risks,
}

impl Incident {
    /// Whether both want one port of the host.
    pub(super) fn is_a_contest(self) -> bool {
        use Incident::*;
        matches!(
            self,
            LostPort | LostToAConnection | ShadowedByHostPort | Shared | Blocked
        )
    }
}

fn call(stage: &mut Stage, netns: NetnsId, called: &str, caller: &Party) {
    for _ in 0..70 {
        stage.call(netns, called, caller.address());
        stage.pass(1.0);
    }
}

/// Plays the incident, in which `victim` suffers beside `other`.
pub(super) fn play(incident: Incident, stage: &mut Stage, victim: &Party, other: &Party) {
    use Incident::*;
    let is_on_host = matches!(
        incident,
        LostPort | LostUnixName | LostToAConnection | ShadowedByService | Shared | Blocked
    );
    let stranger = match incident {
        ShadowedByHostPort => other.start(stage, false, |pod| declare(pod, 80, Some(8080))),
        Blocked => other.start(stage, true, |pod| declare(pod, 8080, None)),
        _ => other.start(stage, is_on_host || other.prefers_host, |_| {}),
    };
    stage.listen(&stranger, "tcp 0.0.0.0:9999");
    let is_on_host = match incident {
        ShadowedByHostPort | Orphaned | Risks => true,
        WrongContainerPort | LostRule | StaleRule => false,
        Blocked => return stage.pass(60.0),
        _ => is_on_host || victim.prefers_host,
    };
    let app = victim.start(stage, is_on_host, |pod| match incident {
        WrongContainerPort | LostRule | StaleRule => declare(pod, 8080, Some(80)),
        ClosedPort => declare(pod, 8080, None),
        EarlyTraffic | ProbedElsewhere => {
            declare(pod, 8080, None);
            pod.containers[0].probes.push(probe(
                ProbeKind::Readiness,
                if incident == EarlyTraffic { 0 } else { 8080 },
            ));
            pod.containers[0].ready = incident == EarlyTraffic;
        }
        Risks => Arc::make_mut(&mut pod.id).ignore = Some("x".into()),
        _ => {}
    });
    let (wanted, called) = ("tcp 0.0.0.0:8080", format!("tcp {}:8080", victim.address()));
    match incident {
        LostPort => {
            stage.listen(&stranger, wanted);
            stage.lose(&app, wanted);
            stage.pass(10.0);
            stage.close_port(8080);
            let next = stage.child(&app);
            stage.listen(&next, wanted);
        }
        LostUnixName => {
            stage.take_unix(&stranger, "@handover");
            stage.fail_unix(&app, "@handover");
            stage.exit(&app, Exit::Failed);
            stage.crash(&app, 1, 1);
        }
        LostToAConnection => {
            stage.connect(&stranger, &format!("tcp {NODE_IP}:45000"), "10.96.0.7:5432");
            stage.lose(&app, "tcp 0.0.0.0:45000");
        }
        MissingAddress => {
            stage.refuse(
                &app,
                &format!("tcp {}:8080", other.ip),
                BindError::NoSuchAddress,
            );
            stage.exit(&app, Exit::Failed);
        }
        ShadowedByHostPort => _ = stage.listen(&app, wanted),
        ShadowedByService => _ = stage.listen(&app, "tcp 0.0.0.0:31000"),
        Shared => share(stage, [&stranger, &app], [wanted; 2]),
        Orphaned => {
            stage.listen(&app, wanted);
            stage.delete(&app);
        }
        EarlyTraffic => {
            stage.pass(100.0);
            let now = stage.now;
            stage.edit(&app, |pod| {
                let main = &mut pod.containers[0];
                (main.restarts, main.ready, main.running_since) = (1, false, Some(now));
            });
            for index in 0..10 {
                stage.connect(
                    &app,
                    &called,
                    &format!("{}:{}", other.address(), 40000 + index),
                );
                stage.pass(0.3);
            }
            stage.edit(&app, |pod| pod.containers[0].ready = true);
        }
        ClosedPort => {
            stage.listen(&app, wanted);
            stage.pass(20.0);
            stage.close(&app);
            return call(stage, app.netns, &called, other);
        }
        ProbedElsewhere => {
            stage.listen(&app, "tcp 0.0.0.0:9090");
            stage.pass(300.0);
        }
        WrongTarget => {
            stage.listen(&app, "tcp 0.0.0.0:9090");
            // On the host network, the nearest listener is the stranger's.
            stage.listen(&stranger, "tcp 127.0.0.1:8080");
            return call(stage, app.netns, &called, other);
        }
        WrongContainerPort => {
            stage.listen(&app, "tcp 0.0.0.0:9090");
            return call(stage, app.netns, &format!("tcp {}:8080", victim.ip), other);
        }
        LostRule => {
            stage.listen(&app, wanted);
            return call(stage, HOST, &format!("tcp {NODE_IP}:80"), other);
        }
        StaleRule => {
            stage.listen(&app, wanted);
            stage.delete(&stranger);
            return lead_to(stage, other.ip, 70, |second| (100 + second, 120));
        }
        FullQueue => {
            let binding = stage.listen(&app, wanted).binding;
            stage
                .connect(&app, &called, &format!("{}:4000", other.address()))
                .inode = 0;
            for drops in 1..=12 {
                let all = stage.kernel.queues.entry(app.netns).or_default();
                all.queues.insert(
                    binding,
                    AcceptQueue {
                        waiting: 129,
                        backlog: 128,
                        drops,
                    },
                );
                all.overflows = drops.into();
                stage.pass(10.0);
            }
        }
        PortsRunOut => {
            let peer = format!("{}:9999", other.address()).parse().ok();
            let busiest_peer = Some(PortUse {
                protocol: Protocol::Tcp,
                peer,
                ports: 28_000,
            });
            stage.kernel.connections.insert(
                app.netns,
                Connections {
                    busiest_peer,
                    ..Connections::default()
                },
            );
            stage.pass(300.0);
        }
        Risks => [49500, 31001, 8125]
            .iter()
            .for_each(|it| _ = stage.listen(&app, &format!("tcp 0.0.0.0:{it}"))),
        Blocked => {}
    }
    stage.pass(70.0);
}

/// With what the API server has of the incident.
pub(super) fn view(
    incident: Incident,
    stage: &Stage,
    victim: &Party,
    other: &Party,
) -> ClusterView {
    let node = Node {
        name: "node-a".into(),
        addresses: vec![NODE_IP.parse::<IpAddr>().unwrap()],
        ..Node::default()
    };
    let stored = StoredMap {
        has_stopped: false,
        map: stage.map(),
        heartbeat: stage.now,
    };
    let mut view = ClusterView {
        now: stage.now,
        maps: [(node.name.clone(), Ok(stored))].into(),
        nodes: [(node.name.clone(), node)].into(),
        ..ClusterView::default()
    };
    match incident {
        Incident::WrongTarget | Incident::ClosedPort => {
            victim.serve(&mut view, 8080, None, victim.address())
        }
        Incident::ShadowedByService => other.serve(&mut view, 9999, Port::new(31000), NODE_IP),
        Incident::Blocked => {
            let pod = PodRef {
                namespace: victim.namespace.into(),
                name: victim.name.into(),
                ..PodRef::default()
            };
            let pending = PendingPod {
                pod: pod.into(),
                template: victim.template(8080),
                since: Time(0),
                lacks_ports: true,
            };
            view.pending.insert(pending.pod.uid.clone(), pending);
        }
        Incident::Risks => {
            victim.serve(&mut view, 7000, None, NODE_IP);
            let rollout = Some(RollingUpdate {
                surge: 1,
                unavailable: 0,
            });
            let single = WorkloadSpec::single(
                victim.object("Deployment", victim.name),
                Some(victim.template(8125)),
            );
            view.workloads
                .insert(single.object.key(), WorkloadSpec { rollout, ..single });
        }
        _ => {}
    }
    view
}
