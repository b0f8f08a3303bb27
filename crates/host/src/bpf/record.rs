//! What the eBPF programs write. Keep in step with the structs in `bpf/`.

use std::net::IpAddr;

use portwatch_model::{
    Address, Attempt, BindError, FailedBind, NetnsId, Options, Port, Process, Protocol, Time,
    Trace, printable,
};

use crate::cgroup;

const FIXED: u8 = 1;
const REUSE_ADDR: u8 = 2;
const REUSE_PORT: u8 = 4;
const MULTICAST: u8 = 8;
const V6ONLY: u8 = 16;
const TRANSPARENT: u8 = 32;
const MAIN_PROCESS: u8 = 64;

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

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_ne_bytes)
    }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// A descriptor that leads to a wanted socket.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Found {
    pub(crate) key: u64,
    pub(crate) pid: u32,
    /// The thread in whose table it is.
    pub(crate) tid: u32,
    pub(crate) fd: u32,
    pub(crate) options: Option<Options>,
}

pub(crate) fn found(bytes: &[u8]) -> Option<Found> {
    let mut reader = Reader(bytes);
    let key = u64::from_ne_bytes(reader.take()?);
    let (pid, tid, fd) = (reader.u32()?, reader.u32()?, reader.u32()?);
    Some(Found {
        key,
        pid,
        tid,
        fd,
        options: Some(options(reader.u32()? as u8)),
    })
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Record {
    /// The answer to the agent's own test call: the cgroup of the node's PID 1.
    Hello(String),
    Trace(Trace),
}

/// `clock` turns nanoseconds of the monotonic clock into a time.
pub(crate) fn record(
    bytes: &[u8],
    init_cgroup: &str,
    clock: impl Fn(u64) -> Time,
) -> Option<Record> {
    let mut reader = Reader(bytes);
    let time = u64::from_ne_bytes(reader.take()?);
    let (pid, netns, inode) = (reader.u32()?, NetnsId(reader.u32()?), reader.u32()?);
    let (uid, device, status) = (reader.u32()?, reader.u32()?, reader.u32()?);
    let port = Port::new(u16::from_ne_bytes(reader.take()?));
    let [kind, flags, is_udp, is_v6, _, _] = reader.take()?;
    let (address, name) = (reader.take::<16>()?, reader.take::<16>()?);
    let path = String::from_utf8_lossy(until_nul(reader.0));

    let ip = if is_v6 == 0 {
        IpAddr::from(*address.first_chunk::<4>()?)
    } else {
        IpAddr::from(address)
    };
    let protocol = if is_udp == 0 {
        Protocol::Tcp
    } else {
        Protocol::Udp
    };
    let address = Address::new(ip, flags & V6ONLY != 0);
    let attempt = Attempt {
        protocol,
        address,
        port,
        inode,
        device,
        uid,
        options: options(flags),
    };
    let trace = match kind {
        0 => return Some(Record::Hello(path.into_owned())),
        1 => Trace::Failed(FailedBind {
            at: clock(time),
            error: match i32::try_from(status).ok()? {
                libc::EADDRINUSE => BindError::InUse,
                libc::EACCES => BindError::Denied,
                libc::EADDRNOTAVAIL => BindError::NoSuchAddress,
                libc::EPERM => BindError::Forbidden,
                _ => return None,
            },
            netns,
            process: Process {
                pid,
                name: printable(until_nul(&name)),
                origin: cgroup::origin(&path, init_cgroup),
            },
            main_process: flags & MAIN_PROCESS != 0,
            attempt,
            transparent: flags & TRANSPARENT != 0,
        }),
        2 | 3 => Trace::Bound {
            pid,
            binding: attempt.binding()?,
            listening: kind == 3,
        },
        4 => Trace::Exited {
            pid,
            success: status == 0,
        },
        _ => return None,
    };
    Some(Record::Trace(trace))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_failure_keeps_its_fields_and_its_name_becomes_text(pid: u32, port: u16, ip: [u8; 4], name: [u8; 16], stale: Vec<u8>) {
            let numbers = [pid, 7, 8, 9, 0, libc::EADDRINUSE as u32].map(u32::to_ne_bytes).concat();
            let kinds = [1, REUSE_PORT | MAIN_PROCESS, 1, 0, 0, 0];
            let path = b"/system.slice/dns.service\0";
            let bytes = [&5u64.to_ne_bytes()[..], &numbers, &port.to_ne_bytes(), &kinds, &ip, &[0; 12], &name, path, &stale];
            let Some(Record::Trace(Trace::Failed(failure))) = record(&bytes.concat(), "/", Time) else { panic!() };
            let attempt = failure.attempt;
            prop_assert_eq!((failure.at, failure.process.pid, failure.main_process), (Time(5), pid, true));
            prop_assert_eq!((attempt.protocol, attempt.address.ip(), attempt.port), (Protocol::Udp, ip.into(), Port::new(port)));
            prop_assert_eq!(attempt.options, Options { reuse_port: true, ..Options::default() });
            prop_assert_eq!(failure.process.origin, portwatch_model::Origin::Host { unit: Some("dns.service".into()) });
            prop_assert!(!failure.process.name.contains(char::is_control));
        }
    }
}
