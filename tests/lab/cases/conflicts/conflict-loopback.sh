# A metrics agent holds 127.0.0.1:8888; an unrelated pod wants the dual-stack wildcard. Then the holder goes.
# tier: quick
workload DaemonSet metrics-agent '' host 'listen=tcp,127.0.0.1,8888'
socket sport = :8888
pod recorder host 'listen=tcp,::,8888'
crashes recorder
expect Warning PortConflict Pod/recorder '127\.0\.0\.1:8888' "$(name_of metrics-agent)"
k delete daemonset metrics-agent
ready recorder
expect Normal PortConflictResolved Pod/recorder 8888
