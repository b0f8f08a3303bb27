# A firewall's rule on the node drops calls between two pods. No NetworkPolicy exists.
# tier: quick
server ledger 7701
service ledger 'ports: [{port: 7701}]'
routed ledger
pod teller pod "poll=$(cluster_ip ledger),7701"
ready teller
within 30 reaches teller "$(cluster_ip ledger)" 7701 || fail "setup: the call never worked"
drop FORWARD -p tcp --dport 7701
! reaches teller "$(cluster_ip ledger)" 7701 || fail "setup: the call still works"
PATIENCE=100 expect Warning CallsBlocked Service/ledger teller node-a 'firewall|filter'
only_warning CallsBlocked
replies 1 ledger why pod/teller
