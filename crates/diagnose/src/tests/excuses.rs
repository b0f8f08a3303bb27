use super::stage::*;

/// A pod on the host network, beside a host process that holds these ports.
pub(super) fn beside(held: &[&str]) -> (Stage, Actor) {
    let mut stage = Stage::new();
    let (holder, app) = (stage.daemon("holder", None), stage.pod("app", on_host));
    for text in held {
        stage.listen(&holder, text);
    }
    (stage, app)
}

#[track_caller]
pub(super) fn assert_conflict(stage: &mut Stage) {
    stage.pass(12.0);
    assert_eq!(stage.said(Reason::PortConflict).len(), 1);
}

#[test]
fn living_on_without_the_port_is_a_conflict_after_two_seconds() {
    let (mut stage, app) = beside(&["tcp 0.0.0.0:9090"]);
    stage.fail(&app, "tcp 0.0.0.0:9090");
    stage.pass(1.9);
    assert_eq!(stage.open(Reason::PortConflict), 0);
    stage.pass(0.1);
    assert_eq!(stage.open(Reason::PortConflict), 1);
}

#[test]
fn a_configuration_test_exits_0_but_a_main_process_that_does_has_lost() {
    let (mut stage, app) = beside(&["tcp 0.0.0.0:80"]);
    let test = stage.child(&app);
    stage.fail(&test, "tcp 0.0.0.0:80");
    stage.exit(&test, Exit::Clean);
    stage.assert_excused(&["exits-cleanly"]);
    stage.fail(&app, "tcp 0.0.0.0:80");
    stage.exit(&app, Exit::Clean);
    assert_conflict(&mut stage);
}

#[test]
fn a_reload_takes_the_port_a_moment_later() {
    for is_traced in [true, false] {
        let mut stage = Stage::new();
        let old = stage.daemon("haproxy", None);
        let new = stage.child(&old);
        stage.listen(&old, "tcp 0.0.0.0:443");
        stage.fail(&new, "tcp 0.0.0.0:443");
        stage.pass(0.1);
        stage.close(&old);
        if is_traced {
            stage.take(&new, "tcp 0.0.0.0:443");
        } else {
            stage.listen(&new, "tcp 0.0.0.0:443");
        }
        stage.assert_excused(&["has-the-port"]);
    }
}

#[test]
fn the_same_port_at_another_address_is_enough_in_either_order() {
    let (mut stage, app) = beside(&[]);
    stage.listen(&app, "tcp [::]:5432");
    stage.fail(&app, "tcp 0.0.0.0:5432");
    stage.refuse(&app, "tcp [::1]:6379", BindError::NoSuchAddress);
    stage.take(&app, "tcp 127.0.0.1:6379");
    stage.assert_excused(&["own-container", "holds-another-address"]);
}

#[test]
fn holding_one_family_does_not_excuse_retrying_the_other_and_giving_up() {
    let (mut stage, app) = beside(&["tcp [::]:80 v6only"]);
    stage.listen(&app, "tcp 0.0.0.0:80");
    for _ in 0..5 {
        stage.fail(&app, "tcp [::]:80 v6only");
        stage.pass(0.5);
    }
    stage.exit(&app, Exit::Failed);
    assert_conflict(&mut stage);
}

#[test]
fn a_walk_of_up_to_100_ports_is_no_fault() {
    let (mut stage, app) = beside(&["tcp 0.0.0.0:4040", "tcp 0.0.0.0:4041"]);
    stage.fail(&app, "tcp 0.0.0.0:4040");
    stage.fail(&app, "tcp 0.0.0.0:4041");
    stage.take(&app, "tcp 0.0.0.0:4140");
    stage.assert_excused(&["walks-on"]);
}

#[test]
fn going_on_to_another_duty_is_no_walk() {
    for (next, is_declared, dies) in [
        ("tcp 0.0.0.0:8181", false, false),
        ("tcp 0.0.0.0:8079", false, false),
        ("udp 0.0.0.0:8081", false, false),
        ("tcp 0.0.0.0:8081", true, false),
        ("tcp 0.0.0.0:8081", false, true),
    ] {
        let (mut stage, app) = beside(&["tcp 0.0.0.0:8080"]);
        if is_declared {
            stage.edit(&app, |pod| declare(pod, 8081, None));
        }
        stage.fail(&app, "tcp 0.0.0.0:8080");
        stage.take(&app, next);
        if dies {
            stage.exit(&app, Exit::Failed);
        }
        assert_conflict(&mut stage);
    }
}

