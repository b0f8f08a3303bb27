# 60 unprivileged pods hold 4,000 listeners each, which is within the cap of one pod. An agent starts beside them.
# lab: own
workload Deployment relay 'replicas: 60' pod listens=10000,4000,1
k rollout status deployment/relay --timeout=240s >/dev/null || fail "setup: the pods did not start"
[[ -z $SYMPTOMS_ONLY ]] || exit 0
kubectl -n portwatch delete pod -l app.kubernetes.io/component=agent
sleep 45
stayed_up || fail "the agent is killed as it starts"
pod holder host listen=tcp,0.0.0.0,21161
ready holder
pod loser host listen=tcp,0.0.0.0,21161
expect Warning PortConflict Pod/loser holder
(($(peak_mib agent) <= 64)) || fail "the agent took $(peak_mib agent) MiB"
