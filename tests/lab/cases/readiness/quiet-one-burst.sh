# A server pauses for two seconds under a burst of callers, drops some, and catches up.
# Only the metrics tell of its drops, so it changes the install.
# lab: own
[[ -n $SYMPTOMS_ONLY ]] || install_manifest PORTWATCH_METRICS_LISTEN=127.0.0.1:9464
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
has_drops() { curl -s 127.0.0.1:9464/metrics | grep '^portwatch_port_queue_drops.*port="7660".* [1-9][0-9.]*$'; }
witness 'the drops on 7660' has_drops
refuse 45 '.type == "Warning" and port("7660")'
