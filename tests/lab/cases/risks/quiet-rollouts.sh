# Workloads with a host port whose rollouts work, and one whose owner has said that they know.
# tier: quick
workload Deployment recreated 'strategy: {type: Recreate}' host 'listen=tcp,0.0.0.0,21011' 'ports: [{containerPort: 21011}]'
workload DaemonSet daemon '' pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 21012}]'
workload Deployment sharing '' host 'listen=tcp,0.0.0.0,21013,reuseport'
apply <<<"{apiVersion: apps/v1, kind: Deployment, metadata: {name: known, annotations: {portwatch.kube/ignore: '21014'}},
  spec: {selector: {matchLabels: {app: known}}, template: {metadata: {labels: {app: known}}, spec: $(spec host listen=tcp,0.0.0.0,21014)}}}"
for name in recreated daemon sharing known; do ready $name; done
sees listener 21011 recreated
sees hostPort 21012 daemon
sees listener 21013 sharing
sees_silenced RolloutWillConflict 21014
refuse 25 '.on != "Node/node-a"'
