//! What the eBPF programs write. Keep in step with the structs in `bpf/`.

use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    Address, Attempt, BindError, Exit, FailedBind, FailedUnixBind, Holders, Launch, Moment,
    NetnsId, Options, Origin, Port, Process, Protocol, Socket, State, Success, Trace, UnixName,
    printable,
};

use crate::cgroup;
use crate::process::whole_name;

const FIXED: u8 = 1;
const REUSE_ADDR: u8 = 2;
const REUSE_PORT: u8 = 4;
const MULTICAST: u8 = 8;
const V6ONLY: u8 = 16;
const TRANSPARENT: u8 = 32;
const INIT: u8 = 64;
const EXEC: u8 = 128;

fn options(flags: u8) -> Options {
    let has = |flag| flags & flag != 0;
    Options {
        fixed: has(FIXED),
        reuse_addr: has(REUSE_ADDR),
        reuse_port: has(REUSE_PORT),
        multicast: has(MULTICAST),
        v6only: has(V6ONLY),
    }
}

/// The bytes of a struct that are yet to be read.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl Fields<'_> {
    pub(super) fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_ne_bytes)
    }

    pub(super) fn moment(&mut self) -> Option<Moment> {
        Some(Moment(0) + Duration::from_nanos(u64::from_ne_bytes(self.take()?)))
    }

    fn ip(&mut self, is_v6: u8) -> Option<IpAddr> {
        let bytes = self.take::<16>()?;
        Some(if is_v6 == 0 {
            IpAddr::from(*bytes.first_chunk::<4>()?)
        } else {
            IpAddr::from(bytes)
        })
    }
}

pub(super) fn protocol(is_udp: u8) -> Protocol {
    if is_udp == 0 {
        Protocol::Tcp
    } else {
        Protocol::Udp
    }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// A descriptor that leads to a wanted socket.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FoundSocket {
    pub(crate) key: u64,
    pub(crate) pid: u32,
    /// The thread in whose table it is.
    pub(crate) tid: u32,
    pub(crate) fd: u32,
    pub(crate) options: Option<Options>,
}

pub(crate) fn found(bytes: &[u8]) -> Option<FoundSocket> {
    let mut fields = Fields(bytes);
    let key = u64::from_ne_bytes(fields.take()?);
    let (pid, tid, fd) = (fields.u32()?, fields.u32()?, fields.u32()?);
    Some(FoundSocket {
        key,
        pid,
        tid,
        fd,
        options: Some(options(fields.u32()? as u8)),
    })
}

/// One record of the tracer.
#[derive(Debug, PartialEq, Eq)]
#[expect(
    clippy::large_enum_variant,
    reason = "most records are traces, and none is stored"
)]
pub(crate) enum Record {
    /// The answer to the agent's own test call: the cgroup of the node's PID 1.
    Hello(String),
    /// The same in the v2 tree, which is the one that sockets have.
    InitCgroup(String),
    /// The id and the path of a cgroup whose calls are counted.
    Cgroup(u64, String),
    Trace(Trace),
}

/// Reads a status as `wait` gives it.
fn exit(status: u32) -> Exit {
    let (code, signal) = (status >> 8 & 0xff, status & 0x7f);
    Exit::of_code(if signal == 0 { code } else { 128 + signal } as i32)
}

/// A process and its socket.
struct Party {
    pid: u32,
    name: [u8; 16],
    flags: u8,
    socket: Attempt,
}

impl Party {
    fn read(fields: &mut Fields) -> Option<Party> {
        let (pid, inode) = (fields.u32()?, fields.u32()?);
        let (uid, device) = (fields.u32()?, fields.u32()?);
        let port = Port::new(u16::from_ne_bytes(fields.take()?));
        let [flags, is_udp, is_v6, _, _, _] = fields.take()?;
        let (ip, name) = (fields.ip(is_v6)?, fields.take()?);
        let socket = Attempt {
            protocol: protocol(is_udp),
            address: Address::new(ip, flags & V6ONLY != 0),
            port,
            inode,
            device,
            uid,
            options: options(flags),
        };
        Some(Party {
            pid,
            name,
            flags,
            socket,
        })
    }

    /// None where the tracer left it blank.
    fn listener(&self, origin: &Origin) -> Option<Socket> {
        let binding = self.socket.binding()?;
        let holder = Process {
            pid: self.pid,
            name: printable(until_nul(&self.name)),
            executable: None,
            origin: origin.clone(),
        };
        Some(Socket {
            id: 0,
            inode: self.socket.inode,
            binding,
            state: State::Listening,
            is_established: false,
            device: self.socket.device,
            uid: self.socket.uid,
            options: Some(self.socket.options),
            holders: Holders::Processes([holder].into()),
        })
    }
}

