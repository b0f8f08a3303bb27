//! A node made of plain data, which answers the Tracker's queries as the kernel would.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub(super) use portwatch_model::*;

use crate::{Settings, Silence, Tracker};

pub(super) const HOST: NetnsId = NetnsId(1);
const START: Time = Time(1_800_000_000_000);

pub(super) struct Stage {
    pub(super) tracker: Tracker,
    pub(super) now: Time,
    pub(super) networks: BTreeMap<NetnsId, Network>,
    pub(super) sockets: Vec<(NetnsId, Socket)>,
    pub(super) ephemeral: Ephemeral,
    pub(super) connections: BTreeMap<NetnsId, Connections>,
    /// What each answer costs.
    pub(super) cost: Duration,
    pub(super) largest_batch: usize,
    pub(super) asked: Vec<(Time, Query)>,
    pub(super) changes: Vec<Change>,
    pub(super) events: Vec<Change>,
    pub(super) pods: BTreeMap<PodUid, Pod>,
    /// Containers whose status says running, and that have no process.
    pub(super) dead: Vec<String>,
    has_ebpf: bool,
    wake: Time,
    serial: u32,
}

/// A process, and the namespace that it is in.
#[derive(Clone)]
pub(super) struct Actor {
    pub(super) process: Process,
    pub(super) netns: NetnsId,
    pub(super) is_main: bool,
}

pub(super) fn settings() -> Settings {
    Settings {
        node: "node-a".into(),
        node_ports: PortRange::NODE_PORTS,
        silence: Silence::default(),
        has_cluster: true,
        has_tracer: true,
        map_events: false,
        pod_listeners: false,
    }
}

pub(super) fn port(number: u16) -> Port {
    Port::new(number).unwrap()
}

/// Reads `tcp 0.0.0.0:80`, with ` v6only` after it if need be.
fn attempt(text: &str) -> Attempt {
    let words: Vec<_> = text.split(' ').collect();
    let (protocol, local): (Protocol, SocketAddr) =
        (words[0].parse().unwrap(), words[1].parse().unwrap());
    let options = Options {
        reuse_addr: protocol == Protocol::Tcp,
        ..Options::default()
    };
    let address = Address::new(local.ip(), words.len() > 2);
    Attempt {
        protocol,
        address,
        port: Port::new(local.port()),
        inode: 0,
        device: 0,
        uid: 0,
        options,
    }
}

pub(super) fn declare(pod: &mut Pod, number: u16, host_port: Option<u16>) {
    let host_port = if pod.host_network {
        Some(number)
    } else {
        host_port
    }
    .map(port);
    let declared = DeclaredPort {
        protocol: Protocol::Tcp,
        container_port: port(number),
        host_port,
        host_ip: None,
    };
    pod.containers[0].ports.push(declared);
}

pub(super) fn probe(kind: ProbeKind, number: u16) -> Probe {
    let (initial_delay, period) = (Duration::ZERO, Duration::from_secs(10));
    Probe {
        kind,
        port: Port::new(number),
        host: None,
        initial_delay,
        period,
        failure_threshold: 3,
    }
}

pub(super) fn on_host(pod: &mut Pod) {
    (pod.host_network, pod.ips) = (true, vec!["192.0.2.10".parse().unwrap()]);
}

/// A host-network pod of the workload `ns/web`.
pub(super) fn of(kind: &'static str, revision: &'static str) -> impl Fn(&mut Pod) {
    move |pod| {
        on_host(pod);
        Arc::make_mut(&mut pod.id).workload = Some(Workload {
            kind: kind.into(),
            name: "web".into(),
        });
        pod.revision = Some(revision.into());
    }
}

impl Stage {
    pub(super) fn new() -> Stage {
        Stage::with(settings())
    }

