# shellcheck shell=bash
# Debian's nginx, PostgreSQL and Redis as pods. suites/real-programs.setup unpacks them.

# Loads them, with busybox, as the image lab.local/programs:1.
load_programs() {
  local from=$LAB_TOOLS-servers rootfs=$LAB_DIR/programs program library
  cp -a "$LAB_DIR/busybox" "$rootfs"
  mkdir -p "$rootfs"/{etc,usr/local/bin,usr/share/zoneinfo}
  chmod 1777 "$rootfs/tmp"
  printf '%s\n' root:x:0:0::/:/bin/sh nobody:x:65534:65534::/tmp:/bin/sh >"$rootfs/etc/passwd"
  printf '%s\n' root:x:0: nogroup:x:65534: >"$rootfs/etc/group"
  (cd "$from" && cp -a --parents usr/share/postgresql usr/lib/postgresql/*/lib/{plpgsql,dict_snowball}.so "$rootfs")
  for program in "$from"/usr/{sbin/nginx,bin/redis-{server,cli},lib/postgresql/*/bin/{initdb,postgres,psql}}; do
    install -D "$program" "$rootfs${program#"$from"}"
    ln -s "${program#"$from"}" "$rootfs/usr/local/bin"
    for library in $(LD_LIBRARY_PATH=$(printf '%s:' "$from"/{usr/,}lib/*-linux-gnu) ldd "$program" | grep -o '/[^ ]*'); do
      install -D "$library" "$rootfs${library#"$from"}"
    done
  done
  "${lab:?}/node" load-image lab.local/programs:1 "$rootfs"
}

# program NAME REPLICAS SHELL_TEXT [CONTAINER_FIELDS] [SPEC_FIELDS]: a Deployment that runs as nobody.
program() {
  apply <<<"{apiVersion: apps/v1, kind: Deployment, metadata: {name: $1}, spec: {replicas: $2, selector: {matchLabels: {app: $1}},
    template: {metadata: {labels: {app: $1}}, spec: {securityContext: {runAsUser: 65534}, terminationGracePeriodSeconds: 5,
      containers: [{name: main, image: lab.local/programs:1, command: $(jq -cn --arg s "$3" '["sh", "-c", $s]'), ${4:-}}], ${5:-}}}}}"
}

probed() { echo "ports: [{containerPort: $1}], readinessProbe: {tcpSocket: {port: $1}, periodSeconds: 2}"; }
is_up() { k rollout status --timeout=180s "deployment/$1"; }

# nginx_with DIRECTIVE: the text of an nginx on port 8080.
nginx_with() {
  echo "echo 'pid /tmp/pid; daemon off; events {} http { access_log off; $(printf '%s_temp_path /tmp; ' client_body proxy fastcgi uwsgi scgi)
    server { listen 8080; location / { $1; } } }' >/tmp/conf; exec nginx -e stderr -c /tmp/conf"
}

# shellcheck disable=SC2034 # the suites use them
POSTGRES='initdb -D /tmp/db -A trust --no-sync --locale=C && echo "host all all all trust" >>/tmp/db/pg_hba.conf &&
  exec postgres -D /tmp/db -h "*" -k /tmp'
# shellcheck disable=SC2034
REDIS='exec redis-server --protected-mode no --save ""'

query() { echo "PGCONNECT_TIMEOUT=2 psql -h $1 -d postgres -Atc 'select 42'"; }
for_ever() { echo "while :; do $1; sleep 1; done"; }
