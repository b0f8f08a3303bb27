"""Fills the lab's API server with nodes and PortMaps, and measures. `tests/bench/cluster` runs it on the lab node."""

import http.client
import json
import os
import resource
import ssl
import statistics
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path

LAB = Path(os.environ["LAB_DIR"])
PORTWATCH = os.environ["PORTWATCH"]
HEADERS = {"Authorization": "Bearer " + (LAB / "tokens.csv").read_text().split(",")[0], "Content-Type": "application/json"}
PORT_MAPS = "/apis/portwatch.kube/v1/portmaps"
DAEMON_SETS = 10
RUNS = 7
Json = dict[str, object]


def connect() -> http.client.HTTPSConnection:
    return http.client.HTTPSConnection("127.0.0.1", 6443, context=ssl.create_default_context(cafile=LAB / "ca.crt"))


def send(server: http.client.HTTPSConnection, method: str, path: str, body: Json | None = None) -> bytes:
    server.request(method, path, json.dumps(body) if body else None, HEADERS)
    answer = server.getresponse()
    text = answer.read()
    if answer.status >= 300:
        sys.exit(f"{method} {path}: {answer.status} {text!r}")
    return text


def node(index: int) -> Json:
    name = f"node-{index:05}"
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    labels |= {f"example.com/label-{number}": f"value-{index % 7}" for number in range(14)}
    addresses = [{"type": "InternalIP", "address": f"10.0.{index // 250}.{index % 250 + 1}"}]
    return {"metadata": {"name": name, "labels": labels}, "status": {"addresses": addresses}}


def port_map(index: int) -> Json:
    """10 DaemonSets' pods listen on 3 ports each and claim one, and host processes listen on 10. One port is a risk."""
    now = datetime.now(timezone.utc).isoformat(timespec="microseconds")
    pods: list[Json] = []
    listeners: list[Json] = []
    claims: list[Json] = []
    findings: list[Json] = []
    for number in range(DAEMON_SETS):
        app, uid = f"daemon-{number}", str(uuid.UUID(int=index * 100 + number))
        name = {"uid": uid, "namespace": "kube-system", "name": f"{app}-{index:05}"}
        labels = {"app.kubernetes.io/name": app, "controller-revision-hash": "5c8f7b9d64", "pod-template-generation": "3"}
        pods.append(name | {"workload": {"kind": "DaemonSet", "name": app}, "labels": labels})
        owner = {"podUid": uid, "container": "main", "process": app}
        ports = [9100 + number, 9200 + number, 9300 + number if number else 50051]
        listeners += [{"port": port, "protocol": "tcp", "address": "0.0.0.0", "owner": owner} for port in ports]
        claims.append({"port": ports[0], "protocol": "tcp", "podUid": uid, "container": "main", "hostNetwork": True})
        if number == 0:
            risk = {"reason": "PortInEphemeralRange", "since": now, "protocol": "tcp", "port": 50051, "owner": owner}
            findings.append(risk | {"regarding": name | {"apiVersion": "v1", "kind": "Pod"}, "message": "x" * 220})
    for number in range(10):
        owner = {"process": f"service-{number}", "unit": f"service-{number}.service"}
        listeners.append({"port": 10248 + number, "protocol": "tcp", "address": "127.0.0.1", "owner": owner})
    status: Json = {"format": 1, "heartbeat": now, "agent": {"version": "0.1.0", "ebpf": "fexit"}}
    status |= {"ephemeralRange": "32768-60999", "nodePortRange": "30000-32767"}
    status |= {"pods": pods, "listeners": listeners, "claims": claims, "findings": findings}
    return {"apiVersion": "portwatch.kube/v1", "kind": "PortMap", "metadata": {"name": f"node-{index:05}"}, "status": status}


def add(indexes: range) -> None:
    server = connect()
    for index in indexes:
        send(server, "POST", "/api/v1/nodes", node(index))
        send(server, "POST", PORT_MAPS, port_map(index))


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def who(nodes: int) -> tuple[float, float]:
    """The time that it takes, and its own CPU time."""
    began, cpu = time.monotonic(), children_cpu()
    answer = subprocess.run([PORTWATCH, "who", "9100", "-o", "json"], capture_output=True, check=True).stdout
    figures = time.monotonic() - began, children_cpu() - cpu
    if [len(use["nodes"]) for use in json.loads(answer)["uses"]] != [nodes, nodes]:
        sys.exit("who did not give one listener and one claim, each on every node")
    return figures


def bare_list() -> float:
    began = time.monotonic()
    send(connect(), "GET", PORT_MAPS + "?resourceVersion=0")
    return time.monotonic() - began


def controller(nodes: int) -> float:
    """Its peak resident memory in MiB, once it has judged every map."""
    log = LAB / "log/controller.log"
    with log.open("w") as output:
        process = subprocess.Popen([PORTWATCH, "controller", "--kubeconfig", os.environ["KUBECONFIG"]], stdout=output)
    try:
        deadline = time.monotonic() + 120
        while "PortInEphemeralRange" not in log.read_text():
            if time.monotonic() > deadline or process.poll() is not None:
                sys.exit(f"the controller found nothing: {log.read_text()}")
            time.sleep(0.2)
        time.sleep(3)
        if f"holds on {nodes - 1} other nodes" not in log.read_text():
            sys.exit(f"the controller did not count every node: {log.read_text()[-300:]}")
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024
    finally:
        process.terminate()
        process.wait()


def main() -> None:
    print(f"Medians of {RUNS} runs. A bare list is the API server's part: the PortMaps, fetched and not parsed.")
    print("nodes   who (s)   its CPU (s)   bare list (s)   controller's peak (MiB)")
    present, is_within = 0, True
    for nodes in map(int, sys.argv[1:]):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add, [range(present + first, nodes, 4) for first in range(4)]))
        present = nodes
        time.sleep(5)
        elapsed, cpu = map(statistics.median, zip(*(who(nodes) for _ in range(RUNS))))
        bare, memory = statistics.median(bare_list() for _ in range(RUNS)), controller(nodes)
        print(f"{nodes:5}   {elapsed:7.2f}   {cpu:11.2f}   {bare:13.2f}   {memory:23.1f}", flush=True)
        is_within &= max(elapsed, memory / 100) <= max(1, nodes / 1000)
    sys.exit(0 if is_within else "over the target")


main()
