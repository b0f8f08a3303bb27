# A runner gives each of its pods a malformed annotation, and 220 of them have finished. That crowds out no other finding, and is no storm.
# lab: own
finished_pods 220 '{annotations: {"portwatch.kube/ignore": "true"}}'
pod risky host listen=tcp,0.0.0.0,49611 'ports: [{containerPort: 49611}]'
ready risky
sleep 20
opens PortInEphemeralRange 49611
[[ -n $SYMPTOMS_ONLY ]] || (($(events | jq length) <= 15)) || fail "$(events | jq length) Events"
