# A Service keeps calls on the caller's node, and only one node has its pod.
# nodes: 3
script cache pod 'exec actor listen=tcp,0.0.0.0,7721' 'ports: [{containerPort: 7721}]' 'nodeName: node-b'
script reader pod 'exec actor sleep=1' '' 'nodeName: node-a'
service cache 'ports: [{port: 7721}]'
ready cache
ready reader
address=$(cluster_ip cache)
within 30 reaches reader "$address" 7721 || fail "setup: the Service never worked"
replies 0 . why service/cache
k patch service cache -p '{"spec": {"internalTrafficPolicy": "Local"}}'
is_cut_off() { ! reaches reader "$address" 7721; }
within 30 is_cut_off || fail "setup: calls still cross nodes"
replies 1 'internalTrafficPolicy.*node-a' why service/cache
