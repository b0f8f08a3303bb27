# shellcheck shell=bash
# The dashboards with no data, on a healthy cluster, on a bad day, and on a made-up fleet. tests/monitoring/draw runs it.
# nodes: 3

# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
# shellcheck source=tests/monitoring/steps.sh
source tests/monitoring/steps.sh

LIVE=9091 FLEET=9092 EMPTY=9093
CLUSTER=/d/portwatch-cluster NODE=/d/portwatch-node
export DASHBOARDS=$PWD/deploy/chart/dashboards

# draw NAME PROMETHEUS URL [WIDTH]
draw() { PROM=http://127.0.0.1:$2 node "$PREVIEW/shot.mjs" "$PICTURES/$1" "${4:-1440}" "$3"; }
# shows NAME JQ_CONDITION: on the picture's panels, by their titles.
shows() { jq -e ".panels | def tiles: [.[] | select(.isTile) | \"\\(.text) \\(.colour)\"]; $2" "$PICTURES/$1.json" || fail "$1 does not show: $2"; }
link() { jq -er --arg column "$3" --arg text "$4" '.panels[$ARGS.positional[0]] | .links[.rows | map(tostring | contains($text)) | index(true)][$column]' "$PICTURES/$1.json" --args "$2"; }
has() { curl -s "127.0.0.1:$LIVE/api/v1/query" --data-urlencode "query=$1" | jq -e '.data.result != []'; }

no_data() {
  draw no-data $EMPTY $CLUSTER
  draw no-data-node $EMPTY $NODE
  for name in no-data no-data-node; do
    shows $name 'all(.[] | select(.isTile); .colour == "red") and (tostring | test("All is well") | not)'
  done
}

# refused FAULT JQ_EDIT
refused() {
  local output
  mkdir -p "$LAB_DIR/faulty"
  jq "$2" "$DASHBOARDS/cluster.json" >"$LAB_DIR/faulty/cluster.json"
  ! output=$(DASHBOARDS=$LAB_DIR/faulty PICTURES=$LAB_DIR/faulty draw page "${3:-$EMPTY}" $CLUSTER) || fail "it passed: $2"
  [[ $output == *"$1"* ]] || fail "$output"
}

faults_fail() {
  refused 'green with no data' '.panels |= [.[0] | .fieldConfig.defaults.thresholds.steps[0].color = "green"]'
  refused 'parse error' '.panels |= [.[0] | .targets[0].expr = "sum("]'
  refused 'heatmap is not known' '.panels |= [.[0] | .type = "heatmap"]'
  refused 'rearrange is not known' '.panels |= [.[4] | .transformations[0].id = "rearrange"]'
  refused 'the table is cut off' '.panels |= [.[4] | .gridPos.w = 8]' $FLEET
  refused '(DaemonSet in observability' '.panels |= [.[4] | del(.fieldConfig.overrides[].properties[] | select(.id | test("wrapText|cellOptions")))]' $FLEET
}

healthy() {
  within 90 has 'count(portwatch_agent_info offset 65s) == 3'
  draw healthy $LIVE "$CLUSTER?from=now-15m"
  draw healthy-node $LIVE "$NODE?var-node=node-a&from=now-15m"
  shows healthy 'tiles | sort == ["0 green", "0 green", "3 of 3 green", "Judging green"]'
  shows healthy 'all(.[]; .hasData) and (.["What is wrong"].rows[0].Status | startswith("All is well"))'
  shows healthy-node 'all(.[]; .hasData)'
}

start_a_bad_day() {
  use_namespace monitoring
  workload DaemonSet legacy-exporter '' host listen=tcp,0.0.0.0,9100
  k rollout status --timeout=90s daemonset/legacy-exporter
  workload DaemonSet prometheus-node-exporter '' host listen=tcp,0.0.0.0,9100,retry
  workload DaemonSet log-shipper '' host listen=tcp,0.0.0.0,49500
  daemon nginx listen=tcp,0.0.0.0,8081
  use_namespace billing
  pod_on node-a balancer pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 8081}]'
  pod_on node-a mailbox pod 'listen=tcp,0.0.0.0,7370 poll=127.0.0.1,1'
  pod_on node-b recorder-holder host listen=tcp,127.0.0.1,8888
  ready recorder-holder
  pod_on node-b recorder host listen=tcp,0.0.0.0,8888,retry
  ready mailbox
  read -ra calls <<<"$(printf "connect=$(pod_ip mailbox),7370 %.0s" {1..135})"
  daemon senders "${calls[@]}"
  use_namespace shop
  pod_on node-a catalog pod listen=tcp,0.0.0.0,7301
  service catalog 'ports: [{port: 80, targetPort: 7300}]'
  routed catalog
  daemon shopper "poll=$(cluster_ip catalog),80"
  eventually has 'count(group by (finding_reason) (portwatch_finding_open{finding_reason=~"ServiceUnreachable|AcceptQueueFull"})) == 2'
  # The history's steps are a minute long.
  sleep 70
  kubectl -n billing delete pod recorder
  sleep 130
}

