# A rolling update on the host network: the new revision cannot bind while the old one runs,
# and the old one stays until the new one is Ready.
# tier: quick
workload Deployment recorder 'replicas: 1' host 'listen=tcp,::,8889' 'readinessProbe: {exec: {command: ["true"]}, initialDelaySeconds: 2}'
ready recorder
old=$(name_of recorder)
k rollout restart deployment/recorder
crashes recorder
expect Warning PortConflict "Pod/$(name_of recorder "$CRASHED")" 8889 "$old" Recreate
