"""The dashboard `portwatch / Node`."""

import promql as q
from faults import CLUSTER, CLUSTER_CHOICE, PORT_COLUMN, STATUS, Findings, or_else, with_party, with_port
from panels import Column, Json, Panel, choice, graph, page, steps, table, texts, tile
from promql import NODE, OWNER, PORT

HERE = f'{NODE}="$node", {CLUSTER}'
AGENT = q.agents(HERE)
ADDRESS = "network_local_address"
NUMBER = [Column("network_local_port", "Port", 84, is_number=True), Column("network_transport", "Protocol", 90)]
OWNER_COLUMN = Column("owner", "Owner")


def agent() -> Panel:
    limits = f"group({q.live('portwatch_agent_degraded', HERE)})"
    states = texts({"1": "Watching", "2": "Limited"}, {"1": "green", "2": "orange"})
    return tile("Agent", "Whether this node's agent reports, and sees everything.", f"2 * {limits} or group({AGENT})",
                {"thresholds": steps("red"), "mappings": [states], "noValue": "Missing"})


def version() -> Panel:
    query = q.joined(q.by("group", ["portwatch_version", "ebpf_state"], AGENT), "text", ", ", "portwatch_version", "ebpf_state")
    return tile("Version and eBPF", "The agent's release, and its tracer's hook.", f"topk(1, {query}) or on () {q.replaced('vector(0)', 'text', 'Unknown')}",
                {"thresholds": steps("red", (1, "text"))}, name="{{text}}")


def port_map() -> Panel:
    labels = [*PORT, ADDRESS, "port_network", *OWNER, "owner_process"]
    bound = q.live("portwatch_port_bound", HERE)
    counted = q.by("max", labels, f"{q.series('portwatch_port_connections', HERE)} and {bound}")
    query = with_party(f"{counted} or -{q.by('group', labels, bound)}", "owner", "owner")
    query = q.replaced(q.joined(query, "address", " ", ADDRESS, "port_network"), "address", "$1", "address", "(.*) host")
    query = q.replaced(query, "address", "$1 (pod network)", "address", "(.*) pod")
    columns = [*NUMBER, Column("address", "Address"), OWNER_COLUMN, Column("owner_process", "Process", 170),
               Column("Value", "Connections", 120, options={"mappings": [texts({"-1": "-"})]})]
    return table("Port map", "What listens here. Ports that the kernel chose are left out, and only the host's TCP ports have a count.",
                 query, columns, "Port", 12)


def claims() -> Panel:
    query = q.by("group", [*PORT, "port_network", "claim_state", *OWNER], q.live("portwatch_port_claimed", HERE))
    states = {
        "host bound": "The pod listens on it.", "host unbound": "Nothing listens on it.",
        "pod bound": "NAT leads it to the pod's listener.", "pod unbound": "It leads to a pod that does not listen.",
    }
    query = with_party(q.worded(q.joined(query, "state", " ", "port_network", "claim_state"), "state", states), "owner", "owner")
    return table("Host port claims", "What the scheduler counts against this node.", or_else(query, AGENT, "No pod claims a host port here."),
                 [STATUS, *NUMBER, OWNER_COLUMN, Column("state", "State")], "Port", 6)


def refusals() -> Panel:
    query = with_port(with_party(q.by("group", [*PORT, *OWNER], q.live("portwatch_port_refusing", HERE)), "owner", "owner"))
    omitted = q.live("portwatch_agent_omitted", 'limit_kind="refusals"', HERE)
    query = or_else(query, omitted, "Not known: this node does not count them all. That needs eBPF and Linux 5.17.")
    panel = table("Refusals", "Closed ports that keep turning callers away. One with no owner is the host's.",
                  or_else(query, AGENT, "All is well: no port is seen turning callers away."),
                  [STATUS, PORT_COLUMN, OWNER_COLUMN], "Port", 6)
    return panel._replace(width=10)


def accept_queues() -> Panel:
    labels = [*PORT, ADDRESS, *OWNER]

    def of(figure: str) -> str:
        drops = q.live("portwatch_port_queue_drops", HERE)
        return q.by("max", labels, f"{q.series(f'portwatch_port_queue_{figure}', HERE)} and {drops}")

    def with_label(figure: str) -> str:
        names = ", ".join(labels)
        return f'* on ({names}) group_left ({figure}) count_values by ({names}) ("{figure}", {of(figure)})'

    query = q.joined(f"{of('drops')} {with_label('waiting')} {with_label('backlog')}", "queue", " of ", "waiting", "backlog")
    query = or_else(with_port(with_party(query, "owner", "owner")), AGENT, "All is well: no listener has dropped a connection.")
    panel = table("Accept queues", "The listeners that have ever dropped a connection. The kernel lets one more wait than the backlog.", query,
                  [STATUS, PORT_COLUMN, OWNER_COLUMN, Column("queue", "Waiting", 120), Column("Value", "Dropped", 96)], "Dropped", 6, is_falling=True)
    return panel._replace(width=14)


def graphs() -> list[Panel]:
    connections = q.by("sum", ["network_local_port"], q.by("max", ["network_local_port", ADDRESS], q.series("portwatch_port_connections", HERE)))
    share = f"max({q.series('portwatch_ephemeral_busiest_peer', HERE)}) / max({q.live('portwatch_ephemeral_limit', HERE)})"
    failures = q.by("sum", ["error_type"], f"rate({q.series('portwatch_bind_failures_total', HERE)}[$__rate_interval])")
    return [
        graph("Connections", "Established connections to each host TCP port that has some.",
              {f"{connections} > 0": "{{network_local_port}}", f"sum({connections})": "all"}, {"unit": "none", "decimals": 0}),
        graph("Ephemeral range use", "The share of the host's range that connections to its busiest peer use. At 100% they fail.",
              {share: "busiest peer"}, {"unit": "percentunit", "max": 1}),
        graph("Failed binds", "Failed bind and listen calls a minute, harmless ones included. It needs eBPF.",
              {f"60 * {failures}": "{{error_type}}"}, {"unit": "short", "noValue": "No data: it needs an agent with eBPF."}),
    ]


def dashboard() -> Json:
    findings = Findings(AGENT, HERE)
    variables = [CLUSTER_CHOICE, choice("node", "Node", f"label_values(portwatch_agent_info{{{CLUSTER}}}, {NODE})", has_all=False)]
    cut = f"sum({q.by('max', ['metric_name'], q.series('portwatch_series_cut', HERE))})"
    panels = [
        findings.count("Warnings", "Faults that hurt on this node now.", "warning", "red"),
        agent(),
        version(),
        tile("Rows left out", "Ports and findings that a cap leaves out of this page.", cut,
             {"thresholds": steps("red", (0, "text"), (1, "orange")), "noValue": "Unknown"}),
        findings.table("Findings", "Warnings and risks that are open on this node.", "warning|risk", "All is well: no finding is open on this node.", 9),
        port_map(),
        refusals(),
        accept_queues(),
        claims(),
        findings.history(7),
        *graphs(),
    ]
    return page("Node", "Cluster", variables, panels)
