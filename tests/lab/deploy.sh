# shellcheck shell=bash
# Puts portwatch on the lab node. These run on the node, in the project's root, with $lab set to this folder.

PORTWATCH=$(readlink -m "${PORTWATCH:-${CARGO_TARGET_DIR:-target}/release/portwatch}")
export PORTWATCH

# Loads $PORTWATCH as the image lab.local/portwatch:1.
load_portwatch() {
  local rootfs=$LAB_DIR/portwatch library
  install -D "$PORTWATCH" "$rootfs/usr/local/bin/portwatch"
  for library in $(ldd "$PORTWATCH" 2>/dev/null | grep -o '/[^ ]*' || true); do install -D "$library" "$rootfs$library"; done
  "${lab:?}/node" load-image lab.local/portwatch:1 "$rootfs" /usr/local/bin/portwatch
}

# install_manifest [NAME=VALUE...]: applies deploy/portwatch.yaml, with these variables set for the agent.
install_manifest() {
  local apply=(kubectl apply -f "$LAB_DIR/portwatch.yaml") name
  # Only keys with a plain value: a CRD's schema may use the same names.
  sed -E 's|^( *-? *image:) +[^ {#].*|\1 lab.local/portwatch:1|; s|^( *-? *imagePullPolicy:) +[^ {#].*|\1 Never|' \
    deploy/portwatch.yaml >"$LAB_DIR/portwatch.yaml"
  # Objects of a new kind are refused until their CRD is established.
  "${apply[@]}" >/dev/null 2>&1 || true
  for name in $(kubectl get crd -o name); do kubectl wait --for=condition=Established "$name" >/dev/null; done
  "${apply[@]}" >/dev/null
  (($# == 0)) || kubectl -n portwatch set env daemonset --all "$@" >/dev/null
  rolled_out
}

rolled_out() {
  local name
  [[ -n $(kubectl -n portwatch get daemonset -o name) ]] || { echo "no DaemonSet in the namespace portwatch"; return 1; }
  for name in $(kubectl -n portwatch get daemonset,deployment -o name); do
    kubectl -n portwatch rollout status --timeout=90s "$name" >/dev/null || { show_portwatch; return 1; }
  done
}

show_portwatch() {
  local name
  kubectl -n portwatch get pods
  for name in $(kubectl -n portwatch get pods -o name); do
    kubectl -n portwatch logs --all-containers --tail=20 --previous "$name" 2>/dev/null ||
      kubectl -n portwatch logs --all-containers --tail=20 "$name" || true
  done
}

# A dead portwatch raises no false alarms either.
stayed_up() {
  kubectl -n portwatch get pods -o json | jq -e 'all(.items[].status.containerStatuses[]?; .ready and .restartCount == 0)' >/dev/null
}
