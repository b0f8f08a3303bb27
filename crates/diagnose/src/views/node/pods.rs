//! This node's pods, and those that have just left.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use portwatch_model::{
    Claim, ClaimKind, Container, ContainerKind, Moment, Origin, Owner, OwnerKey, Pod, PodChange,
    PodRef, PodUid, Port, Process, Protocol, Run, Socket, Tenant, long_finished, portions,
};

use crate::facts::declared;

/// A status names only a container's last two runs, and a crash loop soon moves on.
const MAX_REMEMBERED_RUNS: usize = 16;
/// A node with more has `cuts` in its map.
pub(super) const MAX_CLAIMS: usize = 4096;
const REMEMBER_DEPARTED: Duration = Duration::from_secs(60);

/// The node's pods, by the uid that their cgroups have.
#[derive(Default)]
pub(crate) struct Pods {
    known: BTreeMap<PodUid, Known>,
    /// Pods that say that they mirror a uid which another pod has a better claim to, by their object's uid.
    pretenders: BTreeMap<PodUid, Pod>,
    /// Of the pods that the API server does not list, whether each is static by its name.
    unlisted: BTreeMap<PodUid, bool>,
    /// Since when the watch has been live without a break.
    pub(crate) live_since: Option<Moment>,
    pub(crate) was_listed: bool,
    /// When the watch last told of anything.
    pub(crate) changed: Option<Moment>,
}

struct Known {
    pod: Pod,
    /// The oldest first.
    runs: Vec<NamedRun>,
    /// When it was first seen terminating.
    deleted: Option<Moment>,
    departed: Option<Moment>,
}

/// A pod that claims host ports, with how many of them are judged and how many are not.
pub(super) struct Claimant<'a> {
    pub(super) pod: &'a Pod,
    pub(super) kept: usize,
    pub(super) cut: u32,
}

struct NamedRun {
    id: String,
    container: String,
    ended: Option<Run>,
}

impl Known {
    /// Anyone can make a pod that looks like a mirror of any uid. A pod's own uid beats that, and so does an older mirror.
    fn outranks(&self, other: &Pod) -> bool {
        let is_older_mirror = self.departed.is_none() && self.pod.created <= other.created;
        self.pod.object_uid != other.object_uid
            && other.id.is_static
            && (!self.pod.id.is_static || is_older_mirror)
    }
}

impl Pods {
    pub(crate) fn apply(&mut self, change: PodChange, now: Moment) {
        self.changed = Some(now);
        match change {
            PodChange::Listed(pods) => {
                self.pretenders.clear();
                for known in self.known.values_mut() {
                    known.departed.get_or_insert(now);
                }
                pods.into_iter().for_each(|pod| self.put(pod));
                (self.live_since, self.was_listed) = (self.live_since.or(Some(now)), true);
            }
            PodChange::Applied(pod) => self.put(pod),
            PodChange::Deleted(object_uid) => {
                self.pretenders.remove(&object_uid);
                if let Some(known) = self
                    .known
                    .values_mut()
                    .find(|known| known.pod.object_uid == object_uid)
                {
                    known.departed = Some(now);
                    std::mem::take(&mut self.pretenders)
                        .into_values()
                        .for_each(|pod| self.put(pod));
                }
            }
            PodChange::Lost => self.live_since = None,
        }
    }

    /// Finished pods for which there is no room count as deleted.
    pub(crate) fn forget_long_finished(&mut self) {
        let surplus = long_finished(self.known.values().map(|it| &it.pod));
        let mut indexes = 0..;
        self.known.retain(|_, _| {
            indexes
                .next()
                .is_some_and(|index| surplus.binary_search(&index).is_err())
        });
    }

