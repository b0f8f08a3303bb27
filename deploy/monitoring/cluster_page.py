"""The dashboard `portwatch / Cluster`."""

import promql as q
from faults import (CLUSTER, CLUSTER_CHOICE, CLUSTER_COLUMN, CONTEXT, IN_ITS_CLUSTER, PORT_COLUMN, STATUS, Findings,
                    or_else, with_cluster_for_links, with_party, with_port)
from panels import Column, Json, Panel, choice, link, page, steps, table, text_box, texts, tile
from promql import NODE, OWNER, PORT

AGENTS = q.agents(CLUSTER)
TO_NODE = Column(NODE, "Node", options=link("Show this node", f"/d/portwatch-node?var-node=${{__value.raw:percentencode}}&{IN_ITS_CLUSTER}&{CONTEXT}"))
# The id of the panel that a fault's count of nodes leads to.
NODES_PANEL = 8


def nodes_watched() -> Panel:
    watched = f"(sum({q.watched(CLUSTER)}) or vector(0))"
    # A node that has just been removed still reports for a moment, and must not make up for one of another cluster.
    lacking = f"({q.wanted(CLUSTER)}) - on (cluster) ({q.watched(CLUSTER)} or 0 * ({q.wanted(CLUSTER)}))"
    lacking = f"(sum(clamp_min({lacking}, 0)) or vector(0))"
    is_whole = f"({watched} > bool 0) * ({lacking} == bool 0)"
    counts = f'count_values("watched", {watched}) * on () group_left (wanted) count_values("wanted", {watched} + {lacking})'
    named = q.replaced(q.joined(f"{counts} * on () group_left () ({is_whole})", "text", " of ", "watched", "wanted"), "text", "None", "text", "0 of 0")
    return tile("Nodes watched", "Nodes whose agent reports, out of those that should have one.", named,
                {"thresholds": steps("red", (1, "green"))}, name="{{text}}")


def controller() -> Panel:
    worst = f"min(0 * ({q.missing_controllers(CLUSTER)}) - 1 or {q.judging(CLUSTER)}) or 0 * group({AGENTS}) + 2"
    states = texts({"-1": "Missing", "0": "Blind", "1": "Judging", "2": "Not installed"}, {"-1": "red", "0": "red", "1": "green", "2": "orange"})
    return tile("Controller", "It finds the faults of Services and Pending pods. While a watch is broken it is blind, and its findings are old.",
                worst, {"thresholds": steps("red"), "mappings": [states], "noValue": "Unknown"})


def troubled_agents() -> Panel:
    nodes = ["cluster", NODE]
    missing = q.replaced(q.missing_agents(CLUSTER), "trouble", "missing")
    limited = q.copied(q.by("group", [*nodes, "limit_kind"], q.live("portwatch_agent_degraded", CLUSTER)), "trouble", "limit_kind")
    off = q.replaced(q.by("group", nodes, q.live("portwatch_agent_info", 'ebpf_state="disabled"', CLUSTER)), "trouble", "disabled")
    words = {
        "missing": "It sends no metrics, so nothing there is watched.",
        "disabled": "eBPF is turned off, so conflicts are only inferred.",
        "ebpf": "It cannot load eBPF, so conflicts are only inferred.",
        "socket-options": "It cannot read sockets' options.",
        "privileges": "It lacks a privilege, and misses some pods or holders.",
        "sock-diag": "It cannot read every socket.",
        "sandboxed-pod": "It cannot see into a gVisor or Kata pod.",
        "api-server": "It cannot reach the API server, so Events are late.",
        "port-map": "It cannot write its PortMap.",
    }
    query = q.replaced(q.replaced(f"{missing} or {limited} or {off}", "section", "agent-degraded"), "section", "agent-missing", "trouble", "missing")
    trouble = Column("trouble", "Trouble", options=link("The fix", "${manual:raw}#${__data.fields.section}", is_outside=True))
    return table("Agents in trouble", "Those that are missing, or cannot see everything. The agent's log says why.",
                 or_else(with_cluster_for_links(q.worded(query, "trouble", words)), AGENTS, "All is well: no agent is known to be missing or limited."),
                 [STATUS, CLUSTER_COLUMN, TO_NODE, trouble, Column("section"), Column("in_cluster")], "Node", 6)


