//! One process in /proc.
//!
//! Nothing here waits on the process or its filesystems. That rules out `stat`, `cmdline` and `environ`, which take
//! its locks, and following a descriptor's link, which can touch a hung mount. `provenance.rs` has the one exception.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use portwatch_model::{NetnsId, Origin, Process, Program, printable};
use rustix::fs::{Mode, OFlags, RawDir};

use crate::cgroup;

/// What the tracer keeps of an executable's.
const EXECUTABLE_BYTES: usize = 63;

/// A process's folder. It stays that process's, and gives errors once the PID is another's.
pub(crate) struct ProcessDir(OwnedFd);

impl ProcessDir {
    /// `pid` can also be a thread's.
    pub(crate) fn open(proc: impl AsFd, pid: u32) -> io::Result<ProcessDir> {
        open_dir(proc, &pid.to_string()).map(ProcessDir)
    }

    /// The folder's inode number, which no later process with this PID has.
    pub(crate) fn incarnation(&self) -> io::Result<u64> {
        Ok(rustix::fs::fstat(&self.0)?.st_ino)
    }

    pub(crate) fn origin(&self, init_cgroups: &str) -> io::Result<Origin> {
        Ok(cgroup::origin_in_file(
            &read_text(&self.0, "cgroup")?,
            init_cgroups,
        ))
    }

    pub(crate) fn describe(&self, pid: u32, init_cgroups: &str) -> io::Result<Process> {
        let comm = read(&self.0, "comm")?;
        let name = comm.strip_suffix(b"\n").unwrap_or(&comm);
        let executable = whole_name(name, || {
            let path = rustix::fs::readlinkat(&self.0, "exe", Vec::new())
                .ok()?
                .into_bytes();
            let path = path.strip_suffix(b" (deleted)").unwrap_or(&path);
            Some(path.rsplit(|&byte| byte == b'/').next()?.to_vec())
        });
        Ok(Process {
            pid,
            name: printable(name),
            executable,
            origin: self.origin(init_cgroups)?,
        })
    }

    /// The kernel escapes line breaks in the name, so no name can pose as this line.
    pub(crate) fn parent(&self) -> Option<u32> {
        let status = read_text(&self.0, "status").ok()?;
        status
            .split('\n')
            .find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    }

    pub(crate) fn holds(&self, fd: u32, inode: u32) -> bool {
        link_number(&self.0, format!("fd/{fd}").as_str(), "socket:[") == Ok(Some(inode))
    }

    pub(crate) fn into_fd(self) -> OwnedFd {
        self.0
    }
}

/// The name of a process's executable, if `name` is its start and the kernel has cut it.
pub(crate) fn whole_name(
    name: &[u8],
    executable: impl FnOnce() -> Option<Vec<u8>>,
) -> Option<String> {
    if name.len() < Program::NAME_BYTES {
        return None;
    }
    let executable = executable()?;
    let shown = &executable[..executable.len().min(EXECUTABLE_BYTES)];
    (shown.len() > name.len() && shown.starts_with(name)).then(|| printable(shown))
}

pub(crate) fn netns_of(proc: impl AsFd, pid: u32) -> rustix::io::Result<Option<NetnsId>> {
    Ok(link_number(proc, format!("{pid}/ns/net").as_str(), "net:[")?.map(NetnsId))
}

/// The number in a link such as `socket:[123]`, or None for a link of another kind.
pub(crate) fn link_number(
    dir: impl AsFd,
    name: impl rustix::path::Arg,
    prefix: &str,
) -> rustix::io::Result<Option<u32>> {
    let mut target = [0; 32];
    let length = rustix::fs::readlinkat_raw(dir, name, &mut target)?;
    let digits = target[..length]
        .strip_prefix(prefix.as_bytes())
        .and_then(|rest| rest.strip_suffix(b"]"));
    Ok(digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()))
}

pub(crate) fn open_dir(dir: impl AsFd, path: &str) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat(
        dir,
        path,
        OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    )?)
}

pub(crate) fn open(dir: impl AsFd, path: &str) -> io::Result<File> {
    Ok(rustix::fs::openat(dir, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
}

fn read(dir: impl AsFd, path: &str) -> io::Result<Vec<u8>> {
    // A sysctl gives its text to the first read alone. `take` keeps std from asking for the file's size.
    let mut bytes = Vec::with_capacity(8192);
    open(dir, path)?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn read_text(dir: impl AsFd, path: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read(dir, path)?).into_owned())
}

/// Calls `each` with the number, name and inode of every entry whose name is a number.
pub(crate) fn numbered_entries(
    dir: &OwnedFd,
    mut each: impl FnMut(u32, &CStr, u64),
) -> io::Result<()> {
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let mut entries = RawDir::new(dir, &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry?;
        if let Some(number) = entry
            .file_name()
            .to_str()
            .ok()
            .and_then(|name| name.parse().ok())
        {
            each(number, entry.file_name(), entry.ino());
        }
    }
    Ok(())
}