    fn put(&mut self, pod: Pod) {
        if self
            .known
            .get(&pod.id.uid)
            .is_some_and(|known| known.outranks(&pod))
        {
            self.pretenders.insert(pod.object_uid.clone(), pod);
            return;
        }
        let earlier = self.known.get(&pod.id.uid).and_then(|it| it.deleted);
        let deleted = earlier.or(self.changed).filter(|_| pod.terminating);
        let mut runs = match self.known.remove(&pod.id.uid) {
            Some(old) if old.pod.object_uid != pod.object_uid && old.departed.is_none() => {
                self.pretenders.insert(old.pod.object_uid.clone(), old.pod);
                Vec::new()
            }
            old => old.map(|old| old.runs).unwrap_or_default(),
        };
        for container in &pod.containers {
            let ended = container.last_run.as_ref();
            for id in ended
                .and_then(|run| run.id.as_ref())
                .into_iter()
                .chain(&container.id)
            {
                let earlier = runs
                    .extract_if(.., |run| run.id == *id)
                    .last()
                    .and_then(|run| run.ended);
                let ended = ended
                    .filter(|run| run.id.as_ref() == Some(id))
                    .cloned()
                    .or(earlier);
                runs.push(NamedRun {
                    id: id.clone(),
                    container: container.name.clone(),
                    ended,
                });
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
                deleted,
                departed: None,
            },
        );
    }

    pub(super) fn forget_departed(&mut self, now: Moment, holders: &BTreeSet<PodUid>) {
        let is_recent = |known: &Known| {
            known
                .departed
                .is_none_or(|at| now.since(at) < REMEMBER_DEPARTED)
        };
        self.known
            .retain(|uid, known| is_recent(known) || holders.contains(uid));
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Pod> {
        self.known
            .values()
            .filter(|known| known.departed.is_none())
            .map(|known| &known.pod)
    }

    /// With those that have just been deleted.
    pub(super) fn recent(&self) -> impl Iterator<Item = &Pod> {
        self.known.values().map(|known| &known.pod)
    }

    /// The hostPorts that have a NAT rule, each with its pod.
    pub(crate) fn mapped_claims(&self) -> impl Iterator<Item = (Claim, &Pod)> {
        self.claims(&[ClaimKind::Mapped])
    }

    /// Those, and the ports that pods on the host network declare.
    pub(crate) fn called_claims(&self) -> impl Iterator<Item = (Claim, &Pod)> {
        self.claims(&[ClaimKind::Mapped, ClaimKind::HostNetwork])
    }

    fn claims(&self, kinds: &'static [ClaimKind]) -> impl Iterator<Item = (Claim, &Pod)> {
        let all = self.claimants().flat_map(|Claimant { pod, kept, .. }| {
            declared::claims(pod)
                .take(kept)
                .map(move |(claim, _)| (claim, pod))
        });
        all.filter(move |(claim, _)| kinds.contains(&claim.kind))
    }

    pub(super) fn claimants(&self) -> impl Iterator<Item = Claimant<'_>> {
        let counted = self.all().map(|pod| (pod, declared::count_claims(pod)));
        let counted = Vec::from_iter(
            counted.filter(|(pod, count)| *count > 0 || pod.host_ports_cut > 0 && !pod.finished),
        );
        let amounts = counted
            .iter()
            .map(|(pod, count)| (Some(pod.id.namespace.as_str()), *count));
        let kept = portions(&Vec::from_iter(amounts), MAX_CLAIMS);
        counted
            .into_iter()
            .zip(kept)
            .map(|((pod, count), kept)| Claimant {
                pod,
                kept,
                cut: pod.host_ports_cut + (count - kept) as u32,
            })
    }

