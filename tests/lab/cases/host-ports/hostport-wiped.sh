# A firewall reload removes the hostPort rule (here only this pod's). The pod stays Ready, and nothing puts the rule back.
# tier: quick
pod portal pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 7390}], readinessProbe: {tcpSocket: {port: 80}}'
ready portal
within 20 connects 192.0.2.10 7390 || fail "setup: the hostPort never worked"
chain=$(iptables -w -t nat -S CNI-HOSTPORT-DNAT | awk '/dports 7390 / { print $NF }')
printf '*nat\n%s\n-F %s\n-X %s\nCOMMIT\n' "$(iptables-save -t nat | sed -n "/-j $chain/s/^-A/-D/p")" "$chain" "$chain" | iptables-restore -w --noflush
refuses 192.0.2.10 7390
daemon visitor poll=192.0.2.10,7390
sleep 20
expect Warning HostPortBroken Pod/portal 7390 rule
