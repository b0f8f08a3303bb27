# Upgrades from the last release with findings open, rolls back and upgrades again. Then gives up namespaces that its chart made.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
release=$LAB_TOOLS-release
values=tests/values/452c73b.yaml
version_of() { sed -n 's/^version = "\(.*\)"/\1/p' "$1/Cargo.toml"; }
old_version=$(version_of "$release") new_version=$(version_of .)
# The values name no tag, so each chart picks its own image.
PORTWATCH=$release/portwatch load_portwatch "lab.local/portwatch:$old_version"
load_portwatch "lab.local/portwatch:$new_version"
define_operator_kinds >/dev/null

install_release() {
  helm install portwatch "$release/deploy/chart" -f $values >/dev/null
  rolled_out
  store_secret portwatch
}

port_map() { kubectl get portmap node-a -o json | jq -e "$1"; }

# What must outlast an upgrade and a rollback.
event_names() { kubectl get events -A -o json | jq '[.items[] | select(.reportingComponent // "" | test("portwatch")) | "\(.reason) \(.metadata.name)"] | sort'; }
uids() { kubectl -n portwatch get namespace/portwatch secret/mine portmap/node-a -o 'jsonpath={.items[*].metadata.uid}'; }
history_and_silenced() { port_map '.status | [.history.began, (.history.findings[], .silenced.findings[] | [.closed, (.finding | .reason, .port, .since)])]'; }
# A new agent counts anew, and so lacks the excuse for a bind of a pod that is gone.
series() { curl -sf "$NODE_IP:9464/metrics" | grep -v '^#\|_info{\|verdict_kind="excuse"' | sed 's/ [^ ]*$//' | grep -v 'owner_namespace="portwatch"' | sort; }
# open_findings BINARY: each with its age. A Warning keeps its words, and a risk is worded anew.
open_findings() { "$1" findings -o json | jq -S '.findings | map(if .severity == "risk" then del(.message) else . end)'; }

open_one_of_each() {
  local state
  install_release
  helm get values portwatch --all -o json | diff <(helm get values portwatch -o json) - || fail "$values lacks a value"
  daemon holder listen=tcp,0.0.0.0,7001 listen=tcp,0.0.0.0,7005
  socket sport = :7005
  pod silenced host listen=tcp,0.0.0.0,7001,optional
  pod past host listen=tcp,0.0.0.0,7005,retry
  opens PortConflict 7005
  k delete pod past --now
  server catalog 7301
  service catalog 'ports: [{port: 80, targetPort: 7300}]'
  routed catalog
  pod shopper pod "connect=$(pod_ip catalog),7301 poll=$(cluster_ip catalog),80"
  server orders 7311
  service orders 'ports: [{port: 80, targetPort: 7310}]'
  routed orders
  (address=$(cluster_ip orders) && use_namespace elsewhere && pod stranger pod "poll=$address,80")
  conflict recorder 8888
  daemon webserver listen=tcp,0.0.0.0,8081
  pod balancer pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 8081}]'
  pod config host listen=tcp,0.0.0.0,32623
  service web 'type: NodePort, ports: [{port: 80, nodePort: 32623}]'
  pod api pod 'listen=tcp,0.0.0.0,8080 sleep=15 close' 'ports: [{containerPort: 8080}]'
  pod shop host listen=tcp,0.0.0.0,8443,reuseport
  pod blog host listen=tcp,0.0.0.0,8443,reuseport
  pod hidden pod listen=tcp,127.0.0.1,8080 'readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}'
  workload Deployment exporter '' host 'listen=tcp,0.0.0.0,49699 bind=udp,0.0.0.0,49701'
  workload Deployment sharing '' host listen=tcp,0.0.0.0,21013,reuseport
  ready api
  expect Warning PortConflict Pod/recorder 8888
  expect Warning PortShadowed Node/node-a 8081
  expect Warning PortShadowed Pod/config 32623
  expect Warning ReadyWithoutListener Pod/api 8080
  expect Warning PortShared Pod/shop 8443
  expect Warning PortUnreachable Pod/hidden 8080
  expect Normal RolloutWillConflict Deployment/exporter
  expect Normal PortInEphemeralRange Deployment/exporter 49699
  eventually has_event Normal PortInEphemeralRange Deployment/exporter 49701
  eventually has_event Normal HostPortUndeclared Deployment/exporter 49701
  PATIENCE=90 expect Warning ServiceUnreachable Service/catalog 7300 7301
  PATIENCE=90 expect Warning ServiceUnreachable Service/orders 7310 elsewhere/stranger
  opens ServiceUnreachable 7300 7310
  eventually port_map '.status | [.history.findings[].finding.port, .silenced.findings[].finding.port] == [7005, 7001]'
  for state in event_names uids history_and_silenced series; do $state >"/run/$state"; done
  open_findings "$release/portwatch" >/run/findings
}
check "the last release has open, closed and silenced findings, of its agent and its controller" open_one_of_each

