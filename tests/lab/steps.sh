# shellcheck shell=bash
# The words that cases are written in. A case runs on the node, in the Kubernetes namespace $NS.
# NETWORK is host or pod; STEPS are arguments of actor.c; *_FIELDS are flow-style YAML.

k() { kubectl -n "$NS" "$@"; }
apply() { { echo ---; cat; } | k apply -f - >/dev/null; }
fail() { echo "$*"; exit 1; }

use_namespace() {
  NS=$1
  kubectl create namespace "$NS" >/dev/null
  within 30 k get serviceaccount/default
}

within() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || return 1
    sleep 1
  done
}

# container NAME STEPS [FIELDS]
container() {
  echo "{name: $1, image: lab.local/busybox:1, command: $(jq -cn --arg s "actor $2" '$s | split(" ")'), ${3:-}}"
}

# spec NETWORK STEPS [CONTAINER_FIELDS] [MORE_CONTAINERS]
spec() {
  echo "{hostNetwork: $([[ $1 == host ]] && echo true || echo false), containers: [$(container main "$2" "${3:-}"), ${4:-}]}"
}

# pod NAME NETWORK STEPS [CONTAINER_FIELDS] [MORE_CONTAINERS]
pod() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: $1}}, spec: $(spec "${@:2}")}"
}

# script NAME NETWORK SHELL_TEXT [CONTAINER_FIELDS] [SPEC_FIELDS]: a pod whose main process is a shell.
script() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: $1}}, spec: {hostNetwork: $([[ $2 == host ]] && echo true || echo false),
    containers: [{name: main, image: lab.local/busybox:1, command: $(jq -cn --arg s "$3" '["sh", "-c", $s]'), ${4:-}}], ${5:-}}}"
}

# workload KIND NAME SPEC_FIELDS NETWORK STEPS [CONTAINER_FIELDS]
workload() {
  apply <<<"{apiVersion: apps/v1, kind: $1, metadata: {name: $2}, spec: {selector: {matchLabels: {app: $2}},
    template: {metadata: {labels: {app: $2}}, spec: $(spec "${@:4}")}, $3}}"
}

# service NAME SPEC_FIELDS: selects the pods of NAME.
service() { apply <<<"{apiVersion: v1, kind: Service, metadata: {name: $1}, spec: {selector: {app: $1}, $2}}"; }

# daemon NAME STEP...: a process called NAME on the node itself, in no pod.
daemon() {
  # A program cannot be written while it runs, and a namesake may: another case's, or one that was just killed.
  [[ -e /run/$1 ]] || { cp "$LAB_DIR/busybox/bin/actor" "/run/$1.$BASHPID" && mv "/run/$1.$BASHPID" "/run/$1"; }
  "/run/$1" "${@:2}" </dev/null >/dev/null 2>&1 &
}

# reserve PORT[,PORT...]: adds to the node's reserved ports, and keeps those of the other cases.
reserve() {
  local setting=net.ipv4.ip_local_reserved_ports reserved
  {
    flock 9
    reserved=$(sysctl -n $setting)
    sysctl -qw "$setting=${reserved:+$reserved,}$1"
  } 9>/run/reserved-ports.lock
}

pods_match() { k get pods -l "app=$1" -o json | jq -e "[.items[] | select($2)] | length > 0"; }
name_of() { k get pods -l "app=$1" -o json | jq -r "[.items[] | select(${2:-true})][0].metadata.name"; }
READY='any(.status.conditions[]?; .type == "Ready" and .status == "True")'
CRASHED='any(.status.containerStatuses[]?; .restartCount > 0)'
PENDING='any(.status.conditions[]?; .reason == "Unschedulable")'

