# The soak, on the lab node. Every 20 s a round of healthy pods and one conflict replaces an earlier round.
# shellcheck source=tests/lab/stress.sh
source "${lab:?}/stress.sh"
install_manifest PORTWATCH_METRICS_LISTEN=$METRICS
agent=$(agent_pid)

daemon incumbent listen=tcp,127.0.0.1,9000
socket sport = :9000
pod crasher host 'listen=tcp,0.0.0.0,9000'
pod retrier host 'listen=tcp,0.0.0.0,9000,retry'

start=$SECONDS rounds=0
while ((SECONDS - start < MINUTES * 60)); do
  rounds=$((rounds + 1))
  port=$((20000 + rounds * 10))
  pod "web-$rounds" pod 'listen=tcp,::,8080 listen=tcp,0.0.0.0,8080,optional fork' \
    "ports: [{containerPort: 8080, hostPort: $port}], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}"
  pod "walker-$rounds" host "listen=tcp,0.0.0.0,$((port + 1)) sleep=1" '' \
    "$(container second "sleep=3 listen=tcp,0.0.0.0,$((port + 1)),optional listen=tcp,0.0.0.0,$((port + 2))")"
  daemon holder "listen=tcp,0.0.0.0,$((port + 5))" sleep=15 exit=0
  pod "loser-$rounds" host "listen=tcp,0.0.0.0,$((port + 5))"
  ((rounds < 4)) || k delete pod {web,walker,loser}-$((rounds - 3)) --wait=false >/dev/null
  sleep 19
  metrics >/dev/null
  echo "$((SECONDS - start)) $(kibibytes "$agent" VmRSS) $(kibibytes "$agent" RssAnon) $(descriptors "$agent")" >>/run/samples
done

# Compares the second fifth of the run with the last: the first minutes fill what is kept of departed pods.
is_flat() {
  awk -v column="$1" -v slack="$2" '{ all[NR] = $column } END {
    for (i = 1; i <= NR; i++) { fifth = int((i - 1) * 5 / NR); sum[fifth] += all[i]; count[fifth]++ }
    exit sum[4] / count[4] > sum[1] / count[1] + slack }' /run/samples
}
once_each() {
  events | jq -e --argjson rounds "$rounds" '[.[] | select(.reason == "PortConflict") | .on] | sort
    == (["Pod/crasher", "Pod/retrier", "Pod/loser-\(range(1; $rounds + 1))"] | sort)'
}

echo "seconds, resident KiB, of that anonymous, descriptors"
awk -v every=$(((rounds + 9) / 10)) 'NR % every == 0' /run/samples
echo "$rounds rounds"
# The binary's own pages come and go with the page cache.
check "memory is flat" is_flat 3 256
check "descriptors are flat" is_flat 4 1
check "each conflict is reported once" once_each
check "there is no false Warning" refuse 0 '.type == "Warning" and .reason != "PortConflict"'
check "the agent stayed up" stayed_up