# runs VERSION: both pods have that image, and the agent has written the map.
runs() {
  rolled_out
  kubectl -n portwatch get daemonset,deployment -o json |
    jq -e --arg image "lab.local/portwatch:$1" '[.items[].spec.template.spec.containers[].image] == [$image, $image]'
  eventually port_map ".status.agent | .version == \"$1\" and (.stopped | not)"
}

# leaking_event SUFFIX: the last release's Event that names another namespace's pod, or with .2 its replacement.
leaking_event() {
  k get events -o json | jq -e --arg suffix "$1" '.items[] | select(.reason == "ServiceUnreachable" and .involvedObject.name == "orders")
    | select((.metadata.name | endswith(".2")) == ($suffix == ".2"))'
}
renewal() { leaking_event '' | jq .metadata.resourceVersion; }

no_other_event_is_doubled() {
  local replacement
  replacement=$(leaking_event .2 | jq -e 'select(.message | test("stranger|elsewhere") | not) | "\(.reason) \(.metadata.name)"')
  event_names | diff <(jq --argjson new "$replacement" '. + [$new] | sort' /run/event_names) -
}

# The last release knew no age of some of the controller's findings, so those may gain one.
has_same_findings() {
  open_findings "$PORTWATCH" | jq --slurpfile old /run/findings '[., $old[0]] | transpose | map(if .[1].since then .[0] else .[0] + {since: null} end)' |
    diff /run/findings -
}

nothing_is_lost() {
  # The first maps count as much as the last: a finding that left for a moment has lost its age.
  for _ in {1..9}; do
    has_same_findings
    sleep 5
  done
  open_findings "$release/portwatch" | diff /run/findings -
  history_and_silenced | diff /run/history_and_silenced -
  [[ -z $(series | comm -13 - /run/series | tee /dev/stderr) ]]
  uids | diff /run/uids -
  has_secret portwatch
  no_other_event_is_doubled
}

upgrade() {
  local last
  open_findings "$PORTWATCH" | diff /run/findings -
  last=$(renewal)
  helm upgrade portwatch deploy/chart --reuse-values
  runs "$new_version"
  port_map 'any(.status.listeners[]; .port == 49701)' || fail "the new agent's first map lacks a UDP server"
  nothing_is_lost
  [[ $(renewal) == "$last" ]] || fail "the Event that names a stranger was renewed"
}
check "an upgrade with --reuse-values gets the new image, replaces only an Event that names a stranger, and loses no finding, age, history or series" upgrade

roll_back() {
  helm rollback portwatch 1
  runs "$old_version"
  nothing_is_lost
}
check "nor does a rollback to the last release" roll_back

upgrade_again() {
  helm upgrade portwatch deploy/chart -f $values
  runs "$new_version"
  nothing_is_lost
}
check "nor does a second upgrade, with the last release's values file" upgrade_again

mended() {
  k delete pod recorder-holder balancer blog --now
  closes 45 PortConflict 8888
  closes 30 PortShadowed 8081
  closes 30 PortShared 8443
  is_open ReadyWithoutListener 8080
}
check "the findings that were continued close when they are mended" mended

new_maps() {
  local source
  port_map '.status | all(.podPorts, .refusals; length > 0)'
  "$release/portwatch" findings -o json | jq -e 'any(.findings[]; .reason == "PortUnreachable") and .unseen == []'
  "$release/portwatch" who 32623 | grep "pod $NS/config"
  "$PORTWATCH" map -o json >/run/maps.json
  echo "{apiVersion: v1, kind: Pod, metadata: {name: late}, spec: $(spec host sleep=1 'ports: [{containerPort: 8443}]')}" >/run/late.yaml
  for source in --context=lab --maps=/run/maps.json; do
    { "$release/portwatch" check --require-cluster "$source" -f /run/late.yaml || true; } | grep "PortConflict.*$NS/shop"
  done
}
check "the last release's plugin reads the new maps, live and saved" new_maps

given_up() {
  install_release
  helm upgrade portwatch deploy/chart --reuse-values --set namespace.create=false
  has_secret portwatch
  helm uninstall portwatch
  chart
  helm uninstall portwatch
  has_secret portwatch
}

moved() {
  local name
  install_release
  for name in second third; do
    helm upgrade portwatch deploy/chart --reuse-values --set "namespace.name=$name"
    store_secret $name
  done
  ! is_privileged portwatch || fail "the first namespace still admits privileged pods"
  helm rollback portwatch 1
  is_privileged portwatch
  helm rollback portwatch 2
  helm uninstall portwatch
  for name in portwatch second third; do has_secret $name; done
}

for version in 3 4; do
  check "with Helm $version, namespace.create=false keeps the last release's namespace, through every later install and uninstall" \
    with_helm $version given_up
  check "with Helm $version, another namespace.name keeps it without the agent's privilege, and rollbacks keep them all" with_helm $version moved
done
