//! What the agent skips in pods that are still, and that nothing is lost by it.

use std::net::TcpListener;

use portwatch_host::{EbpfMode, Host};
use portwatch_model::{AskCalls, AskListeners, AskNamespaces, Depth, Detail, NetnsId, Socket};

use crate::pod::{Pod, pod_netns};

fn ports(host: &mut Host, netns: NetnsId) -> Option<Vec<u16>> {
    host.ask(AskNamespaces {
        depth: Depth::Hinted,
    });
    let listeners = host
        .ask(AskListeners {
            netns,
            detail: Detail::Changes,
            room: usize::MAX,
        })
        .unwrap();
    listeners.sockets.map(|sockets| {
        sockets
            .iter()
            .map(|socket| socket.binding.port.get())
            .collect()
    })
}

#[test]
#[ignore = "needs root"]
fn a_pods_poll_that_may_skip_its_dump_still_sees_a_port_open_move_and_close() {
    super::sealed(|| {
        let ((mut host, _), mut pod) = (super::open_host(EbpfMode::On), Pod::start("a"));
        pod.run("held = listen(80)");
        let netns = pod_netns(&mut host);
        let mut seen = vec![ports(&mut host, netns), ports(&mut host, netns)];
        for line in ["held.close(); held = listen(81)", "held.close()"] {
            pod.run(line);
            seen.push(ports(&mut host, netns));
        }
        assert_eq!(seen, [Some(vec![80]), None, Some(vec![81]), Some(vec![])]);
    });
}

#[test]
#[ignore = "needs root"]
fn listeners_whose_place_a_connection_takes_are_not_missed() {
    super::sealed(|| {
        let ((mut host, _), mut pod) = (super::open_host(EbpfMode::On), Pod::start("a"));
        pod.run("held = [listen(port) for port in (80, 81, 82)]");
        let netns = pod_netns(&mut host);
        assert_eq!(ports(&mut host, netns).unwrap().len(), 3);
        assert!((0..8).all(|_| ports(&mut host, netns).is_none()));
        pod.run("held[1:] = socket.create_connection(('127.0.0.1', 80)), held[0].accept()");
        assert_eq!(ports(&mut host, netns), Some(vec![80]));
    });
}

#[test]
#[ignore = "needs root"]
fn what_has_no_event_is_still_seen_by_the_next_poll() {
    super::sealed(|| {
        let ((mut host, _), mut pod) = (super::open_host(EbpfMode::On), Pod::start("a"));
        pod.run("held = socket.create_server(('0.0.0.0', 80), backlog=2); udp = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM); udp.bind(('::', 53))");
        let netns = pod_netns(&mut host);
        assert_eq!(
            [
                ports(&mut host, netns).map(|it| it.len()),
                ports(&mut host, netns).map(|it| it.len())
            ],
            [Some(2), None]
        );
        pod.run("udp.close()");
        assert_eq!(ports(&mut host, netns), Some(vec![80]));

        pod.run("callers = [socket.socket() for _ in range(5)]; [(it.setblocking(False), it.connect_ex(('127.0.0.1', 80))) for it in callers]");
        host.ask(AskCalls {});
        let polled = host.ask(AskListeners {
            netns,
            detail: Detail::Changes,
            room: usize::MAX,
        });
        assert!(polled.unwrap().queues.unwrap().overflows > 0);
    });
}

#[test]
#[ignore = "needs root"]
fn a_pods_own_nat_is_seen_by_a_poll_that_dumps_nothing() {
    super::sealed(|| {
        let ((mut host, _), mut pod) = (super::open_host(EbpfMode::On), Pod::start("a"));
        pod.run("held = listen(80)");
        pod.run("assert os.system('iptables -t nat -A OUTPUT -p tcp --dport 81 -j REDIRECT --to-ports 80') == 0");
        let netns = pod_netns(&mut host);
        let mut poll = || {
            let polled = host.ask(AskListeners {
                netns,
                detail: Detail::Changes,
                room: usize::MAX,
            });
            polled.map(|it| (it.sockets.is_some(), it.has_nat))
        };
        assert_eq!([poll(), poll()], [(true, false), (false, false)].map(Some));
        pod.run("socket.create_connection(('127.0.0.1', 81))");
        assert_eq!(poll(), Some((false, true)));
    });
}

#[test]
#[ignore = "needs root"]
fn a_holder_in_another_pod_is_found_though_a_search_puts_such_pods_off() {
    super::sealed(|| {
        let ((mut host, netns), mut pod) = (super::open_host(EbpfMode::On), Pod::start("a"));
        let _near = TcpListener::bind("0.0.0.0:80").unwrap();
        pod.run("import ctypes; enter = lambda it: ctypes.CDLL(None).setns(it, 0); home = os.open('/proc/self/ns/net', 0)");
        pod.run("enter(os.open('/proc/1/ns/net', 0)); held = listen(81); enter(home)");
        pod_netns(&mut host);
        let detail = Detail::Full;
        let listeners = host
            .ask(AskListeners {
                netns,
                detail,
                room: usize::MAX,
            })
            .unwrap();
        let sockets = listeners.sockets.unwrap();
        let is_in_a_pod = |it: &Socket| it.process().unwrap().origin.pod().is_some();
        let mut seen = Vec::from_iter(
            sockets
                .iter()
                .map(|it| (it.binding.port.get(), is_in_a_pod(it))),
        );
        seen.sort_unstable();
        assert_eq!(seen, [(80, false), (81, true)]);
    });
}
