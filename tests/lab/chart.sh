# shellcheck shell=bash
# The words of the suites that install portwatch with helm. They run on the node.

NODE_IP=192.0.2.10
# shellcheck disable=SC2034
LAB_IMAGE=image.repository=lab.local/portwatch,image.tag=1,image.pullPolicy=Never

agent_log() { kubectl -n portwatch logs -l app.kubernetes.io/component=agent --tail=-1; }

# eventually COMMAND...: waits for it to succeed, and shows why if it never does.
eventually() { within 60 "$@" || "$@" || fail "never: $*"; }

# conflict NAME PORT: the pod NAME loses PORT to the pod NAME-holder, and tries again for ever.
conflict() {
  pod "$1-holder" host "listen=tcp,127.0.0.1,$2"
  socket sport = ":$2"
  pod "$1" host "listen=tcp,0.0.0.0,$2,retry"
}

# The pod greedy uses 90 of its 100 ephemeral ports on one peer.
greedy_pod() {
  daemon upstream listen=tcp,0.0.0.0,7001
  socket sport = :7001
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: greedy, labels: {app: greedy}}, spec: {
    securityContext: {sysctls: [{name: net.ipv4.ip_local_port_range, value: '40000 40099'}]},
    containers: [$(container main "sleep=0$(printf " connect=$NODE_IP,7001%.0s" {1..90})")]}}"
}

# Starts tests/monitoring/backend.py, with certificates from the lab's authority in $LAB_DIR/tls.
start_backend() {
  local name
  tools=$LAB_TOOLS-monitoring
  mkdir "$LAB_DIR/tls"
  cp "$LAB_DIR/ca.crt" "$LAB_DIR/tls"
  for name in server client; do
    openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj "/CN=$name" -CA "$LAB_DIR/ca.crt" -CAkey "$LAB_DIR/ca.key" \
      -addext "subjectAltName=IP:$NODE_IP" -addext basicConstraints=CA:FALSE \
      -keyout "$LAB_DIR/tls/$name.key" -out "$LAB_DIR/tls/$name.crt" 2>/dev/null
  done
  "$tools/bin/python" tests/monitoring/backend.py "$LAB_DIR/tls" &>"$LAB_DIR/log/backend.log" &
  socket sport = :14318
}

# A real collector on the OTLP ports, which passes everything on to the backend.
start_collector() {
  "$tools/bin/rotel" start --otlp-grpc-endpoint "$NODE_IP:4317" --otlp-http-endpoint "$NODE_IP:4318" \
    --otlp-exporter-endpoint http://127.0.0.1:14318 --otlp-exporter-protocol http &>"$LAB_DIR/log/collector.log" &
  echo $! >"$LAB_DIR/collector.pid"
  socket sport = :4318
}

# pod_on NODE NAME NETWORK STEPS [CONTAINER_FIELDS]
pod_on() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $2, labels: {app: $2}}, spec: {nodeSelector: {kubernetes.io/hostname: $1},
    terminationGracePeriodSeconds: 1, hostNetwork: $([[ $3 == host ]] && echo true || echo false), containers: [$(container main "$4" "${5:-}")]}}"
}

# answers JQ_CONDITION ARGUMENT...
answers() { "$PORTWATCH" "${@:2}" -o json | tee -a /dev/stderr | jq -e "$1"; }

# exits STATUS PATTERN ARGUMENT...
exits() {
  local status=0 output
  output=$("$PORTWATCH" "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $output =~ $2 ]] || { echo "${*:3}: wanted $1 and /$2/, got $status: $output"; return 1; }
}

not() { ! "$@"; }

# A Secret of the user's in a namespace. A namespace that is being deleted keeps its Secrets for some seconds.
store_secret() { kubectl -n "$1" create secret generic mine --from-literal=a=b; }
has_secret() { kubectl -n "$1" get secret mine && kubectl get namespace "$1" -o json | jq -e '.status.phase == "Active"'; }
is_privileged() { kubectl get namespace "$1" -o json | jq -e '.metadata.labels["pod-security.kubernetes.io/enforce"] == "privileged"'; }

# with_helm VERSION COMMAND...: runs it on a cluster with nothing of portwatch.
with_helm() {
  local name namespace
  while read -r name namespace; do helm uninstall -n "$namespace" "$name" --wait; done < <(helm list -A -o json | jq -r '.[] | "\(.name) \(.namespace)"')
  kubectl delete --ignore-not-found namespace portwatch second third
  (($1 == 4)) || helm() { "${lab:?}/helm3" "$@"; }
  helm version --short | grep "^v$1\."
  "${@:2}"
}

# The lab has no Prometheus Operator, so these definitions only let the objects be stored.
define_operator_kinds() {
  local kind
  for kind in PodMonitor PrometheusRule; do
    kubectl create -f - <<<"{\"apiVersion\": \"apiextensions.k8s.io/v1\", \"kind\": \"CustomResourceDefinition\",
      \"metadata\": {\"name\": \"${kind,,}s.monitoring.coreos.com\"}, \"spec\": {\"group\": \"monitoring.coreos.com\",
      \"scope\": \"Namespaced\", \"names\": {\"kind\": \"$kind\", \"plural\": \"${kind,,}s\"}, \"versions\": [{\"name\": \"v1\",
      \"served\": true, \"storage\": true, \"schema\": {\"openAPIV3Schema\": {\"type\": \"object\", \"x-kubernetes-preserve-unknown-fields\": true}}}]}}"
  done
  kubectl wait --for=condition=Established crd --all
}
