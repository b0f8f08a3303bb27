# The parts that measure what dropped packets cost.

# Prints the nanoseconds of a bare system call, of a send to a closed port, and of one to a socket with no room.
send_times() { echo "$(/run/stress calls) $(/run/stress drops "$NODE_IP" 7999) $(/run/stress drops "$NODE_IP" 7998 full)"; }

measure_drops() {
  local bare traced agent index cost titles=('' 'a packet that finds no socket' 'any other dropped packet')
  read -ra bare < <(send_times)
  env -u KUBECONFIG "$PORTWATCH" agent --ebpf=on >/run/drops-agent.log &
  agent=$!
  within 30 grep Watching /run/drops-agent.log
  read -ra traced < <(send_times)
  kill $agent
  wait $agent
  ! grep 'are not counted' /run/drops-agent.log || fail "the hook is not attached"
  for index in 1 2; do
    # The tracer on sys_exit slows the send as it does every call, and that is no cost of this hook.
    cost=$(figure %.0f "${traced[index]} - ${bare[index]} - (${traced[0]} - ${bare[0]})")
    row "The hook, for ${titles[index]}" "$cost ns" "the whole send, ${bare[index]} ns" "$(figure %.2f "$cost / ${bare[index]}")" ""
  done
}

measure_scanned() {
  local start
  deploy_agent
  pod target pod listen=tcp,0.0.0.0,7301
  service target 'ports: [{port: 80, targetPort: 7300}]'
  ready target
  stress_pod pod-scanner scan "$(pod_ip target)"
  stress_pod node-scanner scan "$NODE_IP"
  logs pod-scanner '[0-9]'
  under_load "Scans of all 65,535 TCP and UDP ports of a pod and of the node, every $(k logs pod-scanner | percentile 50) s" beside-scan
  refuse 0 '.reason == "ServiceUnreachable"'
  pod shopper pod "poll=$(cluster_ip target),80"
  ready shopper
  start=$SECONDS
  expect Warning ServiceUnreachable Service/target shopper
  row "From a real caller among them to its Event" "$((SECONDS - start)) s" "" "" "a minute"
  row "The agent's peak memory through the scans" "$(mebibytes "$agent" VmHWM) MiB" "" "" "under its limit"
  stayed_up
  k delete pod pod-scanner node-scanner shopper
}
