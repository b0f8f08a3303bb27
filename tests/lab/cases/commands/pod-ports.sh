# Who listens on a port on the pod network, and who is connected to it?
# shellcheck disable=SC2016
pod store pod listen=tcp,0.0.0.0,7583
ready store
pod customer pod "connect=$(pod_ip store),7583"
ready customer
[[ -z $SYMPTOMS_ONLY ]] || exit 0
within 150 eval '"$PORTWATCH" who 7583 --pod-network | grep store' || fail "who does not find the pod's listener"
within 150 eval '"$PORTWATCH" peers pod/store -n "$NS" | grep customer' || fail "peers does not name the connected pod"
