use std::net::{SocketAddr, TcpListener, UdpSocket};

use portwatch_host::EbpfMode;
use portwatch_model::{BindError, FailedBind, Holders, Query, Reply, Trace};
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
        let Reply::Listeners(listeners) =
            super::ask(&mut host, Query::Listeners { netns, lazy: false })
        else {
            panic!()
        };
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