# Symptoms: what Kubernetes and the kernel do, with or without portwatch.
ready() { within 90 pods_match "$1" "$READY" || fail "setup: no pod of $1 became Ready"; }
crashes() { within 90 pods_match "$1" "$CRASHED" || fail "setup: no pod of $1 crashed"; }
pending() { within 90 pods_match "$1" "$PENDING" || fail "setup: no pod of $1 is unschedulable"; }
has_socket() { [[ -n $(ss -Htuan "$@") ]]; }
socket() { within 60 has_socket "$@" || fail "setup: no socket matches $*"; }
logs() { within 60 eval "k logs $1 | grep -i '$2'" || fail "setup: $1 never logs $2"; }
pod_ip() { k get pod "$1" -o 'jsonpath={.status.podIP}'; }
cluster_ip() { k get service "$1" -o 'jsonpath={.spec.clusterIP}'; }
connects() { timeout 3 bash -c "</dev/tcp/$1/$2"; }
is_refused() { { connects "$@" || true; } 2>&1 | grep refused; }
refuses() { within 30 is_refused "$@" || fail "setup: $1:$2 does not refuse"; }
routed() { within 30 eval "iptables-save | grep '$NS/$1.*DNAT'" || fail "setup: no rule for the Service $1"; }

# Events from portwatch about this case's objects, or about the Node.
events() {
  kubectl get --raw '/api/v1/events?fieldSelector=reportingComponent!=kubelet' | jq --arg ns "$NS" '[.items[]
    | select((.reportingComponent // "" | test("portwatch")) and (.metadata.namespace == $ns or .involvedObject.kind == "Node"))
    | {type, reason, message, on: "\(.involvedObject.kind)/\(.involvedObject.name)"}]'
}

# The namespace is masked: it bears the case's name, which would match patterns such as "sidecar".
has_event() {
  events | jq -e --arg ns "$NS" --arg type "$1" --arg reason "$2" --arg on "$3" 'def masked: split($ns) | join("@");
    any(.[]; .type == $type and .reason == $reason and (.on | startswith($on))
      and ((.message | masked) as $m | all($ARGS.positional[] | masked; . as $w | $m | test($w; "i"))))' --args "${@:4}"
}

# expect TYPE REASON KIND/NAME-PREFIX PATTERN...: one Event whose message matches every pattern.
expect() {
  [[ -n $SYMPTOMS_ONLY ]] || within "${PATIENCE:-45}" has_event "$@" ||
    fail "no $1 $2 on $3 saying [${*:4}]; got $(events |
      jq -c --arg on "$3" '[.[] | select(.on != "Node/node-a" or .on == $on) | .reason + ": " + .message]')"
}

# Evidence: a blind agent raises no alarm either, so a case of silence first shows that the agent saw the thing.
# witness WHAT COMMAND...: the map can take a minute to tell of a pod's ports.
witness() { [[ -n $SYMPTOMS_ONLY ]] || within "${PATIENCE:-90}" "${@:2}" || fail "portwatch did not see $1"; }

has_use() {
  { "$PORTWATCH" who "$2" --pod-network -o json || true; } | jq -e --arg use "$1" --arg name "$3" --arg ns "$NS" 'any(.uses[]; .use == $use
    and if .owner.kind == "Host" then .owner.process == $name else .owner.namespace == $ns and (.owner.name | startswith($name)) end)'
}

# sees USE PORT OWNER: `who` has that use, such as listener or podListener, by a host process or an object of this case.
sees() { witness "the $1 $2 of $3" has_use "$@"; }

has_verdict() {
  kubectl -n portwatch logs -l app.kubernetes.io/component=agent --tail=-1 | grep -E "of pod $NS/$3\b.* verdict=excuse because=($1) ${2:+.*port=$2$}"
}

# excuses EXCUSE PORT POD: the agent has logged that verdict on a failed bind. An empty PORT is a bind to any port.
excuses() { witness "that $3 has the excuse $1${2:+ on $2}" has_verdict "$@"; }

is_mapped() { kubectl get portmap node-a -o json | jq -e --arg ns "$NS" ".status | $1"; }

# maps CONDITION: the PortMap's status meets the jq condition, in which $ns is this case's namespace.
maps() { witness "$(xargs -d '\n' <<<"$1")" is_mapped "$1"; }

