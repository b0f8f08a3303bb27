use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use portwatch_host::EbpfMode;
use portwatch_model::{AskListeners, Detail};

/// The server binds again within microseconds of closing, so any reference that a scan took would show.
#[test]
#[ignore = "needs root"]
fn a_server_restarts_10000_times_under_a_flat_out_scan() {
    super::sealed(|| {
        let (is_done, sightings) = (AtomicBool::new(false), AtomicU32::new(0));
        let failures = std::thread::scope(|scope| {
            let scanner = scope.spawn(|| {
                let (mut host, netns) = super::open_host(EbpfMode::On);
                while !is_done.load(Ordering::Relaxed) {
                    let listeners = host
                        .ask(AskListeners {
                            netns,
                            detail: Detail::Full,
                            room: usize::MAX,
                        })
                        .unwrap();
                    let is_seen = listeners
                        .sockets
                        .iter()
                        .flatten()
                        .any(|socket| !socket.holders.processes().is_empty());
                    sightings.fetch_add(is_seen.into(), Ordering::Relaxed);
                }
            });
            let (mut restarts, mut failures) = (0, 0);
            while (restarts < 10_000 || sightings.load(Ordering::Relaxed) < 2000)
                && !scanner.is_finished()
            {
                let server = TcpListener::bind("127.0.0.1:8080");
                failures += u32::from(server.is_err());
                restarts += u32::from(sightings.load(Ordering::Relaxed) > 0);
                std::thread::sleep(Duration::from_micros(u64::from(restarts % 7) * 100));
            }
            is_done.store(true, Ordering::Relaxed);
            failures
        });
        assert_eq!(failures, 0);
    });
}
