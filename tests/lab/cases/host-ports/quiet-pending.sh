# Pods that share a port's number and are not blocked by it, and one that waits for a claimant that is on its way out.
pod first pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 21001}]'
pod other-protocol pod 'bind=udp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 21001, protocol: UDP}]'
pod leaving pod 'linger=30 listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 21002}]'
for name in first other-protocol leaving; do ready $name; done
apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: elsewhere, labels: {app: elsewhere}}, spec: {nodeSelector: {pool: none},
  containers: [$(container main sleep=1 'ports: [{containerPort: 80, hostPort: 21001}]')]}}"
k delete pod leaving --wait=false
pod heir pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 21002}]'
pending elsewhere
pending heir
ready heir
refuse 5 '.on != "Node/node-a" and .type == "Warning"'
