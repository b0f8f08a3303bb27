# With no readiness probe, each new pod is Ready 7 s before it listens. Every rollout refuses callers, and then all is well.
# tier: quick
workload Deployment handbook 'replicas: 1' pod 'sleep=7 listen=tcp,0.0.0.0,7770' 'ports: [{containerPort: 7770}]'
service handbook 'ports: [{port: 80, targetPort: 7770}]'
routed handbook
address=$(cluster_ip handbook)
within 30 connects "$address" 80 || fail "setup: the Service never worked"
pod reader pod "poll=$address,80"
ready reader
for _ in 1 2; do
  k rollout restart deployment/handbook
  refuses "$address" 80
  within 30 connects "$address" 80 || fail "setup: it did not recover"
  sleep 12
done
PATIENCE=120 expect Normal RolloutDropsCalls Deployment/handbook 'readiness ?probe'
