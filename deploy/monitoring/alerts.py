"""The alerting rules."""

import json
from typing import NamedTuple

import promql as q
from promql import HOLDER, NODE, OWNER, PORT
from wording import WARNINGS


class Alert(NamedTuple):
    """One rule. `section` is that of `docs/findings.md`."""

    name: str
    query: str
    summary: str
    description: str
    section: str
    wait: str = "2m"
    severity: str = "warning"


def party(role: str) -> str:
    return f"{{{{ with $labels.{role}_namespace }}}}{{{{ . }}}}/{{{{ end }}}}{{{{ $labels.{role}_name }}}}"


ITS_PORT = "{{ $labels.network_transport }} port {{ $labels.network_local_port }}"
HOLDER_NOTE = (
    "{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}"
    "{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
)
# How many of its nodes a description names.
NAMED_NODES = 3


def same(labels: list[str]) -> str:
    """A template's expression for the matchers that choose what has the alert's own labels."""
    matchers = ", ".join(f"{it}=%q" for it in labels)
    return f"(printf `{matchers}` {' '.join(f'$labels.{it}' for it in labels)})"


def nodes_of(query: str, *arguments: str) -> str:
    """`5 nodes (a, b, c, ...)`. The query is a format for printf.

    The description asks for the names itself. In a label they would make it a new alert whenever a node joins or leaves.
    """
    found = f'printf `{q.by("group", [NODE], query)}` {" ".join(arguments)} | query | sortByLabel `{NODE}`'
    name = f"{{{{ if $index }}}}, {{{{ end }}}}{{{{ label `{NODE}` $node }}}}"
    first = f"{{{{ if lt $index {NAMED_NODES} }}}}{name}{{{{ else if eq $index {NAMED_NODES} }}}}, ...{{{{ end }}}}"
    names = f"{{{{ range $index, $node := {found} }}}}{first}{{{{ end }}}}"
    return f"{{{{ $value }}}} node{{{{ if ne $value 1.0 }}}}s{{{{ end }}}} ({names})"


def findings(reason: str, *matchers: str) -> str:
    return q.live("portwatch_finding_open", f'finding_reason="{reason}"', *matchers)


def on_nodes(reason: str, labels: list[str]) -> str:
    """` on 2 nodes (a, b)`, or nothing for a fault on no single node."""
    def named(role: str, argument: int) -> str:
        """The alert has a static pod under the name that its copies share."""
        name, static = f"%[{argument}]q", f"{role}_static_pod"
        as_it_is, as_a_copy = f'{role}_name={name}, {static}=""', f'{static}={name}, {static}!=""'
        return f"({findings(reason, '%[1]s', as_it_is)} or {findings(reason, '%[1]s', as_a_copy)})"

    roles = [it for it in ("owner", "holder") if f"{it}_name" in labels]
    names = [f"{it}_name" for it in roles]
    query = " and ".join(named(role, argument) for argument, role in enumerate(roles, 2))
    others = same(["cluster", *(it for it in labels if it not in names)])
    nodes = nodes_of(query, f'(print `{q.ON_A_NODE}, ` {others})', *(f"$labels.{it}" for it in names))
    return f"{{{{ if gt $value 0.0 }}}} on {nodes}{{{{ end }}}}"


def of_finding(reason: str, labels: list[str], before_nodes: str, after_nodes: str) -> Alert:
    query = q.node_counts(["cluster", *labels], lambda matcher: q.across_nodes(findings(reason, matcher)))
    query = q.copied(query, "namespace", "owner_namespace")
    description = f"{before_nodes}{on_nodes(reason, labels)}{after_nodes}"
    return Alert(f"Portwatch{reason}", query, WARNINGS[reason].summary, description, WARNINGS[reason].section)


def with_own_wording() -> list[Alert]:
    return [
        of_finding(
            "PortConflict", [*PORT, "finding_cause", *OWNER, *HOLDER],
            f"{{{{ $labels.owner_kind }}}} {party('owner')} cannot bind "
            f"{{{{ if $labels.network_local_port }}}}{ITS_PORT}{{{{ else }}}}a socket{{{{ end }}}}",
            f".{HOLDER_NOTE}",
        ),
        of_finding(
            "PortShadowed", [*PORT, *OWNER, *HOLDER],
            f"{{{{ $labels.holder_kind }}}} {party('holder')} takes the traffic of {{{{ $labels.owner_name }}}} on {ITS_PORT}",
            ".",
        ),
        of_finding(
            "EphemeralPortsLow", OWNER,
            "A network namespace",
            " uses 80% of its ephemeral range. Top owner: "
            '{{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ or $labels.owner_name "unknown" }}',
        ),
    ]


