# A valid Service of under 100 KB, with 2,200 ports on 2,200 external IPs. kube-proxy is told to skip it.
# lab: own
jq -n '{apiVersion: "v1", kind: "Service", metadata: {name: "wide", labels: {"service.kubernetes.io/service-proxy-name": "other"}},
  spec: {externalIPs: [range(2200) | "198.18.\(. / 250 | floor).\(. % 250 + 1)"], ports: [range(2200) | {name: "p\(.)", port: (10000 + .)}]}}' | k create -f - >/dev/null 2>&1
k get service wide >/dev/null || fail "setup: no Service"
[[ -z $SYMPTOMS_ONLY ]] || exit 0
sleep 40
stayed_up || fail "the controller was killed"
(($(peak_mib controller) <= 64)) || fail "the controller took $(peak_mib controller) MiB"
