# No Helm command deletes a namespace with the user's data in it: neither a rollback nor an uninstall. A reinstall works at once.
# lab: own
[[ -z $SYMPTOMS_ONLY ]] || exit 0
chart
helm upgrade portwatch deploy/chart --reuse-values --set namespace.name=observability >/dev/null
kubectl -n observability create secret generic mine --from-literal=a=b
helm rollback portwatch 1
sleep 10
kubectl -n observability get secret mine || fail "the rollback deleted the namespace"
kubectl -n portwatch create secret generic mine --from-literal=a=b
helm uninstall portwatch
sleep 10
kubectl -n portwatch get secret mine || fail "the uninstall deleted the namespace"
rm "$LAB_DIR/portwatch.yaml"
chart || fail "it cannot be installed again"
