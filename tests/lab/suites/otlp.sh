# shellcheck shell=bash
# The agent's pod pushes to a real collector by both protocols, and outlasts one that is down, slow or refusing.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"

# push_to ROUND ENDPOINT [SETTINGS]: ROUND marks the agent's metrics as of this installation.
push_to() {
  chart --set "otlp.endpoint=$2,otlp.intervalSeconds=1,controller.enabled=false${3:+,$3}" --set-json "agent.env=[
    {\"name\": \"OTEL_RESOURCE_ATTRIBUTES\", \"value\": \"round=$1\"}, {\"name\": \"OTEL_EXPORTER_OTLP_TIMEOUT\", \"value\": \"3000\"}]"
}

# has_point ROUND INSTRUMENT VALUE [ATTRIBUTES]
has_point() {
  curl -s 127.0.0.1:14318/points | jq -e --arg round "$1" --arg name "portwatch.$2" "[.[]
    | select(.resource.round == \$round and .name == \$name and .attributes + {\"k8s.node.name\": \"node-a\", ${4:-}} == .attributes)
    | .value] | debug | . == [$3]"
}

has_map_and_finding() {
  eventually has_point "$1" finding.open 1 '"finding.reason": "PortConflict", "network.local.port": 8888,
    "owner.namespace": "otlp", "owner.pod": "recorder", "owner.container": "main", "holder.pod": "recorder-holder"'
  eventually has_point "$1" port.bound 1 '"network.transport": "tcp", "network.local.address": "127.0.0.1",
    "network.local.port": 8888, "owner.pod": "recorder-holder", "owner.container": "main", "owner.process": "actor"'
  eventually has_point "$1" port.claimed 1 '"network.local.port": 1985, "owner.pod": "lock", "claim.state": "unbound"'
  eventually has_point "$1" port.connections 2 '"network.local.port": 7000, "owner.process": "server"'
  has_point "$1" port.bound '' '"owner.process": "anywhere"'
  has_point "$1" ephemeral.limit "$(awk '{print $2 - $1 + 1}' /proc/sys/net/ipv4/ip_local_port_range)"
}

logged() { [[ $(agent_log | tee /dev/stderr | grep -c "$2") == "$1" ]]; }

a_collector_that_is_down() {
  push_to http "http://\$(NODE_IP):4318"
  conflict recorder 8888
  expect Warning PortConflict Pod/recorder 8888
  sleep 3
  logged 1 'Cannot push metrics.*Connection refused'
  start_collector
  eventually logged 1 'Metrics reach .* again'
}

a_collector_that_is_slow() {
  kill -STOP "$(<"$LAB_DIR/collector.pid")"
  conflict late 8889
  expect Warning PortConflict Pod/late 8889
  eventually logged 1 'Cannot push metrics.*no answer within 3s'
  kill -CONT "$(<"$LAB_DIR/collector.pid")"
  eventually has_point http finding.open 1 '"owner.pod": "late"'
}

a_last_zero() {
  k delete pod late late-holder
  eventually has_point http finding.open 0 '"owner.pod": "late"'
  eventually has_point http port.bound 0 '"network.local.port": 8889'
}

by_grpc() {
  push_to grpc "http://$NODE_IP:4317" otlp.protocol=grpc,otlp.compression=gzip
  has_map_and_finding grpc
}

# secret AUTHORITY HEADERS
secret() {
  kubectl -n portwatch delete secret otlp --ignore-not-found
  kubectl -n portwatch create secret generic otlp --from-file=ca.crt="$1" --from-literal=headers="$2" \
    --from-file=tls.crt="$LAB_DIR/tls/client.crt" --from-file=tls.key="$LAB_DIR/tls/client.key"
}
from_secret=otlp.headers.secretName=otlp,otlp.tls.secretName=otlp,otlp.tls.certificate=tls.crt,otlp.tls.key=tls.key

by_mutual_tls() {
  secret "$LAB_DIR/ca.crt" x-token=open%20sesame
  push_to https "https://$NODE_IP:24318" "$from_secret,otlp.compression=gzip"
  eventually has_point https agent.info 1
  push_to grpcs "https://$NODE_IP:24317" "$from_secret,otlp.protocol=grpc"
  eventually has_point grpcs agent.info 1
}

a_collector_that_refuses() {
  secret "$LAB_DIR/ca.crt" x-token=guess
  push_to refused "https://$NODE_IP:24317" "$from_secret,otlp.protocol=grpc"
  conflict third 8890
  expect Warning PortConflict Pod/third 8890
  logged 1 'Cannot push metrics.*gRPC status 16 (bad token)'
  logged 0 guess
}

an_unknown_authority() {
  secret "$LAB_DIR/api.crt" x-token=open%20sesame
  push_to untrusted "https://$NODE_IP:24318" "$from_secret"
  eventually logged 1 'Cannot push metrics.*invalid peer certificate'
  has_point untrusted agent.info ''
  secret "$LAB_DIR/ca.crt" x-token=open%20sesame
  # A change to the pod makes the kubelet refresh its volumes now.
  kubectl -n portwatch annotate pods --all refresh=now
  within 120 has_point untrusted agent.info 1
  stayed_up
}

start_backend
daemon anywhere listen=tcp,127.0.0.1,0
daemon server listen=tcp,127.0.0.1,7000
socket sport = :7000
daemon client connect=127.0.0.1,7000 connect=127.0.0.1,7000
pod lock pod sleep=1 'ports: [{containerPort: 1985, hostPort: 1985}]'

check "Events go on while the collector is down, the log says it once, and export resumes" a_collector_that_is_down
check "the port map and a finding arrive by HTTP" has_map_and_finding http
check "Events go on while the collector hangs, and export resumes" a_collector_that_is_slow
check "a series that vanishes ends with a 0" a_last_zero
check "the port map and a finding arrive by gRPC" by_grpc
check "both protocols take mutual TLS and headers from a Secret" by_mutual_tls
check "Events go on while the collector refuses, and the log says why once" a_collector_that_refuses
check "a collector with an unknown authority gets nothing, until the Secret is renewed" an_unknown_authority
