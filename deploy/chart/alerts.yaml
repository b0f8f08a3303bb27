# Written by deploy/monitoring/generate.py. Change that, not this file.
groups:
  - name: portwatch
    rules:
      - alert: PortwatchPortConflict
        expr: |
          label_replace(max by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (portwatch_finding_open{finding_reason="PortConflict"} > 0), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A program cannot bind its port.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }} cannot bind {{ if $labels.network_local_port }}{{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ else }}a socket{{ end }} on {{ $labels.k8s_node_name }}.{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#portconflict
      - alert: PortwatchPortShadowed
        expr: |
          label_replace(max by (cluster, network_transport, network_local_port, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (portwatch_finding_open{finding_reason="PortShadowed"} > 0), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A NAT rule takes a listener's traffic.
          description: "{{ $labels.holder_kind }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ $labels.holder_name }} takes the traffic of {{ $labels.owner_name }} on {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ with $labels.k8s_node_name }} on {{ . }}{{ end }}."
          runbook_url: docs/findings.md#portshadowed
      - alert: PortwatchEphemeralPortsLow
        expr: |
          label_replace(max by (cluster, owner_namespace, owner_kind, owner_name, k8s_node_name) (portwatch_finding_open{finding_reason="EphemeralPortsLow"} > 0), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Ephemeral ports are running out.
          description: "A network namespace on {{ $labels.k8s_node_name }} uses 80% of its ephemeral range. Top owner: {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ or $labels.owner_name \"unknown\" }}"
          runbook_url: docs/findings.md#ephemeralportslow
      - alert: PortwatchAgentMissing
        expr: |
          (group by (cluster, k8s_node_name) (label_replace(kube_pod_info{created_by_name="portwatch-agent", node!=""}, "k8s_node_name", "$1", "node", "(.+)")) or group by (cluster, k8s_node_name) (max_over_time(portwatch_agent_info[1h])) unless on (cluster) kube_pod_info{created_by_name="portwatch-agent", node!=""}) unless on (cluster, k8s_node_name) portwatch_agent_info > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A portwatch agent sends no metrics.
          description: "No portwatch agent reports from {{ $labels.k8s_node_name }}, so port faults there may go unseen."
          runbook_url: docs/findings.md#agent-missing
      - alert: PortwatchAgentDegraded
        expr: |
          max by (cluster, k8s_node_name, limit_kind) (portwatch_agent_degraded{limit_kind!="sandboxed-pod"} > 0)
        for: 10m
        labels:
          severity: info
        annotations:
          summary: A portwatch agent cannot see everything.
          description: "The agent on {{ $labels.k8s_node_name }} is limited ({{ $labels.limit_kind }}). Its log and its PortMap say why."
          runbook_url: docs/findings.md#agent-degraded
      - alert: PortwatchBindFailed
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="BindFailed", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="BindFailed"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A program may not bind its port.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: {{ if eq $labels.finding_cause \"EACCES\" }}No right to bind a low port. Use a high one, or lower ip_unprivileged_port_start.{{ else if eq $labels.finding_cause \"EADDRNOTAVAIL\" }}It binds an address that is not there. Bind the wildcard.{{ else if eq $labels.finding_cause \"EPERM\" }}A policy refused the bind. Use another port.{{ else }}A program may not bind its port. Its Event has the fix.{{ end }}{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#bindfailed
      - alert: PortwatchPortShared
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="PortShared", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="PortShared"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Unrelated programs share a port and its traffic.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: Unrelated programs share a port and its traffic. Move one of them to another port.{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#portshared
      - alert: PortwatchPortOrphaned
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="PortOrphaned", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="PortOrphaned"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A deleted pod's container still holds a port.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: A deleted pod's container still holds a port. Stop the container.{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#portorphaned
      - alert: PortwatchTrafficBeforeReady
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="TrafficBeforeReady", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="TrafficBeforeReady"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A restarted container gets traffic before it is Ready.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: A restarted container gets traffic before it is Ready. Open the port later.{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#trafficbeforeready
      - alert: PortwatchReadyWithoutListener
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="ReadyWithoutListener", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="ReadyWithoutListener"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A Ready pod has closed its port.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: {{ if eq $labels.finding_cause \"never-opened\" }}A Ready pod has not opened its port. Add a readiness probe.{{ else }}A Ready pod has closed its port. Restart it, and add a readiness probe.{{ end }}{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#readywithoutlistener
      - alert: PortwatchPortUnreachable
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="PortUnreachable", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="PortUnreachable"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A probe or a hostPort reaches no listener.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: {{ if eq $labels.finding_cause \"loopback\" }}The probed port is open only on loopback. Listen on 0.0.0.0.{{ else if eq $labels.finding_cause \"other-family\" }}The probed port is open only in the other IP family. Listen on [::] in both families.{{ else if eq $labels.finding_cause \"other-port\" }}The probed port is closed, and another is open. Correct the probe.{{ else if eq $labels.finding_cause \"host-port\" }}Its hostPort leads to no listener. Correct the port or the address.{{ else }}A probe or a hostPort reaches no listener. Its Event has the fix.{{ end }}{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#portunreachable
      - alert: PortwatchServiceUnreachable
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="ServiceUnreachable", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="ServiceUnreachable"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A Service's callers are turned away.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: {{ if eq $labels.finding_cause \"no-listener\" }}Callers are turned away: the pods listen elsewhere. Correct targetPort.{{ else if eq $labels.finding_cause \"loopback\" }}Callers are turned away: the pods listen on loopback. Listen on 0.0.0.0.{{ else if eq $labels.finding_cause \"other-family\" }}Callers are turned away: the pods have the other IP family. Listen on [::] in both families.{{ else }}A Service's callers are turned away. Its Event has the fix.{{ end }}{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#serviceunreachable
      - alert: PortwatchHostPortBroken
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="HostPortBroken", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="HostPortBroken"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Calls to a hostPort do not reach its pod.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: {{ if eq $labels.finding_cause \"no-rule\" }}Its hostPort has lost its NAT rule. Delete the pod.{{ else if eq $labels.finding_cause \"stale-rule\" }}Its hostPort leads to a dead pod. Delete the old rule.{{ else if eq $labels.finding_cause \"stale-conntrack\" }}Old flows to its hostPort lead to a dead pod. Delete them from conntrack.{{ else }}Calls to a hostPort do not reach its pod. Its Event has the command.{{ end }}{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#hostportbroken
      - alert: PortwatchAcceptQueueFull
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="AcceptQueueFull", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="AcceptQueueFull"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A server's accept queue overflows.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: A server's accept queue overflows. Restart it if it hangs, or raise its backlog.{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#acceptqueuefull
      - alert: PortwatchHostPortBlocked
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="HostPortBlocked", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="HostPortBlocked"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A pod is Pending for a host port.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: {{ if eq $labels.finding_cause \"claimed\" }}Pending, as another pod claims its host port. Move one to another port or node.{{ else if eq $labels.finding_cause \"replica\" }}Pending, as each node has a replica. Lower the replicas, or add a node.{{ else if eq $labels.finding_cause \"rollout\" }}Pending, as the old pod has its host port. Stop old pods first.{{ else }}A pod is Pending for a host port. Move one of them to another port.{{ end }}{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#hostportblocked
      - alert: PortwatchInvalidIgnore
        expr: |
          label_replace(count by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name, k8s_node_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="InvalidIgnore", k8s_node_name!=""} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)"))) or 0 * group by (cluster, network_transport, network_local_port, finding_cause, owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name) (label_replace(label_replace(portwatch_finding_open{finding_reason="InvalidIgnore"} > 0, "owner_name", "$1", "owner_static_pod", "(.+)"), "holder_name", "$1", "holder_static_pod", "(.+)")), "namespace", "$1", "owner_namespace", "(.+)")
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: An ignore annotation is malformed, and silences nothing.
          description: "{{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}{{ if $labels.network_local_port }}, {{ $labels.network_transport }} port {{ $labels.network_local_port }}{{ end }}{{ if gt $value 0.0 }} on {{ $value }} node{{ if ne $value 1.0 }}s{{ end }}{{ end }}: An ignore annotation is malformed, and silences nothing. Correct it.{{ with $labels.holder_kind }} Holder: {{ . }}{{ end }}{{ with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}"
          runbook_url: docs/findings.md#invalidignore
      - alert: PortwatchAllAgentsMissing
        expr: |
          group by (cluster) (max_over_time(portwatch_agent_info[1d]) or portwatch_controller_info > 0 or kube_pod_info{created_by_name="portwatch-agent", node!=""}) unless on (cluster) portwatch_agent_info > 0 or absent(group by (cluster) (max_over_time(portwatch_agent_info[1d]) or portwatch_controller_info > 0 or kube_pod_info{created_by_name="portwatch-agent", node!=""}))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No portwatch agent sends metrics.
          description: "No portwatch agent reports, so no port fault can alert."
          runbook_url: docs/findings.md#agent-missing
      - alert: PortwatchControllerBlind
        expr: |
          (max by (cluster) (portwatch_controller_judging) or group by (cluster) (portwatch_controller_info > 0)) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The portwatch controller has stopped judging.
          description: "One of the controller's watches is broken, so its findings neither open nor close. Its log says which."
          runbook_url: docs/findings.md#controller-blind
      - alert: PortwatchControllerMissing
        expr: |
          group by (cluster) (max_over_time(portwatch_controller_info[1h]) or kube_pod_info{created_by_name=~"portwatch-controller-.+"}) unless on (cluster) portwatch_controller_info > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The portwatch controller sends no metrics.
          description: "No portwatch controller reports, so faults of Services and Pending pods go unseen."
          runbook_url: docs/findings.md#controller-blind
