"""Measures an agent whose pods have as many labels as the API server takes. `tests/bench/cluster labelled` runs it."""

import sys
import time

from controller import peak_mebibytes, running, wait_for
from made_up import Json, add_namespace, add_pod, connect, in_parallel, node, send

LIMIT_MIB = 48
LABELS = 20_000


def add_pods(indexes: range) -> None:
    server = connect()
    for index in indexes:
        labels = {f"key-{number}": "value" for number in range(LABELS)}
        metadata: Json = {"name": f"heavy-{index}", "labels": labels, "annotations": {"portwatch.kube/ignore": "53," * 80_000}}
        spec: Json = {"nodeName": "node-00000", "containers": [{"name": "main", "image": "heavy"}]}
        add_pod(server, "tenant", metadata, spec, {"phase": "Pending"})


def main() -> None:
    add_namespace("tenant")
    send(connect(), "POST", "/api/v1/nodes", node(0))
    print(f"pods with {LABELS} labels   agent's peak (MiB)")
    present, peak = 0, 0.0
    for pods in [11, 110]:
        in_parallel(add_pods, present, pods)
        with running("agent", "--node-name=node-00000") as agent:
            wait_for(agent, "Watching")
            time.sleep(20)
            present, peak = pods, peak_mebibytes(agent)
        print(f"{pods:22}   {peak:18.1f}", flush=True)
    sys.exit(0 if peak <= LIMIT_MIB else "over the target")


main()
