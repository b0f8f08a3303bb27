# shellcheck shell=bash
# Managed platforms, as far as their marks on a real API server and kernel can stand in for them.

# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
# shellcheck source=tests/lab/stress.sh
source "$lab/stress.sh"

# add_node NAME LABELS KERNEL: an object with no kubelet behind it.
add_node() {
  kubectl create -f - <<<"---
{apiVersion: v1, kind: Node, metadata: {name: $1, labels: {kubernetes.io/os: linux, $2}}, status: {nodeInfo: {kernelVersion: '$3'}}}"
}
daemon_set() { kubectl -n portwatch get daemonset portwatch-agent -o json | jq -e "$1"; }
map_uid() { kubectl get portmap node-a -o 'jsonpath={.metadata.uid}'; }

from_kubectl_to_helm() {
  local before
  install_manifest
  conflict recorder 8888
  opens PortConflict 8888
  before=$(map_uid)
  helm install portwatch deploy/chart --take-ownership --server-side=false --set "$LAB_IMAGE"
  rolled_out
  # A later upgrade can change a field that kubectl wrote.
  chart --set agent.resources.requests.cpu=11m
  daemon_set '.spec.template.spec.containers[0].resources.requests.cpu == "11m"'
  [[ $(map_uid) == "$before" ]]
  is_open PortConflict 8888
  k delete pod recorder recorder-holder --wait=false
}

only_machines_get_an_agent() {
  add_node fargate 'eks.amazonaws.com/compute-type: fargate, pool: a' 5.10.238-234.amzn2
  add_node virtual 'type: virtual-kubelet, pool: b' ''
  chart
  daemon_set '.status.desiredNumberScheduled == 1 and (tostring | contains("SYS_RESOURCE") | not)'
  # Two terms, which the two match as well. A third machine matches neither.
  kubectl label node node-a pool=a
  add_node other 'pool: c' 6.1.0
  chart --set-json 'agent.affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
    {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]},
    {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["virtual"]}]}]}}}'
  daemon_set '.status.desiredNumberScheduled == 1'
  kubectl delete node other
  "$PORTWATCH" who 1 -o json | jq -e '.unseen == []'
  kubectl delete node fargate virtual
}

would_render() { helm upgrade portwatch deploy/chart --reset-values --dry-run=server "${@:2}" | grep -F "$1"; }

old_kernel() {
  add_node newer '' 5.11.0-49-generic
  ! would_render SYS_RESOURCE || fail "Linux 5.11 got SYS_RESOURCE"
  add_node older '' 5.10.238-234.amzn2.aarch64
  would_render 'add: ["SYS_ADMIN","SYS_PTRACE","DAC_READ_SEARCH","SYS_RESOURCE"]'
  ! would_render SYS_RESOURCE --set agent.sysResource=false || fail "sysResource=false is not obeyed"
  kubectl delete node newer older
}

has_user() { kubectl -n portwatch get deployment portwatch-controller -o json | jq -e '.spec | tostring | test("runAsUser|runAsGroup")'; }
may_use() {
  kubectl auth can-i use "securitycontextconstraints.security.openshift.io/$2" --as "system:serviceaccount:portwatch:portwatch-$1"
}

openshift() {
  has_user
  kubectl create -f - <<<"---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: securitycontextconstraints.security.openshift.io},
  spec: {group: security.openshift.io, scope: Cluster, names: {kind: SecurityContextConstraints, plural: securitycontextconstraints},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}"
  eventually kubectl get --raw /apis/security.openshift.io/v1
  ! may_use agent privileged || fail "it had the right before"
  # The lab's image names no user, and OpenShift would put in one of the namespace's range.
  helm upgrade portwatch deploy/chart --reset-values --set "$LAB_IMAGE"
  eventually may_use agent privileged
  if may_use agent anyuid || may_use controller privileged || has_user; then fail "too much is granted, or a uid is fixed"; fi
  kubectl -n portwatch patch deployment portwatch-controller -p '{"spec": {"template": {"spec": {"securityContext": {"runAsUser": 1000660000}}}}}'
  rolled_out
}

cilium() {
  local cgroup
  cgroup=$(cgroup_root)/system.slice/legacy.service
  mkdir -p "$cgroup"
  cc -o /run/refuse_bind "$lab/refuse_bind.c"
  /run/refuse_bind "$cgroup" 30080
  daemon cilium-agent listen=tcp,127.0.0.1,9879
  service web 'type: NodePort, ports: [{port: 80, nodePort: 30080}]'
  eventually eval "'$PORTWATCH' who 9879 | grep cilium-agent"
  (echo $BASHPID >"$cgroup/cgroup.procs" && daemon legacy listen=tcp,0.0.0.0,30080)
  expect Warning PortConflict Node/node-a 'legacy' 'no socket holds the port, but Cilium' 'portwatch who 30080'
  "$PORTWATCH" who 30080 | grep "service $NS/web"
}

# promise POD REASON SOURCE
promise() {
  k get pod "$1" -o json | jq --arg reason "$2" --arg source "$3" '{apiVersion: "v1", kind: "Event", type: "Normal", reason: $reason,
    metadata: {generateName: "promise"}, source: {component: $source},
    involvedObject: (.metadata | {apiVersion: "v1", kind: "Pod", namespace, name, uid})}' | k create -f -
}

autoscaler() {
  local name claim='ports: [{containerPort: 80, hostPort: 7000}]'
  pod first pod sleep=1 "$claim"
  ready first
  for name in scaled nominated forgotten; do pod $name pod sleep=1 "$claim"; done
  promise scaled TriggeredScaleUp cluster-autoscaler
  promise nominated Nominated karpenter
  promise forgotten NotTriggerScaleUp cluster-autoscaler
  pending forgotten
  refuse 25 '.reason == "HostPortBlocked"'
  within 60 has_event Warning HostPortBlocked Pod/forgotten
  "$PORTWATCH" findings -o json | jq -e '[.findings[] | select(.reason == "HostPortBlocked").object.name] == ["forgotten"]'
  refuse 0 '.on | test("scaled|nominated")'
}

check "an install by kubectl moves to Helm, and keeps its PortMaps" from_kubectl_to_helm
check "Fargate and virtual nodes get no agent, also with the user's own affinity" only_machines_get_an_agent
check "the agent gets SYS_RESOURCE where a node is older than Linux 5.11" old_kernel
check "on OpenShift the agent may use the SCC privileged, and the controller runs under any uid" openshift
check "a bind that Cilium refuses for a NodePort is explained as that" cilium
check "a pod that an autoscaler has promised a node is not blocked, and one that it passed over is" autoscaler
