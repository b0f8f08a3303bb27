# Each old pod closes its port at SIGTERM and then takes its time, while its caller still sends it calls.
apply <<<"{apiVersion: apps/v1, kind: Deployment, metadata: {name: atlas}, spec: {selector: {matchLabels: {app: atlas}},
  template: {metadata: {labels: {app: atlas}}, spec: {containers: [{name: main, image: lab.local/busybox:1,
    command: [sh, -c, 'actor listen=tcp,0.0.0.0,7805 & trap \"kill \$!; sleep 3; exit\" TERM; wait'],
    readinessProbe: {tcpSocket: {port: 7805}, periodSeconds: 1}}]}}}}"
service atlas 'ports: [{port: 80, targetPort: 7805}]'
for _ in 1 2; do
  k rollout status --timeout=90s deployment/atlas >/dev/null
  # The lab's kube-proxy is too quick to lose calls every time, so this stands for a balancer that lags.
  daemon lagging pause=0.2 "poll=$(pod_ip "$(name_of atlas '.metadata.deletionTimestamp == null')"),7805"
  lagging=$!
  k rollout restart deployment/atlas
  k rollout status --timeout=90s deployment/atlas >/dev/null
  sleep 4
  kill "$lagging"
done
expect Normal RolloutDropsCalls Deployment/atlas 'old pods close port 7805' preStop
k patch deployment atlas -p '{"spec": {"template": {"spec": {"containers": [{"name": "main", "lifecycle": {"preStop": {"exec": {"command": ["sleep", "3"]}}}}]}}}}'
closes 30 RolloutDropsCalls 7805
quiet 0
