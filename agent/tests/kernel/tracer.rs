use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::process::Command;

use portwatch_host::EbpfMode;
use portwatch_model::{AskListeners, BindError, Detail, Exit, FailedBind, Holders, Trace};
use socket2::{Domain, Protocol, Socket, Type};

fn address(text: &str) -> socket2::SockAddr {
    text.parse::<SocketAddr>().unwrap().into()
}

fn failures(traces: Vec<Trace>) -> Vec<FailedBind> {
    traces
        .into_iter()
        .filter_map(|trace| {
            if let Trace::Failed(failure) = trace {
                Some(failure)
            } else {
                None
            }
        })
        .collect()
}

#[test]
#[ignore = "needs root"]
fn a_failed_listen_and_a_failed_bind_are_reported_with_their_sockets_options() {
    super::sealed(|| {
        let (mut host, netns) = super::open_host(EbpfMode::On);
        let [first, second] = [(); 2].map(|()| {
            let socket = Socket::new(Domain::IPV6, Type::STREAM, None).unwrap();
            socket
                .set_reuse_address(true)
                .and(socket.set_only_v6(true))
                .unwrap();
            socket.bind(&address("[::]:8080")).unwrap();
            socket
        });
        first.listen(1).unwrap();
        second.listen(1).unwrap_err();
        UdpSocket::bind("[2001:db8::1]:53").unwrap_err();
        let seen: Vec<_> = failures(host.traces())
            .into_iter()
            .map(|it| {
                assert_eq!(
                    (it.netns, it.process.pid, it.transparent),
                    (netns, std::process::id(), false)
                );
                (
                    it.error,
                    it.attempt.binding().unwrap().to_string(),
                    it.attempt.address.is_v6only(),
                    it.attempt.options.reuse_addr,
                )
            })
            .collect();
        let listen = (BindError::InUse, "tcp [::]:8080".to_owned(), true, true);
        assert_eq!(
            seen,
            [
                listen,
                (
                    BindError::NoSuchAddress,
                    "udp [2001:db8::1]:53".to_owned(),
                    false,
                    false
                )
            ]
        );
    });
}

#[test]
#[ignore = "needs root"]
fn a_failure_names_the_callers_own_listener_for_as_long_as_that_is_open() {
    super::sealed(|| {
        let _older = (
            TcpListener::bind("127.0.0.1:8080").unwrap(),
            UdpSocket::bind("127.0.0.1:8080").unwrap(),
        );
        let (mut host, _) = super::open_host(EbpfMode::On);
        let own = (
            TcpListener::bind("127.0.0.2:8080").unwrap(),
            UdpSocket::bind("127.0.0.3:8080").unwrap(),
        );
        let fail = || {
            TcpListener::bind("0.0.0.0:8080").unwrap_err();
            UdpSocket::bind("0.0.0.0:8080").unwrap_err();
        };
        fail();
        drop(own);
        fail();
        let seen: Vec<_> = failures(host.traces())
            .into_iter()
            .map(|it| {
                let socket = it.neighbour?;
                let holder = socket.process().unwrap();
                assert_eq!(
                    (holder.pid, &holder.name),
                    (it.process.pid, &it.process.name)
                );
                Some(socket.binding.to_string())
            })
            .collect();
        assert_eq!(
            seen,
            [
                Some("tcp 127.0.0.2:8080".into()),
                Some("udp 127.0.0.3:8080".into()),
                None,
                None
            ]
        );
    });
}

#[test]
#[ignore = "needs root"]
fn a_transparent_proxys_bind_is_marked() {
    super::sealed(|| {
        let (mut host, _) = super::open_host(EbpfMode::On);
        let (_holder, proxy) = (
            UdpSocket::bind("0.0.0.0:5300").unwrap(),
            Socket::new(Domain::IPV4, Type::DGRAM, None).unwrap(),
        );
        proxy.set_ip_transparent_v4(true).unwrap();
        proxy.bind(&address("10.244.0.5:5300")).unwrap_err();
        assert_eq!(
            failures(host.traces())
                .iter()
                .map(|failure| failure.transparent)
                .collect::<Vec<_>>(),
            [true]
        );
    });
}

#[test]
#[ignore = "needs root"]
fn a_failure_at_another_address_is_no_repeat() {
    super::sealed(|| {
        let (mut host, _) = super::open_host(EbpfMode::On);
        let wanted = ["udp [2001:db8::1]:53", "udp [2001:db8::2]:53"];
        for binding in wanted {
            UdpSocket::bind(binding.trim_start_matches("udp ")).unwrap_err();
        }
        let seen = failures(host.traces())
            .into_iter()
            .map(|it| it.attempt.binding().unwrap().to_string());
        assert_eq!(seen.collect::<Vec<_>>(), wanted);
    });
}

