namespace:
  # Where portwatch runs. Empty means the release's namespace.
  name: portwatch
  # Create it, with the Pod Security label that the agent needs, unless it exists. No Helm command deletes it.
  create: true

image:
  repository: localhost/portwatch
  # Empty means the chart's appVersion.
  tag: ""
  # Such as sha256:0123..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry}].
imagePullSecrets: []
# For every object, and for the pods.
commonLabels: {}
commonAnnotations: {}

# With false, portwatch writes nothing to the cluster and has no right to: logs and metrics only.
events: true
# Also keep rivals for a host port, host processes and callers' addresses out of Events.
redact: false
# The API server's --service-node-port-range.
nodePortRange: 30000-32767
# Such as https://10.0.0.1:6443, so that the agent needs no kube-proxy.
apiServer: ""
# Findings to silence everywhere, such as [PortShared, 53/udp, "PortConflict:9000-9100"].
ignore: []
# Host processes or units whose findings to silence, such as [dnsmasq, "chronyd:PortShared"].
ignoreProcesses: []
# Let an agent write only its own node's PortMap and Events.
admissionPolicy: true

log:
  # text or json
  format: text
  # error, warn, info or debug
  level: info

agent:
  # auto, on or off. With on, the agent exits where it cannot load its tracer.
  ebpf: auto
  # auto, fexit, kprobe or tracepoint. auto takes the first of the others that works.
  ebpfHook: auto
  # With false, the agent runs on the pod network, and depends on the network plugin.
  hostNetwork: true
  # Empty means ClusterFirstWithHostNet if otlp.endpoint is set, and else the node's resolver on the host network.
  dnsPolicy: ""
  # Publish PortMapChanged on the Node.
  mapEvents: false
  # Add listeners on the pod network to the metrics.
  podListeners: false
  # Keep a day of who calls whom in the PortMap, for `kubectl portwatch peers` and the findings about failing calls.
  peers: true
  capabilities: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH]
  # Adds SYS_RESOURCE, which the tracer needs before Linux 5.11. auto does if Helm sees such a node.
  sysResource: auto
  # In place of the capabilities, for hosts whose security module refuses them.
  privileged: false
  # docs/performance.md has the measurements behind these.
  resources:
    requests: {cpu: 10m, memory: 24Mi}
    limits: {memory: 96Mi}
  tolerations:
    - operator: Exists
  nodeSelector:
    kubernetes.io/os: linux
  # Fargate and virtual-kubelet nodes are left out as well.
  affinity: {}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    annotations: {}
  # More variables, as in a container's spec.
  env: []

controller:
  enabled: true
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}
  tolerations: []
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    annotations: {}
  env: []

otlp:
  # Such as http://collector.monitoring:4318, or http://$(NODE_IP):4318 for a collector on each node.
  endpoint: ""
  # http/protobuf or grpc
  protocol: http/protobuf
  # none or gzip
  compression: none
  intervalSeconds: 60
  # A Secret in portwatch's namespace, whose key holds name=value,name=value.
  headers:
    secretName: ""
    key: headers
  # A Secret in portwatch's namespace, and its keys.
  tls:
    secretName: ""
    # Empty means the image's public authorities.
    ca: ca.crt
    # Set both for a client certificate, such as tls.crt and tls.key.
    certificate: ""
    key: ""

prometheus:
  # Serve /metrics. On the host network the agent then holds this port on every node.
  enabled: false
  # Use "::" where pods have IPv6 addresses.
  address: 0.0.0.0
  port: 9464
  # These two need the Prometheus Operator.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  rules:
    enabled: false
    labels: {}
    # Where your copy of docs/findings.md is served. Each alert, and each cause on a dashboard, links to its section.
    runbookUrl: docs/findings.md
    # For every alert, such as {team: platform}.
    alertLabels: {}
    # By name, such as {PortwatchPortShared: {enabled: false}, PortwatchPortConflict: {labels: {severity: critical}}}.
    alerts: {}

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  # Empty means portwatch's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
