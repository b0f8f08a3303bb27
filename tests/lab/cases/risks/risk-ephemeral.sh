# An obscure port picked to dodge one conflict lies in the range the kernel hands out.
# tier: quick
pod recorder host 'listen=tcp,::,48797' 'ports: [{containerPort: 48797}]'
ready recorder
expect Normal PortInEphemeralRange Pod/recorder 48797 32768 60999 ip_local_reserved_ports
