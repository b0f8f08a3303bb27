# A probe, a second server and a sidecar each want the server's port.
two_servers() { script twice pod "actor listen=tcp,0.0.0.0,23062 & sleep 1; actor listen=tcp,0.0.0.0,\$(cat /tmp/port/value || echo 23062)" \
  'volumeMounts: [{name: port, mountPath: /tmp/port}]' "volumes: [{name: port, hostPath: {path: /run/$NS, type: DirectoryOrCreate}}]"; }
workload Deployment probed 'strategy: {type: Recreate}' pod listen=tcp,0.0.0.0,23061 \
  "readinessProbe: {exec: {command: [actor, 'listen=tcp,0.0.0.0,23061', exit=0]}, periodSeconds: 3, timeoutSeconds: 3}"
two_servers
pod shared pod 'sleep=3 listen=tcp,0.0.0.0,23063' '' "$(container sidecar listen=tcp,0.0.0.0,23063)"
crashes twice
expect Warning PortConflict Pod/twice 'same container' 'give one of them another'
opens PortConflict 2306{1..3}
echo 23064 >"/run/$NS/value"
expect Warning PortConflict Pod/probed 'The readiness probe of container main' 'use a tcpSocket or httpGet probe'
k patch deployment probed -p '{"spec": {"template": {"spec": {"containers": [{"name": "main", "readinessProbe": {"exec": null, "tcpSocket": {"port": 23061}}}]}}}}'
expect Warning PortConflict Pod/shared sidecar 'Give one of them another port'
k delete pod shared
pod shared pod listen=tcp,0.0.0.0,23063 '' "$(container sidecar listen=tcp,0.0.0.0,23065)"
for name in probed twice shared; do ready $name; done
for port in 2306{1..3}; do closes 90 PortConflict "$port"; done
