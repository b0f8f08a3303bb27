# Ten minutes of rolling updates and scaling under constant traffic give no Warning.
# nodes: 3
install_manifest

probe() { echo "readinessProbe: {tcpSocket: {port: $1}, periodSeconds: 2}"; }
deployments=(web unprobed slow draining dns)

# on_node_b NAME: only node-b's host ports change, so the other maps change in their pods alone.
on_node_b() { k patch daemonset "$1" -p '{"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-b"}}}}}'; }

# caller NAME STEP: a pod on node-a that calls for ever.
caller() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: $1}}, spec: {nodeName: node-a, containers: [$(container main "$2")]}}"
}

settled() {
  local name
  for name in $(k get deployment,daemonset,statefulset -o name); do k rollout status --timeout=180s "$name"; done
}

set_up() {
  local name
  workload Deployment web 'replicas: 3' pod listen=tcp,0.0.0.0,8080 "ports: [{name: http, containerPort: 8080}], $(probe 8080)"
  # It is Ready, and refuses callers, for its first seconds.
  workload Deployment unprobed 'replicas: 2' pod 'sleep=4 listen=tcp,0.0.0.0,8080' 'ports: [{name: http, containerPort: 8080}]'
  workload Deployment slow 'replicas: 2' pod 'listen=tcp,0.0.0.0,9090 sleep=20 listen=tcp,0.0.0.0,8080' "ports: [{name: http, containerPort: 8080}], $(probe 8080)"
  workload Deployment draining 'replicas: 2, strategy: {type: Recreate}' pod 'linger=12 listen=tcp,0.0.0.0,8080' "ports: [{name: http, containerPort: 8080}], $(probe 8080)"
  workload Deployment dns 'replicas: 2' pod 'sleep=2 bind=udp,0.0.0.0,5353' 'ports: [{containerPort: 5353, protocol: UDP}]'
  workload StatefulSet peers 'replicas: 2, serviceName: peers' pod 'sleep=5 listen=tcp,0.0.0.0,8080' "ports: [{name: http, containerPort: 8080}], $(probe 8080)"
  workload DaemonSet edge '' pod 'sleep=3 listen=tcp,0.0.0.0,8080' "ports: [{name: http, containerPort: 8080, hostPort: 8080}], $(probe 8080)"
  workload DaemonSet exporter '' host 'sleep=3 listen=tcp,0.0.0.0,9100' "ports: [{name: http, containerPort: 9100}], $(probe 9100)"
  for name in edge exporter; do on_node_b $name; done
  for name in web unprobed slow draining peers exporter; do
    service $name 'ports: [{port: 80, targetPort: http}]'
    caller "to-$name" "poll=$(cluster_ip $name),80"
  done
  service dns 'ports: [{port: 53, targetPort: 5353, protocol: UDP}]'
  caller to-dns "send=$(cluster_ip dns),53"
  caller to-edge poll=192.0.2.11,8080
  caller to-host poll=192.0.2.11,9100
  settled
}

# tcp_count POD NAME: one of the kernel's counts in that pod's namespace.
tcp_count() { k exec "$1" -- cat /proc/net/snmp | awk -v name="$2" '$1 == "Tcp:" { if (at) print $at; else for (i = 1; i <= NF; i++) if ($i == name) at = i }'; }

churn() {
  local name end=$((SECONDS + 600)) round=0 watch writes
  kubectl get portmap node-c --watch-only -o name >/run/writes &
  watch=$!
  while ((SECONDS < end)); do
    k rollout restart deployment,daemonset,statefulset
    sleep 20
    for name in "${deployments[@]}"; do k scale "deployment/$name" --replicas=$((round % 3 == 2 ? 0 : 4 - 3 * (round % 3))); done
    sleep 10
    for name in "${deployments[@]}"; do k scale "deployment/$name" --replicas=2; done
    settled
    ((++round))
  done
  kill $watch
  writes=$(wc -l </run/writes)
  echo "      $round rounds in $((SECONDS - end + 600)) s, and $writes writes of node-c's map" >&3
  for name in web unprobed draining edge host; do
    echo "      to-$name was refused $(tcp_count "to-$name" AttemptFails) times in $(tcp_count "to-$name" ActiveOpens)" >&3
    (($(tcp_count "to-$name" ActiveOpens) > 2 * $(tcp_count "to-$name" AttemptFails)))
  done
  (($(tcp_count to-unprobed AttemptFails) > round))
  ((writes > 0 && writes <= (SECONDS - end + 600) / 60 + 1))
}

exec 3>&1
check "the workloads and their callers start" set_up
check "callers are refused now and then, and pod churn alone writes a map once a minute" churn
check "there is no Warning, and no risk on a Service" refuse 30 '.type == "Warning" or (.on | startswith("Service/"))'
check "portwatch stayed up" stayed_up
