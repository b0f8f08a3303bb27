//! Whenever the tries fall, a conflict stays open while its holder stays, and closes once its loser has the port.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::stage::*;

/// Seconds on either side of each of the Tracker's waits.
const GAPS: [f64; 9] = [0.05, 0.5, 1.5, 2.1, 4.0, 5.5, 11.0, 31.0, 100.0];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Loser {
    MainProcess,
    Supervised,
    Daemon,
}

/// Which process makes the next try.
#[derive(Clone, Copy, Debug)]
enum Next {
    Same,
    Successor,
}

fn tries() -> impl Strategy<Value = Vec<(f64, Next)>> {
    proptest::collection::vec(
        (
            select(&GAPS[..]),
            select(&[Next::Same, Next::Successor][..]),
        ),
        1..6,
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(10),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_conflict_lasts_until_its_loser_has_the_port(
        kind in select(&[Loser::MainProcess, Loser::Supervised, Loser::Daemon][..]),
        wanted in select(&["tcp 0.0.0.0:7000", "udp 0.0.0.0:7000", "tcp [::]:45000", "udp 0.0.0.0:45000"][..]),
        tries in tries(),
    ) {
        let mut stage = Stage::new();
        let holder = stage.daemon("squatter", None);
        stage.listen(&holder, wanted);
        let main = stage.pod("app", on_host);
        let mut loser = match kind {
            Loser::MainProcess => main,
            Loser::Supervised => stage.child(&main),
            Loser::Daemon => stage.daemon("mailer", Some("mailer.service")),
        };
        stage.fail(&loser, wanted);
        stage.pass(3.0);
        for (index, &(gap, next)) in tries.iter().enumerate() {
            if let Next::Successor = next {
                stage.exit(&loser, Exit::Failed);
                if kind == Loser::MainProcess {
                    stage.crash(&loser, 1, 1);
                }
            }
            stage.pass(gap);
            loser = match (next, kind) {
                (Next::Same, _) => loser,
                (Next::Successor, Loser::MainProcess) => stage.restart(&loser),
                (Next::Successor, _) => stage.child(&loser),
            };
            prop_assert_eq!(stage.open(Reason::PortConflict), 1);
            if index + 1 < tries.len() {
                stage.fail(&loser, wanted);
            }
        }
        stage.close(&holder);
        stage.take(&loser, wanted);
        stage.pass(45.0);
        prop_assert_eq!((stage.open(Reason::PortConflict), stage.said(Reason::PortConflict).len()), (0, 1));
        // A new run can be well before its socket is too old for a client's.
        if (kind, wanted) != (Loser::MainProcess, "udp 0.0.0.0:45000") {
            prop_assert_eq!(stage.said(Reason::PortConflictResolved).len(), 1);
        }
    }
}
