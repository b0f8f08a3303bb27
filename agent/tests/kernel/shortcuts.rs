//! What the agent skips in pods that are still, and that nothing is lost by it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, ChildStdout, Command, Stdio};

use portwatch_host::{EbpfMode, Host};
use portwatch_model::{
    AskAccepted, AskListeners, AskNamespaces, Depth, Detail, NetnsId, Network, Socket,
};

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

/// A process in a pod's cgroup and a network namespace of its own. It runs the lines of Python that it is told.
struct Pod {
    shell: Child,
    replies: BufReader<ChildStdout>,
}

const OBEYS: &str = "
import os, socket, sys
os.system('ip link set lo up')
listen = lambda port: socket.create_server(('0.0.0.0', port))
for line in sys.stdin:
    exec(line)
    print(flush=True)";

impl Pod {
    fn start(letter: &str) -> Pod {
        let script = format!(
            "mountpoint -q /mnt || mount -t cgroup2 none /mnt
            own=/mnt$(sed -n 's/^0:://p' /proc/self/cgroup); top=$own/test$(date +%N)
            pod=$top/pod{}/{}; mkdir -p $pod
            sh -c 'echo $$ >$0/cgroup.procs; exec unshare --net python3 -c \"$1\"' $pod \"$0\"
            find $top -depth -type d -delete",
            letter.repeat(32),
            letter.repeat(64),
        );
        let mut shell = Command::new("sh")
            .args(["-ec", &script, OBEYS])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(shell.stdout.take().unwrap());
        Pod { shell, replies }
    }

    fn run(&mut self, line: &str) {
        writeln!(self.shell.stdin.as_mut().unwrap(), "{line}").unwrap();
        assert_eq!(self.replies.read_line(&mut String::new()).unwrap(), 1);
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.shell.wait().unwrap();
    }
}

fn pod_netns(host: &mut Host) -> NetnsId {
    let all = host.ask(AskNamespaces { depth: Depth::New }).unwrap().all;
    let mut pods = all.into_iter();
    let pod = pods.find(|(_, network)| matches!(network, Network::Pod(_)));
    pod.unwrap().0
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
fn listeners_whose_place_a_connection_takes_are_missed_for_at_most_three_polls() {
    super::sealed(|| {
        for still_polls in 8..12 {
            let ((mut host, _), mut pod) = (super::open_host(EbpfMode::On), Pod::start("a"));
            pod.run("held = [listen(port) for port in (80, 81, 82)]");
            let netns = pod_netns(&mut host);
            assert_eq!(ports(&mut host, netns).unwrap().len(), 3);
            assert!((0..still_polls).all(|_| ports(&mut host, netns).is_none()));
            pod.run("held[1:] = socket.create_connection(('127.0.0.1', 80)), held[0].accept()");
            assert_eq!((0..4).find_map(|_| ports(&mut host, netns)), Some(vec![80]));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn peers_that_are_remembered_give_way_to_a_caller_who_takes_anothers_place_or_hangs_up() {
    super::sealed(|| {
        let ((mut host, _), mut pod) = (super::open_host(EbpfMode::On), Pod::start("a"));
        pod.run("held = listen(80); call = lambda ip: (socket.create_connection(('127.0.0.1', 80), source_address=(ip, 0)), held.accept())");
        let netns = pod_netns(&mut host);
        // A reset leaves no TIME_WAIT, so the sockets number the same.
        let reset = "ends[0].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, (1).to_bytes(4, sys.byteorder) + bytes(4)); ends[0].close()";
        for (line, wanted) in [
            ("ends = call('127.0.0.2')", "127.0.0.2"),
            ("pass", "127.0.0.2"),
            (&format!("{reset}; ends = call('127.0.0.3')"), "127.0.0.3"),
            ("ends[0].shutdown(socket.SHUT_WR)", ""),
        ] {
            pod.run(line);
            let all = host.ask(AskAccepted { netns }).unwrap();
            let peers = all.values().flat_map(|it| it.by_peer.keys());
            assert_eq!(String::from_iter(peers.map(ToString::to_string)), wanted);
        }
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
