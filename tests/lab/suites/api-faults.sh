# shellcheck shell=bash
# The API server fails, and agents and controllers come and go. They run on the node itself, with the manifest's
# accounts and policy, so that a test can end one and read its log while the API server is down.

# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
work=$LAB_DIR/faults
mkdir "$work"

fault() { echo "$*" >"$work/fault.new" && mv "$work/fault.new" "$work/fault"; }

# start NAME ARGUMENT...: its log, PID and exit status are $work/NAME.*
start() {
  rm -f "$work/$1".{status,ready}
  (
    "$PORTWATCH" "${@:2}" --ready-file "$work/$1.ready" &>"$work/$1.log" &
    echo $! >"$work/$1.pid"
    wait $! && echo 0 >"$work/$1.status" || echo $? >"$work/$1.status"
  ) &>/dev/null </dev/null &
  eventually test -f "$work/$1.ready"
}
start_agent() { start agent agent --node-name node-a --kubeconfig "$work/agent.config"; }
start_controller() { start "$1" controller --pod-name "$1" --kubeconfig "$work/controller.config"; }

# stop NAME SIGNAL STATUS
stop() {
  kill "-$2" "$(cat "$work/$1.pid")"
  within 10 test -s "$work/$1.status" || fail "$1 outlived SIG$2"
  [[ $(cat "$work/$1.status") == "$3" ]] || fail "$1 exited with $(cat "$work/$1.status")"
}

new_token() {
  kubectl -n portwatch create token "portwatch-$1" --bound-object-kind Node --bound-object-name node-a | tr -d '\n' >"$work/token"
  mv "$work/token" "$work/$1.token"
}

# account ROLE SERVER
account() {
  new_token "$1"
  echo "{apiVersion: v1, kind: Config, current-context: lab, contexts: [{name: lab, context: {cluster: lab, user: lab}}],
    clusters: [{name: lab, cluster: {server: '$2', certificate-authority: $LAB_DIR/ca.crt}}],
    users: [{name: lab, user: {tokenFile: $work/$1.token}}]}" >"$work/$1.config"
}

logged() { grep -E "$2" "$work/$1.log"; }
logged_times() { [[ $(logged "$1" "$2" | wc -l) == "$3" ]] || { cat "$work/$1.log"; return 1; }; }
requests() { grep -E "$1" "$work/requests" || true; }
requested() { (($(requests "$1" | wc -l) >= $2)); }
mapped() { kubectl get portmap node-a -o json | jq -e "$1"; }

# events_are REASON PORT JQ_CONDITION: on the list of such Events.
events_are() {
  kubectl get events.events.k8s.io -A -o json |
    jq -c --arg reason "$1" --arg port "$2" '[.items[] | select(.reason == $reason and (.note | contains($port)))]' |
    tee -a /dev/stderr | jq -e "$3"
}
one_conflict() { events_are PortConflict "$1" 'length == 1'; }

# One failed bind on PORT, between two host processes. It needs no API server.
clash() {
  daemon "holder$1" "listen=tcp,0.0.0.0,$1"
  socket sport = ":$1"
  daemon "loser$1" "listen=tcp,0.0.0.0,$1"
  eventually logged agent "PortConflict.*$1"
}

set_up() {
  fault
  python3 "$lab/faulty_api.py" 16443 "$LAB_DIR/ca.crt" "$work" &>"$LAB_DIR/log/proxy.log" &
  kubectl create --dry-run=client -o json -f deploy/portwatch.yaml |
    jq 'select(.kind | IN("DaemonSet", "Deployment", "CustomResourceDefinition") | not)' | kubectl create -f -
  account agent http://127.0.0.1:16443
  account controller https://127.0.0.1:6443
  daemon squatter listen=tcp,0.0.0.0,21300
  socket sport = :21300
  pod early host 'listen=tcp,0.0.0.0,21300' 'ports: [{containerPort: 21300}]'
  workload DaemonSet surging 'updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}' host \
    'listen=tcp,0.0.0.0,49311' 'ports: [{containerPort: 49311}]'
  crashes early
}

