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
mod memory;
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
pub use memory::{keep_heap_small, release_code, release_memory};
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
