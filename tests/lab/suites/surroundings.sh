# shellcheck shell=bash
# What breaks around an agent: the reader of its log, its node's clock, and its Node. It runs on the node itself.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
# shellcheck source=tests/lab/stress.sh
source "$lab/stress.sh"

DAY=86400
kubectl apply -f deploy/chart/crd/portmap.yaml >/dev/null
cc -shared -fPIC -o /run/wrong_clock.so "$lab/wrong_clock.c"
# To a clock that is behind, the lab's certificates are not yet valid.
kubectl config view --raw -o json | jq '.clusters[0].cluster |= {server, "insecure-skip-tls-verify": true}' >"$LAB_DIR/trusting.config"

has_ended() { [[ ! -e /proc/$1/exe ]]; }
ends_on_sigterm() {
  kill "$1"
  within 10 has_ended "$1" || { kill -KILL "$1"; fail "it outlived SIGTERM"; }
  wait "$1"
}
fill() { dd if=/dev/zero of="$1" bs=1 oflag=nonblock status=none 2>/dev/null || true; }

has_many_findings() { metric_exceeds 'series_cut.*finding' 700; }

# Nine risks for each of 110 programs are just within the agent's total of open findings.
open_risks() {
  local index
  programs=()
  for index in {1..110}; do
    ln -sf holder "/run/server$index"
    daemon "server$index" "listens=$((30000 + index * 9)),9,1"
    programs+=($!)
  done
  eventually has_many_findings
}

# Risks that open, close and open again are more lines than can wait.
nobody_reads_the_log() {
  local reader
  programs=()
  mkfifo /run/log
  exec 3<>/run/log
  fill /run/log
  "$PORTWATCH" agent --metrics-listen $METRICS >/run/log 2>&1 &
  agent=$!
  trap 'kill -KILL "$agent" "${programs[@]}" 2>/dev/null || true' EXIT
  daemon holder listen=tcp,0.0.0.0,7901
  eventually metric_exceeds 'port_bound.*7901' 0
  open_risks
  kill "${programs[@]}"
  eventually eval '! has_many_findings'
  open_risks
  eventually metric_exceeds log_dropped_total 0
  cat /run/log >/run/log.read &
  reader=$!
  eventually grep -a 'Lines of this log were dropped.*lines=[1-9]' /run/log.read
  kill "$reader"
  wait "$reader" || true
  fill /run/log
  kill "${programs[@]}"
  daemon loser listen=tcp,0.0.0.0,7901
  eventually metric_exceeds 'finding_open.*PortConflict.*7901' 0
  ends_on_sigterm "$agent"
}

is_seen() { answers '.unseen == []' findings; }
shifted() { LD_PRELOAD=/run/wrong_clock.so CLOCK_SHIFT=$1 exec "$PORTWATCH" "${@:2}" --kubeconfig "$LAB_DIR/trusting.config"; }
start_agent() {
  kubectl delete portmap --all
  shifted "$1" agent --node-name node-a &>"$LAB_DIR/log/agent.log" &
  agent=$!
  trap 'kill "$agent" 2>/dev/null || true' EXIT
  eventually kubectl get portmap node-a
}

a_slow_clock() {
  start_agent -$DAY
  eventually is_seen
  (shifted $DAY findings -o json) | jq -e '.unseen == []'
  ends_on_sigterm "$agent"
}

a_fast_clock() {
  start_agent $DAY
  eventually is_seen
  ends_on_sigterm "$agent"
  within 40 answers '.unseen == [{node: "node-a", reason: "stale"}]' findings
}

is_the_nodes() { kubectl get portmap node-a -o json | jq -e --arg uid "$(kubectl get node node-a -o 'jsonpath={.metadata.uid}')" '.metadata.ownerReferences[0].uid == $uid'; }

the_node_registers_again() {
  local node
  start_agent 0
  # Its first writes are over by then.
  sleep 15
  node=$(kubectl get node node-a -o json | jq 'del(.metadata.uid, .metadata.resourceVersion)')
  kubectl delete node node-a
  kubectl create -f - <<<"$node"
  within 60 is_the_nodes
}

the_node_is_missing() {
  "$PORTWATCH" agent --kubeconfig "$KUBECONFIG" --node-name node-a.example.com &>"$LAB_DIR/log/misnamed.log" &
  agent=$!
  trap 'kill "$agent"' EXIT
  eventually grep 'the Node node-a.example.com is missing.*--node-name' "$LAB_DIR/log/misnamed.log"
}

check "with a log that nobody reads it judges on, counts the lines that it drops, and heeds SIGTERM" nobody_reads_the_log
check "a node whose clock is a day behind is seen, also from a machine that is a day ahead" a_slow_clock
check "a node whose clock is a day ahead is unseen once its agent has stopped" a_fast_clock
check "a quiet node's map is back within a minute of its Node" the_node_registers_again
check "an agent whose Node is missing says so" the_node_is_missing
