# Things that look like conflicts and are not.
# tier: quick
pod web-1 pod 'listen=tcp,::,8080' 'ports: [{containerPort: 8080}, {containerPort: 8443}]'
pod web-2 pod 'listen=tcp,::,8080'
pod two-stacks host 'listen=tcp,0.0.0.0,2222 listen=tcp,::,2222,v6only bind=udp,0.0.0.0,2222'
pod behind-proxy host 'listen=tcp,127.0.0.1,9100' '' "$(container proxy listen=tcp,192.0.2.10,9100 'ports: [{containerPort: 9100, hostPort: 9100}]')"
pod workers host 'listen=tcp,0.0.0.0,8444,reuseport listen=tcp,0.0.0.0,8444,reuseport fork fork'
pod any-port host 'listen=tcp,0.0.0.0,0 bind=udp,0.0.0.0,0'
pod lock host 'sleep=1' 'ports: [{containerPort: 63056, hostPort: 63056}]'
daemon firstdriver listen=tcp,0.0.0.0,4040
socket sport = :4040
pod port-walker host 'listen=tcp,0.0.0.0,4040,optional listen=tcp,0.0.0.0,4041'
for name in web-1 web-2 two-stacks behind-proxy workers any-port lock port-walker; do ready $name; done
for name in web-1 web-2; do sees podListener 8080 $name; done
sees listener 2222 two-stacks
sees listener 9100 behind-proxy
sees listener 8444 workers
sees hostPort 63056 lock
excuses walks-on 4040 port-walker
refuse 30 '.on != "Node/node-a" and (.type == "Warning" or .reason == "PortInEphemeralRange")'
refuse 0 '.on == "Node/node-a" and (.message | test("containerd|kubelet|kube-proxy|firstdriver") and (test("hostPort 10256") | not))'