#[test]
fn a_resolver_draws_another_source_port() {
    let (mut stage, app) = beside(&["udp 0.0.0.0:20111", "udp 0.0.0.0:41234"]);
    stage.fail(&app, "udp 0.0.0.0:20111");
    stage.take(&app, "udp 0.0.0.0:7345");
    stage.pass(3.0);
    stage.fail(&app, "udp 0.0.0.0:41234");
    stage.take(&app, "udp 0.0.0.0:12011");
    stage.pass(2.0);
    stage.close(&app);
    stage.assert_excused(&["draws-source-ports"]);
}

#[test]
fn a_busy_resolver_draws_the_same_port_twice_while_its_other_threads_bind() {
    let (mut stage, app) = beside(&["udp 0.0.0.0:8472"]);
    stage.fail(&app, "udp 0.0.0.0:8472");
    for next in [
        "udp [::]:3000 v6only",
        "udp 0.0.0.0:7345",
        "udp 0.0.0.0:12011",
        "udp 0.0.0.0:25000",
    ] {
        stage.take(&app, next);
    }
    stage.pass(1.0);
    stage.fail(&app, "udp 0.0.0.0:8472");
    stage.pass(2.0);
    stage.close(&app);
    stage.assert_excused(&["draws-source-ports"]);
}

#[test]
fn a_well_known_or_declared_udp_port_is_not_drawn() {
    for lost in ["udp 0.0.0.0:8125", "udp 0.0.0.0:514"] {
        let (mut stage, app) = beside(&[lost]);
        stage.edit(&app, |pod| declare_udp(pod, 8125));
        stage.fail(&app, lost);
        stage.take(&app, "udp 0.0.0.0:45000");
        assert_conflict(&mut stage);
    }
}

#[test]
fn an_rpc_client_is_refused_a_reserved_source_port() {
    let (mut stage, app) = beside(&[]);
    let rpcinfo = stage.child(&app);
    stage.refuse(&rpcinfo, "udp 0.0.0.0:871", BindError::Denied);
    stage.exit(&rpcinfo, Exit::Failed);
    stage.assert_excused(&["draws-reserved-port"]);
    stage.refuse(&app, "udp 0.0.0.0:514", BindError::Denied);
    stage.exit(&app, Exit::Failed);
    assert_eq!(stage.said(Reason::BindFailed).len(), 1);
}

#[test]
fn address_tests_transparent_proxies_and_foreign_namespaces_are_no_fault() {
    let (mut stage, app) = beside(&["udp 0.0.0.0:40000"]);
    stage.refuse(&app, "tcp [2001:db8::1]:0", BindError::NoSuchAddress);
    stage.trace(Trace::Failed(FailedBind {
        transparent: true,
        ..stage.failure(&app, "udp 0.0.0.0:40000", BindError::InUse)
    }));
    stage.kernel.networks.insert(NetnsId(9), Network::Other);
    let inner = Actor {
        netns: NetnsId(9),
        ..stage.child(&app)
    };
    stage.lose(&inner, "tcp 0.0.0.0:80");
    stage.assert_excused(&["foreign-namespace", "asks-for-any-port", "transparent"]);
}

#[test]
fn a_pod_without_a_pause_process_is_still_judged() {
    let mut stage = Stage::new();
    let app = stage.pod("app", |_| {});
    stage.kernel.networks.insert(app.netns, Network::Vacant);
    stage.refuse(&app, "tcp 0.0.0.0:80", BindError::Denied);
    stage.exit(&app, Exit::Failed);
    assert_eq!(stage.said(Reason::BindFailed).len(), 1);
}

#[test]
fn workers_may_race_for_a_port_that_one_of_them_serves() {
    let mut stage = Stage::new();
    for first in [
        stage.pod("app", |pod| declare(pod, 9100, None)),
        stage.daemon("gunicorn", Some("shop.service")),
    ] {
        stage.listen(&first, "tcp 0.0.0.0:9100");
        for _ in 0..4 {
            let worker = stage.child(&first);
            stage.fail(&worker, "tcp 0.0.0.0:9100");
        }
    }
    stage.assert_excused(&["own-container"]);
    assert_eq!(
        stage.tracker.stats().verdicts,
        [(
            VerdictName {
                kind: "excuse",
                name: "own-container"
            },
            8
        )]
        .into()
    );
}

