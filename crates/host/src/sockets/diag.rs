//! sock_diag. Replies are read in place, since the crate's parser allocates five times for each socket.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP, IPPROTO_UDP};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;
use portwatch_model::{AcceptQueue, Address, Binding, Port, Protocol};

use super::entry::{Entry, Kind, Selection, state_of, tcp_state};

const HEADER_SIZE: usize = 16;
const SOCKET_SIZE: usize = 72;
const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
const TCPDIAG_GETSOCK: u16 = 18;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_SKMEMINFO: u16 = 7;
/// Where SK_MEMINFO_DROPS is in that attribute.
const DROPS_OFFSET: usize = 32;
const INET_DIAG_SKV6ONLY: u16 = 11;
const INET_DIAG_CGROUP_ID: u16 = 21;
/// The timer of a socket in the kernel's TIME_WAIT form, which a closed socket in FIN_WAIT2 also has.
const TIME_WAIT_TIMER: u8 = 3;

/// Which IP family a dump lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    V4,
    V6,
    /// For TCP alone. It halves the cost of a dump of connections, which walks one table for either family.
    Both,
}

/// A netlink socket. It sees the namespace that it was opened in.
pub(super) struct Diag {
    socket: netlink_sys::Socket,
    /// As large as the kernel makes a datagram.
    buffer: Vec<u8>,
}

impl Diag {
    pub(super) fn open() -> io::Result<Diag> {
        Ok(Diag {
            socket: netlink_sys::Socket::new(NETLINK_SOCK_DIAG)?,
            buffer: Vec::with_capacity(32 * 1024),
        })
    }

    pub(super) fn dump(
        &mut self,
        selection: Selection,
        family: Family,
        each: &mut dyn FnMut(Entry),
    ) -> io::Result<()> {
        self.socket.send(&request(selection, family), 0)?;
        loop {
            self.buffer.clear();
            match self.socket.recv(&mut self.buffer, 0) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            };
            if read_datagram(&self.buffer, selection.protocol, each)? {
                return Ok(());
            }
        }
    }
}

/// Whether the kernel lacks sock_diag, or its module for one protocol.
pub(super) fn is_missing(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::ENOENT | libc::EPROTONOSUPPORT | libc::EAFNOSUPPORT | libc::EOPNOTSUPP)
    )
}

fn request(selection: Selection, family: Family) -> Vec<u8> {
    let is_v6 = family == Family::V6;
    let listening = if selection.protocol == Protocol::Tcp {
        tcp_state::LISTEN
    } else {
        tcp_state::CLOSE
    };
    let states = match selection.kind {
        Kind::Listeners => 1 << listening,
        Kind::Bound => 1 << tcp_state::BOUND_INACTIVE,
        Kind::Established => 1 << tcp_state::ESTABLISHED,
        Kind::Others => {
            (0xffe | 1 << tcp_state::BOUND_INACTIVE) & !(1 << listening | 1 << tcp_state::SYN_RECV)
        }
    };
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    let any = if is_v6 {
        SocketId::new_v6()
    } else {
        SocketId::new_v4()
    };
    let request = InetRequest {
        family: if is_v6 { AF_INET6 } else { AF_INET },
        protocol: if selection.protocol == Protocol::Tcp {
            IPPROTO_TCP
        } else {
            IPPROTO_UDP
        },
        extensions: match (selection.protocol, selection.kind) {
            (Protocol::Tcp, Kind::Listeners) => ExtensionFlags::SKMEMINFO,
            _ => ExtensionFlags::empty(),
        },
        states: StateFlags::from_bits_retain(states),
        // The kernel filters by this, except for sockets that are only bound.
        socket_id: SocketId {
            source_port: selection.port.map_or(0, Port::get),
            ..any
        },
    };
    let mut message = NetlinkMessage::new(header, SockDiagMessage::InetRequest(request).into());
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    if family == Family::Both {
        // Only the older `struct inet_diag_req` asks for both. It has the states after the socket's id, and one more word.
        bytes[HEADER_SIZE + 4..].rotate_left(4);
        bytes[HEADER_SIZE..HEADER_SIZE + 4].fill(0);
        bytes.extend([0; 4]);
        let length = bytes.len() as u32;
        bytes[..4].copy_from_slice(&length.to_ne_bytes());
        bytes[4..6].copy_from_slice(&TCPDIAG_GETSOCK.to_ne_bytes());
    }
    bytes
}

