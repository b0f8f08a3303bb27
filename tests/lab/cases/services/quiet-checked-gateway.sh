# A gateway serves HTTPS alone, and its Service lists port 80 too. The cloud's balancer checks both ports all the time.
server gateway 7589
service gateway 'type: LoadBalancer, ports: [{name: http, port: 80, targetPort: 7588, nodePort: 31620}, {name: https, port: 443, targetPort: 7589, nodePort: 31621}]'
routed gateway
outsider balancer 1
within 20 ip netns exec balancer bash -c '</dev/tcp/192.0.2.10/31621' || fail "setup: the balancer reaches nothing"
for port in 31620 31621; do from balancer pause=5 poll=192.0.2.10,$port; done
sees_refusals gateway 7588
quiet 80
