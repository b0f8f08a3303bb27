# The liveness probe's script dies on the server's port, and the kubelet restarts a server that is well.
pod broker pod 'listen=tcp,0.0.0.0,7577' \
  "livenessProbe: {exec: {command: [sh, -c, 'exec actor listen=tcp,0.0.0.0,7577 exit=0']}, initialDelaySeconds: 3, periodSeconds: 3, timeoutSeconds: 3}"
crashes broker
expect Warning PortConflict Pod/broker 7577 'liveness probe'
