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
NODES = "{{ $value }} node{{ if ne $value 1.0 }}s{{ end }}"
ON_NODES = f"{{{{ if gt $value 0.0 }}}} on {NODES}{{{{ end }}}}"
ITS_NODE = "{{ $labels.k8s_node_name }}"


def of_finding(reason: str, labels: list[str], description: str, is_grouped: bool) -> Alert:
    def findings(matcher: str) -> str:
        return q.live("portwatch_finding_open", f'finding_reason="{reason}"', matcher)

    if is_grouped:
        query = q.node_counts(["cluster", *labels], lambda matcher: q.across_nodes(findings(matcher)))
    else:
        query = q.by("max", ["cluster", *labels, NODE], findings(""))
    query = q.copied(query, "namespace", "owner_namespace")
    return Alert(f"Portwatch{reason}", query, WARNINGS[reason].summary, description, reason.lower())


def of_the_first_release(is_grouped: bool) -> list[Alert]:
    """These are one for each node, unless they are grouped."""
    place = NODES if is_grouped else ITS_NODE
    on_any = ON_NODES if is_grouped else "{{ with $labels.k8s_node_name }} on {{ . }}{{ end }}"
    # A sandboxed pod is somebody's choice, and nothing to mend.
    limits = q.by("max", ["cluster", NODE, "limit_kind"], q.live("portwatch_agent_degraded", 'limit_kind!="sandboxed-pod"'))

    def of_agents(query: str, *labels: str) -> str:
        return q.by("count", ["cluster", *labels], query) if is_grouped else query

    return [
        of_finding(
            "PortConflict", [*PORT, "finding_cause", *OWNER, *HOLDER],
            f"{{{{ $labels.owner_kind }}}} {party('owner')} cannot bind "
            f"{{{{ if $labels.network_local_port }}}}{ITS_PORT}{{{{ else }}}}a socket{{{{ end }}}} on {place}.{HOLDER_NOTE}",
            is_grouped,
        ),
        of_finding(
            "PortShadowed", [*PORT, *OWNER, *HOLDER],
            f"{{{{ $labels.holder_kind }}}} {party('holder')} takes the traffic of {{{{ $labels.owner_name }}}} on {ITS_PORT}{on_any}.",
            is_grouped,
        ),
        of_finding(
            "EphemeralPortsLow", OWNER,
            f"A network namespace on {place} uses 80% of its ephemeral range. Top owner: "
            '{{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ or $labels.owner_name "unknown" }}',
            is_grouped,
        ),
        Alert(
            "PortwatchAgentMissing", of_agents(q.missing_agents()), "A portwatch agent sends no metrics.",
            f"No portwatch agent reports from {place}, so port faults there may go unseen.", "agent-missing", "10m",
        ),
        Alert(
            "PortwatchAgentDegraded", of_agents(limits, "limit_kind"), "A portwatch agent cannot see everything.",
            f"The agent on {place} is limited ({{{{ $labels.limit_kind }}}}). Its log and its PortMap say why.",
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
    description = f"{{{{ $labels.owner_kind }}}} {party('owner')}{port}{ON_NODES}: {what}{HOLDER_NOTE}"
    return of_finding(reason, [*PORT, "finding_cause", *OWNER, *HOLDER], description, is_grouped=True)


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
            "PortwatchControllerBlind", f"({q.judging()}) == 0", "The portwatch controller has stopped judging.",
            "One of the controller's watches is broken, so its findings neither open nor close. Its log says which.",
            "controller-blind", "5m",
        ),
        Alert(
            "PortwatchControllerMissing", q.missing_controllers(), "The portwatch controller sends no metrics.",
            "No portwatch controller reports, so faults of Services and Pending pods go unseen.", "controller-blind", "10m",
        ),
    ]


def rules(is_grouped: bool) -> str:
    first = of_the_first_release(is_grouped)
    later = [of_reason(it) for it in WARNINGS if all(alert.name != f"Portwatch{it}" for alert in first)]
    lines = ["# Written by deploy/monitoring/generate.py. Change that, not this file.", "groups:", "  - name: portwatch", "    rules:"]
    for alert in first + later + of_portwatch_itself():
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
