# The CRD is deleted and applied again while the node is quiet.
# lab: own
[[ -z $SYMPTOMS_ONLY ]] || exit 0
within 60 kubectl get portmap node-a
sleep 45
kubectl delete crd portmaps.portwatch.kube
sleep 5
kubectl apply -f "$LAB_DIR/portwatch.yaml"
within 60 kubectl get portmap node-a || fail "the map is not back after a minute"
