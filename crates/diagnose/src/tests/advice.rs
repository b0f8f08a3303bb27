//! The fix that a conflict's message gives must be one that can be made, and that works.

use super::causes::{against_pod, against_socket, verdict};
use super::stage::*;

fn declaring(kind: &'static str) -> impl Fn(&mut Pod) {
    move |pod| {
        of(kind, "a")(pod);
        declare(pod, 5000, None);
    }
}

fn last_sentences(message: &str, count: usize) -> String {
    let sentences: Vec<_> = message.split_inclusive(". ").collect();
    sentences[sentences.len() - count..].concat()
}

#[test]
fn nobody_is_told_to_declare_a_port_that_is_declared() {
    assert_eq!(
        last_sentences(
            &against_pod(declaring("StatefulSet"), of("StatefulSet", "b")),
            2
        ),
        "That pod is from before the port was declared, so the scheduler does not count it. Delete that pod, so that it is replaced."
    );
    assert_eq!(
        last_sentences(
            &against_pod(of("StatefulSet", "b"), declaring("StatefulSet")),
            1
        ),
        "Delete this pod, so that it is replaced."
    );
    let leaving = |pod: &mut Pod| {
        declaring("StatefulSet")(pod);
        pod.terminating = true;
    };
    assert_eq!(
        last_sentences(&against_pod(declaring("StatefulSet"), leaving), 1),
        "Close the listener on SIGTERM."
    );
}

#[test]
fn each_kind_is_told_how_its_running_pods_come_to_declare_the_port() {
    for (kind, advice) in [
        (
            "StatefulSet",
            "Declare containerPort 5000, and delete the pods that run without it.",
        ),
        (
            "ReplicaSet",
            "Declare containerPort 5000, and delete the pods that run without it.",
        ),
        (
            "Job",
            "Declare containerPort 5000 in its CronJob, or delete the Job and create it with that.",
        ),
    ] {
        assert_eq!(
            last_sentences(&against_pod(of(kind, "a"), of(kind, "a")), 1),
            advice
        );
    }
}

#[test]
fn the_revisions_of_an_argo_rollout_are_one_workload() {
    assert_eq!(
        against_pod(of("Rollout", "b"), of("Rollout", "a")),
        "old-revision | That pod is another revision of Rollout ns/web, and stays until this one is Ready. \
         Use the canary strategy with maxSurge 0 and maxUnavailable 100%, so that the old pod stops first."
    );
}

#[test]
fn a_leftover_is_to_be_ended_and_not_avoided() {
    let mut stage = Stage::new();
    let script = stage.pod("relay", |_| {});
    let leftover = stage.child(&script);
    stage.listen(&leftover, "tcp 0.0.0.0:7230");
    stage.orphans.push(leftover.process.pid);
    for _ in 0..3 {
        let server = stage.child(&script);
        stage.lose(&server, "tcp 0.0.0.0:7230");
        stage.pass(3.0);
    }
    assert_eq!(
        verdict(&stage),
        "same-container | Container main cannot bind tcp 0.0.0.0:7230: 0.0.0.0:7230 is held by the same container \
         (process app, pid 102). The holder is the same program and user, and the process that started it has exited, so it is most likely a \
         leftover of an earlier start. End pid 102 on the node, and stop each copy before the next one starts."
    );
}

#[test]
fn a_namesake_is_to_be_ended_only_if_it_is_an_orphan_of_the_same_file_user_and_unit() {
    for differing in ["nothing", "parent", "file", "user", "unit"] {
        let mut stage = Stage::new();
        let holder = stage.daemon("python3", Some("shop.service"));
        let loser = stage.daemon(
            "python3",
            Some(if differing == "unit" {
                "blog.service"
            } else {
                "shop.service"
            }),
        );
        stage.listen(&holder, "tcp 0.0.0.0:8000").uid = u32::from(differing == "user");
        stage
            .orphans
            .extend((differing != "parent").then_some(holder.process.pid));
        stage
            .other_builds
            .extend((differing == "file").then_some(holder.process.pid));
        stage.lose(&loser, "tcp 0.0.0.0:8000");
        let said = verdict(&stage);
        assert_eq!(
            said.contains("End pid"),
            differing == "nothing",
            "{differing}: {said}"
        );
        assert_eq!(
            said.contains("leftover"),
            differing == "nothing",
            "{differing}: {said}"
        );
    }
}

