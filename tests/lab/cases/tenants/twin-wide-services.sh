# Two Services have the same 2,200 ports on the same 2,200 external IPs, and each port has 1,000 endpoints. kube-proxy is told to skip them.
# lab: own
for name in left right; do
  jq -n --arg name $name '{"service.kubernetes.io/service-proxy-name": "other"} as $skip | [range(2200) | {name: "p\(.)", port: (10000 + .)}] as $ports |
    def address($net): "198.\($net).\(. / 250 | floor).\(. % 250 + 1)";
    {apiVersion: "v1", kind: "Service", metadata: {name: $name, labels: $skip}, spec: {externalIPs: [range(2200) | address(18)], ports: $ports}},
    {apiVersion: "discovery.k8s.io/v1", kind: "EndpointSlice", metadata: {name: $name, labels: ($skip + {"kubernetes.io/service-name": $name})},
      addressType: "IPv4", ports: $ports, endpoints: [range(1000) | {addresses: [address(19)]}]}' | k create -f - >/dev/null 2>&1
  k get service/$name endpointslice/$name >/dev/null || fail "setup: no Service"
done
[[ -z $SYMPTOMS_ONLY ]] || exit 0
expect Warning PortShadowed Service/left 'at least 2190 more such ports'
k annotate service left portwatch.kube/ignore=true >/dev/null
expect Warning InvalidIgnore Service/left
count=$(events | jq '[.[] | select(.on == "Service/left" and .reason == "PortShadowed")] | length')
((count == 10)) || fail "$count Events of one reason on one Service"
replies 1 'of its 2200 ports are not judged' why service/left
stayed_up || fail "the controller was killed"
(($(peak_mib controller) <= 64)) || fail "the controller took $(peak_mib controller) MiB"
