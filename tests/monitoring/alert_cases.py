"""Prints a test for promtool in which each alert fires and clears: scraped and pushed, with a cluster label and without.

    alert_cases.py RULE_FILE REASON...
"""

import json
import sys
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

Json = dict[str, object]
Labels = dict[str, str]

RULES, REASONS = sys.argv[1], sys.argv[2:]
NODES = [f"node-{number}" for number in range(300)]


class Setting(NamedTuple):
    """How the series reach Prometheus."""

    is_pushed: bool
    cluster: Labels

    def series(self, name: str, labels: Labels, values: str) -> Json:
        # A scrape gives each series the namespace of portwatch's own pod.
        source = {"job": "portwatch-agent"} if self.is_pushed else {"namespace": "portwatch", "pod": "agent"}
        return {"series": f"{name}{selector(labels | source | self.cluster)}", "values": values}

    def lasting(self, minutes: int) -> str:
        """A gauge that is pushed ends with a 0."""
        return f"1x{minutes} {'0' if self.is_pushed else 'stale'}"

    def silence(self, minutes: int) -> str:
        """Of a sender that has died. What it pushed lingers."""
        return f"_x{minutes}" if self.is_pushed else f"stale _x{minutes - 1}"

    def case(self, alert: str, series: list[Json], labels: Labels, minutes: tuple[int, int, int]) -> Json:
        """The alert is silent at the first of the minutes, fires once with these labels at the second, and has cleared at the third."""
        firing = f'ALERTS{{alertname="Portwatch{alert}", alertstate="firing"}}'
        labels |= self.cluster
        fires = [{"labels": selector(labels), "value": 1}]
        query = f"count by ({', '.join({*labels, 'cluster', 'namespace'})}) ({firing})"
        tests = [{"expr": query, "eval_time": f"{at}m", "exp_samples": it} for at, it in zip(minutes, [[], fires, []])]
        return {"name": f"{alert}, {self}", "interval": "1m", "input_series": series, "promql_expr_test": tests}


def selector(labels: Labels) -> str:
    return "{" + ", ".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def cases(it: Setting) -> Iterator[Json]:
    for reason in REASONS:
        nodes = NODES if reason == "BindFailed" else NODES[:3]
        fault = {"finding_reason": reason, "owner_namespace": "shop", "owner_kind": "DaemonSet", "owner_name": "web", "network_local_port": "80"}
        pods = [fault | {"k8s_node_name": node, "owner_pod": f"web-{node}"} for node in nodes]
        series = [it.series("portwatch_finding_open", pod, it.lasting(4)) for pod in pods]
        yield it.case(reason, series, {"namespace": "shop", "owner_name": "web"}, (1, 3, 5))

    static = {"finding_reason": "PortShared", "owner_namespace": "kube-system", "owner_static_pod": "haproxy"}
    pods = [static | {"k8s_node_name": node, "owner_name": f"haproxy-{node}"} for node in NODES[:3]]
    series = [it.series("portwatch_finding_open", pod, it.lasting(4)) for pod in pods]
    yield it.case("PortShared", series, {"namespace": "kube-system", "owner_name": "haproxy"}, (1, 3, 5))

    def agents(values: str, nodes: list[str]) -> list[Json]:
        return [it.series("portwatch_agent_info", {"k8s_node_name": node}, values) for node in nodes]

    away, there = f"1x4 {it.silence(20)} 1x5", "1x30"
    yield it.case("AgentMissing", agents(away, NODES[:2]) + agents(there, ["last"]), {}, (12, 22, 26))
    yield it.case("AllAgentsMissing", agents(away, NODES[:2]), {}, (12, 22, 26))
    limits = [it.series("portwatch_agent_degraded", {"k8s_node_name": node, "limit_kind": "ebpf"}, it.lasting(12)) for node in NODES[:2]]
    yield it.case("AgentDegraded", limits, {"limit_kind": "ebpf"}, (9, 11, 14))
    controller = [it.series("portwatch_controller_info", {}, there), it.series("portwatch_controller_judging", {}, "1 0x7 1x5")]
    yield it.case("ControllerBlind", controller, {}, (4, 7, 10))
    yield it.case("ControllerMissing", [it.series("portwatch_controller_info", {}, away)], {}, (12, 22, 26))


clusters: list[Labels] = [{}, {"cluster": "east"}]
settings = [Setting(*it) for it in product([False, True], clusters)]
print(json.dumps({"rule_files": [RULES], "tests": [case for it in settings for case in cases(it)]}))