pub(crate) fn record(bytes: &[u8], init_cgroup: &str) -> Option<Record> {
    let mut fields = Fields(bytes);
    let at = fields.moment()?;
    let (netns, status) = (NetnsId(fields.u32()?), fields.u32()?);
    let [kind, unix_length, _, _] = fields.take()?;
    let executable_inode = Some(fields.u32()?).filter(|inode| *inode != 0);
    let Party {
        pid,
        name,
        flags,
        socket: attempt,
    } = Party::read(&mut fields)?;
    let neighbour = Party::read(&mut fields)?;
    let (starter, executable) = (fields.take::<16>()?, fields.take::<64>()?);
    let sun_path = fields.take::<112>()?;
    let unix_name = || UnixName::new(sun_path.get(..unix_length.into())?);
    let path = String::from_utf8_lossy(until_nul(fields.0));
    let process = Process {
        pid,
        name: printable(until_nul(&name)),
        executable: whole_name(until_nul(&name), || Some(until_nul(&executable).into())),
        origin: cgroup::origin(&path, init_cgroup),
    };
    let launch = match flags {
        _ if flags & INIT != 0 => Launch::Init,
        _ if flags & EXEC != 0 => Launch::Exec(printable(until_nul(&starter))),
        _ => Launch::Ordinary,
    };

    let trace = match kind {
        0 => return Some(Record::Hello(path.into_owned())),
        1 => Trace::Failed(FailedBind {
            at,
            error: match i32::try_from(status).ok()? {
                libc::EADDRINUSE => BindError::InUse,
                libc::EACCES => BindError::Denied,
                libc::EADDRNOTAVAIL => BindError::NoSuchAddress,
                libc::EPERM => BindError::Forbidden,
                _ => return None,
            },
            netns,
            neighbour: neighbour.listener(&process.origin).map(Box::new),
            process,
            launch,
            executable_inode,
            attempt,
            transparent: flags & TRANSPARENT != 0,
        }),
        2 | 3 => Trace::Bound {
            pid,
            success: Success {
                at,
                binding: attempt.binding()?,
                listening: kind == 3,
                fixed: attempt.options.fixed,
            },
        },
        4 => Trace::Exited {
            pid,
            at,
            exit: exit(status),
        },
        5 => Trace::UnixFailed(FailedUnixBind {
            at,
            netns,
            process,
            launch,
            name: unix_name()?,
        }),
        6 => Trace::UnixBound {
            pid,
            name: unix_name()?,
        },
        7 => {
            let id = u64::from_ne_bytes(*bytes.first_chunk()?);
            return Some(Record::Cgroup(id, path.into_owned()));
        }
        8 => return Some(Record::InitCgroup(path.into_owned())),
        _ => return None,
    };
    Some(Record::Trace(trace))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::seeded;

    #[test]
    fn a_signal_ends_a_process_as_the_code_that_stands_for_it_does() {
        let statuses = [
            0,
            1 << 8,
            libc::SIGABRT | 0x80,
            libc::SIGTERM,
            143 << 8,
            libc::SIGKILL,
        ];
        assert_eq!(
            statuses.map(|status| exit(status as u32)),
            [
                Exit::Clean,
                Exit::Failed,
                Exit::Failed,
                Exit::Stopped,
                Exit::Stopped,
                Exit::Killed
            ]
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_failure_keeps_its_fields_and_its_name_becomes_text(pid: u32, port: u16, ip: [u8; 4], name: [u8; 16], stale: Vec<u8>) {
            let head = [&[7, libc::EADDRINUSE as u32].map(u32::to_ne_bytes).concat()[..], &[1, 0, 0, 0, 0, 0, 0, 0]].concat();
            let numbers = [pid, 8, 9, 0].map(u32::to_ne_bytes).concat();
            let party = [&numbers[..], &port.to_ne_bytes(), &[REUSE_PORT | INIT, 1, 0, 0, 0, 0], &ip, &[0; 12], &name].concat();
            let path = b"/system.slice/dns.service\0";
            let bytes = [&5_000_000u64.to_ne_bytes()[..], &head, &party, &party, &[0; 192], path, &stale];
            let Some(Record::Trace(Trace::Failed(failure))) = record(&bytes.concat(), "/") else { panic!() };
            let attempt = failure.attempt;
            prop_assert_eq!((failure.at, failure.process.pid, &failure.launch), (Moment(5), pid, &Launch::Init));
            prop_assert_eq!((attempt.protocol, attempt.address.ip(), attempt.port), (Protocol::Udp, ip.into(), Port::new(port)));
            prop_assert_eq!(attempt.options, Options { reuse_port: true, ..Options::default() });
            let neighbour = failure.neighbour.as_ref().map(|it| (it.binding, it.holders.processes()));
            prop_assert_eq!(neighbour, attempt.binding().zip(Some(std::slice::from_ref(&failure.process))));
            prop_assert_eq!(failure.process.origin, Origin::Host { unit: Some("dns.service".into()) });
            prop_assert!(!failure.process.name.contains(char::is_control));
        }
    }
}
