# A chart's policy admits the cache's own replicas, and forgets the proxy in front of them.
server cache 7705
service cache 'ports: [{port: 7705}]'
routed cache
pod balancer pod "poll=$(cluster_ip cache),7705"
ready balancer
within 30 reaches balancer "$(cluster_ip cache)" 7705 || fail "setup: the call never worked"
policy replicas-only 'podSelector: {matchLabels: {app: cache}}, ingress: [{from: [{podSelector: {matchLabels: {app: cache}}}], ports: [{port: 7705}]}]'
drop FORWARD -d "$(pod_ip cache)" -p tcp --dport 7705
! reaches balancer "$(cluster_ip cache)" 7705 || fail "setup: the call still works"
PATIENCE=100 expect Warning CallsBlocked Service/cache replicas-only balancer
only_warning CallsBlocked
replies 1 replicas-only why service/cache --from pod/balancer
# Its author follows the advice. For a moment the map still has the failing call, which is then no firewall's.
k patch networkpolicy replicas-only --type=json -p '[{"op": "add", "path": "/spec/ingress/0/from/-", "value": {"podSelector": {"matchLabels": {"app": "balancer"}}}}]'
iptables -w -D FORWARD -d "$(pod_ip cache)" -p tcp --dport 7705 -j DROP
closes 60 CallsBlocked 7705
refuse 45 '.message | test("filter on")'
replies 0 'admitted by ingress rule 1' why service/cache --from pod/balancer
