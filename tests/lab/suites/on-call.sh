# shellcheck shell=bash
# What the commands must show to whoever is on call, and what they must not.
# nodes: 3

# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
work=$LAB_DIR/on-call
mkdir "$work"

# lacks PATTERN ARGUMENT...: the command succeeds, and prints nothing that matches.
lacks() {
  local output
  output=$("$PORTWATCH" "${@:2}" 2>&1)
  [[ ! $output =~ $1 ]] || { echo "${*:2}: did not want /$1/, got: $output"; return 1; }
}
# rows COUNT PATTERN ARGUMENT...
rows() { [[ $("$PORTWATCH" "${@:3}" | tee -a /dev/stderr | grep -cE "$2") == "$1" ]]; }
host_pod() { echo "{apiVersion: v1, kind: Pod, metadata: {name: new}, spec: $(spec host sleep=1 "ports: [{containerPort: $1}]" | sed "s|^{|{${2:-}|")}"; }
commands=(findings map 'who 80' free 'why svc/kubernetes -n default' 'peers node/node-a')

not_installed() {
  local command
  for command in "${commands[@]}"; do
    # shellcheck disable=SC2086
    exits 2 'not installed.*kubectl get crd' $command
  done
  host_pod 80 | exits 0 'not installed' check -f -
  kubectl apply -f deploy/chart/crd/portmap.yaml
  kubectl wait --for=condition=Established crd/portmaps.portwatch.kube
  for command in "${commands[@]}"; do
    # shellcheck disable=SC2086
    { "$PORTWATCH" $command 2>&1 || true; } | grep 'not running.*kubectl get pods'
  done
  host_pod 80 | exits 2 'not running' check --require-cluster -f -
  lacks 'No findings' findings
  exits 2 'not running' findings --exit-code
  kubectl delete -f deploy/chart/crd/portmap.yaml
}

set_up() {
  pod_on node-b store pod 'listen=tcp,0.0.0.0,7603 listen=tcp,0.0.0.0,7604'
  pod_on node-a bystander pod 'listen=tcp,0.0.0.0,7605'
  workload DaemonSet tenant '' host listen=tcp,127.0.0.1,8888
  daemon '=cmd' listen=tcp,0.0.0.0,21300
  daemon leaver listen=tcp,0.0.0.0,21301
  echo $! >"$work/leaver"
  daemon private listen=tcp,127.0.0.1,21302
  service store 'type: NodePort, ports: [{port: 80, targetPort: 7603, nodePort: 31020}]'
  chart --set controller.enabled=false
  ready store
  routed store
  workload Deployment customer 'replicas: 2' pod "connect=$(pod_ip store),7603 connect=$(pod_ip store),7603"
  daemon local connect=127.0.0.1,21300
  # A caller from an address that no pod or node has.
  daemon gateway listen=tcp,0.0.0.0,21304
  socket sport = :21304
  ip link add outside type veth peer name outside-peer
  unshare --net sh -c "until ip address add 198.51.100.7/24 dev outside-peer; do sleep 0.2; done
    ip link set outside-peer up; sleep 1; exec /run/gateway connect=198.51.100.1,21304" &>/dev/null &
  ip address add 198.51.100.1/24 dev outside
  ip link set outside up
  eventually eval "[[ \$(readlink /proc/$!/ns/net) != \$(readlink /proc/self/ns/net) ]]"
  ip link set outside-peer netns $!
  k rollout status --timeout=90s daemonset/tenant
  eventually answers '[.uses[].nodes | length] == [3]' who 8888
  lacks 'not running|not installed' who 8888
}

watches() {
  exits 0 '^No findings' findings --exit-code -n "$NS"
  "$PORTWATCH" findings --watch -n "$NS" -o json >"$work/watch" 2>"$work/watch.log" &
  echo $! >"$work/watcher"
  eventually grep 'No findings' "$work/watch.log"
  workload DaemonSet recorder '' host listen=tcp,0.0.0.0,8888,retry
  eventually jq -se '[.[] | select(.reason == "PortConflict") | .state] == ["open", "open", "open"]' "$work/watch"
}

one_row() {
  rows 1 'PortConflict +on-call +daemonset/recorder +3 .*The same on node-. and node-.' findings
  rows 1 PortConflict findings
  rows 3 'PortConflict +on-call +pod/recorder-' findings -o wide
  answers '[.findings[] | select(.reason == "PortConflict") | .object.kind] == ["Pod", "Pod", "Pod"]' findings
}

by_name() {
  local name
  for name in recorder ds/recorder DaemonSets.apps/tenant "$NS/recorder" "$(name_of recorder)" no/node-b; do
    exits 1 PortConflict findings "$name" --exit-code
  done
  answers '[.findings[] | select(.port == 8888) | .nodes] == [["node-b"]]' findings node/node-b
  exits 0 '^No findings for pod bystander' findings bystander --exit-code
  for name in recroder deploy/recorder default/recorder node/node-z; do
    exits 0 'nothing to judge' findings "$name"
    lacks 'No findings' findings "$name"
    exits 2 'no pod, workload, Service or node matches' findings "$name" --exit-code
  done
  exits 2 'no running pod' findings -n on-cal --exit-code
  # A namespace with the name of a kind.
  kubectl create namespace ds
  NS=ds workload Deployment recorder 'replicas: 0' pod sleep=1
  answers '[.matched[] | .kind + " " + .namespace] | sort == ["DaemonSet on-call", "Deployment ds"]' findings ds/recorder
}

spreadsheets() {
  rows 1 "^21300,tcp,0.0.0.0,listener,false,Host,,[^,]*,,'=cmd,,node-a$" who 21300 -o csv
  rows 1 "'=cmd" map -o csv
  lacks ',=cmd' map -o csv
  "$PORTWATCH" findings -o csv | python3 -c 'import csv, sys
assert sorted(row["nodes"] for row in csv.DictReader(sys.stdin) if row["port"] == "8888") == ["node-a", "node-b", "node-c"]'
  exits 2 "invalid value 'csv'" free -o csv
}

remembers() {
  lacks 'PortConflict.*Z +20' findings --since 1h
  k delete daemonset recorder tenant
  eventually jq -se '[.[] | select(.reason == "PortConflict") | .state][3:] == ["closed", "closed", "closed"]' "$work/watch"
  kill "$(cat "$work/watcher")"
  k delete events --all
  kubectl -n portwatch delete pods --all
  rolled_out
  eventually answers '.unseen == []' who 1
  eventually eval "kubectl get portmaps -o json | jq -e 'all(.items[].status; .agent.stopped | not)'"
  rows 1 'PortConflict +on-call +daemonset/recorder +3 +20[^ ]+Z +20[^ ]+Z .*tenant' findings ds/recorder --since 1h
  answers '[.findings[] | select(.port == 8888) | .since <= .closed] == [true, true, true]' findings --since 1d
  exits 0 'It leaves out risks' findings --since 1h
  lacks PortConflict findings
  lacks PortConflict findings --since 1s
  lacks PortConflict findings bystander --since 1h
}

exposed() {
  exits 0 '21300/tcp.*31020/tcp' map --exposed
  exits 0 21302/tcp map
  lacks '21302|127\.0\.0\.1' map --exposed
}

diffs() {
  local pid
  "$PORTWATCH" map -o json >"$work/before.json"
  exits 0 '^No changes' map --diff "$work/before.json"
  pid=$(cat "$work/leaver")
  kill "$pid"
  eventually eval '! has_socket sport = :21301'
  daemon heir listen=tcp,0.0.0.0,21301
  daemon shy listen=tcp,127.0.0.1,21303
  k delete service store
  are_changes() { [[ $({ "$PORTWATCH" map --diff "$work/before.json" -o json "${@:2}" || true; } | jq -r '[.changes[] | "\(.change) \(.port)"] | join(", ")') == "$1" ]]; }
  eventually are_changes 'owner 21301, opened 21303, closed 31020'
  are_changes 'owner 21301, closed 31020' --exposed
  exits 1 'owner +21301/tcp .*leaver.*heir.* node-a' map --diff "$work/before.json"
  exits 0 '^No changes' map --diff "$work/before.json" -n default
}

idle_claims() {
  local source
  workload Deployment parked 'replicas: 0' host sleep=1 'ports: [{containerPort: 23460}]'
  apply <<<"$(host_pod 23461 'schedulingGates: [{name: later}], ')"
  apply <<<"{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec:
    $(spec host exit=0 'ports: [{containerPort: 23462}]' | sed 's/^{/{restartPolicy: Never, /')}}}"
  k wait --for=condition=Complete --timeout=60s job/once
  exits 1 'declared .* by deployment on-call/parked' free 23460
  exits 1 'declared .* by pod on-call/new' free 23461
  eventually answers '.ports == [23462]' free --range 23460-23462 --count 1
  "$PORTWATCH" map -o json >"$work/whole.json"
  for source in --context=lab --maps="$work/whole.json"; do
    everywhere() { kubectl get daemonset -n portwatch portwatch-agent -o json | jq --argjson port "$1" '.metadata.name = "new" | .spec.template.spec.containers[0].ports = [{containerPort: $port}]'; }
    everywhere 23460 | exits 1 'parked does whenever it runs' check --require-cluster "$source" -f -
    everywhere 23462 | exits 0 'No problems' check --require-cluster "$source" -f -
  done
}

