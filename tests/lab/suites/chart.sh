# shellcheck shell=bash
# Installs, upgrades and uninstalls the chart with Helm 4 and Helm 3, and tries its admission policy with an agent's own token.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"

port_map() { kubectl get portmap node-a -o json | jq -e "$1"; }
agent_pod() { kubectl -n "${1:-portwatch}" get pods -l app.kubernetes.io/component=agent -o json | jq -e ".items[0] | $2"; }
listens() { ss -Htulnp | grep '"portwatch"'; }
runs() { pgrep -x portwatch; }

with_default_values() {
  chart
  is_privileged portwatch
  conflict recorder 8888
  expect Warning PortConflict Pod/recorder recorder-holder
  eventually kubectl get portmap node-a
  not listens
  kubectl label --dry-run=server --overwrite namespace portwatch pod-security.kubernetes.io/enforce=restricted 2>&1 |
    jq -Rse 'debug | test("portwatch-agent") and (test("portwatch-controller|other pod") | not)'
  stayed_up
}

# as_agent ARGUMENT...: kubectl with $token.
as_agent() { kubectl --kubeconfig /dev/null -s https://127.0.0.1:6443 --certificate-authority "$LAB_DIR/ca.crt" --token "$token" "$@"; }

map_of() { kubectl get portmap node-a -o json | jq --arg node "$1" '.metadata = {name: $node}'; }

# event NAME CONTROLLER INSTANCE KIND/OBJECT
event() {
  jq -n --arg name "$1" --arg controller "$2" --arg instance "$3" --arg kind "${4%/*}" --arg object "${4#*/}" '{
    apiVersion: "events.k8s.io/v1", kind: "Event", metadata: {name: $name, namespace: "default"}, type: "Normal",
    eventTime: "2026-01-01T00:00:00.000000Z", reason: "Test", action: "Test", reportingController: $controller,
    reportingInstance: $instance, regarding: {kind: $kind, name: $object, namespace: (if $kind == "Node" then "" else "default" end)}}'
}

denied() { { "$@" 2>&1 || true; } | tee /dev/stderr | grep "ValidatingAdmissionPolicy 'portwatch-agent'.*denied"; }
create() { "$@" | as_agent create --validate=false -f -; }
patch_event() {
  curl -s --cacert "$LAB_DIR/ca.crt" -H "Authorization: Bearer $token" -H 'Content-Type: application/merge-patch+json' \
    -X PATCH -d '{"series": {"count": 2, "lastObservedTime": "2026-01-01T00:01:00.000000Z"}}' \
    "https://127.0.0.1:6443/apis/events.k8s.io/v1/namespaces/default/events/$1"
}

