# Upgrades from the last release with findings open, and gives up namespaces that its chart made.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
release=$LAB_TOOLS-release
PORTWATCH=$release/portwatch load_portwatch lab.local/released:1

install_release() {
  helm install portwatch "$release/deploy/chart" \
    --set image.repository=lab.local/released,image.tag=1,image.pullPolicy=Never,prometheus.enabled=true >/dev/null
  rolled_out
  kubectl -n portwatch create secret generic mine --from-literal=a=b
}

event_names() { kubectl get events -A -o json | jq '[.items[] | select(.reportingComponent // "" | test("portwatch")) | "\(.reason) \(.metadata.name)"] | sort'; }
# open_findings BINARY: a Warning keeps its words. A risk is worded anew, and the advice for these two has changed since the release.
open_findings() {
  "$1" findings -o json | jq -S '.findings | map(if .reason | IN("RolloutWillConflict", "HostPortUndeclared") then del(.message) else . end)'
}
series() { curl -sf "$NODE_IP:9464/metrics" | grep -v '^#\|_info{' | sed 's/ [^ ]*$//' | grep -v 'owner_namespace="portwatch"' | sort; }
map_is_new() { kubectl get portmap node-a -o json | jq -e '.status.agent.version != "0.0.0"'; }
map_has() { kubectl get portmap node-a -o json | jq -e --arg field "$1" '.status[$field] | length > 0'; }

open_one_of_each() {
  install_release
  conflict recorder 8888
  daemon webserver listen=tcp,0.0.0.0,8081
  pod balancer pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 8081}]'
  pod config host listen=tcp,0.0.0.0,32623
  service web 'type: NodePort, ports: [{port: 80, nodePort: 32623}]'
  pod api pod 'listen=tcp,0.0.0.0,8080 sleep=15 close' 'ports: [{containerPort: 8080}]'
  pod shop host listen=tcp,0.0.0.0,8443,reuseport
  pod blog host listen=tcp,0.0.0.0,8443,reuseport
  pod hidden pod listen=tcp,127.0.0.1,8080 'readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}'
  workload Deployment exporter '' host 'listen=tcp,0.0.0.0,49700 bind=udp,0.0.0.0,49701'
  workload Deployment sharing '' host listen=tcp,0.0.0.0,21013,reuseport
  ready api
  expect Warning PortConflict Pod/recorder 8888
  expect Warning PortShadowed Node/node-a 8081
  expect Warning PortShadowed Pod/config 32623
  expect Warning ReadyWithoutListener Pod/api 8080
  expect Warning PortShared Pod/shop 8443
  expect Warning PortUnreachable Pod/hidden 8080
  expect Normal RolloutWillConflict Deployment/exporter
  expect Normal PortInEphemeralRange Deployment/exporter 49700
  eventually has_event Normal PortInEphemeralRange Deployment/exporter 49701
  eventually has_event Normal HostPortUndeclared Deployment/exporter 49701
  event_names >/run/events
  open_findings "$release/portwatch" >/run/findings
  series >/run/series
}
check "the last release opens a conflict, shadows, a ReadyWithoutListener and risks" open_one_of_each

upgrade() {
  open_findings "$PORTWATCH" | diff /run/findings -
  chart --set prometheus.enabled=true,namespace.create=false
  eventually map_is_new
  # The first maps count as much as the last: a finding that left for a moment has lost its age.
  for _ in {1..9}; do
    open_findings "$PORTWATCH" | diff /run/findings -
    sleep 5
  done
  # The release has no such Event.
  has_event Normal PortShadowing Pod/balancer 8081
  event_names | jq 'del(.[map(startswith("PortShadowing ")) | index(true)])' | diff /run/events -
  open_findings "$release/portwatch" | diff /run/findings -
  [[ -z $(series | comm -13 - /run/series | tee /dev/stderr) ]]
}
check "an upgrade repeats no Event, and loses no finding, age or series, for either release's plugin" upgrade

is_active() { kubectl get namespace "$1" -o json | jq -e '.status.phase == "Active"'; }

mended() {
  k delete pod recorder-holder balancer blog --now
  closes 45 PortConflict 8888
  closes 30 PortShadowed 8081
  closes 30 PortShared 8443
  is_open ReadyWithoutListener 8080
}
check "the findings that were continued close when they are mended" mended

# The old agent maps no listener of the pod network, and the plugin and the controller are new.
old_maps() {
  kubectl -n portwatch set image daemonset/portwatch-agent '*=lab.local/released:1'
  rolled_out
  eventually eval '! map_has podPorts'
  pod catalog pod listen=tcp,0.0.0.0,7301
  service catalog 'ports: [{port: 80, targetPort: 7300}]'
  ready catalog
  routed catalog
  daemon shopper "poll=$(cluster_ip catalog),80"
  refuse 75 '.on == "Service/catalog" or .on == "Pod/catalog"'
  why_exits 2 'cannot see' service/catalog
  why_exits 2 'cannot see' pod/catalog
}
check "the new controller and plugin draw no conclusion from the listeners that an old map lacks" old_maps

new_maps() {
  kubectl -n portwatch set image daemonset/portwatch-agent '*=lab.local/portwatch:1'
  rolled_out
  pod mailbox pod 'listen=tcp,0.0.0.0,7370 poll=127.0.0.1,1'
  ready mailbox
  read -ra calls <<<"$(printf "connect=$(pod_ip mailbox),7370 %.0s" {1..135})"
  daemon senders "${calls[@]}"
  expect Warning ServiceUnreachable Service/catalog 7300 7301
  opens AcceptQueueFull 7370
  map_has podPorts
  map_has refusals
  "$release/portwatch" findings -o json | jq -e 'any(.findings[]; .reason == "PortUnreachable") and .unseen == []'
  "$release/portwatch" who 32623 | grep "pod $NS/config"
  "$PORTWATCH" map -o json >/run/maps.json
  echo "{apiVersion: v1, kind: Pod, metadata: {name: late}, spec: $(spec host sleep=1 'ports: [{containerPort: 8443}]')}" >/run/late.yaml
  for source in --context=lab --maps=/run/maps.json; do
    { "$release/portwatch" check --require-cluster "$source" -f /run/late.yaml || true; } | grep "PortConflict.*$NS/shop"
  done
}
check "the old plugin reads maps with pods' ports, refusals and new reasons, live and saved" new_maps

given_up() {
  is_active portwatch
  helm uninstall portwatch --wait
  is_active portwatch
  chart
  helm uninstall portwatch --wait
  kubectl -n portwatch get secret mine
  is_active portwatch
}
check "namespace.create=false keeps the namespace, through every later install and uninstall" given_up

moved() {
  kubectl delete namespace portwatch
  install_release
  for name in second third; do
    helm upgrade portwatch deploy/chart --reuse-values --set "namespace.name=$name" >/dev/null
  done
  is_active portwatch
  is_active second
  kubectl -n portwatch get secret mine
  kubectl get namespace second -o json | jq -e '.metadata.labels | has("pod-security.kubernetes.io/enforce") | not'
}
check "another namespace.name keeps the old namespace, without the agent's privilege" moved
