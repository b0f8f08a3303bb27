//! From a cgroup path to the pod, container or systemd unit.

use portwatch_model::{Origin, PodUid, printable};

/// What `path` says, given the path of the node's PID 1 in the same hierarchy.
///
/// What the two share is skipped: on a nested node it names the outer pod or container. Of the rest, the outermost pod
/// counts, since a workload can name the cgroups below its own as it likes.
pub(crate) fn origin(path: &str, init: &str) -> Origin {
    let shared = names(path)
        .zip(names(init))
        .take_while(|(a, b)| a == b)
        .count();
    let mut names = names(path).skip(shared);
    let (mut unit, mut parent) = (None, "");
    while let Some(name) = names.next() {
        // The mixed form, `kubepods-pod<uid>.slice:cri-containerd:<id>`.
        let (slice, tail) = name
            .split_once(".slice:")
            .map_or((name, None), |(slice, tail)| (slice, Some(tail)));
        if let Some(uid) = pod_uid(slice, std::mem::replace(&mut parent, name)) {
            return Origin::Pod {
                uid,
                container_id: tail.or(names.next()).and_then(container_id),
            };
        }
        if name.ends_with(".service") {
            unit = Some(printable(name.as_bytes()));
        }
        // All below belongs to a user, or to a container that is not this kubelet's.
        if name.starts_with("user@") {
            unit = names
                .filter(|name| name.ends_with(".service"))
                .last()
                .map(|name| printable(name.as_bytes()));
            break;
        }
        if container_id(name).is_some() {
            break;
        }
    }
    Origin::Host { unit }
}

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !name.is_empty())
}

/// `pod<uid>`, or `kubepods-burstable-pod<uid with underscores>.slice`. A static pod's uid is 32 hex digits, or
/// whatever its manifest gives, which only its place among the kubelet's cgroups tells from another name.
fn pod_uid(name: &str, parent: &str) -> Option<PodUid> {
    let name = name.strip_suffix(".slice").unwrap_or(name);
    let (uid, is_kubelets) = match name.strip_prefix("pod") {
        Some(uid) => (
            uid.to_owned(),
            ["kubepods", "burstable", "besteffort"].contains(&parent),
        ),
        None => {
            let (class, uid) = name.rsplit_once("-pod")?;
            (uid.replace('_', "-"), class.contains("kubepods"))
        }
    };
    let is_usual =
        (32..=36).contains(&uid.len()) && uid.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    let is_word = !uid.is_empty()
        && uid
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
    (is_usual || is_kubelets && is_word).then_some(PodUid(uid))
}

/// `<id>`, `<runtime>-<id>.scope` or `<runtime>:<id>`. CRI-O's monitor is in the pod, and in no container.
fn container_id(name: &str) -> Option<String> {
    let id = name
        .strip_suffix(".scope")
        .unwrap_or(name)
        .rsplit(['-', ':'])
        .next()?;
    let is_id = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_id && !name.contains("conmon")).then(|| id.to_owned())
}

/// What a `/proc/PID/cgroup` says, given PID 1's.
pub(crate) fn origin_in_file(file: &str, init_file: &str) -> Origin {
    let mut unit = None;
    // Runtimes and systemd use the v2 tree, v1 trees or both.
    for hierarchy in ["", "name=systemd", "pids"] {
        let Some(path) = path_in(file, hierarchy) else {
            continue;
        };
        match origin(path, path_in(init_file, hierarchy).unwrap_or("/")) {
            pod @ Origin::Pod { .. } => return pod,
            Origin::Host { unit: found } => unit = unit.or(found),
        }
    }
    Origin::Host { unit }
}

