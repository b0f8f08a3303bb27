# A caller keeps the address of a pod that is gone, and a name stands for two things.
# tier: quick
workload Deployment ledger '' pod 'listen=tcp,0.0.0.0,7931'
ready ledger
address=$(pod_ip "$(name_of ledger)")
pod clerk pod "poll=$address,7931"
ready clerk
replies 0 "$address is this pod's address.*1 of 1 listen on 7931" why "$address:7931"
replies 2 'no Service "ledger".*why deployment/ledger:7931' why http://ledger:7931
replies 0 'clerk' peers deploy/ledger
k scale deployment/ledger --replicas=0
replies '[12]' 'No Service, pod or node is known to have this address now.*Deployment @/ledger had it last' why "$address:7931"
replies 2 'Address 198.51.100.251.*may be outside the cluster' why 198.51.100.251:443
# No other case has a Service of this name, which would be offered in its place.
replies 2 'there is no Service @/ledger-7931' why "ledger-7931.$NS.svc.cluster.local:7931"

service ledger 'ports: [{port: 7931}]'
pod "ledger.$NS" pod 'sleep=1'
replies 2 'ambiguous.*why service/ledger:7931 -n @.*why pod/ledger.@:7931 -n @' why "ledger.$NS:7931"
