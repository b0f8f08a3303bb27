# shellcheck shell=bash
# The chart's capabilities are enough, and the agent loses something, and says so, without any one of them.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"

run_with() { chart --set "controller.enabled=false,prometheus.enabled=true,agent.podListeners=true${1:+,$1}"; }
has_metric() { curl -sf "$NODE_IP:9464/metrics" | grep "^portwatch_$1"; }

# /proc/PID/fd is closed to all but its user.
names_another_users_server() { has_metric 'port_bound.*"8080".*owner_pod="web",owner_process="actor"'; }
# A pod's own ephemeral range can be read only from inside its network namespace.
judges_a_pod_by_its_own_range() { has_metric 'finding_open.*"EphemeralPortsLow".*owner_pod="greedy"'; }

sees_everything() {
  run_with "$1"
  eventually names_another_users_server
  eventually judges_a_pod_by_its_own_range
  ! has_metric agent_degraded || fail "the agent is degraded"
  eventually exits 0 'is safe' free 22623
}

defaults=$(helm show values deploy/chart | sed -n 's/^  capabilities: \[\(.*\)\]/\1/p' | tr -d ,)

# without CAPABILITY ABILITY [SETTINGS]: BPF and PERFMON are added, to show that those two do not stand in for it.
without() {
  run_with "agent.capabilities={$(tr ' ' '\n' <<<"$defaults" | grep -vx "$1" | tr '\n' ,)BPF,PERFMON}${3:+,$3}"
  eventually has_metric 'agent_degraded.*"privileges"'
  agent_log | grep "WARN.*$1"
  ! within 5 "$2" || fail "the agent does not need $1"
  stayed_up
}

pod web pod listen=tcp,0.0.0.0,8080 'securityContext: {runAsUser: 1000}'
greedy_pod
ready web
ready greedy
check "each default capability is tried below" test "$defaults" = "SYS_ADMIN SYS_PTRACE DAC_READ_SEARCH"
check "with the default capabilities the agent sees everything" sees_everything agent.ebpf=on
check "it does without eBPF too" sees_everything agent.ebpf=off
check "it does with agent.privileged" sees_everything agent.ebpf=on,agent.privileged=true,agent.capabilities=null
check "without SYS_ADMIN it misses a pod that runs out of ports, and says so" without SYS_ADMIN judges_a_pod_by_its_own_range
check "without SYS_PTRACE it misses a server, and says so" without SYS_PTRACE names_another_users_server
check "it cannot tell the node's network then, so no port is free" eventually exits 2 'may miss listeners' free 22623
check "without DAC_READ_SEARCH and eBPF it misses a server, and says so" \
  without DAC_READ_SEARCH names_another_users_server agent.ebpf=off