    /// A pod that the API server does not list counts as the node's.
    pub(crate) fn tenant(&self, owner: &OwnerKey) -> Tenant<'_> {
        let OwnerKey::Pod(uid) = owner else {
            return None;
        };
        Some(&self.known.get(uid)?.pod.id.namespace)
    }

    /// The pod that has this address to itself.
    pub(crate) fn at(&self, ip: IpAddr) -> Option<&Pod> {
        self.all()
            .find(|it| !it.host_network && !it.finished && it.ips.contains(&ip))
    }

    pub(crate) fn get(&self, uid: &PodUid) -> Option<&Pod> {
        self.known
            .get(uid)
            .filter(|known| known.departed.is_none())
            .map(|known| &known.pod)
    }

    /// The pod as it last was, and when it was deleted.
    pub(crate) fn departed(&self, uid: &PodUid) -> Option<(&Pod, Moment)> {
        self.known
            .get(uid)
            .and_then(|known| Some((&known.pod, known.departed?)))
    }

    /// When its deletion began, or ended if it had no grace period.
    pub(super) fn deleted_at(&self, uid: &PodUid) -> Option<Moment> {
        let known = self.known.get(uid)?;
        known.deleted.or(known.departed)
    }

    /// Whether it is terminating, or has been deleted. A static pod runs on without its mirror.
    pub(crate) fn is_leaving(&self, uid: &PodUid) -> bool {
        let known = self.known.get(uid).filter(|known| !known.pod.id.is_static);
        known.is_some_and(|known| known.departed.is_some() || known.pod.terminating)
    }

    pub(super) fn has_met(&self, uid: &PodUid) -> bool {
        self.known.contains_key(uid)
    }

    pub(crate) fn is_static(&self, uid: &PodUid) -> bool {
        match self.known.get(uid) {
            Some(known) => known.pod.id.is_static,
            None => uid.is_config_hash() || self.unlisted.get(uid) == Some(&true),
        }
    }

    pub(super) fn wants_name_of(&self, uid: &PodUid) -> bool {
        !uid.is_config_hash() && !self.unlisted.contains_key(uid)
    }

    /// The kubelet ends a static pod's name with its node's.
    pub(super) fn name_unlisted(&mut self, uids: Vec<PodUid>, names: &[Arc<PodRef>], node: &str) {
        let suffix = format!("-{node}");
        let is_static = |uid: &PodUid| {
            names
                .iter()
                .any(|pod| pod.uid == *uid && pod.name.ends_with(&suffix))
        };
        self.unlisted = uids
            .into_iter()
            .map(|uid| (uid.clone(), is_static(&uid)))
            .collect();
    }

    pub(crate) fn owner(&self, process: &Process) -> Owner {
        let program = process.into();
        match &process.origin {
            Origin::Host { unit } => Owner::Host {
                unit: unit.clone(),
                program,
            },
            Origin::Pod { uid, container_id } => match self.known.get(uid) {
                Some(known) => {
                    let container = self
                        .container(&process.origin)
                        .map(|(_, container)| container.name.clone());
                    Owner::Pod {
                        pod: known.pod.id.clone(),
                        container,
                        program: Some(program),
                    }
                }
                None => Owner::UnlistedPod {
                    uid: uid.clone(),
                    container_id: container_id.clone(),
                    program,
                },
            },
        }
    }

    /// The container that a process is in, whichever run of it that is.
    pub(crate) fn container(&self, origin: &Origin) -> Option<(&Pod, &Container)> {
        let Known { pod, runs, .. } = self.known.get(origin.pod()?)?;
        if let Some(run) = runs
            .iter()
            .find(|run| Some(run.id.as_str()) == origin.container_id())
        {
            return Some((
                pod,
                pod.containers
                    .iter()
                    .find(|container| container.name == run.container)?,
            ));
        }
        // An id reaches the status late. An init container that has succeeded will not run again.
        let is_done = |it: &Container| {
            it.kind == ContainerKind::Init
                && it.last_run.as_ref().is_some_and(|run| run.exit_code == 0)
        };
        let mut candidates = pod
            .containers
            .iter()
            .filter(|container| !is_done(container));
        match (candidates.next(), candidates.next()) {
            (Some(only), None) => Some((pod, only)),
            _ => None,
        }
    }

    pub(crate) fn container_named(&self, owner: &Owner) -> Option<(&Pod, &Container)> {
        let (pod, name) = (self.get(owner.pod_uid()?)?, owner.container()?);
        Some((
            pod,
            pod.containers
                .iter()
                .find(|container| container.name == name)?,
        ))
    }

    /// The run that a process was in, once a status says that it has ended.
    pub(crate) fn ended_run(&self, origin: &Origin) -> Option<&Run> {
        let runs = &self.known.get(origin.pod()?)?.runs;
        runs.iter()
            .find(|run| Some(run.id.as_str()) == origin.container_id())?
            .ended
            .as_ref()
    }

    /// Whether the pod's spec names the port: as a container's, or as a probe's.
    pub(crate) fn names(&self, origin: &Origin, protocol: Protocol, port: Port) -> bool {
        let known = origin.pod().and_then(|uid| self.known.get(uid));
        known.is_some_and(|known| declared::names(&known.pod, protocol, port))
    }

    pub(crate) fn holder_names(&self, socket: &Socket) -> bool {
        socket.process().is_some_and(|process| {
            self.names(
                &process.origin,
                socket.binding.protocol,
                socket.binding.port,
            )
        })
    }
}