# maps_pod POD CONDITION: the same for the pod's entry in podPorts.
maps_pod() { maps "any(.podPorts[]; .namespace == \$ns and any(.pods[]; startswith(\"$1 \")) and ($2))"; }

# sees_refusals POD PORT: the map says that the port turns callers away.
sees_refusals() { maps "any(.refusals[]; .address == \"$(pod_ip "$1")\" and .port == $2)"; }

# sees_failing PORT [CONDITION]: the map has a call to that port that keeps failing, and that meets the jq condition.
sees_failing() { maps "any(.failingCalls[]; .port == $1 and (${2:-true}))"; }

is_silenced() { { "$PORTWATCH" findings --silenced -o json || true; } | jq -e "any(.findings[]; .reason == \"$1\" and .port == $2)"; }

# sees_silenced REASON PORT: `findings --silenced` lists it.
sees_silenced() { witness "a silenced $1 on $2" is_silenced "$@"; }

# refuse SECONDS CONDITION: after that long, no Event meets the jq condition. There, port("REGEX") finds a port in the message, and no PID.
refuse() {
  [[ -z $SYMPTOMS_ONLY ]] || return 0
  sleep "$1"
  local found
  found=$(events | jq -c 'def port($p): .message | test("(?<!pid )\\b(\($p))\\b");'" [.[] | select($2)]")
  [[ $found == '[]' ]] || fail "false alarm: $found"
}

# quiet SECONDS: after that long, none of this case's objects has a Warning.
quiet() { refuse "$1" '.type == "Warning" and (.on | startswith("Node/") | not)'; }

listed() { "$PORTWATCH" findings -o json | jq --arg reason "$1" --argjson port "$2" 'any(.findings[]; .reason == $reason and .port == $port)'; }
is_open() { [[ $(listed "$@") == true ]]; }
is_closed() { [[ $(listed "$@") == false ]]; }

# opens REASON PORT...: `findings` lists each. It can lag an Event by 10 s, and until then `closes` proves nothing.
opens() {
  local port
  [[ -z $SYMPTOMS_ONLY ]] || return 0
  for port in "${@:2}"; do within 45 is_open "$1" "$port" || fail "findings omits $1 on $port"; done
}

# closes SECONDS REASON PORT: within that long, `findings` no longer lists it.
closes() {
  [[ -z $SYMPTOMS_ONLY ]] || return 0
  within "$1" is_closed "$2" "$3" || fail "$2 on $3 is still open after $1 s"
}

# why_exits STATUS PATTERN KIND/NAME
why_exits() {
  local status=0 output
  output=$("$PORTWATCH" why -n "$NS" "$3" 2>&1) || status=$?
  [[ $status == "$1" && $output =~ $2 ]] || { echo "why $3: wanted $1 and /$2/, got $status: $output" | tr '\n' ' '; return 1; }
}

# why STATUS PATTERN KIND/NAME: `why` gives that answer, once the map has had its minute to tell of new pods.
why() { [[ -n $SYMPTOMS_ONLY ]] || within 80 why_exits "$@" || why_exits "$@" || exit; }

# only_warning REASON: this case's objects have one Warning, and it is of that reason.
only_warning() {
  refuse 0 ".type == \"Warning\" and .on != \"Node/node-a\" and .reason != \"$1\""
  [[ -n $SYMPTOMS_ONLY || $(events | jq --arg reason "$1" 'map(select(.reason == $reason and .on != "Node/node-a")) | length') == 1 ]] ||
    fail "not one $1: $(events | jq -c .)"
}

# follow_advice REASON: runs each command that this case's Event of that reason quotes.
follow_advice() {
  local command
  while read -r command; do bash -c "$command"; done < <(events | jq -r --arg reason "$1" '.[] | select(.reason == $reason) | .message | scan("`([^`]+)`")[]')
}

