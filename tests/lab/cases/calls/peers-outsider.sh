# A caller from outside the cluster is kept as its network, and a UDP port's answer says that it is not complete.
pod gate pod 'listen=tcp,0.0.0.0,7660 listen=udp,0.0.0.0,7661'
service gate 'type: NodePort, externalTrafficPolicy: Local, ports: [{port: 80, targetPort: 7660, nodePort: 31660}]'
routed gate
outsider visitor 9
from visitor pause=2 poll=192.0.2.10,31660
PATIENCE=150 replies 0 '"complete": true.*"name": "198\.51\.100\.0/24"' peers service/gate -o json
replies 0 '"complete": false.*UDP' peers pod/gate -o json
[[ -n $SYMPTOMS_ONLY ]] || is_mapped '.calls | tostring | contains("198.51.100.38") | not' || fail "the map has the caller's address"
