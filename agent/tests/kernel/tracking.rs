//! The real host and the Tracker together. The Tracker's clock is the test's, so nothing waits.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::time::Duration;

use portwatch_diagnose::{Settings, Silence, Tracker};
use portwatch_host::{EbpfMode, Host, Purpose, clocks};
use portwatch_model::{AgentState, Clocks, NodeMap, Observation, Owner, PortRange, Reason};
use socket2::{Domain, Socket, Type};

struct Agent {
    host: Host,
    tracker: Tracker,
    now: Clocks,
}

impl Agent {
    fn start() -> Agent {
        let settings = Settings {
            node: "node-a".into(),
            node_ports: PortRange::NODE_PORTS,
            silence: Silence::default(),
            has_cluster: false,
            has_port_map: false,
            has_tracer: true,
            map_events: false,
            pod_listeners: false,
            peers: true,
        };
        let (host, now) = (
            Host::open(Purpose::Watch, EbpfMode::On, None).unwrap(),
            clocks(),
        );
        let mut agent = Agent {
            host,
            tracker: Tracker::new(settings, now),
            now,
        };
        agent.poll();
        agent
    }

    /// One tick of 5 s.
    fn poll(&mut self) -> NodeMap {
        self.now = self.now.at(self.now.moment + Duration::from_secs(5));
        let mut answers = Vec::new();
        loop {
            let observation = Observation {
                answers,
                traces: self.host.traces(),
                ..Observation::default()
            };
            let queries = self.tracker.step(self.now, observation).queries;
            if queries.is_empty() {
                let (ebpf, limits) = (self.host.ebpf(), self.host.limits());
                return self.tracker.map(AgentState {
                    misses_listeners: false,
                    version: String::new(),
                    ebpf,
                    limits,
                });
            }
            answers = self.host.answer(&queries);
            // A slow machine must not stretch the intervals.
            answers
                .iter_mut()
                .for_each(|answer| answer.cost = Duration::ZERO);
        }
    }
}

fn is_this_test(owner: &Owner) -> bool {
    owner
        .program()
        .is_some_and(|program| program.whole_name().starts_with("kernel-"))
}

#[test]
#[ignore = "needs root"]
fn a_udp_socket_in_the_ephemeral_range_is_mapped_with_its_holder_once_it_is_too_old_for_a_client() {
    super::sealed(|| {
        let mut agent = Agent::start();
        let _socket = UdpSocket::bind("0.0.0.0:45000").unwrap();
        let counts: Vec<_> = (0..7).map(|_| agent.poll().listeners.len()).collect();
        assert_eq!(counts, [0, 0, 0, 0, 0, 0, 1]);
        let listener = agent.poll().listeners.remove(0);
        assert!(
            listener.fixed && is_this_test(&listener.owner),
            "{listener:?}"
        );
    });
}

#[test]
#[ignore = "needs root"]
fn a_socket_for_each_core_is_one_listener() {
    super::sealed(|| {
        let listen = |port: u16| {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
            socket.set_reuse_port(true).unwrap();
            socket
                .bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into())
                .and(socket.listen(1))
                .unwrap();
            socket
        };
        let _sockets: Vec<_> = (7550..7560)
            .flat_map(|port| [port; 64])
            .map(listen)
            .collect();
        let map = Agent::start().poll();
        assert_eq!((map.listeners.len(), map.cuts.len()), (10, 0));
    });
}

#[test]
#[ignore = "needs root"]
fn the_holder_of_one_address_is_found_among_600() {
    super::sealed(|| {
        let mut agent = Agent::start();
        let address = |host: u32| (Ipv4Addr::from(0x7f01_0001 + host), 7247);
        let _sockets: Vec<_> = (0..600)
            .map(|host| TcpListener::bind(address(host)).unwrap())
            .collect();
        for host in [0, 599] {
            let script = format!(
                "import socket; socket.create_server(('{}', 7247))",
                address(host).0
            );
            assert!(
                !std::process::Command::new("python3")
                    .args(["-c", &script])
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
            let finding = agent.poll().findings.remove(0).finding;
            assert_eq!(
                (finding.reason, finding.cause.as_str()),
                (Reason::PortConflict, "host-process")
            );
            assert!(is_this_test(finding.holder.as_ref().unwrap()));
        }
        assert_eq!(agent.poll().findings.len(), 1);
    });
}

#[test]
#[ignore = "needs root"]
fn a_relay_is_a_pool() {
    super::sealed(|| {
        let mut agent = Agent::start();
        let mut ports = (0..).map(|turn: u32| (40_000 + turn * 7919 % 10_000) as u16);
        let mut calls = std::collections::VecDeque::new();
        let maps: Vec<_> = (0..30)
            .map(|_| {
                calls.extend(
                    ports
                        .by_ref()
                        .take(50)
                        .map(|port| UdpSocket::bind(("0.0.0.0", port)).unwrap()),
                );
                calls.drain(..calls.len().saturating_sub(600));
                agent.poll()
            })
            .collect();
        assert!(
            maps.iter()
                .all(|map| map.cuts.is_empty() && map.listeners.is_empty())
        );
        let needs_no_write = |map: &NodeMap| !map.is_worth_writing_over(&maps[10]);
        assert!(maps[10..].iter().all(needs_no_write));
        assert_eq!(
            (
                maps[10].pools[0].ports.to_string().as_str(),
                maps[10].findings.len()
            ),
            ("39936-50175", 1)
        );
    });
}
