# A pod calls a NodePort, so its callee sees only the node's address. The caller's own node names it.
server db 7680
service db 'type: NodePort, ports: [{port: 80, targetPort: 7680, nodePort: 31680}]'
routed db
pod web pod "pause=2 poll=192.0.2.10,31680"
pod exporter host "pause=2 poll=$(pod_ip db),7680"
PATIENCE=150 replies 0 'pod @/web' peers service/db
replies 0 'pod @/exporter' peers service/db
replies 0 '31680/tcp +service @/db' peers pod/web --outgoing
replies 0 '7680/tcp +pod @/db' peers pod/exporter --outgoing
