//! Runs the program that reports failed `bind()` and `listen()` calls.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};

use aya::Btf;
use aya::maps::{HashMap, MapData, PerCpuArray, RingBuf};
use aya::programs::{BtfTracePoint, FExit};
use portwatch_model::{BindError, Ebpf, NetnsId, Trace};

use super::record::{Record, record};
use super::{Refusal, map, program};

/// One ring's worth, so that a flood cannot keep the reader reading for ever.
const MAX_AT_ONCE: usize = 256;
/// In the map `counts`, after one entry for each error.
const DROPPED: u32 = 4;

/// Totals since the tracer was loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub failures: BTreeMap<BindError, u64>,
    pub dropped: u64,
}

/// The loaded tracer.
pub(crate) struct Tracer {
    object: aya::Ebpf,
    records: RingBuf<MapData>,
    counts: PerCpuArray<MapData, u64>,
    changed: HashMap<MapData, u32, u32>,
    init_cgroup: String,
    hellos: usize,
    /// Read from the ring, and not yet taken.
    traces: Vec<Trace>,
    unreadable: u64,
}

impl Tracer {
    pub(crate) fn load(types: &Btf) -> Result<(Tracer, Ebpf), Refusal> {
        let mut object = super::open(aya::include_bytes_aligned!("../../bpf/tracer.bpf.o"))?;
        let mut tracer = Tracer {
            records: map(&mut object, "records")?,
            counts: map(&mut object, "counts")?,
            changed: map(&mut object, "changed")?,
            object,
            init_cgroup: String::new(),
            hellos: 0,
            traces: Vec::new(),
            unreadable: 0,
        };
        tracer.attach_tracepoint("after_exit", "sched_process_exit", types)?;
        let Err(Refusal(why)) = tracer.attach_fexit(types) else {
            return Ok((tracer, Ebpf::Fexit));
        };
        tracing::info!(
            "The tracer uses the sys_exit tracepoint, since fexit is unavailable: {why}"
        );
        for name in ["after_bind", "after_listen"] {
            let _ = program::<FExit>(&mut tracer.object, name)?.unload();
        }
        tracer.attach_tracepoint("after_any_call", "sys_exit", types)?;
        tracer.check_hooks()?;
        Ok((tracer, Ebpf::Tracepoint))
    }

    fn attach_tracepoint(
        &mut self,
        name: &str,
        tracepoint: &str,
        types: &Btf,
    ) -> Result<(), Refusal> {
        let hook = program::<BtfTracePoint>(&mut self.object, name)?;
        hook.load(tracepoint, types)?;
        hook.attach()?;
        Ok(())
    }

    fn attach_fexit(&mut self, types: &Btf) -> Result<(), Refusal> {
        for (name, function) in [
            ("after_bind", "__sys_bind"),
            ("after_listen", "__sys_listen"),
        ] {
            let hook = program::<FExit>(&mut self.object, name)?;
            hook.load(function, types)?;
            hook.attach()?;
        }
        self.check_hooks()
    }

    /// A hook on a function that the compiler inlined attaches, and never fires.
    fn check_hooks(&mut self) -> Result<(), Refusal> {
        self.hellos = 0;
        let address = [0u8; 16];
        #[expect(
            unsafe_code,
            reason = "safe wrappers refuse a descriptor that is not open"
        )]
        // SAFETY: -1 is no descriptor, so both calls fail with EBADF. The address is as long as stated.
        unsafe {
            libc::bind(-1, address.as_ptr().cast(), 16);
            libc::listen(-1, 0);
        }
        self.read_ring();
        if self.hellos == 2 {
            Ok(())
        } else {
            Err(Refusal("its hooks attach, and do not fire".into()))
        }
    }

    fn read_ring(&mut self) {
        for _ in 0..MAX_AT_ONCE {
            let Some(bytes) = self.records.next() else {
                return;
            };
            match record(&bytes, &self.init_cgroup) {
                Some(Record::Hello(path)) => {
                    (self.init_cgroup, self.hellos) = (path, self.hellos + 1)
                }
                Some(Record::Trace(trace)) => self.traces.push(trace),
                None => self.unreadable += 1,
            }
        }
    }

    pub(crate) fn traces(&mut self) -> Vec<Trace> {
        self.read_ring();
        std::mem::take(&mut self.traces)
    }

    /// The namespaces in which a port has been opened since the last call, each with a process that did it.
    pub(crate) fn changed(&mut self) -> BTreeMap<NetnsId, u32> {
        let changed: BTreeMap<_, _> = self
            .changed
            .iter()
            .flatten()
            .map(|(netns, pid)| (NetnsId(netns), pid))
            .collect();
        for netns in changed.keys() {
            let _ = self.changed.remove(&netns.0);
        }
        changed
    }

    pub(crate) fn counts(&self) -> Counts {
        let total = |index| {
            self.counts
                .get(&index, 0)
                .map_or(0, |values| values.iter().sum())
        };
        let failures = BindError::ALL
            .into_iter()
            .zip(0..)
            .map(|(error, index)| (error, total(index)));
        Counts {
            failures: failures.collect(),
            dropped: total(DROPPED) + self.unreadable,
        }
    }

    /// Readable when there are traces.
    pub(crate) fn bell(&self) -> BorrowedFd<'_> {
        self.records.as_fd()
    }
}