bad_day() {
  start_a_bad_day
  draw bad-day $LIVE "$CLUSTER?from=now-10m"
  HEIGHT=984 draw first-screen $LIVE "$CLUSTER?from=now-6m"
  shows bad-day '.Warnings.text == "4" and (.["What is wrong"].rows | length == 4 and any(.[]; .Port == "9100/tcp" and .Nodes == "3"
    and .["Who holds"] == "legacy-exporter (DaemonSet in monitoring)" and (.Since | test("minutes ago"))))'
  shows bad-day '[.History.lines[] | select(.name | test("PortConflict")) | .isOpen] == [false, true]'
  [[ $(link bad-day 'What is wrong' 'What, and what to do' 9100) == *'docs/findings.md#portconflict' ]]
  draw bad-day-nodes $LIVE "$(link bad-day 'What is wrong' Nodes 9100)"
  shows bad-day-nodes '[.["Nodes with findings"].rows[].Node] | sort == ["node-a", "node-b", "node-c"]'
  draw bad-day-node $LIVE "$(link bad-day-nodes 'Nodes with findings' Node node-a)"
  shows bad-day-node '.Refusals.rows[0].Port == "7300/tcp" and .["Accept queues"].rows[0].Waiting == "129 of 128"'
  draw bad-day-shop $LIVE "$CLUSTER?var-namespace=shop&from=now-10m"
  shows bad-day-shop '[.["What is wrong"].rows[].Port] == ["7300/tcp"]'
}

blind() {
  blind_the_controller
  kubectl -n portwatch set image "$(kubectl -n portwatch get pods --field-selector spec.nodeName=node-c -o name)" agent=lab.local/missing:1
  eventually has 'portwatch_controller_judging == 0 and on () count(portwatch_agent_info) == 2'
  draw blind $LIVE "$CLUSTER?from=now-10m"
  shows blind 'tiles | index("2 of 3 red") and index("Blind red")'
}

fleet() {
  draw fleet $FLEET $CLUSTER
  shows fleet 'tiles | index("298 of 300 red") and index("Blind red") and index("4 red") and index("2 yellow")'
  shows fleet '[.["What is wrong"].rows[] | select(.Port == "9100/tcp") | .Nodes] | sort == ["20", "278"]'
  # Beside Grafana's menu.
  draw fleet-narrow $FLEET $CLUSTER 1140
  draw fleet-nodes $FLEET "$(link fleet 'What will go wrong' Nodes gke_)"
  shows fleet-nodes '.["Nodes with findings"].rows | length == 20'
  draw fleet-node $FLEET "$(link fleet 'Agents in trouble' Node privilege)"
  shows fleet-node '.Agent.text == "Limited" and (.Refusals.rows[0].Status | startswith("Not known"))'
  draw fleet-staging $FLEET "$CLUSTER?var-cluster=gke_acme_europe-west1_staging&var-reason=PortConflict"
  shows fleet-staging 'tiles | index("20 of 20 green") and index("1 red")'
}

start_prometheus $EMPTY
mkdir -p "$LAB_DIR/prometheus-$FLEET/data"
python3 -B tests/monitoring/fleet.py >"$LAB_DIR/fleet.txt"
promtool tsdb create-blocks-from openmetrics -q "$LAB_DIR/fleet.txt" "$LAB_DIR/prometheus-$FLEET/data"
start_prometheus $FLEET
chart --set prometheus.enabled=true --set 'controller.nodeSelector.kubernetes\.io/hostname=node-a'
start_prometheus $LIVE 192.0.2.1{0,1,2}:9464 "$(controller_target)"

check "with no data no tile is green, and nothing says that all is well" no_data
check "a fleet of 300 nodes with long names can be read, filtered and followed" fleet
check "the drawing fails on each kind of fault" faults_fail
check "a healthy cluster says so in words" healthy
check "a bad day has one row for each fault, a history, and links that lead to its nodes" bad_day
check "a missing agent and a blind controller are red" blind
