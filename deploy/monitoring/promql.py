"""The queries that the dashboards and the alerts share. Each works with and without a `cluster` label."""

from collections.abc import Callable

NODE = "k8s_node_name"
ON_A_NODE = f'{NODE}!=""'
PORT = ["network_transport", "network_local_port"]
OWNER = ["owner_namespace", "owner_kind", "owner_name"]
HOLDER = ["holder_namespace", "holder_kind", "holder_name"]
# Findings with these labels equal are one fault, whatever their pods and nodes.
FAULT = ["cluster", "finding_reason", "finding_cause", *PORT, *OWNER, *HOLDER]


def series(name: str, *matchers: str) -> str:
    chosen = ", ".join(it for it in matchers if it)
    return f"{name}{{{chosen}}}" if chosen else name


def live(name: str, *matchers: str) -> str:
    """A series that is pushed ends with a 0."""
    return f"{series(name, *matchers)} > 0"


def by(operation: str, labels: list[str], query: str) -> str:
    return f"{operation} by ({', '.join(labels)}) ({query})"


def replaced(query: str, label: str, text: str, source: str = "", pattern: str = "") -> str:
    return f'label_replace({query}, "{label}", "{text}", "{source}", "{pattern}")'


def copied(query: str, label: str, source: str) -> str:
    """Where the source is not empty."""
    return replaced(query, label, "$1", source, "(.+)")


def joined(query: str, label: str, separator: str, *sources: str) -> str:
    names = ", ".join(f'"{it}"' for it in sources)
    return f'label_join({query}, "{label}", "{separator}", {names})'


def worded(query: str, label: str, words: dict[str, str]) -> str:
    """The first pattern that matches gives the words. A value mapping will not do, as Grafana sizes a row by its raw text."""
    for pattern, text in words.items():
        query = replaced(query, label, text, label, pattern)
    return query


def across_nodes(findings: str) -> str:
    """A static pod is named after its node, and is one workload all the same."""
    return copied(copied(findings, "owner_name", "owner_static_pod"), "holder_name", "holder_static_pod")


def node_counts(labels: list[str], findings: Callable[[str], str]) -> str:
    """On how many nodes each fault holds: 0 for one on no single node, as a Service's is. `findings` takes a matcher."""
    on_nodes = by("group", [*labels, NODE], findings(ON_A_NODE))
    return f"{by('count', labels, on_nodes)} or 0 * {by('group', labels, findings(''))}"


def agents(cluster: str = "") -> str:
    return live("portwatch_agent_info", cluster)


def agent_pods(cluster: str = "") -> str:
    """From kube-state-metrics."""
    return series("kube_pod_info", 'created_by_name="portwatch-agent"', 'node!=""', cluster)


def seen(name: str, span: str, cluster: str = "") -> str:
    return f"max_over_time({series(name, cluster)}[{span}])"


def missing_agents(cluster: str = "") -> str:
    """kube-state-metrics says which nodes should have an agent. Without it, those that had one in the last hour."""
    nodes = ["cluster", NODE]
    with_a_pod = by("group", nodes, copied(agent_pods(cluster), NODE, "node"))
    lately = f"{by('group', nodes, seen('portwatch_agent_info', '1h', cluster))} unless on (cluster) {agent_pods(cluster)}"
    return f"({with_a_pod} or {lately}) unless on (cluster, {NODE}) {agents(cluster)}"


def count_of_nodes(query: str, label: str = NODE) -> str:
    return by("count", ["cluster"], by("group", ["cluster", label], query))


def watched(cluster: str = "") -> str:
    return count_of_nodes(agents(cluster))


def wanted_by_controller(cluster: str = "") -> str:
    return by("max", ["cluster"], live("portwatch_controller_agents_wanted", cluster))


def wanted(cluster: str = "") -> str:
    """How many nodes of each cluster should have an agent, by the best source that it has."""
    lately = count_of_nodes(seen("portwatch_agent_info", "1h", cluster))
    return f"{wanted_by_controller(cluster)} or {count_of_nodes(agent_pods(cluster), 'node')} or {lately}"


def judging(cluster: str = "") -> str:
    """1 or 0 for each cluster that has a controller."""
    return by("max", ["cluster"], series("portwatch_controller_judging", cluster))


def missing_controllers(cluster: str = "") -> str:
    pods = series("kube_pod_info", 'created_by_name=~"portwatch-controller-.+"', cluster)
    expected = by("group", ["cluster"], f"{seen('portwatch_controller_info', '1h', cluster)} or {pods}")
    return f"{expected} unless on (cluster) {live('portwatch_controller_info', cluster)}"