works_without_the_crd() {
  start_agent
  start_controller old
  eventually one_conflict 21300
  eventually events_are RolloutWillConflict 49311 'length == 1'
  eventually requested 'POST /apis/portwatch.kube/v1/portmaps 404' 2
  logged_times agent 'portmaps.portwatch.kube is missing' 1
  logged_times old 'portmaps.portwatch.kube is missing' 1
  "$PORTWATCH" who 21300 2>"$work/who.log" && fail "who passed"
  logged who "is missing; install portwatch's manifest"
  kubectl apply -f deploy/chart/crd/portmap.yaml
  conflict lasting 21301
  conflict ending 21302
  eventually mapped 'any(.status.listeners[]; .port == 21300)'
}

restores_its_map() {
  local uid
  eventually requested 'GET [^ ]*/portmaps\?.*watch=true.*fieldSelector=metadata.name%3Dnode-a.* 200' 1
  uid=$(kubectl get portmap node-a -o json | jq -e .metadata.uid)
  within 120 delete_quiet_map
  within 5 mapped ".metadata.uid != $uid and any(.status.listeners[]; .port == 21300)"
  # A write that was due anyway would have been a PUT, and been refused.
  not requested 'PUT [^ ]*/portmaps/node-a 4' 1
  logged_times agent 'Cannot watch portmaps' 0
}

# Writes are 10 s apart, so the deletion holds only for the version that was seen to be older than that.
delete_quiet_map() {
  local options
  options=$(mapped 'select(.status.heartbeat | sub("[.].*"; "Z") | now - fromdate > 12)
    | {apiVersion: "v1", kind: "DeleteOptions", preconditions: {resourceVersion: .metadata.resourceVersion}}') &&
    kubectl delete --raw /apis/portwatch.kube/v1/portmaps/node-a -f - <<<"$options"
}

controllers_overlap() {
  start_controller new
  for name in old new; do eventually logged $name PortInEphemeralRange; done
  for name in old new; do stop $name TERM 0; done
  events_are PortInEphemeralRange 49311 'length == 1'
  events_are RolloutWillConflict 49311 'length == 1 and .[0].reportingInstance == "old" and .[0].series.count == 2'
}

survives_a_kill() {
  local count
  eventually mapped '[.status.findings[].port] | contains([21301, 21302])'
  stop agent KILL 137
  count=$(kubectl get events.events.k8s.io -n "$NS" -o json |
    jq '.items[] | select(.reason == "PortConflict" and .regarding.name == "lasting") | .series.count // 1')
  k delete pod ending-holder
  socket src 0.0.0.0:21302
  start_agent
  eventually events_are PortConflict 21301 "length == 1 and .[0].series.count > $count"
  eventually events_are PortConflictResolved 21302 'length == 1'
  eventually mapped '[.status.findings[].port] | contains([21301]) and (contains([21302]) | not)'
  k delete pod lasting early --wait=false
  one_conflict 21300
  one_conflict 21302
}

# refused STATUS PORT LEAST_GAP: the Event is tried again and again, never sooner than that, and then arrives.
refused() {
  local tries="POST [^ ]*/default/events ${1%% *}"
  fault "$1"
  clash "$2"
  eventually requested "$tries" 2
  fault
  eventually one_conflict "$2"
  requests "$tries" | awk -v least="$3" 'NR > 1 && $1 - last < least {exit 1} {last = $1}' || fail "no back-off: $(requests "$tries")"
}

relists_after_410() {
  fault deaf
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: missed, labels: {app: missed}},
    spec: $(spec pod sleep=1 'ports: [{containerPort: 80, hostPort: 21305}]')}"
  ready missed
  fault 410
  eventually mapped 'any(.status.claims[]; .port == 21305)'
  fault
  logged_times agent 'answered 410' 0
  requested 'GET /api/v1/pods.*sendInitialEvents=true.*resourceVersion=0 200' 2
  ! requests 'GET /api/v1/pods' | grep -v watch=true || fail "a list was not streamed"
}

