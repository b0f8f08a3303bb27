# shellcheck shell=bash
# Every panel and alert against two real Prometheus servers: one scrapes the pods, and one reads what came by OTLP.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"

# shellcheck source=tests/monitoring/steps.sh
source tests/monitoring/steps.sh

SCRAPED=9091 PUSHED=9092
outputs="prometheus.enabled=true,otlp.endpoint=http://$NODE_IP:4318,otlp.intervalSeconds=1"

# panel PROMETHEUS PAGE/TITLE CONDITION: the rows of the panel's queries meet the jq condition.
panel() {
  panel_rows "$1" "$2" |
    jq -se "def has(\$row): any(.[]; . + \$row == .); def is(\$row): length == 1 and has(\$row);
      def says(\$words): length == 1 and (.[0].status | contains(\$words)); all and (add | debug | $3)"
  local status=$?
  ((status != 0)) || echo "$2" >>"$LAB_DIR/panels-$1"
  return $status
}

during_the_incidents() {
  local title condition
  while IFS='|' read -r title condition; do
    eventually panel "$1" "$title" "$condition"
  done <<'ROWS'
cluster/Warnings|is({value: 5})
cluster/Risks|is({value: 1})
cluster/Nodes watched|is({text: "1 of 1", value: 1})
cluster/Controller|is({value: 1})
cluster/What is wrong|length == 5 and all(.[]; now - .value / 1000 | . > 0 and . < 900) and has({what: "Port held by another pod. Move one of them to another port.", victim: "recorder (Pod in monitoring)", holder: "recorder-holder (Pod in monitoring)", port: "8888/tcp", nodes: "1"}) and has({victim: "webserver (Process)"}) and has({finding_cause: "claimed"})
cluster/History|has({line: " monitoring/recorder 8888/tcp PortConflict", value: 2}) and has({value: 1}) and has({value: 3})
cluster/What will go wrong|is({finding_reason: "PortInEphemeralRange", port: "49501/tcp", victim: "config (DaemonSet in monitoring)", nodes: "1"})
cluster/Nodes with findings|length == 6 and has({k8s_node_name: "node-a", finding_reason: "PortConflict"})
cluster/Failing calls|has({caller: "node-a (Node)", callee: "balancer (Pod in monitoring)", call_cause: "no-harm", value: 1})
cluster/Agents in trouble|says("All is well")
cluster/Who has port $port|length == 2 and has({use: "listener", port: "8888/tcp", owner_name: "recorder-holder", value: 1}) and has({use: "hostPort", owner_name: "lock"})
node/Warnings|is({value: 5})
node/Agent|is({value: 1})
node/Version and eBPF|length == 1 and (.[0].text | test(", (fexit|kprobe|tracepoint)$"))
node/Rows left out|is({value: 0})
node/Findings|has({finding_reason: "PortConflict", owner_name: "recorder"}) and has({finding_reason: "EphemeralPortsLow"})
node/Port map|has({network_local_port: "7000", address: "127.0.0.1", owner: "server (Process)", value: 2}) and has({network_local_port: "10250", owner_process: "kubelet"})
node/Refusals|has({port: "7999/tcp", owner: "balancer (Pod in monitoring)"})
node/Accept queues|length == 1 and has({port: "7370/tcp", queue: "129 of 128"}) and .[0].value > 0
node/Host port claims|has({network_local_port: "1985", state: "It leads to a pod that does not listen.", owner_name: "lock"}) and has({network_local_port: "8081", claim_state: "bound"})
node/History|has({line: " webserver 8081/tcp PortShadowed"})
node/Connections|has({network_local_port: "7000", value: 2})
node/Ephemeral range use|length == 1 and .[0].value > 0 and .[0].value < 0.1
node/Failed binds|has({error_type: "EACCES", value: 0}) and any(.[]; .error_type == "EADDRINUSE" and .value > 0)
ROWS
  jq -r '(.uid | ltrimstr("portwatch-")) + "/" + .panels[].title' deploy/chart/dashboards/*.json | sort | diff - <(sort -u "$LAB_DIR/panels-$1")
}

# firing PROMETHEUS [NAME...]: these alerts, in this order, and no others.
firing() {
  rows "$1" 'ALERTS{alertstate="firing"}' |
    jq -e 'map(.alertname | ltrimstr("Portwatch")) | unique | debug | . == $ARGS.positional' --args "${@:2}"
}

both() { eventually "$1" $SCRAPED "${@:2}" && eventually "$1" $PUSHED "${@:2}"; }

the_page_is_clean() { curl -sf "$NODE_IP:9464/metrics" | promtool check metrics; }

the_alerts_clear() {
  k delete pod recorder second balancer greedy mailbox
  both firing
  both panel cluster/Warnings 'is({value: 0})'
  both panel 'cluster/What is wrong' 'says("All is well")'
}

a_blind_controller() {
  blind_the_controller
  both firing ControllerBlind
  both panel cluster/Controller 'is({value: 0})'
  mend_the_controller
  both firing
}

a_degraded_agent() {
  chart --set "$outputs,agent.capabilities={SYS_PTRACE,DAC_READ_SEARCH}"
  both panel 'cluster/Agents in trouble' 'has({k8s_node_name: "node-a", limit_kind: "ebpf"})'
  both firing AgentDegraded
}

# What was pushed stays in the lab's backend for ever, so only the scrape shows this.
a_missing_agent() {
  chart --set "$outputs,agent.nodeSelector.no=such"
  eventually firing $SCRAPED AgentMissing AllAgentsMissing
  panel $SCRAPED 'cluster/Agents in trouble' 'is({k8s_node_name: "node-a", section: "agent-missing"})'
  panel $SCRAPED 'cluster/Nodes watched' 'is({value: 0})'
  panel $SCRAPED cluster/Warnings '. == []'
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
workload DaemonSet config '' host listen=tcp,0.0.0.0,49501
greedy_pod
pod mailbox pod 'listen=tcp,0.0.0.0,7370 poll=127.0.0.1,1'
ready mailbox
ready balancer
read -ra calls <<<"$(printf "connect=$(pod_ip mailbox),7370 %.0s" {1..135})"
daemon senders "${calls[@]}"
daemon knocker "poll=$(pod_ip balancer),7999"
chart --set "$outputs"
start_prometheus $SCRAPED "$NODE_IP:9464" "$(controller_target)"
start_prometheus $PUSHED 127.0.0.1:14318
conflict recorder 8888

check "every panel has its rows, by scrape" during_the_incidents $SCRAPED
check "every panel has its rows, by OTLP" during_the_incidents $PUSHED
check "promtool finds no fault in /metrics" the_page_is_clean
check "each incident's alert fires" both firing AcceptQueueFull EphemeralPortsLow HostPortBlocked PortConflict PortShadowed
check "they clear" the_alerts_clear
check "a controller with a broken watch is shown and fires" a_blind_controller
check "a degraded agent is shown and fires" a_degraded_agent
check "a missing agent is shown and fires, and clears when it is back" a_missing_agent
