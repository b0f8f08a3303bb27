# The agent's settings: eBPF off, redaction, map Events, silencing, and the trial mode.
# tier: quick
# shellcheck source=tests/lab/stress.sh
source "${lab:?}/stress.sh"
install_manifest PORTWATCH_EBPF=off PORTWATCH_REDACT=true PORTWATCH_MAP_EVENTS=true PORTWATCH_METRICS_LISTEN=$METRICS \
  PORTWATCH_IGNORE_PROCESS=tolerated

daemon resolver listen=tcp,127.0.0.53,5300
daemon tolerated listen=tcp,0.0.0.0,8081
workload Deployment webhook 'replicas: 2' host 'listen=tcp,0.0.0.0,5000'
workload Deployment recorder 'replicas: 1' host 'listen=tcp,::,8889' 'readinessProbe: {exec: {command: ["true"]}, initialDelaySeconds: 2}'
pod dns-cache host 'listen=tcp,0.0.0.0,5300' 'ports: [{containerPort: 5300}]'
pod broken host 'exit=1' 'ports: [{containerPort: 5301}]'
pod balancer pod 'listen=tcp,0.0.0.0,7777' 'ports: [{containerPort: 7777, hostPort: 8081}]'
ready recorder
old=$(name_of recorder)
k rollout restart deployment/recorder >/dev/null

replicas() {
  crashes webhook
  expect Warning PortConflict "Pod/$(name_of webhook "$CRASHED")" probably 5000 "$(name_of webhook "$CRASHED | not")" replica
}
check "without eBPF, two replicas probably conflict" replicas

rollout() {
  crashes recorder
  expect Warning PortConflict "Pod/$(name_of recorder "$CRASHED")" probably 8889 "$old" Recreate
}
check "without eBPF, a rollout probably conflicts" rollout

declared() {
  crashes dns-cache
  crashes broken
  expect Warning PortConflict Pod/dns-cache probably '127\.0\.0\.53:5300'
  refuse 0 '.on == "Pod/broken"'
  metrics | grep 'ebpf_state="disabled"'
  port_map | jq -e '.status.agent.ebpf == "disabled"'
}
check "without eBPF, a declared port probably conflicts, and the map and a metric say that it is off" declared

redacted() {
  expect Warning PortConflict Pod/dns-cache 'held by a host process'
  refuse 0 '.on == "Pod/dns-cache" and (.message | test("resolver"))'
  kubectl -n portwatch logs -l app.kubernetes.io/component=agent --tail=-1 | grep 'held by host process resolver'
}
check "--redact keeps the holder out of the Event and in the log" redacted

silenced() {
  ready balancer
  within 45 metric_exceeds 'silenced.*PortShadowed' 0
  refuse 0 '.reason == "PortShadowed"'
}
check "--ignore-process silences a finding, which is still counted" silenced

map_events() {
  expect Normal PortMapChanged Node/node-a Opened
  refuse 0 '.reason == "PortMapChanged" and (.message | test(":7777"))'
}
check "--map-events tells of host ports, and not of the pod network's" map_events

own_port() {
  daemon otherapp listen=tcp,127.0.0.1,9465
  socket sport = :9465
  kubectl -n portwatch set env daemonset --all PORTWATCH_METRICS_LISTEN=127.0.0.1:9465
  rolled_out
  NS=portwatch expect Warning PortConflict Pod/portwatch-agent 9465 'a host process'
  kill $!
  NS=portwatch expect Normal PortConflictResolved Pod/portwatch-agent 9465
}
check "without eBPF too, the agent explains who has its own port, and takes it once it is free" own_port

trial_mode() {
  kubectl -n portwatch set env daemonset --all PORTWATCH_EVENTS=off PORTWATCH_EBPF=on PORTWATCH_METRICS_LISTEN=$METRICS
  rolled_out
  kubectl delete portmap node-a
  pod trial host 'listen=tcp,0.0.0.0,5300'
  crashes trial
  within 45 metric_exceeds 'finding_open.*owner_pod="trial"' 0
  kubectl -n portwatch logs -l app.kubernetes.io/component=agent --tail=-1 | grep "Pod/$NS/trial"
  refuse 3 '.on == "Pod/trial"'
  [[ -z $(kubectl get portmaps -o name) ]]
}
check "--events=off logs and counts, and writes nothing" trial_mode
