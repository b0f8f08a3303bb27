# Every value of chart 0.1.0. Later charts must take this file as it is.
namespace: {name: ports, create: true}
image: {repository: lab.local/portwatch, tag: "1", digest: "", pullPolicy: Never}
imagePullSecrets: [{name: registry}]
events: true
redact: true
nodePortRange: 20000-22767
apiServer: https://192.0.2.10:6443
ignore: [PortShared, 7001]
ignoreProcesses: [hushed]
admissionPolicy: true
log: {format: json, level: info}
agent:
  ebpf: "off"
  hostNetwork: false
  dnsPolicy: Default
  mapEvents: true
  podListeners: true
  capabilities: []
  privileged: true
  resources: {requests: {cpu: 50m, memory: 48Mi}, limits: {memory: 256Mi}}
  tolerations: [{key: dedicated, operator: Exists}]
  nodeSelector: {kubernetes.io/hostname: node-a}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/arch, operator: Exists}]}]
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 2}}
  priorityClassName: system-node-critical
  podLabels: {team: network}
  podAnnotations: {note: agent}
  env: [{name: OTEL_SERVICE_NAME, value: ports}]
controller:
  enabled: true
  resources: {requests: {cpu: 20m}}
  tolerations: [{key: dedicated, operator: Exists}]
  nodeSelector: {kubernetes.io/hostname: node-a}
  affinity: {}
  priorityClassName: system-cluster-critical
  podLabels: {team: network}
  podAnnotations: {note: controller}
  env: []
otlp:
  endpoint: ""
  protocol: grpc
  compression: gzip
  intervalSeconds: 30
  headers: {secretName: otlp, key: headers}
  tls: {secretName: otlp, ca: ca.crt, certificate: tls.crt, key: tls.key}
prometheus:
  enabled: true
  address: 0.0.0.0
  port: 9500
  podMonitor: {enabled: true, interval: 15s, labels: {release: monitoring}}
  rules: {enabled: true, labels: {release: monitoring}, runbookUrl: https://wiki.example/findings}
dashboards:
  enabled: true
  namespace: default
  labels: {grafana_dashboard: "1"}
  annotations: {grafana_folder: Network}
