"""Measures an agent whose node has many finished pods, and lists them again after a 410. `tests/bench/cluster finished` runs it."""

import json
import subprocess
import sys
import time
from pathlib import Path

from controller import peak_mebibytes, running, wait_for
from made_up import HEADERS, LAB, Json, add_namespace, add_pod, connect, in_parallel, node, send

LIMIT_MIB = 48
PROXY = 16443


def add_pods(indexes: range) -> None:
    server = connect()
    for index in indexes:
        job = f"report-{29000000 + index}"
        labels = {key: job for key in ["job-name", "batch.kubernetes.io/job-name", "controller-uid", "batch.kubernetes.io/controller-uid"]}
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": f"1-{index}", "controller": True}
        spec: Json = {"nodeName": "node-00000", "restartPolicy": "Never", "containers": [{"name": "main", "image": "report"}]}
        run = {"exitCode": 0, "startedAt": "2020-01-01T00:00:00Z", "finishedAt": "2020-01-01T00:00:09Z", "containerID": f"containerd://{index:064}"}
        container = {"name": "main", "image": "report", "imageID": "", "containerID": run["containerID"], "state": {"terminated": run}}
        metadata: Json = {"name": f"{job}-x2k9p", "labels": labels, "ownerReferences": [owner]}
        add_pod(server, "jobs", metadata, spec, {"phase": "Succeeded", "containerStatuses": [container]})


def by_way_of_the_proxy(folder: Path) -> Path:
    config = {
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": {"server": f"http://127.0.0.1:{PROXY}"}}],
        "users": [{"name": "lab", "user": {"token": HEADERS["Authorization"].split()[1]}}],
    }
    (folder / "config").write_text(json.dumps(config))
    return folder / "config"


def measure(pods: int, has_streams: bool) -> float:
    folder = LAB / f"faults-{pods}-{has_streams}"
    folder.mkdir()
    (folder / "fault").touch()
    if not has_streams:
        (folder / "no-streams").touch()
    script = Path(__file__).parent.parent / "lab/faulty_api.py"
    with subprocess.Popen([sys.executable, script, str(PROXY), LAB / "ca.crt", folder]) as proxy:
        time.sleep(1)
        with running("agent", "--node-name=node-00000", kubeconfig=by_way_of_the_proxy(folder)) as agent:
            wait_for(agent, "Watching")
            time.sleep(15)
            (folder / "fault").write_text("410")
            time.sleep(20)
            peak = peak_mebibytes(agent)
        proxy.terminate()
    requests = (folder / "requests").read_text().splitlines()
    if sum("/pods?" in it and ("sendInitialEvents" in it if has_streams else "watch=" not in it) for it in requests) != 2:
        sys.exit(f"the agent did not list twice: {(folder / 'requests').read_text()}")
    return peak


def main() -> None:
    add_namespace("jobs")
    send(connect(), "POST", "/api/v1/nodes", node(0))
    print("finished pods   agent's peak (MiB)   with no streaming lists")
    present, peak = 0, 0.0
    for pods in [1000, 10_000]:
        in_parallel(add_pods, present, pods)
        present, streamed, plain = pods, measure(pods, True), measure(pods, False)
        peak = max(streamed, plain)
        print(f"{pods:13}   {streamed:18.1f}   {plain:23.1f}", flush=True)
    sys.exit(0 if peak <= LIMIT_MIB else "over the target")


main()
