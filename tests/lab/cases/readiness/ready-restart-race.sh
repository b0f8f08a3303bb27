# An application server opens its port at once and loads for 12 s. After a crash, a load balancer
# with a stale endpoint list sends it traffic before it is Ready again.
# tier: quick
pod appserver pod 'listen=tcp,0.0.0.0,8080 sleep=12 touch=/tmp/loaded sleep=10 exit=137' \
  'ports: [{containerPort: 8080}], readinessProbe: {exec: {command: [cat, /tmp/loaded]}, periodSeconds: 1}'
ready appserver
pod balancer pod "poll=$(k get pod appserver -o 'jsonpath={.status.podIP}'),8080"
ready balancer
crashes appserver
expect Warning TrafficBeforeReady Pod/appserver 8080
