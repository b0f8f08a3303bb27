# The soak, on the lab node. Every 20 s a round of healthy pods, with a Service, and one conflict replaces an earlier round.
# Every third round adds a Service whose callers are refused.
# shellcheck source=tests/lab/stress.sh
source "${lab:?}/stress.sh"
install_manifest PORTWATCH_METRICS_LISTEN=$METRICS
agent=$(agent_pid)

daemon incumbent listen=tcp,127.0.0.1,9000
socket sport = :9000
pod crasher host 'listen=tcp,0.0.0.0,9000'
pod retrier host 'listen=tcp,0.0.0.0,9000,retry'

# miss NAME PORT: a Service with the wrong target, and a caller who keeps trying for two minutes.
miss() {
  pod "$1" pod "listen=tcp,0.0.0.0,$2" "ports: [{containerPort: $2}]"
  service "$1" "ports: [{port: 80, targetPort: $(($2 + 1))}]"
  ready "$1"
  routed "$1"
  daemon shopper "poll=$(cluster_ip "$1"),80"
  sleep 120
  kill $!
  k delete {service,pod}/"$1" --wait=false
}

start=$SECONDS rounds=0 missing=()
while ((SECONDS - start < MINUTES * 60)); do
  rounds=$((rounds + 1))
  port=$((20000 + rounds * 10))
  pod "web-$rounds" pod 'listen=tcp,::,8080 listen=tcp,0.0.0.0,8080,optional fork' \
    "ports: [{containerPort: 8080, hostPort: $port}], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}"
  service "web-$rounds" 'ports: [{port: 80, targetPort: 8080}]'
  ((rounds < 2)) || daemon visitor "connect=$(cluster_ip "web-$((rounds - 1))"),80" sleep=15 exit=0
  ((rounds % 3 != 1)) || { miss "shop-$rounds" $((port + 7)) >/dev/null & missing+=($!); }
  pod "walker-$rounds" host "listen=tcp,0.0.0.0,$((port + 1)) sleep=1" '' \
    "$(container second "sleep=3 listen=tcp,0.0.0.0,$((port + 1)),optional listen=tcp,0.0.0.0,$((port + 2))")"
  daemon holder "listen=tcp,0.0.0.0,$((port + 5))" sleep=15 exit=0
  pod "loser-$rounds" host "listen=tcp,0.0.0.0,$((port + 5))"
  ((rounds < 4)) || k delete {service/web,pod/web,pod/walker,pod/loser}-$((rounds - 3)) --wait=false >/dev/null
  sleep 19
  metrics >/dev/null
  echo "$((SECONDS - start)) $(kibibytes "$agent" VmRSS) $(kibibytes "$agent" RssAnon) $(descriptors "$agent")" >>/run/samples
done
wait "${missing[@]}"

# Compares the second fifth of the run with the last: the first minutes fill what is kept of departed pods.
is_flat() {
  awk -v column="$1" -v slack="$2" '{ all[NR] = $column } END {
    for (i = 1; i <= NR; i++) { fifth = int((i - 1) * 5 / NR); sum[fifth] += all[i]; count[fifth]++ }
    exit sum[4] / count[4] > sum[1] / count[1] + slack }' /run/samples
}
# once_each REASON OBJECT...
once_each() { diff <(events | jq -r --arg reason "$1" '.[] | select(.reason == $reason) | .on' | sort) <(printf '%s\n' "${@:2}" | sort); }
mapfile -t losers < <(seq -f Pod/loser-%g "$rounds")
mapfile -t shops < <(seq -f Service/shop-%g 1 3 "$rounds")

echo "seconds, resident KiB, of that anonymous, descriptors"
awk -v every=$(((rounds + 9) / 10)) 'NR % every == 0' /run/samples
echo "$rounds rounds"
# The binary's own pages come and go with the page cache.
check "memory is flat" is_flat 3 256
check "descriptors are flat" is_flat 4 1
check "each conflict is reported once" once_each PortConflict Pod/crasher Pod/retrier "${losers[@]}"
check "each Service that refuses is reported once" once_each ServiceUnreachable "${shops[@]}"
check "there is no false Warning" refuse 0 '.type == "Warning" and .reason != "PortConflict" and .reason != "ServiceUnreachable"'
check "the agent stayed up" stayed_up
