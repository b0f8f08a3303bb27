# A stale hostPort rule in portmap's nftables table (here written by hand, as portmap writes it). The Event's command removes only that.
pod gate-old pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 7661}]'
ready gate-old
old=$(pod_ip gate-old)
k delete pod gate-old
nft -f - <<RULES
table ip cni_hostport {
  chain hostports {
    tcp dport 7661 dnat to $old:80 comment "gone"
    tcp dport 17661 dnat to $old:80 comment "another port"
  }
  chain output {
    type nat hook output priority -110
    fib daddr type local jump hostports
  }
}
RULES
pod gate-new pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 7661}]'
ready gate-new
daemon porter poll=192.0.2.10,7661
connects 192.0.2.10 7661 && fail "setup: the hostPort works"
PATIENCE=90 expect Warning HostPortBroken Pod/gate-new 7661 "$old" nft
[[ -z $SYMPTOMS_ONLY ]] || exit 0
follow_advice HostPortBroken
connects 192.0.2.10 7661 || fail "the advice mends nothing"
nft list table ip cni_hostport | grep 17661 || fail "the advice removed another port's rule"
