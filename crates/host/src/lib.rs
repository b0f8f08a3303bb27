//! Reads a Linux machine: sock_diag, /proc, cgroups, namespaces and eBPF.
//!
//! [`Host`] answers the Tracker's queries. It moves its thread between namespaces, so it needs a thread of its own.

mod accept_queues;
mod bpf;
mod census;
mod cgroup;
mod clock;
mod connections;
mod conntrack;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod holders;
mod host;
mod limits;
mod namespaces;
mod own_nat;
mod pod_names;
mod process;
mod provenance;
mod purpose;
mod reading;
mod routes;
mod sockets;
mod stillness;
mod visit;
mod walk;

use std::io;

pub use bpf::{Counts, EbpfMode, Hook};
pub use clock::clocks;
pub use host::Host;
pub use pod_names::pod_names;
pub use purpose::Purpose;

/// Why the machine cannot be read at all.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path}")]
    Read {
        path: &'static str,
        source: io::Error,
    },
    #[error("--ebpf=on, but eBPF is unavailable: {0}")]
    Ebpf(String),
}

/// The machine's name as the kubelet spells it.
pub fn host_name() -> Result<String, Error> {
    const PATH: &str = "/proc/sys/kernel/hostname";
    let name = std::fs::read(PATH).map_err(|source| Error::Read { path: PATH, source })?;
    Ok(portwatch_model::printable(name.trim_ascii()).to_lowercase())
}

/// Gives freed memory back to the kernel, which glibc does not do by itself for the middle of its heap.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no crate wraps malloc_trim")]
    // SAFETY: malloc_trim takes no pointer, and locks each arena itself.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Keeps glibc to one heap, and makes it unmap large blocks when they are freed. Call it before any thread starts.
pub fn keep_heap_small() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no crate wraps mallopt")]
    // SAFETY: mallopt takes two integers, and ignores what it does not know.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 * 1024);
    }
}
