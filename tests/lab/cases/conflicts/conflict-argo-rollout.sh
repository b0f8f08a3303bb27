# The ReplicaSets of an Argo Rollout are revisions of one workload. They may share a port, and their risk is one.
revision() {
  apply <<<"{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: $1-$2}, spec: {selector: {matchLabels: {app: $1, rollouts-pod-template-hash: $2}},
    template: {metadata: {labels: {app: $1, rollouts-pod-template-hash: $2}}, spec: $(spec host "$3")}}}"
}
for hash in a1b2 c3d4; do revision sharing $hash listen=tcp,0.0.0.0,49651,reuseport; done
revision web a1b2 listen=tcp,0.0.0.0,7592
socket sport = :7592
revision web c3d4 listen=tcp,0.0.0.0,7592
crashes web
expect Warning PortConflict Pod/web-c3d4 "another revision of Rollout $NS/web" maxSurge
expect Normal PortInEphemeralRange Rollout/sharing 49651
refuse 20 '.reason == "PortShared" and (.on | test("sharing")) or (.on | startswith("ReplicaSet/"))'
