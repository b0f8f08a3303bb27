# An upgrade stops managing the namespace. It stays, with the user's Secret and with portwatch in it.
# lab: own
[[ -z $SYMPTOMS_ONLY ]] || exit 0
chart
kubectl -n portwatch create secret generic mine --from-literal=a=b
chart --set namespace.create=false || true
sleep 25
kubectl -n portwatch get secret/mine daemonset/portwatch-agent || fail "the upgrade deleted the namespace"
