# The faults that raise no error, and the risk of the NodePort range.
recreate='strategy: {type: Recreate}'
daemon webserver listen=tcp,0.0.0.0,23091
daemon sharer listen=tcp,0.0.0.0,23092,reuseport
sharer=$!
daemon config listen=tcp,0.0.0.0,32093
config=$!
workload DaemonSet taker '' pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 23091}]'
pod sharing host listen=tcp,0.0.0.0,23092,reuseport
service web 'type: NodePort, ports: [{port: 80, nodePort: 32093}]'
probe='readinessProbe: {tcpSocket: {port: 23094}, periodSeconds: 2}'
workload Deployment hidden "$recreate" pod listen=tcp,127.0.0.1,23094 "$probe"
workload Deployment deaf "$recreate" pod 'listen=tcp,0.0.0.0,23095 await=/tmp/die close' 'ports: [{containerPort: 23095}]'
ready deaf
sleep 8
k exec deployment/deaf -- touch /tmp/die
expect Warning PortShadowed Node/node-a 23091 'Move one of them'
expect Warning PortShadowed Node/node-a 32093 'Give the Service another nodePort'
expect Warning PortShared Pod/sharing 'Move one of them'
expect Warning PortUnreachable Pod/hidden 'Listen on 0\.0\.0\.0'
expect Warning ReadyWithoutListener Pod/deaf 'Restart it'
opens PortShadowed 23091 32093
opens PortShared 23092
opens PortUnreachable 23094
opens ReadyWithoutListener 23095
workload DaemonSet taker '' pod listen=tcp,0.0.0.0,80 'ports: [{containerPort: 80, hostPort: 23096}]'
kill $sharer
service web 'type: NodePort, ports: [{port: 80, nodePort: 32097}]'
workload Deployment hidden "$recreate" pod listen=tcp,0.0.0.0,23094 "$probe"
k rollout restart deployment/deaf
closes 45 PortShadowed 23091
closes 45 PortShadowed 32093
closes 45 PortShared 23092
closes 45 PortUnreachable 23094
closes 45 ReadyWithoutListener 23095
expect Normal PortInNodePortRange Node/node-a 32093 'Use a port outside the range'
opens PortInNodePortRange 32093
kill $config
daemon config listen=tcp,0.0.0.0,23098
closes 45 PortInNodePortRange 32093