narrowed_maps() {
  local flags pinned='nodeSelector: {kubernetes.io/hostname: node-a}, '
  for flags in '-n default' --exposed node-a '-l kubernetes.io/hostname=node-a'; do
    # shellcheck disable=SC2086
    "$PORTWATCH" map $flags -o json >"$work/narrow.json"
    host_pod 22623 | exits 2 'narrow.json (was saved with|leaves out 2)' check --require-cluster --maps "$work/narrow.json" -f -
  done
  host_pod 22623 "$pinned" | exits 0 'No problems' check --require-cluster --maps "$work/narrow.json" -f -
}

pod_network() {
  within 90 exits 0 "7603/tcp +0.0.0.0 +podListener +pod $NS/store +actor +node-b" who 7603 --pod-network
  answers '.uses == []' who 7603
  answers '.uses == []' who 7603 --pod-network -n default
}

names_peers() {
  local called='[.peers[] | [.port, .peer.kind, .peer.name, .connections, (.pods | length)]] == [[7603, "Deployment", "customer", 4, 2]]'
  service store 'ports: [{port: 80, targetPort: 7603}]'
  within 120 answers "$called" peers pod/store -n "$NS" || answers "$called" peers pod/store -n "$NS"
  answers "$called" peers svc/store 80 -n "$NS"
  exits 0 "7603/tcp +deployment $NS/customer +4 +2.*As of [0-9]+[sm] ago" peers store -n "$NS"
  exits 0 '^No connections, as of' peers pod/store 7604 -n "$NS"
  exits 0 '^No connections' peers bystander -n "$NS"
  exits 0 '21300/tcp +node node-a +1 .*21304/tcp +198.51.100.7 +1 ' peers node/node-a
  exits 2 'no Pod "stroe" is running' peers pod/stroe -n "$NS"
}

