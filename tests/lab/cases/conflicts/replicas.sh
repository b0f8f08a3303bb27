# Two replicas with no declared port, of each kind that can have two. Each fix is made as the message words it.
declare_port() {
  k patch "$1" --type=json -p "[{\"op\": \"add\", \"path\": \"/spec/template/spec/containers/0/ports\", \"value\": [{\"containerPort\": $2}]}]"
}
template() { echo "template: {metadata: {labels: {app: $1}}, spec: $(spec host "listen=tcp,0.0.0.0,$2" "${3:-}" | sed "s/^{/{${4:-}/")}"; }
job() { apply <<<"{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {parallelism: 2, $(template job 23005 "$1" 'restartPolicy: OnFailure, ')}}"; }
workload Deployment deployment 'replicas: 2' host listen=tcp,0.0.0.0,23001
workload StatefulSet statefulset 'replicas: 2, serviceName: x, podManagementPolicy: Parallel' host listen=tcp,0.0.0.0,23002
workload ReplicaSet replicaset 'replicas: 2' host listen=tcp,0.0.0.0,23003
apply <<<"{apiVersion: v1, kind: ReplicationController, metadata: {name: rc}, spec: {replicas: 2, $(template rc 23004)}}"
job ''
for name in deployment statefulset replicaset rc job; do crashes $name; done
opens PortConflict 2300{1..5}
opens HostPortUndeclared 2300{1..5}

expect Warning PortConflict Pod/deployment 'Declare containerPort 23001\. Use the strategy Recreate, without rollingUpdate'
k patch deployment deployment -p '{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}'
declare_port deployment/deployment 23001
port=23002
for name in statefulset replicaset rc; do
  expect Warning PortConflict "Pod/$name" "Declare containerPort $port, and delete the pods that run without it"
  declare_port "$name/$name" $((port++))
  k delete pods -l "app=$name" --wait=false
done
expect Warning PortConflict Pod/job 'Declare containerPort 23005 in its CronJob, or delete the Job and create it with that'
k delete job job --cascade=foreground
job 'ports: [{containerPort: 23005}]'
for port in 2300{1..5}; do
  closes 60 PortConflict "$port"
  closes 30 HostPortUndeclared "$port"
done

# The lab has one node, so the second replica now waits, and is told what is left to do.
for name in deployment statefulset replicaset rc; do expect Warning HostPortBlocked "Pod/$name" 'Lower the replicas'; done
expect Warning HostPortBlocked Pod/job 'Lower the parallelism'
opens HostPortBlocked 2300{1..5}
k scale --replicas=1 deployment/deployment statefulset/statefulset replicaset/replicaset rc/rc
k patch job job -p '{"spec": {"parallelism": 1}}'
for port in 2300{1..5}; do closes 60 HostPortBlocked "$port"; done
for name in deployment statefulset replicaset rc job; do ready $name; done
