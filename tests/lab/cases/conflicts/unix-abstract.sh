# Two unrelated host-network proxies want one abstract Unix socket, which belongs to the network namespace. Their TCP ports differ.
# tier: quick
pod tunnel host 'unix=@handover_0 listen=tcp,0.0.0.0,7250'
socket sport = :7250
pod gateway host 'unix=@handover_0 listen=tcp,0.0.0.0,7251'
crashes gateway
expect Warning PortConflict Pod/gateway handover_0 tunnel
