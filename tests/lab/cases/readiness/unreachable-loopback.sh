# The probed port is open on loopback only, so the pod never becomes Ready.
# tier: quick
pod api pod 'listen=tcp,127.0.0.1,8080' 'readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}'
within 90 pods_match api '.status.phase == "Running"' || fail "setup: api is not running"
expect Warning PortUnreachable Pod/api '127\.0\.0\.1:8080'
