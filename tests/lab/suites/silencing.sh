# shellcheck shell=bash
# Each way to silence against each output. Every way has three findings, on ports that hold its number:
# an agent's Warning on 76NN, the controller's Warning on 306NN, and a risk on 49NN1.
# shellcheck source=tests/lab/chart.sh
source "${lab:?}/chart.sh"
# shellcheck source=tests/monitoring/steps.sh
source tests/monitoring/steps.sh

PROMETHEUS=9091
ALL='annotations: {portwatch.kube/ignore: all}'
# NUMBER, the way, and the source and object of the rule that `findings --silenced` gives.
WAYS="11 pod annotation Pod
12 template annotation Pod
13 Deployment annotation Deployment
14 DaemonSet annotation DaemonSet
15 StatefulSet annotation StatefulSet
16 Job annotation Job
17 CronJob annotation CronJob
18 ignore ignore -
19 ignoreProcesses ignoreProcesses -"
CONTROL=10

steps_of() { echo "listen=tcp,0.0.0.0,306$1 listen=tcp,0.0.0.0,49${1}1 listen=tcp,0.0.0.0,76$1,retry"; }

# template NUMBER [METADATA_FIELDS] [SPEC_FIELDS]
template() { echo "{metadata: {labels: {app: way-$1}, ${2:-}}, spec: {hostNetwork: true, containers: [$(container main "$(steps_of "$1")")], ${3:-}}}"; }

# app KIND NUMBER [METADATA_FIELDS] [TEMPLATE_METADATA_FIELDS]
app() {
  apply <<<"{apiVersion: apps/v1, kind: $1, metadata: {name: way-$2, ${3:-}},
    spec: {selector: {matchLabels: {app: way-$2}}, template: $(template "$2" "${4:-}")}}"
}

set_up() {
  local number ports='' steps
  chart --set prometheus.enabled=true --set 'ignore={7618,30618,PortInEphemeralRange:49181},ignoreProcesses={hushed}'
  start_prometheus $PROMETHEUS "$NODE_IP:9464" "$(controller_target)"
  daemon holder listens=7610,10,1
  socket sport = :7619
  for number in {10..19}; do ports+="{name: p$number, port: 306$number, nodePort: 306$number},"; done
  service taker "type: NodePort, ports: [$ports]"
  app Deployment $CONTROL
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: way-11, $ALL}, spec: $(spec host "$(steps_of 11)")}"
  app Deployment 12 '' "$ALL"
  app Deployment 13 "$ALL"
  app DaemonSet 14 "$ALL"
  app StatefulSet 15 "$ALL"
  apply <<<"{apiVersion: batch/v1, kind: Job, metadata: {name: way-16, $ALL}, spec: {template: $(template 16 '' 'restartPolicy: Never')}}"
  apply <<<"{apiVersion: batch/v1, kind: CronJob, metadata: {name: way-17, $ALL},
    spec: {schedule: '0 3 1 1 *', jobTemplate: {spec: {template: $(template 17 '' 'restartPolicy: Never')}}}}"
  k create job --from=cronjob/way-17 tonight
  pod way-18 host "$(steps_of 18)"
  read -ra steps <<<"$(steps_of 19)"
  daemon hushed "${steps[@]}"
  # A Service has findings of its own: each of these two shadows the other.
  for number in 20 21; do
    apply <<<"{apiVersion: v1, kind: Service, metadata: {name: way-$number, $( ((number == 20)) || echo "$ALL")},
      spec: {selector: {app: way-$number}, externalIPs: [203.0.113.9], ports: [{port: 7620}]}}"
  done
}

# Each output gives a list of "REASON PORT OBJECT".
in_events() {
  kubectl get events -A -o json | jq '[.items[] | select(.reportingComponent // "" | test("portwatch"))
    | "\(.reason) \(.message | scan("\\b(?:(?:76|306)[12][0-9]|491[0-9]1)\\b")) \(.involvedObject.name)"]'
}
in_findings() { "$PORTWATCH" findings -o json | jq '[.findings[] | "\(.reason) \(.port) \(.object.name)"]'; }
series() { jq -s '[add[] | "\(.finding_reason // (.alertname // "" | ltrimstr("Portwatch"))) \(.network_local_port) \(.owner_name)"]'; }
in_cluster_page() { { panel_rows $PROMETHEUS 'cluster/What is wrong'; panel_rows $PROMETHEUS 'cluster/What will go wrong'; } | series; }
in_node_page() { panel_rows $PROMETHEUS node/Findings | series; }
in_alerts() { rows $PROMETHEUS ALERTS | series; }

# findings_of OUTPUT NUMBER: those of the three that the output can show. Risks have no alert.
findings_of() {
  echo "PortConflict 76$2" "PortShadowed 306$2" | xargs -n 2
  [[ $1 == alerts ]] || echo "PortInEphemeralRange 49${2}1"
}
shows() { "in_$1" | jq -e --arg wanted "$(findings_of "$1" "$2")" 'debug | . as $all | all($wanted | split("\n")[]; . as $it | any($all[]; startswith($it)))'; }
is_silent_on() { "in_$1" | jq -e --arg pattern "$2" 'map(select(test($pattern))) | debug | . == []'; }

# has_rule NUMBER SOURCE KIND
has_rule() {
  answers "[.findings[] | select((.port | IN(76$1, 306$1, 49${1}1)) and (.reason | IN(\"PortConflict\", \"PortShadowed\", \"PortInEphemeralRange\")))]
    | length == 3 and all(.[]; .silencedBy | .source == \"$2\" and (.object.kind // \"-\") == \"$3\")" findings --silenced
}

silences() { is_silent_on "$1" "^(PortConflict 76$2|PortShadowed 306$2|PortInEphemeralRange 49${2}1) "; }
silences_a_service() { eventually not is_silent_on "$1" 'PortShadowed 7620 way-20' && is_silent_on "$1" 'way-21$'; }

the_commands_own_flag() {
  answers 'all(.findings[]; .port != 7610)' findings --ignore 7610
  exits 0 'RULE.*--ignore 7610 .*portwatch.kube/ignore=all on Deployment silencing/way-13' findings --silenced --ignore 7610
  exits 0 ',message,rule.*,ignoreProcesses=hushed' findings --silenced -o csv
}

comes_and_goes() {
  local output
  k annotate deployment way-$CONTROL portwatch.kube/ignore=all
  for output in findings cluster_page node_page alerts; do eventually silences $output $CONTROL; done
  k annotate deployment way-$CONTROL portwatch.kube/ignore-
  for output in findings cluster_page node_page alerts; do eventually shows $output $CONTROL; done
}

outputs=(events findings cluster_page node_page alerts)
check "each way has its three findings" set_up
while read -r number way source kind; do
  check "$way: findings --silenced gives the rule" eventually has_rule "$number" "$source" "$kind"
done <<<"$WAYS"
for output in "${outputs[@]}"; do
  check "$output: what nothing silences is shown" eventually shows "$output" $CONTROL
  while read -r number way _; do check "$output: silent by $way" silences "$output" "$number"; done <<<"$WAYS"
  # A Service's finding is on no node.
  [[ $output == node_page ]] || check "$output: silent by Service" silences_a_service "$output"
done
check "the command's own --ignore is a rule too, also in the table and in CSV" the_commands_own_flag
check "an annotation that comes and goes later counts in each output" comes_and_goes
