# The kubelet probes a port every 2 s, and nobody is a peer. A process on the node that calls the same port is one.
server vault 7650
[[ -z $SYMPTOMS_ONLY ]] || exit 0
has_peers() { "$PORTWATCH" peers -n "$NS" pod/vault -o json | jq -e ".complete and (.peers | map(.peer.kind)) == $1"; }
witness "that nobody calls the pod" has_peers '[]'
sleep 70
has_peers '[]' || fail "a probe is a peer: $("$PORTWATCH" peers -n "$NS" pod/vault 2>&1)"
connects "$(pod_ip vault)" 7650
witness "the node's one call" has_peers '["Node"]'
