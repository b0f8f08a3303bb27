# A pod passes its port on by NAT, as a virtual machine's launcher does. It has no socket there, and every call succeeds.
server guest 7587
pod launcher pod 'bind=udp,0.0.0.0,67' 'ports: [{containerPort: 7586}]'
service launcher 'ports: [{port: 7586}]'
ready launcher
in_network_of launcher sh -c "sysctl -qw net.ipv4.ip_forward=1
  iptables -w -t nat -A PREROUTING -p tcp --dport 7586 -j DNAT --to-destination $(pod_ip guest):7587
  iptables -w -t nat -A POSTROUTING -p tcp --dport 7587 -j MASQUERADE"
routed launcher
within 20 connects "$(cluster_ip launcher)" 7586 || fail "setup: the pod does not forward"
daemon tenant "poll=$(cluster_ip launcher),7586"
maps_pod launcher .nat
refuse 140 '.on == "Service/launcher" or .on == "Pod/launcher"'
replies '[02]' . why service/launcher
