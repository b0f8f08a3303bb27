use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use portwatch_diagnose::blockers;
use portwatch_host::EbpfMode;
use portwatch_model::{Address, AskPort, Attempt, Options, Port, Protocol, State};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use socket2::{Domain, Socket, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Bound,
    Listening,
    Connected,
    TimeWait,
}

#[derive(Clone, Debug)]
struct Recipe {
    is_tcp: bool,
    ip: IpAddr,
    v6only: bool,
    reuse_addr: bool,
    reuse_port: bool,
    uid: u32,
    device: Option<&'static str>,
    stage: Stage,
}

fn recipe() -> impl Strategy<Value = Recipe> {
    let ips = [
        "0.0.0.0",
        "127.0.0.1",
        "127.0.0.2",
        "::",
        "::",
        "::1",
        "::ffff:127.0.0.1",
        "::ffff:0.0.0.0",
    ];
    let devices = prop_oneof![6 => Just(None), 1 => Just(Some("lo")), 1 => Just(Some("one"))];
    let stages = select(vec![
        Stage::Bound,
        Stage::Listening,
        Stage::Connected,
        Stage::TimeWait,
    ]);
    let flags = (any::<bool>(), any::<bool>(), any::<bool>());
    (
        prop::bool::weighted(0.7),
        select(ips.to_vec()),
        flags,
        select(vec![0, 0, 0, 1000]),
        devices,
        stages,
    )
        .prop_map(
            |(is_tcp, ip, (v6only, reuse_addr, reuse_port), uid, device, stage)| {
                // ::1 is only on lo.
                let device = device.filter(|&name| name == "lo" || ip != "::1");
                let v6only = v6only && !ip.starts_with("::ffff");
                Recipe {
                    is_tcp,
                    ip: ip.parse().unwrap(),
                    v6only,
                    reuse_addr,
                    reuse_port,
                    uid,
                    device,
                    stage,
                }
            },
        )
}

/// A socket on the port, and the far end that keeps it connected.
struct Made {
    cookie: u64,
    socket: Option<Socket>,
    _far: Option<TcpStream>,
}

impl Recipe {
    fn socket(&self) -> Socket {
        let kind = if self.is_tcp {
            Type::STREAM
        } else {
            Type::DGRAM
        };
        let socket = Socket::new(
            if self.ip.is_ipv6() {
                Domain::IPV6
            } else {
                Domain::IPV4
            },
            kind,
            None,
        )
        .unwrap();
        if self.ip.is_ipv6() {
            socket.set_only_v6(self.v6only).unwrap();
        }
        socket.set_reuse_address(self.reuse_addr).unwrap();
        socket.set_reuse_port(self.reuse_port).unwrap();
        socket.bind_device(self.device.map(str::as_bytes)).unwrap();
        std::os::unix::fs::fchown(&socket, Some(self.uid), None).unwrap();
        socket
    }

    /// What a server does.
    fn serve(&self, socket: &Socket, port: u16) -> io::Result<()> {
        socket.bind(&SocketAddr::new(self.ip, port).into())?;
        if self.is_tcp {
            socket.listen(1)
        } else {
            Ok(())
        }
    }

    /// None where the sockets before it are in its way.
    fn make(&self, port: u16) -> Option<Made> {
        let socket = self.socket();
        let cookie = socket.cookie().unwrap();
        if self.stage == Stage::Listening || self.device == Some("one") {
            return self.serve(&socket, port).ok().map(|()| Made {
                cookie,
                socket: Some(socket),
                _far: None,
            });
        }
        socket.bind(&SocketAddr::new(self.ip, port).into()).ok()?;
        if self.stage == Stage::Bound {
            return Some(Made {
                cookie,
                socket: Some(socket),
                _far: None,
            });
        }
        let server = TcpListener::bind("[::]:0").unwrap();
        let peer = match self.ip {
            IpAddr::V4(_) => "127.0.0.1",
            ip if ip.to_canonical().is_ipv4() => "::ffff:127.0.0.1",
            _ => "::1",
        };
        socket
            .connect(
                &SocketAddr::new(peer.parse().unwrap(), server.local_addr().unwrap().port()).into(),
            )
            .unwrap();
        let mut far = self.is_tcp.then(|| server.accept().unwrap().0);
        if let Some(far) = far.as_mut().filter(|_| self.stage == Stage::TimeWait) {
            drop(socket);
            assert_eq!(far.read(&mut [0]).unwrap(), 0);
            return Some(Made {
                cookie,
                socket: None,
                _far: None,
            });
        }
        // Closing it must free the port at once.
        if self.is_tcp {
            socket.set_linger(Some(Duration::ZERO)).unwrap();
        }
        Some(Made {
            cookie,
            socket: Some(socket),
            _far: far,
        })
    }

