rule_files: [../../deploy/chart/alerts.yaml]
tests:
  - name: a conflict fires once for all of a workload's pods, and clears at its last 0
    interval: 1m
    input_series:
      - series: portwatch_finding_open{finding_reason="PortConflict", k8s_node_name="a", network_transport="tcp", network_local_port="8888", owner_kind="Deployment", owner_namespace="billing", owner_name="recorder", owner_pod="one", holder_kind="DaemonSet", holder_namespace="kube-system", holder_name="metrics"}
        values: 1x4 0
      - series: portwatch_finding_open{finding_reason="PortConflict", k8s_node_name="a", network_transport="tcp", network_local_port="8888", owner_kind="Deployment", owner_namespace="billing", owner_name="recorder", owner_pod="two", holder_kind="DaemonSet", holder_namespace="kube-system", holder_name="metrics"}
        values: 1x4 stale
      - series: portwatch_finding_open{finding_reason="PortInEphemeralRange", k8s_node_name="a"}
        values: 1x10
    alert_rule_test:
      - {alertname: PortwatchPortConflict, eval_time: 1m}
      - alertname: PortwatchPortConflict
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: billing, k8s_node_name: a, network_transport: tcp, network_local_port: "8888", owner_kind: Deployment, owner_namespace: billing, owner_name: recorder, holder_kind: DaemonSet, holder_namespace: kube-system, holder_name: metrics}
            exp_annotations:
              summary: A program cannot bind its port.
              description: "Deployment billing/recorder cannot bind tcp port 8888 on a. Holder: DaemonSet kube-system/metrics"
              runbook_url: docs/findings.md#portconflict
      - {alertname: PortwatchPortConflict, eval_time: 5m}

  - name: a shadowed port and a full ephemeral range
    interval: 1m
    input_series:
      - series: portwatch_finding_open{finding_reason="PortShadowed", k8s_node_name="a", network_transport="tcp", network_local_port="8081", owner_kind="Unit", owner_name="nginx.service", holder_kind="Pod", holder_namespace="web", holder_name="balancer"}
        values: 1x4 0
      - series: portwatch_finding_open{finding_reason="EphemeralPortsLow", k8s_node_name="a", owner_kind="Pod", owner_namespace="web", owner_name="proxy"}
        values: 1x4 0
    alert_rule_test:
      - alertname: PortwatchPortShadowed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, k8s_node_name: a, network_transport: tcp, network_local_port: "8081", owner_kind: Unit, owner_name: nginx.service, holder_kind: Pod, holder_namespace: web, holder_name: balancer}
            exp_annotations:
              summary: A NAT rule takes a listener's traffic.
              description: Pod web/balancer takes the traffic of nginx.service on tcp port 8081 on a.
              runbook_url: docs/findings.md#portshadowed
      - alertname: PortwatchEphemeralPortsLow
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: web, k8s_node_name: a, owner_kind: Pod, owner_namespace: web, owner_name: proxy}
            exp_annotations:
              summary: Ephemeral ports are running out.
              description: "A network namespace on a uses 80% of its ephemeral range. Top owner: web/proxy"
              runbook_url: docs/findings.md#ephemeralportslow
      - {alertname: PortwatchPortShadowed, eval_time: 5m}
      - {alertname: PortwatchEphemeralPortsLow, eval_time: 5m}

  - name: without kube-state-metrics, an agent that stops is missing until it returns
    interval: 1m
    input_series:
      - {series: 'portwatch_agent_info{k8s_node_name="a"}', values: 1x4 stale _x14 1x10}
      - {series: 'portwatch_agent_info{k8s_node_name="b"}', values: 1x30}
    alert_rule_test:
      - {alertname: PortwatchAgentMissing, eval_time: 14m}
      - alertname: PortwatchAgentMissing
        eval_time: 16m
        exp_alerts: &missing
          - exp_labels: {severity: warning, k8s_node_name: a}
            exp_annotations:
              summary: A portwatch agent sends no metrics.
              description: No portwatch agent reports from a, so port faults there may go unseen.
              runbook_url: docs/findings.md#agent-missing
      - {alertname: PortwatchAgentMissing, eval_time: 21m}

  - name: with kube-state-metrics, an agent that never started is missing and a node that was removed is not
    interval: 1m
    input_series:
      - {series: 'kube_pod_info{created_by_name="portwatch-agent", node="a"}', values: 1x30}
      - {series: 'kube_pod_info{created_by_name="portwatch-agent", node="removed"}', values: 1x4 stale}
      - {series: 'portwatch_agent_info{k8s_node_name="removed"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: PortwatchAgentMissing, eval_time: 20m, exp_alerts: *missing}

  - name: a degraded agent fires, and a sandboxed pod does not
    interval: 1m
    input_series:
      - {series: 'portwatch_agent_degraded{k8s_node_name="a", limit_kind="ebpf"}', values: 1x12 0}
      - {series: 'portwatch_agent_degraded{k8s_node_name="a", limit_kind="sandboxed-pod"}', values: 1x20}
    alert_rule_test:
      - alertname: PortwatchAgentDegraded
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: info, k8s_node_name: a, limit_kind: ebpf}
            exp_annotations:
              summary: A portwatch agent cannot see everything.
              description: The agent on a is limited (ebpf). Its log and its PortMap say why.
              runbook_url: docs/findings.md#agent-degraded
      - {alertname: PortwatchAgentDegraded, eval_time: 14m}

  - name: a fault's alert says on how many nodes it holds, and its cause in words
    interval: 1m
    input_series:
      - {series: 'portwatch_finding_open{finding_reason="HostPortBroken", finding_cause="no-rule", k8s_node_name="a", network_transport="tcp", network_local_port="80", owner_kind="DaemonSet", owner_namespace="edge", owner_name="ingress"}', values: 1x5}
      - {series: 'portwatch_finding_open{finding_reason="HostPortBroken", finding_cause="no-rule", k8s_node_name="b", network_transport="tcp", network_local_port="80", owner_kind="DaemonSet", owner_namespace="edge", owner_name="ingress"}', values: 1x5}
      - {series: 'portwatch_finding_open{finding_reason="ServiceUnreachable", finding_cause="loopback", network_transport="tcp", network_local_port="6379", owner_kind="Service", owner_namespace="shop", owner_name="cache"}', values: 1x5}
    alert_rule_test:
      - alertname: PortwatchHostPortBroken
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: edge, finding_cause: no-rule, network_transport: tcp, network_local_port: "80", owner_kind: DaemonSet, owner_namespace: edge, owner_name: ingress}
            exp_annotations:
              summary: Calls to a hostPort do not reach its pod.
              description: "DaemonSet edge/ingress, tcp port 80 on 2 nodes: Its hostPort has lost its NAT rule. Delete the pod."
              runbook_url: docs/findings.md#hostportbroken
      - alertname: PortwatchServiceUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, finding_cause: loopback, network_transport: tcp, network_local_port: "6379", owner_kind: Service, owner_namespace: shop, owner_name: cache}
            exp_annotations:
              summary: A Service's callers are turned away.
              description: "Service shop/cache, tcp port 6379: Callers are turned away: the pods listen on loopback. Listen on 0.0.0.0."
              runbook_url: docs/findings.md#serviceunreachable

  - name: losing every agent alerts for as long as it lasts, and one cluster's agents do not stand for another's
    interval: 10m
    input_series:
      - {series: 'portwatch_controller_info{cluster="east"}', values: 1x6}
      - {series: 'portwatch_agent_info{cluster="west", k8s_node_name="a"}', values: 1x6}
    promql_expr_test:
      - {expr: 'count by (cluster) (ALERTS{alertname="PortwatchAllAgentsMissing"})', eval_time: 31m, exp_samples: [{labels: '{cluster="east"}', value: 1}]}
      - {expr: 'count(ALERTS{alertname="PortwatchAllAgentsMissing", alertstate="firing"})', eval_time: 26h, exp_samples: [{value: 1}]}
