# shellcheck shell=bash
# The calls of real programs fail across three nodes. Each fault gets one Event in two minutes, which closes once it is mended.
# nodes: 3

# shellcheck source=tests/lab/programs.sh
source "${lab:?}/programs.sh"

warnings() { events | jq -c '[.[] | select(.type == "Warning") | "\(.reason) \(.on)"] | sort' | tee /dev/stderr; }
has_warnings() { warnings | jq -e '. == $ARGS.positional' --args "$@"; }

set_up() {
  load_programs
  install_manifest
  program backend 1 "$(nginx_with 'return 200 42')" "$(probed 8080)" 'nodeName: node-c'
  program db 1 "$POSTGRES" "$(probed 5432)" 'nodeName: node-c'
  program cache 1 "$REDIS" "$(probed 6379)" 'nodeName: node-a'
  service db 'ports: [{port: 5432}]'
  service cache 'ports: [{port: 6379}]'
  for name in backend db cache; do is_up $name; done
  program proxy 1 "$(nginx_with "proxy_pass http://$(pod_ip "$(name_of backend)"):8080")" "$(probed 8080)" 'nodeName: node-b'
  service proxy 'ports: [{port: 80, targetPort: 8080}]'
  program browser 1 "$(for_ever "timeout 5 wget -qO- $(cluster_ip proxy); echo")" '' 'nodeName: node-a'
  program reports 1 "$(for_ever "$(query "$(cluster_ip db)")")" '' 'nodeName: node-b'
  program sessions 1 "$(for_ever "timeout 2 redis-cli -h $(cluster_ip cache) echo 42")" '' 'nodeName: node-b'
  for name in browser reports sessions; do logs deployment/$name '^42$'; done
}

three_faults() {
  local began=$SECONDS
  k delete pod -l app=backend --wait=false
  k scale deployment/db --replicas=0
  drop FORWARD -i eth0 -p tcp --dport 6379
  PATIENCE=120 expect Warning CallsBlocked Service/cache 'filter on node-a' sessions
  echo "CallsBlocked by $((SECONDS - began)) s"
  PATIENCE=120 expect Warning ServiceUnreachable Service/db 'db is scaled to zero' reports
  echo "ServiceUnreachable by $((SECONDS - began)) s"
  PATIENCE=120 expect Warning CallsFailing Deployment/proxy 'last worked' 'No known pod or Service has that address'
  echo "CallsFailing by $((SECONDS - began)) s"
  events
  ((SECONDS - began <= 120))
  has_warnings 'CallsBlocked Service/cache' 'CallsFailing Deployment/proxy' 'ServiceUnreachable Service/db'
}

why_agrees() {
  replies_now 1 'filter on node-a' why service/cache --from deploy/sessions
  replies_now 1 'filter on node-a' why deploy/sessions
  replies_now 1 'scaled to zero' why service/db
  replies_now 1 'scaled to zero' why deploy/reports
  replies_now 1 'No known pod or Service has that address' why deploy/proxy
  replies_now 0 'Its calls work' why service/proxy --from deploy/browser
}

across_restarts() {
  kubectl -n portwatch rollout restart daemonset,deployment
  rolled_out
  sleep 20
  "$PORTWATCH" findings -n "$NS" --since 10m -o json | jq -e 'debug | [.findings[].closed] == [null, null, null]'
  has_warnings 'CallsBlocked Service/cache' 'CallsFailing Deployment/proxy' 'ServiceUnreachable Service/db'
}

mended() {
  iptables -w -D FORWARD -i eth0 -p tcp --dport 6379 -j DROP
  follow_advice ServiceUnreachable
  service backend 'ports: [{port: 8080}]'
  program proxy 1 "$(nginx_with "proxy_pass http://$(cluster_ip backend):8080")" "$(probed 8080)" 'nodeName: node-b'
  closes 40 CallsBlocked 6379
  closes 60 ServiceUnreachable 5432
  closes 40 CallsFailing 8080
  for name in service/cache service/db deploy/proxy deploy/reports deploy/sessions; do replies 0 'All is well' why $name; done
  has_warnings 'CallsBlocked Service/cache' 'CallsFailing Deployment/proxy' 'ServiceUnreachable Service/db'
}

# call_three NAMESPACE CALLEES_NODE CALLERS_NODE: three Services, and a pod that calls them all.
call_three() {
  local port calls=''
  use_namespace "$1"
  for port in 7001 7002 7003; do
    script "part-$port" pod "exec actor listen=tcp,0.0.0.0,$port" '' "nodeName: $2"
    service "part-$port" "ports: [{port: $port}]"
    calls+="nc -w 1 $(cluster_ip "part-$port") $port -e true & "
  done
  script caller pod "$(for_ever "$calls wait")" '' "nodeName: $3"
  ready caller
  for port in 7001 7002 7003; do within 60 reaches caller "$(cluster_ip "part-$port")" $port; done
}

a_firewall_cuts_a_node_off() {
  call_three walled node-a node-b
  drop FORWARD -i eth0 -s "$(pod_ip caller)"
  PATIENCE=100 expect Warning CallsBlocked Node/node-a 'between it and other nodes, to 3 Services'
  quiet 15
  iptables -w -D FORWARD -i eth0 -s "$(pod_ip caller)" -j DROP
}

a_node_is_gone() {
  call_three stranded node-c node-a
  drop INPUT -s 192.0.2.12
  drop FORWARD -d 10.244.2.0/24
  sees_failing 7003 '.drop == "filter"'
  k wait --for=condition=Ready=False --timeout=120s pod/part-7001
  quiet 45
  replies 1 node-c why service/part-7001
}

check "nginx, psql and redis-cli get through" set_up
check "an old address, a Service that is scaled to zero and a firewall's rule get one Event each" three_faults
check "why agrees" why_agrees
check "the findings stay open while the agents and the controller restart" across_restarts
check "each closes once it is mended" mended
check "a firewall that cuts a node off is one Event, on the Node" a_firewall_cuts_a_node_off
check "the Services of a node that is gone blame no firewall" a_node_is_gone
