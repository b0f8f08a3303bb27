# Both set SO_REUSEADDR, so both binds succeed. It is the second listen that fails.
pod slow host 'bind=tcp,0.0.0.0,22004,reuseaddr touch=/tmp/bound await=/tmp/go listen'
within 90 k exec slow -- ls /tmp/bound || fail "setup: slow did not bind"
daemon quick listen=tcp,0.0.0.0,22004
socket state listening sport = :22004
k exec slow -- touch /tmp/go || true
expect Warning PortConflict Pod/slow 22004 quick
