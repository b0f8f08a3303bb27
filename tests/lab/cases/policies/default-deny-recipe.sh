# Follows the recipe of docs/policies.md. The rules below enforce what it applies, and no caller may lose a call.
for name in web api; do workload Deployment $name 'replicas: 2' pod "listen=tcp,0.0.0.0,7743 listen=tcp,0.0.0.0,7744"; done
service api 'ports: [{port: 80, targetPort: 7743}]'
service web 'type: NodePort, ports: [{port: 80, targetPort: 7743, nodePort: 31743}]'
routed api
routed web
home=$NS api=$(cluster_ip api) folder=$LAB_DIR/$NS
outsider customer 8
# It is gone by the time that the policies are drafted.
job() {
  apply <<<"{apiVersion: batch/v1, kind: Job, metadata: {name: $1}, spec: {backoffLimit: 0, template: {metadata: {labels: {app: report}}, spec: {restartPolicy: Never,
    initContainers: [{name: wait, image: lab.local/busybox:1, command: [sh, -c, '${2:-true}']}],
    containers: [{name: main, image: lab.local/busybox:1, command: [nc, -w, '3', $api, '80', -e, 'true']}]}}}}"
}
use_namespace scrapers-7743
for name in scraper stranger; do pod $name pod sleep=1; done
ready scraper
ready stranger
NS=$home
pods_of() { k get pods -l "app=$1" -o json | jq -r ".items[] | select(.status.phase == \"Running\") | $2"; }
has_replicas() { k rollout status deployment/web --timeout=1s && k rollout status deployment/api --timeout=1s; }
within 90 has_replicas || fail "setup: the replicas do not start"
all_call() {
  local name address
  for name in $(pods_of web .metadata.name); do reaches "$name" "$api" 80 || return; done
  for address in $(pods_of api .status.podIP); do NS=scrapers-7743 reaches scraper "$address" 7744 || return; done
  ip netns exec customer timeout 3 bash -c '</dev/tcp/192.0.2.10/31743'
}
within 30 all_call || fail "setup: the calls do not work"
job first
k wait --for=condition=Complete job/first --timeout=90s || fail "setup: the job fails"
k delete job first --cascade=foreground
[[ -z $SYMPTOMS_ONLY ]] || exit 0
PATIENCE=150 replies 0 'app: report.*app: web.*app: scraper' policy deploy/api
replies 0 'cidr: 0.0.0.0/0' policy deploy/web

mkdir "$folder"
for workload in $(k get deployments,statefulsets,daemonsets,cronjobs -o name); do
  "$PORTWATCH" policy -n "$NS" "$workload" >"$folder/${workload#*/}-ingress.yaml"
  "$PORTWATCH" policy -n "$NS" "$workload" --egress >"$folder/${workload#*/}-egress.yaml"
done
grep -B3 '^   spec: {podSelector: {}' docs/policies.md >"$folder-deny.yaml"
# `check` knows of the Job that the loop leaves out.
replies_now 1 'PolicyWouldBlock: networkpolicy/default-deny: It would cut off the calls from Job @/first' check --require-cluster -f "$folder" "$folder-deny.yaml" || exit
"$PORTWATCH" policy -n "$NS" job/first --egress >"$folder/report-egress.yaml"
replies_now 0 'No problems' check --require-cluster -f "$folder" "$folder-deny.yaml" || exit
"$PORTWATCH" policy -n "$NS" deploy/api | cmp - "$folder/api-ingress.yaml" || fail "the same calls give other bytes"
k apply -f "$folder" -f "$folder-deny.yaml"

# Does what a plugin would, for policies that select by matchLabels, with every pod of the namespace isolated both ways.
enforce() {
  {
    printf '%s\n' '*filter' ':ingress-7743 -' ':egress-7743 -'
    jq -rn --arg ns "$NS" --slurpfile pods <(kubectl get pods -A -o json) --slurpfile policies <(k get networkpolicies -o json) '
      def pods($namespace; $selector): $pods[0].items[] | select(.metadata.namespace == $namespace and .status.phase != "Succeeded")
        | select(.metadata.labels as $has | $selector.matchLabels // {} | to_entries | all($has[.key] == .value)) | .status.podIP // empty;
      def addresses: .ipBlock.cidr // pods(.namespaceSelector.matchLabels."kubernetes.io/metadata.name" // $ns; .podSelector);
      (["ingress", "from", "-d", "-s"], ["egress", "to", "-s", "-d"]) as [$side, $peers, $own, $other]
      | "-A \($side)-7743 -m conntrack --ctstate ESTABLISHED -j RETURN",
        ($policies[0].items[].spec | pods($ns; .podSelector) as $pod | .[$side][]? | .ports[] as $port | (if .[$peers] then .[$peers][] | addresses else "0.0.0.0/0" end)
          | "-A \($side)-7743 \($own) \($pod) \($other) \(.) -p \($port.protocol) --dport \($port.port) -j RETURN"),
        "-A \($side)-7743 \($own) \(pods($ns; {})) -j DROP"'
    echo COMMIT
  } | iptables-restore -w --noflush
}
enforce
for side in ingress egress; do iptables -w -I FORWARD -j $side-7743; done
for _ in 1 2 3; do all_call || fail "a caller has been cut off"; done
! NS=scrapers-7743 reaches stranger "$api" 80 || fail "a stranger gets through"
! reaches "$(name_of api)" "$(cluster_ip web)" 80 || fail "a call that was never seen gets through"
job second 'until [ -e /tmp/go ]; do sleep 1; done'
within 60 pods_match report '.status.initContainerStatuses[0].state.running' || fail "setup: the second job does not start"
enforce
k exec "$(name_of report)" -c wait -- touch /tmp/go
k wait --for=condition=Complete job/second --timeout=60s || fail "the job's next run has been cut off"
quiet 0
