//! Which processes exist, and in which network namespace. Only new ones are read again.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use portwatch_model::{NetnsId, Origin};
use rustix::fs::CWD;
use rustix::io::Errno;

use crate::Error;
use crate::process::{self, ProcessDir};

/// A runtime moves a new process into its namespace and cgroup after it has started.
const SETTLING: Duration = Duration::from_secs(6);

/// A process, as opposed to a PID, which is reused. Equal ids are one process; unequal ones can be too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ProcessId {
    pub(crate) pid: u32,
    pub(crate) incarnation: u64,
}

impl ProcessId {
    pub(crate) const NOBODY: ProcessId = ProcessId {
        pid: 0,
        incarnation: 0,
    };
}

/// A process, as of the latest count.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub(crate) process_id: ProcessId,
    pub(crate) netns: Option<NetnsId>,
    /// Its namespace was read in the latest count.
    pub(crate) fresh: bool,
    refused: bool,
    settled: Option<Instant>,
}

/// The node's processes.
pub(crate) struct Census {
    pub(crate) proc: OwnedFd,
    pub(crate) init_cgroups: String,
    members: BTreeMap<u32, Member>,
}

impl Census {
    pub(crate) fn open() -> Result<Census, Error> {
        let proc = process::open_dir(CWD, "/proc").map_err(|source| Error::Read {
            path: "/proc",
            source,
        })?;
        let init_cgroups = process::read_text(&proc, "1/cgroup").unwrap_or_default();
        Ok(Census {
            proc,
            init_cgroups,
            members: BTreeMap::new(),
        })
    }

    /// Reads the namespace of each process that is new or that `doubt` picks.
    pub(crate) fn count(&mut self, doubt: impl Fn(&Member) -> bool) -> io::Result<()> {
        let (now, mut listed) = (Instant::now(), Vec::with_capacity(self.members.len() + 16));
        process::numbered_entries(
            &process::open_dir(&self.proc, ".")?,
            |pid, _, incarnation| {
                listed.push(ProcessId { pid, incarnation });
            },
        )?;
        let recount = |process_id: ProcessId| {
            let known = self
                .members
                .get(&process_id.pid)
                .filter(|member| member.process_id == process_id);
            if let Some(member) = known.filter(|member| member.settled.is_none() && !doubt(member))
            {
                return (
                    process_id.pid,
                    Member {
                        fresh: false,
                        ..*member
                    },
                );
            }
            let settled = known.map_or(Some(now + SETTLING), |member| {
                member.settled.filter(|&time| time > now)
            });
            let netns = process::netns_of(&self.proc, process_id.pid);
            // The kernel also says EACCES of a process that has just been reaped.
            let refused =
                netns == Err(Errno::ACCESS) && ProcessDir::open(&self.proc, process_id.pid).is_ok();
            (
                process_id.pid,
                Member {
                    process_id,
                    netns: netns.ok().flatten(),
                    fresh: true,
                    refused,
                    settled,
                },
            )
        };
        self.members = listed.into_iter().map(recount).collect();
        Ok(())
    }

    /// In the order of their PIDs.
    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub(crate) fn member(&self, pid: u32) -> Option<&Member> {
        self.members.get(&pid)
    }

    /// As of the latest count.
    pub(crate) fn has(&self, process_id: ProcessId) -> bool {
        self.member(process_id.pid)
            .is_some_and(|member| member.process_id == process_id)
    }

    /// How many processes could not be looked into.
    pub(crate) fn refused(&self) -> usize {
        self.members().filter(|member| member.refused).count()
    }

    /// None if the process has gone.
    pub(crate) fn dir(&self, process_id: ProcessId) -> Option<ProcessDir> {
        let dir = ProcessDir::open(&self.proc, process_id.pid).ok()?;
        (dir.incarnation().ok()? == process_id.incarnation).then_some(dir)
    }

    pub(crate) fn origin(&self, pid: u32) -> Option<Origin> {
        ProcessDir::open(&self.proc, pid)
            .ok()?
            .origin(&self.init_cgroups)
            .ok()
    }
}
