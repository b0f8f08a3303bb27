# The network plugin missed a pod's hostPort rule at teardown (here it is put back). It sends the successor's traffic to a dead address.
pod edge-old pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 7380}]'
ready edge-old
within 20 connects 192.0.2.10 7380 || fail "setup: the hostPort never worked"
old=$(pod_ip edge-old) chain=$(iptables -w -t nat -S CNI-HOSTPORT-DNAT | awk '/dports 7380 / { print $NF }')
# Under another name, or the runtime's second teardown, when it removes the sandbox, would find it.
rules=$(iptables-save -t nat | grep -e "$chain" | sed -E "s/$chain/CNI-DN-00000000000000007380a/; s/[0-9a-f]{64}/$(printf %064d 7380)/")
k delete pod edge-old
printf '*nat\n%s\nCOMMIT\n' "$rules" | iptables-restore -w --noflush
pod edge-new pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 7380}]'
ready edge-new
daemon caller poll=192.0.2.10,7380
sleep 30
connects 192.0.2.10 7380 && fail "setup: the hostPort works"
conntrack -L -p tcp --dport 7380 2>/dev/null | grep "UNREPLIED.* src=$old " || fail "setup: the traffic did not go to the old address"
expect Warning HostPortBroken Pod/edge-new 7380 "$old"
[[ -z $SYMPTOMS_ONLY ]] || exit 0
follow_advice HostPortBroken
connects 192.0.2.10 7380 || fail "the advice mends nothing"
closes 65 HostPortBroken 7380
