# The ephemeral range is widened over the NodePort range, so an outgoing connection can get a NodePort as its source port.
# lab: own
# tier: quick
sysctl -qw net.ipv4.ip_local_port_range='20000 60999'
sleep 30
expect Normal NodePortsInEphemeralRange Node/node-a 20000 30000 ip_local_reserved_ports
