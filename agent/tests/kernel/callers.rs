//! Calls that find no socket or no room, and Unix sockets' names.

use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixListener};
use std::process::Command;
use std::time::Duration;

use portwatch_host::{EbpfMode, Host};
use portwatch_model::{
    AskCalls, AskListeners, AskUnixHolder, Counted, Detail, DropCause, NetnsId, SCANNED_PORTS,
    Sighting, Trace, UnixHolder,
};
use socket2::{Domain, Socket, Type};

fn host_with_addresses() -> (Host, NetnsId) {
    for address in ["192.0.2.0/24", "2001:db8::1/128"] {
        assert!(
            Command::new("ip")
                .args(["address", "add", address, "dev", "lo", "nodad"])
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    super::open_host(EbpfMode::On)
}

/// The counter sees every namespace of the machine.
fn refused(host: &mut Host, netns: NetnsId) -> Vec<Counted> {
    let Some(mut all) = host.ask(AskCalls {}).map(|it| it.counted) else {
        panic!("{:?}", host.limits())
    };
    let is_refused = |it: &Counted| {
        matches!(
            it.sighting,
            Sighting::Dropped {
                cause: DropCause::NoSocket,
                ..
            }
        )
    };
    all.retain(|it| it.source.netns == netns && is_refused(it));
    all
}

#[test]
#[ignore = "needs root"]
fn refused_syns_and_datagrams_are_counted_exactly_but_not_those_to_an_open_port() {
    super::sealed(|| {
        let (mut host, netns) = host_with_addresses();
        let _open = TcpListener::bind("[::]:81").unwrap();
        let udp = UdpSocket::bind("[::]:0").unwrap();
        for _ in 0..5 {
            for ip in ["192.0.2.1", "2001:db8::1"].map(|ip| ip.parse::<IpAddr>().unwrap()) {
                TcpStream::connect((ip, 80)).unwrap_err();
                TcpStream::connect((ip, 81)).unwrap();
                udp.send_to(b"", (ip, 53)).unwrap();
            }
        }
        let mut seen = Vec::from_iter(
            refused(&mut host, netns)
                .iter()
                .map(|it| format!("{} {}", it.flow.called_binding(), it.calls)),
        );
        seen.sort();
        assert_eq!(
            seen,
            [
                "tcp 192.0.2.1:80 5",
                "tcp [2001:db8::1]:80 5",
                "udp 192.0.2.1:53 5",
                "udp [2001:db8::1]:53 5"
            ]
        );
        assert_eq!(refused(&mut host, netns), []);
    });
}

#[test]
#[ignore = "needs root"]
fn a_scan_and_late_replies_from_many_servers_take_few_entries_and_hide_no_caller() {
    super::sealed(|| {
        let (mut host, netns) = host_with_addresses();
        let target: IpAddr = [192, 0, 2, 1].into();
        let servers = Vec::from_iter(
            (1..=250).map(|last| UdpSocket::bind((IpAddr::from([192, 0, 2, last]), 0)).unwrap()),
        );
        for port in 1..=u16::MAX {
            // A connection from the port that it calls answers itself.
            let _ = TcpStream::connect((target, port));
            servers[usize::from(port) % servers.len()]
                .send_to(b"", (target, port))
                .unwrap();
            if port % 2000 == 0 {
                TcpStream::connect((target, 7300)).unwrap_err();
                servers[0].send_to(b"", (target, 7300)).unwrap();
            }
        }
        let all = refused(&mut host, netns);
        assert!(all.len() <= 10 * SCANNED_PORTS, "{}", all.len());
        let real = all
            .iter()
            .filter(|it| it.flow.port.get() == 7300 && it.calls >= 5);
        assert_eq!(real.count(), 2, "{all:?}");
    });
}

#[test]
#[ignore = "needs root"]
fn a_queue_is_reported_once_it_has_dropped_a_connection() {
    super::sealed(|| {
        let (mut host, netns) = super::open_host(EbpfMode::Off);
        let address: SocketAddr = "127.0.0.1:8080".parse().unwrap();
        let server = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        server.bind(&address.into()).and(server.listen(2)).unwrap();
        let mut queues = || {
            host.ask(AskListeners {
                netns,
                detail: Detail::Changes,
                room: usize::MAX,
            })
            .unwrap()
            .queues
        };
        let _waiting = [(); 3].map(|()| TcpStream::connect(address).unwrap());
        assert!(queues().is_none());
        TcpStream::connect_timeout(&address, Duration::from_millis(50)).unwrap_err();
        let all = queues().unwrap();
        let queue = *all.queues.values().next().unwrap();
        assert_eq!(
            (queue.waiting, queue.backlog, u64::from(queue.drops)),
            (3, 2, all.overflows)
        );
        assert!(queue.is_full() && all.overflows > 0 && all.somaxconn.is_some());
    });
}

#[test]
#[ignore = "needs root"]
fn a_unix_name_in_use_is_traced_with_its_holder_and_a_file_can_be_stale() {
    super::sealed(|| {
        let (mut host, netns) = super::open_host(EbpfMode::On);
        let name = net::SocketAddr::from_abstract_name(b"a name\0\xff").unwrap();
        let _holder = UnixListener::bind_addr(&name).unwrap();
        UnixListener::bind_addr(&name).unwrap_err();
        let path = std::env::temp_dir().join(format!("portwatch-{}.sock", netns.0));
        drop(UnixListener::bind(&path).unwrap());
        UnixListener::bind(&path).unwrap_err();
        std::fs::remove_file(&path).unwrap();
        let [
            Trace::UnixFailed(taken),
            Trace::UnixBound { name: bound, .. },
            Trace::UnixFailed(stale),
        ] = &host.traces()[..]
        else {
            panic!()
        };
        assert_eq!(
            (taken.name.to_string().as_str(), taken.netns, *bound),
            ("@a name@\\xff", netns, stale.name)
        );
        let mut holder = |name| host.ask(AskUnixHolder { netns, name }).unwrap();
        assert!(
            matches!(holder(taken.name), UnixHolder::Here(it) if it.processes()[0].pid == std::process::id())
        );
        assert_eq!(holder(stale.name), UnixHolder::Nobody);
    });
}
