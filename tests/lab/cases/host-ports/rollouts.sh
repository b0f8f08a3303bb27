# Rollouts that stall on a host port, declared or not. Each finishes once its message is followed.
surge='updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}'
slow='readinessProbe: {exec: {command: ["true"]}, initialDelaySeconds: 2}'
workload Deployment crashing '' host listen=tcp,0.0.0.0,23021 "$slow"
workload DaemonSet crashing-daemon "$surge" host listen=tcp,0.0.0.0,23022 "$slow"
workload Deployment waiting '' pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 23023}]'
workload Deployment recreated '' pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 23024}]'
workload DaemonSet waiting-daemon "$surge" pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 23025}]'
for name in crashing crashing-daemon waiting recreated waiting-daemon; do ready $name; done
opens RolloutWillConflict 2302{1..5}
k rollout restart deployment,daemonset

one_by_one='{"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}'
recreate='{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}'
expect Warning PortConflict Pod/crashing 23021 'Use the strategy Recreate, without rollingUpdate'
expect Warning PortConflict Pod/crashing-daemon 23022 'Set maxSurge to 0 and maxUnavailable to 1'
expect Warning HostPortBlocked Pod/waiting 23023 'Set maxSurge to 0 and maxUnavailable to 1'
expect Warning HostPortBlocked Pod/recreated 23024 'use the strategy Recreate without rollingUpdate'
expect Warning HostPortBlocked Pod/waiting-daemon 23025 'Set maxSurge to 0 and maxUnavailable to 1'
opens PortConflict 23021 23022
opens HostPortBlocked 2302{3..5}
k patch deployment crashing recreated -p "$recreate"
k patch deployment waiting -p "{\"spec\": {\"strategy\": $one_by_one}}"
k patch daemonset crashing-daemon waiting-daemon -p "{\"spec\": {\"updateStrategy\": $one_by_one}}"
for name in $(k get deployment,daemonset -o name); do k rollout status --timeout=150s "$name" || fail "$name did not finish"; done
for port in 2302{1..5}; do
  for reason in PortConflict HostPortBlocked RolloutWillConflict; do closes 45 $reason "$port"; done
done
