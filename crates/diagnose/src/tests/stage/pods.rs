//! The stage's pods and processes.

use std::sync::Arc;
use std::time::Duration;

use portwatch_model::*;

use super::{Actor, HOST, Stage, port};

pub(crate) fn declare(pod: &mut Pod, number: u16, host_port: Option<u16>) {
    let host_port = if pod.host_network {
        Some(number)
    } else {
        host_port
    }
    .map(port);
    let declared = DeclaredPort {
        name: String::new(),
        protocol: Protocol::Tcp,
        container_port: port(number),
        host_port,
        host_ip: None,
    };
    pod.containers[0].ports.push(declared);
}

pub(crate) fn declare_udp(pod: &mut Pod, number: u16) {
    declare(pod, number, None);
    pod.containers[0].ports.last_mut().unwrap().protocol = Protocol::Udp;
}

/// Every 10 s, with a threshold of 3. With port 0 it runs `sh -c check`.
pub(crate) fn probe(kind: ProbeKind, number: u16) -> Probe {
    let command = ["sh", "-c", "check"]
        .into_iter()
        .filter(|_| number == 0)
        .map(String::from)
        .collect();
    let (initial_delay, period) = (Duration::ZERO, Duration::from_secs(10));
    Probe {
        kind,
        port: Port::new(number),
        host: None,
        command,
        initial_delay,
        period,
        failure_threshold: 3,
    }
}

pub(crate) fn on_host(pod: &mut Pod) {
    (pod.host_network, pod.ips) = (true, vec!["192.0.2.10".parse().unwrap()]);
}

/// A host-network pod of the workload `ns/web`.
pub(crate) fn of(kind: &'static str, revision: &'static str) -> impl Fn(&mut Pod) {
    move |pod| {
        on_host(pod);
        let id = Arc::make_mut(&mut pod.id);
        id.workload = Some(Workload {
            kind: kind.into(),
            name: "web".into(),
            api_version: String::new(),
            uid: None,
        });
        Arc::make_mut(&mut id.labels).insert("controller-revision-hash".into(), revision.into());
    }
}

impl Stage {
    /// A Ready pod `ns/NAME`, with the container `main`. Gives that container's PID 1.
    pub(crate) fn pod(&mut self, name: &str, shape: impl FnOnce(&mut Pod)) -> Actor {
        let (uid, pid) = (PodUid(format!("uid-{name}")), self.next());
        let id = PodRef {
            namespace: "ns".into(),
            name: name.into(),
            uid: uid.clone(),
            ..PodRef::default()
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
            restarts_always: true,
            runs_once: false,
            last_run: None,
        };
        let ips = vec!["10.244.0.5".parse().unwrap()];
        let mut pod = Pod {
            ips,
            containers: vec![main],
            created: self.now,
            ..Pod::named(id.into())
        };
        shape(&mut pod);
        let netns = if pod.host_network { HOST } else { NetnsId(pid) };
        self.kernel
            .networks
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
                executable: None,
                origin,
            },
            netns,
            launch: Launch::Init,
        }
    }

    /// Another container in the actor's pod.
    pub(crate) fn sidecar(&mut self, actor: &Actor, name: &str) -> Actor {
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
                executable: None,
                origin,
            },
            ..actor.clone()
        }
    }

    /// Another process of the same program in the actor's container or unit.
    pub(crate) fn child(&mut self, actor: &Actor) -> Actor {
        Actor {
            process: Process {
                pid: self.next(),
                ..actor.process.clone()
            },
            launch: Launch::Ordinary,
            netns: actor.netns,
        }
    }

    /// A process that `exec` or a probe starts in the actor's container, by way of `starter`.
    pub(crate) fn exec(&mut self, actor: &Actor, starter: &str) -> Actor {
        Actor {
            launch: Launch::Exec(starter.into()),
            ..self.child(actor)
        }
    }

    pub(crate) fn daemon(&mut self, name: &str, unit: Option<&str>) -> Actor {
        let origin = Origin::Host {
            unit: unit.map(Into::into),
        };
        let process = Process {
            pid: self.next(),
            name: name.into(),
            executable: None,
            origin,
        };
        Actor {
            process,
            netns: HOST,
            launch: Launch::Ordinary,
        }
    }

    /// The watch tells of what happens meanwhile in one list.
    pub(crate) fn all_at_once(&mut self, change: impl FnOnce(&mut Stage)) {
        self.is_watch_paused = true;
        change(self);
        self.is_watch_paused = false;
        self.list_pods();
    }

    pub(crate) fn tell(&mut self, change: PodChange) {
        if self.is_watch_paused {
            return;
        }
        self.step(Observation {
            pods: vec![change],
            ..Observation::default()
        });
    }

    pub(crate) fn list_pods(&mut self) {
        self.tell(PodChange::Listed(self.pods.values().cloned().collect()));
    }

    pub(crate) fn edit(&mut self, actor: &Actor, change: impl FnOnce(&mut Pod)) {
        let pod = self.pods.get_mut(&actor.uid()).unwrap();
        change(pod);
        let pod = pod.clone();
        self.tell(PodChange::Applied(pod));
    }

    pub(crate) fn delete(&mut self, actor: &Actor) {
        let pod = self.pods.remove(&actor.uid()).unwrap();
        self.tell(PodChange::Deleted(pod.object_uid));
    }

    /// The status after the first container's run of `seconds` has just ended.
    pub(crate) fn crash(&mut self, actor: &Actor, seconds: u64, exit_code: i32) {
        let (started, finished) = (Time(self.now.0 - seconds * 1000), self.now);
        self.edit(actor, |pod| {
            let main = &mut pod.containers[0];
            main.last_run = Some(Run {
                id: main.id.clone(),
                started,
                finished,
                exit_code,
                out_of_memory: false,
            });
            (main.running_since, main.ready, main.restarts) = (None, false, main.restarts + 1);
        });
    }

    /// The first container's next run, which is Ready. Gives its PID 1.
    pub(crate) fn restart(&mut self, actor: &Actor) -> Actor {
        self.kernel.sockets.retain(|(_, it)| {
            it.process()
                .is_none_or(|holder| holder.origin != actor.process.origin)
        });
        let (now, pid) = (self.now, self.next());
        let container_id = Some(format!("run-{pid}"));
        self.edit(actor, |pod| {
            let main = &mut pod.containers[0];
            (main.id, main.running_since, main.ready) = (container_id.clone(), Some(now), true);
        });
        let origin = Origin::Pod {
            uid: actor.uid(),
            container_id,
        };
        Actor {
            process: Process {
                pid,
                origin,
                ..actor.process.clone()
            },
            launch: Launch::Init,
            netns: actor.netns,
        }
    }
}