logs_no_body() {
  fault garbled
  start curious controller --kubeconfig "$work/agent.config" --log-level debug
  eventually logged curious "Cannot watch pods: the API server's answer cannot be read"
  stop curious TERM 0
  fault
  logged_times curious hunter2 0
}

is_refused() { ! KUBECONFIG=/dev/null kubectl -s https://127.0.0.1:6443 --certificate-authority "$LAB_DIR/ca.crt" --token "$1" get --raw /api; }

follows_the_token() {
  local old
  old=$(cat "$work/agent.token")
  kubectl -n portwatch delete serviceaccount portwatch-agent
  kubectl -n portwatch create serviceaccount portwatch-agent
  eventually is_refused "$old"
  clash 21306
  eventually requested '/events 401' 1
  new_token agent
  eventually one_conflict 21306
}

flushes_on_sigterm() {
  local written
  : >"$work/requests"
  fault 429 60
  clash 21307
  eventually requested '/events[^ ]* 429' 1
  eventually requested 'PUT [^ ]* 429' 1
  written=$(kubectl get portmap node-a -o json | jq .status.heartbeat)
  fault
  events_are PortConflict 21307 'length == 0'
  stop agent TERM 0
  one_conflict 21307
  mapped ".status.heartbeat != $written"
}

rides_out_two_minutes() {
  local server command began clashed tries
  start_agent
  server=$(ss -Hltnp sport = :6443 | grep -oP 'pid=\K[0-9]+')
  mapfile -d '' command <"/proc/$server/cmdline"
  began=$EPOCHSECONDS
  kill -KILL "$server"
  clash 21308
  clashed=$EPOCHSECONDS
  start impatient controller --kubeconfig "$work/controller.config"
  stop impatient TERM 0
  sleep $((began + 115 > EPOCHSECONDS ? began + 115 - EPOCHSECONDS : 0))
  (cd "$LAB_DIR" && exec "${command[@]}" &>>log/kube-apiserver.log) &
  within 120 kubectl get --raw /readyz
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: later}, spec: {nodeName: node-a,
    containers: [$(container main sleep=1 'ports: [{containerPort: 80, hostPort: 21309}]')]}}"
  eventually events_are PortConflict 21308 "length == 1 and .[0].series == null
    and (.[0].eventTime | sub(\"[.].*\"; \"Z\") | fromdate | . >= $began and . <= $clashed)"
  eventually mapped 'any(.status.claims[]; .port == 21309)'
  logged_times agent 'Cannot watch pods' 1
  logged_times agent 'Able to watch pods again' 1
  logged_times agent 'Cannot publish Events' 1
  eventually logged_times agent 'Able to publish Events again' 1
  tries=$(requests '/events[^ ]* down' | wc -l)
  ((tries >= 5 && tries <= 25)) || fail "$tries tries in two minutes"
}

check "a conflict begins before any agent" set_up
check "with no CRD, the agent reports it, the controller works, and each says what is missing" works_without_the_crd
check "the watch brings a deleted map back at once" restores_its_map
check "two controllers make one Event" controllers_overlap
check "a killed agent's successor continues one conflict and closes another" survives_a_kill
check "429: the agent waits as long as it is told" refused '429 2' 21303 2
check "403: the agent backs off and tries again" refused 403 21304 0.5
check "410: the agent lists again, and finds the pod that it missed" relists_after_410
check "the agent follows a token that rotates" follows_the_token
check "a garbled answer is reported, and not quoted even at the debug level" logs_no_body
check "SIGTERM sends the Event and the map that were waiting" flushes_on_sigterm
check "a finding from a two-minute outage arrives once, with its true time" rides_out_two_minutes
