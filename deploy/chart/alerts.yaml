groups:
  - name: portwatch
    rules:
      - alert: PortwatchPortConflict
        # A series that is pushed ends with a 0.
        expr: |
          max by (k8s_node_name, network_transport, network_local_port, finding_cause,
                  owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name)
            (portwatch_finding_open{finding_reason="PortConflict"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A program cannot bind its port.
          description: >-
            {{ $labels.owner_kind }} {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ $labels.owner_name }}
            cannot bind {{ $labels.network_transport }} port {{ $labels.network_local_port }} on {{ $labels.k8s_node_name }}.
            {{- with $labels.holder_kind }} Holder: {{ . }}{{ end }}
            {{- with $labels.holder_name }} {{ with $labels.holder_namespace }}{{ . }}/{{ end }}{{ . }}{{ end }}
          runbook_url: docs/findings.md#portconflict
      - alert: PortwatchPortShadowed
        expr: |
          max by (k8s_node_name, network_transport, network_local_port,
                  owner_namespace, owner_kind, owner_name, holder_namespace, holder_kind, holder_name)
            (portwatch_finding_open{finding_reason="PortShadowed"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A NAT rule takes a listener's traffic.
          description: >-
            {{ $labels.holder_kind }} {{ $labels.holder_namespace }}/{{ $labels.holder_name }} takes the traffic of
            {{ $labels.owner_name }} on {{ $labels.network_transport }} port {{ $labels.network_local_port }}
            {{- with $labels.k8s_node_name }} on {{ . }}{{ end }}.
          runbook_url: docs/findings.md#portshadowed
      - alert: PortwatchEphemeralPortsLow
        expr: |
          max by (k8s_node_name, owner_namespace, owner_kind, owner_name)
            (portwatch_finding_open{finding_reason="EphemeralPortsLow"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Ephemeral ports are running out.
          description: >-
            A network namespace on {{ $labels.k8s_node_name }} uses 80% of its ephemeral range. Top owner:
            {{ with $labels.owner_namespace }}{{ . }}/{{ end }}{{ or $labels.owner_name "unknown" }}
          runbook_url: docs/findings.md#ephemeralportslow
      - alert: PortwatchAgentMissing
        # kube-state-metrics says which nodes should have an agent. Without it, those that had one in the last hour.
        expr: |
          (
            group by (k8s_node_name) (label_replace(
              kube_pod_info{created_by_name="portwatch-agent", node!=""}, "k8s_node_name", "$1", "node", "(.+)"))
            or
            group by (k8s_node_name) (max_over_time(portwatch_agent_info[1h]))
              unless on () kube_pod_info{created_by_name="portwatch-agent"}
          ) unless on (k8s_node_name) portwatch_agent_info > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A portwatch agent sends no metrics.
          description: No portwatch agent reports from {{ $labels.k8s_node_name }}, so port faults there may go unseen.
          runbook_url: docs/findings.md#agent-missing
      - alert: PortwatchAgentDegraded
        # A sandboxed pod is somebody's choice, and nothing to mend.
        expr: max by (k8s_node_name, limit_kind) (portwatch_agent_degraded{limit_kind!="sandboxed-pod"}) > 0
        for: 10m
        labels:
          severity: info
        annotations:
          summary: A portwatch agent cannot see everything.
          description: >-
            The agent on {{ $labels.k8s_node_name }} is limited ({{ $labels.limit_kind }}). Its log and its PortMap say why.
          runbook_url: docs/findings.md#agent-degraded