an_agent_writes_only_for_its_node() {
  local token
  token=$(kubectl -n portwatch create token portwatch-agent --bound-object-kind Pod \
    --bound-object-name "$(agent_pod portwatch .metadata.name | tr -d '"')")
  create event own portwatch.kube/agent node-a Node/node-a
  patch_event own | jq -e '.series.count == 2'
  denied create map_of node-b
  map_of node-b | kubectl create -f -
  denied as_agent replace --validate=false -f <(kubectl get portmap node-b -o json | jq '.metadata.labels.changed = "yes"')
  denied create event a portwatch.kube/agent node-a Node/node-b
  denied create event b portwatch.kube/agent node-b Pod/web
  denied create event c kubelet node-a Pod/web
  denied create event d portwatch.kube/agent node-a Secret/keys
  event others portwatch.kube/agent node-b Node/node-b | kubectl create -f -
  denied patch_event others
  token=$(kubectl -n portwatch create token portwatch-agent)
  denied create event e portwatch.kube/agent node-a Node/node-a
  kubectl delete portmap node-b
}

may() { kubectl auth can-i -A --as "system:serviceaccount:portwatch:portwatch-$1" "${@:2}"; }

as_a_trial() {
  local digest
  digest=$(ctr -n k8s.io images ls name==lab.local/portwatch:1 | grep -o 'sha256:[0-9a-f]*')
  ctr -n k8s.io images tag lab.local/portwatch:1 "lab.local/portwatch@$digest"
  chart --set "events=false,controller.enabled=false,image.digest=$digest"
  agent_pod portwatch ".spec.containers[0].image == \"lab.local/portwatch@$digest\""
  not kubectl -n portwatch get deployment portwatch-controller
  not may agent create events.events.k8s.io
  not may agent update portmaps
  not may agent list portmaps
  not may agent watch portmaps
  conflict trial 8889
  eventually eval 'agent_log | grep "PortConflict.*8889\|8889.*PortConflict"'
  not has_event Warning PortConflict Pod/trial
}

named_portwatch() {
  local kinds=namespace,crd,clusterrole,clusterrolebinding,validatingadmissionpolicy,validatingadmissionpolicybinding
  kubectl get "$kinds,serviceaccount,daemonset,deployment" -A -o name | grep portwatch
}

only_the_namespace_is_left() {
  helm uninstall portwatch --wait
  eventually not runs
  [[ $(named_portwatch) == namespace/portwatch ]]
  [[ -z $(find /sys/fs/bpf /run /var/lib/kubelet /dev/shm -iname '*portwatch*' 2>/dev/null) ]]
}

has_metric() { curl -sf "$address:9500/metrics" | grep "^portwatch_$1"; }

with_every_value() {
  local address manual name
  define_operator_kinds
  kubectl create namespace ports
  helm install portwatch deploy/chart -f tests/values/0.1.0.yaml | grep 'kubectl label --overwrite namespace ports'
  daemon hushed listen=tcp,0.0.0.0,20001
  daemon loud listen=tcp,0.0.0.0,20002
  pod web pod listen=tcp,0.0.0.0,8080
  kubectl -n ports rollout status --timeout=90s daemonset,deployment
  agent_pod ports '.metadata.labels.team == "network" and .metadata.annotations.note == "agent" and (.spec
    | .priorityClassName == "system-node-critical" and .imagePullSecrets == [{name: "registry"}] and (.hostNetwork | not)
      and .nodeSelector == {"kubernetes.io/os": "linux", "kubernetes.io/hostname": "node-a"} and .tolerations[0].key == "dedicated"
      and .containers[0].resources.requests.cpu == "50m")'
  kubectl -n ports get daemonset portwatch-agent -o json |
    jq -e '.spec | .updateStrategy.rollingUpdate.maxUnavailable == 2 and .template.spec.affinity.nodeAffinity != null'
  address=$(agent_pod ports .status.podIP | tr -d '"')
  eventually has_metric 'agent_info{ebpf_state="disabled"'
  # From the pod network the agent still sees the host's ports, and judges them by the chart's NodePort range.
  eventually has_metric 'finding_open.*PortInNodePortRange.*owner_process="loud"'
  eventually has_metric 'finding_silenced{finding_reason="PortInNodePortRange".* 1$'
  eventually has_metric 'port_bound.*owner_pod="web".*port_network="pod"'
  eventually port_map 'tostring | contains("loud")'
  kubectl -n ports logs daemonset/portwatch-agent | jq -es 'length > 0'
  # The PodMonitor selects both pods, by a port that they have.
  kubectl -n ports get podmonitor portwatch -o json | jq -e --argjson pods "$(kubectl -n ports get pods -o json)" '.spec as $spec
    | [$pods.items[] | select(.metadata.labels + $spec.selector.matchLabels == .metadata.labels)
      | .spec.containers[].ports[] | select(.name == $spec.podMetricsEndpoints[0].port).containerPort] == [9500, 9500]'
  kubectl -n ports get prometheusrule -l release=monitoring -o json | jq -r '.items[0].spec.groups[0].rules[].alert' |
    diff - <(sed -n 's/.*- alert: //p' deploy/chart/alerts.yaml)
  manual=$(helm get values portwatch -o json | jq -er .prometheus.rules.runbookUrl)
  for name in cluster node; do
    kubectl -n default get configmap -l grafana_dashboard=1 -o json |
      jq -r ".items[].data[\"portwatch-$name.json\"] // empty" |
      diff -B - <(sed "s|\"docs/findings.md\"|\"$manual\"|" "deploy/chart/dashboards/$name.json")
  done
}

anothers_namespace_stays() {
  helm uninstall portwatch --wait
  kubectl get namespace ports -o json | jq -e '.status.phase == "Active"'
}

reinstalls() {
  local release
  helm install portwatch deploy/chart --set "$LAB_IMAGE"
  store_secret portwatch
  # The API server cannot finish deleting a CRD until it has set up its storage, which it does at the first use.
  eventually kubectl get portmaps,findinglogs -A
  helm uninstall portwatch
  for release in default/portwatch default/renamed "$NS/portwatch" portwatch/portwatch; do
    helm install "${release#*/}" deploy/chart -n "${release%/*}" --set "$LAB_IMAGE"
    helm upgrade "${release#*/}" deploy/chart -n "${release%/*}" --reuse-values
    rolled_out
    eventually kubectl get portmap node-a
    is_privileged portwatch
    helm uninstall "${release#*/}" -n "${release%/*}"
    has_secret portwatch
  done
}

# Helm 4 takes the chart's marks off the namespace here, among them the one that says to keep it.
install_a_neighbour() { helm install neighbour "$LAB_DIR/neighbour" -n "$1" --create-namespace; }
change() { helm upgrade portwatch deploy/chart --reuse-values --set "$@"; }

