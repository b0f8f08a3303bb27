//! `/proc/PID/net/tcp` and its kin, for where sock_diag is missing or out of reach.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::SocketAddr;

use portwatch_model::{Address, Binding, Port, Protocol};
use procfs::FromBufReadSI;
use procfs::net::{TcpNetEntries, UdpNetEntries};

use super::entry::{Entry, state_of, tcp_state};
use crate::process;
use crate::visit::Visit;

/// procfs collects a whole table, so a long one is given to it in parts.
const LINES_AT_ONCE: usize = 512;

pub(super) fn dump(
    visit: &Visit,
    protocol: Protocol,
    is_v6: bool,
    each: &mut dyn FnMut(Entry),
) -> io::Result<()> {
    let mut file = match process::open(
        &visit.process,
        &format!("net/{protocol}{}", if is_v6 { "6" } else { "" }),
    ) {
        Err(error) if is_v6 && error.kind() == ErrorKind::NotFound => return Ok(()),
        file => BufReader::new(file?),
    };
    let mut text = String::new();
    let heading = file.read_line(&mut text)?;
    loop {
        text.truncate(heading);
        for _ in 0..LINES_AT_ONCE {
            file.read_line(&mut text)?;
        }
        if text.len() == heading {
            return Ok(());
        }
        let system = procfs::current_system_info();
        if protocol == Protocol::Tcp {
            for row in TcpNetEntries::from_buf_read(text.as_bytes(), system)
                .map_err(io::Error::other)?
                .0
            {
                let ends = (row.local_address, row.remote_address);
                entry(protocol, ends, row.state.to_u8(), row.uid, row.inode)
                    .into_iter()
                    .for_each(&mut *each);
            }
        } else {
            for row in UdpNetEntries::from_buf_read(text.as_bytes(), system)
                .map_err(io::Error::other)?
                .0
            {
                let ends = (row.local_address, row.remote_address);
                entry(protocol, ends, row.state.to_u8(), row.uid, row.inode)
                    .into_iter()
                    .for_each(&mut *each);
            }
        }
    }
}

fn entry(
    protocol: Protocol,
    (local, peer): (SocketAddr, SocketAddr),
    state: u8,
    uid: u32,
    inode: u64,
) -> Option<Entry> {
    // These files have no cookie. The top bit keeps the stand-in apart from real ones.
    let stand_in = if inode == 0 {
        u64::from(local.port()) << 48 | u64::from(peer.port()) << 32
    } else {
        inode
    };
    Some(Entry {
        cookie: stand_in | 1 << 63,
        inode: u32::try_from(inode).ok()?,
        binding: Binding {
            port: Port::new(local.port())?,
            protocol,
            address: Address::from(local.ip()),
        },
        state: state_of(protocol, state, peer)?,
        is_established: state == tcp_state::ESTABLISHED,
        device: 0,
        uid,
        creator: uid.into(),
        queue: Default::default(),
    })
}