shows_progress() {
  local slow=(unshare --net timeout 20 bash -c) output
  kubectl config view --flatten | sed 's|server: .*|server: https://127.0.0.1:7443|' >"$work/slow"
  output=$("${slow[@]}" "ip link set lo up; $LAB_DIR/busybox/bin/actor listen=tcp,127.0.0.1,7443 sleep=4 exit=0 & sleep 0.5
    script -qec '$PORTWATCH who 80 --kubeconfig $work/slow --request-timeout 2500ms' /dev/null </dev/null; wait")
  [[ $output == *'Reading the cluster... 1 s'*$'\r'' '*$'\r''portwatch: cannot list'* ]] || fail "${output@Q}"
  output=$("${slow[@]}" "ip link set lo up; $LAB_DIR/busybox/bin/actor listen=tcp,127.0.0.1,7443 sleep=3 exit=0 & sleep 0.5
    $PORTWATCH who 80 --kubeconfig $work/slow --request-timeout 1500ms 2>&1; wait")
  [[ $output == 'portwatch: cannot list'* ]] || fail "${output@Q}"
}

without_peers() {
  chart --set controller.enabled=false,agent.peers=false
  eventually eval "kubectl get portmaps -o json | jq -e 'all(.items[].status; has(\"peers\") | not)'"
  exits 2 'reads no peers' peers pod/store -n "$NS"
}

check "with no CRD, and with no agent, each command says so and how to check" not_installed
check "portwatch and the workloads start" set_up
check "findings --watch tells of each finding once, as it opens" watches
check "a DaemonSet's conflict on three nodes is one row, and three in wide and JSON" one_row
check "findings takes names as kubectl does, and a wrong one gets no all-clear" by_name
check "CSV keeps a name from becoming a formula" spreadsheets
check "a closed conflict is in --since, after its pods, Events and agents are gone" remembers
check "map --exposed leaves out loopback" exposed
check "map --diff tells what opened, closed and changed owner" diffs
check "free and check count declared ports with no pod, but not a Job that has ended" idle_claims
check "a saved map remembers what it left out" narrowed_maps
check "who --pod-network finds a pod's own listener" pod_network
check "peers names workloads, nodes and addresses" names_peers
check "progress shows on a terminal alone" shows_progress
check "agent.peers=false keeps peers out of the maps" without_peers
