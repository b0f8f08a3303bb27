# A DaemonSet with maxSurge and a hostPort: the new pod waits for the old one, which waits for the new one.
# tier: quick
workload DaemonSet edge 'updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}' pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 8082}]'
ready edge
old=$(name_of edge)
expect Normal RolloutWillConflict DaemonSet/edge 8082 maxSurge
k rollout restart daemonset/edge
pending edge
expect Warning HostPortBlocked "Pod/$(name_of edge "$PENDING")" 8082 "$old"