/// Whether the dump has ended.
pub(crate) fn read_datagram(
    mut rest: &[u8],
    protocol: Protocol,
    each: &mut dyn FnMut(Entry),
) -> io::Result<bool> {
    let malformed = || io::Error::new(ErrorKind::InvalidData, "sock_diag sent a malformed message");
    loop {
        let length = u32::from_ne_bytes(field(rest, 0).ok_or_else(malformed)?) as usize;
        let body = rest.get(HEADER_SIZE..length).ok_or_else(malformed)?;
        match field(rest, 4).map(u16::from_ne_bytes) {
            // A missing module's ENOENT comes inside NLMSG_DONE, where it looks like an empty dump.
            Some(NLMSG_DONE | NLMSG_ERROR) => {
                return match field(body, 0).map_or(0, i32::from_ne_bytes) {
                    0.. => Ok(true),
                    error => Err(io::Error::from_raw_os_error(error.saturating_neg())),
                };
            }
            Some(SOCK_DIAG_BY_FAMILY | TCPDIAG_GETSOCK) if body.len() < SOCKET_SIZE => {
                return Err(malformed());
            }
            Some(SOCK_DIAG_BY_FAMILY | TCPDIAG_GETSOCK) => {
                read_socket(body, protocol).into_iter().for_each(&mut *each)
            }
            _ => {}
        }
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        if rest.is_empty() {
            return Ok(false);
        }
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// Reads a `struct inet_diag_msg`. None for a socket that holds no port.
fn read_socket(body: &[u8], protocol: Protocol) -> Option<Entry> {
    let [family, state, timer] = field(body, 0)?;
    let number = |offset| field(body, offset).map(u32::from_ne_bytes);
    let port = |offset| field(body, offset).map(u16::from_be_bytes);
    let ip = |offset| match family {
        AF_INET6 => field::<16>(body, offset).map(IpAddr::from),
        _ => field::<4>(body, offset).map(IpAddr::from),
    };
    let state = if timer == TIME_WAIT_TIMER {
        tcp_state::TIME_WAIT
    } else {
        state
    };
    let v6only =
        family == AF_INET6 && attribute(body.get(SOCKET_SIZE..)?, INET_DIAG_SKV6ONLY) == Some(&[1]);
    let attributes = body.get(SOCKET_SIZE..);
    let cgroup = attributes.and_then(|all| field(attribute(all, INET_DIAG_CGROUP_ID)?, 0));
    let drops = attributes
        .filter(|_| state == tcp_state::LISTEN)
        .and_then(|all| field(attribute(all, INET_DIAG_SKMEMINFO)?, DROPS_OFFSET));
    let queue = match drops {
        Some(drops) => AcceptQueue {
            waiting: number(56)?,
            backlog: number(60)?,
            drops: u32::from_ne_bytes(drops),
        },
        None if protocol == Protocol::Udp => AcceptQueue {
            waiting: number(56)?,
            ..AcceptQueue::default()
        },
        None => AcceptQueue::default(),
    };
    Some(Entry {
        queue,
        cookie: u64::from(number(44)?) | u64::from(number(48)?) << 32,
        inode: number(68)?,
        binding: Binding {
            port: Port::new(port(4)?)?,
            protocol,
            address: Address::new(ip(8)?, v6only),
        },
        state: state_of(protocol, state, SocketAddr::new(ip(24)?, port(6)?))?,
        is_established: state == tcp_state::ESTABLISHED,
        device: number(40)?,
        uid: number(64)?,
        creator: cgroup.map_or(number(64)?.into(), u64::from_ne_bytes),
    })
}

fn attribute(mut rest: &[u8], kind: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(field(rest, 0)?));
        let value = rest.get(4..length)?;
        if field(rest, 2) == Some(kind.to_ne_bytes()) {
            return Some(value);
        }
        rest = rest.get(length.next_multiple_of(4)..)?;
    }
}

#[cfg(test)]
mod tests {
    use portwatch_model::State;
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::seeded;

    fn message(kind: u16, body: &[u8]) -> Vec<u8> {
        [
            &(16 + body.len() as u32).to_ne_bytes()[..],
            &kind.to_ne_bytes(),
            &[0; 10],
            body,
        ]
        .concat()
    }

    #[test]
    fn a_missing_module_is_not_an_empty_dump() {
        for kind in [NLMSG_DONE, NLMSG_ERROR] {
            let reply = message(kind, &(-libc::ENOENT).to_ne_bytes());
            assert!(is_missing(
                &read_datagram(&reply, Protocol::Udp, &mut |_| {}).unwrap_err()
            ));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn v6only_is_found_among_any_attributes(
            others in prop::collection::vec((12u16..40, prop::collection::vec(any::<u8>(), 0..20)), 0..6),
            v6only: bool,
            port in 1u16..,
        ) {
            let mut body = vec![0; SOCKET_SIZE];
            body[..2].copy_from_slice(&[AF_INET6, tcp_state::LISTEN]);
            body[4..6].copy_from_slice(&port.to_be_bytes());
            for (kind, value) in others.into_iter().chain([(INET_DIAG_SKV6ONLY, vec![v6only.into()])]) {
                body.extend([&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), &value].concat());
                body.resize(body.len().next_multiple_of(4), 0);
            }
            let reply = [message(SOCK_DIAG_BY_FAMILY, &body), message(NLMSG_DONE, &[0; 4])].concat();
            let mut seen = Vec::new();
            let is_done = read_datagram(&reply, Protocol::Tcp, &mut |entry| {
                seen.push((entry.state, entry.binding.port.get(), entry.binding.address.is_v6only()));
            });
            prop_assert!(is_done.unwrap());
            prop_assert_eq!(seen, [(State::Listening, port, v6only)]);
        }
    }
}
