//! The kernel's counts of calls and drops.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_host::{EbpfMode, Host};
use portwatch_model::{AskCalls, AskNamespaces, CallCounts, Depth, NetnsId, Network, Sighting};

use crate::pod::{Pod, pod_netns};

/// A pod's link, on which 198.51.100.1 is its own address and nobody answers for 198.51.100.2.
const LINK: &str = "os.system('ip link add near up type veth peer name far; ip link set far up; ip address add 198.51.100.1/24 dev near; \
    ip neighbour add 198.51.100.2 lladdr 02:00:00:00:00:02 dev near; ip address add 2001:db8::1/64 dev near nodad')";
/// A call that is not waited for. Its reset leaves no TIME_WAIT.
const DIAL: &str = "dial = lambda *to: (it := socket.socket(socket.AF_INET6 if ':' in to[0] else socket.AF_INET), it.setblocking(False), \
    it.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, (1).to_bytes(4, sys.byteorder) + bytes(4)), it.connect_ex(to))[0]";

fn linked_pod(letter: &str) -> Pod {
    let mut pod = Pod::start(letter);
    pod.run(LINK);
    pod.run(DIAL);
    pod
}

/// The calls and the closed connections so far, by their namespace and as `PORT WHAT`.
#[derive(Default)]
struct Sums(BTreeMap<NetnsId, BTreeMap<String, [u32; 2]>>);

impl Sums {
    fn read(&mut self, host: &mut Host) -> CallCounts {
        let counts = host.ask(AskCalls {}).unwrap();
        for it in &counts.counted {
            let what = match it.sighting {
                Sighting::Accepted => "accepted".into(),
                Sighting::Made { outcome, .. } => outcome.as_str().into(),
                Sighting::Dropped {
                    cause,
                    dialled: Some(to),
                } if to.port() != it.flow.port.get() => format!("{} dialled {to}", cause.as_str()),
                Sighting::Dropped { cause, .. } => cause.as_str().to_string(),
            };
            let sum = self
                .0
                .entry(it.source.netns)
                .or_default()
                .entry(format!("{} {what}", it.flow.port))
                .or_default();
            *sum = [sum[0] + it.calls, sum[1] + it.closed];
        }
        counts
    }

    fn of(&self, netns: NetnsId) -> Vec<String> {
        let line =
            |(what, [calls, closed]): (&String, &[u32; 2])| format!("{what} {calls} {closed}");
        self.0[&netns].iter().map(line).collect()
    }
}

