# A UDP sender's conntrack entry outlives a hostPort's pod (here it is put back), and the successor is on the host network.
claim='ports: [{containerPort: 7662, hostPort: 7662, protocol: UDP}]'
queued() { ss -Huan sport = :7662 | awk '$2 > 0 { found = 1 } END { exit !found }'; }
flow() { conntrack -L -p udp --dport 7662 2>/dev/null | grep -oP 'sport=\K\d+' | sed -n 1p | grep .; }
pod logs-old pod bind=udp,0.0.0.0,7662 "$claim"
ready logs-old
daemon shipper send=192.0.2.10,7662
sender=$!
within 20 flow || fail "setup: nothing is sent"
old=$(pod_ip logs-old) source=$(flow)
kill -STOP $sender
k delete pod logs-old
conntrack -D -p udp --dport 7662 2>/dev/null || true
conntrack -I -p udp -s 192.0.2.10 -d 192.0.2.10 --sport "$source" --dport 7662 --dst-nat "$old:7662" -t 30
kill -CONT $sender
pod logs-new host bind=udp,0.0.0.0,7662 "$claim"
ready logs-new
PATIENCE=90 expect Warning HostPortBroken Pod/logs-new 7662 "$old" 'stale conntrack'
queued && fail "setup: the port works"
[[ -z $SYMPTOMS_ONLY ]] || exit 0
follow_advice HostPortBroken
within 10 queued || fail "the advice mends nothing"
