# The kernel gave port 49501 to a long-lived outgoing connection. Nothing listens there.
# tier: quick
daemon store listen=tcp,192.0.2.10,12379
daemon apiclient connect=192.0.2.10,12379,49501
socket state established sport = :49501
pod config-server host 'listen=tcp,::,49501'
crashes config-server
expect Warning PortConflict Pod/config-server 49501 apiclient '192\.0\.2\.10:12379' ip_local_reserved_ports
