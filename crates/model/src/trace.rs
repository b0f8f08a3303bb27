//! What the tracer reports.

use crate::{
    Address, Binding, Moment, NetnsId, Options, Port, Process, Protocol, Socket, UnixName,
};

/// One record of the tracer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trace {
    Failed(FailedBind),
    /// Of a process that failed before.
    Bound {
        pid: u32,
        success: Success,
    },
    UnixFailed(FailedUnixBind),
    /// Of a process that failed to bind a Unix socket before.
    UnixBound {
        pid: u32,
        name: UnixName,
    },
    /// A process that failed before has ended.
    Exited {
        pid: u32,
        at: Moment,
        exit: Exit,
    },
}

/// A `bind()` or `listen()` that worked. A TCP socket whose port the kernel chose shows only once it listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Success {
    pub at: Moment,
    pub binding: Binding,
    pub listening: bool,
    /// The program chose the port.
    pub fixed: bool,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Clean,
    /// With an error, or by a signal such as SIGABRT.
    Failed,
    /// It was asked to stop, by SIGTERM, SIGINT or SIGHUP.
    Stopped,
    /// By SIGKILL, as every process is whose container ends.
    Killed,
}

impl Exit {
    /// Shells, JVMs and container runtimes report a signal as 128 more than its number.
    pub fn of_code(code: i32) -> Exit {
        match code {
            0 => Exit::Clean,
            129 | 130 | 143 => Exit::Stopped,
            137 => Exit::Killed,
            _ => Exit::Failed,
        }
    }
}

/// The error of a failed call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BindError {
    InUse,
    Denied,
    NoSuchAddress,
    Forbidden,
}

impl BindError {
    pub const ALL: [BindError; 4] = [
        BindError::InUse,
        BindError::Denied,
        BindError::NoSuchAddress,
        BindError::Forbidden,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            BindError::InUse => "EADDRINUSE",
            BindError::Denied => "EACCES",
            BindError::NoSuchAddress => "EADDRNOTAVAIL",
            BindError::Forbidden => "EPERM",
        }
    }
}

/// How a process came to be in its container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Launch {
    /// It is PID 1 there, so the container's run ends when it does.
    Init,
    /// The container's own command started it, or it is in no container.
    Ordinary,
    /// `kubectl exec`, a probe or a hook started it, or started its ancestor with this name.
    Exec(String),
}

/// A failed `bind()` or `listen()`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedBind {
    pub at: Moment,
    pub error: BindError,
    pub netns: NetnsId,
    pub process: Process,
    pub launch: Launch,
    /// As in [`crate::Provenance`].
    pub executable_inode: Option<u32>,
    pub attempt: Attempt,
    /// IP_TRANSPARENT is set, as a transparent proxy does.
    pub transparent: bool,
    /// The last listener opened on the port, if the caller's own cgroup opened it and it was still open. Its id is 0.
    pub neighbour: Option<Box<Socket>>,
}

/// The side of the bind rule that asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub protocol: Protocol,
    pub address: Address,
    /// None if it asked for any port.
    pub port: Option<Port>,
    /// Its own socket, which is still bound after a failed `listen()`.
    pub inode: u32,
    pub device: u32,
    pub uid: u32,
    pub options: Options,
}

impl Attempt {
    pub fn binding(&self) -> Option<Binding> {
        Some(Binding {
            port: self.port?,
            protocol: self.protocol,
            address: self.address,
        })
    }
}

/// A `bind()` of a Unix socket that failed with EADDRINUSE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedUnixBind {
    pub at: Moment,
    pub netns: NetnsId,
    pub process: Process,
    pub launch: Launch,
    pub name: UnixName,
}
