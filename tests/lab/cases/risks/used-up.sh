# A pod is short of ephemeral ports, and another has none left. Each gets a wider range.
daemon database listen=tcp,192.0.2.10,23101
socket sport = :23101
# client NAME LAST_PORT ARGUMENTS
client() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: $1}}, spec: {terminationGracePeriodSeconds: 1,
    securityContext: {sysctls: [{name: net.ipv4.ip_local_port_range, value: '40000 $2'}]}, containers: [$(container main "sleep=0$3")]}}"
}
clients() {
  client leaky "$1" "$(printf ' connect=192.0.2.10,23101%.0s' {1..85})"
  client binder "$1" "$(printf ' bind=udp,0.0.0.0,0%.0s' {1..101})"
}
has_findings() { "$PORTWATCH" findings -n "$NS" -o json | jq -e "[.findings[].object.name] | unique == $1"; }
clients 40099
expect Warning EphemeralPortsLow Pod/leaky 'widen net.ipv4.ip_local_port_range'
expect Warning PortConflict Pod/binder 'widen net.ipv4.ip_local_port_range'
within 45 has_findings '["binder", "leaky"]' || fail "findings omits one of them"
k delete pod leaky binder
clients 40999
for name in leaky binder; do ready $name; done
# A sweep later, the new pods have been judged too.
sleep 35
within 30 has_findings '[]' || fail "a wider range did not help"
