//! Where a process comes from: when it started, from which file, and whether what started it is still there.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use portwatch_model::Provenance;
use procfs::FromRead;
use procfs::process::{Stat, StatFlags};
use rustix::fs::CWD;

use crate::clock::since_boot;
use crate::process::read_text;

/// `stat` waits for a process that is stuck in `exec`, and `exe` for a hung mount. So a thread reads them, which is left
/// behind after this long.
const PATIENCE: Duration = Duration::from_millis(200);
/// No second thread is left behind.
static IS_READING: AtomicBool = AtomicBool::new(false);

pub(crate) fn provenance(pid: u32) -> Option<Provenance> {
    if IS_READING.swap(true, Ordering::Relaxed) {
        return None;
    }
    let (sender, answer) = mpsc::channel();
    let reader = std::thread::Builder::new().spawn(move || {
        let provenance = read(pid);
        IS_READING.store(false, Ordering::Relaxed);
        let _ = sender.send(provenance);
    });
    if reader.is_err() {
        IS_READING.store(false, Ordering::Relaxed);
    }
    answer.recv_timeout(PATIENCE).ok()?
}

fn read(pid: u32) -> Option<Provenance> {
    let stat = Stat::from_read(
        read_text(CWD, &format!("/proc/{pid}/stat"))
            .ok()?
            .as_bytes(),
    )
    .ok()?;
    let started = stat
        .starttime
        .checked_mul(1000)?
        .checked_div(rustix::param::clock_ticks_per_second())?;
    Some(Provenance {
        age: since_boot().saturating_sub(Duration::from_millis(started)),
        executable_inode: executable_inode(stat.pid),
        is_orphan: is_orphan(&stat),
    })
}

fn executable_inode(pid: i32) -> Option<u32> {
    Some(rustix::fs::stat(format!("/proc/{pid}/exe")).ok()?.st_ino as u32)
}

/// An init adopts orphans, and also starts children of its own. Nothing in /proc marks the adopted ones, so it takes one
/// of three signs.
fn is_orphan(stat: &Stat) -> bool {
    let is_fork = StatFlags::from_bits_retain(stat.flags).contains(StatFlags::PF_FORKNOEXEC);
    let runs_another_file =
        || executable_inode(stat.ppid).is_some_and(|it| Some(it) != executable_inode(stat.pid));
    let has_lost_group_leader =
        || stat.pgrp != 0 && rustix::fs::stat(format!("/proc/{}", stat.pgrp)).is_err();
    // systemd gives each process that it starts a session of its own.
    let is_not_of_systemd = stat.ppid == 1 && stat.session != stat.pid;
    may_adopt(stat.ppid, stat.pid)
        && (is_fork && runs_another_file() || has_lost_group_leader() || is_not_of_systemd)
}

/// Whether the parent is a PID namespace's init, or a manager in another cgroup, as a runtime's shim is.
fn may_adopt(parent: i32, child: i32) -> bool {
    let read = |pid: i32, file: &str| read_text(CWD, &format!("/proc/{pid}/{file}")).ok();
    let is_init = |status: String| {
        status
            .lines()
            .any(|it| it.starts_with("NSpid:") && it.ends_with("\t1"))
    };
    read(parent, "status").is_some_and(is_init)
        || read(parent, "cgroup")
            .zip(read(child, "cgroup"))
            .is_some_and(|(a, b)| a != b)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;
    use std::time::Instant;

    use super::*;

    #[test]
    fn a_child_is_no_orphan_and_no_older_than_the_call_that_started_it() {
        let before = Instant::now();
        let mut child = std::process::Command::new("/bin/sleep")
            .arg("60")
            .spawn()
            .unwrap();
        std::thread::sleep(Duration::from_millis(100));
        let found = read(child.id());
        let longest = before.elapsed() + Duration::from_millis(20);
        child.kill().and_then(|()| child.wait()).unwrap();
        let Provenance {
            age,
            executable_inode,
            is_orphan,
        } = found.unwrap();
        assert!(
            (Duration::from_millis(100)..=longest).contains(&age),
            "{age:?}"
        );
        assert_eq!(
            executable_inode,
            Some(std::fs::metadata("/bin/sleep").unwrap().ino() as u32)
        );
        assert!(!is_orphan);
    }
}
