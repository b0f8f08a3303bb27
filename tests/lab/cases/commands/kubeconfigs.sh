# Settings that kubectl accepts, and two that it refuses with a plain message.
work=$LAB_DIR/$NS faults=()
mkdir "$work"
altered() { kubectl config view --raw --flatten >"$work/config"; kubectl --kubeconfig "$work/config" config "$@" >/dev/null; }
# works TITLE VARIABLE=VALUE...
works() {
  env "${@:2}" kubectl get nodes || fail "setup: kubectl refuses $1"
  [[ -n $SYMPTOMS_ONLY ]] || env "${@:2}" "$PORTWATCH" who 10250 || faults+=("$1;")
}
printf 'apiVersion: v1\nkind: Config\ncurrent-context: ""\n' >"$work/blank"
works 'a first file with an empty context' KUBECONFIG="$work/blank:$LAB_DIR/kubeconfig"
altered set clusters.lab.server 127.0.0.1:6443
status=0
[[ -n $SYMPTOMS_ONLY ]] || KUBECONFIG=$work/config "$PORTWATCH" who 10250 || status=$?
((status <= 2)) || faults+=('a server with no scheme is a crash;')
works 'a proxy with no scheme, and a server on loopback' HTTPS_PROXY=127.0.0.1:7585 NO_PROXY= no_proxy=
openssl req -newkey rsa:2048 -nodes -subj /CN=operator -keyout "$work/v1.key" 2>/dev/null |
  openssl x509 -req -CA "$LAB_DIR/ca.crt" -CAkey "$LAB_DIR/ca.key" -days 1 -out "$work/v1.crt"
altered set-credentials admin --client-certificate="$work/v1.crt" --client-key="$work/v1.key"
works 'an X.509 v1 client certificate' KUBECONFIG="$work/config"
altered set-credentials admin --exec-command="$work/absent-plugin" --exec-api-version=client.authentication.k8s.io/v1beta1
kubectl --kubeconfig "$work/config" config unset users.admin.token >/dev/null
[[ -n $SYMPTOMS_ONLY || $(KUBECONFIG=$work/config "$PORTWATCH" who 1 2>&1 || true) == *absent-plugin* ]] || faults+=('a missing plugin is not named')
((${#faults[@]} == 0)) || fail "${faults[*]}"
