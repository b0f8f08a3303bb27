# The kernel gave a server's port to a connection, a listener and a connection that has closed. To reserve it frees only the last.
daemon store listen=tcp,192.0.2.10,23030
socket sport = :23030
daemon client connect=192.0.2.10,23030,49801
client=$!
daemon drifter listen=tcp,0.0.0.0,0
drifter=$!
daemon brief connect=192.0.2.10,23030,49803 close
socket state established sport = :49801
socket state time-wait sport = :49803
chosen=$(ss -Htlnp | awk -v pid="pid=$drifter," 'index($0, pid) { sub(/.*:/, "", $4); print $4 }')
# Containers start one by one, so the first is the one that must meet TIME_WAIT within its minute.
pod servers host listen=tcp,0.0.0.0,49803,retry '' \
  "$(container second "listen=tcp,0.0.0.0,$chosen,retry"), $(container third listen=tcp,0.0.0.0,49801,retry)"
expect Warning PortConflict Pod/servers 'Add 49803 to net.ipv4.ip_local_reserved_ports, or' 'ends within a minute'
expect Warning PortConflict Pod/servers 'Add 49801 to net.ipv4.ip_local_reserved_ports and then end that connection'
expect Warning PortConflict Pod/servers "Add $chosen to net.ipv4.ip_local_reserved_ports and then restart the holder"
opens PortConflict 49801 49803 "$chosen"
reserve "49801,49803,$chosen"
closes 90 PortConflict 49803
is_open PortConflict 49801 || fail "a reservation alone closed the conflict"
kill $client $drifter
daemon drifter listen=tcp,0.0.0.0,0
# The connection that was ended waits out its minute.
for port in "$chosen" 49801; do closes 90 PortConflict "$port"; done
for port in "$chosen" 49801 49803; do
  socket state listening sport = ":$port"
  closes 20 PortInEphemeralRange "$port"
done
