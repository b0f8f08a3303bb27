# shellcheck shell=bash
# A healthy application of real programs on three nodes, under constant traffic, gets no Warning whatever is done to it.
# nodes: 3

# shellcheck source=tests/lab/programs.sh
source "${lab:?}/programs.sh"

no_warning() { refuse "$1" '.type == "Warning"'; }
serves() { within 180 eval "k logs --tail=1 deployment/browser | grep -x 42"; }

# Callers come first, and each server a while after those that need it. The API ends whenever its database is away.
worst_order() {
  load_programs
  install_manifest
  service front 'ports: [{port: 80, targetPort: 8080}]'
  service api 'ports: [{port: 80, targetPort: 8080}]'
  service db 'ports: [{port: 5432}]'
  service cache 'ports: [{port: 6379}]'
  program browser 2 "$(for_ever "timeout 3 wget -qO- $(cluster_ip front); echo")"
  program worker 2 "$(for_ever "timeout 2 redis-cli -h $(cluster_ip cache) incr jobs; $(query "$(cluster_ip db)")")"
  program front 2 "sleep 10; $(nginx_with "proxy_connect_timeout 2s; proxy_pass http://$(cluster_ip api)")" "$(probed 8080)"
  program api 2 "$(query "$(cluster_ip db)") || exit 1; $(nginx_with 'return 200 42')" "$(probed 8080)"
  program cache 1 "sleep 50; $REDIS" "$(probed 6379)"
  program db 1 "[ \$(date +%s) -gt $(($(date +%s) + 80)) ] || sleep 80; $POSTGRES" "$(probed 5432)"
  crashes api
  within 100 eval "kubectl get portmaps -o json | jq -e 'any(.items[].status.failingCalls[]; .port == 5432)'"
  for name in db cache api front; do is_up $name; done
  serves
  no_warning 40
}

rollouts_and_scaling() {
  local end=$((SECONDS + 600)) round=0 name
  while ((SECONDS < end)); do
    k scale deployment/api deployment/front --replicas=$((1 + ++round % 3))
    for name in api front worker db; do
      k rollout restart deployment/$name
      is_up $name
    done
    ((round % 3)) || k rollout restart deployment/cache
    sleep 15
  done
  echo "$round rounds"
  serves
  no_warning 30
}

a_drained_node() {
  local node
  node=$(k get pods -l app=cache -o json | jq -r '[.items[] | select(.metadata.deletionTimestamp | not)][0].spec.nodeName')
  kubectl drain "$node" --ignore-daemonsets --delete-emptydir-data --timeout=120s
  for name in db cache api front; do is_up $name; done
  serves
  no_warning 45
}

check "an application that is installed at once, in the worst order" worst_order
check "ten minutes of rollouts and scaling" rollouts_and_scaling
check "a drained node" a_drained_node
check "portwatch stayed up" stayed_up
