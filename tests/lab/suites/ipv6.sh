# shellcheck shell=bash
# On a node whose first address is IPv6, the agent and the controller push to a collector at $(NODE_IP).
# stack: dual
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"

has_both() {
  curl -s 127.0.0.1:14318/points | jq -e --arg round "$1" '[.[].resource | select(.round == $round)["service.name"]]
    | unique | debug | . == ["portwatch-agent", "portwatch-controller"]'
}

# arrives PROTOCOL PORT
arrives() {
  local variables="[{\"name\": \"OTEL_RESOURCE_ATTRIBUTES\", \"value\": \"round=$1\"}]"
  chart --set "otlp.endpoint=http://\$(NODE_IP):$2,otlp.protocol=$1,otlp.intervalSeconds=1" \
    --set-json "agent.env=$variables,controller.env=$variables"
  eventually has_both "$1"
  stayed_up
}

start_backend
# The collector has no IPv4 address.
NODE_IP='[2001:db8::10]' start_collector

check "metrics arrive by HTTP" arrives http/protobuf 4318
check "metrics arrive by gRPC" arrives grpc 4317