fn path_in<'a>(file: &'a str, hierarchy: &str) -> Option<&'a str> {
    file.split('\n').find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers
            .split(',')
            .any(|name| name == hierarchy)
            .then(|| path.trim_end_matches(" (deleted)"))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::seeded;

    const UID: &str = "0f3c1a2b-1111-4222-8333-444455556666";

    fn spell(path: &str) -> String {
        path.replace("UID", UID)
            .replace("U_D", &UID.replace('-', "_"))
            .replace("CID", &"c".repeat(64))
    }

    fn container() -> Origin {
        Origin::Pod {
            uid: PodUid(UID.into()),
            container_id: Some("c".repeat(64)),
        }
    }

    const FORMS: [&str; 10] = [
        "/kubepods/podUID/CID",
        "/kubepods/burstable/podUID/CID",
        "/kubepods/besteffort/podUID/crio-CID",
        "/kubepods.slice/kubepods-podU_D.slice/docker-CID.scope",
        "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_D.slice/cri-containerd-CID.scope",
        "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_D.slice/crio-CID.scope/container",
        "/system.slice/containerd.service/kubepods-burstable-podU_D.slice:cri-containerd:CID",
        "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-podU_D.slice/cri-containerd-CID.scope",
        "/../../podUID/CID",
        "/kubepods/podUID/CID/system.slice/nginx.service",
    ];

    #[test]
    fn every_driver_and_runtime_gives_the_pod_and_container() {
        for form in FORMS {
            assert_eq!(origin(&spell(form), "/init.scope"), container(), "{form}");
        }
    }

    #[test]
    fn a_static_pod_is_known_by_its_hash() {
        let hash = "9d2f".repeat(8);
        assert_eq!(
            origin(&spell(&format!("/kubepods/pod{hash}/CID")), "/").pod(),
            Some(&PodUid(hash))
        );
    }

    #[test]
    fn a_static_pods_own_uid_may_be_any_word_under_the_kubelets_cgroups() {
        for (path, uid) in [
            ("/kubepods/besteffort/podmy-etcd/CID", Some("my-etcd")),
            (
                "/kubepods.slice/kubepods-podmy_etcd.slice/crio-CID.scope",
                Some("my-etcd"),
            ),
            ("/podruntime/kubelet", None),
            ("/machine.slice/machine-podman.slice/CID", None),
        ] {
            assert_eq!(
                origin(&spell(path), "/").pod().map(|it| it.0.as_str()),
                uid,
                "{path}"
            );
        }
    }

    #[test]
    fn the_monitor_of_crio_is_in_no_container() {
        let path = spell("/kubepods.slice/kubepods-podU_D.slice/crio-conmon-CID.scope");
        assert_eq!(
            origin(&path, "/"),
            Origin::Pod {
                uid: PodUid(UID.into()),
                container_id: None
            }
        );
    }

    #[test]
    fn a_nested_node_is_not_its_outer_pod() {
        let node = format!("/kubepods/pod{}/{}", "1".repeat(32), "2".repeat(64));
        let init = format!("{node}/init.scope");
        assert_eq!(
            origin(&format!("{node}{}", spell(FORMS[1])), &init),
            container()
        );
        let kubelet = origin(&format!("{node}/system.slice/kubelet.service"), &init);
        assert_eq!(
            kubelet,
            Origin::Host {
                unit: Some("kubelet.service".into())
            }
        );
    }

    #[test]
    fn host_processes_have_their_unit_and_cannot_pose_as_pods() {
        for (path, unit) in [
            ("/system.slice/sshd.service", Some("sshd.service")),
            (
                "/system.slice/system-getty.slice/getty@tty1.service/child",
                Some("getty@tty1.service"),
            ),
            ("/user.slice/user-1000.slice/session-3.scope", None),
            (
                "/user.slice/user-1000.slice/user@1000.service/app.slice/syncthing.service",
                Some("syncthing.service"),
            ),
            (
                "/user.slice/user-1000.slice/user@1000.service/kubepods/podUID/CID",
                None,
            ),
            ("/system.slice/docker-CID.scope/kubepods/podUID/CID", None),
            ("/system.slice/podman.service", Some("podman.service")),
            ("/", None),
        ] {
            assert_eq!(
                origin(&spell(path), "/init.scope"),
                Origin::Host {
                    unit: unit.map(Into::into)
                },
                "{path}"
            );
        }
    }

    #[test]
    fn v1_v2_and_hybrid_files_are_read() {
        for file in [
            "0::/kubepods/podUID/CID\n",
            "0::/kubepods/podUID/CID (deleted)\n",
            "5:cpu,pids:/kubepods/podUID/CID\n1:name=systemd:/system.slice/containerd.service\n",
            "3:pids:/kubepods/podUID/CID\n0::/system.slice/containerd.service\n",
        ] {
            assert_eq!(
                origin_in_file(&spell(file), "0::/init.scope\n"),
                container(),
                "{file}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn nothing_below_a_container_changes_its_pod(
            form in prop::sample::select(&FORMS[..]),
            below in r"(/(pod[0-9a-f]{32}|[0-9a-f]{64}|kubepods|x\.service|\.\.|[^/\n]{0,9})){0,6}",
        ) {
            prop_assert_eq!(origin(&format!("{}{below}", spell(form)), "/"), container());
        }
    }
}