def of_agents() -> list[Alert]:
    def limits(matcher: str = "") -> str:
        # A sandboxed pod is somebody's choice, and nothing to mend.
        return q.by("max", ["cluster", NODE, "limit_kind"], q.live("portwatch_agent_degraded", 'limit_kind!="sandboxed-pod"', matcher))

    one_limit = ["cluster", "limit_kind"]
    return [
        Alert(
            "PortwatchAgentMissing", q.by("count", ["cluster"], q.missing_agents()), "A portwatch agent sends no metrics.",
            f"No portwatch agent reports from {nodes_of(q.missing_agents('%[1]s'), same(['cluster']))}, so port faults there may go unseen.",
            "agent-missing", "10m",
        ),
        Alert(
            "PortwatchAgentDegraded", q.by("count", one_limit, limits()), "A portwatch agent cannot see everything.",
            f"The agent on {nodes_of(limits('%s'), same(one_limit))} is limited ({{{{ $labels.limit_kind }}}}). Its log and its PortMap say why.",
            "agent-degraded", "10m", "info",
        ),
    ]


def of_reason(reason: str) -> Alert:
    words = WARNINGS[reason]
    by_cause = "".join(
        f'{{{{ {"else " if index else ""}if eq $labels.finding_cause "{cause}" }}}}{text}'
        for index, (cause, text) in enumerate(words.causes.items())
    )
    usual = f"{words.summary} {words.fix}"
    what = f"{by_cause}{{{{ else }}}}{usual}{{{{ end }}}}" if by_cause else usual
    port = f"{{{{ if $labels.network_local_port }}}}, {ITS_PORT}{{{{ end }}}}"
    victim = f"{{{{ $labels.owner_kind }}}} {party('owner')}{port}"
    return of_finding(reason, [*PORT, "finding_cause", *OWNER, *HOLDER], victim, f": {what}{HOLDER_NOTE}")


def of_portwatch_itself() -> list[Alert]:
    signs = [q.seen("portwatch_agent_info", "1d"), q.live("portwatch_controller_info"), q.agent_pods()]
    known = q.by("group", ["cluster"], " or ".join(signs))
    # Once no cluster is known any longer, the alert goes on with no label.
    all_missing = f"{known} unless on (cluster) {q.agents()} or absent({known})"
    return [
        Alert(
            "PortwatchAllAgentsMissing", all_missing, "No portwatch agent sends metrics.",
            "No portwatch agent reports, so no port fault can alert.", "agent-missing", "10m",
        ),
        Alert(
            "PortwatchControllerBlind", f"{q.judging()} == 0", "The portwatch controller has stopped judging.",
            "One of the controller's watches is broken, so its findings neither open nor close. Its log says which.",
            "controller-blind", "5m",
        ),
        Alert(
            "PortwatchControllerMissing", q.missing_controllers(), "The portwatch controller sends no metrics.",
            "No portwatch controller reports, so faults of Services and Pending pods go unseen.", "controller-blind", "10m",
        ),
    ]


def rules() -> str:
    worded = with_own_wording()
    others = [of_reason(it) for it in WARNINGS if all(alert.name != f"Portwatch{it}" for alert in worded)]
    lines = ["# Written by deploy/monitoring/generate.py. Change that, not this file.", "groups:", "  - name: portwatch", "    rules:"]
    for alert in worded + of_agents() + others + of_portwatch_itself():
        lines += [
            f"      - alert: {alert.name}",
            f"        expr: |\n          {alert.query}",
            f"        for: {alert.wait}",
            f"        labels:\n          severity: {alert.severity}",
            f"        annotations:\n          summary: {alert.summary}",
            f"          description: {json.dumps(alert.description)}",
            f"          runbook_url: docs/findings.md#{alert.section}",
        ]
    return "\n".join(lines) + "\n"
