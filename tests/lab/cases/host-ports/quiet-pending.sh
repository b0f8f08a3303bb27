# Pods that share a port's number and are not blocked by it, and one that waits for a claimant that is on its way out.
pod first pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 21001}]'
pod other-protocol pod 'bind=udp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 21001, protocol: UDP}]'
pod leaving pod 'linger=30 listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 21002}]'
for name in first other-protocol leaving; do ready $name; done
sees podListener 80 first
sees hostPort 21002 leaving
apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: elsewhere, labels: {app: elsewhere}}, spec: {nodeSelector: {pool: none},
  containers: [$(container main sleep=1 'ports: [{containerPort: 80, hostPort: 21001}]')]}}"
k delete pod leaving --wait=false
pod heir pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 21002}]'
# The controller says nothing of a pod that it passes over, so one that is blocked shows that it looks at Pending pods.
pod blocked pod sleep=1 'ports: [{containerPort: 80, hostPort: 21001}]'
pending elsewhere
pending heir
expect Warning HostPortBlocked Pod/blocked 21001 first
ready heir
refuse 5 '.on != "Node/node-a" and .on != "Pod/blocked" and .type == "Warning"'
