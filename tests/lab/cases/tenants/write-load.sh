# A node is busy with the same harmless things over and over. It writes its map about once a minute at most.
# lab: own
for i in 1 2 3; do server "web-$i" 8080; done
for i in 1 2 3; do script "late-$i" pod "sleep $((i * 15 - 15)); while :; do timeout 15 actor poll=$(pod_ip "web-$i"),7000; sleep 30; done"; done
(for _ in {1..28}; do daemon worker listen=tcp,0.0.0.0,0 sleep=12 exit=0; sleep 10; done) &
[[ -z $SYMPTOMS_ONLY ]] || exit 0
started=$SECONDS
sees_refusals web-1 7000
sleep $((100 - (SECONDS - started)))
writes=$({ timeout 170 kubectl get portmaps --watch-only -o name || true; } | wc -l)
quiet 0
((writes <= 4)) || fail "$writes writes in 170 s"
