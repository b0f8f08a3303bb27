# The holder is another pod, a host process, a device, a connection or a pod on its way out. The losers stay as they are.
ip link add overlay23 type vxlan id 23 dstport 23073 dev eth0
ip link set overlay23 up
daemon squatter listen=tcp,0.0.0.0,23072
squatter=$!
daemon server listen=tcp,192.0.2.10,23074 await=/run/close-23074 close
server=$!
socket sport = :23074
daemon caller connect=192.0.2.10,23074
caller=$!
socket state established sport = :23074
pod neighbour host listen=tcp,0.0.0.0,23071
pod leaving host 'linger=600 listen=tcp,0.0.0.0,23075'
for name in neighbour leaving; do ready $name; done
touch /run/close-23074
leaving=$(ss -Htlnp sport = :23075 | grep -oP 'pid=\K[0-9]+')
# It stays until the case ends it, however long the losers take to start.
k delete pod leaving --wait=false --grace-period=600
pod losers host listen=tcp,0.0.0.0,23075,retry '' "$(container b listen=tcp,0.0.0.0,23072,retry), $(container c bind=udp,0.0.0.0,23073,retry),
  $(container d bind=tcp,0.0.0.0,23074,retry), $(container e listen=tcp,0.0.0.0,23071,retry)"
expect Warning PortConflict Pod/losers 23075 'keeps the port until it exits'
expect Warning PortConflict Pod/losers 23071 'Move one of them'
expect Warning PortConflict Pod/losers 23072 'Move one of them'
expect Warning PortConflict Pod/losers 23073 "move the device's"
expect Warning PortConflict Pod/losers 23074 "Set SO_REUSEADDR on the server's socket"
opens PortConflict 2307{1..4}
k delete pod neighbour
pod neighbour host listen=tcp,0.0.0.0,23076
kill $squatter
kill -KILL "$leaving"
ip link delete overlay23
ip link add overlay23 type vxlan id 23 dstport 23077 dev eth0
for port in 2307{1,2,3,5}; do
  expect Normal PortConflictResolved Pod/losers "$port"
  closes 30 PortConflict "$port"
done
k delete pod losers
pod losers host listen=tcp,0.0.0.0,23074
socket state listening sport = :23074
closes 30 PortConflict 23074
kill $server $caller
