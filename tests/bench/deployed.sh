# The parts that measure the agent's own pod, with real pods as losers.

deploy_agent() {
  [[ -z $(kubectl get node crowd --ignore-not-found) ]] || kubectl delete node crowd
  [[ -z $(k get pods -l app=crowd -o name) ]] || kubectl delete --raw "/api/v1/namespaces/$NS/pods?labelSelector=app%3Dcrowd&gracePeriodSeconds=0" >/dev/null
  # The crowd's backend has one of the ports that the floods hoard.
  [[ ! -f /run/backend.pid ]] || { kill "$(</run/backend.pid)" "$(<"$LAB_DIR/collector.pid")" && rm /run/backend.pid; }
  install_manifest "PORTWATCH_METRICS_LISTEN=$METRICS"
  # A part's peak memory must be its own.
  kubectl -n portwatch rollout restart daemonset
  rolled_out
  agent=$(agent_pid)
  [[ ! -d /run/stamps ]] || return 0
  mkdir /run/stamps
  daemon holder listen=tcp,0.0.0.0,9000
  # Notes when each Event arrives. kubectl would add a delay of its own.
  curl -sN --cacert "$LAB_DIR/ca.crt" -H "Authorization: Bearer $(cut -d, -f1 "$LAB_DIR/tokens.csv")" \
    "https://127.0.0.1:6443/api/v1/namespaces/$NS/events?watch=1" |
    while read -r line; do echo "{\"at\": $EPOCHREALTIME, \"change\": $line}"; done >/run/arrivals &
}

has_event_of() { grep -F "\"reason\":\"$2\"" /run/arrivals | grep -qF "\"name\":\"$1\""; }

# lose NAME: starts a one-container pod that fails to bind, and exits.
lose() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: loser}}, spec: {hostNetwork: true,
    volumes: [{name: stamps, hostPath: {path: /run/stamps}}], containers: [{name: main, image: lab.local/stress:1,
    args: [lose, '9000', /stamps/$1], volumeMounts: [{name: stamps, mountPath: /stamps}]}]}}"
}

# delays REASON NAME...: milliseconds from each pod's first failed bind to its first Event of that reason.
delays() {
  local name
  for name in "${@:2}"; do
    jq -s --arg reason "$1" --arg name "$name" --argjson failed "$(head -n 1 "/run/stamps/$name")" \
      'map(select(.change.object | .reason == $reason and .involvedObject.name == $name))[0].at - $failed | . * 1000 | round' /run/arrivals
  done
}

# lose_in_turn NAME...: one pod a second, with each deleted once Kubernetes has said BackOff.
lose_in_turn() {
  local name pids=()
  for name; do
    lose "$name"
    (within 90 has_event_of "$name" BackOff && within 30 has_event_of "$name" PortConflict && k delete pod "$name" --wait=false) &
    pids+=($!)
    sleep 1
  done
  for name in "${pids[@]}"; do wait "$name"; done
}

measure_events() {
  local names=(loser-{1..100}) sooner start
  deploy_agent
  lose_in_turn "${names[@]}"
  delays PortConflict "${names[@]}" >/run/ours
  delays BackOff "${names[@]}" >/run/theirs
  sooner=$(paste /run/ours /run/theirs | awk '$1 < $2' | wc -l)
  row "From a failed bind to its Event" "median $(percentile 50 </run/ours) ms, p99 $(percentile 99 </run/ours) ms" \
    "\`BackOff\`, median $(percentile 50 </run/theirs) ms" "sooner in $sooner of ${#names[@]}" "always sooner; p99 under 50 ms"
  start=$EPOCHREALTIME
  kill "$agent"
  while [[ -d /proc/$agent/task/$agent/fd/0 || -e /proc/$agent/exe ]]; do sleep 0.01; done
  row "From SIGTERM to exit" "$(figure %.0f "($EPOCHREALTIME - $start) * 1000") ms" "" "" "under 2 s"
  kubectl -n portwatch delete pod -l app.kubernetes.io/component=agent
}

# under_load TITLE NAME: the agent's cost for a minute, and then the slowest of ten other pods' Events.
under_load() {
  local start=$SECONDS before cpu
  before=$(nanoseconds_used "$agent")
  sleep 60
  cpu=$(millicores "$agent" "$before" $((SECONDS - start)))
  lose_in_turn "$2"-{1..10}
  row "$1" "$cpu millicores, $(mebibytes "$agent" VmRSS) MiB; others' Events within $(delays PortConflict "$2"-{1..10} | percentile 100) ms" \
    "" "" "25 millicores; 250 ms"
}

measure_floods() {
  deploy_agent
  stress_pod flooder flood 9000 1
  ready flooder
  under_load "A pod fails binds flat out on one port" beside-one
  k delete pod flooder
  stress_pod hoarder hold tcp 12000 15000 127.0.1.1
  within 60 has_listeners 15000 src 127.0.1.1
  stress_pod flooder flood 12000 15000
  ready flooder
  under_load "The same on 15,000 held ports" beside-many
  k delete pod flooder hoarder
  stress_pod hoarder hold tcp 12000 20000 127.0.1.1 127.0.1.2 127.0.1.3
  within 120 has_listeners 60000 src 127.0.1.0/24
  under_load "A pod holds 60,000 listeners" beside-hoard
  row "The agent's peak memory through these" "$(mebibytes "$agent" VmHWM) MiB" "" "" "under its limit"
  stayed_up
  k delete pod hoarder
}

# Each pair of a worker and a listener is a descriptor that a search for holders meets.
measure_workers() {
  local size workers before
  deploy_agent
  for size in '100 400' '1000 4000'; do
    workers=${size% *} before=$(nanoseconds_used "$agent")
    pod prefork pod "listens=12000,${size#* },1 workers=$workers" 'securityContext: {runAsUser: 1000}'
    ready prefork
    sleep 45
    row "A pod's $workers workers inherit ${size#* } listeners: finding the holders" \
      "$(figure %.2f "($(nanoseconds_used "$agent") - $before) / 1e9") s of CPU" "" "" ""
    under_load "The same pod afterwards" "beside-$workers"
    row "The agent's peak memory with them" "$(mebibytes "$agent" VmHWM) MiB" "" "" "48 MiB"
    k delete pod prefork --now
  done
  stayed_up
}
