# A firewall keeps another namespace's pod from a Service, though no policy asks for that.
server payroll 7807
service payroll 'ports: [{port: 7807}]'
routed payroll
address=$(cluster_ip payroll) home=$NS
drop FORWARD -p tcp --dport 7807
use_namespace "$home-other"
pod snoop pod "poll=$address,7807"
sees_failing 7807 '.drop == "filter"'
NS=$home
expect Warning CallsBlocked Service/payroll 'a pod in another namespace' 'No NetworkPolicy denies'
refuse 0 '.message | test("snoop")'
replies 1 'snoop.*filter on node-a' why service/payroll --from "$home-other/pod/snoop"
