# shellcheck shell=bash
# docs/symptoms.md against the product. It stages the page's faults, has real clients give the error lines that the page quotes,
# and types each of the page's commands in a terminal.

# shellcheck source=tests/lab/programs.sh
source "${lab:?}/programs.sh"
page=$PWD/docs/symptoms.md readme=$PWD/README.md work=$LAB_DIR/symptoms width=110
mkdir "$work"
ln -s "$PORTWATCH" "$work/kubectl-portwatch"
PATH=$work:$PATH
use_namespace shop

# One line, without what differs from run to run: times, ages, pids and the ends of pods' names.
steady() {
  tr -s '\r\n ' ' ' | sed -E 's/[0-9]{2}:[0-9]{2}:[0-9]{2}/TIME/g; s/ [0-9]+[sm] / AGE /g; s/(pid|after) [0-9]+/\1 N/g
    s/(-[24-9bcdf]{5,10})?-[24-9bcdfghj-np-tv-xz]{5}\b/-POD/g; s/^ | $//g'
}

# The README's first example is of these faults too.
page_commands() { sed -n 's/^\$ \(kubectl portwatch \)/\1/p' "$page" "$readme"; }
sample_of() { awk -v line="\$ $1" '/^```/ { found = 0 } found { print } $0 == line { found = 1 }' "$page" "$readme"; }
typed() { NO_COLOR=1 command script -qc "stty cols $width; $1" /dev/null </dev/null; }
is_as_shown() { [[ $(typed "$1" | steady) == "$(sample_of "$1" | steady)" ]]; }

# answers_as_shown COMMAND
answers_as_shown() {
  within 150 is_as_shown "$1" || { typed "$1"; fail "the page has another answer"; }
  typed "$1" | awk -v most="$width" '{ sub(/\r$/, "") } length > most { print "too long: " $0; exit 1 }'
}

# The lab has no DNS, so the client gets a hosts file of its own.
client() {
  # shellcheck disable=SC2016 # the inner shell expands these
  in_network_of "$(name_of web)" unshare --mount sh -c 'mount --bind "$0" /etc/hosts && exec "$@"' "$work/hosts" env -i "PATH=$PATH" "$@"
}

# leads_to PATTERN COMMAND...: the page quotes the line that the command fails with. The command that follows there takes
# nothing but what that line has, and the answer that is shown has the pattern.
leads_to() {
  local line command word
  line=$({ "${@:2}" 2>&1 || true; } | tee /dev/stderr | grep -m1 -iE 'refused|timeout|failed to connect' | steady)
  command=$(grep '^[>$] ' "$page" | while read -r mark text; do
    if [[ $mark == '>' && $(steady <<<"$text") == "\`$line\`" ]]; then is_quoted=1; fi
    if [[ $mark == '$' && -n ${is_quoted:-} ]]; then echo "$text" && is_quoted=''; fi
  done)
  [[ $command == 'kubectl portwatch why '* ]] || fail "the page does not quote this line before a command: $line"
  for word in $(tr ':' ' ' <<<"${command#*why }" | sed 's|^webhook/||'); do [[ $line == *"$word"* ]] || fail "the line lacks $word"; done
  sample_of "$command" | steady | grep -E "$1"
}

# actor_as NAME STEPS: shell text that runs the lab's actor under a name that a reader knows.
actor_as() { echo "cp \$(which actor) /tmp/$1 && exec /tmp/$1 $2"; }

stage_refusals() {
  program db 1 "$POSTGRES -h 0.0.0.0 -p 5433" 'readinessProbe: {tcpSocket: {port: 5433}, periodSeconds: 2}'
  service db 'clusterIP: 10.96.4.7, ports: [{port: 5432}]'
  program catalog 1 "$(nginx_with 'return 200' | sed 's/listen 8080/listen 127.0.0.1:8080/')"
  service catalog 'clusterIP: 10.96.4.8, ports: [{port: 80, targetPort: 8080}]'
  printf '%s\n' '10.96.4.7 db.shop' '10.96.4.8 catalog.shop' >"$work/hosts"
}

stage_timeout() {
  program ledger 1 "$(actor_as ledger listen=tcp,0.0.0.0,9443)"
  service ledger 'clusterIP: 10.96.4.9, ports: [{port: 443, targetPort: 9443}]'
  policy allow-web 'podSelector: {matchLabels: {app: ledger}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: 443}]}]'
  drop FORWARD -p tcp --dport 9443
  ready ledger
  routed ledger
  workload Deployment web '' pod 'poll=10.96.4.9,443'
}

