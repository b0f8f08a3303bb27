# A slow start behind a deliberate loopback probe, and a server that closes its port first and then drains.
# tier: quick
pod operator host 'listen=tcp,127.0.0.1,9234' 'readinessProbe: {tcpSocket: {host: 127.0.0.1, port: 9234}, initialDelaySeconds: 20}'
apply <<'YAML'
{apiVersion: v1, kind: Pod, metadata: {name: draining, labels: {app: draining}}, spec: {containers: [{name: main,
  image: lab.local/busybox:1, ports: [{containerPort: 8080}],
  command: [sh, -c, 'actor listen=tcp,0.0.0.0,8080 & trap "kill $!; sleep 25" TERM; wait']}]}}
YAML
ready draining
sees listener 9234 operator
sees podListener 8080 draining
sleep 8
k delete pod draining --wait=false
ready operator
refuse 25 '.on != "Node/node-a" and .type == "Warning"'
