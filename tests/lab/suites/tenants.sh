# shellcheck shell=bash
# Two tenants on one node, with redact on. This namespace is one of them, and its user has Kubernetes' role `view` there.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"

as_tenant=(--as tenant -n "$NS")
long_name=$(printf 'long%.0s' {1..62})

set_up() {
  chart --set redact=true
  k create rolebinding tenant --clusterrole=view --user=tenant
  (use_namespace secret)
  NS=secret pod vault host 'listen=tcp,0.0.0.0,7801 listen=tcp,0.0.0.0,7802'
  daemon brief listen=tcp,0.0.0.0,7803
  echo $! >"$LAB_DIR/brief.pid"
  socket sport = :7802
  workload DaemonSet loser '' host listen=tcp,0.0.0.0,7801,retry
  pod waiter host listen=tcp,0.0.0.0,7803,retry
  pod balancer pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 7802}]'
  # The second has an annotation, which the agent must find by way of the ReplicaSet.
  for port in 49801 49803; do
    apply <<<"{apiVersion: apps/v1, kind: Deployment, metadata: {name: $long_name$port, annotations: {portwatch.kube/ignore: '49803'}},
      spec: {selector: {matchLabels: {app: p$port}}, template: {metadata: {labels: {app: p$port}}, spec: $(spec host "listen=tcp,0.0.0.0,$port")}}}"
  done
}

the_taker_hears_of_it() {
  expect Normal PortShadowing Pod/balancer 'hostPort 7802' 'a pod in another namespace'
  NS=secret expect Warning PortShadowed Pod/vault 'a pod in another namespace'
  k get events -o json | not grep -E 'vault|"secret"'
}

from_events() {
  expect Warning PortConflict Pod/waiter 7803
  eventually answers '.source == "events" and (.notes[0] | test("from the Events.*leaves out")) and (tostring | test("vault|secret") | not)
    and any(.findings[]; .reason == "PortConflict" and .port == 7801 and .cause == "other-pod" and .nodes == ["node-a"])' findings "${as_tenant[@]}"
  answers '[.findings[].port] == [7801]' findings ds/loser "${as_tenant[@]}"
  answers 'all(.findings[]; .port != 7801)' findings --ignore 7801 "${as_tenant[@]}"
  exits 1 PortConflict findings --exit-code "${as_tenant[@]}"
  exits 2 'cannot give an all-clear' findings pod/balancer --exit-code "${as_tenant[@]}"
  exits 0 'No findings for pod balancer in namespace tenants that its Events tell of' findings pod/balancer "${as_tenant[@]}"
}

what_has_closed() {
  kill "$(cat "$LAB_DIR/brief.pid")"
  expect Normal PortConflictResolved Pod/waiter
  k delete daemonset loser
  eventually answers 'all(.findings[]; .reason != "PortConflict")' findings "${as_tenant[@]}"
  answers '[.findings[] | select(.state == "closed").port] | sort == [7801, 7803]' findings --since 1h "${as_tenant[@]}"
}

the_cure_fits_a_tenant() {
  exits 2 'a tenant can use .findings -n NAMESPACE' findings --as tenant
  exits 2 'nor events in namespace secret; ask for a Role there' findings --as tenant -n secret
  exits 2 'need the port maps' findings --silenced "${as_tenant[@]}"
}

a_long_name() {
  eventually eval "k describe deployment ${long_name}49801 | grep 'PortInEphemeralRange.*49801'"
  k get events -o json | jq -e --arg name "$long_name" 'all(.items[].involvedObject | select(.kind == "Deployment"); .name | test($name + "4980[13]"))'
  answers 'any(.findings[]; .port == 49801)' findings "deploy/${long_name}49801" -n "$NS"
  eventually eval "kubectl get portmap node-a -o json | jq -e '.status.silenced.findings[] | select(.by.object == \"Deployment/${long_name}49803\")'"
}

a_later_reason() {
  apply <<<"{apiVersion: v1, kind: Node, metadata: {name: node-b, labels: {kubernetes.io/os: linux}},
    spec: {taints: [{key: lab, effect: NoSchedule}]}}"
  jq '.metadata = {name: "node-b"} | .status.heartbeat = (now | todate) | .status.findings[0] += {reason: "PortHaunted", message: "It is haunted."}' \
    crates/cluster/samples/portmap-1.json | kubectl create -f -
  eventually exits 1 'warning +PortHaunted .*It is haunted' findings node/node-b --exit-code
  kubectl delete node node-b
}

# The webhook asks for a longer rest than `expect` waits.
a_broken_webhook() {
  python3 "$lab/webhook.py" 18443 "$LAB_DIR"/api.{crt,key} &>"$LAB_DIR/log/webhook.log" &
  socket sport = :18443
  kubectl create -f - <<YAML
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: broken}
webhooks:
  - name: broken.lab.example
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Exact
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: secret}}
    rules: [{apiGroups: [events.k8s.io], apiVersions: [v1], resources: [events], operations: [CREATE]}]
    clientConfig: {url: 'https://127.0.0.1:18443', caBundle: $(base64 -w0 "$LAB_DIR/ca.crt")}
YAML
  NS=secret conflict stuck 7804
  eventually eval "agent_log | grep 'Cannot publish Events.*500.*the lab says no'"
  conflict prompt 7805
  expect Warning PortConflict Pod/prompt 7805
  NS=secret not has_event Warning PortConflict Pod/stuck
}

check "two tenants get in each other's way" set_up
check "a pod whose hostPort takes another's traffic hears of it, and not whose it is" the_taker_hears_of_it
check "a tenant's findings come from its Events, and give no all-clear" from_events
check "they leave out a conflict that was resolved, and one whose pod is gone" what_has_closed
check "a tenant is not told to list PortMaps" the_cure_fits_a_tenant
check "a Deployment with a long name gets its Events, and its annotation counts" a_long_name
check "a reason of a later release is listed with its message" a_later_reason
check "one namespace's webhook holds up only that namespace's Events" a_broken_webhook
