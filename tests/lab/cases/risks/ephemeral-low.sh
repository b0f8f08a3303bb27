# One pod uses 85 of its 100 ephemeral ports on one peer. Another uses 70, and a third spreads 120 over three peers.
# tier: quick
daemon database listen=tcp,192.0.2.10,22006 listen=tcp,192.0.2.10,22007 listen=tcp,192.0.2.10,22008
socket sport = :22008
client() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: $1}}, spec: {
    securityContext: {sysctls: [{name: net.ipv4.ip_local_port_range, value: '40000 40099'}]},
    containers: [$(container main "sleep=0$(printf ' connect=192.0.2.10,%s' "${@:2}")")]}}"
}
mapfile -t one < <(yes 22006 | head -n 85)
mapfile -t three < <(yes $'22006\n22007\n22008' | head -n 120)
client leaky "${one[@]}"
client busy "${one[@]:15}"
client spread "${three[@]}"
for name in leaky busy spread; do ready $name; done
expect Warning EphemeralPortsLow Pod/leaky '192\.0\.2\.10:22006' '8[0-5] of the 100' 'process actor'
refuse 10 '.on == "Pod/busy" or .on == "Pod/spread"'
