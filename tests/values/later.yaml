# With 0.1.0.yaml, a value other than the default wherever the lab can run one beside those.
namespace: {create: false}
commonLabels: {owner: platform}
commonAnnotations: {contact: platform}
admissionPolicy: false
log: {level: debug}
agent:
  ebpfHook: tracepoint
  peers: false
  sysResource: false
  serviceAccount: {annotations: {role: agent}}
controller:
  resources: {requests: {memory: 32Mi}, limits: {memory: 256Mi}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/arch, operator: Exists}]}]
  serviceAccount: {annotations: {role: controller}}
  env: [{name: OTEL_SERVICE_NAME, value: ports}]
otlp:
  endpoint: https://192.0.2.10:4317
  headers: {key: token}
  tls: {ca: authority.crt}
prometheus:
  address: "::"
  rules:
    groupNodes: true
    alertLabels: {team: platform}
    alerts: {PortwatchPortShared: {enabled: false}}
dashboards:
  labels: {grafana_dashboard: "2"}
