# YAML would take each of these labels for a number, a date, a truth value or nothing.
labels='{"on": "no", "n": "Y", "123": "0123", "a": "true", "b": "1e3", "c": "1_000", "d": "2026-01-01", "e": "0x1F", "f": "0o17", "g": "null", "h": "", "i": "1.10", "j": "Off", "k": "0b11", "l": "1e-3"}'
server target 7739
apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: '123', labels: $labels}, spec: $(spec pod "poll=$(pod_ip target),7739")}"
replies 0 'podSelector.*podSelector' policy pod/target
[[ -z $SYMPTOMS_ONLY ]] || exit 0
"$PORTWATCH" policy -n "$NS" pod/target | k create --dry-run=server -o json -f - |
  jq -e --argjson labels "$labels" '.spec.ingress[0].from == [{podSelector: {matchLabels: $labels}}]' || fail "the labels have changed: $("$PORTWATCH" policy -n "$NS" pod/target | xargs -d '\n')"
"$PORTWATCH" policy -n "$NS" pod/123 --egress | k create --dry-run=server -o json -f - |
  jq -e --argjson labels "$labels" '.metadata.name == "123-egress" and .spec.podSelector.matchLabels == $labels' || fail "the egress policy's labels have changed"
