# A policy admits the caller, and the node's firewall drops its calls all the same.
server ledger 7733
policy admits-clerk 'podSelector: {matchLabels: {app: ledger}}, ingress: [{from: [{podSelector: {matchExpressions: [{key: app, operator: In, values: [clerk]}]}}],
  ports: [{port: 7730, endPort: 7739}]}]'
drop FORWARD -p tcp --dport 7733
pod clerk pod "poll=$(pod_ip ledger),7733"
PATIENCE=120 expect Warning CallsBlocked Pod/ledger 'filter on node-a' 'No NetworkPolicy denies'
refuse 0 '.message | test("admits-clerk")'
only_warning CallsBlocked
