# A restarted server that only the kubelet's probes reach before it is Ready. The probe's port has a name.
# The first run waits until the agent has seen it.
script probed pod 'exec actor listen=tcp,0.0.0.0,8080 await=/var/app/seen sleep=12 touch=/tmp/loaded sleep=4 exit=137' \
  'ports: [{name: web, containerPort: 8080}], livenessProbe: {tcpSocket: {port: web}, periodSeconds: 1, failureThreshold: 9},
  readinessProbe: {httpGet: {port: web}, periodSeconds: 1}, volumeMounts: [{name: app, mountPath: /var/app}]' 'volumes: [{name: app, emptyDir: {}}]'
sees podListener 8080 probed
within 90 k exec probed -- touch /var/app/seen || fail "setup: probed does not run"
crashes probed
refuse 15 '.on != "Node/node-a"'
