"""Measures the controller beside a hostPort Deployment with more replicas than nodes. `tests/bench/cluster surplus` runs it."""

import sys
import time

from controller import LOG, peak_mebibytes, running, seconds_used, wait_for
from made_up import Json, add_namespace, add_nodes, add_pod, connect, in_parallel

LIMIT_MIB = 200
# Each made-up node has a pod that claims it.
PORT = 9100


def add_pods(indexes: range) -> None:
    server = connect()
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no free ports"}
    for index in indexes:
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "edge-5d8", "uid": "1-1", "controller": True}
        metadata: Json = {"name": f"edge-5d8-{index:05}", "labels": {"pod-template-hash": "5d8"}, "ownerReferences": [owner]}
        spec: Json = {"containers": [{"name": "main", "image": "edge", "ports": [{"containerPort": 80, "hostPort": PORT}]}]}
        # No made-up node is Ready.
        spec["tolerations"] = [{"operator": "Exists"}]
        add_pod(server, "edge", metadata, spec, {"conditions": [refusal | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]})


def main() -> None:
    add_namespace("edge")
    print("nodes   Pending pods   controller's peak (MiB)   its CPU (millicores)")
    has_nodes, has_pods, peak = 0, 0, 0.0
    for nodes, pods in [(300, 250), (3000, 2500)]:
        in_parallel(add_nodes, has_nodes, nodes)
        in_parallel(add_pods, has_pods, pods)
        has_nodes, has_pods = nodes, pods
        with running() as process:
            wait_for(process, "reason=HostPortBlocked")
            before = seconds_used(process)
            time.sleep(20)
            peak, millicores = peak_mebibytes(process), (seconds_used(process) - before) / 20 * 1000
        if LOG.read_text().count(f"taken on {nodes} of the {nodes + 1} nodes") != pods:
            sys.exit(f"not every pod has its finding: {LOG.read_text()[-600:]}")
        print(f"{nodes:5}   {pods:12}   {peak:23.1f}   {millicores:20.0f}", flush=True)
    sys.exit(0 if peak <= LIMIT_MIB else "over the target")


main()
