# The node has lost a Service's rules, and as on a real node the calls leave by a route and vanish. Nothing here drops them.
outsider router 6
ip netns exec router iptables -w -t raw -A PREROUTING -p tcp -j DROP
server tariffs 7803
service tariffs 'ports: [{port: 7803}]'
routed tariffs
script clerk pod "while :; do nc -w 2 $(cluster_ip tariffs) 7803 -e true; sleep 1; done"
ready clerk
within 30 reaches clerk "$(cluster_ip tariffs)" 7803 || fail "setup: the Service never worked"
ip route add "$(cluster_ip tariffs)" via 198.51.100.26
iptables -w -t nat -I PREROUTING -d "$(cluster_ip tariffs)" -j ACCEPT
sees_failing 7803 '.drop == null'
expect Warning ServiceUnreachable Service/tariffs 'no rule on node-a' clerk
only_warning ServiceUnreachable
