# A client has two addresses for one server, and the first has gone dead. It gives that up and takes the second, as browsers and Go do.
server mirror-1 7750
server mirror-2 7750
script fetcher pod "while :; do nc -w 1 $(pod_ip mirror-1) 7750 -e true || nc -w 1 $(pod_ip mirror-2) 7750 -e true; sleep 1; done"
ready fetcher
sleep 15
k delete pod mirror-1
quiet 120
sees_failing 7750 '.otherWay and .worked'
