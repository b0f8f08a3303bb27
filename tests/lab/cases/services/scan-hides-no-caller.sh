# A scanner sweeps two pods again and again, from the address of a real caller. Only the port that is really called is reported.
pod lobby pod 'listen=tcp,0.0.0.0,7600' 'ports: [{containerPort: 7600}, {containerPort: 7601}]'
service lobby 'ports: [{name: open, port: 7600}, {name: idle, port: 7601}]'
workload Deployment ledger 'replicas: 3' pod 'listen=tcp,0.0.0.0,7603'
service ledger 'ports: [{port: 80, targetPort: 7602}]'
ready lobby
k rollout status deployment/ledger
routed ledger
ledger=$(pod_ip "$(name_of ledger)") lobby=$(pod_ip lobby)
for round in {1..8}; do
  daemon scanner "sweep=$lobby,1,20000" "sweep=$ledger,1,20000" exit=0
  ((round != 2)) || daemon auditor "poll=$ledger,7602"
  sleep 4
done
expect Warning ServiceUnreachable Service/ledger 7602 7603 'among them node node-a'
only_warning ServiceUnreachable
[[ -n $SYMPTOMS_ONLY ]] || kubectl get portmap node-a -o json | jq -e --arg a "$lobby" --arg b "$ledger" \
  '[.status.refusals[] | select(.address == $a or .address == $b) | .port] == [7602]' || fail "the map lists scanned ports"
k patch service ledger --type=json -p '[{"op": "replace", "path": "/spec/ports/0/targetPort", "value": 7603}]'
closes 10 ServiceUnreachable 7602
why 0 '3 of 3 listen on 7603.*NetworkPolicies' svc/ledger
