//! Finds a socket's holders through `/proc/PID/fd`, where eBPF is off.

use std::collections::HashSet;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::sieve::Sieve;
use crate::bpf::record::FoundSocket;
use crate::process::{link_number, numbered_entries, open_dir};

const MAX_THREADS: usize = 4;
/// A thread is not worth starting for fewer processes.
const PROCESSES_PER_THREAD: usize = 100;

pub(super) fn search<'a>(
    proc: &OwnedFd,
    pids: &[u32],
    inodes: &[u64],
    sieve: &(impl Fn() -> Sieve<'a> + Sync),
) -> Vec<FoundSocket> {
    let wanted: HashSet<u64> = inodes.iter().copied().collect();
    let next = AtomicUsize::new(0);
    let work = || {
        let mut found = sieve();
        while let Some(&pid) = pids.get(next.fetch_add(1, Ordering::Relaxed)) {
            // A process that has gone holds nothing, and the census counts those that may not be read.
            let _ = search_process(proc, pid, &wanted, &mut found);
        }
        found.kept
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = cores
        .min(MAX_THREADS)
        .min(pids.len() / PROCESSES_PER_THREAD);
    std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut found = work();
        found.extend(
            others
                .into_iter()
                .flat_map(|thread| thread.join().unwrap_or_default()),
        );
        found
    })
}

fn search_process(
    proc: &OwnedFd,
    pid: u32,
    wanted: &HashSet<u64>,
    found: &mut Sieve,
) -> io::Result<()> {
    let mut search_table = |tid: u32| {
        let table = open_dir(proc, &format!("{tid}/fd"))?;
        let mut is_empty = true;
        numbered_entries(&table, |fd, name, _| {
            is_empty = false;
            if let Ok(Some(inode)) = link_number(&table, name, "socket:[")
                && wanted.contains(&inode.into())
            {
                found.take(FoundSocket {
                    key: inode.into(),
                    pid,
                    tid,
                    fd,
                    options: None,
                });
            }
        })?;
        io::Result::Ok(is_empty)
    };
    if search_table(pid)? {
        // The first thread can end before the others, and its table with it.
        let mut other = None;
        numbered_entries(&open_dir(proc, &format!("{pid}/task"))?, |tid, _, _| {
            other = other.or((tid != pid).then_some(tid));
        })?;
        other.map(search_table).transpose()?;
    }
    Ok(())
}
