# A server walks on to the next port, as a notebook does. Its liveness probe of the first restarts it.
daemon localapp listen=tcp,127.0.0.1,7575
socket sport = :7575
pod walker host 'listen=tcp,0.0.0.0,7575,optional listen=tcp,0.0.0.0,7576' \
  'livenessProbe: {tcpSocket: {port: 7575}, initialDelaySeconds: 12, periodSeconds: 2}'
crashes walker
expect Warning PortConflict Pod/walker 7575 localapp
