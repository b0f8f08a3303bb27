"""Measures the controller beside a Service of many ports, while another changes. `tests/bench/cluster wide` runs it."""

import json
import sys
import time

from controller import peak_mebibytes, running, seconds_used, wait_for
from made_up import Json, add_namespace, add_nodes, connect, send

LIMIT_MIB, LIMIT_MILLICORES = 64, 20
SERVICES = "/api/v1/namespaces/shop/services"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices"
SECONDS = 30


def addresses(network: int, count: int) -> list[str]:
    return [f"198.{network}.{it // 250}.{it % 250 + 1}" for it in range(count)]


def add_wide(ports: int, external_ips: int) -> None:
    """Its endpoint is a pod that listens on none of its ports."""
    server = connect()
    all_ports = [{"name": f"p{it}", "port": 10_000 + it} for it in range(ports)]
    spec: Json = {"ports": all_ports, "externalIPs": addresses(18, external_ips)}
    send(server, "POST", SERVICES, {"metadata": {"name": "wide"}, "spec": spec})
    pod = {"kind": "Pod", "namespace": "shop", "name": "service-10-5d8f7b9d64-00000"}
    endpoint = {"addresses": ["10.64.0.10"], "nodeName": "node-00000", "targetRef": pod}
    metadata = {"name": "wide", "labels": {"kubernetes.io/service-name": "wide"}}
    send(
        server,
        "POST",
        SLICES,
        {"metadata": metadata, "addressType": "IPv4", "ports": all_ports, "endpoints": [endpoint]},
    )


def keep_changing() -> None:
    server = connect()
    for second in range(SECONDS):
        service = json.loads(send(server, "GET", f"{SERVICES}/restless"))
        service["spec"]["ports"][0]["port"] = 1000 + second
        send(server, "PUT", f"{SERVICES}/restless", service)
        time.sleep(1)


def main() -> None:
    add_namespace("shop")
    add_nodes(range(10))
    restless: Json = {"type": "NodePort", "ports": [{"port": 80}]}
    send(connect(), "POST", SERVICES, {"metadata": {"name": "restless"}, "spec": restless})
    print(" ports   external IPs   controller's peak (MiB)   to start (s of CPU)   its CPU (millicores)")
    is_within = True
    for ports, external_ips in [(220, 220), (2200, 2200), (1000, 1), (10_000, 1)]:
        add_wide(ports, external_ips)
        with running() as process:
            wait_for(process, "The controller is ready")
            time.sleep(2)
            before, began = seconds_used(process), time.monotonic()
            keep_changing()
            millicores = (seconds_used(process) - before) / (time.monotonic() - began) * 1000
            peak = peak_mebibytes(process)
        print(f"{ports:6}   {external_ips:12}   {peak:23.1f}   {before:19.2f}   {millicores:20.1f}", flush=True)
        is_within &= peak <= LIMIT_MIB and millicores <= LIMIT_MILLICORES
        for path in [SERVICES, SLICES]:
            send(connect(), "DELETE", f"{path}/wide")
    sys.exit(0 if is_within else "over the target")


main()
