# A whole application is installed at once. Its front end calls a database that needs 70 s to become Ready.
service db 'ports: [{port: 7785}]'
pod front pod "poll=$(cluster_ip db),7785"
workload StatefulSet db 'replicas: 1' pod 'sleep=70 listen=tcp,0.0.0.0,7785' 'ports: [{containerPort: 7785}], readinessProbe: {tcpSocket: {port: 7785}, periodSeconds: 2}'
sleep 45
sees_failing 7785
ready db
quiet 45
