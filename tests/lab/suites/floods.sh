# What a workload can do to the agent: floods, hoards, churn and hostile names. tests/bench/run has the figures.
# shellcheck source=tests/lab/stress.sh
source "${lab:?}/stress.sh"
load_stress
install_manifest PORTWATCH_METRICS_LISTEN=$METRICS PORTWATCH_LOG_FORMAT=json
agent=$(agent_pid)
agent_log() { kubectl -n portwatch logs -l app.kubernetes.io/component=agent --tail=-1; }
map_has() { port_map | jq -e "$1"; }

hostile_names() {
  local name=$'a\e[2J\n"\\\xff\t.' text='a\x1b[2J\x0a"\\xff\x09.'
  daemon "$name" listen=tcp,0.0.0.0,7100
  socket sport = :7100
  pod loser host 'listen=tcp,0.0.0.0,7100'
  expect Warning PortConflict Pod/loser 7100
  events | jq -e --arg text "$text" 'any(.message | contains("host process \($text) (pid"))'
  agent_log | jq -se --arg text "$text" 'any(.message | contains($text))'
  "$PORTWATCH" scan 7100 | grep -F "$text"
  within 30 metric_exceeds 'port_bound.*"7100"' 0
  metrics | grep -F 'a\\x1b[2J\\x0a\"\\\\xff\\x09.'
}
check "a hostile process name stays text in Events, the log, the terminal and metrics" hostile_names

posing_cgroup() {
  local line dir posed
  pod bystander pod sleep=1
  pod poser host 'await=/tmp/go listen=tcp,0.0.0.0,7101 listen=tcp,0.0.0.0,7100,retry'
  ready bystander
  ready poser
  posed=kubepods/pod$(k get pod bystander -o 'jsonpath={.metadata.uid}')/$(printf 'b%.0s' {1..64})
  pid=$(pgrep -f 'actor await=/tmp/go')
  while read -r line; do
    case $line in
    0::*) dir=$(cgroup_root)${line#0::} ;;
    *:pids:*) dir=/sys/fs/cgroup/pids${line##*:} ;;
    *) continue ;;
    esac
    mkdir -p "$dir/$posed"
    echo "$pid" >"$dir/$posed/cgroup.procs"
  done < <(sort "/proc/$pid/cgroup")
  touch "/proc/$pid/root/tmp/go"
  expect Warning PortConflict Pod/poser 7100
  pod second host 'listen=tcp,0.0.0.0,7101'
  expect Warning PortConflict Pod/second "$NS/poser"
  refuse 0 '(.on + .message) | test("bystander")'
  k delete pod loser second poser bystander --wait=false
}
check "a workload that names a cgroup after another pod is still itself" posing_cgroup

has_own_network() { [[ -e /proc/$1/ns/net && ! /proc/$1/ns/net -ef /proc/1/ns/net ]]; }
churn() {
  local before index cgroup holder
  before=$(descriptors "$agent")
  # Each batch lives through a poll. A veth's end goes only when its namespace is freed.
  for batch in 0 1 2 3; do
    for ((index = batch * 250; index < (batch + 1) * 250; index++)); do
      printf -v cgroup '%s/churn/pod%032x/%064x' "$root" "$index" "$index"
      [[ -d $cgroup ]] || mkdir -p "$cgroup"
      (echo $BASHPID >"$cgroup/cgroup.procs"; exec unshare --net /run/churner listen=tcp,0.0.0.0,80 sleep=6 exit=0) &
      ((index % 50)) || { within 30 has_own_network $!; ip link add "tell$index" type veth peer name eth0 netns $!; }
    done
    wait
  done
  within 60 eval '! ip link show | grep tell'
  within 30 eval "(( \$(descriptors $agent) <= $before + 2 ))"

  daemon earlier listen=tcp,0.0.0.0,7200 await=/run/hand-over spawn=/run/churner exit=0
  holder=$!
  within 45 metric_exceeds 'port_bound.*"7200".*earlier|port_bound.*earlier.*"7200"' 0
  touch /run/hand-over
  wait "$holder"
  for _ in {1..50}; do
    echo $((holder - 1)) >/proc/sys/kernel/ns_last_pid
    /run/earlier </dev/null >/dev/null 2>&1 &
    [[ $! != "$holder" ]] || break
  done
  [[ $! == "$holder" ]] || fail "setup: the PID was not reused"
  within 45 metric_exceeds 'port_bound.*"7200".*churner|port_bound.*churner.*"7200"' 0
}
root=$(cgroup_root)
cp "$LAB_DIR/busybox/bin/actor" /run/churner
check "1,000 namespaces come and go with no leak, and a reused PID does not inherit a socket" churn

hoard_inside() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: inside}, spec: {terminationGracePeriodSeconds: 1,
    containers: [{name: main, image: lab.local/stress:1, args: [hold, tcp, '12000', '20000', 127.0.0.1, 127.0.0.2]}]}}"
  within 90 map_has 'any(.status.leftOut[]?; .namespace == "floods" and .counts.podPorts == 40000 - 256)'
  map_has 'any(.status.podPorts[]; .partial and (.pods[0] | startswith("inside "))) and .status.agent.limits == null'
  k delete pod inside --wait=false
}
check "a hoard in a pod's own namespace is read up to its share, and the map counts the rest" hoard_inside

hoard() {
  daemon modest listen=tcp,127.0.0.9,32000
  stress_pod hoarder hold tcp 12000 20000 127.0.1.1 127.0.1.2 127.0.1.3
  within 120 has_listeners 60000 src 127.0.1.0/24 || fail "setup: the listeners did not open"
  within 90 map_has '[.status.cuts[].ports] == [60000 - 256]'
  map_has '[.status.listeners[].port] | (map(select(. >= 12000 and . < 32000)) | length) == 256 and any(. == 32000) and any(. == 6443)'
  (($(metrics | grep -c '^portwatch_port_bound') < 300))
  metric_exceeds 'series_cut.*port.bound' 59000
}
check "of 60,000 listeners only their owner's are cut, and the map and the metrics say so" hoard

flood() {
  stress_pod one-port flood 12000 1
  stress_pod many-ports flood 12000 15000
  expect Warning PortConflict Pod/one-port 12000 hoarder
  within 60 metric_exceeds 'bind_failures.*EADDRINUSE' 200000
  pod victim host 'listen=tcp,0.0.0.0,32000'
  expect Warning PortConflict Pod/victim 32000 modest
  events | jq -e 'map(select(.reason == "PortConflict") | .on) | (map(select(. == "Pod/one-port")) | length) == 1
    and (map(select(. == "Pod/many-ports")) | length | . >= 1 and . <= 10)'
  metric_exceeds 'reports_dropped' 1000
  stayed_up
}
check "a flood of failed binds is counted and cut, and another pod's conflict is still reported" flood
