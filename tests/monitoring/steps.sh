# shellcheck shell=bash
# What the tests of the dashboards do on the lab's node.

# start_prometheus PORT TARGET...: the alerts do not wait here. tests/checks/alerts has their timing.
start_prometheus() {
  local dir=$LAB_DIR/prometheus-$1
  mkdir -p "$dir"
  sed '/^ *for:/d' deploy/chart/alerts.yaml >"$dir/alerts.yaml"
  jq -n '{global: {scrape_interval: "2s", evaluation_interval: "2s"}, rule_files: ["alerts.yaml"], scrape_configs: [
    {job_name: "portwatch", honor_labels: true, static_configs: [{targets: $ARGS.positional}]}]}' --args "${@:2}" >"$dir/config.yaml"
  prometheus --config.file "$dir/config.yaml" --storage.tsdb.path "$dir/data" --web.listen-address "127.0.0.1:$1" \
    &>"$LAB_DIR/log/prometheus-$1.log" &
}

controller_target() { echo "$(kubectl -n portwatch get pods -l app.kubernetes.io/component=controller -o jsonpath='{.items[0].status.podIP}'):9464"; }

# The controller's watches outlast its rights, until they are cut.
blind_the_controller() {
  kubectl get clusterrole portwatch-controller -o json | jq 'del(.metadata.resourceVersion, .metadata.managedFields)' >"$LAB_DIR/role.json"
  jq '.rules[0].resources -= ["services"]' "$LAB_DIR/role.json" | kubectl replace -f -
  nsenter -n -t "$(pgrep -f '^/usr/local/bin/portwatch controller')" ss -Kt dport = :443 >/dev/null
}
mend_the_controller() { kubectl replace -f "$LAB_DIR/role.json"; }

# rows PROMETHEUS QUERY: each row's labels, with its value.
rows() {
  curl -s "127.0.0.1:$1/api/v1/query" --data-urlencode "query=$2" |
    jq -c 'if .status == "success" then . else error(.error) end | [.data.result[] | .metric + {value: (.value[1] | tonumber)}]'
}

# panel_rows PROMETHEUS PAGE/TITLE: the rows of each of the panel's queries, or null.
panel_rows() {
  local queries query
  queries=$(jq -er --arg title "${2#*/}" '.panels[] | select(.title == $title) | .targets[].expr | gsub("\\$node"; "node-a")
    | gsub("\\$(cluster|namespace|reason|name)"; ".*") | gsub("\\$port"; "8888|1985") | gsub("\\$__(rate_)?interval"; "20s")' \
    "deploy/chart/dashboards/${2%%/*}.json")
  while read -r query; do rows "$1" "$query" || echo null; done <<<"$queries"
}
