//! The one place that enters namespaces.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::net::IpAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use portwatch_model::{Ephemeral, NetnsId, PortRange};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::Error;
use crate::census::Census;
use crate::namespaces::Access;
use crate::process::{self, open, open_dir, read_text};

/// The thread that visits namespaces.
pub(crate) struct Visitor {
    home: OwnedFd,
    pub(crate) home_id: NetnsId,
    is_away: bool,
    /// A namespace is a property of one thread.
    this_thread: PhantomData<*const ()>,
}

/// A way to read one namespace. Nothing of it may be kept: an open file or socket keeps the namespace alive.
pub(crate) struct Visit {
    /// A folder in /proc whose `net` is the namespace's.
    pub(crate) process: OwnedFd,
    /// The thread is in the namespace. If that was refused, only `/proc/PID/net` can be read.
    pub(crate) is_inside: bool,
}

impl Visitor {
    pub(crate) fn new() -> Result<Visitor, Error> {
        const HOME: &str = "/proc/thread-self/ns/net";
        let fail = |source| Error::Read { path: HOME, source };
        let home = OwnedFd::from(open(CWD, HOME).map_err(fail)?);
        let home_id = id_of(&home).map_err(fail)?;
        // From PID 1's cgroup namespace, paths start at the node's root. Without the privilege they start with `/..`.
        if let Ok(cgroups) = open(CWD, "/proc/1/ns/cgroup") {
            let _ =
                move_into_link_name_space(cgroups.as_fd(), Some(LinkNameSpaceType::ControlGroup));
        }
        Ok(Visitor {
            home,
            home_id,
            is_away: false,
            this_thread: PhantomData,
        })
    }

    /// `NotFound` means that `access` no longer leads to `id`.
    pub(crate) fn enter(
        &mut self,
        census: &Census,
        id: NetnsId,
        access: &Access,
    ) -> io::Result<Visit> {
        let own_folder = || open_dir(&census.proc, "thread-self");
        let (namespace, process) = match access {
            Access::Home => {
                self.go_home()?;
                return Ok(Visit {
                    process: own_folder()?,
                    is_inside: true,
                });
            }
            Access::Process(process_id) => {
                let process = census
                    .dir(*process_id)
                    .ok_or(ErrorKind::NotFound)?
                    .into_fd();
                // The process is gone if this is refused, since the census could read the link.
                (
                    open(&process, "ns/net")
                        .map_err(|_| ErrorKind::NotFound)?
                        .into(),
                    Some(process),
                )
            }
            Access::Mount(path) => (open_mount(census, path)?, None),
        };
        if id_of(&namespace)? != id {
            return Err(ErrorKind::NotFound.into());
        }
        match (
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)),
            process,
        ) {
            (Ok(()), _) => {
                self.is_away = true;
                Ok(Visit {
                    process: own_folder()?,
                    is_inside: true,
                })
            }
            (Err(Errno::PERM), Some(process)) => Ok(Visit {
                process,
                is_inside: false,
            }),
            (Err(error), _) => Err(error.into()),
        }
    }

    /// A thread that stayed would keep the namespace alive.
    pub(crate) fn go_home(&mut self) -> io::Result<()> {
        if self.is_away {
            move_into_link_name_space(self.home.as_fd(), Some(LinkNameSpaceType::Network))?;
            self.is_away = false;
        }
        Ok(())
    }
}

fn id_of(namespace: &OwnedFd) -> io::Result<NetnsId> {
    u32::try_from(rustix::fs::fstat(namespace)?.st_ino)
        .map(NetnsId)
        .map_err(|_| ErrorKind::NotFound.into())
}

/// Walks the path from the kernel's cache alone, so that a hung mount on the way cannot stop the scan.
/// Before Linux 5.12 that is not possible, and only paths in /run, which is in memory, are opened.
fn open_mount(census: &Census, path: &Path) -> io::Result<OwnedFd> {
    let root = rustix::fs::openat(
        &census.proc,
        "1/root",
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOFOLLOW;
    let relative = path.strip_prefix("/").unwrap_or(path);
    let cached = ResolveFlags::CACHED | ResolveFlags::NO_SYMLINKS;
    match rustix::fs::openat2(&root, relative, flags, Mode::empty(), cached) {
        Ok(file) => Ok(file),
        Err(Errno::NOSYS | Errno::INVAL | Errno::PERM) if relative.starts_with("run") => {
            Ok(rustix::fs::openat(&root, relative, flags, Mode::empty())?)
        }
        Err(Errno::ACCESS) => Err(ErrorKind::PermissionDenied.into()),
        Err(_) => Err(ErrorKind::NotFound.into()),
    }
}

impl Visit {
    /// `/proc/sys/net` shows the namespace of the thread that reads it.
    pub(crate) fn open_sysctl(&self, name: &str) -> Option<File> {
        self.is_inside
            .then(|| File::open(format!("/proc/sys/net/{name}")).ok())
            .flatten()
    }

    pub(crate) fn sysctl(&self, name: &str) -> Option<String> {
        self.is_inside
            .then(|| read_text(CWD, &format!("/proc/sys/net/{name}")).ok())
            .flatten()
    }

    pub(crate) fn ephemeral(&self) -> Option<Ephemeral> {
        let range = self.sysctl("ipv4/ip_local_port_range")?;
        let mut ends = range.split_whitespace().map(str::parse);
        let range = PortRange {
            first: ends.next()?.ok()?,
            last: ends.next()?.ok()?,
        };
        let reserved = self
            .sysctl("ipv4/ip_local_reserved_ports")
            .unwrap_or_default();
        Some(Ephemeral {
            range,
            reserved: reserved
                .split(',')
                .filter_map(|item| item.trim().parse().ok())
                .collect(),
        })
    }

    /// Without those of Services, which kube-proxy puts on a device of its own in IPVS mode.
    pub(crate) fn addresses(&self) -> Option<Vec<IpAddr>> {
        let interfaces = self.is_inside.then(nix::ifaddrs::getifaddrs)?.ok()?;
        let ip = |address: nix::sys::socket::SockaddrStorage| {
            let v4 = address.as_sockaddr_in().map(|v4| IpAddr::from(v4.ip()));
            v4.or_else(|| address.as_sockaddr_in6().map(|v6| v6.ip().into()))
        };
        Some(
            interfaces
                .filter(|interface| interface.interface_name != "kube-ipvs0")
                .filter_map(|interface| ip(interface.address?))
                .collect(),
        )
    }

    pub(crate) fn read(&self, path: &str) -> io::Result<String> {
        process::read_text(&self.process, path)
    }
}
