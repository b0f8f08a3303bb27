# A media relay holds 600 random UDP ports, for a minute each. That is one fact about one workload, and the node is not unseen.
# lab: own
workload DaemonSet relay '' host 'relay=49152,65535,600,10'
ready relay
[[ -z $SYMPTOMS_ONLY ]] || exit 0
sleep 100
# shellcheck disable=SC2016 # jq's variables
maps '(.pods[] | select(.namespace == $ns).uid) as $uid | any(.pools[]; .owner.podUid == $uid)'
count=$(events | jq '[.[] | select(.on | test("/relay"))] | length')
((count <= 1)) || fail "$count Events for one relay"
writes() { kubectl get portmap node-a -o 'jsonpath={.metadata.resourceVersion}'; }
changes=$(for _ in {1..12}; do writes; echo; sleep 5; done | sort -u | wc -l)
((changes <= 2)) || fail "the PortMap had $changes versions in a minute"
"$PORTWATCH" free 23456 || fail "free cannot answer beside a relay"
