# A resolver draws a source port that is taken, and a container's own inner namespace has a conflict of its own.
daemon ntp bind=udp,0.0.0.0,22030
socket sport = :22030
pod resolver host 'bind=udp,0.0.0.0,22030,optional bind=udp,0.0.0.0,22777 close'
apply <<'YAML'
{apiVersion: v1, kind: Pod, metadata: {name: builder, labels: {app: builder}}, spec: {containers: [{name: main,
  image: lab.local/busybox:1, securityContext: {capabilities: {add: [SYS_ADMIN]}},
  command: [sh, -c, 'unshare -n sh -c "actor listen=tcp,0.0.0.0,80 & sleep 1; actor listen=tcp,0.0.0.0,80; wait" & wait']}]}}
YAML
ready resolver
ready builder
within 30 eval 'k logs builder | grep "in use"' || fail "setup: no conflict in the inner namespace"
excuses draws-source-ports 22030 resolver
excuses foreign-namespace 80 builder
refuse 10 '.on != "Node/node-a"'
