# Two static pods want one port. Their cgroups bear a hash and not their mirror pods' uid, and neither is an orphan.
static() {
  echo "{apiVersion: v1, kind: Pod, metadata: {name: $1, namespace: $NS, labels: {app: $1}},
    spec: $(spec host listen=tcp,0.0.0.0,22005)}" | sed '1i ---' >"$LAB_DIR/manifests/$1.yaml"
}
static first
socket sport = :22005
static second
crashes second
expect Warning PortConflict Pod/second-node-a 22005 "$NS/first-node-a"
[[ -n $SYMPTOMS_ONLY ]] || k describe pod second-node-a | grep PortConflict || fail "kubectl describe lacks the Event"
refuse 20 '.reason == "PortOrphaned" and port("22005")'
