# shellcheck shell=bash
# Every panel and alert against two real Prometheus servers: one scrapes the pods, and one reads what came by OTLP.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"

SCRAPED=9091 PUSHED=9092
outputs="prometheus.enabled=true,otlp.endpoint=http://$NODE_IP:4318,otlp.intervalSeconds=1"

# start_prometheus PORT TARGET...: the alerts do not wait here. tests/checks/alerts has their timing.
start_prometheus() {
  local dir=$LAB_DIR/prometheus-$1
  mkdir "$dir"
  sed '/^ *for:/d' deploy/chart/alerts.yaml >"$dir/alerts.yaml"
  jq -n '{global: {scrape_interval: "2s", evaluation_interval: "2s"}, rule_files: ["alerts.yaml"], scrape_configs: [
    {job_name: "portwatch", honor_labels: true, static_configs: [{targets: $ARGS.positional}]}]}' --args "${@:2}" >"$dir/config.yaml"
  prometheus --config.file "$dir/config.yaml" --storage.tsdb.path "$dir/data" --web.listen-address "127.0.0.1:$1" \
    &>"$LAB_DIR/log/prometheus-$1.log" &
}

# rows PROMETHEUS QUERY: each row's labels, with its value.
rows() {
  curl -s "127.0.0.1:$1/api/v1/query" --data-urlencode "query=$2" |
    jq -c 'if .status == "success" then . else error(.error) end | [.data.result[] | .metric + {value: (.value[1] | tonumber)}]'
}

# panel PROMETHEUS TITLE CONDITION: the rows of the panel's query meet the jq condition.
panel() {
  local query
  query=$(jq -er --arg title "$2" '.panels[] | select(.title == $title) | .targets[].expr
    | gsub("\\$node"; "node-a") | gsub("\\$port"; "8888|1985") | gsub("\\$__(rate_)?interval"; "20s")' \
    <(jq -s '{panels: map(.panels[])}' deploy/chart/dashboards/*.json))
  rows "$1" "$query" | jq -e "def has(\$row): any(.[]; . + \$row == .); def is(\$row): length == 1 and has(\$row); debug | $3"
  local status=$?
  ((status != 0)) || echo "$2" >>"$LAB_DIR/panels-$1"
  return $status
}

during_the_incidents() {
  local title condition
  while IFS='|' read -r title condition; do
    eventually panel "$1" "$title" "$condition"
  done <<'ROWS'
Conflicts|is({value: 1})
Warnings|is({value: 3})
Risks|is({value: 1})
Agents|is({value: 1})
Open conflicts|is({k8s_node_name: "node-a", network_local_port: "8888", owner_pod: "recorder", holder_pod: "recorder-holder"})
Conflicts over time|is({k8s_node_name: "node-a", value: 1})
Other warnings|has({finding_reason: "PortShadowed", owner_name: "webserver", holder_name: "balancer"}) and has({finding_reason: "HostPortBlocked", owner_name: "second"})
Open risks|is({finding_reason: "PortInEphemeralRange", network_local_port: "49500", owner_kind: "DaemonSet", owner_name: "config"})
Who has port $port|length == 2 and has({use: "bound", network_local_port: "8888", owner_pod: "recorder-holder"}) and has({use: "claimed", owner_pod: "lock"})
Missing agents|. == []
Agents without eBPF|. == []
Degraded agents|. == []
Agent|length == 1 and (.[0].ebpf_state | IN("fexit", "kprobe", "tracepoint"))
Scan time|length == 1 and .[0].value > 0 and .[0].value < 60
Series cut|is({value: 0})
Port map|has({network_local_port: "8081", network_transport: "tcp", owner_process: "webserver"}) and has({network_local_port: "10250", owner_process: "kubelet"})
Host port claims|has({network_local_port: "1985", claim_state: "unbound", owner_pod: "lock"}) and has({network_local_port: "8081", claim_state: "bound"})
Findings|has({finding_reason: "PortConflict", owner_name: "recorder"}) and has({finding_reason: "EphemeralPortsLow"})
Connections|has({network_local_port: "7000", value: 2})
Ephemeral range use|length == 1 and .[0].value > 0 and .[0].value < 0.1
Failed binds|has({error_type: "EACCES", value: 0}) and any(.[]; .error_type == "EADDRINUSE" and .value > 0)
ROWS
  jq -r '.panels[].title' deploy/chart/dashboards/*.json | sort | diff - <(sort -u "$LAB_DIR/panels-$1")
  rows "$1" "$(jq -r '.templating.list[1].query | capture("\\((?<series>[^,]+), k8s_node_name\\)").series' \
    deploy/chart/dashboards/node.json)" | jq -e 'map(.k8s_node_name) == ["node-a"]'
}

# firing PROMETHEUS [NAME...]: these alerts, in this order, and no others.
firing() {
  rows "$1" 'ALERTS{alertstate="firing"}' |
    jq -e 'map(.alertname | ltrimstr("Portwatch")) | unique | debug | . == $ARGS.positional' --args "${@:2}"
}

both() { eventually "$1" $SCRAPED "${@:2}" && eventually "$1" $PUSHED "${@:2}"; }

the_page_is_clean() { curl -sf "$NODE_IP:9464/metrics" | promtool check metrics; }

the_alerts_clear() {
  k delete pod recorder balancer greedy
  both firing
  both panel Conflicts 'is({value: 0})'
  both panel 'Open conflicts' '. == []'
}

a_degraded_agent() {
  chart --set "$outputs,agent.capabilities={SYS_PTRACE,DAC_READ_SEARCH}"
  both panel 'Agents without eBPF' 'is({k8s_node_name: "node-a", ebpf_state: "unavailable"})'
  both panel 'Degraded agents' 'has({k8s_node_name: "node-a", limit_kind: "ebpf"})'
  both firing AgentDegraded
}

# What was pushed stays in the lab's backend for ever, so only the scrape shows this.
a_missing_agent() {
  chart --set "$outputs,agent.nodeSelector.no=such"
  eventually firing $SCRAPED AgentMissing
  panel $SCRAPED 'Missing agents' 'is({k8s_node_name: "node-a"})'
  chart --set "$outputs"
  eventually firing $SCRAPED
}

start_backend
start_collector
daemon webserver listen=tcp,0.0.0.0,8081
daemon server listen=tcp,127.0.0.1,7000
socket sport = :7000
daemon client connect=127.0.0.1,7000 connect=127.0.0.1,7000
pod balancer pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 8081}]'
pod lock pod sleep=1 'ports: [{containerPort: 1985, hostPort: 1985}]'
pod second pod sleep=1 'ports: [{containerPort: 1985, hostPort: 1985}]'
workload DaemonSet config '' host listen=tcp,0.0.0.0,49500
greedy_pod
chart --set "$outputs"
start_prometheus $SCRAPED "$NODE_IP:9464" \
  "$(kubectl -n portwatch get pods -l app.kubernetes.io/component=controller -o jsonpath='{.items[0].status.podIP}'):9464"
start_prometheus $PUSHED 127.0.0.1:14318
conflict recorder 8888

check "every panel has its rows, by scrape" during_the_incidents $SCRAPED
check "every panel has its rows, by OTLP" during_the_incidents $PUSHED
check "promtool finds no fault in /metrics" the_page_is_clean
check "the alerts for a conflict, a shadowed port and ephemeral ports fire" both firing EphemeralPortsLow PortConflict PortShadowed
check "they clear" the_alerts_clear
check "a degraded agent is shown and fires" a_degraded_agent
check "a missing agent is shown and fires, and clears when it is back" a_missing_agent
