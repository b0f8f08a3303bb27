# A namespace denies all ingress on purpose, and a pod of another keeps trying. The policy does its job, so only `why` tells.
server safe 7728
policy deny-all 'podSelector: {}, policyTypes: [Ingress]'
address=$(pod_ip safe) own=$NS
drop FORWARD -d "$address" -p tcp --dport 7728
use_namespace elsewhere-7728
pod scraper pod "pause=3 poll=$address,7728"
ready scraper
! reaches scraper "$address" 7728 || fail "setup: the call works"
sees_failing 7728 '.drop == "filter"'
quiet 120
NS=$own
quiet 0
replies 0 'scraper.*deny-all|deny-all.*scraper' why pod/safe
