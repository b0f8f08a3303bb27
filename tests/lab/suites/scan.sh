# `portwatch scan` and the bare agent, against ss and against a node that is hostile or stuck.
# shellcheck source=tests/lab/stress.sh
source "${lab:?}/stress.sh"
load_stress

scan_shows() { "$PORTWATCH" scan -o json "${@:2}" | jq -e "$1"; }

agrees_on_the_node() {
  pod web pod 'listen=tcp,::,8080 bind=udp,0.0.0.0,8080 listen=tcp,127.0.0.1,9090 fork fork connect=127.0.0.1,9090'
  pod workers host 'listen=tcp,0.0.0.0,8444,reuseport listen=tcp,0.0.0.0,8444,reuseport listen=tcp,::,8444,v6only fork'
  ip link add overlay0 up type vxlan id 7 dstport 8472 dev eth0
  ready web
  ready workers
  daemon client "connect=$(k get pod web -o 'jsonpath={.status.podIP}'),8080"
  socket dport = :8080
  "$lab/agrees_with_ss" "$PORTWATCH"
  "$lab/agrees_with_ss" "$PORTWATCH" --ebpf=off
  scan_shows 'any(.ports[]; .port == 8472 and .heldBy == "kernel")'
  "$PORTWATCH" scan 8080 | grep -E "^pod $NS/web +tcp +10\.244\.0\.[0-9]+ +8080 +connected +10\.244\.0\.1:[0-9]+ +actor"
}
check "scan agrees with ss on the node, with and without eBPF" agrees_on_the_node
check "scan agrees with ss in a crowd" env PODS=10 "$lab/crowd" "$lab/agrees_with_ss" "$PORTWATCH"

only_a_chosen_port_is_a_risk() {
  daemon chooser listen=tcp,0.0.0.0,49501
  daemon anyport listen=tcp,127.0.0.77,0
  socket sport = :49501
  socket src 127.0.0.77
  scan_shows '[.findings[] | [.reason, .port]] == [["PortInEphemeralRange", 49501]]'
}
check "a port in the ephemeral range is a risk only if its program chose it" only_a_chosen_port_is_a_risk

every_state_is_shown() {
  daemon idle bind=tcp,127.0.0.2,49603
  daemon closer connect=127.0.0.1,49501,49601 close
  socket state time-wait sport = :49601
  scan_shows '[.ports[] | [.state, .heldBy]] == [["time-wait", "nobody"]]' 49601
  scan_shows '[.ports[] | [.state, .owners[0].process]] == [["bound", "idle"]]' 49603
}
check "scan PORT shows TIME_WAIT and a socket that is only bound" every_state_is_shown

works_without_root() {
  install "$PORTWATCH" /run/portwatch
  local nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups) log=/run/nobody.log
  daemon mine uid=65534 listen=tcp,0.0.0.0,7300
  "${nobody[@]}" /run/mine listen=tcp,0.0.0.0,7301 &
  socket sport = :7301
  "${nobody[@]}" /run/portwatch scan -o json | jq -e 'any(.ports[]; .port == 7301 and .owners[0].process == "mine")
    and all(.ports[] | select(.port == 6443 or .port == 8472); .heldBy == "unknown") and any(.limits[]; .kind == "privileges")'
  "${nobody[@]}" /run/portwatch 2>&1 >/dev/null | grep 'Run as root'
  "${nobody[@]}" /run/portwatch agent >$log &
  within 30 grep 'Watching node-a without eBPF: it needs root' $log
  within 30 grep 'Run as root' $log
  kill $!
  "${nobody[@]}" /run/portwatch agent --ebpf=on >/dev/null 2>$log || (($? == 2))
  grep -x 'portwatch: --ebpf=on, but eBPF is unavailable: it needs root.*' $log
}
check "without root it shows what it may, blames no kernel, and says what is missing" works_without_root

blames_no_kernel_while_blind() {
  setpriv --bounding-set -sys_ptrace "$PORTWATCH" scan -o json --ebpf="$1" | jq -e 'any(.limits[]; .detail | test("SYS_PTRACE"))
    and any(.ports[]; .port == 8472) and all(.ports[]; .heldBy != "kernel")'
}
check "while some processes cannot be read, no socket is called the kernel's" blames_no_kernel_while_blind on
check "nor is one without eBPF" blames_no_kernel_while_blind off

works_without_bpf() {
  setpriv --bounding-set -sys_admin,-bpf,-perfmon "$PORTWATCH" scan -o json | jq -e 'any(.ports[]; .port == 9090 and .networkPod.name == "web"
    and (.owners | length) > 1) and any(.limits[]; .detail | test("Without eBPF")) and any(.limits[]; .detail | test("SYS_ADMIN"))'
}
check "without BPF or setns it reads the pods through /proc" works_without_bpf

# A FUSE mount whose server never answers hangs all who touch it.
hang() { mount -i -t fuse -o "fd=$1,rootmode=40000,user_id=0,group_id=0" hung "$2"; }
never_hangs() {
  local one two cgroup
  cgroup=$(cgroup_root)/frozen
  mkdir -p "$cgroup" /run/hung
  daemon sleeper listen=tcp,0.0.0.0,7400
  socket sport = :7400
  echo $! >"$cgroup/cgroup.procs"
  echo 1 >"$cgroup/cgroup.freeze"
  touch /run/hung/netns
  unshare --net=/run/hung/netns true
  exec {one}<>/dev/fuse {two}<>/dev/fuse
  hang "$one" /run/hung
  hang "$two" /var/log/pods
  python3 -c 'import os; os.set_inheritable(os.open("/run/hung", os.O_PATH), True); os.execv("/run/sleeper", ["sleeper", "listen=tcp,0.0.0.0,7401"])' {one}>&- {two}>&- &
  socket sport = :7401
  timeout -s KILL 1 ls /run/hung && fail "setup: the mount does not hang"
  for mode in on off; do
    timeout -s KILL 60 "$PORTWATCH" scan -o json --ebpf=$mode {one}>&- {two}>&- |
      jq -e '[.ports[] | select(.port == 7400 or .port == 7401) | .owners[0].process] == ["sleeper", "sleeper"]'
  done
  umount -l /var/log/pods /run/hung
  echo 0 >"$cgroup/cgroup.freeze"
}
check "a frozen process and a hung mount do not hang the scan" never_hangs

never_the_cause() {
  local pids=()
  "$PORTWATCH" agent --log-format=json >/run/agent.log &
  pids+=($!)
  within 30 grep Watching /run/agent.log
  (while :; do "$PORTWATCH" scan -o json | jq '.ports | length'; done >/run/scans) &
  pids+=($!)
  /run/stress restart 7500 10000
  kill "${pids[@]}"
  [[ -s /run/scans ]]
  jq -se 'all(.level != "WARN")' /run/agent.log
}
check "a server restarts 10,000 times under the agent and a loop of scans, and no bind fails" never_the_cause
