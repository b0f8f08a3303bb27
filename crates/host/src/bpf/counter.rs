//! Runs the programs that count calls and drops. They are in the tracer's object.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;

use aya::Btf;
use aya::maps::{self, Array, IterableMap, MapData};
use aya_obj::btf::BtfKind;
use portwatch_model::PodUid;

use super::tally::{Half, Tallies};
use super::{Unavailable, attach_tracepoint, map};
use crate::cgroup;

/// The name of the program that counts calls.
pub(super) const CALLS_PROGRAM: &str = "after_state";
/// How many entries one system call takes out of a map.
const BATCH: usize = 256;
/// With this many cgroups named, all are forgotten, and those that still call are named again. The kernel has room for 4,096.
const MAX_CGROUPS: usize = 3072;

type Map = maps::HashMap<MapData, Half, Half>;

/// The attached programs.
pub(crate) struct CallCounter {
    maps: [Map; 2],
    readings: Array<MapData, u32>,
    pub(super) period: u32,
    /// A container has made its first call since this was last reset.
    pub(crate) has_new_pod: bool,
    named: maps::HashMap<MapData, u64, u8>,
    /// By cgroup id. None for one that is no pod's.
    pods: HashMap<u64, Option<Arc<PodUid>>>,
    /// Those from before all were forgotten, which the map that was then being filled may need.
    forgotten: HashMap<u64, Option<Arc<PodUid>>>,
    /// The path of the node's PID 1 in the v2 tree.
    init_cgroup: String,
    /// Why drops are not counted, if they are not.
    pub(crate) drops: Result<(), Unavailable>,
}

/// The kernel's `bpf_attr` for the commands on batches.
#[repr(C)]
#[derive(Default)]
struct Batch {
    from: u64,
    reached: u64,
    keys: u64,
    values: u64,
    count: u32,
    map: u32,
    flags: [u64; 2],
}

/// Takes every entry out of a map. aya has no command for batches, and needs three system calls for each entry.
fn empty(map: &Map) -> io::Result<Vec<(Half, Half)>> {
    const LOOKUP_AND_DELETE_BATCH: libc::c_int = 25;
    let (mut keys, mut values) = ([[0u8; 48]; BATCH], [[0u8; 48]; BATCH]);
    let (mut all, mut bucket) = (Vec::new(), 0u32);
    loop {
        let place = (&raw mut bucket) as u64;
        let mut batch = Batch {
            from: place,
            reached: place,
            keys: keys.as_mut_ptr() as u64,
            values: values.as_mut_ptr() as u64,
            count: BATCH as u32,
            map: map.map().fd().as_fd().as_raw_fd() as u32,
            ..Batch::default()
        };
        #[expect(unsafe_code, reason = "no crate in use wraps this command")]
        // SAFETY: the kernel writes at most `count` keys and values, whose sizes aya has checked against `Half`, and one u32
        // for a hash map's bucket. All of them outlive the call.
        let status = unsafe {
            let size = size_of::<Batch>();
            libc::syscall(libc::SYS_bpf, LOOKUP_AND_DELETE_BATCH, &raw mut batch, size)
        };
        let error = (status != 0).then(io::Error::last_os_error);
        let is_last = match error {
            None => false,
            Some(error) if error.kind() == io::ErrorKind::NotFound => true,
            Some(error) => return Err(error),
        };
        let entries = keys.iter().copied().zip(values.iter().copied());
        all.extend(entries.take(batch.count as usize));
        if is_last {
            return Ok(all);
        }
    }
}

fn attach_drops(object: &mut aya::Ebpf, types: &Btf) -> Result<(), Unavailable> {
    let reasons = types.id_by_type_name_kind("skb_drop_reason", BtfKind::Enum);
    if reasons.is_err() {
        return Err(Unavailable(
            "the kernel does not say why it drops a packet, as Linux does from 5.17".into(),
        ));
    }
    attach_tracepoint(object, "after_drop", "kfree_skb", types)
}

impl CallCounter {
    pub(super) fn attach(
        object: &mut aya::Ebpf,
        types: &Btf,
        init_cgroup: String,
    ) -> Result<CallCounter, Unavailable> {
        attach_tracepoint(object, CALLS_PROGRAM, "inet_sock_set_state", types)?;
        Ok(CallCounter {
            drops: attach_drops(object, types),
            maps: [map(object, "even_tallies")?, map(object, "odd_tallies")?],
            readings: map(object, "readings")?,
            period: 0,
            has_new_pod: false,
            named: map(object, "named")?,
            pods: HashMap::new(),
            forgotten: HashMap::new(),
            init_cgroup,
        })
    }

    pub(super) fn name_cgroup(&mut self, id: u64, path: &str) {
        let pod = cgroup::origin(path, &self.init_cgroup).pod().cloned();
        self.has_new_pod |= pod.is_some();
        self.pods.insert(id, pod.map(Arc::new));
    }

    /// Has the kernel fill the other map, and takes what is in the one that it has been filling.
    pub(super) fn turn(&mut self) -> Result<Vec<(Half, Half)>, Unavailable> {
        let (ended, next) = (self.period, self.period.wrapping_add(1));
        self.readings.set(0, next, 0)?;
        self.period = next;
        Ok(empty(&self.maps[ended as usize % 2])?)
    }

    /// The paths of their cgroups must have been heard.
    pub(super) fn read(&mut self, entries: &[(Half, Half)]) -> Tallies {
        let (mut tallies, forgotten) = (Tallies::default(), std::mem::take(&mut self.forgotten));
        let pod_of = |id| self.pods.get(&id).or(forgotten.get(&id))?.clone();
        for (key, value) in entries {
            tallies.add((key, value), pod_of);
        }
        if self.pods.len() >= MAX_CGROUPS {
            self.forgotten = std::mem::take(&mut self.pods);
            for id in self.forgotten.keys() {
                let _ = self.named.remove(id);
            }
        }
        tallies
    }
}
