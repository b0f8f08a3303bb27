# Back to a trial. The map that was left behind is not trusted, and the trial says what it cannot judge.
# lab: own
[[ -z $SYMPTOMS_ONLY ]] || exit 0
chart
within 60 kubectl get portmap node-a
chart --set events=false
pod fresh host listen=tcp,0.0.0.0,23457
ready fresh
sleep 25
faults=()
! "$PORTWATCH" free 23457 || faults+=('free trusts a map that nobody writes;')
[[ $(kubectl -n portwatch logs deployment/portwatch-controller) == *HostPortBlocked* ]] || faults+=('the trial does not say which reasons it misses;')
((${#faults[@]} == 0)) || fail "${faults[*]}"
