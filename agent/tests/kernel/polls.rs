use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use portwatch_host::EbpfMode;
use portwatch_model::{
    Address, AskConnections, AskListeners, AskPort, AskWalk, Detail, Holders, Port, Protocol,
};

#[test]
#[ignore = "needs root"]
fn connections_of_both_families_are_counted_once_for_their_listener() {
    super::sealed(|| {
        let (mut host, netns) = super::open_host(EbpfMode::Off);
        let servers =
            ["[::]:8080", "127.0.0.1:9090"].map(|address| TcpListener::bind(address).unwrap());
        let _connections = [
            (0, "127.0.0.1:8080"),
            (0, "[::1]:8080"),
            (0, "[::1]:8080"),
            (1, "127.0.0.1:9090"),
        ]
        .map(|(server, address)| {
            (
                TcpStream::connect(address).unwrap(),
                servers[server].accept().unwrap(),
            )
        });
        let counts = host.ask(AskConnections { netns }).unwrap();
        assert_eq!(
            counts
                .accepted
                .iter()
                .map(|(binding, &count)| (binding.port.get(), count))
                .collect::<Vec<_>>(),
            [(8080, 3), (9090, 1)]
        );
        let busiest = counts.busiest_peer.unwrap();
        assert_eq!(
            (busiest.peer, busiest.ports),
            ("[::1]:8080".parse().ok(), 2)
        );
    });
}

#[test]
#[ignore = "needs root"]
fn a_walk_finds_the_established_calls_of_either_family_and_direction() {
    super::sealed(|| {
        let (mut host, netns) = super::open_host(EbpfMode::Off);
        let mut peers = || {
            let flows = host.ask(AskWalk { netns, port: None }).unwrap().flows;
            let line = |it: &portwatch_model::OpenCalls| {
                format!(
                    "{} {} {} {}",
                    it.direction.as_str(),
                    it.flow.port,
                    it.flow.caller,
                    it.open
                )
            };
            let mut lines = Vec::from_iter(flows.iter().map(line));
            lines.sort();
            lines
        };
        let call = |server: &TcpListener, address| {
            (
                TcpStream::connect(address).unwrap(),
                server.accept().unwrap(),
            )
        };
        let old = TcpListener::bind("127.0.0.1:9090").unwrap();
        let _held = call(&old, "127.0.0.1:9090");
        let (hung_up, _half_closed) = call(&old, "127.0.0.1:9090");
        drop(hung_up);
        assert_eq!(
            peers(),
            ["incoming 9090 127.0.0.1 1", "outgoing 9090 127.0.0.1 1"]
        );

        let dual = TcpListener::bind("[::]:8080").unwrap();
        let _more = ["127.0.0.1:8080", "[::1]:8080", "[::1]:8080"].map(|it| call(&dual, it));
        assert_eq!(
            peers(),
            ["incoming", "outgoing"]
                .map(|to| ["8080 127.0.0.1 1", "8080 ::1 2", "9090 127.0.0.1 1"]
                    .map(|it| format!("{to} {it}")))
                .concat()
        );
    });
}

/// Listens, and then keeps the socket open with no descriptor, as a process does while it ends.
const LETS_GO: &str = "
import socket
held = socket.create_server(('0.0.0.0', 80))
print(flush=True)
input()
ends = socket.socketpair()
socket.send_fds(ends[0], [b'.'], [held.fileno()])
held.close()
print(flush=True)
input()";

#[test]
#[ignore = "needs root"]
fn a_socket_that_its_holder_has_just_let_go_is_not_yet_the_kernels() {
    super::sealed(|| {
        for ebpf in [EbpfMode::On, EbpfMode::Off] {
            let (mut host, netns) = super::open_host(ebpf);
            let mut server = Command::new("python3")
                .args(["-c", LETS_GO])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let mut orders = server.stdin.take().unwrap();
            let mut replies = BufReader::new(server.stdout.take().unwrap());
            let mut holders = || {
                let query = AskPort {
                    netns,
                    protocol: Protocol::Tcp,
                    port: Port::new(80).unwrap(),
                    address: Address::ANY,
                    listeners_only: true,
                };
                let sockets = host.ask(query).unwrap().sockets;
                sockets[0].holders.clone()
            };
            replies.read_line(&mut String::new()).unwrap();
            let before = holders();
            assert_eq!(before.processes()[0].pid, server.id());
            writeln!(orders).unwrap();
            replies.read_line(&mut String::new()).unwrap();
            assert_eq!(holders(), before);
            std::thread::sleep(std::time::Duration::from_secs(1));
            assert_eq!(holders(), Holders::Kernel);
            writeln!(orders).unwrap();
            assert!(server.wait().unwrap().success());
        }
    });
}

/// 40 workers inherit 2,000 listeners.
const PREFORK: &str = "
import os, resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
held = [socket.create_server(('0.0.0.0', port)) for port in range(2000, 4000)]
if all(os.fork() for _ in range(40)):
    print(flush=True)
sys.stdin.read()";

#[test]
#[ignore = "needs root"]
fn workers_that_inherit_many_listeners_are_not_all_kept_and_their_parent_is_named() {
    super::sealed(|| {
        let mut server = Command::new("python3")
            .args(["-c", PREFORK])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut ready = BufReader::new(server.stdout.take().unwrap());
        ready.read_line(&mut String::new()).unwrap();
        for ebpf in [EbpfMode::On, EbpfMode::Off] {
            let (mut host, netns) = super::open_host(ebpf);
            let detail = Detail::Full;
            let listeners = host
                .ask(AskListeners {
                    netns,
                    detail,
                    room: usize::MAX,
                })
                .unwrap();
            let sockets = listeners.sockets.unwrap();
            assert_eq!(sockets.len(), 2000);
            for holders in sockets.iter().map(|it| it.holders.processes()) {
                assert!(
                    holders[0].pid == server.id() && holders.len() <= 8,
                    "{holders:?}"
                );
            }
        }
        drop(server.stdin.take());
        assert!(server.wait().unwrap().success());
    });
}
