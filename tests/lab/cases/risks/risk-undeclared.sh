# One replica works today. The scheduler does not know its port, so the next rollout or scale-up can fail.
# tier: quick
workload Deployment exporter 'replicas: 1' host 'listen=tcp,0.0.0.0,9402'
ready exporter
expect Normal HostPortUndeclared Deployment/exporter 9402
expect Normal RolloutWillConflict Deployment/exporter 9402 Recreate