stage_webhook() {
  program guard 1 "$(actor_as manager listen=tcp,0.0.0.0,8443)"
  service guard 'clusterIP: 10.96.4.10, ports: [{port: 443}]'
  apply <<<"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard}, webhooks: [{name: guard.shop.example,
    admissionReviewVersions: [v1], sideEffects: None, objectSelector: {matchLabels: {guarded: 'true'}},
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}], clientConfig: {service: {namespace: shop, name: guard}}}]}"
}

stage_host_ports() {
  program metrics 1 "$(actor_as otelcol listen=tcp,127.0.0.1,8888)" '' 'hostNetwork: true'
  socket sport = :8888
  pod recorder host 'listen=tcp,::,8888'
  pod edge-a pod 'listen=tcp,0.0.0.0,8080' 'ports: [{containerPort: 8080, hostPort: 8080}]'
  ready edge-a
  pod edge-b pod 'listen=tcp,0.0.0.0,8080' 'ports: [{containerPort: 8080, hostPort: 8080}]'
}

# Each old pod closes its port at SIGTERM, while a caller that lags still sends it calls.
stage_rollouts() {
  local caller
  program cart 1 'actor listen=tcp,0.0.0.0,8080 & trap "kill $!; sleep 3; exit" TERM; wait' "$(probed 8080)"
  service cart 'ports: [{port: 80, targetPort: 8080}]'
  for _ in 1 2; do
    is_up cart
    daemon lagging pause=0.2 "poll=$(pod_ip "$(name_of cart '.metadata.deletionTimestamp == null')"),8080"
    caller=$!
    k rollout restart deployment/cart
    is_up cart
    sleep 4
    kill "$caller"
  done
}

set_up() {
  load_programs
  install_manifest
  stage_refusals
  stage_timeout
  stage_webhook
  stage_host_ports
  stage_rollouts
  for name in db catalog guard web; do is_up $name; done
  (($(page_commands | wc -l) >= 8))
}

with_psql() { client "LD_LIBRARY_PATH=$(printf '%s:' "$LAB_TOOLS"-servers/usr/lib/*-linux-gnu)" "$LAB_TOOLS"-servers/usr/lib/postgresql/*/bin/psql -h db.shop -U app orders; }

with_java() {
  echo 'class Call { public static void main(String[] all) throws Exception {
    try { java.sql.DriverManager.getConnection("jdbc:postgresql://db.shop:5432/orders"); } catch (Exception e) { System.out.println(e); } } }' >"$work/Call.java"
  client java -cp /usr/share/java/postgresql.jar "$work/Call.java"
}

guarded_object() { k create -f - <<<'{apiVersion: v1, kind: ConfigMap, metadata: {name: prices, labels: {guarded: "true"}}}' 2>&1 | sed 's/.*Internal error occurred: //'; }

stands_out_in_a_terminal_alone() {
  local command='kubectl portwatch why db.shop:5432' styled
  styled=$(TERM=xterm NO_COLOR='' command script -qc "stty cols 50; $command" /dev/null </dev/null)
  [[ $styled == *$'\e[1m\e[31mService shop/db'* && $styled == *$'\e[1mSet targetPort'* && $styled == *$'\n    '* ]] || fail "${styled@Q}"
  [[ $(TERM=xterm $command || true) != @(*$'\e'*|*$'\n    '*) ]]
}

check "the page's faults are staged" set_up
check "psql's error leads to the cause" leads_to 'Set targetPort to 5433' with_psql
check "Java's error leads to the cause" leads_to 'Set targetPort to 5433' with_java
check "curl's error leads to the cause" leads_to 'only on tcp 127.0.0.1:8080' client curl -sS http://catalog.shop/
check "Go's error leads to the cause" leads_to 'change the port to 9443' client kubectl -s https://10.96.4.9 --token none get --raw /
check "the API server's call of a webhook leads to the cause" leads_to 'Set targetPort to 8443' guarded_object
mapfile -t commands < <(page_commands)
for command in "${commands[@]}"; do check "$command" answers_as_shown "$command"; done
check "an answer wraps and stands out in a terminal alone" stands_out_in_a_terminal_alone
