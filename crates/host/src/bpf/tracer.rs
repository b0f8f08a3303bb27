//! Runs the program that reports failed `bind()` and `listen()` calls.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};

use aya::Btf;
use aya::maps::{HashMap, MapData, PerCpuArray, RingBuf};
use aya::programs::{FExit, KProbe, Program};
use portwatch_model::{BindError, Ebpf, NetnsId, Trace};

use super::counter::{CALLS_PROGRAM, CallCounter};
use super::record::{Record, record};
use super::tally::Tallies;
use super::{Unavailable, attach_tracepoint, map, program, recursion_misses};

/// One ring's worth, so that a flood cannot keep the reader reading for ever.
const MAX_AT_ONCE: usize = 256;
/// In the map `counts`, after one entry for each error.
const DROPPED: u32 = 4;
const MISSED: u32 = 5;
/// The count of skipped events is read with one in so many readings of the calls.
const SKIPS_READ_EVERY: u32 = 12;
const FUNCTIONS: [&str; 2] = ["__sys_bind", "__sys_listen"];

/// How the tracer sees `bind()` and `listen()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Fexit,
    Kprobe,
    /// It slows every system call.
    Tracepoint,
}

impl Hook {
    fn state(self) -> Ebpf {
        match self {
            Hook::Fexit => Ebpf::Fexit,
            Hook::Kprobe => Ebpf::Kprobe,
            Hook::Tracepoint => Ebpf::Tracepoint,
        }
    }
}

/// Totals since the tracer was loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub failures: BTreeMap<BindError, u64>,
    pub dropped: u64,
    pub missed: u64,
}

/// The loaded tracer.
pub(crate) struct Tracer {
    object: aya::Ebpf,
    records: RingBuf<MapData>,
    counts: PerCpuArray<MapData, u64>,
    changed: HashMap<MapData, u32, u32>,
    pub(crate) calls: Result<CallCounter, Unavailable>,
    /// How often the kernel had skipped the hook for calls, when that was last read.
    calls_skipped: u64,
    init_cgroup: String,
    init_v2_cgroup: String,
    hellos: usize,
    /// Read from the ring, and not yet taken.
    traces: Vec<Trace>,
    unreadable: u64,
}

impl Tracer {
    pub(crate) fn open() -> Result<aya::Ebpf, Unavailable> {
        super::open(aya::include_bytes_aligned!("../../bpf/tracer.bpf.o"))
    }

    /// With no `hook` chosen, it takes the cheapest that works.
    pub(crate) fn load(
        mut object: aya::Ebpf,
        types: &Btf,
        hook: Option<Hook>,
    ) -> Result<(Tracer, Ebpf), Unavailable> {
        let mut tracer = Tracer {
            records: map(&mut object, "records")?,
            counts: map(&mut object, "counts")?,
            changed: map(&mut object, "changed")?,
            calls: Err(Unavailable("the tracer has no hook yet".into())),
            calls_skipped: 0,
            object,
            init_cgroup: String::new(),
            init_v2_cgroup: String::new(),
            hellos: 0,
            traces: Vec::new(),
            unreadable: 0,
        };
        attach_tracepoint(
            &mut tracer.object,
            "after_exit",
            "sched_process_exit",
            types,
        )?;
        let hook = tracer.attach_cheapest(hook, types)?;
        // Cgroups are named from here on, and that takes the path of PID 1's, which the test of the hook has brought.
        let init = std::mem::take(&mut tracer.init_v2_cgroup);
        tracer.calls = CallCounter::attach(&mut tracer.object, types, init);
        Ok((tracer, hook.state()))
    }

    fn attach_cheapest(&mut self, chosen: Option<Hook>, types: &Btf) -> Result<Hook, Unavailable> {
        if chosen.is_none() {
            for cheaper in [Hook::Fexit, Hook::Kprobe] {
                match self.attach(cheaper, types) {
                    Ok(()) => return Ok(cheaper),
                    Err(Unavailable(why)) => tracing::info!("Trying the next hook, since {why}."),
                }
            }
        }
        let hook = chosen.unwrap_or(Hook::Tracepoint);
        self.attach(hook, types).map(|()| hook)
    }

