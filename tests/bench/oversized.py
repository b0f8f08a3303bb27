"""Measures an agent whose pods are about as large as the API server takes. `tests/bench/cluster oversized` runs it."""

import functools
import sys
import time

from controller import peak_mebibytes, running, wait_for
from made_up import Json, add_namespace, add_pod, connect, in_parallel, node, send

LIMIT_MIB = 48
MAIN: Json = {"name": "main", "image": "heavy"}
PROBE: Json = {"exec": {"command": ["x" * 20] * 16}}
# Each has its metadata and its containers.
KINDS: dict[str, tuple[Json, list[Json]]] = {
    "20,000 labels": ({"labels": {f"key-{it}": "value" for it in range(20_000)}, "annotations": {"portwatch.kube/ignore": "53," * 80_000}}, [MAIN]),
    "5,000 host ports": ({}, [MAIN | {"ports": [{"containerPort": it, "hostPort": it} for it in range(10_000, 15_000)]}]),
    "1,000 containers": ({}, [MAIN | {"name": f"main-{it}", "readinessProbe": PROBE} for it in range(1000)]),
}


def add_pods(number: int, metadata: Json, containers: list[Json], indexes: range) -> None:
    server = connect()
    for index in indexes:
        spec: Json = {"nodeName": f"node-{number:05}", "containers": containers}
        add_pod(server, "tenant", metadata | {"name": f"heavy-{number}-{index}"}, spec, {"phase": "Pending"})


def main() -> None:
    add_namespace("tenant")
    print("each pod has       pods   agent's peak (MiB)")
    peaks = []
    for number, (kind, (metadata, containers)) in enumerate(KINDS.items()):
        send(connect(), "POST", "/api/v1/nodes", node(number))
        for present, pods in [(0, 11), (11, 110)]:
            in_parallel(functools.partial(add_pods, number, metadata, containers), present, pods)
            with running("agent", f"--node-name=node-{number:05}") as agent:
                wait_for(agent, "Watching")
                time.sleep(25)
                peaks.append(peak_mebibytes(agent))
            print(f"{kind:16} {pods:6}   {peaks[-1]:18.1f}", flush=True)
    sys.exit(0 if max(peaks) <= LIMIT_MIB else "over the target")


main()