#[test]
fn a_port_that_is_reserved_already_needs_its_connection_ended() {
    let said = against_socket("tcp [::]:49500", |stage, client| {
        stage.connect(client, "tcp 192.0.2.10:49500", "192.0.2.7:2379");
        stage.kernel.ephemeral.reserved = vec!["49500".parse().unwrap()];
        stage.pass(5.0);
    });
    assert_eq!(
        last_sentences(&said, 1),
        "The port is reserved now, but the kernel handed it out before that, \
         so end that connection."
    );
}

#[test]
fn narrowing_is_offered_only_where_it_would_do() {
    for (held, wanted, advice) in [
        (
            "127.0.0.53",
            "0.0.0.0",
            "Bind the node's own address in place of the wildcard, or move one of them to another port.",
        ),
        (
            "0.0.0.0",
            "169.254.20.10",
            "Have the holder bind the node's own address in place of the wildcard, or move one of them to another port.",
        ),
        ("192.0.2.10", "0.0.0.0", "Move one of them to another port."),
        ("0.0.0.0", "0.0.0.0", "Move one of them to another port."),
    ] {
        let said = against_socket(&format!("udp {wanted}:53"), |stage, resolver| {
            _ = stage.listen(resolver, &format!("udp {held}:53"))
        });
        assert_eq!(last_sentences(&said, 1), advice);
    }
}

#[test]
fn a_name_that_the_kernel_cut_is_whole_in_the_message_and_cut_in_the_key() {
    let mut stage = Stage::new();
    let (mut holder, loser) = (
        stage.daemon("systemd-resolve", None),
        stage.pod("dns", on_host),
    );
    holder.process.executable = Some("systemd-resolved".into());
    stage.listen(&holder, "udp 0.0.0.0:53");
    stage.lose(&loser, "udp 0.0.0.0:53");
    assert!(verdict(&stage).contains("held by host process systemd-resolved (pid 101)"));
    assert!(
        stage
            .finding(Reason::PortConflict)
            .key()
            .to_string()
            .ends_with("process systemd-resolve")
    );
}

#[test]
fn one_wrong_address_is_one_finding_on_however_many_ports_it_is_tried() {
    let mut stage = Stage::new();
    let app = stage.pod("relay", on_host);
    for (ip, findings) in [("198.51.100.1", 1), ("198.51.100.2", 2)] {
        let run = stage.restart(&app);
        (7000..7040).for_each(|port| {
            stage.refuse(
                &run,
                &format!("tcp {ip}:{}", port + findings * 100),
                BindError::NoSuchAddress,
            )
        });
        stage.exit(&run, Exit::Failed);
        stage.crash(&run, 1, 1);
        stage.pass(15.0);
        let said = stage.said(Reason::BindFailed);
        assert_eq!(said.len(), findings, "{said:#?}");
    }
}

#[test]
fn a_run_of_a_cron_job_that_loses_its_port_to_the_one_before_is_told_to_wait() {
    let mut stage = Stage::new();
    let [first, second] = ["backup-29000000", "backup-29000001"].map(|job| {
        stage.pod(job, |pod| {
            of("Job", "a")(pod);
            std::sync::Arc::make_mut(&mut pod.id)
                .workload
                .as_mut()
                .unwrap()
                .name = job.into();
        })
    });
    stage.listen(&first, "tcp 0.0.0.0:5000");
    stage.lose(&second, "tcp 0.0.0.0:5000");
    let said = stage.said(Reason::PortConflict).concat();
    assert!(
        said.contains("concurrencyPolicy") && !said.contains("another port"),
        "{said}"
    );
}
