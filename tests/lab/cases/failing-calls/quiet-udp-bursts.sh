# Every two seconds a burst overflows a UDP server's socket. The server then reads all that it has.
pod collector pod 'listen=udp,0.0.0.0,7808 drain' 'ports: [{containerPort: 7808, protocol: UDP}]'
ready collector
address=$(pod_ip collector)
while sleep 2; do dd if=/dev/zero bs=30000 count=20 status=none >"/dev/udp/$address/7808" || true; done &
maps "any(.calls.logs[] | select(.namespace == \$ns).incoming[]?; test(\"drop=buffer-full\"))"
quiet 45
kill $!
