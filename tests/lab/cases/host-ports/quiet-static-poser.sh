# A static pod with a uid of its own and no mirror is no orphan. A pod that poses as a mirror does not take another's name.
printf -- '---\n%s\n' "{apiVersion: v1, kind: Pod, metadata: {name: unmirrored, uid: my-own-uid, namespace: no-such-namespace},
  spec: $(spec host listen=tcp,0.0.0.0,7594)}" >"$LAB_DIR/manifests/unmirrored.yaml"
pod victim host listen=tcp,0.0.0.0,7595
ready victim
socket sport = :7594
apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: poser, annotations: {kubernetes.io/config.mirror: $(k get pod victim -o 'jsonpath={.metadata.uid}')}},
  spec: {nodeName: node-a, containers: [$(container main sleep=1)]}}"
daemon latecomer listen=tcp,0.0.0.0,7595
expect Warning PortConflict Node/node-a 7595 "$NS/victim"
refuse 50 '.reason == "PortOrphaned" and port("759[45]") or (.message | test("/poser"))'
[[ -n $SYMPTOMS_ONLY ]] || "$PORTWATCH" who 7594 -o json | jq -e '.uses[0].owner.name == "my-own-uid"' || fail "the static pod is not known as a pod"
