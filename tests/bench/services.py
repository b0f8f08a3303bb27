"""Measures the controller and `why` beside many Services. `tests/bench/cluster services` runs it on the lab node."""

import json
import statistics
import subprocess
import sys
import time
from datetime import datetime, timedelta, timezone

from controller import LOG, PORTWATCH, peak_mebibytes, running, seconds_used, wait_for
from made_up import PORT_MAPS, Json, connect, in_parallel, node, port_map, send

NODES = int(sys.argv[1]) if sys.argv[1:] else 5000
# Each node has 30 pods.
SERVICES, REPLICAS, NAMESPACES = NODES, 30, 50
LIMIT_MIB, LIMIT_SECONDS, LIMIT_MILLICORES, LIMIT_RATIO = 200, 2, 10, 1.5
CALLER = NODES * REPLICAS - 1
# The pods of this Service listen on another port than its target.
BROKEN = 7
# These Services are behind a filter, once calls fail.
FIRST_BLOCKED, BLOCKED = 200, 50
CLUSTER_IPS: dict[int, str] = {}
# Those of them that somebody calls.
FILTERED: set[int] = set()


def namespace(service: int) -> str:
    return f"team-{service % NAMESPACES}"


def pod_name(pod: int) -> str:
    return f"service-{pod // REPLICAS}-5d8f7b9d64-{pod:05}"


def address(pod: int) -> str:
    return f"10.{128 + pod // 62500}.{pod // 250 % 250}.{pod % 250 + 1}"


def labels(service: int) -> Json:
    name = f"service-{service}"
    return {"app": name, "app.kubernetes.io/instance": name, "app.kubernetes.io/version": "1.4.2", "helm.sh/chart": f"{name}-1.4.2", "pod-template-hash": "5d8f7b9d64"}


def callers(service: int) -> list[int]:
    """Each workload calls the next five Services."""
    return [(service - step) % SERVICES for step in range(1, 6)]


def call_log(pod: int) -> Json:
    service, replica = divmod(pod, REPLICAS)
    log: Json = {"namespace": namespace(service), "workload": f"Deployment/service-{service}", "pod": pod_name(pod), "addresses": [f"{address(pod)} 86000"]}
    incoming = [f"{address(it * REPLICAS + replica)} 8080 2" for it in callers(service)]
    return log | {"incoming": incoming, "outgoing": [f"{CLUSTER_IPS[(service + step) % SERVICES]} 8080 2" for step in range(1, 6)]}


def policy(service: int) -> Json:
    """It admits the five callers, each of which is in another namespace."""
    peers = [
        {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace(it)}}, "podSelector": {"matchLabels": {"app": f"service-{it}"}}}
        for it in callers(service)
    ]
    spec = {"podSelector": {"matchLabels": {"app": f"service-{service}"}}, "ingress": [{"from": peers, "ports": [{"port": "http"}]}]}
    return {"metadata": {"name": f"service-{service}"}, "spec": spec}


def pod_ports(pod: int) -> Json:
    service = pod // REPLICAS
    ports = [f"http=0.0.0.0:{8081 if service == BROKEN else 8080}", "metrics=*:9090", "=127.0.0.1:6060"]
    group: Json = {"namespace": namespace(service), "workload": f"Deployment/service-{service}"}
    group["labels"] = labels(service)
    return group | {"pods": [f"{pod_name(pod)} {address(pod)}"], "containers": [{"name": "main", "process": "java", "ports": ports}]}


def add_nodes(indexes: range) -> None:
    server = connect()
    for index in indexes:
        stored = port_map(index)
        assert isinstance(stored["status"], dict)
        pods = range(index, SERVICES * REPLICAS, NODES)
        held = [f"{address(index + it)} 3" for it in range(4)]
        served = [{"pod": f"{namespace(pod // REPLICAS)}/{pod_name(pod)}", "port": 8080, "callers": held} for pod in pods]
        stored["status"]["podPorts"] = [pod_ports(pod) for pod in pods]
        stored["status"]["failingCalls"] = []
        stored["status"]["peers"] = {"read": stored["status"]["heartbeat"], "served": served}
        stored["status"]["calls"] = {"since": "2020-01-01T00:00:00Z", "read": stored["status"]["heartbeat"], "logs": [call_log(pod) for pod in pods]}
        send(server, "POST", "/api/v1/nodes", node(index))
        send(server, "POST", PORT_MAPS, stored)