def who_has_the_port() -> Panel:
    def uses(metric: str, word: str) -> str:
        return q.replaced(q.live(metric, 'network_local_port=~"$port"', 'owner_namespace=~"$namespace"', CLUSTER), "use", word)

    labels = ["cluster", *PORT, "use", "port_network", *OWNER, "owner_process"]
    both = f"{uses('portwatch_port_bound', 'listener')} or {uses('portwatch_port_claimed', 'hostPort')}"
    both = q.copied(both, "owner_name", "owner_static_pod")
    counted = with_port(with_party(q.by("count", labels, q.by("group", [*labels, NODE], both)), "owner", "owner"))
    counted = or_else(counted, AGENTS, "No watched node has this port.")
    columns = [STATUS, CLUSTER_COLUMN, PORT_COLUMN, Column("use", "Use", 96), Column("port_network", "Network", 96),
               Column("owner", "Owner"), Column("owner_process", "Process", 160), Column("Value", "Nodes", 72)]
    return table("Who has port $port", "Type a port, or a pattern such as 80|443, in the box at the top.", counted, columns, "Port", 6)


def failing_calls() -> Panel:
    labels = ["cluster", *OWNER, "callee_namespace", "callee_kind", "callee_name", "call_cause"]
    calls = q.by("max", labels, q.live("portwatch_calls_failing", 'owner_namespace=~"$namespace"', CLUSTER))
    named = with_party(with_party(calls, "caller", "owner"), "callee", "callee")
    # Only a controller that is judging knows of none.
    named = or_else(named, f"({q.judging(CLUSTER)}) > 0", "No call that fits the filters is seen to keep failing.")
    columns = [STATUS, CLUSTER_COLUMN, Column("caller", "Caller"), Column("callee", "Callee"), Column("call_cause", "Cause", 180),
               Column("Value", "Calls", 72)]
    return table("Failing calls", "Calls that keep failing, also those that get no Event. Follow one with kubectl portwatch why CALLEE --from CALLER.",
                 named, columns, "Caller", 8)


def dashboard() -> Json:
    findings = Findings(AGENTS, CLUSTER, 'owner_namespace=~"$namespace"', 'finding_reason=~"$reason"', name="$name")
    to_nodes = link("Show its nodes", f"/d/portwatch-cluster?viewPanel={NODES_PANEL}&{IN_ITS_CLUSTER}&var-reason=${{__data.fields.finding_reason}}"
                    f"&var-name=${{__data.fields.owner_name:percentencode}}&${{namespace:queryparam}}&{CONTEXT}")
    variables = [
        CLUSTER_CHOICE,
        choice("namespace", "Namespace", f"label_values(portwatch_finding_open{{{CLUSTER}}}, owner_namespace)"),
        choice("reason", "Reason", f"label_values(portwatch_finding_open{{{CLUSTER}}}, finding_reason)"),
        choice("name", "Name", f'query_result({q.by("group", ["owner_name"], q.across_nodes(q.seen("portwatch_finding_open", "$__range", CLUSTER)))})')
        | {"regex": '/owner_name="(.*)"/'},
        text_box("port", "Port", "10250"),
    ]
    panels = [
        findings.count("Warnings", "Faults that hurt now. One fault counts once, on however many nodes.", "warning", "red"),
        findings.count("Risks", "Ports that will fail one day.", "risk", "yellow"),
        nodes_watched(),
        controller(),
        findings.table("What is wrong", "One row for each fault. Its Event has the whole story: kubectl portwatch findings NAME.",
                       "warning", "All is well: no Warning that fits the filters is open on the nodes that are watched.", 11, to_nodes),
        findings.history(8),
        findings.table("What will go wrong", "One row for each risk of a workload.",
                       "risk", "All is well: no risk that fits the filters is open on the nodes that are watched.", 8, to_nodes),
        findings.nodes("Nodes with findings", "Each node of the faults above.",
                       "No watched node has a finding that fits the filters. A Service's fault is on no node.", TO_NODE, 7),
        failing_calls(),
        troubled_agents(),
        who_has_the_port(),
    ]
    assert panels[NODES_PANEL - 1].json["title"] == "Nodes with findings"
    return page("Cluster", "Node", variables, panels)
