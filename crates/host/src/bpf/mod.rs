//! The eBPF programs. Their sources are in `bpf/`, beside the compiled objects.

mod counter;
mod inspector;
mod loading;
mod obstacles;
pub(crate) mod record;
pub(crate) mod tally;
mod tracer;

use std::error::Error;
use std::os::fd::{AsFd, AsRawFd};

use aya::programs::BtfTracePoint;
use aya::{Btf, Ebpf, EbpfLoader};
use rustix::thread::CapabilitySet;

pub(crate) use inspector::Inspector;
pub use loading::EbpfMode;
pub(crate) use loading::Programs;
pub use tracer::{Counts, Hook};

/// Why eBPF cannot be used, in one line.
#[derive(Debug)]
pub(crate) struct Unavailable(pub(crate) String);

impl<E: Error> From<E> for Unavailable {
    fn from(error: E) -> Unavailable {
        let mut cause: &dyn Error = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        // A verifier's log can be megabytes, so only the debug level has it.
        tracing::debug!("eBPF: {error}");
        let brief = |error: &dyn Error| {
            let text = error.to_string();
            text.split(['\n', '.'])
                .next()
                .unwrap_or_default()
                .chars()
                .take(200)
                .collect::<String>()
        };
        let (outer, inner) = (brief(&error), brief(cause));
        Unavailable(if outer.contains(&inner) {
            outer
        } else {
            format!("{outer}: {inner}")
        })
    }
}

/// Says early what would otherwise be a bare EPERM after parsing BTF.
fn check_privilege() -> Result<(), Unavailable> {
    let held = rustix::thread::capabilities(None)?.effective;
    if held.contains(CapabilitySet::SYS_ADMIN)
        || held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
    {
        return Ok(());
    }
    Err(Unavailable(
        "it needs root, or the capability SYS_ADMIN".into(),
    ))
}

fn kernel_types() -> Result<Btf, Unavailable> {
    Btf::from_sys_fs().map_err(|error| {
        Unavailable(format!(
            "the kernel's BTF cannot be read; use a kernel built with CONFIG_DEBUG_INFO_BTF ({})",
            Unavailable::from(error).0
        ))
    })
}

/// Creates an object's maps and fits its programs to this kernel. aya parses the kernel's BTF again for that.
fn open(object: &[u8]) -> Result<Ebpf, Unavailable> {
    // Before Linux 5.11, maps count as locked memory. Where this is refused, creating them says whether it mattered.
    let unlimited = rustix::process::Rlimit {
        current: None,
        maximum: None,
    };
    let _ = rustix::process::setrlimit(rustix::process::Resource::Memlock, unlimited);
    let namespace = rustix::fs::stat("/proc/self/ns/pid")?.st_ino as u32;
    let pid = std::process::id();
    let mut loader = EbpfLoader::new();
    loader
        .override_global("node_pid_namespace", &namespace, true)
        .override_global("agent_pid", &pid, false);
    Ok(loader.load(object)?)
}

fn program<'a, T>(object: &'a mut Ebpf, name: &str) -> Result<&'a mut T, Unavailable>
where
    &'a mut T: TryFrom<&'a mut aya::programs::Program, Error: Error>,
{
    Ok(object
        .program_mut(name)
        .ok_or_else(|| lacks(name))?
        .try_into()?)
}

fn map<T: TryFrom<aya::maps::Map, Error: Error>>(
    object: &mut Ebpf,
    name: &str,
) -> Result<T, Unavailable> {
    Ok(object
        .take_map(name)
        .ok_or_else(|| lacks(name))?
        .try_into()?)
}

/// How often the kernel has skipped a program because it was running already on that processor. aya does not give the count.
fn recursion_misses(program: &aya::programs::Program) -> Option<u64> {
    let fd = program.fd().ok()?.as_fd().as_raw_fd();
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{fd}")).ok()?;
    let mut lines = info.lines();
    let misses = lines.find_map(|line| line.strip_prefix("recursion_misses:"))?;
    misses.trim().parse().ok()
}

fn attach_tracepoint(
    object: &mut Ebpf,
    name: &str,
    tracepoint: &str,
    types: &Btf,
) -> Result<(), Unavailable> {
    let hook = program::<BtfTracePoint>(object, name)?;
    hook.load(tracepoint, types)?;
    hook.attach()?;
    Ok(())
}

fn lacks(name: &str) -> Unavailable {
    Unavailable(format!("the eBPF object lacks {name}"))
}
