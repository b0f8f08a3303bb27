# A controller that restarts goes on with the age of its open findings.
# lab: own
[[ -z $SYMPTOMS_ONLY ]] || exit 0
chart --set prometheus.enabled=true
pod first pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 21201}]'
ready first
pod second pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 21201}]'
expect Warning HostPortBlocked Pod/second 21201
since() {
  local address
  address=$(kubectl -n portwatch get pods -l app.kubernetes.io/component=controller -o 'jsonpath={.items[0].status.podIP}')
  busybox wget -qO- "http://$address:9464/metrics" | awk '/^portwatch_finding_since.*HostPortBlocked/ { printf "%d", $NF; found = 1 } END { exit !found }'
}
within 30 since || fail "setup: the controller exports no age"
before=$(since)
sleep 15
kubectl -n portwatch delete pod -l app.kubernetes.io/component=controller
rolled_out
within 60 since || fail "the new controller lacks the finding"
(($(since) - before < 5)) || fail "the finding became $(($(since) - before)) s younger"
