# A restarted server that only the kubelet's probes reach before it is Ready. The probe's port has a name.
pod probed pod 'listen=tcp,0.0.0.0,8080 sleep=12 touch=/tmp/loaded sleep=4 exit=137' \
  'ports: [{name: web, containerPort: 8080}], livenessProbe: {tcpSocket: {port: web}, periodSeconds: 1, failureThreshold: 9},
  readinessProbe: {httpGet: {port: web}, periodSeconds: 1}'
crashes probed
refuse 15 '.on != "Node/node-a"'
