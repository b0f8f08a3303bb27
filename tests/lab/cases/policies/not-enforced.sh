# A policy denies all ingress, and the network plugin ignores it. Calls that its owner believes impossible succeed.
# tier: quick
server vault 7718
policy deny-all 'podSelector: {matchLabels: {app: vault}}, policyTypes: [Ingress]'
pod passer-by pod "poll=$(pod_ip vault),7718"
ready passer-by
within 20 reaches passer-by "$(pod_ip vault)" 7718 || fail "setup: the call fails"
PATIENCE=200 expect Normal PolicyNotEnforced NetworkPolicy/deny-all passer-by
quiet 0
replies 0 'PolicyNotEnforced' findings netpol/deny-all
# The plugin begins to enforce it.
drop FORWARD -d "$(pod_ip vault)" -p tcp --dport 7718
is_over() { ! "$PORTWATCH" findings -n "$NS" | grep PolicyNotEnforced; }
[[ -n $SYMPTOMS_ONLY ]] || within 90 is_over || fail "PolicyNotEnforced is still open"
