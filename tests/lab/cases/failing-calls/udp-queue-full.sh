# A UDP server has stopped reading, and its socket drops every datagram.
# tier: quick
script resolver pod 'actor listen=udp,0.0.0.0,7670 & sleep 2; kill -STOP $!; sleep 9999'
service resolver 'ports: [{port: 7670, protocol: UDP}]'
ready resolver
daemon asker pause=0.01 "send=$(pod_ip resolver),7670"
# shellcheck disable=SC2016
within 60 k exec resolver -- awk 'NR > 1 && $NF > 0 { found = 1 } END { exit !found }' /proc/net/udp || fail "setup: nothing is dropped"
PATIENCE=100 expect Warning ReceiveQueueFull Pod/resolver 7670 'callers include node node-a'
replies 1 7670 why service/resolver
