//! Incidents between two pods. Together with those in the reasons' own files, they give every reason.

use std::net::IpAddr;
use std::sync::Arc;

use portwatch_model::cluster::*;

use crate::REASONS;
use crate::tests::host_ports::lead_to;
use crate::tests::silent_faults::share;
use crate::tests::stage::*;

const NODE_IP: &str = "192.0.2.10";

/// A pod, whose container, process, workload and labels have its name too.
#[derive(Clone, Debug)]
pub(crate) struct Party {
    pub(crate) name: &'static str,
    pub(crate) namespace: &'static str,
    pub(crate) ip: &'static str,
    /// Where the incident leaves that open.
    pub(crate) prefers_host: bool,
    pub(crate) kind: &'static str,
}

impl Party {
    pub(crate) const VICTIM: Party = Party {
        name: "alder",
        namespace: "northern",
        ip: "10.244.0.5",
        prefers_host: false,
        kind: "Deployment",
    };
    pub(crate) const OTHER: Party = Party {
        name: "birch",
        namespace: "southern",
        ip: "10.244.0.9",
        ..Party::VICTIM
    };

    fn start(&self, stage: &mut Stage, is_on_host: bool, shape: impl FnOnce(&mut Pod)) -> Actor {
        let mut actor = stage.pod(self.name, |pod| {
            let id = Arc::make_mut(&mut pod.id);
            (id.namespace, id.labels) = (self.namespace.into(), self.labels().into());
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

    pub(crate) fn address(&self) -> &'static str {
        if self.prefers_host { NODE_IP } else { self.ip }
    }

    pub(crate) fn object(&self, kind: &str, name: &str) -> ObjectRef {
        let namespace = Some(self.namespace.into());
        ObjectRef {
            namespace,
            ..crate::tests::drawn::object(kind, name)
        }
    }

    /// A Service's name is no secret.
    pub(crate) fn serve(
        &self,
        view: &mut ClusterView,
        target: u16,
        node_port: Option<Port>,
        ip: &str,
    ) {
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

/// What a reason's own incident is played on. Both pods run, and the victim's listens nowhere yet.
pub(crate) struct Scene<'a> {
    pub(crate) stage: &'a mut Stage,
    /// For the Services and workloads. The node and its map are added afterwards.
    pub(crate) cluster: &'a mut ClusterView,
    pub(crate) victim: &'a Party,
    /// The victim's process.
    pub(crate) app: &'a Actor,
    pub(crate) other: &'a Party,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Incident {
    /// The one in this reason's file.
    Own(Reason),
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
    Risks,
}

impl Incident {
    pub(crate) fn all() -> Vec<Incident> {
        use Incident::*;
        let shared = [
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
            Risks,
        ];
        let own = REASONS.iter().filter(|(_, rule)| rule.incident.is_some());
        shared
            .into_iter()
            .chain(own.map(|(reason, _)| Own(*reason)))
            .collect()
    }

    /// Whether both want one port of the host.
    pub(crate) fn is_a_contest(self) -> bool {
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

/// Plays the incident, in which `victim` suffers beside `other`, and gives the cluster as it then is.
pub(crate) fn play(
    incident: Incident,
    stage: &mut Stage,
    victim: &Party,
    other: &Party,
) -> ClusterView {
    let mut view = objects(incident, victim, other);
    on_node(incident, stage, &mut view, victim, other);
    let node = Node {
        name: "node-a".into(),
        addresses: vec![NODE_IP.parse::<IpAddr>().unwrap()],
        ..Node::default()
    };
    let stored = StoredMap {
        has_stopped: false,
        accepted: Vec::new(),
        map: stage.map(),
        heartbeat: stage.now,
    };
    view.now = stage.now;
    view.maps.insert(node.name.clone(), Ok(stored));
    view.nodes.insert(node.name.clone(), node);
    view
}

fn on_node(
    incident: Incident,
    stage: &mut Stage,
    cluster: &mut ClusterView,
    victim: &Party,
    other: &Party,
) {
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
        Own(reason) => {
            let (_, rule) = REASONS.iter().find(|(it, _)| *it == reason).unwrap();
            rule.incident.expect("its file has no incident")(Scene {
                stage,
                cluster,
                victim,
                app: &app,
                other,
            });
        }
        Risks => [49500, 31001, 8125]
            .iter()
            .for_each(|it| _ = stage.listen(&app, &format!("tcp 0.0.0.0:{it}"))),
        Blocked => {}
    }
    stage.pass(70.0);
}

/// What the API server has of the incident.
fn objects(incident: Incident, victim: &Party, other: &Party) -> ClusterView {
    let mut view = ClusterView::default();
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
