# shellcheck shell=bash
# A fresh lab for cases or a suite, and what is kept of one in which a test failed. $lab is this folder.

TEST_LOGS=$(readlink -m "${CARGO_TARGET_DIR:-target}/test-logs")

# has_header FILE REGEX: the file has a line "# KEY: VALUE" that matches.
has_header() { [[ $'\n'$(<"$1")$'\n' =~ $'\n# '($2)$'\n' ]]; }

has_own_lab() { has_header "$1" 'lab: own|nodes: [0-9]|stack: dual'; }

# Runs outside the node. A lab that ends in failure leaves its logs in $TEST_LOGS/NAME.
end_lab() {
  local status=$? kept=$TEST_LOGS/$1
  if ((status != 0)) && [[ -d $LAB_DIR/log ]]; then
    rm -rf "$kept"
    mkdir -p "$TEST_LOGS"
    if cp -a "$LAB_DIR/log" "$kept"; then echo "The logs are in $kept"; fi
  fi
  [[ -n ${KEEP:-} ]] || "${lab:?}/node" down
}

# boot_lab NAME FILE: boots the lab that the file's header asks for. It lasts until this shell exits.
boot_lab() {
  local nodes stack
  nodes=$(sed -n 's/^# nodes: //p' "$2") stack=$(sed -n 's/^# stack: //p' "$2")
  "${lab:?}/node" down
  # shellcheck disable=SC2064 # the name is gone by the time of the trap
  trap "end_lab '$1'" EXIT
  NODES=${nodes:-${NODES:-}} STACK=${stack:-${STACK:-}} "$lab/node" up
}

# show_cluster: what a reader of a failed test will want to know, and the next test may change. Runs on the node.
show_cluster() {
  local command
  for command in 'ss -tuanp' 'kubectl get pods -A -o wide' 'kubectl get events -A' 'kubectl get portmaps,findinglogs -o yaml' \
    'kubectl -n portwatch logs -l app.kubernetes.io/name=portwatch --prefix --tail=-1'; do
    echo "\$ $command"
    # shellcheck disable=SC2086 # each word is an argument
    timeout 10 $command </dev/null 2>&1 || true
  done
}
