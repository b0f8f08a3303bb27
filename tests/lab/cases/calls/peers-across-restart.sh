# A new agent knows a past caller from the old one's map, and finds the connection that is older than itself.
# lab: own
server db 7665
pod holder pod "connect=$(pod_ip db),7665 await=/go close"
pod passer pod "connect=$(pod_ip db),7665 close"
[[ -z $SYMPTOMS_ONLY ]] || exit 0
answer() { "$PORTWATCH" peers -n "$NS" pod/db -o json; }
has_callers() { answer | jq -e ".complete and [.peers[] | [.peer.name, .connections]] == $1"; }
PATIENCE=150 witness "both callers" has_callers '[["holder", 1], ["passer", 0]]'
since=$(answer | jq .since)
k delete pod passer
kubectl -n portwatch delete pod -l app.kubernetes.io/component=agent
maps '(.agent.stopped | not) and (.calls.pauses | length) == 1'
has_callers '[["holder", 1], ["passer", 0]]' || fail "after the restart: $(answer)"
[[ $(answer | jq .since) == "$since" ]] || fail "the watch began anew"
replies 0 'not watched for up to' peers pod/db
k exec holder -- touch /go
witness "that the connection has closed" has_callers '[["holder", 0], ["passer", 0]]'
