"""Prints three hours of a made-up fleet as OpenMetrics: 300 nodes with long names, in two clusters."""

import time
from collections.abc import Iterator

Labels = dict[str, str]
# A series, with its value and the minutes before now in which it is there.
Series = tuple[str, Labels, float, range]

NOW = int(time.time()) // 60 * 60
# It goes on into the future, so that it stays current while it is drawn.
ALWAYS = range(180, -30, -1)
CLUSTERS = {"production-eu-central-1": range(280), "gke_acme_europe-west1_staging": range(280, 300)}
EXPORTER = ("observability-platform-shared-services01", "DaemonSet", "kubeprometheusstackprometheusnodeexporter")
INGRESS = ("ingress-nginx-external-production-eu-c1a", "Deployment", "ingress-nginx-controller-admission-hooks")


def party(role: str, namespace: str, kind: str, name: str) -> Labels:
    return {f"{role}_namespace": namespace, f"{role}_kind": kind, f"{role}_name": name}


def port(number: int) -> Labels:
    return {"network_transport": "tcp", "network_local_port": str(number)}


def finding(reason: str, cause: str, labels: Labels, opened: int, closed: int = -30, severity: str = "warning") -> Iterator[Series]:
    labels = labels | {"finding_reason": reason, "finding_cause": cause, "finding_severity": severity}
    yield "portwatch_finding_open", labels, 1, range(opened, closed, -1)
    yield "portwatch_finding_since_seconds", labels, NOW - 60 * opened, range(opened, closed, -1)


def of_node(cluster: str, index: int) -> Iterator[Series]:
    name = f"ip-10-{100 + index // 100}-{index % 100:03}-200.eu-central-1.compute.internal"
    node = {"cluster": cluster, "k8s_node_name": name}
    if index in (7, 8):
        yield "portwatch_agent_info", node | {"ebpf_state": "fexit", "portwatch_version": "0.1.0"}, 1, range(180, 20, -1)
        return
    yield "portwatch_agent_info", node | {"ebpf_state": "fexit", "portwatch_version": "0.1.0"}, 1, ALWAYS
    yield "portwatch_series_cut", node, 0, ALWAYS
    exporter = node | party("owner", *EXPORTER) | {"owner_pod": f"exporter-{index}"}
    holder = party("holder", "", "Unit", "prometheus-node-exporter-legacy.service")
    yield from finding("PortConflict", "host-process", exporter | port(9100) | holder, 95)
    proxy = node | party("owner", "kube-system", "Pod", f"haproxy-{name}") | {"owner_static_pod": "haproxy"}
    yield from finding("PortInEphemeralRange", "", proxy | port(50051), 170, severity="risk")
    listener = node | party("owner", *INGRESS) | port(443) | {"network_local_address": "2001:db8:85a3:8d3:1319:8a2e:370:7348", "port_network": "host", "owner_process": "nginx-ingress-c"}
    yield "portwatch_port_bound", listener, 1, ALWAYS
    if index < 3:
        yield "portwatch_port_connections", listener, 1234, ALWAYS
        yield "portwatch_agent_degraded", node | {"limit_kind": "privileges"}, 1, ALWAYS
        yield "portwatch_agent_omitted", node | {"limit_kind": "refusals"}, 1, ALWAYS
        yield from finding("AcceptQueueFull", "", node | party("owner", *INGRESS) | port(443), 150, closed=110)
        yield from finding("PortShadowed", "host-port", exporter | port(9101) | party("holder", *INGRESS), 12)


def of_fleet() -> Iterator[Series]:
    for cluster, indexes in CLUSTERS.items():
        source = {"cluster": cluster}
        yield "portwatch_controller_info", source, 1, ALWAYS
        yield "portwatch_controller_judging", source, cluster.startswith("production"), ALWAYS
        yield "portwatch_controller_agents_wanted", source, len(indexes), ALWAYS
        for index in indexes:
            yield from of_node(cluster, index)
    service = {"cluster": "gke_acme_europe-west1_staging"} | party("owner", INGRESS[0], "Service", INGRESS[2]) | port(8443)
    yield from finding("ServiceUnreachable", "loopback", service, 40)


for metric, attributes, value, minutes in sorted(of_fleet(), key=lambda series: series[0]):
    pairs = ",".join(f'{key}="{text}"' for key, text in attributes.items() if text)
    print("".join(f"{metric}{{{pairs}}} {float(value)} {NOW - 60 * minute}\n" for minute in minutes), end="")
print("# EOF")
