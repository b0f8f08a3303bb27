# An operator's role is from before portwatch read policies.
server notes 7736
pod reader pod sleep=1
ready reader
kubectl get clusterrole portwatch-viewer -o json |
  jq --arg name "$NS" '.metadata = {name: $name} | del(.rules[] | select(.resources == ["networkpolicies"]))' | kubectl create -f -
kubectl create clusterrolebinding "$NS" --clusterrole="$NS" --user="$NS"
replies 0 'No NetworkPolicy isolates' why pod/notes --from pod/reader
replies 2 'may not list networkpolicies' why pod/notes --from pod/reader --as "$NS"
replies 0 'All is well.*may not list networkpolicies' why pod/notes --as "$NS"
