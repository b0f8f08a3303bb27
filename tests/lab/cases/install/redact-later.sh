# redact is turned on while a conflict with another tenant is open.
# lab: own
[[ -z $SYMPTOMS_ONLY ]] || exit 0
chart
kubectl create namespace other-tenant
within 30 kubectl -n other-tenant get serviceaccount/default
NS=other-tenant pod holder host listen=tcp,0.0.0.0,7730
socket sport = :7730
pod loser host listen=tcp,0.0.0.0,7730,retry
expect Warning PortConflict Pod/loser other-tenant
chart --set redact=true
revealing() { k get events -o json | jq '[.items[] | select(.message | test("other-tenant")) | .series.count // 1] | add // 0'; }
sleep 5
before=$(revealing)
sleep 45
(($(revealing) <= before)) || fail "the Event that names the other tenant is still renewed"
expect Warning PortConflict Pod/loser '^(?!.*other-tenant)'
