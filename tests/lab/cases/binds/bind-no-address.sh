# The manifest names an address that the pod does not have.
pod gateway pod 'listen=tcp,198.51.100.7,8080'
crashes gateway
expect Warning BindFailed Pod/gateway '198\.51\.100\.7:8080' "$(k get pod gateway -o 'jsonpath={.status.podIP}')"