    /// A hook that fails leaves nothing attached.
    fn attach(&mut self, hook: Hook, types: &Btf) -> Result<(), Unavailable> {
        let attached = match hook {
            Hook::Fexit => self.attach_fexit(types),
            Hook::Kprobe => self.attach_kprobes(),
            Hook::Tracepoint => {
                attach_tracepoint(&mut self.object, "after_any_call", "sys_exit", types)
            }
        };
        let Err(Unavailable(why)) = attached.and_then(|()| self.check_hooks()) else {
            return Ok(());
        };
        for (_, program) in self.object.programs_mut() {
            let _ = match program {
                Program::FExit(program) => program.unload(),
                Program::KProbe(program) => program.unload(),
                _ => Ok(()),
            };
        }
        Err(Unavailable(format!(
            "the hook {} is unavailable: {why}",
            hook.state().as_str()
        )))
    }

    fn attach_fexit(&mut self, types: &Btf) -> Result<(), Unavailable> {
        for (name, function) in ["after_bind", "after_listen"].into_iter().zip(FUNCTIONS) {
            let hook = program::<FExit>(&mut self.object, name)?;
            hook.load(function, types)?;
            hook.attach()?;
        }
        Ok(())
    }

    fn attach_kprobes(&mut self) -> Result<(), Unavailable> {
        if !std::path::Path::new("/sys/bus/event_source/devices/kprobe").exists() {
            return Err(Unavailable("the kernel has no kprobes".into()));
        }
        let returns = ["bind_returned", "listen_returned"];
        // Loading is slow, and a call that meets only one of its probes counts as missed.
        for name in returns.into_iter().chain(["before_call"]) {
            program::<KProbe>(&mut self.object, name)?.load()?;
        }
        for (name, function) in returns.into_iter().zip(FUNCTIONS) {
            program::<KProbe>(&mut self.object, "before_call")?.attach(function, 0)?;
            program::<KProbe>(&mut self.object, name)?.attach(function, 0)?;
        }
        Ok(())
    }

    /// A hook on a function that the compiler inlined attaches, and never fires.
    fn check_hooks(&mut self) -> Result<(), Unavailable> {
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
            Err(Unavailable("it attaches, and does not fire".into()))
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
                Some(Record::InitCgroup(path)) => self.init_v2_cgroup = path,
                Some(Record::Cgroup(id, path)) => {
                    if let Ok(calls) = &mut self.calls {
                        calls.name_cgroup(id, &path);
                    }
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

    /// The calls and drops since the last time, or why they are not counted.
    pub(crate) fn take_calls(&mut self) -> Result<Tallies, String> {
        let why = |why: &mut Unavailable| why.0.clone();
        let entries = self.calls.as_mut().map_err(why)?.turn();
        let entries = entries.map_err(|why| why.0)?;
        self.read_ring();
        let mut tallies = self.calls.as_mut().map_err(why)?.read(&entries);
        let program = self.object.program(CALLS_PROGRAM);
        let is_due = self
            .calls
            .as_ref()
            .is_ok_and(|it| it.period % SKIPS_READ_EVERY == 0);
        if let Some(total) = program.filter(|_| is_due).and_then(recursion_misses) {
            let before = std::mem::replace(&mut self.calls_skipped, total);
            tallies.counts.skipped = total.saturating_sub(before) as u32;
        }
        Ok(tallies)
    }

    /// The namespaces in which a port has opened or closed since the last call, each with a process that opened one, or 0.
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
            missed: total(MISSED) + self.skipped(),
        }
    }

    /// While a call is preempted inside an fexit program, the kernel skips that program for others on its processor.
    fn skipped(&self) -> u64 {
        let programs = self.object.programs().map(|(_, program)| program);
        let fexits = programs.filter(|it| matches!(it, Program::FExit(_)));
        fexits.filter_map(recursion_misses).sum()
    }

    /// Readable when there are traces.
    pub(crate) fn bell(&self) -> BorrowedFd<'_> {
        self.records.as_fd()
    }
}
