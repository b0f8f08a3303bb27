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
          - exp_labels: {severity: warning, namespace: billing, network_transport: tcp, network_local_port: "8888", owner_kind: Deployment, owner_namespace: billing, owner_name: recorder, holder_kind: DaemonSet, holder_namespace: kube-system, holder_name: metrics}
            exp_annotations:
              summary: A program cannot bind its port.
              description: "Deployment billing/recorder cannot bind tcp port 8888 on 1 node (a). Holder: DaemonSet kube-system/metrics"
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
          - exp_labels: {severity: warning, network_transport: tcp, network_local_port: "8081", owner_kind: Unit, owner_name: nginx.service, holder_kind: Pod, holder_namespace: web, holder_name: balancer}
            exp_annotations:
              summary: A NAT rule takes a listener's traffic.
              description: Pod web/balancer takes the traffic of nginx.service on tcp port 8081 on 1 node (a).
              runbook_url: docs/findings.md#portshadowed
      - alertname: PortwatchEphemeralPortsLow
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: web, owner_kind: Pod, owner_namespace: web, owner_name: proxy}
            exp_annotations:
              summary: Ephemeral ports are running out.
              description: "A network namespace on 1 node (a) uses 80% of its ephemeral range. Top owner: web/proxy"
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
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A portwatch agent sends no metrics.
              description: No portwatch agent reports from 1 node (a), so port faults there may go unseen.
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
          - exp_labels: {severity: info, limit_kind: ebpf}
            exp_annotations:
              summary: A portwatch agent cannot see everything.
              description: The agent on 1 node (a) is limited (ebpf). Its log and its PortMap say why.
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
              description: "DaemonSet edge/ingress, tcp port 80 on 2 nodes (a, b): Its hostPort has lost its NAT rule. Replace the pod."
              runbook_url: docs/findings.md#hostportbroken
      - alertname: PortwatchServiceUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, finding_cause: loopback, network_transport: tcp, network_local_port: "6379", owner_kind: Service, owner_namespace: shop, owner_name: cache}
            exp_annotations:
              summary: A Service's callers are turned away.
              description: "Service shop/cache, tcp port 6379: Callers are turned away: the pods listen on loopback. Listen on 0.0.0.0."
              runbook_url: docs/findings.md#serviceunreachable

  - name: a description names the first three nodes of its own fault, and none where it has closed
    interval: 1m
    input_series:
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="a", finding_reason="PortConflict", owner_kind="Pod", owner_name="web", holder_kind="Process", holder_name="sshd"}', values: 1 0x4}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="f", finding_reason="PortConflict", owner_kind="Pod", owner_name="web", holder_kind="Process", holder_name="sshd"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="e", finding_reason="PortConflict", owner_kind="Pod", owner_name="web", holder_kind="Process", holder_name="sshd"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="d", finding_reason="PortConflict", owner_kind="Pod", owner_name="web", holder_kind="Process", holder_name="sshd"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="c", finding_reason="PortConflict", owner_kind="Pod", owner_name="web", holder_kind="Process", holder_name="sshd"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="b", finding_reason="PortConflict", owner_kind="Pod", owner_name="web", holder_kind="Process", holder_name="sshd"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="west", k8s_node_name="aa", finding_reason="PortConflict", owner_kind="Pod", owner_name="web", holder_kind="Process", holder_name="sshd"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="ab", finding_reason="PortConflict", owner_kind="Pod", owner_name="api", holder_kind="Process", holder_name="sshd"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="ac", finding_reason="PortConflict", owner_kind="Pod", owner_name="web"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="ad", finding_reason="PortConflict", owner_kind="Pod", owner_name="web", holder_kind="Process", holder_name="sshd", network_transport="tcp", network_local_port="80"}', values: 1x5}
    alert_rule_test:
      - alertname: PortwatchPortConflict
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east, owner_kind: Pod, owner_name: web, holder_kind: Process, holder_name: sshd}
            exp_annotations:
              summary: A program cannot bind its port.
              description: "Pod web cannot bind a socket on 5 nodes (b, c, d, ...). Holder: Process sshd"
              runbook_url: docs/findings.md#portconflict
          - exp_labels: {severity: warning, cluster: west, owner_kind: Pod, owner_name: web, holder_kind: Process, holder_name: sshd}
            exp_annotations:
              summary: A program cannot bind its port.
              description: "Pod web cannot bind a socket on 1 node (aa). Holder: Process sshd"
              runbook_url: docs/findings.md#portconflict
          - exp_labels: {severity: warning, cluster: east, owner_kind: Pod, owner_name: api, holder_kind: Process, holder_name: sshd}
            exp_annotations:
              summary: A program cannot bind its port.
              description: "Pod api cannot bind a socket on 1 node (ab). Holder: Process sshd"
              runbook_url: docs/findings.md#portconflict
          - exp_labels: {severity: warning, cluster: east, owner_kind: Pod, owner_name: web}
            exp_annotations:
              summary: A program cannot bind its port.
              description: "Pod web cannot bind a socket on 1 node (ac)."
              runbook_url: docs/findings.md#portconflict
          - exp_labels: {severity: warning, cluster: east, owner_kind: Pod, owner_name: web, holder_kind: Process, holder_name: sshd, network_transport: tcp, network_local_port: "80"}
            exp_annotations:
              summary: A program cannot bind its port.
              description: "Pod web cannot bind tcp port 80 on 1 node (ad). Holder: Process sshd"
              runbook_url: docs/findings.md#portconflict

  - name: it names the nodes of static pods' copies, and of a process with quotes in its name
    interval: 1m
    input_series:
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="a", finding_reason="PortConflict", owner_kind="Pod", owner_name="proxy-a", owner_static_pod="proxy", holder_kind="Pod", holder_name="vip-a", holder_static_pod="vip"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="b", finding_reason="PortConflict", owner_kind="Pod", owner_name="proxy-b", owner_static_pod="proxy", holder_kind="Pod", holder_name="vip-b", holder_static_pod="vip"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="c", finding_reason="PortConflict", owner_kind="Pod", owner_name="proxy-c", owner_static_pod="proxy", holder_kind="Pod", holder_name="vip-c", holder_static_pod="vip"}', values: 1x5}
      - {series: 'portwatch_finding_open{cluster="east", k8s_node_name="d", finding_reason="PortConflict", owner_kind="Process", owner_name="a\"`%s\\$1"}', values: 1x5}
    alert_rule_test:
      - alertname: PortwatchPortConflict
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east, owner_kind: Pod, owner_name: proxy, holder_kind: Pod, holder_name: vip}
            exp_annotations:
              summary: A program cannot bind its port.
              description: "Pod proxy cannot bind a socket on 3 nodes (a, b, c). Holder: Pod vip"
              runbook_url: docs/findings.md#portconflict
          - exp_labels: {severity: warning, cluster: east, owner_kind: Process, owner_name: 'a"`%s\$1'}
            exp_annotations:
              summary: A program cannot bind its port.
              description: "Process a\"`%s\\$1 cannot bind a socket on 1 node (d)."
              runbook_url: docs/findings.md#portconflict

  - name: an alert on agents names the nodes of its own cluster and limit
    interval: 1m
    input_series:
      - {series: 'kube_pod_info{cluster="east", created_by_name="portwatch-agent", node="a"}', values: 1x12}
      - {series: 'kube_pod_info{cluster="east", created_by_name="portwatch-agent", node="b"}', values: 1x12}
      - {series: 'kube_pod_info{cluster="west", created_by_name="portwatch-agent", node="c"}', values: 1x12}
      - {series: 'portwatch_agent_degraded{cluster="east", k8s_node_name="d", limit_kind="ebpf"}', values: 1x12}
      - {series: 'portwatch_agent_degraded{cluster="east", k8s_node_name="e", limit_kind="privileges"}', values: 1x12}
      - {series: 'portwatch_agent_degraded{cluster="west", k8s_node_name="f", limit_kind="ebpf"}', values: 1x12}
    alert_rule_test:
      - alertname: PortwatchAgentMissing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations:
              summary: A portwatch agent sends no metrics.
              description: No portwatch agent reports from 2 nodes (a, b), so port faults there may go unseen.
              runbook_url: docs/findings.md#agent-missing
          - exp_labels: {severity: warning, cluster: west}
            exp_annotations:
              summary: A portwatch agent sends no metrics.
              description: No portwatch agent reports from 1 node (c), so port faults there may go unseen.
              runbook_url: docs/findings.md#agent-missing
      - alertname: PortwatchAgentDegraded
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: info, cluster: east, limit_kind: ebpf}
            exp_annotations:
              summary: A portwatch agent cannot see everything.
              description: The agent on 1 node (d) is limited (ebpf). Its log and its PortMap say why.
              runbook_url: docs/findings.md#agent-degraded
          - exp_labels: {severity: info, cluster: east, limit_kind: privileges}
            exp_annotations:
              summary: A portwatch agent cannot see everything.
              description: The agent on 1 node (e) is limited (privileges). Its log and its PortMap say why.
              runbook_url: docs/findings.md#agent-degraded
          - exp_labels: {severity: info, cluster: west, limit_kind: ebpf}
            exp_annotations:
              summary: A portwatch agent cannot see everything.
              description: The agent on 1 node (f) is limited (ebpf). Its log and its PortMap say why.
              runbook_url: docs/findings.md#agent-degraded

  - name: losing every agent alerts for as long as it lasts, and one cluster's agents do not stand for another's
    interval: 10m
    input_series:
      - {series: 'portwatch_controller_info{cluster="east"}', values: 1x6}
      - {series: 'portwatch_agent_info{cluster="west", k8s_node_name="a"}', values: 1x6}
    promql_expr_test:
      - {expr: 'count by (cluster) (ALERTS{alertname="PortwatchAllAgentsMissing"})', eval_time: 31m, exp_samples: [{labels: '{cluster="east"}', value: 1}]}
      - {expr: 'count(ALERTS{alertname="PortwatchAllAgentsMissing", alertstate="firing"})', eval_time: 26h, exp_samples: [{value: 1}]}
