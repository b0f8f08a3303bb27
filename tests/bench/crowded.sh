# The parts that run in tests/lab/crowd, which a veth joins to the lab's API server and collector.

# start_crowd PODS
start_crowd() {
  rm -f /run/crowd-pids
  # shellcheck disable=SC2016
  PODS=$1 "${lab:?}/crowd" sh -c 'echo 1 $CROWD_PIDS >&3; exec sleep 86400' 3>/run/crowd-pids &
  crowd_script=$!
  trap 'stop_crowd' EXIT
  within $((120 + $1)) test -s /run/crowd-pids
  read -ra crowd_pids </run/crowd-pids
  crowd=$(pgrep -P "$(pgrep -P $crowd_script)")
  ip link add "crowd$crowd" type veth peer name eth0 netns "$crowd"
  ip addr add 198.51.100.1/24 dev "crowd$crowd"
  ip link set "crowd$crowd" up
  in_crowd sh -c 'ip addr add 198.51.100.2/24 dev eth0 && ip link set eth0 up && ip route add default via 198.51.100.1'
  cp /run/floor "/proc/$crowd/root/run"
}

stop_crowd() {
  ip link delete "crowd$crowd"
  kill -KILL "$crowd"
  wait "$crowd_script" || true
}

in_crowd() { nsenter -t "$crowd" --net --pid --mount --cgroup "$@"; }

# Prints the median of seven runs, in milliseconds.
timed() {
  # shellcheck disable=SC2016
  in_crowd bash -c 'for _ in 1 2 3 4 5 6 7; do
    start=${EPOCHREALTIME/./}; "$@" >/dev/null || exit; echo $(((${EPOCHREALTIME/./} - start) / 1000)); sleep 0.5; done' - "$@" | percentile 50
}

measure_scan() {
  local stock on off
  start_crowd 110
  # shellcheck disable=SC2016
  stock=$(timed bash -c 'for pid; do nsenter -t $pid -n ss -Htn state listening; nsenter -t $pid -n ss -Huln; done
    find /proc/[0-9]*/fd -lname "socket:*" -printf "%p %l\n" 2>/dev/null || true' - "${crowd_pids[@]}")
  in_crowd "$PORTWATCH" scan -o json | jq -e '[.ports[] | select(.owners[0].process == "server")] | length == 550'
  on=$(timed "$PORTWATCH" scan) off=$(timed "$PORTWATCH" scan --ebpf=off)
  row "\`scan\`, cold, with owners" "$on ms" "stock tools, $stock ms" "$(figure %.1f "$stock / $on") times faster" "20 times"
  row "The same with eBPF off" "$off ms" "stock tools, $stock ms" "$(figure %.1f "$stock / $off") times faster" "5 times"
}

# Starts the agent as the Node "crowd", whose pods the API server lists, with OTLP on.
start_crowd_agent() {
  local index
  for ((index = 0; index < $1; index++)); do
    echo "{apiVersion: v1, kind: Pod, metadata: {name: crowd-$index, labels: {app: crowd, index: '$index'}}, spec: {nodeName: crowd,
      tolerations: [{operator: Exists}], containers: [$(container main sleep=1 'ports: [{containerPort: 8001}]')]}}"
    echo ---
  done | { echo "{apiVersion: v1, kind: Node, metadata: {name: crowd}}"; echo ---; cat; } | apply
  kubectl apply -f deploy/chart/crd/portmap.yaml
  has_socket sport = :4318 || { start_backend && echo $! >/run/backend.pid && start_collector; }
  sed "s/127.0.0.1/$NODE_IP/" "$KUBECONFIG" >"$LAB_DIR/crowd-kubeconfig"
  OTEL_EXPORTER_OTLP_ENDPOINT=http://$NODE_IP:4318 in_crowd "$PORTWATCH" agent --node-name=crowd --metrics-listen="$METRICS" \
    --kubeconfig="$LAB_DIR/crowd-kubeconfig" --log-level=debug --log-format=json >/run/crowd-agent.log &
  within 120 grep Swept /run/crowd-agent.log
  agent=$(pgrep -f "^$PORTWATCH agent --node-name=crowd")
}

# watch_crowd SECONDS: scrapes node_exporter and runs the floor every 15 s. Sets $sweep, $slowest and $floor, in ms.
watch_crowd() {
  local end=$((SECONDS + $1))
  while ((SECONDS < end)); do
    [[ -z ${exporter:-} ]] || in_crowd curl -sf -o /dev/null http://127.0.0.1:9100/metrics
    sleep 7.5
    in_crowd /run/floor "${crowd_pids[@]}"
    sleep 7.4
  done >/run/floors
  floor=$(figure %.1f "$(percentile 50 </run/floors) / 1000")
  jq '.microseconds // empty' /run/crowd-agent.log | tail -n +2 >/run/sweeps
  sweep=$(awk '{ sum += $1 } END { printf "%.1f", sum / NR / 1000 }' /run/sweeps)
  slowest=$(figure %.1f "$(percentile 100 </run/sweeps) / 1000")
  jq -se 'all(.level != "WARN")' /run/crowd-agent.log
}

