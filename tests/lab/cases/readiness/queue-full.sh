# The server lives and listens, but has stopped accepting. Its queue fills, and new connections time out.
# tier: quick
pod mailbox pod 'listen=tcp,0.0.0.0,7370 poll=127.0.0.1,1' 'ports: [{containerPort: 7370}]'
ready mailbox
ip=$(pod_ip mailbox)
read -ra calls <<<"$(printf "connect=$ip,7370 %.0s" {1..135})"
daemon senders "${calls[@]}"
within 40 eval "! connects $ip 7370" || fail "setup: connections still get through"
sleep 15
expect Warning AcceptQueueFull Pod/mailbox 7370 128 'callers include node node-a'
