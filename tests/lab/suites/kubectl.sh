# shellcheck shell=bash
# findings, map, who, why, free and check against a live agent and controller.
# tier: quick

# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
work=$LAB_DIR/kubectl
mkdir "$work"
ln -s "$PORTWATCH" "$work/kubectl-portwatch"
PATH=$work:$PATH PORTWATCH=$work/kubectl-portwatch

# manifest KIND NAME SPEC_FIELDS NETWORK PORT_FIELDS
manifest() {
  echo "---
{apiVersion: apps/v1, kind: $1, metadata: {name: $2}, spec: {selector: {matchLabels: {app: $2}},
  template: {metadata: {labels: {app: $2}}, spec: $(spec "$4" sleep=1 "ports: [{$5}]")}, $3}}"
}
recreated() { manifest Deployment "$1" "strategy: {type: Recreate}, replicas: $2" "${@:3}"; }

# caught REASON FAULTY FIXED: against the cluster, and against its saved maps.
caught() {
  local source
  kubectl portwatch map -o json >"$work/maps.json"
  k apply --dry-run=server -f - <<<"$2"
  for source in --context=lab --maps="$work/maps.json"; do
    exits 1 ": $1: " check --require-cluster "$source" -n "$NS" -f - <<<"$2"
    exits 0 'No problems' check --require-cluster "$source" -n "$NS" -f - <<<"$3"
  done
}

set_up() {
  pod metrics host 'listen=tcp,127.0.0.1,8888'
  pod lock pod 'sleep=1' 'ports: [{containerPort: 80, hostPort: 21200}]'
  workload Deployment exporter '' host 'listen=tcp,0.0.0.0,21201' 'ports: [{containerPort: 21201}]'
  daemon legacy listen=tcp,0.0.0.0,21202
  service web 'type: NodePort, ports: [{port: 80, nodePort: 31010}]'
  install_manifest
  for name in metrics lock exporter; do ready $name; done
  pod loser host 'listen=tcp,0.0.0.0,21202,retry'
  pod waiting pod 'sleep=1' 'ports: [{containerPort: 80, hostPort: 21200}]'
}

names_owners() {
  eventually exits 0 "8888/tcp +127.0.0.1 +listener +pod $NS/metrics +actor +node-a" who 8888
  eventually exits 0 '21202/tcp +0.0.0.0 +listener +host [^ ]+.* legacy +node-a' who 21202
  eventually exits 0 "hostPort \(not bound\) +pod $NS/lock" who 21200
  exits 0 "nodePort +service $NS/web +- +all" who 31010
  exits 0 '^No port map or Service shows port 8888/udp' who 8888/udp
  answers '.uses == []' who 8888 -n default
  eventually answers '[.uses[] | [.use, .owner.kind, .owner.name, .nodes]]
    == [["listener", "Deployment", "exporter", ["node-a"]], ["hostPort", "Deployment", "exporter", ["node-a"]]]' who 21201
}

follows_ports() {
  eventually exits 0 'All is well' why deploy/exporter -n "$NS"
  eventually exits 0 'All is well' why pod/metrics -n "$NS"
  exits 1 "Service $NS/web.*no pod" why svc/web -n "$NS"
  { kubectl portwatch why service/web -n "$NS" -o json || true; } | jq -e '.health == "broken" and [.steps[].cause] == ["no-pods"]'
  eventually exits 1 'held by host process legacy' why pod/loser -n "$NS"
  exits 2 'there is no Service "wbe"' why service/wbe -n "$NS"
}

judges_ports() {
  exits 1 'ephemeral range 32768-60999' free 48797
  exits 1 'NodePort range 30000-32767' free 32623
  exits 1 legacy free 21202
  exits 0 'is safe on 1 node' free 22623
  exits 0 'is safe' free 21202/udp
  answers '.ports == [21199, 21203]' free --range 21199-21299 --count 2
  exits 0 'sysctl -w net.ipv4.ip_local_reserved_ports=40000' free --range 40000-40009
}

shows_the_map() {
  exits 0 'node-a: ephemeral range 32768-60999.*10250/tcp .* kubelet' map node-a
  exits 0 'port: 8888' map -o yaml
  exits 2 'there is no node "node-z"' map node-z
  kubectl get portmaps | tee -a /dev/stderr | grep -qE '^node-a +[1-9][0-9]* +2 '
  [[ $(kubectl get portmap node-a -o 'jsonpath={.metadata.ownerReferences[0].uid}') == \
    "$(kubectl get node node-a -o 'jsonpath={.metadata.uid}')" ]]
}

lists_findings() {
  eventually answers '[.findings[] | .severity + " " + .reason + " " + .object.name]
    == ["warning PortConflict loser", "warning HostPortBlocked waiting", "risk RolloutWillConflict exporter"]' -n "$NS"
  answers '[.findings[].reason] == ["RolloutWillConflict"]' findings "$(name_of exporter)"
  answers '[.findings[].reason] == ["HostPortBlocked"]' findings "$NS/lock"
  exits 0 '^No findings for pod metrics' metrics
}

colours_a_terminal_alone() {
  TERM=xterm NO_COLOR='' command script -qec 'kubectl portwatch' /dev/null </dev/null | grep -F $'\e[31mwarning'
  [[ $(TERM=xterm kubectl portwatch) != *$'\e'* ]]
}

