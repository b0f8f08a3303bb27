# The part in which one namespace does all that it may to the agent, at a size and at a tenth of it.

# since_restart COMMAND...: runs it beside a new agent, and sets $used to that agent's seconds of CPU.
since_restart() {
  deploy_agent
  "$@"
  used=$(figure %.2f "$(nanoseconds_used "${agent:?}") / 1e9")
}

# tenant_row TITLE MORE TARGET
tenant_row() { row "$1" "a peak of $(mebibytes "$agent" VmHWM) MiB, $used s of CPU, $2" "" "" "$3"; }

delete_pods() { kubectl delete --raw "/api/v1/namespaces/$NS/pods?gracePeriodSeconds=0" >/dev/null; }
have_failed() { (($(k get pods --field-selector status.phase=Failed -o name | wc -l) == $1)); }

# beside_finished COUNT METADATA
beside_finished() {
  finished_pods "$@"
  within 180 have_failed "$1"
  since_restart sleep 25
}

finished_rows() {
  local count
  # shellcheck disable=SC2016 # jq's variables
  local varied='{annotations: {"portwatch.kube/ignore": "\(.)\("&" * 1024)"}, labels: (. as $pod | [range(26) | {("label-\(.)"): "\($pod)\("v" * 60)"}] | add)}'
  for count in 22 220; do
    beside_finished $count '{annotations: {"portwatch.kube/ignore": "true"}}'
    tenant_row "$count pods with one malformed annotation" "$(port_map | jq '[.status.findings[]? | select(.reason == "InvalidIgnore")] | length') finding" "1 finding"
    delete_pods
  done
  for count in 20 200; do
    beside_finished $count "$varied"
    tenant_row "$count finished pods, each with long labels and an annotation of its own" "a map of $(($(map_bytes) / 1024)) KiB" "256 KiB"
    delete_pods
  done
}

listener_rows() {
  local count
  for count in 6 60; do
    workload Deployment relay "replicas: $count" pod listens=10000,4000,1
    k rollout status deployment/relay --timeout=240s
    since_restart sleep 25
    tenant_row "$count pods with 4,000 listeners each" "a map of $(($(map_bytes) / 1024)) KiB" "64 MiB"
  done
  k delete deployment relay
  delete_pods
}

count_writes() { writes=$({ timeout 170 kubectl get portmaps --watch-only -o name || true; } | wc -l); }

# Each pair is a server and a caller who tries a closed port for 15 s in every 45. For each, a host process listens for 12 s in every 30.
write_rows() {
  local count pair first=1 writes workers=()
  deploy_agent
  for count in 1 10; do
    for ((pair = first; pair <= count; pair++)); do
      server "web-$pair" 8080
      script "late-$pair" pod "while :; do timeout 15 actor poll=$(pod_ip "web-$pair"),7000; sleep 30; done"
      (while :; do daemon worker listen=tcp,0.0.0.0,0 "listen=tcp,0.0.0.0,$((21200 + pair))" sleep=12 exit=0; sleep 30; done) &
      workers+=($!)
    done
    first=$((count + 1))
    sleep 60
    count_writes
    row "$count of each: callers who come and go, and short-lived listeners" "$writes writes in 170 s" "" "" "about one a minute"
  done
  kill "${workers[@]}"
  delete_pods
}

measure_tenants() {
  local used
  finished_rows
  write_rows
  listener_rows
  stayed_up
}
