# A Job had its port, and failed for another reason. Later a pod takes the port, and then the agent restarts.
# lab: own
apply <<<"{apiVersion: batch/v1, kind: Job, metadata: {name: failed}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never,
  hostNetwork: true, containers: [$(container main 'listen=tcp,0.0.0.0,7701 sleep=3 exit=1' 'ports: [{containerPort: 7701}]')]}}}}"
k wait --for=condition=Failed job/failed --timeout=90s
sleep 30
pod later host listen=tcp,0.0.0.0,7701 'ports: [{containerPort: 7701}]'
ready later
[[ -z $SYMPTOMS_ONLY ]] || exit 0
kubectl -n portwatch rollout restart daemonset/portwatch-agent
kubectl -n portwatch rollout status --timeout=90s daemonset/portwatch-agent
maps '.agent.stopped | not'
sees listener 7701 later
quiet 20
