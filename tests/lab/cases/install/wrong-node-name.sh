# An agent is run by hand, and its host name is not the Node's name. Pods that it cannot list are no orphans.
# lab: own
pod healthy host listen=tcp,0.0.0.0,7412
ready healthy
[[ -z $SYMPTOMS_ONLY ]] || exit 0
timeout 45 "$PORTWATCH" agent --kubeconfig "$KUBECONFIG" --node-name node-a.example.com --metrics-listen 127.0.0.1:7413 >/dev/null 2>&1 &
has_listener() { curl -s 127.0.0.1:7413/metrics | grep '^portwatch_port_bound.*port="7412"' | grep UnlistedPod; }
PATIENCE=30 witness 'the listener of a pod that it cannot list' has_listener
refuse 44 '.reason == "PortOrphaned"'