#[test]
fn a_stranger_among_the_holders_is_named_before_the_losers_own_container() {
    let (mut stage, app) = beside(&[]);
    let (worker, stranger) = (stage.child(&app), stage.daemon("stranger", None));
    stage.listen(&app, "tcp 127.0.0.1:9100");
    stage.listen(&stranger, "tcp 192.0.2.10:9100");
    stage.fail(&worker, "tcp 0.0.0.0:9100");
    assert_conflict(&mut stage);
    assert_eq!(
        stage.finding(Reason::PortConflict).cause.as_str(),
        "host-process"
    );
}

#[test]
fn another_address_is_no_excuse_for_one_that_a_stranger_has() {
    for (held, lost, taken) in [
        (
            "tcp 0.0.0.0:6379",
            "tcp 0.0.0.0:6379",
            "tcp [::]:6379 v6only",
        ),
        (
            "tcp 192.0.2.10:6379",
            "tcp 0.0.0.0:6379",
            "tcp 127.0.0.1:6379",
        ),
    ] {
        let (mut stage, app) = beside(&[held]);
        stage.fail(&app, lost);
        stage.take(&app, taken);
        stage.pass(120.0);
        assert_eq!(
            (stage.open(Reason::PortConflict), &stage.verdicts[..]),
            (1, &["lacks-port"][..])
        );
    }
}

#[test]
fn any_port_will_do_only_for_one_that_the_spec_does_not_name() {
    let shapes: [fn(&mut Pod); 3] = [
        |_| {},
        |pod| declare(pod, 8787, None),
        |pod| {
            pod.containers[0]
                .probes
                .push(probe(ProbeKind::Readiness, 8787))
        },
    ];
    for (shape, verdict) in shapes
        .into_iter()
        .zip(["takes-any-port", "lacks-port", "lacks-port"])
    {
        for protocol in ["tcp", "udp"]
            .into_iter()
            .take(if verdict == "lacks-port" { 1 } else { 2 })
        {
            let (mut stage, app) = beside(&[&format!("{protocol} 0.0.0.0:8787")]);
            stage.edit(&app, shape);
            stage.fail(&app, &format!("{protocol} 0.0.0.0:8787"));
            stage.take_any(&app, &format!("{protocol} 0.0.0.0:41000"));
            stage.pass(120.0);
            assert_eq!(stage.verdicts, [verdict]);
        }
    }
}

#[test]
fn a_program_that_keeps_a_few_udp_ports_has_drawn_none() {
    for (next, others, is_conflict) in [(7440, 0, true), (45000, 0, true), (7440, 40, false)] {
        let (mut stage, app) = beside(&["udp 0.0.0.0:7240"]);
        for number in 0..others {
            stage.listen(&app, &format!("udp 0.0.0.0:{}", 20000 + number));
        }
        stage.fail(&app, "udp 0.0.0.0:7240");
        stage.take(&app, &format!("udp 0.0.0.0:{next}"));
        stage.pass(19.0);
        assert_eq!(
            (stage.open(Reason::PortConflict), &stage.verdicts[..]),
            (0, &["draws-source-ports"][..])
        );
        stage.pass(20.0);
        assert_eq!(
            stage.open(Reason::PortConflict),
            usize::from(is_conflict),
            "{next} {others}"
        );
    }
}

#[test]
fn a_namespace_that_a_host_network_pod_makes_for_itself_is_foreign() {
    let mut stage = Stage::new();
    let main = stage.pod("app", on_host);
    let sandbox = Actor {
        netns: NetnsId(7),
        ..stage.sidecar(&main, "sandbox")
    };
    stage
        .kernel
        .networks
        .insert(sandbox.netns, Network::Pod(main.uid()));
    stage.refuse(&sandbox, "tcp 127.0.0.1:9000", BindError::NoSuchAddress);
    stage.assert_excused(&["foreign-namespace"]);
}
