# A filter keeps another namespace's pod from a Service. It never got through, and is none the worse for it.
server payroll 7807
service payroll 'ports: [{port: 7807}]'
routed payroll
address=$(cluster_ip payroll) home=$NS
drop FORWARD -p tcp --dport 7807
use_namespace "$home-other"
pod snoop pod "poll=$address,7807"
sees_failing 7807 '.drop == "filter"'
quiet 50
NS=$home
quiet 0
replies 0 'snoop.*never got through' why service/payroll
replies 1 'snoop.*filter on node-a' why service/payroll --from "$home-other/pod/snoop"
