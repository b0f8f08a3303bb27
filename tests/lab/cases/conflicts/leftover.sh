# The holder is a leftover of the loser's own program, in a pod and on the node. It is ended by the PID in the message.
named_pid() { events | jq -r --arg port "$1" '.[].message | select(test($port)) | capture("End pid (?<pid>[0-9]+)").pid'; }
script relay pod 'actor listen=tcp,0.0.0.0,23050 fork exit=0; while :; do actor listen=tcp,0.0.0.0,23050; sleep 3; done'
daemon mailer listen=tcp,0.0.0.0,23051 fork exit=0
wait $!
/run/mailer listen=tcp,0.0.0.0,23051 && fail "setup: the second copy got the port"
ready relay
expect Warning PortConflict Pod/relay 23050 leftover
expect Warning PortConflict Node/node-a 23051 leftover
opens PortConflict 23050 23051
for port in 23050 23051; do kill "$(named_pid $port)"; done
/run/mailer listen=tcp,0.0.0.0,23051,retry >/dev/null 2>&1 &
for port in 23050 23051; do closes 60 PortConflict $port; done
