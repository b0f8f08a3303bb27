# A server pauses for two seconds under a burst of callers, drops some, and catches up.
daemon usher listen=tcp,0.0.0.0,7660
server=$!
socket sport = :7660
sleep 6
kill -STOP $server
read -ra calls <<<"$(printf 'connect=192.0.2.10,7660 %.0s' {1..140})"
daemon crowd "${calls[@]}"
sleep 2
kill -CONT $server
ss -Hltnm sport = :7660 | grep -q ',d[1-9]' || fail "setup: nothing was dropped"
refuse 45 '.type == "Warning" and (.message | test("7660"))'
