# A firewall's rule drops the calls to one of a Service's two pods. Half of all calls work.
workload Deployment quotes 'replicas: 2' pod listen=tcp,0.0.0.0,7801
service quotes 'ports: [{port: 80, targetPort: 7801}]'
k rollout status --timeout=90s deployment/quotes >/dev/null
routed quotes
script broker pod "while :; do nc -w 1 $(cluster_ip quotes) 80 -e true; sleep 0.3; done"
ready broker
blocked=$(name_of quotes)
drop FORWARD -d "$(pod_ip "$blocked")"
PATIENCE=120 expect Warning CallsBlocked Service/quotes 'some calls' broker "$blocked"
only_warning CallsBlocked
replies 1 broker why "pod/$blocked"
replies 0 . why "pod/$(name_of quotes ".metadata.name != \"$blocked\"")"
