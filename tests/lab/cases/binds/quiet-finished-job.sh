# A Job and an init container do without an optional port, and finish. A Go program's test for IPv6 is not why it crashes.
daemon metrics listen=tcp,0.0.0.0,7591
socket sport = :7591
apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: batch, labels: {app: batch}}, spec: {hostNetwork: true, restartPolicy: Never,
  initContainers: [$(container init 'listen=tcp,0.0.0.0,7591,optional exit=0')], containers: [$(container main 'listen=tcp,0.0.0.0,7591,optional exit=0')]}}"
script gopher pod 'ip -6 address flush dev lo; actor bind=tcp,::1,0,optional exit=1' 'securityContext: {capabilities: {add: [NET_ADMIN]}}'
within 90 pods_match batch '.status.phase == "Succeeded"' || fail "setup: the Job did not finish"
logs batch 'in use'
crashes gopher
logs gopher 'assign'
excuses exits-cleanly 7591 batch
excuses tests-for-ipv6 '' gopher
quiet 15
