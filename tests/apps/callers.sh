# Debian's nginx and Redis turn away callers from another node. Each fault gets one Event within a minute, which closes once it is mended.
# nodes: 3
# shellcheck source=tests/apps/pods.sh
source "$SUITES/pods.sh"
install_manifest

servers=$LAB_TOOLS-servers
APP_FOLDERS=(/usr /lib /lib64 /etc "$servers")
libraries=$(printf '%s:' "$servers"/{usr/,}lib/*-linux-gnu)

# program NODE NAME SHELL_TEXT [CONTAINER_FIELDS]
program() {
  app "$2" pod "$(jq -cn --arg text "$3" '["/bin/sh", "-c", $text]')" \
    "env: [{name: LD_LIBRARY_PATH, value: '${libraries%:}'}, {name: PATH, value: '$servers/usr/sbin:$servers/usr/bin:/usr/bin:/bin'}], ${4:-}" \
    "nodeName: $1"
  ready "$2"
}

# nginx_on NODE NAME PORT [CONTAINER_FIELDS]
nginx_on() {
  program "$1" "$2" "echo 'daemon off; pid /dev/shm/pid; events {} http { access_log off;
    $(printf '%s_temp_path /dev/shm; ' client_body proxy fastcgi uwsgi scgi) server { listen $3; return 200; } }' >/dev/shm/conf
    exec nginx -e stderr -c /dev/shm/conf" "ports: [{containerPort: $3}], ${4:-}"
}

# calls NAME SHELL_TEXT: a pod on node-a runs that over and over, and $first_call is when it began.
calls() {
  program node-a "$1" "date +%s; while true; do $2; sleep 1; done"
  first_call=$(k logs "$1" | sed -n 1p)
}

events_on() { events | jq --arg on "$1" '[.[] | select(.on | test($on))]'; }

# told REASON KIND/NAME PATTERN...: within a minute of the first call, and it stays the only Event of that name's pod or Service.
told() {
  within $((first_call + 60 - EPOCHSECONDS)) has_event Warning "$@" || fail "no $1 within a minute: $(events | jq -c .)"
  echo "      $1 came $((EPOCHSECONDS - first_call)) s after the first call: $(events_on "^$2\$" | jq -r '.[0].message')" >&3
  sleep 20
  events_on "/${2#*/}" | tee /dev/stderr | jq -e 'length == 1'
}

wrong_target() {
  nginx_on node-b shop 8080 "$(tcp_probe 8080)"
  service shop 'ports: [{port: 80}]'
  routed shop
  calls browser "curl -s -m 2 -o /dev/null -w '%{http_code}\n' $(cluster_ip shop)"
  told ServiceUnreachable Service/shop '0\.0\.0\.0:8080' 'process nginx' "pod $NS/browser" 'Set targetPort to 8080'
  why 1 "0\.0\.0\.0:8080.*nginx.*pod $NS/browser.*Set targetPort to 8080" service/shop
  opens ServiceUnreachable 80
  k patch service shop --type=json -p '[{"op": "replace", "path": "/spec/ports/0/targetPort", "value": 8080}]'
  logs browser '^200'
  closes 45 ServiceUnreachable 80
  why 0 'All is well' service/shop
}

loopback() {
  program node-c cache "grep -Ev '^(daemonize|dir|logfile|pidfile) ' etc/redis/redis.conf >/dev/shm/conf; exec redis-server /dev/shm/conf --dir /dev/shm" \
    'ports: [{containerPort: 6379}], readinessProbe: {exec: {command: [redis-cli, ping]}, periodSeconds: 2}'
  service cache 'ports: [{port: 6379}]'
  routed cache
  calls worker "redis-cli -h $(cluster_ip cache) ping"
  told ServiceUnreachable Service/cache '127\.0\.0\.1:6379' 'process redis' "pod $NS/worker" 'Listen on 0\.0\.0\.0'
  why 1 "127\.0\.0\.1:6379.*pod $NS/worker.*Listen on 0\.0\.0\.0" service/cache
  opens ServiceUnreachable 6379
  k exec cache -- redis-cli config set protected-mode no bind 0.0.0.0
  logs worker PONG
  closes 45 ServiceUnreachable 6379
  why 0 'All is well' service/cache
}

# The server has been still since the suite began, so the agent polls it seldom.
stopped() {
  k exec mailbox -- /bin/sh -c 'pkill -STOP -P 1'
  calls senders "curl -s -m 1 -Z --parallel-immediate --parallel-max 100 -w '%{http_code}\n' '$(cluster_ip mailbox)/[1-100]'"
  told AcceptQueueFull Pod/mailbox '0\.0\.0\.0:8025' 511
  why 1 'AcceptQueueFull.*0\.0\.0\.0:8025.*511' service/mailbox
  opens AcceptQueueFull 8025
  k exec mailbox -- /bin/sh -c 'pkill -CONT -P 1'
  logs senders '^200'
  closes 150 AcceptQueueFull 8025
  why 0 'All is well' service/mailbox
}

exec 3>&1
nginx_on node-c mailbox 8025
service mailbox 'ports: [{port: 80, targetPort: 8025}]'
check "nginx behind a wrong targetPort" wrong_target
check "Redis on its default loopback bind" loopback
check "nginx stopped with SIGSTOP, with clients waiting" stopped
check "there is no other Warning" refuse 0 '.type == "Warning" and (.on | test("^(Service/shop|Service/cache|Pod/mailbox)$") | not)'
