# A UDP sender's conntrack entry outlives the pod that it led to (here it is put back). The Event's command mends it.
sink() { pod "$1" pod 'bind=udp,0.0.0.0,7650' 'ports: [{containerPort: 7650, hostPort: 7650, protocol: UDP}]'; ready "$1"; }
queued() { k exec "$1" -- netstat -uan | awk '/:7650 / && $2 > 0 { found = 1 } END { exit !found }'; }
sink drain-old
daemon tap send=192.0.2.10,7650
sender=$!
within 20 queued drain-old || fail "setup: the hostPort never worked"
old=$(pod_ip drain-old) source=$(conntrack -L -p udp --dport 7650 2>/dev/null | grep -oP -m1 'sport=\K\d+' | head -n 1)
kill -STOP $sender
k delete pod drain-old
conntrack -D -p udp --dport 7650 2>/dev/null || true
pod drain-new pod 'await=/tmp/go bind=udp,0.0.0.0,7650' 'ports: [{containerPort: 7650, hostPort: 7650, protocol: UDP}], readinessProbe: {exec: {command: [ls, /tmp/go]}, periodSeconds: 1}'
within 60 k exec drain-new -- true
conntrack -I -p udp -s 192.0.2.10 -d 192.0.2.10 --sport "$source" --dport 7650 --dst-nat "$old:7650" -t 30
kill -CONT $sender
k exec drain-new -- sh -c 'mkdir -p /tmp; touch /tmp/go'
ready drain-new
expect Warning HostPortBroken Pod/drain-new 7650 "$old" 'stale conntrack'
queued drain-new && fail "setup: the hostPort works"
[[ -z $SYMPTOMS_ONLY ]] || exit 0
opens HostPortBroken 7650
follow_advice HostPortBroken
within 10 queued drain-new || fail "the advice mends nothing"
closes 30 HostPortBroken 7650
