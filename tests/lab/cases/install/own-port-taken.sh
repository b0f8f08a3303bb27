# Another program has the agent's metrics port. The agent goes on watching, and explains that conflict as it would any other.
# lab: own
daemon otherapp listen=tcp,0.0.0.0,9464
socket sport = :9464
[[ -z $SYMPTOMS_ONLY ]] || exit 0
other=$!
kubectl -n portwatch set env daemonset/portwatch-agent PORTWATCH_METRICS_LISTEN=0.0.0.0:9464
named() { kubectl get events -A -o json | jq -e 'any(.items[]; .reason == "PortConflict" and (.message | test("9464") and test("otherapp")))'; }
within 60 named || fail "nothing names the holder of the agent's own port"
kill $other
within 90 eval 'busybox wget -qO- http://127.0.0.1:9464/metrics | grep portwatch_agent_info' || fail "the agent never took its port"
