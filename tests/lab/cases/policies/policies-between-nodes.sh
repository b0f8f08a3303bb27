# node-a enforces the policy of one pod against node-b's callers, and ignores that of another.
# nodes: 3
for name in store archive; do
  script $name pod 'exec actor listen=tcp,0.0.0.0,7746' '' 'nodeName: node-a'
  service $name 'ports: [{port: 80, targetPort: 7746}]'
  policy "$name-only" "podSelector: {matchLabels: {app: $name}}, ingress: [{from: [{podSelector: {matchLabels: {app: $name}}}]}]"
  ready $name
done
drop FORWARD -i eth0 -d "$(pod_ip store)"
script remote pod "exec actor poll=$(cluster_ip store),80" '' 'nodeName: node-b'
script visitor pod "exec actor poll=$(cluster_ip archive),80" '' 'nodeName: node-b'
PATIENCE=120 expect Warning CallsBlocked Service/store store-only remote
PATIENCE=200 expect Normal PolicyNotEnforced NetworkPolicy/archive-only visitor node-a
refuse 0 '.on == "NetworkPolicy/store-only"'
only_warning CallsBlocked
replies 0 'app: visitor' policy service/archive
