# A policy admits the only caller, by a port's name. The kubelet's probes pass, as they always do.
pod api pod listen=tcp,0.0.0.0,7725 'ports: [{name: http, containerPort: 7725}], readinessProbe: {tcpSocket: {port: http}, periodSeconds: 2}'
service api 'ports: [{port: 80, targetPort: http}]'
policy allow-web 'podSelector: {matchLabels: {app: api}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: http}]}]'
routed api
pod web pod "poll=$(cluster_ip api),80"
replies 0 'web' peers service/api
refuse 140 '.on != "Node/node-a"'
replies 0 . why service/api --from pod/web