    fn is_refused(&self, port: u16) -> bool {
        self.serve(&self.socket(), port)
            .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::AddrInUse))
            .is_err()
    }

    fn attempt(&self, port: u16) -> Attempt {
        let device = self
            .socket()
            .device_index_v4()
            .unwrap()
            .map_or(0, |index| index.get());
        Attempt {
            protocol: if self.is_tcp {
                Protocol::Tcp
            } else {
                Protocol::Udp
            },
            address: Address::new(self.ip, self.v6only),
            port: Port::new(port),
            inode: 0,
            device,
            uid: self.uid,
            options: Options {
                reuse_addr: self.reuse_addr,
                reuse_port: self.reuse_port,
                ..Options::default()
            },
        }
    }
}

#[test]
#[ignore = "needs root"]
fn the_blockers_are_what_makes_the_kernel_refuse() {
    super::sealed(|| {
        let (host, netns) = super::open_host(EbpfMode::On);
        let (host, last_port, named_states) = (
            RefCell::new(host),
            Cell::new(2000),
            RefCell::new(BTreeSet::new()),
        );
        let fresh_port = || last_port.replace(last_port.get() + 1);
        let config = Config {
            cases: 1000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            max_shrink_iters: 200,
            ..Config::default()
        };
        let result = TestRunner::new(config).run(
            &(prop::collection::vec(recipe(), 3..=6), recipe()),
            |(recipes, newcomer)| {
                let port = fresh_port();
                let mut made: Vec<_> = recipes
                    .iter()
                    .filter_map(|recipe| Some((recipe, recipe.make(port)?)))
                    .collect();
                if !newcomer.is_refused(port) {
                    return Ok(());
                }
                let attempt = newcomer.attempt(port);
                let query = AskPort {
                    netns,
                    protocol: attempt.protocol,
                    port: attempt.port.unwrap(),
                    address: attempt.address,
                    listeners_only: false,
                };
                let sockets = host.borrow_mut().ask(query).unwrap().sockets;
                let blockers = blockers(&attempt, &sockets);
                let named = blockers
                    .first()
                    .ok_or_else(|| TestCaseError::fail(format!("no blocker among {sockets:?}")))?;
                named_states.borrow_mut().insert(match named.state {
                    State::Listening => 0,
                    State::Bound => 1,
                    State::Connected(_) => 2,
                    State::TimeWait(_) => 3,
                });

                let (alone, port_for_it) = (
                    made.iter().find(|(_, it)| it.cookie == named.id).unwrap().0,
                    fresh_port(),
                );
                let _alone = alone.make(port_for_it).unwrap();
                prop_assert!(
                    newcomer.is_refused(port_for_it),
                    "{alone:?} does not block alone"
                );

                let closed: Vec<_> = made
                    .extract_if(.., |(_, it)| {
                        blockers.iter().any(|blocker| blocker.id == it.cookie)
                    })
                    .collect();
                let has_time_wait = closed
                    .into_iter()
                    .filter(|(_, it)| it.socket.is_none())
                    .count()
                    > 0;
                // TIME_WAIT cannot be closed, so then the others are made again on another port.
                let port = if has_time_wait { fresh_port() } else { port };
                let _others: Vec<_> = made
                    .iter()
                    .filter(|_| has_time_wait)
                    .map(|(recipe, _)| recipe.make(port))
                    .collect();
                prop_assert!(
                    !newcomer.is_refused(port),
                    "still refused without {blockers:?}"
                );
                Ok(())
            },
        );
        result.unwrap_or_else(|error| panic!("{error}"));
        assert!(
            named_states.borrow().is_superset(&[0, 2, 3].into()),
            "the cases miss a state"
        );
    });
}
