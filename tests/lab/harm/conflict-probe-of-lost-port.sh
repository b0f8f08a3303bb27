# A server walks on to the next port, as a notebook does. Its liveness probe of the first restarts it.
daemon localapp listen=tcp,127.0.0.1,7610
socket sport = :7610
pod walker host 'listen=tcp,0.0.0.0,7610,optional listen=tcp,0.0.0.0,7611' \
  'livenessProbe: {tcpSocket: {port: 7610}, initialDelaySeconds: 12, periodSeconds: 2}'
crashes walker
expect Warning PortConflict Pod/walker 7610 localapp
