# An agent is run by hand, and its host name is not the Node's name. Pods that it cannot list are no orphans.
# lab: own
pod healthy host listen=tcp,0.0.0.0,7412
ready healthy
[[ -z $SYMPTOMS_ONLY ]] || exit 0
timeout 45 "$PORTWATCH" agent --kubeconfig "$KUBECONFIG" --node-name node-a.example.com >/dev/null 2>&1 &
refuse 44 '.reason == "PortOrphaned"'