#[test]
#[ignore = "needs root"]
fn a_flood_is_counted_in_full_and_cut_in_the_kernel() {
    super::sealed(|| {
        let (mut host, _) = super::open_host(EbpfMode::On);
        let (start, mut reported) = (std::time::Instant::now(), 0);
        for port in 1..=15_000 {
            UdpSocket::bind(("2001:db8::1", port)).unwrap_err();
            reported += host.traces().len() as u64;
        }
        let counts = host.counts();
        assert_eq!(
            (
                counts.failures[&BindError::NoSuchAddress],
                counts.dropped + reported
            ),
            (15_000, 15_000)
        );
        // A burst of 40, and then ten a second.
        assert!(
            (40..=41 + start.elapsed().as_millis() as u64 / 100).contains(&reported),
            "{reported}"
        );
    });
}

#[test]
#[ignore = "needs root"]
fn whether_a_port_was_chosen_is_read_from_sockets_older_than_the_agent() {
    super::sealed(|| {
        // Go's servers ask for MPTCP, and fall back to TCP.
        let go = |text| {
            let open = |protocol| Socket::new(Domain::IPV4, Type::STREAM, protocol);
            let socket = open(Some(Protocol::MPTCP)).or_else(|_| open(None)).unwrap();
            socket.bind(&address(text)).and(socket.listen(1)).unwrap();
            socket
        };
        let _held = (
            TcpListener::bind("127.0.0.1:49500"),
            TcpListener::bind("127.0.0.2:0"),
            go("127.0.0.3:49501"),
            go("127.0.0.4:0"),
        );
        let (mut host, netns) = super::open_host(EbpfMode::On);
        let listeners = host
            .ask(AskListeners {
                netns,
                detail: Detail::Full,
                room: usize::MAX,
            })
            .unwrap();
        let mut sockets = listeners.sockets.unwrap();
        sockets.sort_by_key(|socket| socket.binding.address);
        assert!(sockets.iter().all(
            |it| matches!(&it.holders, Holders::Processes(it) if it[0].pid == std::process::id())
        ));
        assert_eq!(
            sockets
                .iter()
                .map(|socket| socket.options.unwrap().fixed)
                .collect::<Vec<_>>(),
            [true, false, true, false]
        );
    });
}

#[test]
#[ignore = "needs root"]
fn a_losers_next_ports_its_end_and_its_whole_name_are_reported() {
    const SCRIPT: &str = "
import os, socket
def bind(kind, port):
    it = socket.socket(type=kind)
    it.bind(('127.0.0.1', port))
    return it
try: bind(socket.SOCK_DGRAM, 5300)
except OSError: pass
held = [bind(socket.SOCK_DGRAM, 0), bind(socket.SOCK_DGRAM, 5301), bind(socket.SOCK_STREAM, 0)]
held[2].listen()
os.abort()";
    super::sealed(|| {
        let (mut host, _) = super::open_host(EbpfMode::On);
        let _holder = UdpSocket::bind("127.0.0.1:5300").unwrap();
        // A mount namespace of its own keeps the copy from the machine.
        let rename = "mount -t tmpfs none /mnt && python=$(python3 -c 'import sys; print(sys.executable)') && \
                      cp -L $python /mnt/a-name-of-over-15-bytes && ulimit -c 0 && \
                      PYTHONHOME=$(python3 -c 'import sys; print(sys.base_prefix)') exec /mnt/a-name-of-over-15-bytes -c \"$0\"";
        Command::new("sh")
            .args(["-c", rename, SCRIPT])
            .status()
            .unwrap();
        let traces = host.traces();
        let [
            Trace::Failed(failure),
            successes @ ..,
            Trace::Exited { exit, .. },
        ] = &traces[..]
        else {
            panic!("{traces:?}")
        };
        let names = (
            failure.process.name.as_str(),
            failure.process.executable.as_deref(),
        );
        assert_eq!(
            (names, *exit),
            (
                ("a-name-of-over-", Some("a-name-of-over-15-bytes")),
                Exit::Failed
            )
        );
        let kinds = successes.iter().map(|trace| match trace {
            Trace::Bound { success, .. } => (
                success.binding.protocol.as_str(),
                success.fixed,
                success.listening,
            ),
            other => panic!("{other:?}"),
        });
        assert_eq!(
            kinds.collect::<Vec<_>>(),
            [
                ("udp", false, false),
                ("udp", true, false),
                ("tcp", false, true)
            ]
        );
    });
}
