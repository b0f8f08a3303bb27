# A pod calls 20,000 addresses. It loses its own outgoing calls, and every other answer stays complete.
# lab: own
server db 7675
service db 'ports: [{port: 7675}]'
routed db
pod web pod "pause=2 poll=$(cluster_ip db),7675"
ip route add unreachable 10.200.0.0/16
script scraper pod "nc -w 1 $(pod_ip db) 7675 -e true; while :; do actor visit=10.200.0.1,20000,9100 exit=0; sleep 5; done"
PATIENCE=150 replies 0 'Some calls of pod @/scraper are left out' peers pod/scraper --outgoing
replies 0 '"complete": true.*"name": "scraper".*"name": "web"' peers service/db -o json
replies 0 '"complete": true.*"name": "db"' peers pod/web --outgoing -o json
replies 0 '"complete": true' peers pod/scraper -o json
[[ -n $SYMPTOMS_ONLY ]] || (($(map_bytes) <= 256 * 1024)) || fail "the map has $(map_bytes) bytes"
quiet 0
