# kubectl's usual ways to name an object find its conflict, and a name that is nothing gets no all-clear.
# tier: quick
daemon firstcomer listen=tcp,0.0.0.0,7581
socket sport = :7581
workload DaemonSet exporter '' host listen=tcp,0.0.0.0,7581
crashes exporter
[[ -z $SYMPTOMS_ONLY ]] || exit 0
within 60 is_open PortConflict 7581 || fail "findings omits the conflict"
for name in exporter ds/exporter daemonset/exporter "pod/$(name_of exporter)" node/node-a; do
  [[ $("$PORTWATCH" findings "$name" -n "$NS") == *7581* ]] || fail "findings $name gives an all-clear"
done
[[ $("$PORTWATCH" findings exprter -n "$NS" 2>&1) != *'No findings'* ]] || fail "a misspelt name gets an all-clear"
