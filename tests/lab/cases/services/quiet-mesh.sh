# A mesh's sidecar takes the Service's calls by a redirect, and the server itself listens on loopback alone.
pod meshed pod 'listen=tcp,127.0.0.1,7670' 'ports: [{containerPort: 7670}]' "$(container proxy 'listen=tcp,0.0.0.0,15006')"
service meshed 'ports: [{port: 7670}]'
ready meshed
routed meshed
nsenter -n -t "$(pgrep -f '^actor listen=tcp,127.0.0.1,7670')" iptables -w -t nat -A PREROUTING -p tcp -j REDIRECT --to-ports 15006
connects "$(cluster_ip meshed)" 7670 || fail "setup: the redirect does not work"
daemon patron "poll=$(cluster_ip meshed),7670"
sees podListener 7670 meshed
why 2 "mesh's proxy" service/meshed
quiet 20
