# Port 53 cannot move. Either party can keep to the node's own address instead.
# Another case has port 53 too.
# lab: own
daemon systemd-resolved bind=udp,127.0.0.53,53
daemon dnsmasq bind=udp,0.0.0.0,23040
dnsmasq=$!
socket sport = :53
socket sport = :23040
workload DaemonSet dns '' host bind=udp,0.0.0.0,53
pod cache host bind=udp,127.0.0.10,23040,retry
expect Warning PortConflict Pod/dns 'host process systemd-resolved ' "Bind the node's own address in place of the wildcard"
expect Warning PortConflict Pod/cache "Have the holder bind the node's own address"
opens PortConflict 53 23040
workload DaemonSet dns '' host bind=udp,192.0.2.10,53
kill $dnsmasq
wait $dnsmasq || true
daemon dnsmasq bind=udp,192.0.2.10,23040
socket src 192.0.2.10:53
expect Normal PortConflictResolved Pod/cache 23040
for port in 53 23040; do closes 45 PortConflict $port; done
