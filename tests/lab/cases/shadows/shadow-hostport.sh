# A pod's hostPort is a NAT rule, not a socket: it silently takes the traffic of a host web server.
# tier: quick
daemon webserver listen=tcp,0.0.0.0,8081
socket sport = :8081
pod balancer pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 8081}]'
ready balancer
expect Warning PortShadowed Node/node-a 8081 webserver balancer
expect Normal PortShadowing Pod/balancer 'hostPort 8081'
