# A server has closed its socket, and a child that it started still has it.
cp "$LAB_DIR/busybox/bin/actor" /run/leftover
daemon launcher listen=tcp,0.0.0.0,22003 sleep=7 spawn=/run/leftover close touch=/run/handed-over
within 60 test -e /run/handed-over || fail "setup: the socket was not handed over"
pod server host 'listen=tcp,0.0.0.0,22003'
crashes server
expect Warning PortConflict Pod/server 22003 'process leftover'
