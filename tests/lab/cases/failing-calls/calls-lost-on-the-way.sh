# A Service's pod is sound, and the node's rule leads its calls to an address where they vanish.
outsider switch 7
ip netns exec switch iptables -w -t raw -A PREROUTING -p tcp -j DROP
server vault 7804
service vault 'ports: [{port: 7804}]'
routed vault
script courier pod "while :; do nc -w 2 $(cluster_ip vault) 7804 -e true; sleep 1; done"
ready courier
within 30 reaches courier "$(cluster_ip vault)" 7804 || fail "setup: the Service never worked"
iptables -w -t nat -I PREROUTING -d "$(cluster_ip vault)" -p tcp -j DNAT --to-destination 198.51.100.30:7804
sees_failing 7804 '.leadsTo == "198.51.100.30:7804"'
quiet 0
PATIENCE=130 expect Warning ServiceUnreachable Service/vault 'from node-a never arrive' 'service proxy' 'network between'
only_warning ServiceUnreachable
