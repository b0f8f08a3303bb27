# shellcheck shell=bash
# Changes every value on a running install with findings open, and changes it back.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"

work=$LAB_DIR/values
mkdir "$work"

# The agents' and the controller's findings, each with its age.
open_now() { "$PORTWATCH" findings -o json | jq -ce 'select(.unseen == []) | [.findings[] | select(.port | IN(7001, 7002, 7003, 49005)) | [.reason, .port, .since]]'; }
history_now() { "$PORTWATCH" findings --since 1h -o json | jq -c '[.findings[] | select(.state == "closed") | [.reason, .port, .since]]'; }
event_names() { k get events -o json | jq -c '[.items[] | select(.reportingComponent // "" | test("portwatch")).metadata.name | rtrimstr(".redacted")] | unique'; }
is_as_before() { "$1" | tee /dev/stderr | cmp - "$work/$1"; }
port_map() { kubectl get portmap node-a -o json | jq -e "$1"; }
controller_log() { kubectl -n portwatch logs deployment/portwatch-controller; }
revealing() { k get events --field-selector involvedObject.name=survivor -o json | jq -c '.items[] | select(.message | test("process holder")).metadata | {name, resourceVersion}'; }

set_up() {
  local state
  define_operator_kinds
  chart
  helm get values portwatch --all -o json >"$work/default.json"
  daemon holder listens=7001,2,1 listen=tcp,0.0.0.0,7005
  socket sport = :7005
  # These two never try again, so only the map can carry their conflicts over.
  pod hushed host listen=tcp,0.0.0.0,7001,optional
  pod survivor host listen=tcp,0.0.0.0,7002,optional
  pod first pod sleep=1 'ports: [{containerPort: 80, hostPort: 7003}]'
  ready first
  pod blocked pod sleep=1 'ports: [{containerPort: 80, hostPort: 7003}]'
  workload DaemonSet risky '' host listen=tcp,0.0.0.0,49005 'ports: [{containerPort: 49005}]'
  pod past host listen=tcp,0.0.0.0,7005,retry
  expect Warning PortConflict Pod/past
  k delete pod past --now
  expect Warning HostPortBlocked Pod/blocked
  expect Normal PortInEphemeralRange DaemonSet/risky
  eventually answers '[.findings[] | select(.port | IN(7001, 7002, 7003, 7005, 49005)) | .state] | sort == ["closed", "open", "open", "open", "open"]' findings --since 1h
  for state in open_now history_now event_names; do $state >"$work/$state"; done
}

# change NAMESPACE HELM_ARGUMENT...: upgrades, and waits until the agent of those values has the node.
change() {
  helm upgrade --reset-values portwatch deploy/chart --set image.repository=lab.local/portwatch,image.tag=1,image.pullPolicy=Never "${@:2}"
  helm get values portwatch --all -o json >>"$work/tried.json"
  kubectl -n "$1" rollout status --timeout=90s daemonset,deployment
}

nothing_is_lost() {
  eventually port_map '.status.agent.stopped | not'
  eventually is_as_before open_now
  is_as_before history_now
  is_as_before event_names
}

back() {
  change portwatch
  eventually port_map '.status | .agent.ebpf != "disabled" and .nodePortRange == "30000-32767" and .silenced == {} and .peers != null'
  nothing_is_lost
}

most_values() {
  local plain
  plain=$(revealing)
  kubectl create namespace ports
  kubectl -n ports create secret generic otlp --from-literal=token=a=b --from-file=authority.crt="$LAB_DIR/ca.crt" \
    --from-file=tls.crt="$LAB_DIR/api.crt" --from-file=tls.key="$LAB_DIR/api.key"
  change ports -f tests/values/0.1.0.yaml -f tests/values/later.yaml
  eventually port_map '.status | .agent.ebpf == "disabled" and .nodePortRange == "20000-22767" and .peers == null and (.agent.stopped | not)'
  eventually answers '[.findings[] | [.port, .silencedBy.entry]] == [[7001, "7001"]]' findings --silenced
  [[ $(open_now) == "$(jq -c 'map(select(.[1] != 7001))' "$work/open_now")" ]]
  expect Warning PortConflict Pod/survivor 'held by a host process'
  [[ $(revealing) == "$plain" ]] || fail "the Event that names the holder was written again"
  k delete event "$(jq -r .name <<<"$plain")"
  kubectl -n ports logs daemonset/portwatch-agent | jq -es 'any(.[]; .level == "DEBUG")'
  kubectl -n ports get podmonitor/portwatch prometheusrule/portwatch
  not kubectl get validatingadmissionpolicy portwatch-agent
  back
  kubectl get validatingadmissionpolicy portwatch-agent
  expect Warning PortConflict Pod/survivor 'process holder'
}

a_trial() {
  change portwatch --set events=false
  within 30 answers '.unseen == [{node: "node-a", reason: "stale"}]' findings
  exits 2 stale free 23457
  eventually eval "controller_log | grep 'pod $NS/first claims.*7003.*reason=HostPortBlocked'"
  controller_log | grep 'cannot be judged:.*PortShadowed by a NodePort.*ServiceUnreachable'
  eventually eval "agent_log | grep 'reason=PortConflict.*port=7002'"
  back
}

# Under OnDelete the pods have to be deleted, and kubectl cannot wait for them.
the_rest() {
  local digest
  digest=$(ctr -n k8s.io images ls name==lab.local/portwatch:1 | grep -o 'sha256:[0-9a-f]*')
  ctr -n k8s.io images tag lab.local/portwatch:1 "lab.local/again@$digest"
  change portwatch --set "image.repository=lab.local/again,image.digest=$digest,image.tag=2,image.pullPolicy=IfNotPresent" \
    --set controller.enabled=false,agent.updateStrategy.type=OnDelete || true
  kubectl -n portwatch delete pods --all
  eventually eval "kubectl -n portwatch get pods -o json | jq -e '[.items[].status.containerStatuses[] | .ready and (.imageID + .image | test(\"again|$digest\"))] == [true]'"
  nothing_is_lost
  back
}

every_value_was_changed() {
  jq -se --slurpfile default "$work/default.json" '. as $tried | $default[0] as $default
    | [$default | paths(type != "object" or . == {}) | select(all(.[]; type == "string"))]
    | map(. as $path | select(all($tried[]; getpath($path) == ($default | getpath($path)))) | join("."))
    | debug | . == ["agent.nodeSelector.kubernetes.io/os", "controller.nodeSelector.kubernetes.io/os"]' "$work/tried.json"
}

check "four findings are open, and one has closed" set_up
check "most values change and change back, among them the namespace, redact and ignore" most_values
check "a trial leaves its node unseen, judges what it can and names the rest, and ends" a_trial
check "the image, the update strategy and the controller change and change back" the_rest
check "that was every value, but for the selectors of Linux" every_value_was_changed
