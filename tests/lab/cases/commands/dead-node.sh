# node-c is cut off. The API server knows that its pod is not Ready, while its last map says that all is well.
# nodes: 3
script cache pod 'exec actor listen=tcp,0.0.0.0,7720' 'ports: [{containerPort: 7720}]' 'nodeName: node-c'
service cache 'ports: [{port: 7720}]'
ready cache
replies 0 . why service/cache
iptables -w -I INPUT -s 192.0.2.12 -j DROP
k wait --for=condition=Ready=False --timeout=120s pod/cache || fail "setup: the pod stays Ready"
PATIENCE=20 replies 1 node-c why pod/cache
PATIENCE=20 replies 1 node-c why service/cache
PATIENCE=20 replies '[12]' node-c findings --exit-code
