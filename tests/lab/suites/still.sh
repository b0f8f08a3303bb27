# shellcheck shell=bash
# Pods that have been still for five minutes, and so are no longer dumped, do what no hook sees. One also opens a port.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
install_manifest

pod closer pod 'listen=tcp,0.0.0.0,7401 await=/go close' 'ports: [{containerPort: 7401}]'
pod staller pod 'listen=tcp,0.0.0.0,7402' 'ports: [{containerPort: 7402}]'
pod opener pod 'listen=tcp,0.0.0.0,7403 await=/go listen=tcp,127.0.0.1,7404' 'ports: [{containerPort: 7404, hostPort: 7404}]'
pod sleeper pod 'listen=tcp,0.0.0.0,7405' 'ports: [{containerPort: 7405}]'
for name in closer staller opener sleeper; do ready $name; done
check "still pods get no Warning" quiet 305

k exec closer -- touch /go
k exec opener -- touch /go
kill -STOP "$(pgrep -f '^actor listen=tcp,0.0.0.0,7402')"
read -ra calls <<<"$(printf "connect=$(pod_ip staller),7402 %.0s" {1..135})"
daemon senders "${calls[@]}"
daemon caller "connect=$(pod_ip sleeper),7405"
daemon knocker "poll=$NODE_IP,7404"
# The next sweep is at most this far away.
sleep 30

has_a_peer() { "$PORTWATCH" peers pod/sleeper -n "$NS" -o json | jq -e '.peers | map(.connections) == [1]'; }
check "a port that closes is seen" expect Warning ReadyWithoutListener Pod/closer 7401
check "a queue that overflows is seen" expect Warning AcceptQueueFull Pod/staller 7402
check "a port that opens is seen" expect Warning PortUnreachable Pod/opener '127\.0\.0\.1:7404'
check "a first caller is seen" within 90 has_a_peer