moves_and_rolls_back() {
  local name revision
  helm install portwatch deploy/chart --set "$LAB_IMAGE"
  store_secret portwatch
  install_a_neighbour portwatch
  change namespace.create=false
  is_privileged portwatch
  change namespace.create=true,namespace.name=second
  is_privileged second
  ! is_privileged portwatch || fail "the first namespace still admits privileged pods"
  store_secret second
  install_a_neighbour second
  for revision in 1 3 2; do helm rollback portwatch $revision; done
  is_privileged portwatch
  rolled_out
  # No pod can start, so this upgrade fails, and deletes what it made.
  ! change namespace.create=true,namespace.name=third,image.tag=missing --wait --timeout 3s --cleanup-on-fail || fail "setup: the upgrade did not fail"
  store_secret third
  change namespace.name=portwatch,image.tag=1 | grep 'kubectl label namespace third pod-security.kubernetes.io/enforce-'
  helm uninstall portwatch
  for name in portwatch second third; do has_secret $name; done
}

a_namespace_is_deleted_by_hand() {
  helm install portwatch deploy/chart --set "$LAB_IMAGE"
  change namespace.name=second
  kubectl delete namespace portwatch
  kubectl create namespace portwatch
  store_secret portwatch
  change log.level=debug
  has_secret portwatch
  kubectl delete namespace portwatch
  change log.level=info
  not kubectl get namespace portwatch
}

as_argo_cd_renders_it() {
  helm template portwatch deploy/chart -n portwatch --set "$LAB_IMAGE" >"$LAB_DIR/rendered.yaml"
  kubectl apply -f "$LAB_DIR/rendered.yaml"
  rolled_out
  is_privileged portwatch
  store_secret portwatch
  # The manual's way to remove a manifest.
  kubectl delete -f deploy/portwatch.yaml --selector app.kubernetes.io/component
  kubectl delete crd portmaps.portwatch.kube findinglogs.portwatch.kube
  [[ $(named_portwatch) == namespace/portwatch ]]
  has_secret portwatch
}

with_create_namespace() {
  local round
  for round in first again; do
    helm install portwatch deploy/chart -n portwatch --create-namespace --set "$LAB_IMAGE" | tee "$LAB_DIR/notes"
    is_privileged portwatch || grep 'kubectl label --overwrite namespace portwatch' "$LAB_DIR/notes"
    [[ $round == again ]] || store_secret portwatch
    helm upgrade portwatch deploy/chart -n portwatch --reuse-values
    rolled_out
    helm rollback portwatch 1 -n portwatch
    helm uninstall portwatch -n portwatch
    has_secret portwatch
  done
}

while_the_definition_goes() {
  chart
  eventually kubectl patch portmap node-a --type merge -p '{"metadata": {"finalizers": ["lab.local/slow"]}}'
  helm uninstall portwatch
  { helm install portwatch deploy/chart 2>&1 || true; } | tee "$LAB_DIR/refusal"
  kubectl patch portmap node-a --type merge -p '{"metadata": {"finalizers": null}}'
  grep 'CRD is still being deleted' "$LAB_DIR/refusal"
  kubectl wait --for=delete crd/portmaps.portwatch.kube crd/findinglogs.portwatch.kube
  chart
  eventually kubectl get portmap node-a
}

mkdir "$LAB_DIR/neighbour"
echo '{apiVersion: v2, name: neighbour, version: 1.0.0}' >"$LAB_DIR/neighbour/Chart.yaml"

check "it installs with default values, reports a conflict and listens on no port" with_default_values
check "an agent can write only its own node's PortMap and Events" an_agent_writes_only_for_its_node
check "it upgrades to a trial by digest, which only logs and may write nothing" as_a_trial
check "uninstalling leaves only the namespace" only_the_namespace_is_left
check "it installs with every value set" with_every_value
check "uninstalling leaves a namespace that the chart did not make" anothers_namespace_stays
for version in 3 4; do
  check "Helm $version installs again at once, under any name and from any namespace" with_helm $version reinstalls
  check "Helm $version deletes no namespace as portwatch moves, rolls back, fails and goes" with_helm $version moves_and_rolls_back
  check "Helm $version's template installs on an empty cluster, and is removed without its namespace" with_helm $version as_argo_cd_renders_it
  check "Helm $version installs with --create-namespace" with_helm $version with_create_namespace
done
check "a namespace that was given up and deleted stays away, and a later one of its name stays" with_helm 4 a_namespace_is_deleted_by_hand
check "an install says to wait while the last one's CRD is being deleted" with_helm 4 while_the_definition_goes
