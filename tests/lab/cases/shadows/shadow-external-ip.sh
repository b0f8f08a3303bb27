# A Service takes the node's own address as its external IP, and with it the traffic of a host-network pod.
pod admin host 'listen=tcp,0.0.0.0,21021'
ready admin
service web 'externalIPs: [192.0.2.10], ports: [{port: 21021, targetPort: 80}]'
expect Warning PortShadowed Pod/admin 192.0.2.10:21021 "$NS/web"
