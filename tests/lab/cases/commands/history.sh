# What happened last night? The conflict is over, both pods are gone, and its Events have expired.
# shellcheck disable=SC2016
pod nightowl host listen=tcp,0.0.0.0,7582
socket sport = :7582
pod backup host listen=tcp,0.0.0.0,7582
crashes backup
[[ -z $SYMPTOMS_ONLY ]] || exit 0
within 60 is_open PortConflict 7582 || fail "findings omits the conflict"
k delete pod nightowl backup
k delete events --all
closes 60 PortConflict 7582
within 30 eval '"$PORTWATCH" findings --since 1h -n "$NS" | grep nightowl' || fail "the closed conflict is not in findings --since"