    pub(super) fn with(settings: Settings) -> Stage {
        let mut stage = Stage {
            has_ebpf: settings.has_tracer,
            tracker: Tracker::new(settings.clone(), START),
            now: START,
            networks: BTreeMap::from([(HOST, Network::Host)]),
            sockets: Vec::new(),
            ephemeral: Ephemeral::default(),
            connections: BTreeMap::new(),
            cost: Duration::from_micros(100),
            largest_batch: 0,
            asked: Vec::new(),
            changes: Vec::new(),
            events: Vec::new(),
            pods: BTreeMap::new(),
            dead: Vec::new(),
            wake: START,
            serial: 100,
        };
        stage.restart_agent(settings, Vec::new());
        stage
    }

    pub(super) fn restart_agent(&mut self, settings: Settings, inherited: Vec<OpenFinding>) {
        let listed = settings
            .has_cluster
            .then(|| PodChange::Listed(self.pods.values().cloned().collect()));
        (self.tracker, self.changes, self.events) =
            (Tracker::new(settings, self.now), Vec::new(), Vec::new());
        self.step(Observation {
            inherited,
            ..Observation::default()
        });
        self.step(Observation {
            pods: listed.into_iter().collect(),
            ..Observation::default()
        });
    }

    fn next(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub(super) fn step(&mut self, mut observation: Observation) {
        for _ in 0..10_000 {
            let step = self.tracker.step(self.now, observation);
            self.changes.extend(step.changes);
            self.events.extend(step.events);
            self.wake = step.wake;
            if step.queries.is_empty() {
                return assert!(self.wake > self.now, "the Tracker would spin");
            }
            self.largest_batch = self.largest_batch.max(step.queries.len());
            let answers = step
                .queries
                .into_iter()
                .map(|query| self.answer(query))
                .collect();
            observation = Observation {
                answers,
                ..Observation::default()
            };
        }
        panic!("the Tracker never stops asking");
    }

    pub(super) fn pass(&mut self, seconds: f64) {
        let end = self.now + Duration::from_secs_f64(seconds);
        while self.wake <= end {
            self.now = self.wake;
            self.step(Observation::default());
        }
        self.now = end;
    }

    fn answer(&mut self, query: Query) -> Answer {
        self.asked.push((self.now, query));
        let select = |wanted: &dyn Fn(&Socket) -> bool| {
            let here = self
                .sockets
                .iter()
                .filter(|(netns, socket)| Some(*netns) == query.netns() && wanted(socket));
            here.map(|(_, socket)| Socket {
                options: socket.options.filter(|_| self.has_ebpf),
                ..socket.clone()
            })
            .collect()
        };
        let reply = match (
            query,
            query
                .netns()
                .and_then(|netns| self.networks.get(&netns))
                .cloned(),
        ) {
            (Query::Namespaces(_), _) => Reply::Namespaces {
                all: self.networks.clone(),
                changed: Vec::new(),
            },
            (_, None) => Reply::Nothing,
            (Query::Listeners { netns, .. }, Some(network)) => Reply::Listeners(Listeners {
                network,
                sockets: Some(select(&|socket| socket.state == State::Listening)),
                ephemeral: self.ephemeral.clone(),
                sockets_in_use: if self.connections.contains_key(&netns) {
                    30_000
                } else {
                    10
                },
            }),
            (
                Query::Port {
                    protocol,
                    port,
                    listeners_only,
                    ..
                },
                Some(network),
            ) => {
                let wanted = |it: &Socket| {
                    (it.binding.protocol, it.binding.port) == (protocol, port)
                        && (!listeners_only || it.state == State::Listening)
                };
                Reply::Sockets {
                    network,
                    sockets: select(&wanted),
                }
            }
            (Query::Peers { port, .. }, Some(network)) => Reply::Sockets {
                network,
                sockets: select(&|it| it.binding.port == port && it.state != State::Listening),
            },
            (Query::Connections(netns), _) => {
                Reply::Connections(self.connections.get(&netns).cloned().unwrap_or_default())
            }
            (Query::Addresses(_), _) => Reply::Addresses(
                ["127.0.0.1", "192.0.2.10"]
                    .map(|ip| ip.parse().unwrap())
                    .into(),
            ),
            (Query::Containers(_), _) => {
                let ids = self
                    .pods
                    .values()
                    .flat_map(|pod| &pod.containers)
                    .filter_map(|container| container.id.clone());
                Reply::Containers(ids.filter(|id| !self.dead.contains(id)).collect())
            }
        };
        Answer {
            query,
            reply,
            cost: self.cost,
        }
    }

    /// A Ready pod `ns/NAME`, with the container `main`.
    pub(super) fn pod(&mut self, name: &str, shape: impl FnOnce(&mut Pod)) -> Actor {
        let (uid, pid) = (PodUid(format!("uid-{name}")), self.next());
        let id = PodRef {
            namespace: "ns".into(),
            name: name.into(),
            uid: uid.clone(),
            workload: None,
            labels: BTreeMap::new(),
            ignore: None,
        };
        let main = Container {
            name: "main".into(),
            kind: ContainerKind::Regular,
            ports: Vec::new(),
            probes: Vec::new(),
            id: Some(format!("{name}-main")),
            running_since: Some(self.now),
            started: true,
            ready: true,
            restarts: 0,
            last_run: None,
        };
        let mut pod = Pod {
            ips: vec!["10.244.0.5".parse().unwrap()],
            containers: vec![main],
            ..Pod::named(id.into())
        };
        shape(&mut pod);
        let netns = if pod.host_network { HOST } else { NetnsId(pid) };
        self.networks
            .entry(netns)
            .or_insert(Network::Pod(uid.clone()));
        self.pods.insert(uid.clone(), pod.clone());
        self.tell(PodChange::Applied(pod));
        let origin = Origin::Pod {
            uid,
            container_id: Some(format!("{name}-main")),
        };
        Actor {
            process: Process {
                pid,
                name: "app".into(),
                origin,
            },
            netns,
            is_main: true,
        }
    }

    /// Another container in the actor's pod.
    pub(super) fn sidecar(&mut self, actor: &Actor, name: &str) -> Actor {
        self.edit(actor, |pod| {
            let (name, id) = (name.into(), Some(name.into()));
            pod.containers.push(Container {
                name,
                id,
                ports: Vec::new(),
                probes: Vec::new(),
                ..pod.containers[0].clone()
            });
        });
        let origin = Origin::Pod {
            uid: actor.uid(),
            container_id: Some(name.into()),
        };
        Actor {
            process: Process {
                pid: self.next(),
                name: name.into(),
                origin,
            },
            ..actor.clone()
        }
    }

    /// Another process in the actor's container or unit.
    pub(super) fn child(&mut self, actor: &Actor) -> Actor {
        Actor {
            process: Process {
                pid: self.next(),
                ..actor.process.clone()
            },
            is_main: false,
            ..actor.clone()
        }
    }

    pub(super) fn daemon(&mut self, name: &str, unit: Option<&str>) -> Actor {
        let origin = Origin::Host {
            unit: unit.map(Into::into),
        };
        Actor {
            process: Process {
                pid: self.next(),
                name: name.into(),
                origin,
            },
            netns: HOST,
            is_main: false,
        }
    }

    pub(super) fn tell(&mut self, change: PodChange) {
        self.step(Observation {
            pods: vec![change],
            ..Observation::default()
        });
    }

    pub(super) fn edit(&mut self, actor: &Actor, change: impl FnOnce(&mut Pod)) {
        let pod = self.pods.get_mut(&actor.uid()).unwrap();
        change(pod);
        let pod = pod.clone();
        self.tell(PodChange::Applied(pod));
    }

    pub(super) fn delete(&mut self, actor: &Actor) {
        self.pods.remove(&actor.uid());
        self.tell(PodChange::Deleted(actor.uid()));
    }

    /// The status after a run of `seconds` that has just ended.
    pub(super) fn crash(&mut self, actor: &Actor, seconds: u64, exit_code: i32) {
        let run = Run {
            id: None,
            started: Time(self.now.0 - seconds * 1000),
            finished: self.now,
            exit_code,
        };
        self.edit(actor, |pod| {
            let main = &mut pod.containers[0];
            (main.last_run, main.running_since, main.ready, main.restarts) =
                (Some(run), None, false, main.restarts + 1);
        });
    }

    pub(super) fn listen(&mut self, actor: &Actor, text: &str) -> &mut Socket {
        let (wanted, id) = (attempt(text), self.next());
        let socket = Socket {
            id: id.into(),
            inode: id,
            binding: wanted.binding().unwrap(),
            state: State::Listening,
            device: 0,
            uid: 0,
            options: Some(Options {
                fixed: true,
                ..wanted.options
            }),
            holders: Holders::Processes([actor.process.clone()].into()),
        };
        &mut self.sockets.push_mut((actor.netns, socket)).1
    }

    /// A connection from a port that the kernel chose.
    pub(super) fn connect(&mut self, actor: &Actor, local: &str, peer: &str) -> &mut Socket {
        let socket = self.listen(actor, local);
        (socket.state, socket.options) = (
            State::Connected(peer.parse().unwrap()),
            Some(Options::default()),
        );
        socket
    }

    pub(super) fn close(&mut self, actor: &Actor) {
        self.sockets
            .retain(|(_, socket)| !socket.holders.processes().contains(&actor.process));
    }

    pub(super) fn trace(&mut self, trace: Trace) {
        self.step(Observation {
            traces: vec![trace],
            ..Observation::default()
        });
    }

    pub(super) fn failure(&self, actor: &Actor, text: &str, error: BindError) -> FailedBind {
        let Actor {
            process,
            netns,
            is_main,
        } = actor.clone();
        FailedBind {
            at: self.now,
            error,
            netns,
            process,
            main_process: is_main,
            attempt: attempt(text),
            transparent: false,
        }
    }

    pub(super) fn refuse(&mut self, actor: &Actor, text: &str, error: BindError) {
        self.trace(Trace::Failed(self.failure(actor, text, error)));
    }

    pub(super) fn fail(&mut self, actor: &Actor, text: &str) {
        self.refuse(actor, text, BindError::InUse);
    }

    /// Fails to bind, and exits with an error.
    pub(super) fn lose(&mut self, actor: &Actor, text: &str) {
        self.fail(actor, text);
        self.exit(actor, false);
    }

    pub(super) fn exit(&mut self, actor: &Actor, success: bool) {
        self.close(actor);
        self.trace(Trace::Exited {
            pid: actor.process.pid,
            success,
        });
    }

    /// A success that the tracer reports, since the actor has failed before.
    pub(super) fn take(&mut self, actor: &Actor, text: &str) {
        let (pid, binding) = (actor.process.pid, self.listen(actor, text).binding);
        self.trace(Trace::Bound {
            pid,
            binding,
            listening: false,
        });
        if binding.protocol == Protocol::Tcp {
            self.trace(Trace::Bound {
                pid,
                binding,
                listening: true,
            });
        }
    }

    fn opened(&self) -> impl Iterator<Item = &Finding> {
        self.changes
            .iter()
            .filter(|change| change.kind == ChangeKind::Opened && !change.silenced)
            .map(|change| &*change.finding)
    }

    /// The messages of one reason that have opened so far.
    pub(super) fn said(&self, reason: Reason) -> Vec<&str> {
        self.opened()
            .filter(|finding| finding.reason == reason)
            .map(|finding| finding.message.as_str())
            .collect()
    }

    pub(super) fn finding(&self, reason: Reason) -> &Finding {
        self.opened()
            .find(|finding| finding.reason == reason)
            .unwrap()
    }

    #[track_caller]
    pub(super) fn assert_no_warning(&mut self) {
        self.pass(120.0);
        let warnings: Vec<_> = self
            .opened()
            .filter(|it| it.reason.severity() == Severity::Warning)
            .map(|it| &it.message)
            .collect();
        assert!(warnings.is_empty(), "{warnings:#?}");
    }

    pub(super) fn map(&self) -> NodeMap {
        self.tracker.map(AgentState {
            version: String::new(),
            ebpf: Ebpf::Fexit,
            limits: Vec::new(),
        })
    }

    pub(super) fn open(&self, reason: Reason) -> usize {
        self.map()
            .findings
            .iter()
            .filter(|open| open.finding.reason == reason)
            .count()
    }
}

impl Actor {
    pub(super) fn uid(&self) -> PodUid {
        self.process.origin.pod().unwrap().clone()
    }
}
