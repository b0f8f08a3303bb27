"""Made-up nodes and PortMaps, and the lab's API server that they go into."""

import http.client
import json
import os
import ssl
import sys
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path
from typing import cast

LAB = Path(os.environ["LAB_DIR"])
HEADERS = {"Authorization": "Bearer " + (LAB / "tokens.csv").read_text().split(",")[0], "Content-Type": "application/json"}
PORT_MAPS = "/apis/portwatch.kube/v1/portmaps"
DAEMON_SETS = 10
PODS = 30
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


def add_namespace(name: str) -> None:
    server = connect()
    send(server, "POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    send(server, "POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})


def add_pod(server: http.client.HTTPSConnection, namespace: str, metadata: Json, spec: Json, status: Json) -> None:
    path = f"/api/v1/namespaces/{namespace}/pods"
    pod = json.loads(send(server, "POST", path, {"metadata": metadata, "spec": spec}))
    pod["status"] |= status
    send(server, "PUT", f"{path}/{metadata['name']}/status", pod)


def add_nodes(indexes: range) -> None:
    server = connect()
    for index in indexes:
        send(server, "POST", "/api/v1/nodes", node(index))
        send(server, "POST", PORT_MAPS, with_pods(port_map(index), index))


def in_parallel(add: Callable[[range], None], start: int, end: int) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, [range(start + first, end, 4) for first in range(4)]))


def node(index: int) -> Json:
    name = f"node-{index:05}"
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    labels |= {f"example.com/label-{number}": f"value-{index % 7}" for number in range(14)}
    addresses = [{"type": "InternalIP", "address": f"10.0.{index // 250}.{index % 250 + 1}"}]
    return {"metadata": {"name": name, "labels": labels}, "status": {"addresses": addresses}}


def with_pods(port_map: Json, index: int) -> Json:
    """The DaemonSets' pods, and 20 of Deployments. Those have three listeners, and four callers on one of them."""
    status = cast(Json, port_map["status"])
    groups: list[Json] = []
    served: list[Json] = []
    for number in range(PODS):
        if number < DAEMON_SETS:
            app, ports = f"daemon-{number}", [f"metrics=0.0.0.0:{9100 + number}", f"0.0.0.0:{9200 + number}"]
            group: Json = {"namespace": "kube-system", "workload": f"DaemonSet/{app}", "hostNetwork": True}
            group["pods"] = [f"{app}-{index:05} 10.0.{index // 250}.{index % 250 + 1}"]
        else:
            app, ports = f"service-{(index * 7 + number) % 5000}", ["http=0.0.0.0:8080", "grpc=0.0.0.0:9000", "*:9090"]
            name, subnet = f"{app}-5d8f7b9d64-{index:05}", f"10.{64 + index // 250}.{index % 250}"
            group = {"namespace": "shop", "workload": f"Deployment/{app}", "pods": [f"{name} {subnet}.{number}"]}
            served.append({"pod": f"shop/{name}", "port": 8080, "callers": [f"{subnet}.{it} 3" for it in range(10, 14)]})
        groups.append(group | {"containers": [{"name": "main", "process": app[:15], "ports": ports}]})
    status |= {"podPorts": groups, "peers": {"read": status["heartbeat"], "served": served}}
    return port_map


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