spares_the_running_self() {
  k get deployment exporter -o yaml | exits 0 RolloutWillConflict check --fail-on warning -f -
  k get deployment exporter -o json | jq '.metadata.name = "twin"' | exits 1 HostPortBlocked check --fail-on warning -f -
}

add_node() { apply <<<"{apiVersion: v1, kind: Node, metadata: {name: $1, labels: {kubernetes.io/os: $2}}}"; }

admits_what_it_cannot_see() {
  add_node windows windows
  exits 0 'is safe' free 22623
  add_node node-b linux
  eventually exits 2 'no port map for node-b' free 22623
  exits 2 --allow-unseen free
  exits 0 'is safe.*no port map for node-b' free 22623 --allow-unseen
  exits 0 'is safe' free 22623 -l kubernetes.io/hostname=node-a
  jq '.metadata.name = "node-b" | .status.heartbeat = "2020-01-01T00:00:00.000000Z"' \
    crates/cluster/samples/portmap-1.json >"$work/stale.json"
  kubectl create --validate=strict -f "$work/stale.json"
  kubectl get portmap node-b -o json | jq -e --slurpfile sample "$work/stale.json" '.status == $sample[0].status'
  eventually answers '.unseen == [{node: "node-b", reason: "stale"}]' who 22
  exits 0 'map of node-b is stale' findings
  manifest DaemonSet all '' host 'containerPort: 22623' >"$work/all.yaml"
  sed -i 's/hostNetwork: true/&, tolerations: [{operator: Exists}]/' "$work/all.yaml"
  exits 0 'node-b is stale' check -f "$work/all.yaml"
  exits 2 'node-b is stale' check -f "$work/all.yaml" --require-cluster
}

says_what_to_grant() {
  kubectl config view --flatten >"$work/config"
  export KUBECONFIG=$work/config
  kubectl config set-credentials guest --token="$(k create token default)"
  kubectl config set-context guest --cluster=lab --user=guest
  exits 2 'grants "list" on portmaps.portwatch.kube' --context guest who 8888
  kubectl create clusterrole maps --verb=list --resource=portmaps,nodes
  kubectl create clusterrolebinding maps --clusterrole=maps --serviceaccount="$NS:default"
  eventually exits 0 'metrics.*NodePorts and external IPs are left out' --context guest who 8888
  exits 0 'PortConflict.*Pending pods are left out' --context guest
  kubectl portwatch --context guest map -o json >"$work/guest.json"
  recreated new 1 host 'containerPort: 22623' | exits 2 'without the right to list Services' check --require-cluster --maps "$work/guest.json" -f -
  kubectl create clusterrole old-viewer --verb=list --resource=pods,services
  kubectl create clusterrolebinding old-viewer --clusterrole=old-viewer --serviceaccount="$NS:default"
  eventually exits 0 'PortConflict.*Whether Services reach their pods is left out' --context guest
  exits 0 'is safe.*declared with no running pod may be left out: you may not list daemonsets.*cronjobs' --context guest free 22623
  service exporter 'ports: [{port: 80, targetPort: 21201}]'
  eventually exits 0 'All is well' why service/exporter -n "$NS"
  exits 2 'endpointslices' --context guest why service/exporter -n "$NS"
  exits 2 'no context "typo"' --context typo who 8888
}

check "portwatch and the workloads start" set_up
check "who names a pod, a host process, a claim and a NodePort" names_owners
check "why exits 0 when all is well, 1 at a break and 2 for an unknown name" follows_ports
check "free refuses 48797 and 32623, and accepts 22623" judges_ports
check "map and kubectl get portmaps show the node" shows_the_map
check "check: three host-network replicas on one node" caught HostPortBlocked \
  "$(recreated hook 3 host 'containerPort: 5000')" "$(recreated hook 1 host 'containerPort: 5000')"
check "check: a host-network rolling update" caught RolloutWillConflict \
  "$(manifest Deployment stats '' host 'containerPort: 5001')" "$(recreated stats 1 host 'containerPort: 5001')"
check "check: 0.0.0.0:8888 against a live 127.0.0.1:8888" caught PortConflict \
  "$(recreated stats 1 host 'containerPort: 8888, hostIP: 0.0.0.0')" "$(recreated stats 1 host "containerPort: 8888, hostIP: $NODE_IP")"
check "check: two workloads with hostPort 1985" caught HostPortBlocked \
  "$(recreated a 1 pod 'containerPort: 80, hostPort: 1985'; recreated b 1 pod 'containerPort: 80, hostPort: 1985')" \
  "$(recreated a 1 pod 'containerPort: 80, hostPort: 1985'; recreated b 1 pod 'containerPort: 80, hostPort: 1986')"
check "check: port 49500" caught PortInEphemeralRange \
  "$(recreated config 1 host 'containerPort: 49500')" "$(recreated config 1 host 'containerPort: 22623')"
check "check: port 32623" caught PortInNodePortRange \
  "$(recreated config 1 host 'containerPort: 32623')" "$(recreated config 1 host 'containerPort: 22623')"
check "check: a workload does not collide with its running self" spares_the_running_self
check "findings has the agent's and the controller's, and filters by pod" lists_findings
check "colour is for a terminal alone" colours_a_terminal_alone
check "a missing permission is named" says_what_to_grant
check "a node with no map or a stale one is named, and no port is free on it" admits_what_it_cannot_see
