# shellcheck shell=bash
# The plugin reaches a cluster wherever kubectl does, and the agent and the controller work with an older API server.

# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
work=$LAB_DIR/settings
mkdir "$work"

# altered SETTING VALUE...: from now on, the lab's kubeconfig with these settings. An empty value removes one.
altered() {
  KUBECONFIG=$LAB_DIR/kubeconfig kubectl config view --raw --flatten >"$work/config"
  export KUBECONFIG=$work/config
  while (($#)); do
    if [[ -n $2 ]]; then kubectl config set "$1" "$2"; else kubectl config unset "$1"; fi
    shift 2
  done
}

# exits STATUS PATTERN [FLAG...]: `who` exits so, and prints something that matches. A failure is one line.
exits() {
  local status=0 output
  output=$("$PORTWATCH" who 10250 "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $output =~ $2 ]] || fail "wanted $1 and /$2/, got $status: $output"
  [[ $status == 0 || $output != *$'\n'* && $output != *hunter2* ]] || fail "too much is said: $output"
}

# works [FLAG...]: for kubectl, and then for portwatch, whose requests alone are in the proxy's log afterwards.
works() {
  kubectl get nodes "$@" || fail "setup: kubectl refuses it"
  : >"$work/proxied"
  exits 0 kubelet "$@"
}
is_answered() { (exits 0 kubelet "$@"); }
proxied() { [[ $(sort -u "$work/proxied") == "$1" ]] || fail "the proxy saw: $(<"$work/proxied")"; }

set_up() {
  local command
  install_manifest
  python3 "$lab/proxy.py" 7605 "$work/proxied" &>"$LAB_DIR/log/proxy.log" &
  # A second server on the same etcd, which takes client certificates and, as before Kubernetes 1.34, streams no lists.
  mapfile -d '' command <"/proc/$(ss -Hltnp sport = :6443 | grep -oP 'pid=\K[0-9]+')/cmdline"
  (cd "$LAB_DIR" && exec "${command[@]}" --secure-port 6444 --client-ca-file ca.crt --feature-gates WatchList=false \
    --endpoint-reconciler-type none &>log/second-apiserver.log) &
  eventually kubectl -s https://127.0.0.1:6444 get --raw /readyz
  eventually is_answered
}

files_as_people_save_them() {
  altered
  : >"$work/empty"
  printf 'apiVersion: v1\nclusters: null\ncontexts: null\ncurrent-context: ""\nkind: Config\npreferences: {}\nusers: null\n' >"$work/blank"
  KUBECONFIG=$work/empty:$work/missing:$work/blank::$work/config works
  { printf '\xef\xbb\xbf'; sed 's/$/\r/' "$work/config"; } >"$work/windows"
  works --kubeconfig "$work/windows"
  iconv -t UTF-16 "$work/config" >"$work/powershell"
  works --kubeconfig "$work/powershell"
  kubectl config view --raw -o json >"$work/json"
  works --kubeconfig "$work/json"
  exits 2 'has no current-context' --kubeconfig "$work/blank"
}

no_scheme() {
  altered clusters.lab.server 127.0.0.1:6443
  exits 0 kubelet
  altered clusters.lab.server 127.0.0.1:6443 clusters.lab.certificate-authority-data ''
  exits 2 'its server is "127.0.0.1:6443"; expected a URL'
}

environments_proxy() {
  export HTTPS_PROXY NO_PROXY=
  altered clusters.lab.server https://api.lab.invalid:6443 clusters.lab.tls-server-name 127.0.0.1
  for HTTPS_PROXY in 127.0.0.1:7605 127.0.0.1:7605/ http://127.0.0.1:7605; do
    works
    proxied 'http api.lab.invalid:6443'
  done
  HTTPS_PROXY=me:hunter2@127.0.0.1:7605 NO_PROXY=,other.invalid, works
  proxied "http api.lab.invalid:6443 $(printf me:hunter2 | base64)"
  HTTPS_PROXY=socks5://127.0.0.1:7605 works
  proxied 'socks5 api.lab.invalid:6443'
  HTTPS_PROXY=ftp://me:hunter2@127.0.0.1:7605 exits 2 'HTTPS_PROXY must begin with'
  altered clusters.lab.server "https://$NODE_IP:6443"
  NO_PROXY=,192.0.2.0/24 works
  proxied ''
  altered
  works
  proxied ''
}

kubeconfigs_proxy() {
  local kind
  for kind in http socks5; do
    altered clusters.lab.proxy-url "$kind://127.0.0.1:7605"
    NO_PROXY='*' works
    proxied "$kind 127.0.0.1:6443"
  done
}

# as_operator CERTIFICATE KEY: with no token, at the server that takes certificates.
as_operator() {
  altered users.admin.token '' clusters.lab.server https://127.0.0.1:6444 users.admin.client-certificate "$1" users.admin.client-key "$2"
}

old_certificate() {
  openssl req -newkey rsa:2048 -nodes -subj /O=system:masters/CN=operator -keyout "$work/v1.key" |
    openssl x509 -req -CA "$LAB_DIR/ca.crt" -CAkey "$LAB_DIR/ca.key" -days 1 -out "$work/v1.crt"
  openssl x509 -in "$work/v1.crt" -text | grep 'Version: 1 ' || fail "setup: openssl made another version"
  as_operator "$work/v1.crt" "$work/v1.key"
  works
  as_operator "$LAB_DIR/api.crt" "$work/v1.key"
  exits 2 KeyMismatch
}

# plugin SHELL_TEXT: the credential plugin lab-login does that.
plugin() { printf '#!/bin/sh\n%s\n' "$1" >"$work/lab-login"; }

credential_plugin() {
  local version=client.authentication.k8s.io/v1
  kubectl config view --raw --flatten -o json | jq --arg version $version '.users[0].user = {exec: {apiVersion: $version,
    command: "./lab-login", interactiveMode: "Never", installHint: "Get it with\n  lab-get lab-login"}}' >"$work/config"
  export KUBECONFIG=$work/config
  exits 2 'plugin ".*lab-login" is not installed: Get it with lab-get lab-login$'
  plugin "echo '{\"apiVersion\": \"$version\", \"kind\": \"ExecCredential\", \"status\": {\"token\": \"$(cut -d, -f1 "$LAB_DIR/tokens.csv")\"}}'"
  exits 2 'lab-login" cannot be run: Permission denied'
  chmod +x "$work/lab-login"
  works
  plugin 'echo hunter2; echo the session has ended >&2; exit 3'
  exits 2 'lab-login" failed .*3.*: the session has ended$'
  plugin 'echo hunter2'
  exits 2 'lab-login" printed no ExecCredential'
}

impersonation() {
  kubectl create clusterrolebinding oncall --clusterrole=portwatch-viewer --group=oncall
  exits 2 'you may not list portmaps' --as guest
  eventually is_answered --as guest --as-group oncall --as-group other
  exits 2 'give --as too' --as-group oncall
  altered users.admin.token "$(k create token default)"
  exits 2 'cannot impersonate' --as guest
}

request_timeout() {
  works --request-timeout 0
  works --request-timeout=1m30s
  exits 2 'expected a time' --request-timeout soon
  daemon mute listen=tcp,127.0.0.1,7606
  socket sport = :7606
  altered clusters.lab.server http://127.0.0.1:7606
  # Without the flag, it would wait for 20 s.
  [[ $(timeout 15 "$PORTWATCH" who 1 --request-timeout 1 2>&1) == *'did not answer in time' ]]
}

older_server() {
  local role
  kubectl -n portwatch set env daemonset,deployment --all "PORTWATCH_API_SERVER=https://$NODE_IP:6444" PORTWATCH_LOG_LEVEL=debug
  rolled_out
  conflict recorder 8888
  workload Deployment exporter '' host listen=tcp,0.0.0.0,21201 'ports: [{containerPort: 21201}]'
  expect Warning PortConflict Pod/recorder 8888 "$NS/recorder-holder"
  expect Normal RolloutWillConflict Deployment/exporter
  for role in agent controller; do
    kubectl -n portwatch logs -l "app.kubernetes.io/component=$role" --tail=-1 >"$work/log"
    grep 'Listing pods with no stream, since the API server answered 422' "$work/log"
    ! grep 'Cannot watch' "$work/log" || fail "the $role reports a fault"
  done
}

check "portwatch, a proxy and a second API server start" set_up
check "settings that kubectl accepts, and two that it refuses" source "$lab/cases/commands/kubeconfigs.sh"
check "several files, empty ones, and other encodings" files_as_people_save_them
check "a server with no scheme is HTTPS, or an error that says so" no_scheme
check "HTTPS_PROXY counts with or without a scheme, but not for loopback or NO_PROXY" environments_proxy
check "proxy-url always counts, by HTTP and by SOCKS5" kubeconfigs_proxy
check "a version 1 certificate signs in, and another's key is still refused" old_certificate
check "a credential plugin works, or is named with its hint and without its output" credential_plugin
check "--as and --as-group" impersonation
check "--request-timeout" request_timeout
check "the agent and the controller use a plain list where lists cannot be streamed" older_server
