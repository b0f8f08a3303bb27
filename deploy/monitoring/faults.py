"""The panels of findings, which both dashboards have."""

import promql as q
from panels import Column, Json, Panel, choice, link, steps, table, texts, tile, timeline
from promql import FAULT, NODE, OWNER, PORT
from wording import REASONS

CLUSTER = 'cluster=~"$cluster"'
CLUSTER_CHOICE = choice("cluster", "Cluster", "label_values(portwatch_agent_info, cluster)")
CLUSTER_COLUMN = Column("cluster", "Cluster")
CONTEXT = "${datasource:queryparam}&${__url_time_range}"
IN_ITS_CLUSTER = "var-cluster=${__data.fields.in_cluster:percentencode}"
PORT_COLUMN = Column("port", "Port", 96)
STATUS = Column("status", "Status")


def wrapped(query: str, label: str, letters: int) -> str:
    """Grafana breaks a line only at a space or a hyphen, so this breaks the runs that are too long for a column."""
    for _ in range(48 // letters):
        query = q.replaced(query, label, r"$1\n$2", label, rf"(?s)(.*?[^- \n]{{{letters}}})([^- \n]{{3}}.*)")
    return query


def with_party(query: str, label: str, role: str) -> str:
    """`web (Deployment in shop)`, or `sshd (Process)`. The name comes first, and a line can break after it."""
    query = q.joined(query, label, "/", f"{role}_namespace", f"{role}_kind", f"{role}_name")
    for shape, text in [("//", ""), ("/([^/]+)/", "$1"), ("/([^/]+)/(.+)", "$2 ($1)"), ("([a-z0-9-]+)/([A-Za-z]+)/(.+)", "$3 ($2 in $1)")]:
        query = q.replaced(query, label, text, label, shape)
    return wrapped(query, label, 24)


def with_port(query: str) -> str:
    """`8888/tcp`"""
    return q.replaced(q.joined(query, "port", "/", "network_local_port", "network_transport"), "port", "", "port", "/.*")


def with_cluster_for_links(query: str) -> str:
    return q.copied(q.replaced(query, "in_cluster", "All"), "in_cluster", "cluster")


def or_else(query: str, agents: str, words: str) -> str:
    """With no rows, a row of words, but only while an agent reports."""
    return f"{query} or on () {q.replaced(f'0 * group({agents})', 'status', words)}"


def in_words(query: str) -> str:
    words = {f"{name} {cause}": text for name, it in REASONS.items() for cause, text in it.causes.items()}
    words |= {f"{name} .*": f"{it.summary} {it.fix}" for name, it in REASONS.items()}
    query = q.worded(q.joined(query, "what", " ", "finding_reason", "finding_cause"), "what", words)
    query = q.copied(query, "section", "finding_reason")
    return with_cluster_for_links(with_port(with_party(with_party(query, "victim", "owner"), "holder", "holder")))


def what_columns() -> list[Column]:
    manual = link("What it means, and the fix", "${manual:raw}#${__data.fields.section}", is_outside=True)
    # Grafana measures only one cell of a row, and cuts a taller one. This leaves the height to the browser, which then draws every row.
    tall: Json = {"custom.cellOptions": {"type": "auto", "wrapText": True, "dynamicHeight": True}}
    return [
        Column("what", "What, and what to do", options=manual | tall),
        Column("victim", "Who suffers"),
        Column("holder", "Who holds"),
        PORT_COLUMN,
        Column("section", options={"mappings": [texts({name: it.section for name, it in REASONS.items()})]}),
        Column("in_cluster"),
    ]


class Findings:
    """The findings that some matchers choose. `agents` are those that would see them."""

    def __init__(self, agents: str, *matchers: str, name: str = "") -> None:
        self.agents, self.matchers, self.name = agents, matchers, name

    def of(self, metric: str, severity: str, shape: str = "{} > 0", matcher: str = "") -> str:
        """`shape` wraps each selector."""
        def chosen(*more: str) -> str:
            return shape.replace("{}", q.series(metric, f'finding_severity=~"{severity}"', *self.matchers, matcher, *more))

        if not self.name:
            return q.across_nodes(chosen())
        by_name, by_static_pod = f'owner_name=~"{self.name}"', f'owner_static_pod=~"{self.name}"'
        return q.across_nodes(f"({chosen(by_name)}) or ({chosen(by_static_pod)})")

    def open(self, severity: str, matcher: str = "") -> str:
        return self.of("portwatch_finding_open", severity, matcher=matcher)

    def since(self, severity: str, labels: list[str]) -> str:
        """In milliseconds."""
        times = f"{self.of('portwatch_finding_since_seconds', severity)} and {self.open(severity)}"
        return f"1000 * {q.by('min', labels, times)}"

    def count(self, title: str, description: str, severity: str, colour: str) -> Panel:
        query = f"count({q.by('group', FAULT, self.open(severity))}) or 0 * group({self.agents})"
        return tile(title, description, query, {"thresholds": steps("red", (0, "green"), (1, colour)), "noValue": "Unknown"})

    def table(self, title: str, description: str, severity: str, all_clear: str, height: int, nodes_link: Json | None = None) -> Panel:
        """With a link to its nodes, a fault has a count of them."""
        query, columns = self.since(severity, FAULT), what_columns()
        if nodes_link:
            counts = q.node_counts(FAULT, lambda matcher: self.open(severity, matcher))
            counts = f"count_values by ({', '.join(FAULT)}) (\"nodes\", {counts})"
            query = f"{counts} * on ({', '.join(FAULT)}) group_left () ({query})"
            nodes = Column("nodes", "Nodes", 66, options={"mappings": [texts({"0": "-"})]} | nodes_link, is_number=True)
            columns = [CLUSTER_COLUMN._replace(width=120), *columns, nodes, Column("finding_reason"), Column("owner_name")]
        since = Column("Value", "Since", 140, options={"unit": "dateTimeFromNow", "mappings": [texts({"0": "-"})]})
        query = or_else(wrapped(in_words(query), "cluster", 11), self.agents, all_clear)
        return table(title, description, query, [STATUS, *columns, since], "Since", height, is_falling=True)

    def nodes(self, title: str, description: str, all_clear: str, to_node: Column, height: int) -> Panel:
        on_nodes = q.by("group", ["cluster", NODE, "finding_reason", *PORT, *OWNER], self.open("warning|risk", q.ON_A_NODE))
        query = with_cluster_for_links(with_port(with_party(on_nodes, "victim", "owner")))
        columns = [STATUS, CLUSTER_COLUMN, to_node, Column("finding_reason", "Reason", 220), Column("victim", "Who suffers"),
                   PORT_COLUMN, Column("in_cluster")]
        return table(title, description, or_else(query, self.agents, all_clear), columns, "Node", height)

    def history(self, height: int) -> Panel:
        def rows(severity: str, state: int) -> str:
            # The first term catches what opens and closes between two steps, and the second bridges slow pushes.
            lately = self.of("portwatch_finding_open", severity, "max_over_time({}[$__interval]) > 0")
            faults = q.by("group", ["cluster", "finding_reason", *PORT, *OWNER], f"{lately} or {self.open(severity)}")
            named = q.replaced(q.joined(faults, "victim", "/", "owner_namespace", "owner_name"), "victim", "$1", "victim", "/(.*)")
            # Grafana cuts a long line at its start.
            line = q.joined(with_port(named), "line", " ", "cluster", "victim", "port", "finding_reason")
            return f"{state} * {q.by('group', ['line'], line)}"

        states = texts({"1": "Watched", "2": "Warning", "3": "Risk"}, {"1": "green", "2": "red", "3": "yellow"})
        queries = {f"group({self.agents})": "portwatch reports", rows("warning", 2): "{{line}}", rows("risk", 3): "{{line}}"}
        return timeline("History", "When each Warning (red) and risk (yellow) was open. Where the first row has a gap, nothing is known.",
                        queries, states, height)
