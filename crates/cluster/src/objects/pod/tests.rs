use portwatch_model::{Port, Time};
use serde_json::{Value, json};

use super::*;

fn pod(json: Value) -> model::Pod {
    serde_json::from_value::<Pod>(json).unwrap().into_model()
}

#[test]
fn a_replica_set_counts_as_its_deployment_or_rollout_only_by_its_hash() {
    for (label, hash, expected, uid) in [
        ("pod-template-hash", "7d4", "Deployment shop/web", None),
        (
            "rollouts-pod-template-hash",
            "7d4",
            "Rollout shop/web",
            None,
        ),
        (
            "pod-template-hash",
            "other",
            "ReplicaSet shop/web-7d4",
            Some("1-2"),
        ),
    ] {
        let owner =
            json!({"kind": "ReplicaSet", "name": "web-7d4", "uid": "1-2", "controller": true});
        let metadata =
            json!({"namespace": "shop", "labels": {label: hash}, "ownerReferences": [owner]});
        let id = pod(json!({"metadata": metadata})).id;
        assert_eq!(id.workload_key().unwrap().to_string(), expected);
        assert_eq!(
            (id.workload.as_ref().unwrap().uid.as_deref(), id.revision()),
            (uid, Some(hash))
        );
    }
}

#[test]
fn a_static_pod_goes_by_the_uid_that_it_mirrors() {
    for mirrored in ["0a1b", "1111-2222"] {
        let owner = json!({"kind": "Node", "name": "node-a", "controller": true});
        let annotations = json!({"kubernetes.io/config.mirror": mirrored});
        let pod = pod(
            json!({"metadata": {"uid": "own", "annotations": annotations, "ownerReferences": [owner]}}),
        );
        assert_eq!(
            (pod.id.uid.0.as_str(), pod.object_uid.0.as_str()),
            (mirrored, "own")
        );
        assert!(pod.id.is_static && pod.id.workload.is_none());
    }
}

#[test]
fn a_container_restarts_after_success_by_its_own_policy_or_else_its_pods() {
    for (policy, expected) in [
        ("Always", [false, true, true, false]),
        ("OnFailure", [false, true, false, false]),
    ] {
        let pod = pod(json!({"spec": {"restartPolicy": policy,
                "initContainers": [{}, {"restartPolicy": "Always"}], "containers": [{}, {"restartPolicy": "Never"}]}}));
        assert_eq!(
            pod.containers
                .iter()
                .map(|it| it.restarts_always)
                .collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn a_container_runs_once_by_its_own_policy_or_else_its_pods() {
    for (policy, expected) in [
        ("Never", [true, false, true, true]),
        ("OnFailure", [false, false, false, true]),
    ] {
        let pod = pod(json!({"spec": {"restartPolicy": policy,
            "initContainers": [{}, {"restartPolicy": "Always"}], "containers": [{}, {"restartPolicy": "Never"}]}}));
        assert_eq!(
            Vec::from_iter(pod.containers.iter().map(|it| it.runs_once)),
            expected
        );
    }
}

#[test]
fn a_crashed_sidecar_keeps_its_named_probe_port_and_last_run() {
    let pod = pod(json!({
        "spec": {"hostNetwork": true, "initContainers": [{"name": "proxy", "restartPolicy": "Always",
            "ports": [{"name": "admin", "containerPort": 9901, "hostIP": "0.0.0.0"}],
            "readinessProbe": {"httpGet": {"port": "admin"}}}]},
        "status": {"initContainerStatuses": [{"name": "proxy", "containerID": "containerd://abc", "restartCount": 2,
            "state": {"waiting": {}},
            "lastState": {"terminated": {"exitCode": 1, "startedAt": null, "finishedAt": "1970-01-01T00:00:09Z"}}}]},
    }));
    let proxy = &pod.containers[0];
    assert_eq!(
        (proxy.kind, proxy.id.as_deref(), proxy.running_since),
        (ContainerKind::Sidecar, Some("abc"), None)
    );
    assert_eq!(
        (proxy.ports[0].host_port, proxy.ports[0].host_ip),
        (Port::new(9901), None)
    );
    assert_eq!(proxy.probes[0].port, Port::new(9901));
    assert_eq!(
        proxy.last_run,
        Some(Run {
            id: None,
            started: Time(0),
            finished: Time(9000),
            exit_code: 1,
            out_of_memory: false
        })
    );
}

#[test]
fn anti_affinity_counts_only_where_it_selects_the_pod_itself() {
    for (term, expected) in [
        (
            json!({"labelSelector": {"matchLabels": {"app": "web"}}}),
            true,
        ),
        (
            json!({"labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}),
            true,
        ),
        (
            json!({"labelSelector": {"matchLabels": {"app": "db"}}}),
            false,
        ),
        (json!({"labelSelector": {}, "namespaces": ["other"]}), false),
        (json!({}), false),
    ] {
        let affinity =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        let pod = pod(
            json!({"metadata": {"namespace": "a", "labels": {"app": "web"}}, "spec": {"affinity": affinity}}),
        );
        assert_eq!(pod.repels_siblings, expected, "{term}");
    }
}
