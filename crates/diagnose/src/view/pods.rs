//! This node's pods, and those that have just left.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{
    ContainerKind, Origin, Owner, Pod, PodChange, PodUid, Port, Process, Program, Protocol, Socket,
    Time,
};

/// A status names only a container's last two runs, and a crash loop soon moves on.
const MAX_REMEMBERED_RUNS: usize = 16;
const REMEMBER_DEPARTED: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Pods {
    known: BTreeMap<PodUid, Known>,
    /// Since when the watch has been live without a break.
    pub(crate) live_since: Option<Time>,
    pub(crate) was_listed: bool,
}

struct Known {
    pod: Pod,
    /// Container ids and their names, the oldest first.
    runs: Vec<(String, String)>,
    departed: Option<Time>,
}

impl Pods {
    pub(crate) fn apply(&mut self, change: PodChange, now: Time) {
        match change {
            PodChange::Listed(pods) => {
                for known in self.known.values_mut() {
                    known.departed.get_or_insert(now);
                }
                pods.into_iter().for_each(|pod| self.put(pod));
                (self.live_since, self.was_listed) = (self.live_since.or(Some(now)), true);
            }
            PodChange::Applied(pod) => self.put(pod),
            PodChange::Deleted(uid) => {
                self.known
                    .entry(uid)
                    .and_modify(|known| known.departed = Some(now));
            }
            PodChange::Lost => self.live_since = None,
        }
    }

    fn put(&mut self, pod: Pod) {
        let mut runs = self
            .known
            .remove(&pod.id.uid)
            .map(|known| known.runs)
            .unwrap_or_default();
        for container in &pod.containers {
            for id in container
                .last_run
                .iter()
                .flat_map(|run| &run.id)
                .chain(&container.id)
            {
                runs.retain(|(known, _)| known != id);
                runs.push((id.clone(), container.name.clone()));
            }
        }
        runs.drain(
            ..runs
                .len()
                .saturating_sub(MAX_REMEMBERED_RUNS.max(2 * pod.containers.len())),
        );
        self.known.insert(
            pod.id.uid.clone(),
            Known {
                pod,
                runs,
                departed: None,
            },
        );
    }

    pub(crate) fn forget_departed(&mut self, now: Time, holds_a_port: impl Fn(&PodUid) -> bool) {
        let is_recent = |known: &Known| {
            known
                .departed
                .is_none_or(|at| now.since(at) < REMEMBER_DEPARTED)
        };
        self.known
            .retain(|uid, known| is_recent(known) || holds_a_port(uid));
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Pod> {
        self.known
            .values()
            .filter(|known| known.departed.is_none())
            .map(|known| &known.pod)
    }

    pub(crate) fn get(&self, uid: &PodUid) -> Option<&Pod> {
        self.known
            .get(uid)
            .filter(|known| known.departed.is_none())
            .map(|known| &known.pod)
    }

    /// The pod as it last was, and when it was deleted.
    pub(crate) fn departed(&self, uid: &PodUid) -> Option<(&Pod, Time)> {
        self.known
            .get(uid)
            .and_then(|known| Some((&known.pod, known.departed?)))
    }

    pub(crate) fn owner(&self, process: &Process) -> Owner {
        let program = Program {
            name: process.name.clone(),
            pid: Some(process.pid),
        };
        let (uid, container_id) = match &process.origin {
            Origin::Host { unit } => {
                return Owner::Host {
                    unit: unit.clone(),
                    program,
                };
            }
            Origin::Pod { uid, container_id } => (uid, container_id),
        };
        let Some(Known { pod, runs, .. }) = self.known.get(uid) else {
            return Owner::UnlistedPod {
                uid: uid.clone(),
                container_id: container_id.clone(),
                program,
            };
        };
        let named = runs
            .iter()
            .find(|(id, _)| Some(id) == container_id.as_ref())
            .map(|(_, name)| name);
        // An id reaches the status late. An init container that has succeeded will not run again.
        let is_done = |it: &&portwatch_model::Container| {
            it.kind == ContainerKind::Init
                && it.last_run.as_ref().is_some_and(|run| run.exit_code == 0)
        };
        let mut candidates = pod
            .containers
            .iter()
            .filter(|container| !is_done(container));
        let only = candidates
            .next()
            .filter(|_| candidates.next().is_none())
            .map(|container| &container.name);
        Owner::Pod {
            pod: pod.id.clone(),
            container: named.or(only).cloned(),
            program: Some(program),
        }
    }

    /// Whether the pod's spec names the port: as a container's, or as a probe's.
    pub(crate) fn declares(&self, origin: &Origin, protocol: Protocol, port: Port) -> bool {
        let containers = origin
            .pod()
            .and_then(|uid| self.known.get(uid))
            .into_iter()
            .flat_map(|it| &it.pod.containers);
        containers.into_iter().any(|container| {
            container
                .ports
                .iter()
                .any(|declared| (declared.protocol, declared.container_port) == (protocol, port))
                || protocol == Protocol::Tcp
                    && container
                        .probes
                        .iter()
                        .any(|probe| probe.port == Some(port))
        })
    }

    pub(crate) fn holder_declares(&self, socket: &Socket) -> bool {
        let holder = socket.holders.processes().first();
        holder.is_some_and(|process| {
            self.declares(
                &process.origin,
                socket.binding.protocol,
                socket.binding.port,
            )
        })
    }
}
