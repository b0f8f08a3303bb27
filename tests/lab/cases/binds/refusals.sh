# A port below 1024 without the privilege, and an address that the pod does not have.
low() {
  workload Deployment low 'strategy: {type: Recreate}' pod listen=tcp,0.0.0.0,83 'securityContext: {runAsUser: 101}'
  k patch deployment low -p "{\"spec\": {\"template\": {\"spec\": {\"securityContext\":
    {\"sysctls\": [{\"name\": \"net.ipv4.ip_unprivileged_port_start\", \"value\": \"$1\"}]}}}}}"
}
low 1024
workload StatefulSet lost 'serviceName: x, podManagementPolicy: Parallel' pod listen=tcp,198.51.100.7,23081
expect Warning BindFailed Pod/low 'lower net.ipv4.ip_unprivileged_port_start'
expect Warning BindFailed Pod/lost 'Bind the wildcard'
opens BindFailed 83 23081
low 80
workload StatefulSet lost 'serviceName: x, podManagementPolicy: Parallel' pod listen=tcp,0.0.0.0,23081
for port in 83 23081; do closes 60 BindFailed $port; done
for name in low lost; do ready $name; done
