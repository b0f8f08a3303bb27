# Debian's servers run on the node for five minutes, fail the binds that they fail when healthy, and get no Warning.
# shellcheck source=tests/lab/stress.sh
source "${lab:?}/stress.sh"
load_stress
install_manifest PORTWATCH_METRICS_LISTEN=$METRICS

work=/run/servers
mkdir -p $work/root $work/postgres /run/sshd
mount --bind "$LAB_TOOLS-servers" $work/root
postgres_bin=$(echo $work/root/usr/lib/postgresql/*/bin)
libraries=$(printf '%s:' $work/root/{usr/,}lib/*-linux-gnu)
real() { LD_LIBRARY_PATH=${libraries%:} PATH=$work/root/usr/sbin:$work/root/usr/bin:$postgres_bin:$PATH "$@"; }
as_nobody() { real setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }

nginx_config() {
  echo "pid $work/nginx-$1.pid; worker_processes 2; events {} http { access_log off;
    $(printf "%s_temp_path $work; " client_body proxy fastcgi uwsgi scgi) server { listen $1; listen [::]:$1; return 200; } }"
}
run_nginx() { real nginx -e stderr -c "$work/nginx-$1.conf" "${@:2}"; }
# Without SO_REUSEPORT, the new process gets EADDRINUSE until the old one lets go.
run_haproxy() { real haproxy -dR -D -f $work/haproxy.cfg -p $work/haproxy.pid "$@"; }
unbound_config() {
  printf '%s\n' server: "interface: 127.0.0.1@$1" 'username: ""' 'chroot: ""' "pidfile: $work/unbound-$1.pid" "directory: $work" \
    'use-syslog: no' 'do-ip6: no' 'do-not-query-localhost: no' 'module-config: "iterator"' "${@:2}"
}

start_servers() {
  # PostgreSQL and Redis then get EADDRNOTAVAIL for ::1.
  sysctl -qw net.ipv6.conf.lo.disable_ipv6=1
  nginx_config 80 >$work/nginx-80.conf
  run_nginx 80
  printf '%s\n' defaults 'mode http' 'timeout connect 1s' 'timeout client 5s' 'timeout server 5s' \
    'listen web' 'bind :8080' 'bind :8090' 'server nginx 127.0.0.1:80' >$work/haproxy.cfg
  run_haproxy
  # unbound draws its source ports from nearly all there are, and so now and then one of these.
  /run/stress hold udp 12000 8000 0.0.0.0 &
  unbound_config 5301 'local-zone: "lab." redirect' 'local-data: "lab. A 192.0.2.10"' >$work/upstream.conf
  unbound_config 53 forward-zone: 'name: "."' 'forward-addr: 127.0.0.1@5301' >$work/resolver.conf
  real unbound -c $work/upstream.conf
  real unbound -c $work/resolver.conf
  chown 65534 $work/postgres
  (cd / && as_nobody initdb -D $work/postgres -A trust --no-sync --locale=C &&
    as_nobody pg_ctl -D $work/postgres -l $work/postgres/log -o "-h ::1,127.0.0.1 -k $work/postgres" -w start)
  real redis-server --bind 127.0.0.1 -::1 --daemonize yes --dir $work --pidfile $work/redis.pid
  { cat /etc/passwd; echo 'sshd:x:990:65534::/run/sshd:/bin/false'; } >$work/passwd
  mount --bind $work/passwd /etc/passwd
  ssh-keygen -q -t ed25519 -N '' -f $work/host-key
  real $work/root/usr/sbin/sshd -f /dev/null -h $work/host-key -o PidFile=$work/sshd.pid
  for port in 22 53 80 5432 6379 8080; do socket sport = :$port; done
}
check "the servers start" start_servers

five_quiet_minutes() {
  local end=$((SECONDS + 300)) round=0
  while ((SECONDS < end)); do
    run_nginx 80 -t
    run_nginx 80 -s reload
    real haproxy -c -f $work/haproxy.cfg
    run_haproxy -sf "$(cat $work/haproxy.pid)"
    within 10 curl -sf http://127.0.0.1:8080/
    for query in {1..20}; do busybox nslookup -type=a "q$query-$round.lab" 127.0.0.1 | grep -F 192.0.2.10; done
    real redis-cli ping
    ssh-keyscan -t ed25519 127.0.0.1 | grep ed25519
    ((++round % 6)) || kill -HUP "$(cat $work/sshd.pid)"
    ((round % 6)) || (cd / && as_nobody pg_ctl -D $work/postgres -l $work/postgres/log -w restart)
    sleep 8
  done
  refuse 3 '.type == "Warning"'
  # nginx -t and HAProxy account for about four in each round, and unbound for the rest.
  metric_exceeds 'bind_failures.*EADDRINUSE' $((round * 2))
  metric_exceeds 'bind_failures.*EADDRNOTAVAIL' 1
}
check "five minutes of config tests, reloads and queries raise no Warning" five_quiet_minutes

a_real_conflict() {
  nginx_config 8090 >$work/nginx-8090.conf
  run_nginx 8090 && fail "setup: nginx started"
  expect Warning PortConflict Node/node-a '^Host process nginx' '0\.0\.0\.0:8090' 'host process haproxy'
}
check "nginx then loses a port to HAProxy, and that is reported" a_real_conflict
