# shellcheck shell=bash
# The words of the suites and benchmarks that load the node. They run on the node.

METRICS=127.0.0.1:9464

# Builds /run/stress, and loads it as an image.
load_stress() {
  mkdir -p /run/stress-image/bin
  cc -O2 -static -o /run/stress-image/bin/stress "${lab:?}/stress.c"
  cp /run/stress-image/bin/stress /run/stress
  "$lab/node" load-image lab.local/stress:1 /run/stress-image /bin/stress
}

# stress_pod NAME ARGUMENT...: on the host network, with a third of a core.
stress_pod() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: $1}}, spec: {hostNetwork: true,
    terminationGracePeriodSeconds: 1, containers: [{name: main, image: lab.local/stress:1,
    resources: {limits: {cpu: 300m}, requests: {cpu: 1m}}, args: $(jq -cn '$ARGS.positional' --args "${@:2}")}]}}"
}

agent_pid() { pgrep -f '^/usr/local/bin/portwatch agent'; }
metrics() { curl -sf -m 20 "http://$METRICS/metrics"; }
# metric PATTERN: the sum of the series that match.
metric() { metrics | awk -v pattern="$1" '!/^#/ && $0 ~ pattern { sum += $NF } END { printf "%d\n", sum }'; }
metric_exceeds() { (($(metric "$1") > $2)); }
port_map() { kubectl get portmap node-a -o json; }
listeners() { ss -Htln "$@" | wc -l; }
has_listeners() { (($(listeners "${@:2}") >= $1)); }
descriptors() { find "/proc/$1/fd" -mindepth 1 | wc -l; }
# kibibytes PID FIELD: a line of its status, such as VmRSS.
kibibytes() { awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/status"; }
cgroup_root() { findmnt -nt cgroup2 -o TARGET | tail -n 1; }
