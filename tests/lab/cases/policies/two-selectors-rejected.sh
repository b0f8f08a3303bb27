# One peer has both selectors, where two peers were meant. The plugin rejects what a policy denies, as kube-router does.
server metrics 7731
home=$NS address=$(pod_ip metrics)
policy scrapers-and-web 'podSelector: {}, ingress: [{from: [{namespaceSelector: {matchLabels: {watches: "7731"}}, podSelector: {matchLabels: {app: web}}}]}]'
iptables -w -I FORWARD -d "$address" -p tcp --dport 7731 -j REJECT
use_namespace watchers-7731
kubectl label namespace "$NS" watches=7731
pod collector pod "poll=$address,7731"
ready collector
NS=$home
PATIENCE=120 expect Warning CallsBlocked Pod/metrics scrapers-and-web 'two peers' 'a pod in another namespace'
refuse 0 '.message | test("collector|watchers-7731")'
replies 1 'collector.*scrapers-and-web.*two peers' why pod/metrics --from watchers-7731/pod/collector