# chart [HELM_ARGUMENT...]: installs or upgrades with Helm, in place of a manifest that was applied, and waits for the pods.
chart() {
  [[ ! -f $LAB_DIR/portwatch.yaml ]] || helm status portwatch >/dev/null 2>&1 || kubectl delete -f "$LAB_DIR/portwatch.yaml" >/dev/null
  helm upgrade --install --reset-values portwatch deploy/chart \
    --set image.repository=lab.local/portwatch,image.tag=1,image.pullPolicy=Never "$@" >/dev/null || return
  rolled_out
}

# server NAME PORT: a Ready pod that listens on a declared and probed port.
server() {
  pod "$1" pod "listen=tcp,0.0.0.0,$2" "ports: [{containerPort: $2}], readinessProbe: {tcpSocket: {port: $2}, periodSeconds: 2}"
  ready "$1"
}

# finished_pods COUNT JQ_METADATA: the kubelet refuses these at once, which is a quick way to finished pods.
finished_pods() {
  jq -n "{apiVersion: \"v1\", kind: \"List\", items: [range($1) | {apiVersion: \"v1\", kind: \"Pod\", metadata: ({name: \"batch-\(.)\"} + $2),
    spec: {nodeName: \"node-a\", nodeSelector: {no: \"such\"}, restartPolicy: \"Never\", containers: [{name: \"main\", image: \"lab.local/busybox:1\"}]}}]}" |
    k create -f - >/dev/null
}

# peak_mib agent|controller: the most memory that it has had.
peak_mib() { awk '/VmHWM/ { print int($2 / 1024) }' "/proc/$(pgrep -of "^/usr/local/bin/portwatch $1")/status"; }

# map_bytes: the size of node-a's PortMap, as the API server sends it.
map_bytes() { kubectl get --raw /apis/portwatch.kube/v1/portmaps/node-a | wc -c; }

# outsider NAME N: a machine outside the cluster, behind node-a's interface to-NAME, at 198.51.100.(4N + 2).
outsider() {
  local gateway=198.51.100.$((4 * $2 + 1))
  ip netns add "$1"
  ip link add "to-$1" up type veth peer name eth0 netns "$1"
  ip addr add "$gateway/30" dev "to-$1"
  ip -n "$1" addr add "198.51.100.$((4 * $2 + 2))/30" dev eth0
  ip -n "$1" link set eth0 up
  ip -n "$1" route add default via "$gateway"
}

# from OUTSIDER STEP...: a process on that machine.
from() { ip netns exec "$1" "$LAB_DIR/busybox/bin/actor" "${@:2}" </dev/null >/dev/null 2>&1 & }

# drop CHAIN MATCH...: a firewall's rule on the node.
drop() { iptables -w -I "$@" -j DROP; }

# policy NAME SPEC_FIELDS. The lab's network plugin enforces none, so a case does that with `drop`.
policy() { apply <<<"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: $1}, spec: {$2}}"; }

# reaches POD ADDRESS PORT
reaches() { k exec "$1" -- nc -w 2 "$2" "$3" -e true; }

# in_network_of POD COMMAND...
in_network_of() {
  local id
  id=$(k get pod "$1" -o 'jsonpath={.status.containerStatuses[0].containerID}')
  nsenter -n -t "$(ctr -n k8s.io task ls | awk -v id="${id##*/}" '$1 == id { print $2 }')" "${@:2}"
}

replies_now() {
  local status=0 output scope=(-n "$NS")
  [[ $3 != free ]] || scope=()
  output=$("$PORTWATCH" "${@:3}" "${scope[@]}" 2>&1) || status=$?
  output=$(tr '\n' ' ' <<<"${output//$NS/@}")
  { [[ $status =~ ^$1$ ]] && grep -qiE -- "$2" <<<"$output"; } || { echo "${*:3}: wanted $1 and /$2/, got $status: $output"; return 1; }
}

# replies STATUS PATTERN COMMAND...: portwatch gives that answer in time. The case's namespace reads as @.
replies() { [[ -n $SYMPTOMS_ONLY ]] || within "${PATIENCE:-90}" replies_now "$@" || replies_now "$@" || exit; }
