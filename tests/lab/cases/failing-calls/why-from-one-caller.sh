# Of a Service's three possible callers, one calls it and gets through, one is blocked, and one never calls.
server stock 7809
service stock 'ports: [{port: 80, targetPort: 7809}]'
routed stock
workload Deployment web 'replicas: 1' pod "poll=$(cluster_ip stock),80"
pod batch pod "poll=$(cluster_ip stock),80"
pod idle pod sleep=1
ready web
ready batch
ready idle
drop FORWARD -s "$(pod_ip batch)"
PATIENCE=120 replies 1 'Pod @/batch calls Service @/stock, port 80/tcp -> 7809 .*filter on node-a' why service/stock --from pod/batch
replies 0 'Deployment @/web calls Service @/stock.*Its calls work' why service/stock --from deploy/web
replies 0 'No call was seen' why service/stock --from idle
replies 0 'Its calls work' why pod/stock --from deploy/web
replies 2 'no Deployment "nobody"' why service/stock --from deploy/nobody
k patch service stock -p '{"spec": {"ports": [{"port": 80, "targetPort": 7822}]}}'
replies 1 'Set targetPort to 7809' why service/stock --from idle
