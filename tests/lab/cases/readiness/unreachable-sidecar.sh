# A native sidecar on the host network, whose probe names its port, listens for IPv6 alone.
apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: mesh, labels: {app: mesh}}, spec: {hostNetwork: true,
  initContainers: [$(container proxy listen=tcp,::,22040,v6only 'restartPolicy: Always, ports: [{name: admin, containerPort: 22040}],
    readinessProbe: {tcpSocket: {port: admin}, periodSeconds: 2}')], containers: [$(container main sleep=1)]}}"
within 90 pods_match mesh '.status.phase == "Running"' || fail "setup: mesh is not running"
expect Warning PortUnreachable Pod/mesh 'Container proxy' '\[::\]:22040' IPV6_V6ONLY
