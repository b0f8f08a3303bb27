# A pod on the host network holds the port of a host daemon, which exits a millisecond after it fails.
pod squatter host 'listen=tcp,::,22002'
socket sport = :22002
daemon mailer listen=tcp,0.0.0.0,22002
expect Warning PortConflict Node/node-a '^Host process mailer' 22002 "$NS/squatter"
