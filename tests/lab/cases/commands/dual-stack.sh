# The node's first address is IPv6: the suggested endpoint for a collector works, and a pod is named by either address.
# stack: dual
pod db pod 'listen=tcp,::,5432' 'ports: [{containerPort: 5432}]'
ready db
read -r first second <<<"$(k get pod db -o 'jsonpath={.status.podIPs[*].ip}')"
[[ -n $second ]] || fail "setup: the lab is not dual-stack"
# shellcheck disable=SC2016 # the kubelet expands it
[[ -n $SYMPTOMS_ONLY ]] || chart --set 'otlp.endpoint=http://$(NODE_IP):4318' || fail "portwatch does not start"
own=$NS
use_namespace elsewhere-5432
pod web pod "sleep=3 connect=$first,5432 connect=$second,5432"
NS=$own
PATIENCE=200 replies 0 elsewhere-5432/web peers pod/db -o wide
[[ -n $SYMPTOMS_ONLY ]] || { sleep 65; "$PORTWATCH" peers -n "$NS" pod/db -o json | jq -e 'all(.peers[]; .peer.kind != "Address")'; } || fail "a pod shows as a bare address"
