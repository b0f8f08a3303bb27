//! Which network namespaces exist, whose they are, and a way into each.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use portwatch_model::{NetnsId, Network, Origin, PodUid};
use procfs::process::MountInfo;

use crate::census::{Census, Member, ProcessId};
use crate::process;

/// How many new processes of a namespace are asked at once whether it is a pod's.
const MAX_ASKED: usize = 32;

/// A way into a namespace.
#[derive(Clone, Debug)]
pub(crate) enum Access {
    /// The namespace that the reading thread started in.
    Home,
    Process(ProcessId),
    /// A path under PID 1's root.
    Mount(PathBuf),
}

/// A network namespace that exists.
#[derive(Clone, Debug)]
pub(crate) struct Namespace {
    pub(crate) network: Network,
    pub(crate) access: Access,
}

/// The node's network namespaces.
pub(crate) struct Namespaces {
    home: NetnsId,
    pub(crate) all: BTreeMap<NetnsId, Namespace>,
    mounts: BTreeMap<NetnsId, PathBuf>,
}

impl Namespaces {
    pub(crate) fn new(home: NetnsId) -> Namespaces {
        Namespaces {
            home,
            all: BTreeMap::new(),
            mounts: BTreeMap::new(),
        }
    }

    /// Follows the census. Mounts are read again if `thorough`, or if a namespace has lost its last process.
    ///
    /// Inode numbers are reused, so what is known of a namespace stands only while the process that told it lives there.
    pub(crate) fn update(&mut self, census: &Census, thorough: bool) {
        let host = census
            .member(1)
            .and_then(|init| init.netns)
            .unwrap_or(self.home);
        let mut members = BTreeMap::<NetnsId, Vec<_>>::from([(self.home, Vec::new())]);
        for member in census.members() {
            if let Some(netns) = member.netns {
                members.entry(netns).or_default().push(member);
            }
        }
        let was_left = |(id, old): (_, &Namespace)| {
            old.network != Network::Vacant && !members.contains_key(id)
        };
        if thorough || self.all.iter().any(was_left) {
            self.mounts = mounts(census);
        }
        let of_pods_before = BTreeSet::from_iter(self.pods_other_than(&BTreeSet::new()));
        let mut all = BTreeMap::new();
        for (&id, members) in &members {
            let known = self.all.remove(&id).filter(|old| match old.access {
                Access::Process(process_id) => {
                    members.iter().any(|member| member.process_id == process_id)
                }
                Access::Home => !thorough,
                Access::Mount(_) => false,
            });
            let mut asked = members
                .iter()
                .filter(|member| known.is_none() || member.fresh)
                .take(MAX_ASKED);
            let mut namespace = match known {
                Some(ref known) if known.network != Network::Other => known.clone(),
                _ if id == host => Namespace {
                    network: Network::Host,
                    access: Access::Process(first_or_home(members)),
                },
                _ => asked
                    .find_map(|member| pod_namespace(census, member.process_id))
                    .unwrap_or_else(|| Namespace {
                        network: if id == self.home {
                            Network::Own
                        } else {
                            Network::Other
                        },
                        access: Access::Process(first_or_home(members)),
                    }),
            };
            if id == self.home {
                namespace.access = Access::Home;
            }
            all.insert(id, namespace);
        }
        self.disown_inner(&mut all, &of_pods_before, census);
        for (&id, path) in &self.mounts {
            all.entry(id).or_insert_with(|| Namespace {
                network: Network::Vacant,
                access: Access::Mount(path.clone()),
            });
        }
        self.all = all;
    }

    /// A container's first process can make a namespace too, and then its pod seems to have two. The runtime's is the one that
    /// it has mounted. Where its mounts are out of sight, it is the older.
    fn disown_inner(
        &mut self,
        all: &mut BTreeMap<NetnsId, Namespace>,
        of_pods_before: &BTreeSet<NetnsId>,
        census: &Census,
    ) {
        let mut by_pod = BTreeMap::<&PodUid, Vec<NetnsId>>::new();
        for (&id, namespace) in all.iter() {
            if let Network::Pod(uid) = &namespace.network {
                by_pod.entry(uid).or_default().push(id);
            }
        }
        let doubles = Vec::from_iter(by_pod.into_values().filter(|ids| ids.len() > 1));
        if !doubles.is_empty() {
            self.mounts = mounts(census);
        }
        let first_pid = |id: NetnsId| census.members().position(|it| it.netns == Some(id));
        for mut ids in doubles {
            ids.sort_by_cached_key(|id| {
                (
                    !self.mounts.contains_key(id),
                    !of_pods_before.contains(id),
                    first_pid(*id),
                )
            });
            for id in ids
                .iter()
                .skip(1)
                .filter(|id| !self.mounts.contains_key(id))
            {
                all.entry(*id).and_modify(|it| it.network = Network::Other);
            }
        }
    }

    pub(crate) fn pods_other_than(&self, these: &BTreeSet<NetnsId>) -> Vec<NetnsId> {
        let pods = self
            .all
            .iter()
            .filter(|(id, it)| matches!(it.network, Network::Pod(_)) && !these.contains(id));
        pods.map(|(&id, _)| id).collect()
    }

    /// The containers that have a process in `netns`.
    pub(crate) fn containers(census: &Census, netns: NetnsId) -> Vec<String> {
        let members = census
            .members()
            .filter(|member| member.netns == Some(netns));
        let ids = members.filter_map(|member| {
            census
                .origin(member.process_id.pid)?
                .container_id()
                .map(String::from)
        });
        ids.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// Only the home namespace can be without members, and it needs no process as a way in.
fn first_or_home(members: &[&Member]) -> ProcessId {
    members
        .first()
        .map_or(ProcessId::NOBODY, |member| member.process_id)
}

/// A namespace is a pod's if the runtime started a container's process there.
/// One that the workload made itself has only processes whose parents are in the pod too.
fn pod_namespace(census: &Census, process_id: ProcessId) -> Option<Namespace> {
    let dir = census.dir(process_id)?;
    let Origin::Pod {
        uid,
        container_id: Some(_),
    } = dir.origin(&census.init_cgroups).ok()?
    else {
        return None;
    };
    let parent = dir.parent().and_then(|pid| census.origin(pid));
    let is_inner =
        parent.is_some_and(|parent| parent.pod() == Some(&uid) && parent.container_id().is_some());
    (!is_inner).then_some(Namespace {
        network: Network::Pod(uid),
        access: Access::Process(process_id),
    })
}

fn mounts(census: &Census) -> BTreeMap<NetnsId, PathBuf> {
    let Ok(file) = process::open(&census.proc, "1/mountinfo") else {
        return BTreeMap::new();
    };
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    let parse = |line: Vec<u8>| {
        let line = str::from_utf8(&line)
            .ok()
            .filter(|line| line.contains(" - nsfs "))?;
        let mount = MountInfo::from_line(line).ok()?;
        let id = mount
            .root
            .strip_prefix("net:[")?
            .strip_suffix(']')?
            .parse()
            .ok()?;
        Some((NetnsId(id), mount.mount_point))
    };
    lines.filter_map(parse).collect()
}
