# Each of one tenant's 250 finished pods has labels and a slip of its own, so nothing can be shared. The map is cut, and says whose entries it lacks.
# lab: own
# shellcheck disable=SC2016 # jq's variables
finished_pods 250 '{annotations: {"portwatch.kube/ignore": "\(.)\("&" * 1024)"}, labels: (. as $pod | [range(26) | {("label-\(.)"): "\($pod)\("v" * 60)"}] | add)}'
[[ -z $SYMPTOMS_ONLY ]] || exit 0
# shellcheck disable=SC2016 # jq's variables
maps 'any(.leftOut[]; .namespace == $ns and .counts.warnings > 100)'
(($(map_bytes) <= 256 * 1024)) || fail "the map has $(map_bytes) bytes"
replies 0 'no room for [0-9]+ more findings, among them some of namespace @' findings
use_namespace beside-finished-pods
pod holder host listen=tcp,0.0.0.0,21171
ready holder
pod loser host listen=tcp,0.0.0.0,21171
opens PortConflict 21171
(($(map_bytes) <= 256 * 1024)) || fail "the map has $(map_bytes) bytes"
! "$PORTWATCH" findings -n "$NS" 2>&1 | grep 'no room' || fail "the small namespace is told that some of its findings may be missing"