#[test]
#[ignore = "needs root"]
fn fifty_thousand_calls_of_each_outcome_from_each_of_three_pods_at_once_are_counted_exactly() {
    super::sealed(|| {
        let (mut host, _) = super::open_host(EbpfMode::On);
        let mut pods = ["a", "b", "c"].map(linked_pod);
        for pod in &mut pods {
            pod.run("held = listen(80); os.system('iptables -A INPUT -p tcp --dport 83 -j REJECT --reject-with icmp-host-unreachable')");
        }
        let namespaces = host.ask(AskNamespaces { depth: Depth::New }).unwrap().all;
        // With a range of two ports, the third call to one address finds none.
        let all_outcomes = "many = range(50_000); \
            any((dial('198.51.100.1', 80), held.accept()[0].close()) is None for _ in many); \
            [any(dial(*to).close() for _ in many) for to in [('198.51.100.1', 81), ('198.51.100.2', 82), ('198.51.100.1', 83)]]; \
            open('/proc/sys/net/ipv4/ip_local_port_range', 'w').write('40000 40001'); taken = [dial('198.51.100.1', 80) for _ in range(2)]; \
            any(dial('198.51.100.1', 80).close() for _ in many)";
        let mut sums = Sums::default();
        pods.iter_mut().for_each(|pod| pod.begin(all_outcomes));
        std::thread::scope(|scope| {
            let done = scope.spawn(|| pods.iter_mut().for_each(Pod::finish));
            // The maps are emptied while they are being filled.
            while !done.is_finished() {
                sums.read(&mut host);
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        sums.read(&mut host);
        let of_pods = Vec::from_iter(
            namespaces
                .iter()
                .filter(|(_, it)| matches!(it, Network::Pod(_))),
        );
        assert_eq!(of_pods.len(), 3);
        for (netns, _) in of_pods {
            assert_eq!(
                sums.of(*netns),
                [
                    "80 accepted 50002 50000",
                    "80 connected 50002 50000",
                    "80 no-source-port 50000 0",
                    "81 no-socket 50000 0",
                    "81 refused 50000 0",
                    "82 unanswered 50000 0",
                    "83 filter 50000 0",
                    "83 unreachable 50000 0",
                ]
            );
        }
    });
}

#[test]
#[ignore = "needs root"]
fn both_ends_of_a_call_are_told_apart_in_either_family_also_with_no_backlog_and_with_mptcp() {
    super::sealed(|| {
        let ((mut host, _), mut pod) = (super::open_host(EbpfMode::On), linked_pod("a"));
        pod.run("held = socket.create_server(('::', 80), family=socket.AF_INET6, dualstack_ipv6=True, backlog=0)");
        pod.run("[(socket.create_connection((to, 80)), held.accept()) and 0 for to in ('198.51.100.1', '2001:db8::1')]");
        pod.run("plain = socket.create_server(('0.0.0.0', 81), backlog=0); (socket.create_connection(('198.51.100.1', 81)), plain.accept())");
        pod.run("many = [socket.socket(proto=262 if os.path.exists('/proc/sys/net/mptcp') else 0) for _ in range(2)]");
        pod.run("many[0].bind(('0.0.0.0', 82)); many[0].listen(); many[1].connect(('198.51.100.1', 82)); ends = many[0].accept()");
        let (netns, mut sums) = (pod_netns(&mut host), Sums::default());
        let counted = sums.read(&mut host).counted;
        assert_eq!(
            sums.of(netns),
            [
                "80 accepted 2 2",
                "80 connected 2 2",
                "81 accepted 1 1",
                "81 connected 1 1",
                "82 accepted 1 0",
                "82 connected 1 0"
            ]
        );
        for it in counted.iter().filter(|it| it.source.netns == netns) {
            assert_eq!(it.source.pod.as_ref().unwrap().0, "a".repeat(32));
            assert!(
                ["198.51.100.1", "2001:db8::1"].contains(&it.flow.called.to_string().as_str())
                    && it.flow.caller == it.flow.called
            );
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_drop_says_why_and_what_was_dialled() {
    super::sealed(|| {
        let ((mut host, _), mut pod) = (super::open_host(EbpfMode::On), linked_pod("a"));
        pod.run(
            "os.system('iptables -t nat -A OUTPUT -d 198.51.100.7 -p tcp -j DNAT --to 198.51.100.2:8080; iptables -A OUTPUT -p tcp --dport 8080 -j DROP; \
             ip6tables -t nat -A OUTPUT -d 2001:db8::7 -p tcp -j DNAT --to [2001:db8::2]:8081; ip6tables -A OUTPUT -p tcp --dport 8081 -j DROP; \
             iptables -t nat -A POSTROUTING -p tcp --dport 91 -j SNAT --to 198.51.100.9:50000; \
             ip ntable change name arp_cache dev near retrans 10')",
        );
        pod.run("[dial(*to).close() for to in [('198.51.100.7', 80), ('2001:db8::7', 80)]]; share_a_port = [dial('198.51.100.2', 91) for _ in range(2)]");
        pod.run("udp = socket.socket(type=socket.SOCK_DGRAM); udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1); udp.bind(('0.0.0.0', 53))");
        pod.run("[udp.sendto(bytes(8000), ('198.51.100.1', 53)) for _ in range(3)]");
        pod.run("waiting = socket.socket(); waiting.connect_ex(('198.51.100.3', 92))");
        let (netns, mut sums) = (pod_netns(&mut host), Sums::default());
        let counts = sums.read(&mut host).counted;
        let mut behind_nat = counts.iter().filter(|it| it.flow.port.get() == 91);
        assert!(
            behind_nat.all(|it| it.flow.caller.to_string() == "198.51.100.1"),
            "a drop has the caller's own address"
        );
        let seen = Vec::from_iter(sums.0[&netns].keys());
        assert_eq!(
            seen,
            [
                "53 buffer-full",
                "80 unanswered",
                "8080 filter dialled 198.51.100.7:80",
                "8081 filter dialled [2001:db8::7]:80",
                "91 nat-full",
                "92 no-neighbour",
                "92 unreachable",
            ]
        );
    });
}

#[test]
#[ignore = "needs root"]
fn pods_with_a_hundred_thousand_destinations_push_out_nobodys_calls_and_their_losses_are_counted() {
    super::sealed(|| {
        let ((mut host, _), mut quiet) = (super::open_host(EbpfMode::On), linked_pod("d"));
        let netns = pod_netns(&mut host);
        let mut scanners = ["e", "f"].map(linked_pod);
        for scanner in &mut scanners {
            scanner.begin("any(dial('198.51.100.2', port).close() for port in range(1, 50_001))");
        }
        scanners.iter_mut().for_each(Pod::finish);
        quiet.run("any(dial('198.51.100.2', port).close() for port in range(1, 201))");
        let mut sums = Sums::default();
        let counts = sums.read(&mut host);
        assert_eq!((sums.of(netns).len(), counts.of_anyone), (200, 0));
        // Other tests' pods are counted too, and have other letters.
        for letter in ["d", "e", "f"] {
            let is_its = |pod: &Option<std::sync::Arc<portwatch_model::PodUid>>| {
                pod.as_ref().is_some_and(|it| it.0 == letter.repeat(32))
            };
            let counted = counts
                .counted
                .iter()
                .filter(|it| is_its(&it.source.pod))
                .map(|it| it.calls);
            let lost = counts
                .uncounted
                .iter()
                .filter(|it| is_its(&it.source.pod))
                .map(|it| it.count);
            let (counted, lost) = (counted.sum::<u32>(), lost.sum::<u32>());
            assert_eq!(
                (counted + lost, lost > 0),
                if letter == "d" {
                    (200, false)
                } else {
                    (50_000, true)
                }
            );
        }
    });
}

#[test]
#[ignore = "needs root"]
fn an_unanswered_call_is_dated_from_its_first_syn() {
    super::sealed(|| {
        let ((mut host, _), mut pod) = (super::open_host(EbpfMode::On), linked_pod("a"));
        pod.run(
            "import time; waiting = dial('198.51.100.2', 82); time.sleep(1.5); waiting.close()",
        );
        let netns = pod_netns(&mut host);
        let counted = host.ask(AskCalls {}).unwrap().counted;
        let call = counted.iter().find(|it| it.source.netns == netns).unwrap();
        assert!(
            call.last.since(call.first) >= Duration::from_millis(1490),
            "{call:?}"
        );
    });
}
