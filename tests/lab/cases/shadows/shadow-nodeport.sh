# A NodePort Service silently takes the traffic of a host-network pod.
# tier: quick
pod config-server host 'listen=tcp,0.0.0.0,32623'
pod web pod 'listen=tcp,0.0.0.0,80'
ready config-server
expect Normal PortInNodePortRange Pod/config-server 32623
service web 'type: NodePort, ports: [{port: 80, nodePort: 32623}]'
ready web
expect Warning PortShadowed Pod/config-server 32623 "$NS/web"
