use std::sync::Arc;

use super::stage::*;

const PORT: &str = "tcp 0.0.0.0:2379";

/// Makes the pod the mirror of a static pod whose manifest has the uid `uid`.
fn mirror_of(uid: &str) -> impl Fn(&mut Pod) {
    move |pod| {
        on_host(pod);
        let id = Arc::make_mut(&mut pod.id);
        (id.uid, id.is_static, pod.object_uid) = (
            PodUid(uid.into()),
            true,
            PodUid(format!("object-{}", id.name)),
        );
    }
}

fn holder(stage: &Stage) -> String {
    stage.map().listeners[0].owner.pod().unwrap().name.clone()
}

#[test]
fn a_static_pod_with_a_uid_of_its_own_is_no_orphan_with_or_without_its_mirror() {
    let mut stage = Stage::new();
    let etcd = stage.pod("etcd", mirror_of("uid-etcd"));
    stage.listen(&etcd, PORT);
    stage.assert_no_warning();
    assert_eq!(holder(&stage), "etcd");
    stage.delete(&etcd);
    stage.assert_no_warning();
    for (name, orphans) in [("etcd-node-a", 0), ("etcd-7d4", 1)] {
        stage.kernel.logged = vec![Arc::new(PodRef {
            name: name.into(),
            uid: etcd.uid(),
            ..PodRef::default()
        })];
        stage.restart_agent(settings(), Vec::new());
        stage.asked.clear();
        stage.pass(120.0);
        let asked = stage
            .asked
            .iter()
            .filter(|(_, query)| matches!(query, Query::PodNames(_)))
            .count();
        assert_eq!(
            (stage.said(Reason::PortOrphaned).len(), asked),
            (orphans, 1)
        );
    }
}

#[test]
fn a_pod_cannot_take_anothers_uid_by_posing_as_its_mirror() {
    for is_static in [false, true] {
        let mut stage = Stage::new();
        let victim = stage.pod("victim", |pod| {
            if is_static {
                mirror_of("uid-victim")(pod)
            } else {
                on_host(pod)
            }
        });
        stage.listen(&victim, PORT);
        stage.pass(5.0);
        // Its name sorts first, so a list tells of it first.
        let poser = stage.pod("poser", mirror_of("uid-victim"));
        assert_eq!(holder(&stage), "victim");
        stage.restart_agent(settings(), Vec::new());
        assert_eq!(holder(&stage), "victim");
        stage.delete(&poser);
        stage.assert_no_warning();
        assert_eq!(holder(&stage), "victim");
    }
}

#[test]
fn a_poser_does_not_hide_an_orphan() {
    let mut stage = Stage::new();
    let victim = stage.pod("victim", on_host);
    stage.listen(&victim, PORT);
    stage.pod("poser", mirror_of("uid-victim"));
    stage.delete(&victim);
    stage.pass(60.0);
    assert!(
        stage
            .said(Reason::PortOrphaned)
            .concat()
            .contains("it was pod ns/victim")
    );
}