def endpoint(pod: int) -> Json:
    target = {"kind": "Pod", "namespace": namespace(pod // REPLICAS), "name": pod_name(pod)}
    return {"addresses": [address(pod)], "conditions": {"ready": True}, "nodeName": f"node-{pod % NODES:05}", "targetRef": target}


def add_services(numbers: range) -> None:
    server = connect()
    for number in numbers:
        name, ports = f"service-{number}", [{"name": "http", "port": 8080}, {"name": "metrics", "port": 9090}]
        service: Json = {"metadata": {"name": name}, "spec": {"selector": {"app": name}, "ports": ports}}
        made = json.loads(send(server, "POST", f"/api/v1/namespaces/{namespace(number)}/services", service))
        CLUSTER_IPS[number] = made["spec"]["clusterIP"]
        template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": name}]}}
        workload: Json = {"metadata": {"name": name}, "spec": {"replicas": REPLICAS, "selector": {"matchLabels": {"app": name}}, "template": template}}
        send(server, "POST", f"/apis/apps/v1/namespaces/{namespace(number)}/deployments", workload)
        send(server, "POST", f"/apis/networking.k8s.io/v1/namespaces/{namespace(number)}/networkpolicies", policy(number))
        endpoints = [endpoint(number * REPLICAS + replica) for replica in range(REPLICAS)]
        metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
        members: Json = {"metadata": metadata, "addressType": "IPv4", "ports": ports, "endpoints": endpoints}
        send(server, "POST", f"/apis/discovery.k8s.io/v1/namespaces/{namespace(number)}/endpointslices", members)


def refuse() -> None:
    """One pod of the broken Service begins to turn another pod away."""
    pod, server = BROKEN * REPLICAS, connect()
    path = f"{PORT_MAPS}/node-{pod % NODES:05}"
    stored = json.loads(send(server, "GET", path))
    stored["status"]["pods"].append({"uid": "refuser", "namespace": namespace(BROKEN), "name": pod_name(pod)})
    refusal = {"podUid": "refuser", "port": 8080, "protocol": "tcp", "address": address(pod), "callers": [address(CALLER)]}
    stored["status"]["refusals"] = [refusal | {"since": datetime.now(timezone.utc).isoformat()}]
    send(server, "PUT", path, stored)


def churn(seconds: int, first: int = BROKEN + 1) -> None:
    """Each second eight maps are written again, as their heartbeats are at 5,000 nodes, and one Service loses an endpoint."""
    server = connect()
    for second in range(seconds):
        began = time.monotonic()
        for index in range(8 * second, 8 * second + 8):
            stored = json.loads(send(server, "GET", path := f"{PORT_MAPS}/node-{index % NODES:05}"))
            stored["status"]["heartbeat"] = datetime.now(timezone.utc).isoformat()
            send(server, "PUT", path, stored)
        number = first + second
        path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace(number)}/endpointslices/service-{number}"
        members = json.loads(send(server, "GET", path))
        members["endpoints"].pop(0)
        send(server, "PUT", path, members)
        time.sleep(max(0, began + 1 - time.monotonic()))


def fail_calls(indexes: range) -> None:
    """Each pod has five destinations, so with a tenth of all calls failing every second pod has one that does."""
    server, now = connect(), datetime.now(timezone.utc)
    for index in indexes:
        stored = json.loads(send(server, "GET", path := f"{PORT_MAPS}/node-{index:05}"))
        for pod in range(index, SERVICES * REPLICAS, 2 * NODES):
            service, uid = pod // REPLICAS, f"caller-{pod}"
            workload = {"kind": "Deployment", "name": f"service-{service}"}
            stored["status"]["pods"].append({"uid": uid, "namespace": namespace(service), "name": pod_name(pod), "workload": workload, "labels": labels(service)})
            call: Json = {"podUid": uid, "from": address(pod), "protocol": "tcp", "outcome": "unanswered", "caller": "carries-on"}
            call |= {"since": (now - timedelta(minutes=1)).isoformat(), "last": now.isoformat()}
            # Most are harmless. Those of every tenth workload meet a filter on their way to one of 50 Services.
            if service % 10:
                call |= {"to": "203.0.113.9", "port": 4317}
            else:
                FILTERED.add(blocked := FIRST_BLOCKED + service // 10 % BLOCKED)
                call |= {"to": CLUSTER_IPS[blocked], "port": 8080, "drop": "filter", "worked": (now - timedelta(minutes=2)).isoformat()}
            stored["status"]["failingCalls"].append(call)
        stored["status"]["heartbeat"] = now.isoformat()
        send(server, "PUT", path, stored)


def with_failing_calls() -> tuple[float, float, float]:
    """A new controller's peak memory, its millicores beside the churn, and the seconds that why takes."""
    in_parallel(fail_calls, 0, NODES)
    with running() as process:
        wait_for(process, "reason=CallsBlocked")
        time.sleep(10)
        before, began = seconds_used(process), time.monotonic()
        churn(60, first=BROKEN + 40)
        millicores, peak = (seconds_used(process) - before) / (time.monotonic() - began) * 1000, peak_mebibytes(process)
    found = sum("reason=Calls" in line for line in LOG.read_text().splitlines())
    if found != len(FILTERED):
        sys.exit(f"{found} findings for {len(FILTERED)} blocked Services: {LOG.read_text()[-600:]}")
    return peak, millicores, why()


def why(*flags: str) -> float:
    began = time.monotonic()
    answer = subprocess.run([PORTWATCH, "why", "-n", namespace(BROKEN), f"service/service-{BROKEN}", *flags], capture_output=True, text=True)
    if answer.returncode != 1 or "Set targetPort to 8081" not in answer.stdout:
        sys.exit(f"why did not find the break: {answer}")
    return time.monotonic() - began


def compare_why() -> float:
    """How many times as long it takes with --from, as the median of three turns."""
    caller = callers(BROKEN)[0]
    turns = [(why(), why("--from", f"{namespace(caller)}/deploy/service-{caller}")) for _ in range(3)]
    plain, with_caller = (statistics.median(it) for it in zip(*turns))
    print(f"why: {plain:.1f} s, and {with_caller:.1f} s with --from, which is {with_caller / plain:.2f} times as long")
    return with_caller / plain


def main() -> None:
    for number in range(NAMESPACES):
        send(connect(), "POST", "/api/v1/namespaces", {"metadata": {"name": namespace(number)}})
    in_parallel(add_services, 0, SERVICES)
    in_parallel(add_nodes, 0, NODES)
    with running() as process:
        started = wait_for(process, "PortInEphemeralRange")
        before = seconds_used(process)
        time.sleep(60)
        millicores = (seconds_used(process) - before) / 60 * 1000
        before, began = seconds_used(process), time.monotonic()
        churn(30)
        while_busy = (seconds_used(process) - before) / (time.monotonic() - began) * 1000
        refuse()
        judged = wait_for(process, f"pod {namespace(CALLER // REPLICAS)}/{pod_name(CALLER)}")
        peak = peak_mebibytes(process)
    if sum("reason=Policy" in line or "reason=Service" in line and f"/service-{BROKEN} " not in line for line in LOG.read_text().splitlines()):
        sys.exit(f"a healthy Service has a finding: {LOG.read_text()[-600:]}")
    print(f"{SERVICES} Services and NetworkPolicies, with {SERVICES * REPLICAS} endpoints on {NODES} nodes")
    print(f"The controller: a peak of {peak:.1f} MiB, {started:.1f} s to start, and {millicores:.1f} millicores at rest")
    print(f"With eight heartbeats and a change of endpoints each second: {while_busy:.1f} millicores")
    print(f"From a refusal in a map to its finding: {judged:.1f} s")
    ratio = compare_why()
    print("With a tenth of all calls failing: a peak of %.1f MiB, and %.1f millicores with those changes. why: %.1f s" % with_failing_calls())
    sys.exit(0 if peak <= LIMIT_MIB and judged <= LIMIT_SECONDS and millicores <= LIMIT_MILLICORES and ratio <= LIMIT_RATIO else "over the target")


main()