writes() {
  kubectl get --raw /metrics | awk '/^apiserver_request_total.*group="(events.k8s.io|portwatch.kube)".*verb="(APPLY|PATCH|POST|PUT)"/ { sum += $NF } END { print sum + 0 }'
}

# cpu_rows SECONDS: the agent's CPU, and that of the one with no cluster, beside node_exporter's.
cpu_rows() {
  local start=$SECONDS pid before=() cpu ours
  for pid in "$exporter" "$agent" "$loner"; do before[pid]=$(nanoseconds_used "$pid"); done
  watch_crowd "$1"
  cpu=$(millicores "$exporter" "${before[exporter]}" $((SECONDS - start)))
  ours=$(millicores "$agent" "${before[agent]}" $((SECONDS - start)))
  row "The agent's CPU" "$ours millicores" "node_exporter, $cpu" "$(figure %.2f "$ours / $cpu")" 0.6
  ours=$(millicores "$loner" "${before[loner]}" $((SECONDS - start)))
  row "The same with no cluster and no OTLP" "$ours millicores" "node_exporter, $cpu" "$(figure %.2f "$ours / $cpu")" 0.4
}

# Calls each pod every 10 s, as the kubelet's probes do. The first pid is the host's.
probe_crowd() {
  # shellcheck disable=SC2016
  in_crowd bash -c 'while sleep 10; do for pid; do nsenter -t $pid -n bash -c ": </dev/tcp/127.0.0.1/8001"; done; done' - "${crowd_pids[@]:1}" &
}

# kernel_mebibytes PID: what the kernel says of each eBPF map that the process has open.
kernel_mebibytes() {
  cat "/proc/$1"/fdinfo/* 2>/dev/null | awk '/^pos:/ { bytes = 0 } /^memlock:/ { bytes = $2 } /^map_id:/ { of[$2] = bytes }
    END { for (id in of) sum += of[id]; printf "%.1f", sum / 1048576 }'
}

measure_agent() {
  local bare traced written ours size
  start_crowd 110
  bare=$(/run/stress calls)
  in_crowd "$LAB_TOOLS-exporter/usr/bin/prometheus-node-exporter" --web.listen-address=127.0.0.1:9100 2>/dev/null &
  start_crowd_agent 110
  exporter=$(pgrep -f "^$LAB_TOOLS-exporter")
  traced=$(/run/stress calls)
  # Its sweeps must not find the processor's caches filled by the other's.
  sleep 12
  in_crowd env -u KUBECONFIG "$PORTWATCH" agent --node-name=loner >/dev/null &
  # Its first walks take a minute. The namespaces count as starting for two.
  watch_crowd 60
  probe_crowd
  watch_crowd 75
  loner=$(pgrep -f "^$PORTWATCH agent --node-name=loner")
  row "The agent's start, with its first walk of all connections" "$(figure %.1f "$(nanoseconds_used "$agent") / 1e9") s of CPU" "" "" ""
  written=$(writes)
  cpu_rows "$WINDOW"
  row "Writes to the API server in $WINDOW quiet seconds" $(($(writes) - written)) "" "" "the heartbeat alone"
  row "The agent's scan when nothing changed" "mean $sweep ms, at most $slowest" "the floor, $floor ms" "$(figure %.2f "$sweep / $floor")" "at most 2"
  ours=$(mebibytes "$agent" VmRSS) size=$(mebibytes "$exporter" VmRSS)
  echo "$ours" >/run/size-at-110
  row "The agent's resident memory" "$ours MiB" "node_exporter, $size MiB" "$(figure %.2f "$ours / $size")" "at most 0.85"
  row "Its peak, while eBPF loads" "$(mebibytes "$agent" VmHWM) MiB" "" "" "40 MiB"
  row "The kernel's memory for its maps" "$(kernel_mebibytes "$agent") MiB" "" "" ""
  row "\`getppid\` with the tracer on $(jq -r '.ebpf // empty' /run/crowd-agent.log)" "$traced ns" "no tracer, $bare ns" \
    "$(figure %.2f "$traced / $bare")" "1 with fexit"
}

measure_large() {
  local start before interval size
  start_crowd 1100
  start_crowd_agent 1100
  # Its first walks take a minute.
  sleep 70
  start=$SECONDS before=$(nanoseconds_used "$agent")
  watch_crowd $((WINDOW / 2))
  row "1,100 pods: the scan" "mean $sweep ms, at most $slowest" "the floor, $floor ms" "$(figure %.2f "$sweep / $floor")" "at most 2"
  interval=$(in_crowd curl -sf "http://$METRICS/metrics" | awk '/^portwatch_scan_interval/ { printf "%.0f", $NF }')
  row "1,100 pods: CPU" "$(millicores "$agent" "$before" $((SECONDS - start))) millicores, sweeping every $interval s" "" "" "at most 10"
  size=$(cat /run/size-at-110 2>/dev/null || true)
  row "1,100 pods: memory" "$(mebibytes "$agent" VmRSS) MiB" "${size:+110 pods, $size MiB}" \
    "${size:+$(figure %.2f "$(mebibytes "$agent" VmRSS) / $size")}" "at most 3"
}
