# Failed binds of real programs. Each test of silence first shows that the agent saw the thing.
# shellcheck source=tests/lab/stress.sh
source "${lab:?}/stress.sh"
# shellcheck source=tests/apps/pods.sh
source "$SUITES/pods.sh"
install_manifest PORTWATCH_METRICS_LISTEN=$METRICS PORTWATCH_LOG_LEVEL=debug

mkdir /run/apps
cat >/run/apps/shop.py <<'PYTHON'
import prometheus_client

try:
    prometheus_client.start_http_server(9100)
except OSError:
    print("another worker serves the metrics", flush=True)


def app(environ, respond):
    respond("200 OK", [])
    return [b"ok"]
PYTHON
cat >/run/apps/notebook.py <<'PYTHON'
import time
from distributed import LocalCluster

if __name__ == "__main__":
    cluster = LocalCluster(n_workers=1)
    time.sleep(3600)
PYTHON
echo 'public class Idle { public static void main(String[] a) throws Exception { Thread.sleep(Long.parseLong(a[0])); } }' >/run/apps/Idle.java
/usr/bin/javac -d /run/apps /run/apps/Idle.java

listens() { k exec "$1" -- /bin/netstat -tln | grep ":$2 "; }
# excused POD EXCUSE COUNT
excused() { (($(kubectl -n portwatch logs daemonset/portwatch-agent | grep "of pod $NS/$1 " | grep -c "because=$2") >= $3)); }
stays_quiet() { refuse 30 ".type == \"Warning\" and (.on | startswith(\"Pod/$1\"))"; }

gunicorn_workers() {
  app shop pod "[gunicorn, -w, '4', -b, '0.0.0.0:8000', 'shop:app']" "ports: [{containerPort: 8000}, {containerPort: 9100}], $(tcp_probe 9100)"
  ready shop
  within 30 excused shop own-container 3
  # A reload replaces every worker, the one with the metrics too.
  k exec shop -- /bin/kill -HUP 1
  stays_quiet shop
  metric_exceeds 'bind_verdicts.*verdict_kind="excuse".*verdict_name="own-container"' 2
  k delete pod shop
}
check "gunicorn's workers each try one metrics port" gunicorn_workers

dask_clusters() {
  app notebook pod "[sh, -c, 'python3 notebook.py & until netstat -tln | grep :8787; do sleep 1; done; python3 notebook.py & wait']"
  ready notebook
  logs notebook 'already in use'
  within 30 excused notebook own-container 1
  stays_quiet notebook
  k delete pod notebook
}
check "two Dask clusters in one pod want one dashboard port" dask_clusters

zookeeper_mode() { k exec "zk$1" -- /bin/sh -c 'echo srvr | timeout 3 /bin/nc 127.0.0.1 2181' | grep "Mode: $2"; }
zookeeper_leaders() {
  local id servers=''
  for id in 1 2 3; do
    app "zk$id" pod "[sh, -c, 'until [ -f /tmp/zoo.cfg ]; do sleep 1; done; java -Xmx64m -Dzookeeper.admin.enableServer=false
      -cp /usr/share/java/zookeeper.jar org.apache.zookeeper.server.quorum.QuorumPeerMain /tmp/zoo.cfg & echo \$! >/tmp/pid; wait']" \
      "ports: [{containerPort: 2181}, {containerPort: 2888}, {containerPort: 3888}], $(tcp_probe 2181)"
  done
  for id in 1 2 3; do
    within 90 pods_match "zk$id" '.status.phase == "Running"'
    servers+=" server.$id=$(pod_ip "zk$id"):2888:3888"
  done
  # The highest id that is up wins, so 2 leads, and 3 will.
  for id in 1 2 3; do
    k exec "zk$id" -- /bin/sh -c "echo $id >/tmp/myid; printf '%s\n' tickTime=1000 initLimit=20 syncLimit=5 dataDir=/tmp clientPort=2181 $servers >/tmp/cfg; mv /tmp/cfg /tmp/zoo.cfg"
    ((id != 2)) || within 90 zookeeper_mode 2 leader
  done
  within 90 zookeeper_mode 3 follower
  listens zk2 2888
  sleep 10
  k exec zk2 -- /bin/sh -c "kill -STOP \$(cat /tmp/pid)"
  within 90 zookeeper_mode 3 leader
  k exec zk2 -- /bin/sh -c "kill -CONT \$(cat /tmp/pid)"
  within 90 zookeeper_mode 2 follower
  ! listens zk2 2888 || fail "setup: the old leader still listens"
  ready zk2
  stays_quiet zk
  k delete pod zk1 zk2 zk3
}
check "ZooKeeper's leader steps down and closes a declared port" zookeeper_leaders

jvm_with_debugger() {
  app debugged pod "[java, '-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=*:5005', Idle, '3600000']" 'ports: [{containerPort: 5005}]'
  ready debugged
  within 60 listens debugged 5005
  sleep 10
  sleep 50 | /usr/bin/jdb -attach "$(pod_ip debugged):5005" &
  within 30 eval '! listens debugged 5005'
  stays_quiet debugged
  wait
  within 30 listens debugged 5005
  refuse 5 '.on == "Pod/debugged"'
  k delete pod debugged
}
check "a JVM closes its only port while a debugger is attached" jvm_with_debugger

jmx='env: [{name: JAVA_TOOL_OPTIONS, value: "-Xmx32m -Dcom.sun.management.jmxremote.port=9999
  -Dcom.sun.management.jmxremote.authenticate=false -Dcom.sun.management.jmxremote.ssl=false -Djava.rmi.server.hostname=localhost"}]'
second_jvm() {
  app broker pod "[java, Idle, '3600000']" "$jmx, $(tcp_probe 9999)"
  ready broker
  for _ in 1 2 3 4; do { k exec broker -- java Idle 1 2>&1 || true; } | grep 'already in use'; done
  within 30 excused broker own-container 4
  stays_quiet broker
  k delete pod broker
}
check "a second JVM under exec dies on the first one's management port" second_jvm

jvm_as_probe() {
  echo 'exec java Idle 1' >/run/apps/healthy
  app ledger pod "[java, Idle, '3600000']" \
    "$jmx, readinessProbe: {exec: {command: [/bin/sh, /run/apps/healthy]}, initialDelaySeconds: 8, periodSeconds: 8, timeoutSeconds: 8}"
  within 90 eval 'k get events | grep "ledger.*Readiness probe failed"'
  expect Warning PortConflict Pod/ledger 'The readiness probe of container main \(process java\)' 9999
  k delete pod ledger
}
check "the same JVM as a readiness probe is reported" jvm_as_probe

wrapped_servers() {
  daemon squatter listen=tcp,0.0.0.0,8000
  socket sport = :8000
  app scripted host "[sh, -c, 'gunicorn -b 0.0.0.0:8000 shop:app; echo stopped']"
  app reaped host "[tini, --, python3, -m, http.server, -b, 0.0.0.0, '8000']"
  for name in scripted reaped; do
    crashes $name
    expect Warning PortConflict Pod/$name 8000 squatter
  done
  events | jq -e 'map(select(.on == "Pod/scripted" or .on == "Pod/reaped") | select(.type == "Warning")) | length == 2'
}
check "a server that loses its port under sh -c, and one under tini, get one Warning each" wrapped_servers
