# shellcheck shell=bash
# What crosses nodes.
# nodes: 3

# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"

claim() { echo "ports: [{containerPort: $1, hostPort: $1}]"; }

# reported REASON PORT JQ_CONDITION: on the list of who reported each such Event.
reported() {
  kubectl get events.events.k8s.io -A -o json | jq -c --arg reason "$1" --arg port "$2" \
    '[.items[] | select(.reason == $reason and (.note | contains($port))) | .reportingInstance]' | tee -a /dev/stderr | jq -e "$3"
}

# planned KIND SPEC_FIELDS PORT: the path of a manifest.
planned() {
  echo "{apiVersion: apps/v1, kind: $1, metadata: {name: planned}, spec: {selector: {matchLabels: {app: planned}}, $2
    template: {metadata: {labels: {app: planned}}, spec: $(spec host sleep=1 "ports: [{containerPort: $3}]")}}}" >"$LAB_DIR/planned.yaml"
  echo "$LAB_DIR/planned.yaml"
}

set_up() {
  kubectl label nodes --all watched=yes
  chart --set-string agent.nodeSelector.watched=yes --set 'controller.nodeSelector.kubernetes\.io/hostname=node-a'
  pod_on node-b server pod listen=tcp,0.0.0.0,8080
  ready server
  pod_on node-c client pod "connect=$(pod_ip server),8080"
  eventually eval "k exec server -- netstat -tn | grep '10.244.2.*ESTABLISHED'"
  eventually answers '.unseen == []' who 10250
}

one_conflict() {
  pod_on node-b holder host listen=tcp,127.0.0.1,8888
  ready holder
  workload DaemonSet recorder '' host listen=tcp,0.0.0.0,8888,retry
  expect Warning PortConflict Pod/recorder node-b "$NS/holder"
  eventually answers '[.uses[] | [.owner.name, .nodes]] | sort == [["holder", ["node-b"]], ["recorder", ["node-a", "node-c"]]]' who 8888
  reported PortConflict 8888 '. == ["node-b"]'
}

one_risk() {
  workload DaemonSet exporter '' host listen=tcp,0.0.0.0,49701 'ports: [{containerPort: 49701}]'
  expect Normal PortInEphemeralRange DaemonSet/exporter 49701
  eventually answers '[.findings[] | select(.port == 49701) | .nodes | length] == [3]' findings
  # The controller has seen the last map by then.
  sleep 3
  reported PortInEphemeralRange 49701 'length == 1'
}

blocked_only_when_full() {
  local node
  workload Deployment rolling 'replicas: 2' pod listen=tcp,0.0.0.0,7100 "$(claim 7100)"
  for node in a b; do pod_on node-$node "lock-$node" pod sleep=1 "$(claim 7000)"; ready "lock-$node"; done
  pod third pod sleep=1 "$(claim 7000)"
  ready third
  k rollout status --timeout=90s deployment/rolling
  k rollout restart deployment/rolling
  pod fourth pod sleep=1 "$(claim 7000)"
  expect Warning HostPortBlocked Pod/fourth 'all 3 nodes' lock-a lock-b third
  k rollout status --timeout=90s deployment/rolling
  refuse 0 '.type == "Warning" and (.on | test("rolling|third|lock"))'
}

asks_across_nodes() {
  pod_on node-c lonely host listen=tcp,0.0.0.0,21000
  eventually answers '[.uses[].nodes] == [["node-c"]]' who 21000
  exits 1 'lonely.*node-c|node-c.*lonely' free 21000
  exits 0 'is safe on 2 nodes' free 21000 -l 'kubernetes.io/hostname!=node-c'
  exits 0 'is safe on 3 nodes' free 21001
  exits 1 'PortConflict.* on node-c: .*lonely' check --require-cluster -f "$(planned DaemonSet '' 21000)"
  exits 0 'No problems' check --require-cluster -f "$(planned Deployment 'replicas: 3, strategy: {type: Recreate},' 21001)"
  exits 1 '1 pod would stay Pending' check --require-cluster -f "$(planned Deployment 'replicas: 4, strategy: {type: Recreate},' 21001)"
}

stopped_agent() {
  kubectl label node node-c watched-
  eventually answers '.unseen == [{node: "node-c", reason: "stale"}]' who 21000
  exits 2 'map of node-c is stale' free 21001
  exits 2 'map of node-c is stale' check --require-cluster -f "$(planned DaemonSet '' 21001)"
  kubectl label node node-c watched=yes
  eventually exits 0 'is safe on 3 nodes' free 21001
}

controller_logged() { kubectl -n portwatch logs deployment/portwatch-controller | grep "$1"; }

deleted_node() {
  pod_on node-b risky host listen=tcp,0.0.0.0,49801
  expect Normal PortInEphemeralRange Pod/risky 49801
  opens PortConflict 8888
  kubectl delete node node-b
  eventually eval '! kubectl get portmap node-b'
  eventually controller_logged 'state=closed.*risky'
  answers '.unseen == [] and (.findings | tostring | contains("node-b") | not) and all(.findings[]; .port != 8888)' findings
  # Its agent runs on, and must not write it again.
  sleep 15
  ! kubectl get portmap node-b || fail "the map came back"
}

check "three nodes carry pod traffic, and each has a map" set_up
check "a conflict on one node is one Event, from that node's agent" one_conflict
check "a DaemonSet's risk is one Event" one_risk
check "a pod is blocked only once every node is taken, and a rollout with a spare node is quiet" blocked_only_when_full
check "who, free and check answer for all nodes" asks_across_nodes
check "a stopped agent's node is unseen, until it is back" stopped_agent
check "a deleted node leaves no map and no open finding" deleted_node
