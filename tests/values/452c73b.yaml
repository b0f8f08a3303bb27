# Every value of the chart at 452c73b, as the upgrade suite installs it. Later charts must take this file as it is.
namespace: {name: portwatch, create: true}
image: {repository: lab.local/portwatch, tag: "", digest: "", pullPolicy: Never}
imagePullSecrets: [{name: registry}]
commonLabels: {owner: platform}
commonAnnotations: {contact: platform}
events: true
redact: false
nodePortRange: 30000-32767
apiServer: https://192.0.2.10:6443
ignore: ["PortConflict:7001"]
ignoreProcesses: [hushed]
admissionPolicy: true
log: {format: json, level: info}
agent:
  ebpf: "on"
  ebpfHook: auto
  hostNetwork: true
  dnsPolicy: Default
  mapEvents: false
  podListeners: true
  peers: true
  capabilities: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH]
  sysResource: false
  privileged: false
  resources: {requests: {cpu: 50m, memory: 48Mi}, limits: {memory: 256Mi}}
  tolerations: [{operator: Exists}]
  nodeSelector: {kubernetes.io/os: linux, kubernetes.io/hostname: node-a}
  affinity: {}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 2}}
  priorityClassName: system-node-critical
  podLabels: {team: network}
  podAnnotations: {note: agent}
  serviceAccount: {annotations: {role: agent}}
  env: [{name: OTEL_SERVICE_NAME, value: ports}]
controller:
  enabled: true
  resources: {requests: {cpu: 20m, memory: 32Mi}, limits: {memory: 256Mi}}
  tolerations: [{key: dedicated, operator: Exists}]
  nodeSelector: {kubernetes.io/os: linux}
  affinity: {}
  priorityClassName: system-cluster-critical
  podLabels: {team: network}
  podAnnotations: {note: controller}
  serviceAccount: {annotations: {role: controller}}
  env: []
otlp:
  endpoint: http://$(NODE_IP):4318
  protocol: http/protobuf
  compression: gzip
  intervalSeconds: 30
  headers: {secretName: "", key: headers}
  tls: {secretName: "", ca: ca.crt, certificate: "", key: ""}
prometheus:
  enabled: true
  address: 0.0.0.0
  port: 9464
  podMonitor: {enabled: true, interval: 15s, labels: {release: monitoring}}
  rules:
    enabled: true
    labels: {release: monitoring}
    runbookUrl: https://wiki.example/findings
    groupNodes: true
    alertLabels: {team: platform}
    alerts: {PortwatchPortShared: {enabled: false}}
dashboards:
  enabled: true
  namespace: default
  labels: {grafana_dashboard: "1"}
  annotations: {grafana_folder: Network}
