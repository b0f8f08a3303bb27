# Near misses of the silent faults and the risks.
# tier: quick
reserve 50051
daemon sidelined bind=udp,0.0.0.0,22020 listen=tcp,127.0.0.1,22021
pod mapped pod 'listen=tcp,0.0.0.0,80' 'ports: [{containerPort: 80, hostPort: 22020}, {containerPort: 81, hostPort: 22021, hostIP: 192.0.2.10}]'
pod reserved host 'listen=tcp,0.0.0.0,50051 listen=tcp,0.0.0.0,29999'
workload Deployment sharded 'replicas: 2' host 'listen=tcp,0.0.0.0,22022,reuseport'
workload Deployment declared 'strategy: {type: Recreate}' host 'listen=tcp,0.0.0.0,22023 listen=tcp,0.0.0.0,22024' 'ports: [{containerPort: 22023}]'
daemon avahi bind=udp,0.0.0.0,5353,reuseaddr
daemon browser bind=udp,0.0.0.0,5353,reuseaddr
daemon outgoing listen=tcp,0.0.0.0,22025,reuseport sleep=4 exit=0
daemon incoming listen=tcp,0.0.0.0,22025,reuseport
for name in mapped reserved sharded declared; do ready $name; done
for port in 22020 22021; do
  sees listener $port sidelined
  sees hostPort $port mapped
done
sees listener 50051 reserved
sees listener 22022 sharded
sees listener 22024 declared
for name in avahi browser; do sees listener 5353 $name; done
sees listener 22025 incoming
refuse 25 '.on != "Node/node-a" or .reason == "PortMapChanged" or port("2202[0-5]|5353")'
